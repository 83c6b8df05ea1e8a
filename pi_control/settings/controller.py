"""The parameters of the controller: the type, default, range, unit and meaning of each."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from pi_control.settings.schema import Parameter, flatten, parameter


def _slider(default: float, bounds: tuple[float, float], description: str) -> Any:
    return parameter(float, default, description, bounds=bounds, live=True)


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
    excitation: float = _slider(
        0.1, (0.0, 1.0), "Share of full effort added at random while the model knows too little."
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
    sampling_noise: float = _slider(
        0.3, (0.0, 1.0), "Sampling: σ, as a share of full effort or of a wide detour."
    )
    smoothing: float = parameter(
        float,
        0.0,
        "`forward_backward`: σ of speed that smooths friction and stops, rad/s or m/s. 0 is off.",
        bounds=(0.0, 10.0),
    )
    temperature: float = _slider(
        0.01, (1e-4, 1.0), "λ. Lower is more optimistic where the model is unsure."
    )
    position_weight: float = _slider(
        1.0, (0.0, 10.0), "Cost of position error, per rad² or m² and s."
    )
    velocity_weight: float = _slider(
        0.0015, (0.0, 0.5), "Cost of velocity error, per (rad/s)² and s."
    )
    acceleration_weight: float = _slider(
        0.0003, (0.0, 0.1), "Cost per s of a motor's reference acceleration. Higher is gentler."
    )
    effort_weight: float = _slider(
        0.0, (0.0, 1.0), "Cost per s of full effort. It makes an arm sag."
    )
    effort_change_weight: float = _slider(
        0.00001, (0.0, 0.1), "Cost per s of changing effort by its full size at each step."
    )
    terminal_weight: float = _slider(
        0.5, (0.0, 10.0), "For how long the last knot's error counts, s."
    )
    composition_temperature: float = _slider(
        100.0,
        (0.01, 1000.0),
        "λ of a composite. Lower follows only the old goal that is cheapest to reach.",
    )

    keep_out: tuple[float, ...] = parameter(
        float,
        (),
        "Spheres that the end effector avoids: x, y, z and radius of each, m, in the root link.",
        is_list=True,
        live=True,
    )
    costs: tuple[str, ...] = parameter(
        str, (), "Your own cost terms, as importable `module:function` names.", is_list=True
    )
    expect_contact: bool = parameter(
        bool, False, "True if the task touches things, so that contact is no fault.", live=True
    )
    max_contact_force: float | None = parameter(
        float,
        None,
        "Most force at an arm's end effector, N. Default: by its size, up to 140.",
        bounds=(1.0, 2000.0),
        live=True,
    )
    surprise_timeout: float = parameter(
        float, 2.0, "A push or a stall that lasts this long is a fault, s.", bounds=(0.1, 60.0)
    )
    state_timeout: float = parameter(
        float, 0.15, "Age at which stale state becomes a fault, s.", bounds=(0.01, 2.0)
    )

    joint: Mapping[str, Mapping[str, float]] = dataclasses.field(default_factory=dict)

    def as_parameters(self) -> dict[str, Any]:
        return flatten(dataclasses.asdict(self))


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
