"""The way of a sample: past the checks, and into the state estimate."""

import math
from collections import Counter

import numpy as np

from pi_control.dynamics.model import LearnedModel
from pi_control.dynamics.rollout import Start
from pi_control.estimation.delay import DelayEstimator
from pi_control.estimation.effort_log import EffortLog
from pi_control.estimation.state_filter import StateFilter
from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.linalg import split, wrap_angle

MAX_GAP_S = 0.25  # nothing is learned or predicted across a longer silence
_MIN_INTERVAL_S = 1e-5
_MAX_SPEED = 1e3  # a faster reading is garbage, and counts as missing


class EstimationPipeline:
    def __init__(self, model: LearnedModel, delay_s: float | None) -> None:
        """`delay_s` is the time that a command takes to act; None estimates it."""
        self._model = model
        self.efforts = EffortLog(model.m)
        self.delay = DelayEstimator(model.robot.max_effort, delay_s)
        self.filter = StateFilter(model)
        self.time = math.nan  # of the last sample
        self.measured = np.zeros(2 * model.n)  # that sample, unwrapped
        self.dt, self.effort = 0.0, self.efforts.last  # that led to it; 0 after a restart
        self.restarts = 0  # counts the jumps in time or state
        self.unused: Counter[str] = Counter()  # samples that taught nothing, by reason

    def reset(self, effort: Array) -> None:
        """Allow a jump in state and time, with `effort` in force."""
        self.time = math.nan
        self.efforts.restart(effort)

    def add(self, t: float, sample: Array, applied: Array | None, error_variance: Array) -> bool:
        """Take (q, v), which becomes ours; v may be NaN. Returns whether it was believed.

        `error_variance` (n,) is that of the model's torque.
        """
        _drop_garbage(sample)
        dt, model, estimate = t - self.time, self._model, self.filter
        if -MAX_GAP_S <= dt < _MIN_INTERVAL_S:
            self.unused["out of order"] += dt < 0.0
            return False
        if not 0.0 < dt <= MAX_GAP_S:
            self._restart(t, sample, error_variance)
            return True
        scale, noise = model.prior.acceleration_scale, estimate.noise.std
        if not _unwrap(sample, estimate.state, dt, model.robot.wraps, scale, noise):
            self.unused["impossible jump"] += 1
            return False
        effort = self.in_force(self.time, t) if applied is None else applied
        estimate.update(sample, effort, dt, error_variance)
        self.time, self.measured, self.dt, self.effort = t, sample, dt, effort
        return True

    def in_force(self, begin: float, end: float) -> Array:
        """The mean effort (m,) that acts on the rig over a span."""
        return self.efforts.mean(begin - self.delay.delay_s, end - self.delay.delay_s)

    def start(self, t: float) -> Start:
        """The belief for the moment at which a command sent at t begins to act."""
        until = min(t, self.time + MAX_GAP_S) + self.delay.delay_s
        return self.filter.look_ahead(self.time, until, self.in_force, self.efforts.last)

    def _restart(self, t: float, sample: Array, error_variance: Array) -> None:
        q = self._model.layout.q
        if t < self.time:
            self.efforts.restart(self.efforts.last)
        sample[q] = self._model.robot.difference(sample[q], np.zeros(self._model.n))
        self.filter.restart(sample, error_variance)
        self.time, self.measured, self.dt, self.effort = t, sample, 0.0, self.efforts.last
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
    (q, v, _), (last_q, last_v, _) = split(sample, n), split(state, n)
    for j in range(n):
        step = wrap_angle(q[j] - last_q[j]) if wraps[j] else q[j] - last_q[j]
        q[j] = last_q[j] + step
        # A collision can stop or reverse a joint, so the whole of its speed counts.
        speed = max(abs(last_v[j]), 0.0 if math.isnan(v[j]) else abs(v[j]))
        reach = 0.08 + 8.0 * noise[j] + 2.0 * speed * dt + 4.0 * acceleration_scale[j] * dt * dt
        kick = 10.0 + 2.0 * abs(last_v[j]) + 20.0 * acceleration_scale[j] * dt
        possible = possible and abs(step) <= reach and speed <= kick
    return possible
