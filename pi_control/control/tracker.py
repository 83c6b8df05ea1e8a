"""The way of a sample: past the checks, into the state estimate, and on to the learner."""

import math
from collections import Counter, deque

import numpy as np

from pi_control.control.limits import position_margin
from pi_control.dynamics.delay import DelayEstimator
from pi_control.dynamics.effort_log import EffortLog
from pi_control.dynamics.estimator import StateEstimator
from pi_control.dynamics.learner import Learner
from pi_control.dynamics.model import LearnedModel
from pi_control.dynamics.rollout import Start
from pi_control.dynamics.windows import Window, Windows
from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.linalg import wrap_angle

MAX_GAP_S = 0.25  # nothing is learned or predicted across a longer silence
_MIN_INTERVAL_S = 1e-5
_MAX_SPEED = 1e3  # a faster reading is garbage, and counts as missing
_MAX_WAITING = 10  # windows; more are learned without waiting for a step


class Tracker:
    def __init__(self, model: LearnedModel, learner: Learner, delay_s: float | None) -> None:
        """`delay_s` is the time that a command takes to act; None estimates it."""
        self._model, self._learner, robot = model, learner, model.robot
        self.efforts = EffortLog(model.m)
        self.delay = DelayEstimator(robot.max_effort, delay_s)
        self.estimator = StateEstimator(model)
        self._windows = Windows(model, self.efforts, self.delay)
        self._waiting: deque[Window] = deque()
        # At a stop, or at a simulator's speed clamp, forces act that the model must not learn.
        margin = 0.5 * position_margin(robot)
        self._bounds = np.array(
            [robot.min_position + margin, robot.max_position - margin, robot.max_velocity]
        )
        self.time = math.nan  # of the last sample
        self.measured = np.zeros(2 * model.n)  # that sample, unwrapped
        self.restarts = 0  # counts the jumps in time or state
        self.unused: Counter[str] = Counter()  # samples that taught nothing, by reason

    def reset(self, effort: Array) -> None:
        """Allow a jump in state and time, with `effort` in force."""
        self.time = math.nan
        self.efforts.restart(effort)

    def add(self, t: float, sample: Array, applied: Array | None) -> bool:
        """Take (q, v), which becomes ours; v may be NaN. Returns whether it was believed."""
        _drop_garbage(sample)
        dt, model, estimator = t - self.time, self._model, self.estimator
        if -MAX_GAP_S <= dt < _MIN_INTERVAL_S:
            self.unused["out of order"] += dt < 0.0
            return False
        if not 0.0 < dt <= MAX_GAP_S:
            self._restart(t, sample)
            return True
        scale, noise = model.prior.acceleration_scale, estimator.noise.std
        if not _unwrap(sample, estimator.state, dt, model.robot.wraps, scale, noise):
            self.unused["impossible jump"] += 1
            return False
        effort = self.in_force(self.time, t) if applied is None else applied
        estimator.update(sample, effort, dt, self._learner.error_variance)
        self.time, self.measured = t, sample
        if _at_limit(sample, self._bounds):
            self.discard("at a limit")
        elif window := self._windows.add(t, sample, effort, dt, noise):
            self._waiting.append(window)
            if len(self._waiting) > _MAX_WAITING:
                self.learn()
        return True

    def discard(self, reason: str) -> None:
        """Learn nothing from the last sample, nor from a window that holds it."""
        self.unused[reason] += 1
        self._windows.restart()

    def learn(self) -> None:
        while self._waiting:
            self._learner.add(self._waiting.popleft())

    def in_force(self, begin: float, end: float) -> Array:
        """The mean effort (m,) that acts on the rig over a span."""
        return self.efforts.mean(begin - self.delay.delay_s, end - self.delay.delay_s)

    def start(self, t: float) -> Start:
        """The belief for the moment at which a command sent at t begins to act."""
        until = min(t, self.time + MAX_GAP_S) + self.delay.delay_s
        return self.estimator.look_ahead(self.time, until, self.in_force, self.efforts.last)

    def _restart(self, t: float, sample: Array) -> None:
        n = self._model.n
        if t < self.time:
            self.efforts.restart(self.efforts.last)
        sample[:n] = self._model.robot.difference(sample[:n], np.zeros(n))
        self.estimator.restart(sample, self._learner.error_variance)
        self._windows.restart()
        self._windows.add(t, sample, self.efforts.last, 0.0, self.estimator.noise.std)
        self.time, self.measured = t, sample
        self.restarts += 1


@kernel
def _drop_garbage(sample: Array) -> None:
    for i in range(len(sample) // 2, len(sample)):
        if abs(sample[i]) > _MAX_SPEED:
            sample[i] = math.nan


@kernel
def _unwrap(
    sample: Array, state: Array, dt: float, wraps: Array, acceleration_scale: Array, noise: Array
) -> bool:
    """Put angles on the turn nearest to `state`. Returns whether the rig can have got there."""
    n, possible = len(wraps), True
    for j in range(n):
        step = wrap_angle(sample[j] - state[j]) if wraps[j] else sample[j] - state[j]
        sample[j] = state[j] + step
        # A collision can stop or reverse a joint, so the whole of its speed counts.
        speed = max(abs(state[n + j]), 0.0 if math.isnan(sample[n + j]) else abs(sample[n + j]))
        reach = 0.08 + 8.0 * noise[j] + 2.0 * speed * dt + 4.0 * acceleration_scale[j] * dt * dt
        kick = 10.0 + 2.0 * abs(state[n + j]) + 20.0 * acceleration_scale[j] * dt
        possible = possible and abs(step) <= reach and speed <= kick
    return possible


@kernel
def _at_limit(sample: Array, bounds: Array) -> bool:
    n, at_limit = bounds.shape[1], False
    for j in range(n):
        clamped = abs(abs(sample[n + j]) / bounds[2, j] - 1.0) < 0.005
        at_limit = at_limit or clamped or not bounds[0, j] <= sample[j] <= bounds[1, j]
    return at_limit
