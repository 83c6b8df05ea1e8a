"""Calming a loop that rings.

Gains grow with the learned inertia. Where that is over twice the truth, the speed swings at every
step, too fast for the learner's windows to see. A lag on the effort ends that, and leaves motion
from which the inertia can be learned. It fades again.
"""

import math

import numpy as np

from pi_control.dynamics.model import LearnedModel
from pi_control.estimation.pipeline import EstimationPipeline
from pi_control.numerics.compiled import Array, kernel

_LEAST_SWING, _NOISE_SIGMAS = 0.15, 3.0  # rad/s or m/s in one step; or that much noise
_REVERSALS = 2
_TOO_HEAVY = 1.2  # the effort that the model needs for a swing, over the effort that was sent
_CONVINCING = 1.0  # rad/s or m/s: the sum of such swings in a row; friction can fake a small one
_LAG_STEPS, _MOST_LAG_STEPS = 2.0, 6.0
_FADING_S = 1.5


class Ringing:
    def __init__(self, model: LearnedModel, pipeline: EstimationPipeline) -> None:
        self._model, self._pipeline = model, pipeline
        # The speed, its change, the change of that, and its reversals in a row.
        self._last = np.full((4, model.n), np.nan)
        self.lag_s = self._evidence = 0.0

    def watch(self, dt: float) -> Array | None:
        """Call once a step. Returns the joints (n,) bool that ring, if any do."""
        model, pipeline = self._model, self._pipeline
        if model.m < model.n:
            return None  # a lag would topple a passive joint
        self.lag_s *= math.exp(-dt / _FADING_S) * (self.lag_s > 0.1 * dt)
        estimate = pipeline.filter
        reversals = _count_reversals(self._last, estimate.v, estimate.noise.std[model.layout.v])
        if reversals < _REVERSALS or not self._too_heavy(dt):
            self._evidence = 0.0
            return None
        self._evidence += np.abs(self._last[2, self._last[3] >= _REVERSALS]).max()
        if self._evidence < _CONVINCING:
            return None
        self.lag_s = min(self.lag_s + _LAG_STEPS * dt, _MOST_LAG_STEPS * dt)
        return self._last[3] > 0.0

    def calm(self, effort: Array, t: float, dt: float) -> Array:
        """Draw `effort` toward the mean of the last two steps, in which a swing cancels."""
        if not self.lag_s:
            return effort
        usual = self._pipeline.efforts.mean(t - 2 * dt, t)
        return effort + (usual - effort) * math.exp(-dt / self.lag_s)

    def _too_heavy(self, dt: float) -> bool:
        """Whether the last swing took more work, by the model's inertia, than the motors did."""
        model, pipeline, swing = self._model, self._pipeline, self._last[2] / dt
        spans = pipeline.time - dt * np.arange(3)
        last, before = map(pipeline.in_force, spans[1:], spans)
        done = np.abs(swing[model.robot.actuated]) @ np.abs(last - before)
        mass = model.mass_matrix(pipeline.filter.q)
        return bool(swing @ mass @ swing > _TOO_HEAVY * done)


@kernel
def _count_reversals(last: Array, v: Array, noise_std: Array) -> float:
    for j in range(len(v)):
        change, least = v[j] - last[0, j], max(_LEAST_SWING, _NOISE_SIGMAS * noise_std[j])
        reverses = change * last[1, j] < 0.0 and min(abs(change), abs(last[1, j])) > least
        last[0, j], last[1, j], last[2, j] = v[j], change, change - last[1, j]
        last[3, j] = last[3, j] + 1.0 if reverses else 0.0
    return max(last[3])
