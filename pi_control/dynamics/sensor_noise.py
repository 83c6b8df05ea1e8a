"""Measuring the sensors' noise while the robot moves.

Take the model's change of velocity from the measured one and difference the rest once more:
smooth model error cancels, and white noise remains, with a known gain.
"""

import math

import numpy as np

from pi_control.numerics.compiled import Array, kernel

_FIRST_GUESS = 1e-3, 1e-2  # position, velocity
_FLOOR = 1e-6
_MEMORY_SAMPLES = 100.0


class SensorNoise:
    def __init__(self, joints: int) -> None:
        self.std = np.repeat(_FIRST_GUESS, joints)  # (2n,) q, then v
        self._counts = np.ones(2 * joints)
        self._history = np.full((3, 2 * joints), np.nan)  # last sample, miss, and mean motion

    def restart(self, measured: Array) -> None:
        self._history[:] = np.nan
        self._history[0] = measured

    def update(self, measured: Array, expected_change: Array, dt: float) -> None:
        """`expected_change` (n,) is the model's change of velocity since the last sample."""
        _update(self.std, self._counts, self._history, measured, expected_change, dt)


@kernel
def _update(
    std: Array, counts: Array, history: Array, measured: Array, change: Array, dt: float
) -> None:
    n = len(change)
    for i in range(2 * n):
        moved = measured[i] - history[0, i]
        if i < n:
            miss = moved / dt - history[2, i] - 0.5 * (change[i] + history[2, n + i])
            history[2, i], history[2, n + i] = moved / dt, change[i]
            noise = abs(miss - history[1, i]) * dt / math.sqrt(20.0)
        else:
            miss = moved - change[i - n]
            noise = abs(miss - history[1, i]) / math.sqrt(6.0)
        history[0, i], history[1, i] = measured[i], miss
        # An encoder at rest repeats itself, which says nothing about its steps.
        if moved != 0.0 and math.isfinite(noise):
            counts[i] = min(counts[i] + 1.0, _MEMORY_SAMPLES)
            if counts[i] > 10.0:
                noise = min(noise, 4.0 * std[i])
            std[i] = max(std[i] + (math.sqrt(math.pi / 2) * noise - std[i]) / counts[i], _FLOOR)
