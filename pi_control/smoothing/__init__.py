"""Smoothed values and gradients of any function. `analytic` has the closed forms."""

from pi_control.smoothing.randomised import (
    Estimate,
    estimate_gradient,
    smoothed_gradient,
    smoothed_linearisation,
)

__all__ = ["Estimate", "estimate_gradient", "smoothed_gradient", "smoothed_linearisation"]
