"""What the simulator knows and the controller does not: the plant's true nature, and the task."""

import dataclasses
from pathlib import Path
from typing import Any

from pi_control.errors import InputError, raise_problems, suggest
from pi_control.resources import resolve
from pi_control.settings.files import read_yaml, shipped_rigs
from pi_control.settings.schema import parameter, parameters_of

_SIZE = 0.0, 1e6


def _per_joint(default: float, description: str, bounds: Any = _SIZE) -> Any:
    return parameter(float, (default,), description, is_list=True, bounds=bounds)


@dataclasses.dataclass(frozen=True)
class Scenario:
    """A list has one number for each joint, or one for all."""

    mass_error: float = parameter(
        float, 0.3, "Each link's mass is off by up to this share.", bounds=(0.0, 0.9)
    )
    mass_scale: tuple[float, ...] = _per_joint(1.0, "And by this factor.", (0.01, 100.0))
    payload_mass: float = parameter(float, 0.0, "At the end effector, kg.", bounds=_SIZE)
    payload_offset: tuple[float, ...] = parameter(
        float, (0.0, 0.0, 0.0), "Its place in that link's frame, m.", is_list=True
    )
    viscous: tuple[float, ...] = _per_joint(0.0, "Friction, N·m·s/rad or N·s/m.")
    coulomb: tuple[float, ...] = _per_joint(0.0, "Sliding friction, N·m or N.")
    stiction: float = parameter(float, 0.3, "Share more friction at rest.", bounds=_SIZE)
    stribeck_speed: float = parameter(
        float, 0.05, "Speed at which that has faded, rad/s or m/s.", bounds=(1e-6, 1e6)
    )
    spring: tuple[float, ...] = _per_joint(0.0, "A cable's pull toward zero, N·m/rad or N/m.")
    cogging: tuple[float, ...] = _per_joint(0.0, "Ripple over position, N·m or N.")
    cogging_period: float = parameter(float, 0.2, "Its period, rad or m.", bounds=(1e-6, 1e6))
    position_noise: float = parameter(float, 1e-4, "σ, rad or m.", bounds=_SIZE)
    velocity_noise: float = parameter(float, 0.003, "σ, rad/s or m/s.", bounds=_SIZE)
    resolution: float = parameter(float, 1e-4, "Encoder step, rad or m.", bounds=(1e-12, 1.0))
    command_delay: float = parameter(float, 0.0, "Before a command acts, s.", bounds=(0.0, 1.0))
    sensor_rate: float = parameter(float, 200.0, "Over ROS, Hz.", bounds=(5.0, 2000.0))

    start: tuple[float, ...] = _per_joint(0.0, "The pose at which a trial begins.", None)
    start_noise: float = parameter(float, 0.02, "σ of that pose and its speed.", bounds=_SIZE)
    trial_time: float = parameter(float, 4.0, "Length of a trial, s.", bounds=(0.1, 3600.0))
    tolerance: float = parameter(
        float, 0.01, "Success is the end effector this near its goal for 1 s, m.", bounds=_SIZE
    )
    goals: tuple[float, ...] = parameter(
        float, (), "The demo's goals, one after another. Default: the config's.", is_list=True
    )
    payload_from_goal: int = parameter(
        int, 0, "The demo picks the payload up before this goal, counted from 0.", bounds=(0, 1000)
    )


def load_scenario(rig: str, plant: str = "", demo: bool = False) -> Scenario:
    """From the file `plant`; or a shipped rig's own, with its `demo` section on top if asked."""
    shipped = shipped_rigs().get(rig)
    if not plant and shipped is None:
        return Scenario()
    path = resolve(plant or Path(str(shipped)).parent / "plants" / f"{rig}.yaml")
    values = dict(read_yaml(path))
    demo_values = values.pop("demo", {})
    if demo and isinstance(demo_values, dict):
        values.update(demo_values)
    declared, parsed, problems = parameters_of(Scenario), {}, []
    for name, value in values.items():
        try:
            if name not in declared:
                raise InputError(f"`{name}` is no key. {suggest(str(name), declared)}")
            one_for_all = declared[name].is_list and not isinstance(value, list)
            parsed[name] = declared[name].parse(name, [value] if one_for_all else value)
        except InputError as error:
            problems.append(str(error))
    raise_problems(str(path), problems)
    return Scenario(**parsed)
