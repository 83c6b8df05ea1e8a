"""The functions of (q, v, u) that the model is built from.

A point is w = (q, v, u), of size s = 2n + m. Its atoms are (1, w, sin q, cos q). A monomial is a
product of four atoms, and each input of the Gaussian process is one atom.
"""

import math
from dataclasses import dataclass

from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.structs import Struct

FACTORS = 4
FRICTION_SPEED = 0.005  # rad/s or m/s: Coulomb friction is full above it, and linear below


@dataclass(frozen=True)
class Basis(Struct):
    """The P weights are: R rigid-body corrections, n Coulomb frictions, F monomials."""

    variables: Array  # (atoms,) the entry of w on which each atom depends
    inputs: Array  # (D,) atoms
    rigid_columns: Array  # (R,) columns of the rigid-body regressor
    monomials: Array  # (F, 4) atoms
    monomial_joints: Array  # (F,) the joint on which each monomial acts
    actuated: Array  # (m,) joints
    knows_inertia: bool
    knows_drift: bool


@kernel
def evaluate_atoms(point: Array, joints: int, atoms: Array, slopes: Array) -> None:
    """Each atom's value, and its derivative by its own variable."""
    atoms[0], slopes[0] = 1.0, 0.0
    for i in range(len(point)):
        atoms[1 + i], slopes[1 + i] = point[i], 1.0
    for j in range(joints):
        sine = 1 + len(point) + j
        cosine = sine + joints
        atoms[sine], atoms[cosine] = math.sin(point[j]), math.cos(point[j])
        slopes[sine], slopes[cosine] = atoms[cosine], -atoms[sine]


@kernel
def fill_features(
    basis: Basis,
    atoms: Array,
    slip: Array,
    regressor: Array,
    acceleration: Array,
    order: Array,
    out: Array,
) -> None:
    """out (n, P): the torque of each weight. `slip` (n,) is the sign of each velocity, softened.

    `regressor` (10 n, n) and `acceleration` (n,) are Pinocchio's, and `order` indexes them.
    """
    joints, rigid = len(slip), len(basis.rigid_columns)
    out[:] = 0.0
    for j in range(joints):
        for p in range(rigid):
            column = basis.rigid_columns[p]
            if column < len(regressor):
                out[j, p] = regressor[column, order[j]]
            elif column - len(regressor) == order[j]:
                out[j, p] = acceleration[order[j]]
        out[j, rigid + j] = slip[j]
    for f in range(len(basis.monomials)):
        product = 1.0
        for factor in range(FACTORS):
            product *= atoms[basis.monomials[f, factor]]
        out[basis.monomial_joints[f], rigid + joints + f] = product


@kernel
def add_monomials(
    basis: Basis, weights: Array, atoms: Array, slopes: Array, torque: Array, jacobian: Array
) -> None:
    """Add the monomials' torque (n,) and its derivative by the point (n, s)."""
    first = len(weights) - len(basis.monomials)
    for f in range(len(basis.monomials)):
        j, factors = basis.monomial_joints[f], basis.monomials[f]
        a, b, c, d = factors[0], factors[1], factors[2], factors[3]
        left = weights[first + f] * atoms[a] * atoms[b]
        right = weights[first + f] * atoms[c] * atoms[d]
        torque[j] += left * atoms[c] * atoms[d]
        jacobian[j, basis.variables[a]] += right * slopes[a] * atoms[b]
        jacobian[j, basis.variables[b]] += right * slopes[b] * atoms[a]
        jacobian[j, basis.variables[c]] += left * slopes[c] * atoms[d]
        jacobian[j, basis.variables[d]] += left * slopes[d] * atoms[c]


@kernel
def input_moments(
    basis: Basis,
    atoms: Array,
    slopes: Array,
    point_covariance: Array,
    mean: Array,
    expected_slope: Array,
    covariance: Array,
) -> None:
    """The exact mean, expected slope (D,) and covariance of the inputs at a Gaussian point."""
    last_linear = len(point_covariance)
    for d in range(len(basis.inputs)):
        a = basis.inputs[d]
        i = basis.variables[a]
        fade = math.exp(-0.5 * point_covariance[i, i]) if a > last_linear else 1.0
        mean[d], expected_slope[d] = fade * atoms[a], fade * slopes[a]
        for e in range(d + 1):
            b = basis.inputs[e]
            j = basis.variables[b]
            shared = point_covariance[i, j]
            if a > last_linear and b > last_linear:
                own = 0.5 * (point_covariance[i, i] + point_covariance[j, j])
                values, turns = atoms[a] * atoms[b], slopes[a] * slopes[b]
                product = math.exp(shared - own) * (values + turns)
                product += math.exp(-shared - own) * (values - turns)
                covariance[d, e] = 0.5 * product - mean[d] * mean[e]
            else:
                covariance[d, e] = expected_slope[d] * shared * expected_slope[e]
            covariance[e, d] = covariance[d, e]
