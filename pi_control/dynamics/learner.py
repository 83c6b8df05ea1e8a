"""Deciding what the model learns from each window, and when it is refitted."""

import logging
from concurrent.futures import Executor

import numpy as np

from pi_control.dynamics.model import LearnedModel
from pi_control.dynamics.refit import Candidate, Scored, log_density
from pi_control.dynamics.windows import Window
from pi_control.gp.memory import Memory
from pi_control.gp.posterior import Observation, predict, update
from pi_control.numerics.compiled import Array

_LOG = logging.getLogger("pi_control")
_MEMORY_ROWS = 600
_FIRST_REFIT = 12  # windows; the wait doubles from there
_HELD_OUT = 10  # the newest windows, on which a refit must prove itself
_MAX_FRESH = 2000  # a refit that takes more windows than this is given up
_MIN_INFORMATION = 0.02  # model variance over noise variance, below which a window is old news
_MAX_ERROR = 4.0  # standard deviations; a larger error pulls no harder


class Learner:
    def __init__(self, model: LearnedModel, executor: Executor | None, refit_period: int) -> None:
        """With an `executor`, refits run there and never block."""
        self._model, self._executor, self._refit_period = model, executor, refit_period
        self.guess = guess = model.prior.guess
        self.memory = Memory(_MEMORY_ROWS, guess.length_scales, model.n, len(guess.weight_mean))
        self.enabled = True
        self.windows_seen = self.refits_installed = self.refits_rejected = 0
        self.error_variance = (0.1 * model.prior.torque_scale) ** 2  # (n,) of the model's torque
        self.prediction_error = np.zeros(model.n)  # (n,) recent RMS, in the model's torque
        self.surprise = 0.0  # the last error over its predicted spread
        self._excess_error = np.zeros(model.n)  # recent squared error, less the sensors' part
        self._misfit = 1.0
        self._fresh: list[Scored] = []
        self._candidate: Candidate | None = None
        self._next_refit = _FIRST_REFIT

    def add(self, window: Window) -> None:
        model, posterior = self._model, self._model.posterior
        mean, model_variance = predict(posterior, window.inputs, window.features)
        error = window.targets - mean
        observation, sensor_variance = self._denoised(window, error, model_variance)
        noise_variance = observation.noise_variance + posterior.noise_variance
        variance = model_variance + noise_variance
        squared = error**2 / variance
        self.surprise = float(np.sqrt(squared.max()))
        self._misfit += 0.1 * (min(float(squared.mean()), 10.0) - self._misfit)
        self.prediction_error = np.sqrt(0.9 * self.prediction_error**2 + 0.1 * error**2)
        self._excess_error += 0.3 * (error**2 - sensor_variance - self._excess_error)
        self.error_variance = np.maximum(self._excess_error, variance - sensor_variance)
        if not self.enabled:
            return

        # Sitting still yields noise alone. Learning it for ever would drag the weights away.
        informative = (model_variance > _MIN_INFORMATION * noise_variance).any()
        learned = bool(informative or self._misfit > 2.0)
        observation.noise_variance[:] += variance * np.maximum(squared / _MAX_ERROR**2 - 1, 0)
        variance = model_variance + observation.noise_variance + posterior.noise_variance
        self._fresh.append(Scored(observation, log_density(error, variance), learned))
        if learned:
            update(posterior, observation)
            model.install(posterior)
        self.windows_seen += 1
        if self._candidate is None:
            self._remember(keep=min(_HELD_OUT, self.windows_seen // 3))
            if self.windows_seen >= self._next_refit:
                self._begin_refit(self._executor)
        self._judge(max_rows=_HELD_OUT)

    def refit(self) -> None:
        """Refit now, in this process."""
        self._candidate = None
        self._begin_refit(None)
        self._judge(max_rows=len(self._fresh))

    def _denoised(
        self, window: Window, error: Array, model_variance: Array
    ) -> tuple[Observation, Array]:
        """The window as an observation, and the variance (n,) that the sensors give it.

        Noise in a regressor shrinks the learned masses toward zero. So the regressor is taken at
        the most probable true acceleration, given the model (a Gauss-Helmert step).
        """
        model, posterior, basis = self._model, self._model.posterior, self._model.prior.basis
        n, rigid = model.n, len(basis.rigid_columns)
        mass = model.body.mass_matrix(window.q) if basis.knows_inertia else np.eye(n)
        weighted = mass * window.acceleration_variance
        sensor_covariance = weighted @ mass
        friction_root = posterior.weight_root[rigid : rigid + n]
        friction_squared = posterior.weights[rigid : rigid + n] ** 2 + (friction_root**2).sum(1)
        sticking_variance = friction_squared * window.sticking**2
        if basis.knows_drift:
            others = np.diag(model_variance + posterior.noise_variance + sticking_variance)
            correction = weighted.T @ np.linalg.solve(sensor_covariance + others, error)
            change = model.body.inertial_regressor(window.q, correction)[:, basis.rigid_columns]
            window.features[:, :rigid] += change
            window.targets[:] += change @ posterior.weights[:rigid]
        sensor_variance = np.diag(sensor_covariance)
        noise_variance = sensor_variance + sticking_variance
        observation = Observation(window.inputs, window.features, window.targets, noise_variance)
        return observation, sensor_variance

    def _remember(self, keep: int) -> None:
        """Move the fresh windows into memory; a few at a time, as a refit leaves many."""
        for _ in range(min(len(self._fresh) - keep, _HELD_OUT)):
            observation, _, learned = self._fresh.pop(0)
            if learned:
                self.memory.add(observation)

    def _begin_refit(self, executor: Executor | None) -> None:
        self._next_refit = self.windows_seen + min(self.windows_seen, self._refit_period)
        if self.memory.count:
            model, rows = self._model, self.memory.snapshot()
            relevance = model.prior.relevance
            self._candidate = Candidate(executor, self.guess, rows, relevance, model.max_points)

    def _judge(self, max_rows: int) -> None:
        if self._candidate is None:
            return
        try:
            better = self._candidate.verdict(self._fresh, max_rows)
        except Exception as error:  # whatever befell the fit or its process, control goes on
            _LOG.warning("A refit failed, so the model stays as it is: %r", error)
            better = False
        if better is None and len(self._fresh) < _MAX_FRESH:
            return
        if better:
            self._model.install(self._candidate.result.result())
        self.refits_installed += bool(better)
        self.refits_rejected += not better
        self._candidate = None
