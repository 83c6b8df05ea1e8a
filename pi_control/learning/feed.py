"""From the samples that were believed to the windows that the learner gets."""

from collections import deque

import numpy as np

from pi_control.dynamics.model import LearnedModel
from pi_control.estimation.pipeline import EstimationPipeline
from pi_control.learning.learner import Learner
from pi_control.learning.windows import Window, Windows
from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.linalg import split

_MAX_WAITING = 10  # windows; more are learned without waiting for a step


class TrainingFeed:
    def __init__(self, model: LearnedModel, pipeline: EstimationPipeline, learner: Learner) -> None:
        self._pipeline, self._learner, robot = pipeline, learner, model.robot
        self._windows = Windows(model, pipeline.efforts, pipeline.delay)
        self._waiting: deque[Window] = deque()
        # At a stop, or at a simulator's speed clamp, forces act that the model must not learn.
        low, high = robot.min_position + 0.5 * robot.margin, robot.max_position - 0.5 * robot.margin
        self._bounds = np.array([low, high, robot.max_velocity])

    def take(self, unlearnable: str = "") -> None:
        """The pipeline's latest sample, unless there is a reason to learn nothing from it."""
        p = self._pipeline
        if not p.dt:
            self._windows.restart()
        if p.dt and (unlearnable or _at_limit(p.measured, self._bounds)):
            p.unused[unlearnable or "at a limit"] += 1
            self._windows.restart()
        elif window := self._windows.add(p.time, p.measured, p.effort, p.dt, p.filter.noise.std):
            self._waiting.append(window)
            if len(self._waiting) > _MAX_WAITING:
                self.learn()

    def drop(self) -> None:
        """Learn nothing from the samples so far."""
        self._waiting.clear()
        self._windows.restart()

    def learn(self) -> None:
        while self._waiting:
            self._learner.add(self._waiting.popleft())


@kernel
def _at_limit(sample: Array, bounds: Array) -> bool:
    (q, v, _), at_limit = split(sample, bounds.shape[1]), False
    for j in range(len(q)):
        clamped = abs(abs(v[j]) / bounds[2, j] - 1.0) < 0.005
        at_limit = at_limit or clamped or not bounds[0, j] <= q[j] <= bounds[1, j]
    return at_limit
