"""Which effort was sent when. The rig holds each one until the next."""

import math

import numpy as np

from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.linalg import add_scaled, copy_vector

_KEPT = 1024


class EffortLog:
    def __init__(self, motors: int) -> None:
        self._rows = np.zeros((2 * _KEPT, 1 + motors))  # time, then efforts
        self.restart(np.zeros(motors))

    def restart(self, effort: Array) -> None:
        """As if `effort` had always been in force."""
        self._count = 0
        self.record(-math.inf, effort)

    @property
    def rows(self) -> Array:
        return self._rows[: self._count]

    def record(self, t: float, effort: Array) -> None:
        if self._count == len(self._rows):
            self._rows[:_KEPT], self._count = self._rows[_KEPT:], _KEPT
            self._rows[0, 0] = -math.inf
        self._count = _append(self._rows, self._count, t, effort)
        self.last, self.last_time = effort, t

    def mean(self, begin: float, end: float) -> Array:
        out = np.empty(len(self.last))
        mean_effort(self.rows, begin, end, out)
        return out


@kernel
def _append(rows: Array, count: int, t: float, effort: Array) -> int:
    """In place of the efforts from t on. Returns the new count."""
    while count and rows[count - 1, 0] >= t:
        count -= 1
    rows[count, 0] = t
    copy_vector(effort, rows[count, 1:])
    return count + 1


@kernel
def mean_effort(rows: Array, begin: float, end: float, out: Array) -> None:
    """The mean over a span; the last effort, if the span is empty."""
    if end <= begin:
        copy_vector(rows[-1, 1:], out)
        return
    out[:] = 0.0
    until = end
    for i in range(len(rows) - 1, -1, -1):
        since = max(rows[i, 0], begin)
        if since < until:
            add_scaled((until - since) / (end - begin), rows[i, 1:], out, len(out))
            until = since
        if since == begin:
            return
