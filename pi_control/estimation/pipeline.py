"""The planner's estimate of the state, from the samples that were believed."""

import math
from collections import Counter

import numpy as np

from pi_control.dynamics.model import LearnedModel
from pi_control.dynamics.rollout import Start
from pi_control.estimation.delay import DelayEstimator
from pi_control.estimation.effort_log import EffortLog
from pi_control.estimation.sensor_check import MAX_GAP_S
from pi_control.estimation.state_filter import StateFilter
from pi_control.numerics.compiled import Array


class EstimationPipeline:
    def __init__(self, model: LearnedModel, efforts: EffortLog, delay_s: float | None) -> None:
        """`delay_s` is the time that a command takes to act; None estimates it."""
        self.efforts, self.filter = efforts, StateFilter(model)
        self.delay = DelayEstimator(model.robot.max_effort, delay_s)
        self.time = math.nan  # of the last sample
        self.measured = np.zeros(2 * model.n)  # that sample, unwrapped
        self.dt, self.effort = 0.0, efforts.last  # that led to it; 0 after a restart
        self.restarts = 0  # counts the jumps in time or state
        self.unused: Counter[str] = Counter()  # samples that taught nothing, by reason

    def add(
        self, t: float, sample: Array, dt: float, applied: Array | None, error_variance: Array
    ) -> None:
        """Take (q, v), which becomes ours, `dt` after the last; 0 begins anew. v may be NaN.

        `error_variance` (n,) is that of the model's torque.
        """
        if dt:
            self.effort = self.in_force(self.time, t) if applied is None else applied
            self.filter.update(sample, self.effort, dt, error_variance)
        else:
            if t < self.time:
                self.efforts.restart(self.efforts.last)
            self.filter.restart(sample, error_variance)
            self.effort, self.restarts = self.efforts.last, self.restarts + 1
        self.time, self.measured, self.dt = t, sample, dt

    def restart_from(self, v: Array, error_variance: Array) -> None:
        """The model was replaced: begin again at the last sample, with v where it has none."""
        known = np.where(np.isnan(self.measured), np.tile(v, 2), self.measured)
        self.filter.restart(known, error_variance)

    def in_force(self, begin: float, end: float) -> Array:
        """The mean effort (m,) that acts on the rig over a span."""
        return self.efforts.mean(begin - self.delay.delay_s, end - self.delay.delay_s)

    def start(self, t: float) -> Start:
        """The belief for the moment at which a command sent at t begins to act."""
        until = min(t, self.time + MAX_GAP_S) + self.delay.delay_s
        return self.filter.look_ahead(self.time, until, self.in_force, self.efforts.last)
