"""From the user's weights to the planner's cost, in the robot's own scales."""

import numpy as np

from pi_control.control.limits import allowed_range
from pi_control.control.settings import Settings
from pi_control.dynamics.model import LearnedModel
from pi_control.numerics.compiled import Array
from pi_control.robot.kinematics import Frame
from pi_control.solvers.costs import Cost
from pi_control.solvers.keep_out import KeepOut

_POSITION_LIMIT_WEIGHT = 200.0  # both relative to the largest position weight
_SPEED_LIMIT_WEIGHT = 10.0
_SPEED_SHARE = 0.9  # of the limit, at which its cost begins
_SPEED_STEP = 0.5  # rad/s or m/s gained in one reaction time: a brisk acceleration
_MIN_REACTION_S = 0.015
_JERK_MARGIN, _LEAST_ERROR, _ERROR_AHEAD_S = 4.0, 0.005, 0.2  # a factor; rad or m; s


def build_cost(settings: Settings, model: LearnedModel) -> Cost:
    """The cost, with an empty reference. Each step passes it through `cautious`."""
    robot, n = model.robot, model.n
    shares = np.array([settings.joint.get(name, {}).get("weight", 1.0) for name in robot.joints])
    motors = np.isin(np.arange(n), robot.actuated)
    scale = max(settings.position_weight * shares.max(), 1.0)
    (low, high), speed = allowed_range(robot), _SPEED_SHARE * robot.max_velocity
    return Cost(
        reference=np.zeros((0, 3 * n)),
        state=np.append(settings.position_weight * shares, settings.velocity_weight * shares),
        effort=settings.effort_weight / robot.max_effort**2,
        effort_change=settings.effort_change_weight / robot.max_effort**2,
        acceleration=motors * settings.acceleration_weight,
        limit=scale * np.repeat([_POSITION_LIMIT_WEIGHT, _SPEED_LIMIT_WEIGHT], n),
        low=np.append(low, -speed),
        high=np.append(high, speed),
        wraps=np.append(robot.wraps, np.zeros(n, dtype=bool)),
        dt=1.0 / settings.rate,
        terminal_s=settings.terminal_weight,
        temperature=settings.temperature,
    )


def build_keep_out(settings: Settings, model: LearnedModel, cost: Cost) -> KeepOut | None:
    """None if there is no sphere. One of radius zero is none."""
    spheres, robot = np.reshape(settings.keep_out, (-1, 4)), model.robot
    spheres = spheres[spheres[:, 3] > 0.0]
    if not len(spheres):
        return None
    scale = max(cost.state[: model.n].max(), 1.0)
    return KeepOut(robot, Frame(robot, settings.end_effector), spheres, scale, cost.dt)


def cautious(cost: Cost, model: LearnedModel, speed_share: float, lag_s: float) -> Cost:
    """The cost under a share of the speed limits, and as gentle as a command's lag requires."""
    brisk = _SPEED_STEP / max(cost.dt + 0.6 * lag_s, _MIN_REACTION_S)
    acceleration = cost.acceleration / np.minimum(model.prior.acceleration_scale, brisk) ** 2
    low, high = cost.low.copy(), cost.high.copy()
    low[model.n :] *= speed_share
    high[model.n :] *= speed_share
    return cost._replace(acceleration=acceleration, low=low, high=high)


def within_effort_rates(cost: Cost, model: LearnedModel, state: Array) -> Cost:
    """The cost, so gentle that a plan from `state` needs no quicker change of effort than allowed.

    Closing an error e at the bandwidth ω takes a jerk of about e ω³. So the bandwidth is low far
    from the reference, and rises as the error shrinks.
    """
    robot, n = model.robot, model.n
    offset = robot.difference(state[:n], cost.reference[0, :n])
    drift = _ERROR_AHEAD_S * (state[n : 2 * n] - cost.reference[0, n : 2 * n])
    error = max(np.max(np.abs(offset) + np.abs(drift)), _LEAST_ERROR)
    inertias = np.abs(model.mass_matrix(state[:n])[robot.actuated])
    inverse_jerk = (inertias / robot.max_effort_rate[:, None]).max(axis=0)
    time_s = np.cbrt(_JERK_MARGIN * error * inverse_jerk)  # 1 / ω
    weights = cost.state[:n] * time_s**4 + cost.state[n:] * time_s**2
    return cost._replace(acceleration=cost.acceleration + weights)
