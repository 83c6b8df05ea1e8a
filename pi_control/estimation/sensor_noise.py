"""Measuring the sensors' noise while the robot moves.

Take the model's change of velocity from the measured one and difference the rest once more:
smooth model error cancels, and white noise remains, with a known gain. A very wrong model still
inflates that, so it is capped by how far position and velocity disagree, which needs no model.
"""

import math

import numpy as np

from pi_control.numerics.compiled import Array, kernel

_FIRST_GUESS = 0.01, 0.03, 0.01  # position, velocity, their disagreement; all pessimistic
_FLOOR = 1e-6
_MEMORY_SAMPLES = 100.0


class SensorNoise:
    def __init__(self, joints: int) -> None:
        self._levels = np.repeat(_FIRST_GUESS, joints).reshape(3, joints)
        self.std = self._levels[:2].flatten()  # (2n,) q, then v
        self._counts = np.full((3, joints), 0.1)
        self._last = np.full((7, joints), np.nan)  # three misses; q, v, mean speed, change

    def restart(self, measured: Array) -> None:
        self._last[:] = np.nan
        self._last[3:5] = measured.reshape(2, -1)

    def update(self, measured: Array, expected_change: Array, dt: float) -> None:
        """`expected_change` (n,) is the model's change of velocity since the last sample."""
        _update(self._levels, self._counts, self._last, measured, expected_change, dt, self.std)


@kernel
def _update(
    levels: Array, counts: Array, last: Array, measured: Array, change: Array, dt: float, std: Array
) -> None:
    n = len(change)
    for j in range(n):
        q, v = measured[j], measured[n + j]
        speed = (q - last[3, j]) / dt
        misses = (
            (speed - last[5, j] - 0.5 * (change[j] + last[6, j])),
            (v - last[4, j] - change[j]),
            (speed - 0.5 * (v + last[4, j])),
        )
        gains = dt / math.sqrt(20.0), 1.0 / math.sqrt(6.0), dt / math.sqrt(6.0)
        for k in range(3):
            noise = gains[k] * abs(misses[k] - last[k, j])
            # An encoder at rest repeats itself, which says nothing about its steps.
            if noise < math.inf and (v != last[4, j] if k == 1 else speed != 0.0):
                counts[k, j] = min(counts[k, j] + 1.0, _MEMORY_SAMPLES)
                if counts[k, j] > 10.0:
                    noise = min(noise, 4.0 * levels[k, j] + _FLOOR)
                levels[k, j] += (math.sqrt(math.pi / 2) * noise - levels[k, j]) / counts[k, j]
            last[k, j] = misses[k]
        last[3, j], last[4, j], last[5, j], last[6, j] = q, v, speed, change[j]
        cap = math.inf if math.isnan(v) else 1.2 * levels[2, j]
        caution = 1.0 + 2.0 / (1.0 + counts[0, j])  # the first few samples may be lucky
        std[j] = max(caution * min(levels[0, j], cap), _FLOOR)
        std[n + j] = max(min(levels[1, j], caution * cap * math.sqrt(12.0) / dt), _FLOOR)
