"""Every parameter of the controller: its type, default, range, unit and meaning."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from pi_control.control.schema import Parameter, flatten, parameter, parameters_of
from pi_control.errors import InputError, raise_problems, suggest

MAX_JOINTS = 32
MAX_SPHERES = 100
# What ROS itself puts on a node, and so into `ros2 param dump`.
_ROS_PARAMETERS = ("use_sim_time", "start_type_description_service", "qos_overrides")


@dataclasses.dataclass(frozen=True)
class Settings:
    urdf: str = parameter(str, "", "URDF or xacro: a path or a package:// address.")
    robot_description: str = parameter(str, "", "The URDF's text, where `urdf` is not set.")
    joints: tuple[str, ...] = parameter(
        str, (), "The joints that move; all others are locked. Required.", is_list=True
    )
    actuated_joints: tuple[str, ...] = parameter(
        str, (), "Those with a motor, in the order of the commands. Default: all.", is_list=True
    )
    gravity_compensated: bool = parameter(
        bool, None, "True if the robot adds the torque that carries its own weight. Required."
    )
    goal: tuple[float, ...] = parameter(
        float, (), "The first goal, rad or m for each joint. Default: hold the pose.", is_list=True
    )
    end_effector: str = parameter(str, "", "The link that pose goals place. Default: the last.")
    model_path: str = parameter(
        str,
        "",
        "Node: the model is loaded from this file if it exists, and saved to it.",
        live=True,
    )
    command_delay: float | None = parameter(
        float, None, "Time for a command to act, s. Default: estimated.", bounds=(0.0, 0.2)
    )
    rate: float = parameter(float, 50.0, "Control rate, Hz.", bounds=(5.0, 1000.0))
    seed: int = parameter(int, 0, "Seeds excitation, restarts and samples.", bounds=(0, 2**31 - 1))

    prior: str = parameter(
        str, "urdf", "What the model takes from the URDF.", choices=("urdf", "inertia", "none")
    )
    learning: bool = parameter(bool, True, "False freezes the model.", live=True)
    max_points: int = parameter(
        int, 32, "Points that the Gaussian process holds.", bounds=(1, 1000)
    )
    refit_period: float = parameter(
        float, 10.0, "Longest wait between hyper-parameter refits, s of data.", bounds=(0.1, 3600.0)
    )
    excitation: float = parameter(
        float,
        0.1,
        "Share of full effort added at random while the model knows too little.",
        bounds=(0.0, 1.0),
        live=True,
    )

    solver: str = parameter(
        str, "forward_backward", "The planner.", choices=("forward_backward", "sampling")
    )
    horizon: int = parameter(int, 30, "Length of the plan, steps.", bounds=(2, 400), live=True)
    sweep_order: int = parameter(
        int, 2, "2 carries curvature and yields gains; 1 is the paper's update.", bounds=(1, 2)
    )
    sweeps: int = parameter(
        int, 2, "Most sweeps of a plan in one step.", bounds=(1, 1000), live=True
    )
    restarts: bool = parameter(
        bool, True, "Try random starts while the plan ends away from the goal.", live=True
    )
    propagate_uncertainty: bool = parameter(bool, True, "False plans on the model's mean alone.")
    adapt_control_cost: bool = parameter(
        bool, True, "False fixes the cost of a correction, whatever the model's uncertainty."
    )
    samples: int | None = parameter(
        int,
        None,
        "Sampling: paths in a batch. Default: 10,000 / (horizon × joints).",
        bounds=(2, 2000),
        live=True,
    )
    sampling_iterations: int = parameter(
        int, 1, "Sampling: most batches in one step.", bounds=(1, 1000), live=True
    )
    sampling_noise: float = parameter(
        float,
        0.3,
        "Sampling: σ, as a share of full effort or of a wide detour.",
        bounds=(0.0, 1.0),
        live=True,
    )
    smoothing: float = parameter(
        float,
        0.0,
        "`forward_backward`: σ of speed that smooths friction and stops, rad/s or m/s. 0 is off.",
        bounds=(0.0, 10.0),
    )
    temperature: float = parameter(
        float,
        0.01,
        "λ. Lower is more optimistic where the model is unsure.",
        bounds=(1e-4, 1.0),
        live=True,
    )
    position_weight: float = parameter(
        float, 1.0, "Cost of position error, per rad² or m² and s.", bounds=(0.0, 10.0), live=True
    )
    velocity_weight: float = parameter(
        float, 0.0015, "Cost of velocity error, per (rad/s)² and s.", bounds=(0.0, 0.5), live=True
    )
    acceleration_weight: float = parameter(
        float,
        0.0003,
        "Cost per s of a brisk acceleration of a motor's joint. Higher is gentler.",
        bounds=(0.0, 0.1),
        live=True,
    )
    effort_weight: float = parameter(
        float,
        0.0,
        "Cost per s of full effort. It makes an arm sag.",
        bounds=(0.0, 1.0),
        live=True,
    )
    effort_change_weight: float = parameter(
        float,
        0.00001,
        "Cost per s of changing effort by its full size at each step.",
        bounds=(0.0, 0.1),
        live=True,
    )
    terminal_weight: float = parameter(
        float, 0.5, "For how long the last knot's error counts, s.", bounds=(0.0, 10.0), live=True
    )
    composition_temperature: float = parameter(
        float,
        100.0,
        "λ of a composite. Lower follows only the old goal that is cheapest to reach.",
        bounds=(0.01, 1000.0),
        live=True,
    )

    keep_out: tuple[float, ...] = parameter(
        float,
        (),
        "Spheres that the end effector avoids: x, y, z and radius of each, m, in the root link.",
        is_list=True,
        live=True,
    )
    expect_contact: bool = parameter(
        bool, False, "True if the task touches things: no slowing or fault on surprise.", live=True
    )
    surprise_timeout: float = parameter(
        float, 2.0, "A surprise or a stall that lasts this long is a fault, s.", bounds=(0.1, 60.0)
    )

    autostart: bool = parameter(bool, False, "Node: configure, then activate once state arrives.")
    compute_budget: float = parameter(
        float,
        0.5,
        "Node: share of the period after which a step begins no further sweep.",
        bounds=(0.05, 1.0),
        live=True,
    )
    state_timeout: float = parameter(
        float, 0.15, "Node: age at which a joint's state is stale, s.", bounds=(0.01, 2.0)
    )
    feedback_rate: float = parameter(
        float, 250.0, "Node: most commands a second, feedback included.", bounds=(5.0, 1000.0)
    )
    output: str = parameter(
        str,
        "effort",
        "Node: raw effort on `commands`, or short segments on `joint_trajectory`.",
        choices=("effort", "trajectory"),
    )
    use_measured_effort: bool = parameter(
        bool, False, "Node: learn from `effort` in joint_states, not from what was sent."
    )
    shadow: bool = parameter(
        bool, False, "Node: command nothing, and learn from the controller that drives the rig."
    )
    fault_folder: str = parameter(
        str, "~/.ros/pi_control", "Node: gets a bag of the seconds before each fault. Empty: none."
    )
    require_watchdog: bool = parameter(bool, False, "Node: refuse to activate without a watchdog.")
    watchdog_timeout: float = parameter(
        float, 0.07, "Silence after which the watchdog takes over, s.", bounds=(0.03, 2.0)
    )

    joint: Mapping[str, Mapping[str, float]] = dataclasses.field(default_factory=dict)

    def as_parameters(self) -> dict[str, Any]:
        return flatten(dataclasses.asdict(self))


PARAMETERS = parameters_of(Settings)
_POSITIVE = 1e-6, 1e9
JOINT_PARAMETERS = {
    "weight": Parameter(
        float, 1.0, "Multiplies this joint's position and velocity cost.", (0.0, 20.0), live=True
    ),
    "max_effort": Parameter(float, None, "Replaces the URDF's limit, N·m or N.", _POSITIVE),
    "max_effort_rate": Parameter(float, None, "Limit on its change, N·m/s or N/s.", _POSITIVE),
    "max_velocity": Parameter(float, None, "Replaces the URDF's limit, rad/s or m/s.", _POSITIVE),
    "min_position": Parameter(float, None, "Replaces the URDF's limit, rad or m."),
    "max_position": Parameter(float, None, "Replaces the URDF's limit, rad or m."),
    "rotor_inertia": Parameter(
        float, None, "At the joint, kg·m² or kg. Default: learned; 0 for none.", (0.0, 1e6)
    ),
    "p_gain": Parameter(float, None, "The trajectory controller's own P gain.", (0.0, 1e9)),
    "d_gain": Parameter(float, None, "The trajectory controller's own D gain.", (0.0, 1e9)),
    "locked_position": Parameter(float, None, "Where a joint outside `joints` stands. Default: 0."),
}


def reference_tables() -> str:
    """The tables of docs/parameters.md."""
    lines = []
    for prefix, parameters in (("", PARAMETERS), ("joint.NAME.", JOINT_PARAMETERS)):
        lines += ["", "| Name | Default | Range | Live | Meaning |", "|---|---|---|---|---|"]
        for name, p in parameters.items():
            default = "" if p.default in (None, "", ()) else str(p.default).lower()
            allowed = "{:g} to {:g}".format(*p.bounds) if p.bounds else ", ".join(p.choices)
            cells = f"`{prefix}{name}`", default, allowed, "yes" * p.live, p.description
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def belongs_to_ros(name: str) -> bool:
    return name.partition(".")[0] in _ROS_PARAMETERS


def find_parameter(name: str) -> Parameter:
    """The declaration of `rate`, say, or of `joint.elbow.weight`."""
    group, _, rest = name.partition(".")
    joint, _, key = rest.rpartition(".")
    if group == "joint" and joint:
        if key not in JOINT_PARAMETERS:
            raise InputError(f"`{name}` is no parameter. {suggest(key, JOINT_PARAMETERS)}")
        return JOINT_PARAMETERS[key]
    if name not in PARAMETERS:
        raise InputError(f"`{name}` is no parameter. {suggest(name, PARAMETERS)}")
    return PARAMETERS[name]


def _parse_spheres(name: str, value: Any) -> tuple[float, ...]:
    """From one flat list, as ROS needs it, or from a row for each sphere."""
    parse = PARAMETERS[name].parse
    nested = np.iterable(value) and any(np.iterable(v) and not isinstance(v, str) for v in value)
    rows = [parse(name, row) for row in (value if nested else [value])]
    numbers = tuple(number for row in rows for number in row)
    if any(len(row) % 4 for row in rows):
        raise InputError(f"`{name}` needs four numbers for each sphere: x, y, z and the radius.")
    if min(numbers[3::4], default=0.0) < 0.0:
        raise InputError(f"`{name}` has a negative radius. The order is x, y, z, radius.")
    if max(map(abs, numbers), default=0.0) > 100.0:
        raise InputError(f"`{name}` has a number over 100. Give it in metres.")
    if len(numbers) > 4 * MAX_SPHERES:
        raise InputError(f"`{name}` has over {MAX_SPHERES} spheres. Use fewer and larger ones.")
    return numbers


def parse_settings(parameters: Mapping[str, Any]) -> Settings:
    """Check all the parameters, nested or dotted. A value of None is unset."""
    values: dict[str, Any] = {}
    joints: dict[str, dict[str, float]] = {}
    given = {k: v for k, v in flatten(parameters).items() if v is not None}
    problems = []
    for name, value in given.items():
        if belongs_to_ros(name):
            continue
        try:
            parse = _parse_spheres if name == "keep_out" else find_parameter(name).parse
            parsed: Any = parse(name, value)
        except InputError as error:
            problems.append(str(error))
            continue
        if name in PARAMETERS:
            values[name] = parsed
        else:
            joint, _, key = name.removeprefix("joint.").rpartition(".")
            joints.setdefault(joint, {})[key] = parsed
    if not (values.get("urdf") or values.get("robot_description")):
        problems.append(
            "`urdf` is not set. Give the URDF's path, or its text as robot_description."
        )
    if "joints" not in given or len(values.get("joints", "?")) not in range(1, MAX_JOINTS + 1):
        problems.append(f"`joints` must list from 1 to {MAX_JOINTS} of the URDF's joints.")
    if "gravity_compensated" not in given:
        problems.append(
            "`gravity_compensated` is not set. Set it to true if zero torque floats the robot, "
            "and to false if gravity acts on it."
        )
    raise_problems("Parameters", problems)
    return Settings(**values, joint=joints)


def tuned(settings: Settings, parameters: Mapping[str, Any]) -> Settings:
    """`settings` with some live parameters changed."""
    changes, before = flatten(parameters), settings.as_parameters()
    result = parse_settings({**before, **changes})
    after = result.as_parameters()
    for name in changes:
        if not find_parameter(name).live and before.get(name) != after.get(name):
            raise InputError(f"`{name}` is fixed once configured. Clean up, then set it.")
    for joint in set(result.joint) - set(settings.joint) - set(settings.joints):
        raise InputError(f"'{joint}' is not in `joints`. {suggest(joint, settings.joints)}")
    return result
