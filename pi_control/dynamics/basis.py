"""The functions of (q, v, u) that the model is built from.

A point is w = (q, v, u), of size s = 2n + m. Its basis functions are (1, w, sin q, cos q). A
monomial is a product of four of them, and each input of the Gaussian process is one.
"""

import math
from dataclasses import dataclass

import numpy as np

from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.simd import entry
from pi_control.numerics.structs import Struct
from pi_control.numerics.trigonometry import cos, sin

FACTORS = 4
FRICTION_SPEED = 0.005  # rad/s or m/s: Coulomb friction is full above it, and linear below


@dataclass(frozen=True)
class Basis(Struct):
    """The P weights are: R rigid-body corrections, n Coulomb frictions, F monomials."""

    variables: Array  # (functions,) the entry of w on which each function depends
    inputs: Array  # (D,) functions
    rigid_columns: Array  # (R,) columns of the rigid-body regressor
    monomials: Array  # (F, 4) functions
    monomial_joints: Array  # (F,) the joint on which each monomial acts
    actuated: Array  # (m,) joints
    knows_inertia: bool
    knows_drift: bool


def function_indices(n: int, m: int) -> list[Array]:
    """Where q, v, u, sin q and cos q stand among the basis functions."""
    return np.split(1 + np.arange(4 * n + m), np.cumsum([n, n, m, n]))


@kernel
def evaluate_basis(point: Array, joints: int, functions: Array, slopes: Array) -> None:
    """Each function's value, and its derivative by its own variable."""
    functions[0], slopes[0] = 1.0, 0.0
    for i in range(len(point)):
        functions[1 + i], slopes[1 + i] = point[i], 1.0
    for j in range(joints):
        sine = 1 + len(point) + j
        cosine = sine + joints
        functions[sine], functions[cosine] = sin(point[j]), cos(point[j])
        slopes[sine], slopes[cosine] = functions[cosine], -functions[sine]


@kernel
def fill_features(
    basis: Basis,
    functions: Array,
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
            product *= functions[basis.monomials[f, factor]]
        out[basis.monomial_joints[f], rigid + joints + f] = product


@kernel
def add_monomials(
    basis: Basis, weights: Array, table: Array, torque: Array, jacobian: Array | None
) -> None:
    """Add the monomials' torque (n,) and its derivative (n, s), from `evaluate_basis`'s table."""
    values, slopes = table[0], table[1]
    first = len(weights) - len(basis.monomials)
    total, count = 0.0, len(basis.monomials)
    for f in range(count):
        j, factors = basis.monomial_joints[f], basis.monomials[f]
        a, b, c, d = factors[0], factors[1], factors[2], factors[3]
        left = entry(weights, first + f) * entry(table, a) * entry(table, b)
        right = entry(table, c) * entry(table, d)
        total += left * right
        if f + 1 == count or basis.monomial_joints[f + 1] != j:
            torque[j], total = torque[j] + total, 0.0
        if jacobian is not None:
            jacobian[j, basis.variables[a]] += weights[first + f] * right * slopes[a] * values[b]
            jacobian[j, basis.variables[b]] += weights[first + f] * right * slopes[b] * values[a]
            jacobian[j, basis.variables[c]] += left * slopes[c] * values[d]
            jacobian[j, basis.variables[d]] += left * slopes[d] * values[c]


@kernel
def input_moments(
    basis: Basis,
    table: Array,
    point_covariance: Array,
    mean: Array,
    expected_slope: Array,
    covariance: Array,
) -> None:
    """The exact mean, expected slope (D,) and covariance of the inputs at a Gaussian point."""
    functions, slopes, last_linear = table[0], table[1], len(point_covariance)
    for d in range(len(basis.inputs)):
        a = basis.inputs[d]
        i = basis.variables[a]
        fade = math.exp(-0.5 * point_covariance[i, i]) if a > last_linear else 1.0
        mean[d], expected_slope[d] = fade * functions[a], fade * slopes[a]
        for e in range(d + 1):
            b = basis.inputs[e]
            j = basis.variables[b]
            shared = point_covariance[i, j]
            if a > last_linear and b > last_linear:
                own = 0.5 * (point_covariance[i, i] + point_covariance[j, j])
                values, turns = functions[a] * functions[b], slopes[a] * slopes[b]
                product = math.exp(shared - own) * (values + turns)
                product += math.exp(-shared - own) * (values - turns)
                covariance[d, e] = 0.5 * product - mean[d] * mean[e]
            else:
                covariance[d, e] = expected_slope[d] * shared * expected_slope[e]
            covariance[e, d] = covariance[d, e]
