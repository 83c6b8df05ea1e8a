"""Dense algebra on matrices so small that a call to BLAS costs more than the work."""

import math
from typing import Any

from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.simd import (
    WIDTH,
    at_least,
    entry,
    load,
    rounded,
    splat,
    stack_matrix,
    store,
    total,
    two_to,
    with_lane,
)

_BLOCK_ROWS = 6  # of a product, held in registers at once
_TAYLOR = tuple(1.0 / math.factorial(k) for k in range(12))


@kernel
def clip(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value


@kernel
def split(state: Array, n: int) -> tuple[Array, Array, Array]:
    """Views of q, v and the rest along the last axis: `robot.Layout`, for kernels."""
    return state[..., :n], state[..., n : 2 * n], state[..., 2 * n :]


@kernel
def wrap_angle(angle: float) -> float:
    """The same direction, in [-π, π)."""
    return angle - math.tau * math.floor(angle / math.tau + 0.5)


@kernel
def exp_negative(x: Any) -> Any:
    """exp of a vector whose lanes are at most 0, to 1e-13 relative above -40."""
    x = at_least(x, -40.0)
    octaves = rounded(x * (1.0 / math.log(2.0)))
    r, c = x - octaves * math.log(2.0), _TAYLOR
    square = r * r
    # In three parts, which the processor works side by side.
    low = (c[0] + r * c[1]) + square * (c[2] + r * c[3])
    middle = (c[4] + r * c[5]) + square * (c[6] + r * c[7])
    high = (c[8] + r * c[9]) + square * (c[10] + r * c[11])
    fourth = square * square
    return (low + fourth * (middle + fourth * high)) * two_to(octaves)


@kernel
def exponentiate(values: Array, count: int, scale: float) -> None:
    """x ← scale · exp(x), on the first `count` entries, which are at most 0."""
    for i in range(0, count, WIDTH):
        store(values, i, count - i, scale * exp_negative(load(values, i, count - i)))


@kernel
def copy_vector(source: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = source[i]


@kernel
def copy_matrix(source: Array, out: Array) -> None:
    """Both have the same shape."""
    for i in range(0, out.size, WIDTH):
        store(out, i, out.size - i, load(source, i, out.size - i))


@kernel
def add_matrix(source: Array, out: Array) -> None:
    for i in range(0, out.size, WIDTH):
        store(out, i, out.size - i, load(out, i, out.size - i) + load(source, i, out.size - i))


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
    """out += weightsᵀ rows, over the first `count` rows."""
    for j in range(0, len(out), WIDTH):
        left = len(out) - j
        sums = load(out, j, left)
        for k in range(count):
            sums += entry(weights, k) * load(rows, k * rows.shape[1] + j, left)
        store(out, j, left, sums)


@kernel
def block_product(
    a: Array,
    walk: tuple[int, int, int],
    b: Array,
    sizes: tuple[int, int, int],
    scale: float,
    keep: bool,
    out: Array,
) -> None:
    """out = scale · a b, plus `out` if it is to be kept, on blocks at the corners of b and out.

    `sizes` are the rows, the inner size and the columns. `walk` says where a's block starts, and
    how far apart its rows and its columns are.
    """
    (first, row_step, step), (rows, inner, columns) = walk, sizes
    for j in range(0, columns, WIDTH):
        left = columns - j
        kept = left if keep else 0
        for i0 in range(0, rows, _BLOCK_ROWS):
            # Past the last row, it is worked again: the loads come first, so that does no harm.
            i1, i2, i3 = min(i0 + 1, rows - 1), min(i0 + 2, rows - 1), min(i0 + 3, rows - 1)
            i4, i5 = min(i0 + 4, rows - 1), min(i0 + 5, rows - 1)
            s0 = s1 = s2 = s3 = s4 = s5 = splat(0.0)
            for k in range(inner):
                row, at = load(b, k * b.shape[1] + j, left), first + k * step
                s0 += entry(a, at + i0 * row_step) * row
                s1 += entry(a, at + i1 * row_step) * row
                s2 += entry(a, at + i2 * row_step) * row
                s3 += entry(a, at + i3 * row_step) * row
                s4 += entry(a, at + i4 * row_step) * row
                s5 += entry(a, at + i5 * row_step) * row
            width = out.shape[1]
            s0 = scale * s0 + load(out, i0 * width + j, kept)
            s1 = scale * s1 + load(out, i1 * width + j, kept)
            s2 = scale * s2 + load(out, i2 * width + j, kept)
            s3 = scale * s3 + load(out, i3 * width + j, kept)
            s4 = scale * s4 + load(out, i4 * width + j, kept)
            s5 = scale * s5 + load(out, i5 * width + j, kept)
            store(out, i0 * width + j, left, s0)
            store(out, i1 * width + j, left, s1)
            store(out, i2 * width + j, left, s2)
            store(out, i3 * width + j, left, s3)
            store(out, i4 * width + j, left, s4)
            store(out, i5 * width + j, left, s5)


@kernel
def multiply(a: Array, b: Array, out: Array) -> None:
    """out = a b."""
    block_product(a, (0, a.shape[1], 1), b, (len(out), len(b), out.shape[1]), 1.0, False, out)


@kernel
def add_product(scale: float, a: Array, b: Array, out: Array) -> None:
    """out += scale · a b."""
    block_product(a, (0, a.shape[1], 1), b, (len(out), len(b), out.shape[1]), scale, True, out)


@kernel
def add_transposed_product(a: Array, b: Array, out: Array) -> None:
    """out += aᵀ b."""
    block_product(a, (0, 1, a.shape[1]), b, (len(out), len(a), out.shape[1]), 1.0, True, out)


@kernel
def row_dot(a: Array, i: int, b: Array, j: int, count: int) -> float:
    """a[i] · b[j], on the first `count` entries."""
    sums = splat(0.0)
    for k in range(0, count, WIDTH):
        sums += load(a, i * a.shape[1] + k, count - k) * load(b, j * b.shape[1] + k, count - k)
    return total(sums)


@kernel
def multiply_transposed(a: Array, b: Array, out: Array) -> None:
    """out = a bᵀ."""
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = row_dot(a, i, b, j, a.shape[1])


@kernel
def add_gram(a: Array, out: Array) -> None:
    """out += a aᵀ, for a symmetric `out`."""
    rows, width = a.shape
    for i in range(0, rows, 2):
        below = min(i + 1, rows - 1)
        for j in range(0, i + 1, 2):
            right = min(j + 1, rows - 1)
            s00 = s01 = s10 = s11 = splat(0.0)
            for k in range(0, width, WIDTH):
                x0, x1 = load(a, i * width + k, width - k), load(a, below * width + k, width - k)
                y0, y1 = load(a, j * width + k, width - k), load(a, right * width + k, width - k)
                s00, s01, s10, s11 = s00 + x0 * y0, s01 + x0 * y1, s10 + x1 * y0, s11 + x1 * y1
            t00, t01 = out[i, j] + total(s00), out[i, right] + total(s01)
            t10, t11 = out[below, j] + total(s10), out[below, right] + total(s11)
            out[i, j] = out[j, i] = t00
            out[i, right] = out[right, i] = t01
            out[below, j] = out[j, below] = t10
            out[below, right] = out[right, below] = t11


@kernel
def invert(matrix: Array) -> float:
    """Invert in place by Gauss-Jordan, and return the determinant.

    There is no pivoting, so the matrix must be near to positive definite. A pivot that is not
    positive makes the determinant NaN: for a symmetric matrix that is an exact test.
    """
    size = len(matrix)
    width = (size + WIDTH - 1) // WIDTH * WIDTH
    # Rows of whole vectors: a load stalls behind a masked store that overlaps it.
    work, factors = stack_matrix(size, width), stack_matrix(1, size)
    for i in range(size):
        for j in range(0, size, WIDTH):
            store(work, i * width + j, WIDTH, load(matrix, i * size + j, size - j))
    determinant = 1.0
    for k in range(size):
        pivot = entry(work, k * width + k)
        determinant *= pivot if pivot > 0.0 else math.nan
        for i in range(size):
            factors[0, i] = entry(work, i * width + k)
        for j in range(0, size, WIDTH):
            row = with_lane(load(work, k * width + j, WIDTH), k - j, 1.0) * (1.0 / pivot)
            for i in range(size):
                others = with_lane(load(work, i * width + j, WIDTH), k - j, 0.0)
                store(work, i * width + j, WIDTH, others - entry(factors, i) * row)
            store(work, k * width + j, WIDTH, row)
    for i in range(size):
        for j in range(0, size, WIDTH):
            store(matrix, i * size + j, size - j, load(work, i * width + j, WIDTH))
    return determinant
