"""The forward pass: a policy run on the learned model over H knots."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pi_control.dynamics.basis import FRICTION_SPEED
from pi_control.dynamics.belief import Belief, advance, apply_feedback, integrate, total_covariance
from pi_control.dynamics.smoothed_step import smooth
from pi_control.dynamics.transition import Transition, begin, solve, spread
from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.linalg import add_gram, add_scaled, clip, copy_matrix, copy_vector, split
from pi_control.numerics.structs import Struct

DISTURBANCE_LIFETIME_S = 0.3  # how long an unexplained torque is expected to last
_ERROR_LIFETIME_S = 0.045  # of the rest of the model's error
_STEPPING_ERROR = 0.06  # of the change of acceleration from one knot to the next
_NEAR_POSITION, _NEAR_SPEED = 0.03, 0.3  # rad or m, and per second


@dataclass(frozen=True)
class Path(Struct):
    """A mean trajectory. The state at knot k is (q, v, the effort that led there)."""

    states: Array  # (H + 1, s)
    accelerations: Array  # (H, n)
    jacobians: Array  # (H, n, s) ∂a/∂(q, v, u)


@dataclass(frozen=True)
class AffinePolicy(Struct):
    """u = the path's + step size · correction + gains · (state - the path's)."""

    corrections: Array  # (H, m)
    gains: Array  # (H, m, s)


class Spread(NamedTuple):
    covariances: Array  # (H + 1, s, s) of (q, v, u)
    model_errors: Array  # (H, n, n) Σ_f, as a covariance of the acceleration


class Start(NamedTuple):
    state: Array  # (s,)
    covariance: Array  # (s, s)
    disturbance: Array  # (n,) the torque that the model now misses


class EffortLimits(NamedTuple):
    size: Array  # (m,)
    change: Array  # (m,) per knot


def empty_rollout(knots: int, n: int, m: int) -> tuple[Path, AffinePolicy, Spread]:
    s = 2 * n + m
    return (
        Path(np.zeros((knots + 1, s)), np.zeros((knots, n)), np.zeros((knots, n, s))),
        AffinePolicy(np.zeros((knots, m)), np.zeros((knots, m, s))),
        Spread(np.zeros((knots + 1, s, s)), np.zeros((knots, n, n))),
    )


@kernel
def effort_bounds(limits: EffortLimits, i: int, previous: float) -> tuple[float, float]:
    """The efforts that motor i may take after `previous`."""
    size, change = limits.size[i], limits.change[i]
    return clip(previous - change, -size, size), clip(previous + change, -size, size)


@kernel
def _linear_acceleration(reference: Path, r: int, point: Array, j: int) -> float:
    """That of joint j at `point`, by the Jacobian at knot r."""
    acceleration, size = reference.accelerations[r, j], 2 * reference.accelerations.shape[1]
    for c in range(len(point)):
        before = reference.states[r if c < size else r + 1, c]
        acceleration += reference.jacobians[r, j, c] * (point[c] - before)
    return acceleration


@kernel
def _is_linear(reference: Path, r: int, point: Array, actuated: Array) -> bool:
    """Whether the Jacobian at knot r holds at `point`. That of a stuck passive joint does not."""
    n, stuck = reference.accelerations.shape[1], 0
    (q, v, _), (old_q, old_v, _) = split(point, n), split(reference.states[r], n)
    next_v = split(reference.states[r + 1], n)[1]
    for j in range(n):
        if not (abs(q[j] - old_q[j]) < _NEAR_POSITION and abs(v[j] - old_v[j]) < _NEAR_SPEED):
            return False
        stuck += abs(next_v[j]) < FRICTION_SPEED
    for j in actuated:
        stuck -= abs(next_v[j]) < FRICTION_SPEED
    return stuck == 0


@kernel
def _apply_policy(
    reference: Path,
    policy: AffinePolicy,
    r: int,
    step_size: float,
    limits: EffortLimits,
    state: Array,
    step: Transition,
) -> None:
    """Set the step's point, and the bounds of its efforts."""
    size, point = 2 * len(step.acceleration), step.point
    for j in range(len(point)):
        point[j] = state[j]
    for i in range(len(point) - size):
        effort = reference.states[r + 1, size + i] + step_size * policy.corrections[r, i]
        for j in range(len(point)):
            effort += policy.gains[r, i, j] * (state[j] - reference.states[r, j])
        low, high = effort_bounds(limits, i, state[size + i])
        point[size + i] = clip(effort, low, high)
        step.steering[1, i], step.steering[2, i] = low, high


@kernel
def _widen(step: Transition, path: Path, k: int, dt: float) -> None:
    """Make the error of one acceleration that of knot k of a path."""
    # An error that lasts adds up as k², then as k. White noise of this size does the same.
    n, lasting = len(step.white), clip(_ERROR_LIFETIME_S / dt, 1.0, 2.0 * k + 1.0)
    for j in range(n):
        add_scaled(lasting - 1.0, step.white[j], step.white[j], n)
        if k > 0:
            change = step.acceleration[j] - path.accelerations[k - 1, j]
            step.white[j, j] += (_STEPPING_ERROR * change) ** 2


@kernel
def roll_out(
    step: Transition,
    belief: Belief,
    start: Start,
    limits: EffortLimits,
    reference: Path,
    policy: AffinePolicy,
    shift: int,
    step_size: float,
    dt: float,
    propagate: bool,
    planning: bool,
    path: Path,
    uncertainty: Spread,
    smoothing: Array | None = None,
) -> Iterator[int]:
    """Fill `path` by following `reference` from its knot `shift`; past its end, its last knot.

    With `propagate`, moment matching fills `uncertainty`; without, it is taken as it stands.
    With `planning`, and a reference that has Jacobians, the motors' joints get the accelerations
    that those predict, and the model supplies the efforts. To first order that is the same policy;
    but it cancels friction and changes of inertia, so that long steps succeed on an arm.
    In a search along the corrections, a later knot that stays near the reference's is taken from
    its Jacobian. Yields at every other knot, for the caller to have Pinocchio answer.
    `smoothing` adds joint stops, and smooths the Jacobians: see smoothed_step.py.
    """
    n, point = len(step.acceleration), step.point
    copy_vector(start.state, path.states[0])
    copy_vector(start.disturbance, step.disturbance)
    copy_matrix(start.covariance, belief.white)
    belief.sensitivity[:] = 0.0
    decay = math.exp(-dt / DISTURBANCE_LIFETIME_S)
    knots, last = len(path.accelerations), len(reference.accelerations) - 1
    steered = planning and step.basis.knows_inertia
    steered = steered and split(reference.jacobians[0, step.basis.actuated[0]], n)[2][0] != 0.0
    for k in range(knots):
        r = min(k + shift, last)
        _apply_policy(reference, policy, r, step_size, limits, path.states[k], step)
        if step_size > 0.0 and k > 0 and _is_linear(reference, r, point, step.basis.actuated):
            for j in range(n):
                step.acceleration[j] = _linear_acceleration(reference, r, point, j)
            copy_matrix(reference.jacobians[r], step.jacobian)
        else:
            for j in range(n):
                # The reference's acceleration, plus our departure from it at the last knot.
                step.acceleration[j] = reference.accelerations[r, j]
                if k > 0:
                    before = reference.accelerations[min(k - 1 + shift, last), j]
                    step.acceleration[j] += path.accelerations[k - 1, j] - before
            for i in range(len(step.basis.actuated) if steered else 0):
                j = step.basis.actuated[i]
                step.steering[0, i] = _linear_acceleration(reference, r, point, j)
                step.acceleration[j] = step.steering[0, i]
            begin(step, dt)
            yield k
            if propagate:
                apply_feedback(belief, policy.gains[r])
                total_covariance(belief, uncertainty.covariances[k])
            solve(step, uncertainty.covariances[k], dt, planning, steered, smoothing is not None)
            if smoothing is not None:  # decided as it compiles
                smooth(step, smoothing, dt)
        if propagate:
            spread(step, uncertainty.covariances[k])
            copy_matrix(step.white, uncertainty.model_errors[k])
            add_gram(step.persistent, uncertainty.model_errors[k])
            _widen(step, path, k, dt)
            advance(belief, step.jacobian, step.persistent, step.white, dt)
        copy_vector(step.acceleration, path.accelerations[k])
        copy_matrix(step.jacobian, path.jacobians[k])
        copy_vector(point, path.states[k + 1])
        integrate(path.states[k + 1], step.acceleration, dt)
        for j in range(n):
            step.disturbance[j] *= decay
    if propagate:
        total_covariance(belief, uncertainty.covariances[knots])
