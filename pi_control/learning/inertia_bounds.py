"""Keeping the learned mass matrix positive definite.

Relative to the URDF's, the mass matrix at a pose is I + slopes · weights. `slopes` is
(poses, n, n, R), and its last pose is the robot's own.
"""

from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.linalg import add_scaled, dot, multiply
from pi_control.numerics.simd import stack_matrix
from pi_control.numerics.symmetric import diagonalise, is_positive, whiten

MIN_SHARE = 0.05  # of the URDF's mass, and of its mass matrix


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
def add_cuts(slopes: Array, weights: Array, rows: Array, floors: Array, count: int) -> int:
    """Bound the inertia in the directions in which it is too small: rows · weights ≥ floors.

    The new rows follow the first `count`. Returns how many there are then.
    """
    poses, n, _, rigid = slopes.shape
    change, directions = stack_matrix(n, n), stack_matrix(n, n)
    for pose in range(poses):
        least = MIN_SHARE * (1.5 if pose == poses - 1 else 0.9)
        combine(slopes[pose], weights, change)
        if is_positive(change, 1.0, 1.0 - least):
            continue
        diagonalise(change, directions)
        for mode in range(n):
            if 1.0 + change[mode, mode] < least:
                rows[count] = 0.0
                for i in range(n):
                    for j in range(n):
                        share = directions[mode, i] * directions[mode, j]
                        add_scaled(share, slopes[pose, i, j], rows[count], rigid)
                floors[count], count = 2.0 * MIN_SHARE - 1.0, count + 1
    return count
