"""Exact moments of the squared-exponential part at a Gaussian input, z ~ N(μ, Σ).

In length scales, with δ_a = z_a - μ for the points z_a:

    E[k_a]     = |I + Σ|^-½  exp(-½ δ_aᵀ (I + Σ)⁻¹ δ_a)
    E[k_a k_b] = |I + 2Σ|^-½ exp(-¼ |δ_a - δ_b|² - ¼ (δ_a + δ_b)ᵀ (I + 2Σ)⁻¹ (δ_a + δ_b))

All outputs share the length scales, so one block of the second kind serves them all.
"""

import math
from typing import NamedTuple

from pi_control.gp.posterior import Posterior
from pi_control.numerics.compiled import Array, kernel, zeros
from pi_control.numerics.linalg import add_rows, dot, exp_negative, invert


class Moments(NamedTuple):
    """Results, then scratch."""

    mean: Array  # (n,)
    slope: Array  # (n, D) E[∂f/∂z]; by Stein's lemma, Cov(z, f) = Σ slopeᵀ
    covariance: Array  # (n, n) given the weights w
    expected_kernel: Array  # (N,)
    precision: Array  # (D, D)
    offsets: Array  # (D, N)
    solved: Array  # (D, N)
    by_point: Array  # (2, N)
    by_input: Array  # (D,)


def empty_moments(posterior: Posterior) -> Moments:
    (d, size), n = posterior.points.shape, len(posterior.alpha)
    shapes = n, (n, d), (n, n), size, (d, d), (d, size), (d, size), (2, size), d
    return Moments(*zeros(*shapes))


@kernel
def _solve_offsets(gp: Posterior, covariance: Array, factor: float, out: Moments) -> float:
    """solved = (I + factor Σ)⁻¹ offsets. Returns |I + factor Σ|^-½."""
    size, count = len(gp.length_scales), gp.held[0]
    for d in range(size):
        for e in range(size):
            scale = factor / (gp.length_scales[d] * gp.length_scales[e])
            out.precision[d, e] = scale * covariance[d, e] + (d == e)
    determinant = invert(out.precision)
    for d in range(size):
        out.solved[d, :count] = 0.0
        add_rows(out.precision[d], out.offsets, out.solved[d, :count], size)
    return 1.0 / math.sqrt(determinant)


@kernel
def match_mean(gp: Posterior, alpha: Array, mean: Array, covariance: Array, out: Moments) -> None:
    """Fill `mean`, `slope` and `expected_kernel`. `alpha` (n, N) is taken at the weights in use."""
    size, count, k = len(mean), gp.held[0], out.expected_kernel
    for d in range(size):
        centre = mean[d] / gp.length_scales[d]
        for a in range(count):
            out.offsets[d, a] = gp.points[d, a] - centre
    height = _solve_offsets(gp, covariance, 1.0, out)
    k[:] = 0.0
    for d in range(size):
        for a in range(count):
            k[a] -= 0.5 * out.offsets[d, a] * out.solved[d, a]
    for a in range(count):
        k[a] = height * exp_negative(k[a])
    terms = out.by_point[0]
    for j in range(len(alpha)):
        out.mean[j] = dot(alpha[j], k, count)
        for a in range(count):
            terms[a] = alpha[j, a] * k[a]
        for d in range(size):
            out.slope[j, d] = dot(terms, out.solved[d], count) / gp.length_scales[d]


@kernel
def match_covariance(gp: Posterior, alpha: Array, covariance: Array, out: Moments) -> None:
    """Fill `covariance`, after `match_mean` at the same input."""
    size, count, outputs = len(gp.length_scales), gp.held[0], len(alpha)
    height = _solve_offsets(gp, covariance, 2.0, out)
    own, row = out.by_point[0], out.by_point[1]
    own[:] = 0.0
    for d in range(size):
        for a in range(count):
            own[a] -= 0.25 * out.offsets[d, a] * (out.offsets[d, a] + out.solved[d, a])
    out.covariance[:] = 0.0
    for a in range(count):
        # Half of the symmetric block, rounded up to whole vectors.
        width = min(count, (a + 8) & ~7)
        for d in range(size):
            out.by_input[d] = 0.5 * (out.offsets[d, a] - out.solved[d, a])
        for b in range(width):
            row[b] = own[a] + own[b]
        add_rows(out.by_input, out.offsets, row[:width], size)
        for b in range(width):
            row[b] = exp_negative(row[b]) * (1.0 if b < a else 0.5 if b == a else 0.0)
        for j in range(outputs):
            weighted, shrunk = 0.0, 0.0
            for b in range(width):
                weighted += row[b] * alpha[j, b]
                shrunk += row[b] * gp.shrink[j, a, b]
            out.covariance[j, j] -= shrunk
            for i in range(outputs):
                out.covariance[i, j] += alpha[i, a] * weighted
    for j in range(outputs):
        for i in range(j + 1):
            second_moment = height * (out.covariance[i, j] + out.covariance[j, i])
            out.covariance[i, j] = second_moment - out.mean[i] * out.mean[j]
            out.covariance[j, i] = out.covariance[i, j]
        out.covariance[j, j] = max(out.covariance[j, j] + gp.signal_variance[j], 0.0)
