"""How far the learned mass matrix may go from the URDF's, and how fast.

Gains grow with the inertia, so an unsure estimate of it can be unstable. In each direction of
motion, an inertia far from the URDF's is used only as far as the data are sure of it.

Relative to the URDF's, the mass matrix at a pose is I + slopes · weights. `slopes` is
(poses, n, n, R), and its last pose is the robot's own.
"""

import math

from pi_control.gp.posterior import Posterior
from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.linalg import (
    add_rows,
    add_scaled,
    clip,
    dot,
    multiply,
    multiply_transposed,
)
from pi_control.numerics.simd import stack_matrix
from pi_control.numerics.symmetric import diagonalise, is_positive, whiten

MIN_SHARE = 0.05  # of the URDF's mass, and of its mass matrix
_TRUSTED = 0.6, 1.3  # of the URDF's inertia: beyond this, the data must be sure
_CAUTION_SIGMAS = 2.0
_MAX_GROWTH, _MAX_SHRINKING = 0.6, 0.9  # of the inertia, at one update
_SURE_SIGMAS = 4.0  # standard deviations


@kernel
def combine(slopes: Array, weights: Array, out: Array) -> None:
    """out (n, n) = slopes (n, n, R) · weights."""
    for i in range(len(out)):
        for j in range(i + 1):
            out[i, j] = out[j, i] = dot(slopes[i, j], weights, slopes.shape[2])


@kernel
def make_relative(urdf_mass: Array, slopes: Array, out: Array) -> None:
    """One pose's slopes, in the coordinates in which `urdf_mass`, which is lost, is I."""
    whiten(urdf_mass)
    for i in range(len(out)):
        multiply(urdf_mass, slopes[i], out[i])
    for i in range(len(out) - 1, -1, -1):
        for j in range(len(out)):
            row = out[i, j]
            add_scaled(urdf_mass[i, i] - 1.0, row, row, len(row))
            for k in range(i):
                add_scaled(urdf_mass[i, k], out[k, j], row, len(row))


@kernel
def holds(slopes: Array, weights: Array) -> bool:
    """Whether the mass matrix at the robot's pose is safely positive definite."""
    change = stack_matrix(slopes.shape[1], slopes.shape[1])
    combine(slopes[-1], weights, change)
    return is_positive(change, 1.0, 1.0 - MIN_SHARE)


@kernel
def _along(slopes: Array, direction: Array, gp: Posterior, row: Array) -> float:
    """Fill `row` (P,): the inertia in a direction, by weight. Returns its standard deviation."""
    rigid, whitened = slopes.shape[2], gp.by_weight[0]
    row[:] = 0.0
    whitened[:] = 0.0
    for i in range(len(direction)):
        for j in range(len(direction)):
            add_scaled(direction[i] * direction[j], slopes[i, j], row, rigid)
    add_rows(row, gp.weight_root, whitened, rigid)
    return math.sqrt(dot(whitened, whitened, len(whitened)))


@kernel
def add_cuts(
    slopes: Array, gp: Posterior, weights: Array, rows: Array, floors: Array, count: int
) -> int:
    """Bound the inertia in the directions in which `weights` go too far: rows · weights ≥ floors.

    The new rows follow the first `count`. Returns how many there are then.
    """
    poses, n, _, rigid = slopes.shape
    change, directions = stack_matrix(n, n), stack_matrix(n, n)
    for pose in range(poses):
        least, most = (
            (_TRUSTED[0], _TRUSTED[1]) if pose == poses - 1 else (0.9 * MIN_SHARE, math.inf)
        )
        combine(slopes[pose], weights, change)
        if is_positive(change, 1.0, 1.0 - least) and is_positive(change, -1.0, most - 1.0):
            continue
        diagonalise(change, directions)
        for mode in range(n):
            inertia, row = 1.0 + change[mode, mode], rows[count]
            if least <= inertia <= most:
                continue
            margin = _CAUTION_SIGMAS * _along(slopes[pose], directions[mode], gp, row)
            estimate = 1.0 + dot(row, gp.weights, rigid)
            margin -= 0.2 * abs(estimate)  # so that a model that is nearly right is not biased
            low = clip(estimate + margin, 2.0 * MIN_SHARE, _TRUSTED[0])
            high = max(estimate - margin, _TRUSTED[1])
            if inertia < 0.9 * low:
                floors[count], count = low - 1.0, count + 1
            elif inertia > 1.1 * high:
                add_scaled(-2.0, row, row, rigid)
                floors[count], count = 1.0 - high, count + 1
    return count


@kernel
def step_excess(slopes: Array, gp: Posterior, last: Array, step: Array) -> float:
    """By what factor, at least 1, `step` from the weights `last` is too long for one update.

    NaN if `last` is not valid itself.
    """
    poses, n, excess = len(slopes), slopes.shape[1], 1.0
    whitening, change = stack_matrix(n, n), stack_matrix(n, n)
    directions, along = stack_matrix(n, n), stack_matrix(n, n)
    for pose in range(poses):
        combine(slopes[pose], last, whitening)
        if not is_positive(whitening, 1.0, 1.0):
            return math.nan
        for i in range(n):
            whitening[i, i] += 1.0
        whiten(whitening)
        combine(slopes[pose], step, change)
        multiply(whitening, change, along)
        multiply_transposed(along, whitening, change)
        grows = pose == poses - 1 and not is_positive(change, -1.0, _MAX_GROWTH)
        if not grows and is_positive(change, 1.0, _MAX_SHRINKING):
            continue
        diagonalise(change, directions)
        fastest = 0
        for mode in range(n):
            excess = max(excess, -change[mode, mode] / _MAX_SHRINKING)
            fastest = mode if change[mode, mode] > change[fastest, fastest] else fastest
        if grows:
            # It may grow faster where the data put the growth far beyond doubt.
            multiply(directions, whitening, along)
            growth, margin = (
                change[fastest, fastest],
                _along(slopes[pose], along[fastest], gp, gp.by_weight[1]),
            )
            excess = max(excess, growth / max(_MAX_GROWTH, 0.3 * (growth - _SURE_SIGMAS * margin)))
    return excess
