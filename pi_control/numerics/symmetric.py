"""Factoring small symmetric matrices, in place."""

import math

from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.linalg import invert
from pi_control.numerics.simd import stack_matrix

_SWEEPS = 12


@kernel
def is_positive(matrix: Array, scale: float, shift: float) -> bool:
    """Whether scale · matrix + shift · I is positive definite."""
    size = len(matrix)
    shifted = stack_matrix(size, size)
    for i in range(size):
        for j in range(size):
            shifted[i, j] = scale * matrix[i, j] + (shift if i == j else 0.0)
    return not math.isnan(invert(shifted))


@kernel
def whiten(matrix: Array) -> None:
    """Replace a positive definite M by the lower triangle W with W M Wᵀ = I."""
    size = len(matrix)
    for i in range(size):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = rest / matrix[j, j] if j < i else math.sqrt(rest)
    for i in range(size):
        for j in range(size):
            rest = 1.0 if i == j else 0.0
            for k in range(j, i):
                rest -= matrix[i, k] * matrix[k, j]
            matrix[i, j] = rest / matrix[i, i]


@kernel
def diagonalise(matrix: Array, vectors: Array) -> None:
    """By Jacobi's rotations: eigenvalues onto the diagonal, their vectors into the rows."""
    size, scale = len(matrix), 0.0
    for i in range(size):
        for j in range(size):
            vectors[i, j] = 1.0 if i == j else 0.0
            scale = max(scale, abs(matrix[i, j]))
    for _ in range(_SWEEPS):
        rotated = False
        for p in range(size):
            for q in range(p):
                if abs(matrix[p, q]) > 1e-9 * scale:
                    _rotate(matrix, vectors, p, q)
                    rotated = True
        if not rotated:
            return


@kernel
def _rotate(matrix: Array, vectors: Array, p: int, q: int) -> None:
    ratio = (matrix[q, q] - matrix[p, p]) / (2.0 * matrix[p, q])
    tangent = math.copysign(1.0, ratio) / (abs(ratio) + math.sqrt(1.0 + ratio * ratio))
    cosine = 1.0 / math.sqrt(1.0 + tangent * tangent)
    sine = tangent * cosine
    for k in range(len(matrix)):
        a, b = matrix[k, p], matrix[k, q]
        matrix[k, p], matrix[k, q] = cosine * a - sine * b, sine * a + cosine * b
    for rows in (matrix, vectors):
        for k in range(len(matrix)):
            a, b = rows[p, k], rows[q, k]
            rows[p, k], rows[q, k] = cosine * a - sine * b, sine * a + cosine * b
