"""Random effort for as long as the model knows too little to plan with."""

import math

import numpy as np

from pi_control.dynamics.model import LearnedModel
from pi_control.numerics.compiled import Array

# Ignorance is the model's spread of acceleration under a test effort, over what full effort gives.
_ENOUGH, _TOO_LITTLE = 0.2, 0.35
_MAX_ACCELERATION = 20.0  # rad/s² or m/s²
_HOLD_S = 0.06, 0.16
_REVIEW_S = 0.2  # how often a model that knew enough is asked again


class Excitation:
    def __init__(self, model: LearnedModel, rng: np.random.Generator) -> None:
        self._model, self._rng = model, rng
        self.reset()

    def reset(self) -> None:
        self._signs = self._rng.choice([-1.0, 1.0], self._model.m)
        self._switch_at = np.full(self._model.m, -math.inf)
        self._review_at = -math.inf

    def effort(self, t: float, state: Array, share: float, dt: float) -> Array:
        """(m,) a random square wave of up to `share` of full effort, if one is needed."""
        if t < self._review_at or share == 0.0:
            return np.zeros(self._model.m)
        model, full = self._model, self._model.robot.max_effort
        # Shaped by the inertia: equal efforts would fling the light links.
        effort = model.apparent_inertia(state[model.layout.q]) @ (_MAX_ACCELERATION * self._signs)
        effort /= max(np.max(np.abs(effort) / full), 1.0)
        effort_there = model.holding_effort(state[model.layout.q]) + effort
        step = model.local(state, effort_there, np.zeros(model.n), dt, with_errors=True)
        variance = np.diag(step.white) + (step.persistent**2).sum(axis=1)
        ignorance = float(np.max(np.sqrt(variance) / model.prior.acceleration_scale))
        if not ignorance > _ENOUGH:
            self._review_at = t + _REVIEW_S
            return np.zeros(self._model.m)
        due = t >= self._switch_at
        self._signs[due] *= -1.0
        self._switch_at[due] = t + self._rng.uniform(*_HOLD_S, np.count_nonzero(due))
        need = min((ignorance - _ENOUGH) / (_TOO_LITTLE - _ENOUGH), 1.0)
        return need * share * effort
