"""A window, weighed against the model: its noise, its surprise, and what to learn from it."""

from typing import NamedTuple

import numpy as np

from pi_control.dynamics.model import LearnedModel
from pi_control.dynamics.windows import Window
from pi_control.gp.posterior import Observation, Posterior, predict
from pi_control.numerics.compiled import Array

_SMALL_ERROR = 0.25  # of the acceleration
_PASSIVE_SHIFT = 3.0  # standard deviations of the noise
_MAX_ERROR = 5.0  # standard deviations: an outlier counts against a model no more than this


class Score(NamedTuple):
    """An observation against a posterior. All arrays are (n,)."""

    error: Array
    model_variance: Array
    variance: Array  # with the noise

    @property
    def surprise(self) -> float:
        """The largest error, in standard deviations."""
        return float(np.max(self.error**2 / self.variance)) ** 0.5

    @property
    def log_density(self) -> float:
        squared = np.minimum(self.error**2 / self.variance, _MAX_ERROR**2)
        return -0.5 * float(np.sum(squared + np.log(self.variance)))


def score(posterior: Posterior, row: Observation) -> Score:
    mean, model_variance = predict(posterior, row.inputs, row.features)
    variance = model_variance + row.noise_variance + posterior.noise_variance
    return Score(row.targets - mean, model_variance, variance)


def observe(model: LearnedModel, window: Window) -> tuple[Observation, Score, Array]:
    """The observation, its score, and the variance (n,) that the sensors alone give it.

    Noise in a regressor shrinks the learned masses toward zero. So the regressor is taken at the
    most probable true acceleration, given the model (a Gauss-Helmert step).
    """
    posterior, basis = model.posterior, model.prior.basis
    n, rigid = model.n, len(basis.rigid_columns)
    mass = model.body.mass_matrix(window.q) if basis.knows_inertia else np.eye(n)
    sensor_covariance = (mass * window.acceleration_variance) @ mass
    sensor_variance = sensor_covariance.diagonal()
    friction_root = posterior.weight_root[rigid : rigid + n]
    friction_squared = posterior.weights[rigid : rigid + n] ** 2 + (friction_root**2).sum(axis=1)
    noise = sensor_variance + friction_squared * window.sticking**2 + window.timing_error**2
    row = Observation(window.inputs, window.features, window.targets, noise)
    result = score(posterior, row)
    if basis.knows_drift:
        total = sensor_covariance + np.diag(result.variance - sensor_variance)
        correction = (mass * window.acceleration_variance).T @ np.linalg.solve(total, result.error)
        if not model.passive:
            # What the form of the model misses acts as noise too, as long as it is small.
            bound = _SMALL_ERROR * window.briskness
            missed = np.linalg.solve(mass, result.error) - correction
            share = min(2.0 * np.linalg.norm(bound) / (np.linalg.norm(missed) + 1e-12), 1.0)
            correction += share**2 * np.clip(missed, -bound, bound)
        remaining = result.error - mass @ correction
        change = model.body.inertial_regressor(window.q, correction)
        for j in model.passive:
            # Zero mass solves a passive joint's equation, and noise pulls that way. Moving a
            # little of the error into the acceleration makes it pull toward the present mass.
            bound = _PASSIVE_SHIFT * np.sqrt(result.variance[j] - result.model_variance[j])
            shift = np.clip(remaining[j], -bound, bound)
            change[j] += model.body.inertial_regressor(window.q, np.eye(n)[j] * shift / mass[j, j])[
                j
            ]
            noise[j] += shift**2
        change = change[:, basis.rigid_columns]
        features = window.features.copy()
        features[:, :rigid] += change
        targets = window.targets + change @ posterior.weights[:rigid]
        row = Observation(window.inputs, features, targets, noise)
    return row, result, sensor_variance
