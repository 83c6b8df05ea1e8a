"""The state by the verified model, and the torque that this model misses, at the sensor's rate.

This is the momentum observer of De Luca and Haddadin, with a second pole. It predicts

    M(q) a + h(q, v) + friction(v) + residual = S u,

and corrects q, v and the residual by the sample. A joint without a reading is carried forward.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pi_control.dynamics.basis import FRICTION_SPEED
from pi_control.dynamics.transition import apply_friction
from pi_control.dynamics.verified import UNTRIED, VerifiedModel
from pi_control.numerics.compiled import Array, kernel, zeros
from pi_control.numerics.linalg import copy_matrix, copy_vector, dot, invert
from pi_control.numerics.simd import stack_matrix
from pi_control.numerics.structs import Struct
from pi_control.robot.rigid_body import Exchange, RigidBody
from pi_control.robot.robot import Robot

POLE_S = 0.01  # the time constant of each pole
_POSITION_POLE_S = 0.015  # where there is no velocity, so that noise is differenced twice
_LEAST_SHARE, _POSES, _MOST_PADDINGS = 0.1, 10, 16  # of the first model's inertia, in so many poses
_MAX_STEP_S = 0.02
RESTING_S = 0.05  # in which friction takes over the residual of a joint that sticks
_STUCK = 1e6  # N·m or N: the friction of a joint of which nothing is known
_STICTION = 0.2  # of full effort, times the model's error: what may hold a joint beyond friction


@dataclass(frozen=True)
class Estimate(Struct):
    """Arrays are (n,) unless they say otherwise."""

    body: Exchange
    actuated: Array  # (m,)
    coulomb: Array
    viscous: Array
    unknown_rotor: Array
    least_inertia: Array  # that a joint can have with all others free
    padding: Array  # the rotor inertia that it takes to keep to that, at this pose
    state: Array  # (3, n) q, v and the residual
    sceptic: Array  # (3, n) likewise, if a position that repeats were a frozen encoder
    stiction: Array  # the sceptic's friction, where a healthy encoder may repeat itself
    noisy: Array  # 1 where it may not
    blind: Array  # 1 where the sensor is not believed
    unread: Array  # 1 there, and where a noisy reading has just repeated itself
    held: Array  # 1 where the residual is more than that friction explains
    load: Array  # the part of the residual that is expected to stay
    payload: Array  # the torque that each further kg at the end effector would take
    efforts: Array  # (2, n) the effort after the first pole and the second, as the residual is
    acceleration: Array  # likewise smoothed
    smoothing: Array  # (2, n) for that: the last speed, and the acceleration after the first pole
    explained: Array  # the integral of the acceleration that the model and the load give
    inverse_mass: Array  # (n, n)
    bias: Array  # h


class DisturbanceObserver:
    def __init__(self, robot: Robot, model: VerifiedModel) -> None:
        self._robot, self.body, n = robot, RigidBody(robot), len(robot.joints)
        shapes = n, n, n, n, n, (3, n), (3, n), n, n, n, n, n, n, n, (2, n), n, (2, n), n, (n, n), n
        self.estimate = Estimate(self.body.exchange, robot.actuated, *zeros(*shapes))
        self.q, self.v, self.residual = self.estimate.state
        self._rest, self.time = np.zeros(n), math.nan
        self._install(model)
        speck = 1e-6 * np.diag(model.unknown_rotor)  # a link of an arm may be massless
        poses = [self.body.mass_matrix(q) + speck for q in robot.sample_positions(_POSES)]
        lightest = 1.0 / np.linalg.inv(poses).diagonal(axis1=1, axis2=2).max(axis=0)
        self.estimate.least_inertia[:] = _LEAST_SHARE * lightest

    def _install(self, model: VerifiedModel) -> None:
        self.model, estimate, robot = model, self.estimate, self._robot
        self.body.set_parameters(model.parameters)
        self.body.gravity = model.gravity
        estimate.coulomb[:], estimate.viscous[:] = model.coulomb, model.viscous
        estimate.unknown_rotor[:], estimate.stiction[:] = model.unknown_rotor, _STUCK
        if model.error_share < UNTRIED:
            unexplained = _STICTION * model.error_share * robot.max_effort
            estimate.stiction[robot.actuated] = 2.0 * model.coulomb[robot.actuated] + unexplained

    def trust(self, model: VerifiedModel) -> None:
        """Go on with another model. What it knows more of the weight leaves the residual."""
        before = self.gravity_torque()
        self._install(model)
        gained = (self.gravity_torque() - before) * (not math.isnan(self.time))
        for torque in (self.residual, self.estimate.sceptic[2], self.estimate.load):
            # Friction may have hidden the error, so none is made up with the other sign.
            torque[:] = np.clip(torque - gained, np.minimum(torque, 0.0), np.maximum(torque, 0.0))

    def gravity_torque(self) -> Array:
        return self.body.torque(self.q, self._rest, self._rest)

    def restart(self, t: float, sample: Array) -> None:
        """Take the state from (q, v) where it is believed, and keep the residual."""
        seen, estimate = self.estimate.blind == 0.0, self.estimate
        estimate.state[:2, seen] = np.nan_to_num(sample).reshape(2, -1)[:, seen]
        estimate.sceptic[:], estimate.smoothing[0], self.time = estimate.state, self.v, t
        _ask(estimate, 0.0)
        self.body.update_derivatives()
        _read(estimate, 0.0)

    def predict(self, t: float, effort: Array) -> None:
        """Go on to t, under the mean `effort` (m,)."""
        for _ in _predict(self.estimate, effort, t - self.time):
            self.body.update_derivatives()
        self.time = t

    def correct(self, sample: Array, repeated: Array, dt: float) -> None:
        """By the (q, v) that came after `dt`, where `repeated` (n,) marks unchanged positions."""
        _correct_both(self.estimate, sample, repeated, dt)


@kernel
def _ask(estimate: Estimate, dt: float) -> None:
    """Hand Pinocchio the state half of `dt` ahead."""
    body, n = estimate.body, len(estimate.bias)
    for j in range(n):
        i, v = body.order[j], estimate.state[1, j]
        body.q[i], body.v[i], body.a[i] = estimate.state[0, j] + 0.5 * dt * v, v, 0.0


@kernel
def _read(estimate: Estimate, dt: float) -> None:
    body, n = estimate.body, len(estimate.bias)
    inverse_mass, share = estimate.inverse_mass, 0.0
    # A learned mass matrix was valid where it was verified, but need not be so here.
    for _ in range(_MOST_PADDINGS):
        for i in range(n):
            estimate.bias[i] = body.torque[body.order[i]]
            estimate.padding[i] = share * estimate.least_inertia[i]
            for j in range(n):
                inverse_mass[i, j] = body.mass[body.order[i], body.order[j]]
            inverse_mass[i, i] += estimate.unknown_rotor[i] + estimate.padding[i]
            inverse_mass[i, i] += 0.5 * dt * estimate.viscous[i]
        valid = invert(inverse_mass) > 0.0
        for i in range(n):
            valid = valid and inverse_mass[i, i] * estimate.least_inertia[i] <= 1.0
        if valid:
            return
        share = 2.0 * share + 1.0


@kernel
def accelerate(
    estimate: Estimate, coulomb: Array, v: Array, missed: Array, effort: Array, dt: float, a: Array
) -> None:
    """The mean acceleration `a` over `dt`, from the speeds v, against the torque `missed`."""
    n = len(v)
    work = stack_matrix(3, n)
    torque, friction, slip = work[0], work[1], work[2]
    for j in range(n):
        torque[j], friction[j] = -estimate.bias[j] - estimate.viscous[j] * v[j] - missed[j], 0.0
    for i in range(len(effort)):
        torque[estimate.actuated[i]] += effort[i]
    for j in range(n):
        a[j] = dot(estimate.inverse_mass[j], torque, n)
    apply_friction(coulomb, v, dt, estimate.inverse_mass, a, friction, slip)
    for j in range(n):
        if abs(slip[j]) < 1.0 and coulomb[j] > 0.0:
            a[j] = -v[j] / dt  # it sticks, and does not creep


@kernel
def _advance(estimate: Estimate, state: Array, coulomb: Array, effort: Array, dt: float) -> None:
    n = len(coulomb)
    a, resting = stack_matrix(1, n)[0], -math.expm1(-dt / RESTING_S)
    accelerate(estimate, coulomb, state[1], state[2], effort, dt, a)
    for j in range(n):
        state[0, j] += dt * (state[1, j] + 0.5 * dt * a[j])
        state[1, j] += dt * a[j]
        if abs(state[1, j]) < 1e-3 * FRICTION_SPEED and coulomb[j] > 0.0:
            state[2, j] += resting * (estimate.load[j] - state[2, j])


@kernel
def _predict(estimate: Estimate, effort: Array, duration_s: float) -> Iterator[int]:
    n, steps = len(estimate.bias), math.ceil(duration_s / _MAX_STEP_S - 1e-6)
    for _ in range(steps):
        _ask(estimate, duration_s / steps)
        yield 0
        _read(estimate, duration_s / steps)
        _step(estimate, effort, duration_s / steps, n)


@kernel
def _step(estimate: Estimate, effort: Array, dt: float, n: int) -> None:
    work, share = stack_matrix(2, n), -math.expm1(-dt / POLE_S)
    friction, before = work[0], work[1]
    copy_vector(estimate.state[1], before)
    for j in range(n):
        friction[j] = estimate.stiction[j] + _STICTION * abs(estimate.bias[j])
    _advance(estimate, estimate.state, estimate.coulomb, effort, dt)
    _advance(estimate, estimate.sceptic, friction, effort, dt)
    for j in range(n):
        a = (estimate.state[1, j] - before[j]) / dt
        a += dot(estimate.inverse_mass[j], estimate.state[2], n)
        estimate.explained[j] += dt * (a - dot(estimate.inverse_mass[j], estimate.load, n))
    for i, j in enumerate(estimate.actuated):
        estimate.efforts[0, j] += share * (effort[i] - estimate.efforts[0, j])
        estimate.efforts[1, j] += share * (estimate.efforts[0, j] - estimate.efforts[1, j])


@kernel
def _correct_both(estimate: Estimate, sample: Array, repeated: Array, dt: float) -> None:
    n = len(repeated)
    doubted, share = stack_matrix(1, n)[0], -math.expm1(-dt / POLE_S)
    before, early = estimate.smoothing[0], estimate.smoothing[1]
    for j in range(n):
        doubted[j] = estimate.blind[j] > 0.0 or repeated[j] > 0.0
        estimate.unread[j] = max(estimate.blind[j], doubted[j] * estimate.noisy[j])
    _correct(estimate, estimate.state, sample, estimate.unread, dt)
    _correct(estimate, estimate.sceptic, sample, doubted, dt)
    for j in range(n):
        early[j] += share * ((estimate.state[1, j] - before[j]) / dt - early[j])
        estimate.acceleration[j] += share * (early[j] - estimate.acceleration[j])
        before[j] = estimate.state[1, j]
        doubt = estimate.stiction[j] + _STICTION * abs(estimate.bias[j]) - estimate.coulomb[j]
        estimate.held[j] = abs(estimate.state[2, j] - estimate.load[j]) > doubt
        # A joint that friction can be holding is simply at rest.
        rests = repeated[j] > RESTING_S and not estimate.held[j]
        for k in range(3 if rests or doubted[j] == estimate.unread[j] else 0):
            estimate.sceptic[k, j] = estimate.state[k, j]


@kernel
def _correct(estimate: Estimate, state: Array, sample: Array, unread: Array, dt: float) -> None:
    """All poles are equal: two where there is a velocity, and three where there is none."""
    n, pole, slow = len(unread), math.exp(-dt / POLE_S), math.exp(-dt / _POSITION_POLE_S)
    inertia, missed = stack_matrix(n, n), stack_matrix(1, n)[0]
    copy_matrix(estimate.inverse_mass, inertia)
    for j in range(n):
        off, missed[j] = sample[j] - state[0, j], 0.0
        if unread[j]:
            inertia[j, :], inertia[:, j], inertia[j, j] = 0.0, 0.0, 1.0
            state[2, j] -= math.expm1(-dt / RESTING_S) * (estimate.load[j] - state[2, j])
        elif math.isnan(sample[n + j]):
            state[0, j] += (1.0 - slow**3) * off
            state[1, j] += 1.5 * (1.0 - slow) ** 2 * (1.0 + slow) * off / dt
            missed[j] = (1.0 - slow) ** 3 * off / dt**2
        else:
            missed[j] = (1.0 - pole) ** 2 * (sample[n + j] - state[1, j]) / dt
            state[0, j] += (1.0 - pole**2) * off
            state[1, j] += (1.0 - pole**2) * (sample[n + j] - state[1, j])
    invert(inertia)
    for j in range(n):
        state[2, j] -= dot(inertia[j], missed, n)
