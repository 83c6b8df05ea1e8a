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
from pi_control.numerics.linalg import block_product, exp_negative, invert, row_dot
from pi_control.numerics.simd import WIDTH, entry, head, load, splat, store, total
from pi_control.numerics.structs import Struct


@dataclass(frozen=True)
class Moments(Struct):
    """Results, then scratch."""

    mean: Array  # (n,)
    slope: Array  # (n, D) E[∂f/∂z]; by Stein's lemma, Cov(z, f) = Σ slopeᵀ
    covariance: Array  # (n, n) given the weights w
    expected_kernel: Array  # (N,)
    precision: Array  # (D, D)
    offsets: Array  # (D, W) δ, where W is N in whole vectors
    solved: Array  # (D, W)
    own: Array  # (W,)
    shrunk: Array  # (n, WIDTH)
    by_output: Array  # (n, W)


def empty_moments(posterior: Posterior) -> Moments:
    (d, size), n = posterior.points.shape, len(posterior.alpha)
    width = math.ceil(size / WIDTH) * WIDTH
    scratch = (d, d), (d, width), (d, width), width, (n, WIDTH), (n, width)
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
def match_mean(
    gp: Posterior, alpha: Array, mean: Array, covariance: Array | None, out: Moments
) -> None:
    """Fill `mean`, `slope` and `expected_kernel`; with no `covariance`, no slope is wanted.

    `alpha` (n, N) is taken at the weights in use.
    """
    size, count, width, slots = len(mean), gp.held[0], out.offsets.shape[1], alpha.shape[1]
    for d in range(size):
        centre = mean[d] / gp.length_scales[d]
        for a in range(0, count, WIDTH):
            offset = load(gp.points, d * slots + a, count - a) - centre
            store(out.offsets, d * width + a, WIDTH, offset)
    height, solved = 1.0, out.offsets
    if covariance is not None:
        height, solved = _solve_offsets(gp, covariance, 1.0, out), out.solved
    for a in range(0, count, WIDTH):
        square = splat(0.0)
        for at in range(a, size * width, width):
            square += load(out.offsets, at, WIDTH) * load(solved, at, count - a)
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
        for d in range(0 if covariance is None else size):
            out.slope[j, d] = row_dot(out.by_output, j, out.solved, d, count) / gp.length_scales[d]


@kernel
def _factor_exponents(size: int, count: int, out: Moments) -> None:
    """Make the exponent of E[k_a k_b] own_a + own_b + solved[:, a] · offsets[:, b]."""
    width = len(out.own)
    for a in range(0, count, WIDTH):
        own = splat(0.0)
        for at in range(a, size * width, width):
            offset, solved = load(out.offsets, at, WIDTH), load(out.solved, at, count - a)
            own -= 0.25 * offset * (offset + solved)
            store(out.solved, at, WIDTH, 0.5 * (offset - solved))
        store(out.own, a, WIDTH, own)


@kernel
def _add_four_rows(gp: Posterior, alpha: Array, first: int, height: float, out: Moments) -> None:
    """Add the rows from `first` of E[k kᵀ], up to the diagonal, and half of their block on it.

    Weighed by alpha they go to `by_output`, and by shrink to `shrunk`. The block is never stored.
    """
    (outputs, slots), width, end = alpha.shape, len(out.own), min(first + 4, gp.held[0])
    a0, a1, a2, a3 = first, min(first + 1, end - 1), min(first + 2, end - 1), end - 1
    h1, h2, h3 = height * (first + 1 < end), height * (first + 2 < end), height * (first + 3 < end)
    own0, own1, own2, own3 = out.own[a0], out.own[a1], out.own[a2], out.own[a3]
    for a in range(first, end):
        out.own[a] -= math.log(2.0)
    for b in range(0, end, WIDTH):
        left, own = end - b, load(out.own, b, end - b)
        e0, e1, e2, e3 = own + own0, own + own1, own + own2, own + own3
        for d in range(len(out.offsets)):
            at, offset = d * width, load(out.offsets, d * width + b, left)
            e0 += entry(out.solved, at + a0) * offset
            e1 += entry(out.solved, at + a1) * offset
            e2 += entry(out.solved, at + a2) * offset
            e3 += entry(out.solved, at + a3) * offset
        e0, e1 = height * exp_negative(e0), h1 * exp_negative(e1)
        e2, e3 = h2 * exp_negative(e2), h3 * exp_negative(e3)
        for j in range(outputs):
            at = j * slots
            weighted = entry(alpha, at + a0) * e0 + entry(alpha, at + a1) * e1
            weighted = weighted + entry(alpha, at + a2) * e2 + entry(alpha, at + a3) * e3
            store(
                out.by_output,
                j * width + b,
                WIDTH,
                load(out.by_output, j * width + b, WIDTH) + head(weighted, left),
            )
            shrunk = e0 * load(gp.shrink, (at + a0) * slots + b, left)
            shrunk += e1 * load(gp.shrink, (at + a1) * slots + b, left)
            shrunk += e2 * load(gp.shrink, (at + a2) * slots + b, left)
            shrunk += e3 * load(gp.shrink, (at + a3) * slots + b, left)
            store(out.shrunk, j * WIDTH, WIDTH, load(out.shrunk, j * WIDTH, WIDTH) + shrunk)


@kernel
def match_covariance(gp: Posterior, alpha: Array, covariance: Array, out: Moments) -> None:
    """Fill `covariance`, after `match_mean` at the same input."""
    count, outputs, height = gp.held[0], len(alpha), _solve_offsets(gp, covariance, 2.0, out)
    _factor_exponents(len(gp.length_scales), count, out)
    out.by_output[:] = 0.0
    out.shrunk[:] = 0.0
    out.covariance[:] = 0.0
    for first in range((count - 1) // 4 * 4, -1, -4):
        _add_four_rows(gp, alpha, first, height, out)
    for j in range(outputs):
        out.covariance[j, j] = -2.0 * total(load(out.shrunk, j * WIDTH, WIDTH))
    for j in range(outputs):
        for i in range(j + 1):
            second_moment = row_dot(out.by_output, i, alpha, j, count)
            second_moment += row_dot(out.by_output, j, alpha, i, count)
            out.covariance[i, j] += second_moment - out.mean[i] * out.mean[j]
            out.covariance[j, i] = out.covariance[i, j]
        out.covariance[j, j] = max(out.covariance[j, j] + gp.signal_variance[j], 0.0)
