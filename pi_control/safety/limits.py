"""Limits enforced after the plan, whatever it says."""

import math

import numpy as np

from pi_control.dynamics.model import LearnedModel
from pi_control.dynamics.rollout import Start
from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.linalg import clip, split
from pi_control.robot.robot import Robot

_BRAKING_SHARE = 0.4  # of the acceleration that full effort gives, on which we count to stop


def clamp_effort(robot: Robot, effort: Array, previous: Array, dt: float) -> Array:
    """Within the limits of size and of rate. An effort that is not finite stays as it was."""
    out = np.array(effort, dtype=float)
    _clamp(robot.max_effort, robot.max_effort_rate, previous, dt, out)
    return out


@kernel
def _clamp(size: Array, rate: Array, previous: Array, dt: float, effort: Array) -> None:
    # All motors go the same share of the way: slowing one alone would fling its light neighbours.
    share = 1.0
    for i in range(len(effort)):
        wanted = effort[i] if abs(effort[i]) < math.inf else previous[i]
        effort[i] = clip(wanted, -size[i], size[i])
        if abs(effort[i] - previous[i]) * share > rate[i] * dt:
            share = rate[i] * dt / abs(effort[i] - previous[i])
    for i in range(len(effort) if share < 1.0 else 0):
        effort[i] = clip(previous[i] + share * (effort[i] - previous[i]), -size[i], size[i])


class MotionGuard:
    """Keeps each motor's joint under its speed limit, and slow enough to stop within its range."""

    def __init__(self, model: LearnedModel) -> None:
        self._model, robot = model, model.robot
        braking = _BRAKING_SHARE * model.prior.acceleration_scale
        reversal_s = np.zeros(model.n)
        reversal_s[robot.actuated] = robot.max_effort / robot.max_effort_rate
        low, high = robot.allowed_range
        self._limits = np.array([low, high, robot.max_velocity, braking, reversal_s]).T.copy()
        self._change = np.zeros(model.m)

    def limit(self, effort: Array, start: Start, dt: float) -> tuple[Array, Array]:
        """`effort`, corrected if it would break a limit; and the acceleration (n,) it gives."""
        model, actuated, change = self._model, self._model.robot.actuated, self._change
        acceleration = model.local(start.state, effort, start.disturbance, dt).acceleration.copy()
        if not _needed_change(self._limits, actuated, start.state, acceleration, dt, change):
            return effort, acceleration
        inverse_mass = np.linalg.inv(model.mass_matrix(start.state[model.layout.q]))[:, actuated]
        correction = np.linalg.solve(inverse_mass[actuated], change)
        return effort + correction, acceleration + inverse_mass @ correction


@kernel
def _allowed_speed(room: float, max_speed: float, braking: float, lag_s: float) -> float:
    """The speed from which braking that begins after `lag_s` ends within `room`."""
    if room < 0.0:
        return max(room / (4.0 * lag_s), -0.1 * max_speed)
    slack = braking * lag_s
    return min(math.sqrt(slack**2 + 2.0 * braking * room) - slack, max_speed)


@kernel
def _allowed_acceleration(room: float, dt: float, easing_s: float) -> float:
    """The acceleration that gains `room` of speed, if each unit of it takes `easing_s` to fade."""
    if room == math.inf:
        return room
    return 2.0 * room / (dt + math.sqrt(dt * dt + 4.0 * easing_s * max(room, 0.0)))


@kernel
def _needed_change(
    limits: Array, actuated: Array, state: Array, acceleration: Array, dt: float, out: Array
) -> bool:
    (positions, speeds, _), needed = split(state, len(acceleration)), False
    for i in range(len(actuated)):
        j = actuated[i]
        low, high, max_speed, braking, reversal_s = limits[j]
        q, v, lag_s = positions[j], speeds[j], 2.0 * dt + reversal_s
        fastest = _allowed_speed(high - q, max_speed, braking, lag_s)
        slowest = -_allowed_speed(q - low, max_speed, braking, lag_s)
        # Half of any excess a step: taking all is unstable once the inertia is twice too large.
        fastest += 0.5 * max(v - fastest, 0.0) * (fastest >= max_speed)
        slowest += 0.5 * min(v - slowest, 0.0) * (slowest <= -max_speed)
        easing_s = reversal_s / braking
        most = _allowed_acceleration(fastest - v, dt, easing_s)
        least = -_allowed_acceleration(v - slowest, dt, easing_s)
        out[i] = min(max(acceleration[j], least), most) - acceleration[j]
        needed = needed or out[i] != 0.0
    return needed
