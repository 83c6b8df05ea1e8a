"""The way of a sample: into the state estimate, and on to the learner."""

import math

import numpy as np

from pi_control.control.effort_log import EffortLog
from pi_control.control.limits import position_margin
from pi_control.dynamics.estimator import StateEstimator
from pi_control.dynamics.learner import Learner
from pi_control.dynamics.model import LearnedModel
from pi_control.dynamics.rollout import Start
from pi_control.dynamics.windows import Windows
from pi_control.numerics.compiled import Array

MAX_GAP_S = 0.25  # nothing is learned or predicted across a longer silence
_MIN_INTERVAL_S = 1e-5


class Tracker:
    def __init__(self, model: LearnedModel, learner: Learner) -> None:
        self._model, self._learner, robot = model, learner, model.robot
        self.estimator, self._windows = StateEstimator(model), Windows(model)
        self.efforts = EffortLog(np.zeros(model.m))
        # At a stop, or at a simulator's speed clamp, forces act that the model must not learn.
        margin = 0.25 * position_margin(robot)
        self._low = np.append(robot.min_position + margin, -0.995 * robot.max_velocity)
        self._high = np.append(robot.max_position - margin, 0.995 * robot.max_velocity)
        self.time = math.nan  # of the last sample
        self.measured = np.zeros(2 * model.n)  # that sample, unwrapped

    def reset(self, effort: Array) -> None:
        """Allow a jump in state and time, with `effort` in force."""
        self.time = math.nan
        self.efforts = EffortLog(effort)

    def add(self, t: float, q: Array, v: Array) -> bool:
        """Take a sample; v may be NaN. Returns whether it continues the motion before it."""
        dt, learner, estimator = t - self.time, self._learner, self.estimator
        if abs(dt) < _MIN_INTERVAL_S:
            return True
        if dt < 0.0:
            self.efforts = EffortLog(self.efforts.last)
        continues = 0.0 < dt <= MAX_GAP_S
        last_q = self.measured[: len(q)] if continues else np.zeros(len(q))
        self.measured = np.concatenate([last_q + self._model.robot.difference(q, last_q), v])
        if continues:
            effort = self.efforts.mean(self.time, t)
            estimator.update(self.measured, effort, dt, learner.error_variance)
        else:
            estimator.restart(self.measured, learner.error_variance)
        self.time = t
        if not continues or ((self.measured < self._low) | (self.measured > self._high)).any():
            self._windows.restart()
        elif window := self._windows.add(self.measured, effort, dt, estimator.noise.std):
            learner.add(window)
        return continues

    def start(self, t: float) -> Start:
        """The belief at t, which is no earlier than the last sample."""
        ahead_s = min(t - self.time, MAX_GAP_S)
        return self.estimator.start(self.efforts.mean(self.time, t), self.efforts.last, ahead_s)
