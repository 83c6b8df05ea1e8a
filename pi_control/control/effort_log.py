"""Which effort was in force when."""

import math
from collections import deque

import numpy as np

from pi_control.numerics.compiled import Array


class EffortLog:
    """The rig holds each effort until the next."""

    def __init__(self, effort: Array) -> None:
        self._entries = deque([(-math.inf, effort)], maxlen=512)

    @property
    def last(self) -> Array:
        return self._entries[-1][1]

    def record(self, t: float, effort: Array) -> None:
        while self._entries and self._entries[-1][0] >= t:
            self._entries.pop()
        self._entries.append((t, effort))

    def mean(self, begin: float, end: float) -> Array:
        """The mean over a span; the last effort, if the span is empty."""
        if end <= begin or self._entries[-1][0] <= begin:
            return self.last
        impulse, until = np.zeros(len(self.last)), end
        for since, effort in reversed(self._entries):
            if since < until:
                impulse += effort * (until - max(since, begin))
                until = since
            if since <= begin:
                break
        return impulse / (end - begin)
