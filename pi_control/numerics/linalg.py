"""Dense algebra on matrices so small that a call to BLAS costs more than the work."""

import math

from pi_control.numerics.compiled import Array, kernel


@kernel
def clip(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value


@kernel
def wrap_angle(angle: float) -> float:
    """The same direction, in [-π, π)."""
    return angle - math.tau * math.floor(angle / math.tau + 0.5)


@kernel
def exp_negative(x: float) -> float:
    """exp(x) for x ≤ 0, to 1e-13 relative above -40. Unlike libm's, it vectorises."""
    r = (x if x > -40.0 else -40.0) / 256.0
    y = 1.0 / 5040.0 + r * (1.0 / 40320.0 + r * (1.0 / 362880.0 + r * (1.0 / 3628800.0)))
    y = 1.0 / 24.0 + r * (1.0 / 120.0 + r * (1.0 / 720.0 + r * y))
    y = 1.0 + r * (1.0 + r * (0.5 + r * (1.0 / 6.0 + r * y)))
    for _ in range(8):
        y *= y
    return y


@kernel
def copy_vector(source: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = source[i]


@kernel
def copy_matrix(source: Array, out: Array) -> None:
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = source[i, j]


@kernel
def transpose(matrix: Array) -> None:
    for i in range(len(matrix)):
        for j in range(i):
            matrix[i, j], matrix[j, i] = matrix[j, i], matrix[i, j]


@kernel
def symmetrise(matrix: Array) -> None:
    for i in range(len(matrix)):
        for j in range(i):
            matrix[i, j] = matrix[j, i] = 0.5 * (matrix[i, j] + matrix[j, i])


@kernel
def dot(a: Array, b: Array, count: int) -> float:
    """The inner product of the first `count` entries."""
    total = 0.0
    for i in range(count):
        total += a[i] * b[i]
    return total


@kernel
def add_scaled(scale: float, source: Array, out: Array, count: int) -> None:
    """out += scale · source, on the first `count` entries."""
    for i in range(count):
        out[i] += scale * source[i]


@kernel
def add_rows(weights: Array, rows: Array, out: Array, count: int) -> None:
    """out += weightsᵀ rows, over the first `count` rows; four at a time, to spare stores."""
    blocks = count // 4
    for block in range(blocks):
        k = 4 * block
        w0, w1, w2, w3 = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
        r0, r1, r2, r3 = rows[k], rows[k + 1], rows[k + 2], rows[k + 3]
        for j in range(len(out)):
            out[j] += w0 * r0[j] + w1 * r1[j] + w2 * r2[j] + w3 * r3[j]
    for k in range(4 * blocks, count):
        add_scaled(weights[k], rows[k], out, len(out))


@kernel
def multiply(a: Array, b: Array, out: Array) -> None:
    """out = a b."""
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = 0.0
        add_rows(a[i], b, out[i], b.shape[0])


@kernel
def multiply_transposed(a: Array, b: Array, out: Array) -> None:
    """out = a bᵀ."""
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = dot(a[i], b[j], a.shape[1])


@kernel
def add_gram(a: Array, out: Array) -> None:
    """out += a aᵀ, for a symmetric `out`."""
    for i in range(a.shape[0]):
        for j in range(i + 1):
            out[i, j] += dot(a[i], a[j], a.shape[1])
            out[j, i] = out[i, j]


@kernel
def invert(matrix: Array) -> float:
    """Invert in place by Gauss-Jordan, and return the determinant.

    There is no pivoting, so the matrix must be near to positive definite. A pivot that is not
    positive makes the determinant NaN: for a symmetric matrix that is an exact test.
    """
    size = matrix.shape[0]
    determinant = 1.0
    for k in range(size):
        pivot = matrix[k, k]
        determinant *= pivot if pivot > 0.0 else math.nan
        matrix[k, k] = 1.0
        for j in range(size):
            matrix[k, j] /= pivot
        for i in range(size):
            if i != k:
                factor = matrix[i, k]
                matrix[i, k] = 0.0
                for j in range(size):
                    matrix[i, j] -= factor * matrix[k, j]
    return determinant
