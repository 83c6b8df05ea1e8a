"""A recording of a rig, whatever file it came from."""

from array import array
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from pi_control.estimation.sensor_check import MAX_GAP_S
from pi_control.numerics.compiled import Array
from pi_control.robot.robot import Robot

MAX_SAMPLES = 8_000_000  # of one file: over four hours at 500 Hz
_ARRAYS = "times", "q", "v", "efforts"
_GLANCE_S = 0.2
_MIN_MOVE = 0.004  # rad or m within one glance


@dataclass(frozen=True)
class Recording:
    name: str
    source: str  # which topics or columns were read
    times: Array  # (N,) s, on the sensor's clock, which may jump
    q: Array  # (N, n)
    v: Array  # (N, n) NaN where none is reported
    efforts: Array  # (N, m) the mean from each sample to the next
    rejected: Counter[str] = field(default_factory=Counter)  # what is not in the arrays, by reason
    logged: Array | None = None  # (N,) s: of a whole bag, the times on its recorder's clock

    def __len__(self) -> int:
        return len(self.times)

    def part(self, begin: int, end: int | None = None) -> "Recording":
        return replace(self, **{key: getattr(self, key)[begin:end] for key in _ARRAYS}, logged=None)

    def compacted(self, wanted: Array) -> "Recording":
        """The rows `wanted` (N,), moved up in place: there may be no room for a copy."""
        count = int(wanted.sum())
        for key in _ARRAYS if count < len(self) else ():
            for column in np.atleast_2d(getattr(self, key).T):
                column[:count] = column[wanted]
        return self.part(0, count)

    def elapsed(self) -> Array:
        """(N,) s of data so far: gaps and jumps of the clock do not count."""
        steps = np.diff(self.times, prepend=self.times[:1])
        return np.cumsum(np.where(np.abs(steps) <= MAX_GAP_S, steps, 0.0).clip(0.0))

    def glances(self, robot: Robot) -> tuple[Array, Array]:
        """Rows (K,) 0.2 s apart, and how each joint moves from there on (K, n): -1, 0 or 1."""
        elapsed = self.elapsed()
        rows = np.searchsorted(elapsed, np.arange(0.0, elapsed.max(initial=0.0), _GLANCE_S))
        moves = robot.difference(self.q[rows[1:]], self.q[rows[:-1]])
        return rows[:-1], np.sign(moves) * (np.abs(moves) > _MIN_MOVE)


class SampleStore:
    """Rows of time, q, v and effort. It grows without copying."""

    def __init__(self, robot: Robot) -> None:
        self._n, self._numbers = len(robot.joints), array("d")
        self._width = 1 + 2 * self._n + len(robot.actuated)

    def __len__(self) -> int:
        return len(self._numbers) // self._width

    def add(self, rows: Array | np.float64) -> None:
        self._numbers.frombytes(rows.tobytes())

    def recording(self, name: str, source: str, rejected: Counter[str]) -> Recording:
        """It shares our memory, so nothing can be added afterwards."""
        table = np.frombuffer(self._numbers).reshape(-1, self._width)
        times, q, v, efforts = np.split(table, [1, 1 + self._n, 1 + 2 * self._n], axis=1)
        return Recording(name, source, times[:, 0], q, v, efforts, rejected)


def means_to_next(measured: Array) -> None:
    """Turn efforts (N, m) measured at each sample into means from there to the next, in place."""
    for column in measured.T:
        column[:-1] = 0.5 * (column[:-1] + column[1:])


def impulses(times: Array, held: Array, at: Array) -> Array:
    """The integral, up to each of `at`, of a value (N,) held from each of `times` to the next."""
    return np.interp(at, times, np.append(0.0, np.cumsum(held[:-1] * np.diff(times))))
