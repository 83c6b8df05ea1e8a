"""Judging a model on a recording: open-loop predictions 0.2 s ahead, against what happened."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pi_control.control.controller import Controller
from pi_control.estimation.sensor_check import MAX_GAP_S
from pi_control.numerics.compiled import Array
from pi_control.recordings.recording import Recording, impulses
from pi_control.robot.robot import Robot

AHEAD_S = 0.2
_STRIDE_S, _SMOOTHING_S, _TAIL_S = 0.05, 0.02, 0.3
_MAX_JUMP, _MAX_SPEED = 0.1, 50.0  # rad or m, and per s: a larger step is a glitch


class Forecasts(NamedTuple):
    """Of K final positions, each (K, n)."""

    errors: Array
    spreads: Array  # σ, the sensors' noise included
    urdf_errors: Array

    @classmethod
    def join(cls, parts: Sequence["Forecasts"], n: int) -> "Forecasts":
        return cls(*map(np.vstack, zip(np.zeros((3, 0, n)), *parts, strict=True)))

    @property
    def held(self) -> Array:
        """(K, n) whether the 2σ band held."""
        return np.abs(self.errors) < 2.0 * self.spreads


def rms(values: Array, axis: int | None = None) -> Array:
    return np.sqrt(np.mean(np.square(values), axis=axis))


def forecast(
    controller: Controller, bare: Controller, recording: Recording, most: int = 400
) -> Forecasts:
    """From at most `most` starts, with the delay and sensor noise that `controller` has found."""
    robot, n, rate = controller.robot, len(controller.joints), controller.settings.rate
    status, steps = controller.status, max(round(AHEAD_S * rate), 1)
    knots_s = np.arange(steps + 1) / rate
    stretches = [_Stretch(robot, recording, rows) for rows in _unbroken(robot, recording)]
    starts = [(stretch, t) for stretch in stretches for t in stretch.starts()]
    results = []
    for k in np.linspace(0, len(starts) - 1, min(most, len(starts))).astype(int):
        stretch, t = starts[k]
        q, v, std = stretch.state(t, status.noise_std)
        efforts = stretch.mean_efforts(t + knots_s - status.delay_s)
        outcome, _, outcome_std = stretch.state(t + knots_s[-1], status.noise_std)
        learned, urdf = controller.predict(q, v, efforts, std), bare.predict(q, v, efforts)
        spread = np.sqrt(learned.cov[-1].diagonal() + outcome_std**2)[:n]
        errors = (np.nan_to_num(p.mean[-1, :n] - outcome, nan=1e3) for p in (learned, urdf))
        error, urdf_error = (np.clip(error, -1e3, 1e3) for error in errors)
        results.append((error, spread, urdf_error))
    return Forecasts(*np.reshape(results, (-1, 3, n)).swapaxes(0, 1))


def _unbroken(robot: Robot, recording: Recording) -> Iterator[Array]:
    """The rows of each stretch that has no gap, no glitch, and no joint at a limit."""
    rows = np.flatnonzero(np.diff(recording.times, prepend=-np.inf))
    steps, q = np.diff(recording.times[rows]), recording.q[rows]
    jumps = np.abs(robot.difference(q[1:], q[:-1])).max(axis=1)
    margin = 0.5 * robot.margin
    inside = (q > robot.min_position + margin) & (q < robot.max_position - margin)
    free = np.asarray(inside.all(axis=1))
    sound = (steps > 0) & (steps <= MAX_GAP_S) & (jumps < _MAX_JUMP + _MAX_SPEED * steps)
    for part in np.split(rows, 1 + np.flatnonzero(~(sound & free[1:] & free[:-1]))):
        if len(part) > 5 and recording.times[part[-1]] - recording.times[part[0]] > _TAIL_S:
            yield part


class _Stretch:
    def __init__(self, robot: Robot, recording: Recording, rows: Array) -> None:
        self._times = recording.times[rows] - recording.times[rows[0]]
        self._q, self._v = recording.q[rows], recording.v[rows]
        self._efforts = recording.efforts[rows]
        self._q[:, robot.wraps] = np.unwrap(self._q[:, robot.wraps], axis=0)
        self._dt = self._times[-1] / (len(rows) - 1)
        self._smooths = round(_SMOOTHING_S / self._dt) >= 2
        self._reach = max(round(_SMOOTHING_S / self._dt), 2)  # samples to either side
        self._offsets = self._dt * np.arange(-self._reach, self._reach + 1)
        # Position and velocity of the cubic through those samples (Savitzky and Golay).
        cubic = np.linalg.pinv(np.vander(self._offsets / self._dt, 4, increasing=True))
        self._weights = cubic[:2] / [[1.0], [self._dt]]

    def starts(self) -> Array:
        stride = max(round(_STRIDE_S / self._dt), 1)
        tail = max(round(_TAIL_S / self._dt), round(AHEAD_S / self._dt) + self._reach)
        rows = np.arange(max(stride, self._reach), len(self._times) - tail, stride)
        return self._dt * rows if self._smooths else self._times[rows]

    def state(self, t: float, noise_std: Array) -> tuple[Array, Array, Array]:
        """q, v and their σ (2n,) at t. Slow sensors are taken as they are: smoothing would blur."""
        near, n = self._rows(t + self._offsets), self._q.shape[1]
        times = self._times[near]
        around = np.transpose([np.interp(t + self._offsets, times, q) for q in self._q[near].T])
        q, v = self._weights @ around
        std = np.outer(np.linalg.norm(self._weights, axis=1), noise_std[:n]).ravel()
        if self._smooths:
            return q, v, std
        reported = np.array([np.interp(t, times, v) for v in self._v[near].T])
        lacking = np.isnan(reported)
        std = np.append(noise_std[:n], np.where(lacking, std[n:], noise_std[n:]))
        return around[self._reach], np.where(lacking, v, reported), std

    def mean_efforts(self, knots: Array) -> Array:
        """(knots - 1, m). The first effort counts as in force before the stretch began."""
        near = self._rows(knots)
        times = np.append(min(knots[0], 0.0) - 1.0, self._times[near])
        held = np.vstack([self._efforts[near][:1], self._efforts[near]])
        return np.transpose([np.diff(impulses(times, u, knots)) / np.diff(knots) for u in held.T])

    def _rows(self, times: Array) -> slice:
        first, last = np.searchsorted(self._times, times[[0, -1]])
        return slice(max(first - 1, 0), last + 1)
