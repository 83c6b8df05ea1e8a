"""Smoothing in closed form. Each takes numbers, and may be called from a kernel.

A piecewise linear function is a sum of steps and ramps, and smoothing is linear: so these give
the smoothed value and slope of any such function.
"""

import math

from pi_control.numerics.compiled import kernel


@kernel
def gaussian_step(x: float, sigma: float) -> tuple[float, float]:
    """The mean of [x + w > 0] for w ~ N(0, σ²), and its slope."""
    z = x / sigma
    density = math.exp(-0.5 * z * z) / math.sqrt(math.tau)
    return 0.5 * math.erfc(-z / math.sqrt(2.0)), density / sigma


@kernel
def gaussian_ramp(x: float, sigma: float) -> tuple[float, float]:
    """The mean of max(x + w, 0) for w ~ N(0, σ²), and its slope."""
    share, density = gaussian_step(x, sigma)
    return x * share + sigma * sigma * density, share


@kernel
def gaussian_clip(x: float, low: float, high: float, sigma: float) -> tuple[float, float]:
    """The mean of x + w held between two finite bounds, for w ~ N(0, σ²), and its slope."""
    above_low, rising = gaussian_ramp(x - low, sigma)
    above_high, level = gaussian_ramp(x - high, sigma)
    return low + above_low - above_high, rising - level


@kernel
def barrier_ramp(x: float, width: float) -> tuple[float, float]:
    """The y that minimises (y - x)² / 2 - width² log y, and its slope: a smoothed max(x, 0).

    For a pusher of stiffness k at a wall, with time step h and barrier weight κ, width² = 1 / hkκ.
    """
    root = math.sqrt(x * x + 4.0 * width * width)
    y = 0.5 * (x + root) if x > 0.0 else 2.0 * width * width / (root - x)
    return y, y / root


@kernel
def barrier_kernel(w: float, width: float) -> float:
    """The density whose convolution with max(x, 0) is `barrier_ramp`."""
    return 2.0 * width * width / (w * w + 4.0 * width * width) ** 1.5
