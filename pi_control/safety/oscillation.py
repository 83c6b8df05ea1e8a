"""Lowering the gains of a joint that oscillates.

Swings that the verified model does not explain show a lag that it does not know of: a late
command, an elastic drive, or less inertia than it has. Every gain is set by the lag.
"""

import math

import numpy as np

from pi_control.estimation.observer import Estimate
from pi_control.numerics.compiled import Array, kernel

# The least size, in rad/s or m/s, and the most seconds of a swing: the probe's own do not count.
_SWING, _PROBING_SWING = (0.1, 0.3), (1.2, 0.07)
_NOISE_MULTIPLE = 10.0  # of the velocity's quieter steps, by which a swing must be larger still
_UNEXPLAINED = 0.4  # of a swing
_SUSTAINED, _SWINGS = 0.75, 3  # of the last swing; in a row
MOST_SOFTENING, _RECOVERY_S = 16.0, 60.0


class OscillationMonitor:
    def __init__(self, estimate: Estimate) -> None:
        self._estimate, n = estimate, len(estimate.bias)
        self.softening = np.ones(n)  # by which the lag is taken to be longer than it is known to be
        self._swings = np.zeros((n, 9))

    def watch(self, dt: float, v: Array, noise: Array, probing: bool) -> bool:
        """Take a sample's velocity, and its `noise`. Returns whether a joint oscillates."""
        swing = _PROBING_SWING if probing else _SWING
        return _watch(self._estimate, v, noise, dt, *swing, self._swings, self.softening)


@kernel
def _watch(
    estimate: Estimate,
    v: Array,
    noise: Array,
    dt: float,
    least: float,
    longest_s: float,
    swings: Array,
    softening: Array,
) -> bool:
    oscillates = False
    for j in range(len(v)):
        # A swing runs from `origin` to `peak`; `start` and `end` are what the model has there.
        origin, peak, start, end, last_size, seconds, count, before, quiet = swings[j]
        step, seconds = abs(v[j] - before), seconds + dt
        quiet += (0.1 if step < quiet else 0.002) * (step - quiet)
        if (v[j] - peak) * (peak - origin) >= 0.0:
            peak, end = v[j], estimate.explained[j]
        elif abs(v[j] - peak) > least + _NOISE_MULTIPLE * max(quiet, noise[j]):
            size = abs(peak - origin)
            # A joint that swings less than the model says is heavy, and lower gains would not help.
            explained = (end - start) * math.copysign(1.0, peak - origin)
            counts = seconds < longest_s and explained < (1.0 - _UNEXPLAINED) * size
            count = (count if size > _SUSTAINED * last_size else 0.0) + 1.0 if counts else 0.0
            origin, peak, start, end = peak, v[j], end, estimate.explained[j]
            last_size, seconds = size, 0.0
        if count >= _SWINGS:
            softening[j], count = min(2.0 * softening[j], MOST_SOFTENING), 1.0
            oscillates = True
        softening[j] = 1.0 + (softening[j] - 1.0) * math.exp(-dt / _RECOVERY_S)
        for k, value in enumerate(
            (origin, peak, start, end, last_size, seconds, count, v[j], quiet)
        ):
            swings[j, k] = value
    return oscillates
