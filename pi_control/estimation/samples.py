"""From joint-state messages, as drivers really send them, to ordered samples on one clock."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pi_control.numerics.compiled import Array

_LOG = logging.getLogger("pi_control")
_CLOCK_JUMP_S = 0.25
_JUMP_WITNESSES = 3  # messages in a row, before a jump of the sensor's clock is believed
_OFFSET_MEMORY_S = 1.0
_RIVAL_MEMORY_S = 1.0


class Sample(NamedTuple):
    t: float  # on the sensor's clock
    q: Array  # (n,)
    v: Array  # (n,) NaN where none is reported
    effort: Array  # (n,) likewise


class SensorClock:
    """The sensor's clock as ours less an offset: the least recent lag of its stamps."""

    def __init__(self) -> None:
        self.offset_s = math.nan
        self._recent_lag_s, self._window_start = math.inf, -math.inf
        self._last_stamp, self._witnesses = math.nan, 0

    def accepts(self, stamp: float, arrival: float) -> bool:
        lag_s = arrival - stamp
        if stamp == self._last_stamp:
            return True
        if abs(lag_s - self.offset_s) > _CLOCK_JUMP_S:
            self._witnesses += 1
            if self._witnesses < _JUMP_WITNESSES:
                return False
        if self._witnesses >= _JUMP_WITNESSES or math.isnan(self.offset_s):
            self.offset_s = self._recent_lag_s = lag_s
        self._last_stamp, self._witnesses = stamp, 0
        self._recent_lag_s = min(self._recent_lag_s, lag_s)
        self.offset_s = min(self.offset_s, lag_s)
        if abs(arrival - self._window_start) > _OFFSET_MEMORY_S:
            self.offset_s, self._recent_lag_s = self._recent_lag_s, lag_s
            self._window_start = arrival
        return True


class SampleAssembler:
    """Maps joints by name and merges split messages; a sample is out once all joints are new."""

    def __init__(self, joints: Sequence[str], max_age_s: float) -> None:
        self._joints, self._max_age_s = joints, max_age_s
        self._slots = {name: j for j, name in enumerate(joints)}
        n = len(joints)
        self._values = [[math.nan] * n for _ in range(3)]
        self._stamps, self._new = [math.nan] * n, set[int]()
        self._order_keys, self._rival_at = [-math.inf] * n, [-math.inf, -math.inf]
        self._warned: set[str] = set()
        self.clock = SensorClock()
        self.last: Sample | None = None
        self.rejected: Counter[str] = Counter()

    def add(
        self,
        names: Sequence[str],
        fields: Sequence[Sequence[float]],
        stamp: float,
        arrival: float,
        sequence: int | None = None,
    ) -> Sample | None:
        """Take one message's positions, velocities and efforts. `sequence` counts its sender's."""
        ours = [(i, self._slots[name]) for i, name in enumerate(names) if name in self._slots]
        if not ours:
            return None
        if reason := _defect(ours, len(names), fields[0]):
            self.rejected[reason] += 1
            return None
        self._watch_for_rivals(ours, (stamp or arrival) if sequence is None else sequence, arrival)
        if math.isnan(stamp := self._time(stamp, arrival)):
            return None
        for values, field in zip(self._values, fields, strict=True):
            whole = len(field) == len(names)
            for i, j in ours:
                values[j] = field[i] if whole and math.isfinite(field[i]) else math.nan
        for _, j in ours:
            self._stamps[j] = stamp
            self._new.add(j)
        if len(self._new) < len(self._joints) or stamp - min(self._stamps) > self._max_age_s:
            return None
        self._new.clear()
        if math.isnan(sum(self._values[1])):
            self._warn_once("joint_states lacks velocities, so they are estimated from positions.")
        mean_stamp = stamp + sum(other - stamp for other in self._stamps) / len(self._stamps)
        self.last = Sample(mean_stamp, *np.array(self._values))
        return self.last

    def _time(self, stamp: float, arrival: float) -> float:
        """A message's time on the sensor's clock; NaN if it is rejected."""
        if stamp == 0.0:
            self._warn_once("joint_states has no stamps, so arrival times are used.")
            known = not math.isnan(self.clock.offset_s)
            stamp = arrival - self.clock.offset_s if known else arrival
        if self.clock.accepts(stamp, arrival):
            return stamp
        self.rejected["stamp from another clock"] += 1
        return math.nan

    def sensor_time(self, now: float) -> float:
        return now - self.clock.offset_s

    def stale_joints(self, now: float) -> list[str]:
        ages = [self.sensor_time(now) - stamp for stamp in self._stamps]
        return [j for j, age in zip(self._joints, ages, strict=True) if not age <= self._max_age_s]

    def has_rivals(self, now: float) -> bool:
        """Whether two senders seem to report the same joint."""
        return now - self._rival_at[0] < _RIVAL_MEMORY_S

    def _watch_for_rivals(self, ours: list[tuple[int, int]], key: float, arrival: float) -> None:
        if any(key <= self._order_keys[j] for _, j in ours):
            self._rival_at = [self._rival_at[1], arrival]
        for _, j in ours:
            self._order_keys[j] = key

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            _LOG.warning(message)


def _defect(ours: list[tuple[int, int]], names: int, positions: Sequence[float]) -> str:
    if len(positions) != names:
        return "not one position for each name"
    if len({j for _, j in ours}) < len(ours):
        return "joint named twice"
    if not all(abs(positions[i]) < 1e9 for i, _ in ours):
        return "position not finite"
    return ""


def mean_effort(before: Sample, after: Sample, actuated: Array) -> Array | None:
    """(m,) the measured effort between two samples; None unless both report it."""
    mean = 0.5 * (before.effort + after.effort)[actuated]
    return mean if np.isfinite(mean).all() else None
