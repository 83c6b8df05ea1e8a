"""Explaining the observer's residual: model error, a payload, a force from outside, a collision.

Each explanation is a Gaussian over joint torques. The residual's size, measured in one of them,
is its level: under 1, that explanation is enough.
"""

import math

import numpy as np

from pi_control.dynamics.basis import FRICTION_SPEED
from pi_control.estimation.observer import POLE_S, DisturbanceObserver, Estimate
from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.linalg import clip, copy_vector, dot, invert
from pi_control.numerics.simd import stack_matrix
from pi_control.robot.kinematics import Frame
from pi_control.robot.robot import Robot

_MOST_DEFAULT_N = 140.0  # what ISO/TS 15066 allows on a hand, in steady contact
FAULT_SHARE = 0.7  # of `max_contact_force`, which leaves room for the time to react
_OUTSIDE_SHARE = 0.15  # of it: a smaller force cannot be told from the model's error
_LEVER_M = 0.15  # from the end effector, at which a force or a payload may act
_UNMODELLED, _FRICTION_ERROR = 0.3, 0.5  # of full effort, times the model's error; of friction
_INERTIA_ERROR = 0.25  # at least: gentle motion verifies the weights, but hardly the inertia
_NOISE_MULTIPLE, _NOISE_MEMORY_S = 6.0, 0.3
_LOAD_MEMORY_S, _CALM = 0.15, 3.0  # s; rad/s² or m/s²
_ERROR_MEMORY_S = 0.06  # for as long as the residual may still show an error
_WIDE = 3.0  # times the limit: a spread that does not shrink the estimate of a force
_LEFT_BY_A_PAYLOAD = 0.15  # of the squared residual
_LIGHTEST = 3.0  # times less inertia than the model's, as when a payload is put down
_FELT, _FIRMER, _MOST_LEVEL = 0.5, 0.25, 1.1  # levels: from which a force is bounded; step; bound
_TOUCH_MEMORY_S, _TOUCHING_SPEED = 1.0, 0.2  # s; of the speed limits, for that long
_G = 9.81


def default_contact_force(robot: Robot, frame: Frame) -> float:
    """N: the arm's own weight, which few payloads reach; or, if that is more, what its motors can
    bear at the end effector, from any side, in half of all poses.
    """
    jacobians = np.array([frame.jacobian(q) for q in robot.sample_positions(31)])
    levers = np.linalg.norm(jacobians[:, :, robot.actuated], axis=1) + 1e-9
    bearable = float(np.median((robot.max_effort / levers).min(axis=1)))
    weight = _G * sum(link.mass for link in list(robot.model.inertias)[1:])
    return float(np.clip(max(weight, bearable), 1.0, _MOST_DEFAULT_N))


class ContactMonitor:
    """For a robot whose every joint has a motor."""

    def __init__(self, robot: Robot, frame: Frame, observer: DisturbanceObserver) -> None:
        self._robot, self._frame, self._observer, n = robot, frame, observer, len(robot.joints)
        self._full_effort, self._down = np.zeros(n), np.array([0.0, 0.0, -1.0])
        self._full_effort[robot.actuated] = robot.max_effort
        self._noise = np.zeros((3, n))  # the last residual, its last step, and its usual jitter
        self.torque, self.error = np.zeros((2, n))  # of the contact; that the model may make
        self.jacobian, self._acceleration = np.zeros((6, n)), np.zeros(n)
        self.reset()

    def reset(self) -> None:
        self.level = self.outside_level = 0.0  # over 1: a collision; a force that is no payload
        self.bound = np.zeros(len(self.torque))  # the torque of the last contact, at level 1
        self.allowed, self._memory_s = _MOST_LEVEL, 0.0  # the level up to which to press on it
        self.payload_kg = self._payload_age_s = 0.0  # that the model lacks, or no longer has
        self.force_level = 0.0  # the first, or the force at the end effector if that shows more
        self.torque[:] = 0.0
        self.steady = self._observer.estimate.load.copy()  # the recent residual

    def watch(self, dt: float, max_force_n: float, timing_s: float, softening: Array) -> None:
        """Call after each sample. A command may act up to `timing_s` earlier or later."""
        observer, estimate, model = self._observer, self._observer.estimate, self._observer.model
        _own_acceleration(estimate, self._acceleration)
        self.jacobian, tool = self._frame.motion(observer.q, observer.v, self._acceleration)
        _bound_error(
            estimate,
            self._full_effort,
            model.error_share,
            softening,
            self.steady,
            self._acceleration,
            timing_s,
            dt,
            self._noise,
            self.error,
        )
        down = model.gravity / _G if model.gravity.any() else self._down
        seen = observer.residual, self.error, self.jacobian, tool, down
        self.level, self.outside_level, force_level, mass_kg = _explain(
            *seen, max_force_n, self.torque, estimate.payload
        )
        self._payload_age_s = 0.0 if mass_kg else self._payload_age_s + dt
        self.payload_kg = (mass_kg or self.payload_kg) * (self._payload_age_s < _LOAD_MEMORY_S)
        self.force_level = max(self.level, force_level * (self.level > 0.4))
        self.steady -= math.expm1(-dt / _LOAD_MEMORY_S) * (observer.residual - self.steady)
        if self.outside_level < 1.0:
            _track_load(estimate, dt)

    @property
    def speed_share(self) -> float:
        return _TOUCHING_SPEED if self._memory_s > 0.0 else 1.0

    def remember(self, dt: float, touches: bool) -> None:
        """An arm that has bounced off something must come back to it gently."""
        self._memory_s = _TOUCH_MEMORY_S if touches else self._memory_s - dt
        if self.force_level > _FELT and (touches or self._memory_s <= 0.0):
            self.bound[:] = self.torque / self.force_level
        elif self._memory_s <= 0.0:
            self.bound[:] = 0.0
        # The force then grows from what is felt, and never by much at once.
        felt = float(self.steady @ self.bound / (self.bound @ self.bound + 1e-12))
        self.allowed = min(max(felt, 0.0) + _FIRMER, 1.0) if self._memory_s > 0.0 else _MOST_LEVEL

    def is_at_the_tool(self) -> bool:
        """Whether one force at the end effector explains the residual."""
        columns, torque = (self.jacobian[:3] / self.error).T, self.torque / self.error
        force = np.linalg.lstsq(columns, torque, rcond=None)[0]
        return bool(np.abs(torque - columns @ force).max() < 1.0)

    def describe(self) -> str:
        j = int(np.argmax(np.abs(self.torque) / self._full_effort))
        return f"'{self._robot.joints[j]}' meets an unexpected effort of {abs(self.torque[j]):.3g}"


@kernel
def _own_acceleration(estimate: Estimate, out: Array) -> None:
    """As much of the acceleration as the motors can have caused, with some error of inertia.

    A wall would otherwise pass for such an error, since it decelerates the arm.
    """
    a, n, order = estimate.acceleration, len(out), estimate.body.order
    work = stack_matrix(2, n)
    inertial, driving = work[0], work[1]
    for j in range(n):
        inertial[j] = 0.0
        for k in range(n):
            inertial[j] += estimate.body.mass[order[j], order[k]] * a[k]
        driving[j] = inertial[j] + estimate.state[2, j] - estimate.load[j]
    caused = max(dot(a, driving, n), 0.0) / (dot(a, inertial, n) + 1e-12)
    for j in range(n):
        out[j] = a[j] * min(_LIGHTEST * caused, 1.0)


@kernel
def _track_load(estimate: Estimate, dt: float) -> None:
    """Errors of inertia, timing and friction end with the motion, so they are kept out of it."""
    a, load = estimate.acceleration, estimate.load
    share = -math.expm1(-dt / _LOAD_MEMORY_S / (1.0 + dot(a, a, len(a)) / _CALM**2))
    for j in range(len(load)):
        v, residual = estimate.state[1, j], estimate.state[2, j]
        doubt = _FRICTION_ERROR * (estimate.coulomb[j] * (v != 0.0) + estimate.viscous[j] * abs(v))
        load[j] += share * (residual - clip(residual, -doubt, doubt) - load[j])


@kernel
def _bound_error(
    estimate: Estimate,
    full_effort: Array,
    share: float,
    softening: Array,
    steady: Array,
    a: Array,
    timing_s: float,
    dt: float,
    noise: Array,
    error: Array,
) -> None:
    inertial_share = max(share, _INERTIA_ERROR)
    for j in range(len(error)):
        residual, (early, late) = estimate.state[2, j], estimate.efforts[:, j]
        step = residual - noise[0, j]
        jitter = min(abs(step - noise[1, j]), 2.0 * noise[2, j] + 0.01 * full_effort[j])
        noise[0, j], noise[1, j] = residual, step
        noise[2, j] -= math.expm1(-dt / _NOISE_MEMORY_S) * (jitter - noise[2, j])
        past = error[j] * math.exp(-dt / _ERROR_MEMORY_S)
        error[j] = _UNMODELLED * share * full_effort[j] + _NOISE_MULTIPLE * noise[2, j]
        error[j] += share * abs(estimate.bias[j])
        error[j] += min(3.0 * share, 1.0) * abs(estimate.viscous[j] * estimate.state[1, j])
        for k in range(len(error)):
            # The motor of a joint that oscillates swings apart from its link.
            own, mass = estimate.body.order[k], estimate.body.mass
            swing = dot(estimate.inverse_mass[k], estimate.state[2], len(error))
            swing -= dot(estimate.inverse_mass[k], steady, len(error))
            swing = (1.0 - 1.0 / softening[k]) * abs(swing)
            error[j] += abs(mass[estimate.body.order[j], own]) * (
                inertial_share * abs(a[k]) + swing
            )
        # A mistimed command also mistimes the reversal of friction.
        doubt = clip(0.5 * timing_s / POLE_S, _FRICTION_ERROR, 2.0) * estimate.coulomb[j]
        # A joint that sticks may hide a torque as large as the whole span of its friction.
        hides = abs(estimate.state[1, j]) < FRICTION_SPEED and abs(residual) < doubt
        error[j] += 2.0 * estimate.coulomb[j] if hides else doubt
        error[j] += abs(early - late) * timing_s / POLE_S
        error[j] = max(error[j], past)


@kernel
def _precision(error: Array, jacobian: Array, force: float, lever: float, out: Array) -> None:
    """Of the model's `error`, and of a wrench with the given force and lever in each axis."""
    for i in range(len(error)):
        for j in range(len(error)):
            out[i, j] = error[i] ** 2 * (i == j)
            for k in range(6):
                out[i, j] += jacobian[k, i] * jacobian[k, j] * (force if k < 3 else lever) ** 2
    invert(out)


@kernel
def _product(left: Array, precision: Array, right: Array) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * dot(precision[i], right, len(right))
    return total


@kernel
def _explain(
    residual: Array,
    error: Array,
    jacobian: Array,
    tool_acceleration: Array,
    down: Array,
    max_force: float,
    contact: Array,
    payload: Array,
) -> tuple[float, float, float, float]:
    """The levels of a collision, a force from outside, and a force at the end effector; and
    the kg of a payload that has clearly changed, or 0. Fills in the torque of the `contact`, and
    that of each kg of `payload`.
    """
    n, limit = len(residual), FAULT_SHARE * max_force
    precision, rows = stack_matrix(n, n), stack_matrix(2, n)
    inertial, rest = rows[0], rows[1]  # the first for each kg
    for j in range(n):
        inertial[j] = payload[j] = 0.0
        for k in range(3):
            inertial[j] += jacobian[k, j] * tool_acceleration[k]
            payload[j] += jacobian[k, j] * (tool_acceleration[k] - _G * down[k])
    _precision(error, jacobian, _OUTSIDE_SHARE * max_force, 0.5 * _LEVER_M * limit, precision)
    mass = _product(payload, precision, residual) / (
        _product(payload, precision, payload) + (_G / limit) ** 2
    )
    mass = clip(mass, -0.5 * limit / _G, limit / _G)
    copy_vector(residual, rest)
    for j in range(n):
        rest[j] -= mass * payload[j]
        contact[j] = residual[j] - mass * inertial[j]
    outside = _product(rest, precision, rest)
    _precision(error, jacobian, 0.0, 0.5 * _LEVER_M * limit, precision)
    whole = _product(residual, precision, residual)
    is_payload = whole > _FELT**2 and _product(rest, precision, rest) < _LEFT_BY_A_PAYLOAD * whole
    _precision(error, jacobian, limit, _LEVER_M * limit, precision)
    if _product(residual, precision, residual) < _product(contact, precision, contact):
        copy_vector(residual, contact)  # in free fall, the mass is a mere guess
    collision, force = _product(contact, precision, contact), 0.0
    _precision(error, jacobian, _WIDE * limit, _LEVER_M * limit, precision)
    for k in range(3):
        force += (_WIDE**2 * limit * _product(jacobian[k], precision, contact)) ** 2
    return math.sqrt(collision), math.sqrt(outside), math.sqrt(force), mass * is_payload
