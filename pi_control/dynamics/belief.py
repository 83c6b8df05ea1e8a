"""A Gaussian belief over w = (q, v, u), carried through one step (eq. 10).

An error in a weight is the same error at every step, so it is carried as a sensitivity, beside
the covariance of the errors that are new at each step: Σ = white + sensitivity sensitivityᵀ.
"""

from dataclasses import dataclass

from pi_control.numerics.compiled import Array, kernel, zeros
from pi_control.numerics.linalg import (
    add_gram,
    add_product,
    add_scaled,
    copy_matrix,
    multiply,
    split,
    symmetrise,
    transpose,
)
from pi_control.numerics.simd import WIDTH, load, store
from pi_control.numerics.structs import Struct

_MAX_VARIANCE = 1e4  # says "anywhere" and keeps an unstable open loop from overflowing


@dataclass(frozen=True)
class Belief(Struct):
    white: Array  # (s, s)
    sensitivity: Array  # (s, P)
    white_rows: Array  # (n, s) scratch
    sensitivity_rows: Array  # (n, P) scratch


def empty_belief(joints: int, size: int, weights: int) -> Belief:
    shapes = (size, size), (size, weights), (joints, size), (joints, weights)
    return Belief(*zeros(*shapes))


@kernel
def integrate(state: Array, acceleration: Array, dt: float) -> None:
    """Move (q, v, ...) on by dt, in place."""
    q, v, _ = split(state, len(acceleration))
    for j in range(len(q)):
        q[j] += dt * (v[j] + 0.5 * dt * acceleration[j])
        v[j] += dt * acceleration[j]


@kernel
def _integrate_rows(rows: Array, accelerations: Array, dt: float) -> None:
    """`integrate`, on every column."""
    size = accelerations.size
    for i in range(0, size, WIDTH):
        left = size - i
        q, v, a = load(rows, i, left), load(rows, size + i, left), load(accelerations, i, left)
        store(rows, i, left, q + dt * (v + 0.5 * dt * a))
        store(rows, size + i, left, v + dt * a)


@kernel
def advance_covariance(
    covariance: Array, jacobian: Array, noise: Array, dt: float, scratch: Array
) -> None:
    """Σ ← F Σ Fᵀ + Σ_f, for an acceleration with `jacobian` (n, s) and covariance `noise`."""
    for side in range(2):
        multiply(jacobian, covariance, scratch)
        _integrate_rows(covariance, scratch, dt)
        if side == 0:  # the result is symmetric
            transpose(covariance)
    symmetrise(covariance)  # under an unstable F, rounding's asymmetry would grow
    n = len(noise)
    for i in range(n):
        for j in range(n):
            velocity_noise = dt * dt * noise[i, j]
            covariance[n + i, n + j] += velocity_noise
            covariance[i, n + j] += 0.5 * dt * velocity_noise
            covariance[n + i, j] += 0.5 * dt * velocity_noise
            covariance[i, j] += 0.25 * dt * dt * velocity_noise


@kernel
def _replace_effort_rows(gains: Array, rows: Array, scratch: Array) -> None:
    m = len(gains)
    multiply(gains, rows, scratch[:m])
    copy_matrix(scratch[:m], rows[len(rows) - m :])


@kernel
def apply_feedback(belief: Belief, gains: Array) -> None:
    """Replace the last effort by the next, which `gains` (m, s) make a function of w."""
    _replace_effort_rows(gains, belief.sensitivity, belief.sensitivity_rows)
    _replace_effort_rows(gains, belief.white, belief.white_rows)
    transpose(belief.white)
    _replace_effort_rows(gains, belief.white, belief.white_rows)


@kernel
def total_covariance(belief: Belief, out: Array) -> None:
    copy_matrix(belief.white, out)
    add_gram(belief.sensitivity, out)
    largest = 0.0
    for i in range(2 * len(belief.white_rows)):
        largest = max(largest, out[i, i])
    if largest > _MAX_VARIANCE:
        change = _MAX_VARIANCE / largest - 1.0
        for i in range(len(out)):
            row = belief.sensitivity[i]
            add_scaled(change, out[i], out[i], len(out))
            add_scaled(change, belief.white[i], belief.white[i], len(out))
            add_scaled((change + 1.0) ** 0.5 - 1.0, row, row, len(row))


@kernel
def advance(belief: Belief, jacobian: Array, persistent: Array, white: Array, dt: float) -> None:
    """One step, with the acceleration's Jacobian and its two kinds of error."""
    advance_covariance(belief.white, jacobian, white, dt, belief.white_rows)
    rows = belief.sensitivity_rows
    copy_matrix(persistent, rows)
    add_product(1.0, jacobian, belief.sensitivity, rows)
    _integrate_rows(belief.sensitivity, rows, dt)
