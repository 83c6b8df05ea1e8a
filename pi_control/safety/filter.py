"""The safety filter: the last word on every command, by the verified model alone.

It bounds, in rising order of priority, the force on a contact, the acceleration of each joint
(a control barrier on its speed and range), and the size and rate of each effort.
"""

import math
from dataclasses import dataclass

import numpy as np

from pi_control.estimation.observer import Estimate, accelerate
from pi_control.numerics.box_qp import BoxQp, empty_box_qp, solve_box_qp
from pi_control.numerics.compiled import Array, kernel, zeros
from pi_control.numerics.linalg import add_scaled, clip, dot, invert
from pi_control.numerics.simd import stack_matrix
from pi_control.numerics.structs import Struct
from pi_control.robot.robot import Robot
from pi_control.safety.motors import UNPROVEN_EFFORT, MotorMonitor

_BRAKING_SHARE = 0.4  # of the acceleration that full effort gives, on which we count to stop
# An arm nears its speed limit with this time constant, so that a command that suddenly acts
# 60 ms late overshoots it by under 30%.
APPROACH_S = 0.09
_SLIDING = 0.02  # rad/s or m/s: clear of the noise, or a joint at rest would be credited friction
_BEARABLE = 0.7  # of full effort, against a contact
_MOST_ACCELERATION = 1.2  # of what the barrier allows from rest


@dataclass(frozen=True)
class _Bounds(Struct):
    estimate: Estimate
    joints: Array  # (n, 3) the lowest and highest position, and the speed
    motors: Array  # (m, 2) the effort and its rate
    answered: Array  # (m,)
    cut: Array  # (m,)
    on_trial: Array  # (m,)
    softening: Array  # (n,)
    drag: Array  # (n,) the residual and viscous friction, no quicker than the loop's lag allows
    missed: Array  # (n,) that, less the model's viscous friction
    expected: Array  # (3, n) q, v and a as the command begins to act
    speed_share: Array  # (1,) of the speed limits
    projection: BoxQp  # over the change of acceleration
    is_arm: bool


class SafetyFilter:
    def __init__(
        self, robot: Robot, estimate: Estimate, motors: MotorMonitor, softening: Array, is_arm: bool
    ) -> None:
        joints = np.column_stack([*robot.allowed_range, robot.max_velocity])
        limits, n = np.column_stack([robot.max_effort, robot.max_effort_rate]), len(joints)
        drag, missed, expected, self.speed_share = *zeros(n, n, (3, n)), np.ones(1)
        shared = motors.answered, motors.cut, motors.on_trial, softening
        own, projection = (drag, missed, expected, self.speed_share), empty_box_qp(len(limits))
        self._bounds = _Bounds(estimate, joints, limits, *shared, *own, projection, is_arm)
        self.expected, self.drag = self._bounds.expected, self._bounds.drag

    def limit(
        self,
        effort: Array,
        last: Array,
        in_transit: Array,
        times_s: tuple[float, float, float],
        contact: Array,
        allowed_level: float,
    ) -> Array:
        """What may be sent of `effort` (m,). One that is not finite stays at the `last`.

        `times_s` has the time since the last command; the time from the estimate until this one
        acts, under the mean effort `in_transit`; and the loop's lag. The arm may press on a
        contact with `allowed_level` times the torque `contact`; 0 sets no bound.
        """
        out = np.array(effort, dtype=float)
        _limit(self._bounds, out, last, in_transit, *times_s, contact, allowed_level)
        return out


@kernel
def _limit(
    bounds: _Bounds,
    effort: Array,
    last: Array,
    in_transit: Array,
    elapsed_s: float,
    lead_s: float,
    lag_s: float,
    contact: Array,
    allowed_level: float,
) -> None:
    estimate, missed = bounds.estimate, bounds.missed
    q, v, a = bounds.expected[0], bounds.expected[1], bounds.expected[2]
    for j in range(len(q)):
        lag = APPROACH_S * 0.25 * bounds.is_arm * bounds.softening[j]
        viscous, share = estimate.viscous[j] * estimate.state[1, j], elapsed_s / (elapsed_s + lag)
        bounds.drag[j] += share * (estimate.state[2, j] + viscous - bounds.drag[j])
        missed[j] = bounds.drag[j] - viscous
    accelerate(estimate, estimate.coulomb, estimate.state[1], missed, in_transit, lead_s, a)
    for j in range(len(q)):
        v[j] = estimate.state[1, j] + lead_s * a[j]
        missed[j] = bounds.drag[j] - estimate.viscous[j] * v[j]
        q[j] = estimate.state[0, j] + 0.5 * lead_s * (estimate.state[1, j] + v[j])
    for i in range(len(effort)):
        effort[i] = effort[i] if abs(effort[i]) < math.inf else last[i]
    _clamp_size(bounds, effort)
    if allowed_level and dot(contact, contact, len(contact)):
        _ease_contact(bounds, effort, contact, allowed_level, lag_s)
    accelerate(estimate, estimate.coulomb, v, missed, effort, lag_s, a)
    _keep_to_barriers(bounds, effort, lag_s)
    for i in range(len(effort)):
        effort[i] = effort[i] if abs(effort[i]) < math.inf else last[i]
    _clamp_size(bounds, effort)
    _clamp_rate(bounds.motors, last, elapsed_s, effort)


@kernel
def _clamp_size(bounds: _Bounds, effort: Array) -> None:
    for i, j in enumerate(bounds.estimate.actuated):
        full = bounds.motors[i, 0]
        if not bounds.answered[i]:
            holding = bounds.estimate.bias[j] + bounds.estimate.load[j]
            effort[i] = holding + clip(
                effort[i] - holding, -UNPROVEN_EFFORT * full, UNPROVEN_EFFORT * full
            )
        effort[i] = 0.0 if bounds.cut[i] else clip(effort[i], -full, full)


@kernel
def _clamp_rate(motors: Array, last: Array, dt: float, effort: Array) -> None:
    # All motors go the same share of the way: slowing one alone would fling its light neighbours.
    share = 1.0
    for i in range(len(effort)):
        if abs(effort[i] - last[i]) * share > motors[i, 1] * dt:
            share = motors[i, 1] * dt / abs(effort[i] - last[i])
    for i in range(len(effort) if share < 1.0 else 0):
        effort[i] = clip(last[i] + share * (effort[i] - last[i]), -motors[i, 0], motors[i, 0])


@kernel
def _ease_contact(
    bounds: _Bounds, effort: Array, contact: Array, level: float, lag_s: float
) -> None:
    """Take away what would press harder than is allowed, once the arm is at rest against it."""
    estimate, n = bounds.estimate, len(contact)
    v, a, mobility, pressing = bounds.expected[1], bounds.expected[2], 0.0, 0.0
    friction = stack_matrix(1, n)[0]
    for j in range(n):  # a joint that creeps passes on all of its effort
        friction[j] = estimate.coulomb[j] * (abs(v[j]) > _SLIDING)
    accelerate(estimate, friction, v, estimate.state[2], effort, lag_s, a)
    for j in range(n):
        mobility += contact[j] * dot(estimate.inverse_mass[j], contact, n)
        felt = dot(estimate.inverse_mass[j], estimate.state[2], n)
        pressing += contact[j] * (a[j] + felt + v[j] * 0.25 / (lag_s * bounds.softening[j]))
    # Where contact is expected, a joint that cannot bear the force would buckle.
    for i in range(len(effort) if bounds.speed_share[0] < 1.0 else 0):
        j = estimate.actuated[i]
        spare = _BEARABLE * bounds.motors[i, 0] - math.copysign(1.0, contact[j]) * estimate.bias[j]
        level = min(level, max(spare, 0.0) / (abs(contact[j]) + 1e-12))
    excess = pressing / mobility - level
    for i, j in enumerate(estimate.actuated):
        effort[i] -= max(excess, 0.0) * contact[j]


@kernel
def _allowed_speed(room: float, braking: float, lag_s: float) -> float:
    """The speed from which braking that begins after `lag_s` ends within `room`."""
    if room < 0.0:
        return max(room / (4.0 * lag_s), -0.2)
    slack = braking * lag_s
    return math.sqrt(slack**2 + 2.0 * braking * room) - slack


@kernel
def _allowed_acceleration(room: float, time_s: float, easing_s: float) -> float:
    """The acceleration that gains `room` of speed, if each unit of it takes `easing_s` to fade."""
    if room == math.inf:
        return room
    return 2.0 * room / (time_s + math.sqrt(time_s**2 + 4.0 * easing_s * max(room, 0.0)))


@kernel
def _keep_to_barriers(bounds: _Bounds, effort: Array, lag_s: float) -> None:
    """Change the efforts so that each motor's joint has an allowed acceleration.

    The change is the least in Gauss's sense, so only joints at a bound feel it, as from a stop.
    """
    estimate, m, needed = bounds.estimate, len(effort), False
    q, v, a = bounds.expected[0], bounds.expected[1], bounds.expected[2]
    qp, inertia, holding = bounds.projection, bounds.projection.hessian, stack_matrix(1, m)[0]
    coasting = stack_matrix(1, len(q))[0]
    useless = stack_matrix(1, m)[0]  # to brake with a miswired motor is to push
    for i, j in enumerate(estimate.actuated):
        useless[i] = bounds.cut[i] + bounds.on_trial[i]
        holding[i] = estimate.bias[j] + estimate.load[j]
    accelerate(estimate, estimate.coulomb, v, bounds.missed, holding, lag_s, coasting)
    for i, j in enumerate(estimate.actuated):
        (low, high, speed), (full, rate) = bounds.joints[j], bounds.motors[i]
        lag = lag_s * bounds.softening[j]
        approach_s = max(2.0 * lag, APPROACH_S * bounds.is_arm)
        most = _MOST_ACCELERATION * speed / APPROACH_S if bounds.is_arm else math.inf
        braking = min(_BRAKING_SHARE * full * estimate.inverse_mass[j, j], 0.5 * most)
        # A rig with passive joints needs all of its range, and an arm a wider margin.
        late_s = lag * (1.5 if bounds.is_arm else 0.7)
        easing_s, reaction_s = full / rate / braking, 2.0 * late_s + full / rate
        up = _allowed_speed(high - q[j], braking, reaction_s) - v[j]
        down = _allowed_speed(q[j] - low, braking, reaction_s) + v[j]
        wanted = bounds.speed_share[0] * speed
        gain = min(most, _allowed_acceleration(wanted - v[j], approach_s, easing_s))
        loss = min(most, _allowed_acceleration(wanted + v[j], approach_s, easing_s))
        # Friction may slow a joint as fast as it likes: to offset it would be to push.
        loss = max(loss, -coasting[j]) if v[j] > 0.0 else loss
        gain = max(gain, coasting[j]) if v[j] < 0.0 else gain
        if abs(v[j]) > speed:  # the model is wrong, so brake as hard as the lag allows
            over = (math.copysign(speed, v[j]) - v[j]) / (2.0 * lag)
            for k in range(len(q)):
                over += estimate.inverse_mass[j, k] * (estimate.state[2, k] - bounds.missed[k])
            if v[j] > 0.0:
                gain, loss = min(gain, over), max(loss, -over)
            else:
                gain, loss = max(gain, over), min(loss, -over)
        gain = min(gain, _allowed_acceleration(up, late_s, easing_s))
        loss = min(max(loss, -gain), _allowed_acceleration(down, late_s, easing_s))
        qp.low[i] = 0.0 if useless[i] else -loss - a[j]
        qp.high[i] = 0.0 if useless[i] else max(gain, -loss) - a[j]
        needed = needed or not qp.low[i] <= 0.0 <= qp.high[i]
        for k in range(m):
            driven = not (useless[i] or useless[k])
            inertia[i, k] = (
                estimate.inverse_mass[j, estimate.actuated[k]] if driven else 1.0 * (i == k)
            )
    if not needed:
        return
    invert(inertia)
    for i, j in enumerate(estimate.actuated):
        inertia[i, i] -= estimate.unknown_rotor[j] * (not useless[i])  # by the lower bound
    solve_box_qp(qp)
    for i, j in enumerate(estimate.actuated):
        correction = dot(inertia[i], qp.solution, m)
        effort[i] += correction
        add_scaled(correction, estimate.inverse_mass[j], a, len(a))
