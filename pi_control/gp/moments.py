"""Exact moments of the squared-exponential part at a Gaussian input, z ~ N(μ, Σ).

In length scales, with δ_a = z_a - μ for the points z_a:

    E[k_a]     = |I + Σ|^-½  exp(-½ δ_aᵀ (I + Σ)⁻¹ δ_a)
    E[k_a k_b] = |I + 2Σ|^-½ exp(-¼ |δ_a - δ_b|² - ¼ (δ_a + δ_b)ᵀ (I + 2Σ)⁻¹ (δ_a + δ_b))

All outputs share the length scales, so one block of the second kind serves them all.
"""

import math
from dataclasses import dataclass

from pi_control.gp.posterior import Posterior
from pi_control.numerics.compiled import Array, kernel, zeros
from pi_control.numerics.lanes import WIDTH, load, splat, store, total
from pi_control.numerics.linalg import (
    BLOCK_ROWS,
    block_product,
    exp_negative,
    exponentiate,
    invert,
    row_dot,
)
from pi_control.numerics.structs import Struct


@dataclass(frozen=True)
class Moments(Struct):
    """Results, then scratch."""

    mean: Array  # (n,)
    slope: Array  # (n, D) E[∂f/∂z]; by Stein's lemma, Cov(z, f) = Σ slopeᵀ
    covariance: Array  # (n, n) given the weights w
    expected_kernel: Array  # (N,)
    precision: Array  # (D, D)
    offsets: Array  # (D + 2, W) δ, then two more terms of an exponent; W is N in whole lanes
    solved: Array  # (D + 2, W)
    panel: Array  # (BLOCK_ROWS, W) rows of E[k kᵀ]
    by_output: Array  # (n, W)


def empty_moments(posterior: Posterior) -> Moments:
    (d, size), n = posterior.points.shape, len(posterior.alpha)
    width = math.ceil(size / WIDTH) * WIDTH
    scratch = (d, d), (d + 2, width), (d + 2, width), (BLOCK_ROWS, width), (n, width)
    return Moments(*zeros(n, (n, d), (n, n), size, *scratch))


@kernel
def _solve_offsets(gp: Posterior, covariance: Array, factor: float, out: Moments) -> float:
    """solved = (I + factor Σ)⁻¹ offsets. Returns |I + factor Σ|^-½."""
    size, precision = len(gp.length_scales), out.precision
    for d in range(size):
        for e in range(0, size, WIDTH):
            scales = gp.length_scales[d] * load(gp.length_scales, e, size - e)
            scaled = factor * load(covariance, d * size + e, size - e) / scales
            store(precision, d * size + e, size - e, scaled)
        precision[d, d] += 1.0
    determinant = invert(precision)
    sizes = size, size, gp.held[0]
    block_product(precision, (0, size, 1), out.offsets, sizes, 1.0, False, out.solved)
    return 1.0 / math.sqrt(determinant)


@kernel
def match_mean(gp: Posterior, alpha: Array, mean: Array, covariance: Array, out: Moments) -> None:
    """Fill `mean`, `slope` and `expected_kernel`. `alpha` (n, N) is taken at the weights in use."""
    size, count, width, slots = len(mean), gp.held[0], out.offsets.shape[1], alpha.shape[1]
    for d in range(size):
        centre = mean[d] / gp.length_scales[d]
        for a in range(0, count, WIDTH):
            offset = load(gp.points, d * slots + a, count - a) - centre
            store(out.offsets, d * width + a, WIDTH, offset)
    height = _solve_offsets(gp, covariance, 1.0, out)
    for a in range(0, count, WIDTH):
        square = splat(0.0)
        for at in range(a, size * width, width):
            square += load(out.offsets, at, WIDTH) * load(out.solved, at, count - a)
        expected = height * exp_negative(-0.5 * square)
        store(out.expected_kernel, a, count - a, expected)
        for j in range(len(alpha)):
            terms = expected * load(alpha, j * slots + a, count - a)
            store(out.by_output, j * width + a, WIDTH, terms)
    for j in range(len(alpha)):
        sums = splat(0.0)
        for a in range(0, count, WIDTH):
            sums += load(out.by_output, j * width + a, WIDTH)
        out.mean[j] = total(sums)
        for d in range(size):
            out.slope[j, d] = row_dot(out.by_output, j, out.solved, d, count) / gp.length_scales[d]


@kernel
def _factor_exponents(size: int, count: int, out: Moments) -> None:
    """Make the exponent of E[k_a k_b] the product of column a of `solved` and b of `offsets`."""
    width = out.offsets.shape[1]
    for a in range(0, count, WIDTH):
        own, end = splat(0.0), size * width + a
        for at in range(a, end, width):
            offset, solved = load(out.offsets, at, WIDTH), load(out.solved, at, count - a)
            own -= 0.25 * offset * (offset + solved)
            store(out.solved, at, WIDTH, 0.5 * (offset - solved))
        store(out.solved, end, WIDTH, own)
        store(out.offsets, end, WIDTH, splat(1.0))
        store(out.solved, end + width, WIDTH, splat(1.0))
        store(out.offsets, end + width, WIDTH, own)


@kernel
def match_covariance(gp: Posterior, alpha: Array, covariance: Array, out: Moments) -> None:
    """Fill `covariance`, after `match_mean` at the same input."""
    size, count, (outputs, slots) = len(gp.length_scales), gp.held[0], alpha.shape
    height, panel, width = _solve_offsets(gp, covariance, 2.0, out), out.panel, out.panel.shape[1]
    _factor_exponents(size, count, out)
    out.covariance[:] = 0.0
    # The lower half of the symmetric block, a panel at a time, and half of what is on its diagonal.
    for end in range(count, 0, -BLOCK_ROWS):
        first = max(end - BLOCK_ROWS, 0)
        rows, columns = end - first, (end + WIDTH - 1) // WIDTH * WIDTH
        for a in range(first, end):
            out.offsets[size + 1, a] -= math.log(2.0)
        sizes = rows, size + 2, columns
        block_product(out.solved, (first, 1, width), out.offsets, sizes, 1.0, False, panel)
        for a in range(rows):
            exponentiate(panel[a], columns, height)
        sizes = outputs, rows, end
        block_product(alpha, (first, slots, 1), panel, sizes, 1.0, end < count, out.by_output)
        for j in range(outputs):
            shrunk = splat(0.0)
            for a in range(rows):
                row, sums = (j * slots + first + a) * slots, splat(0.0)
                for b in range(0, end, WIDTH):
                    sums += load(panel, a * width + b, end - b) * load(gp.shrink, row + b, end - b)
                shrunk += sums
            out.covariance[j, j] -= 2.0 * total(shrunk)
    for j in range(outputs):
        for i in range(j + 1):
            second_moment = row_dot(out.by_output, i, alpha, j, count)
            second_moment += row_dot(out.by_output, j, alpha, i, count)
            out.covariance[i, j] += second_moment - out.mean[i] * out.mean[j]
            out.covariance[j, i] = out.covariance[i, j]
        out.covariance[j, j] = max(out.covariance[j, j] + gp.signal_variance[j], 0.0)
