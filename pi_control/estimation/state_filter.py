"""The state behind noisy sensors: an extended Kalman filter on the learned model.

Its state is (q, v, the disturbance torque that the model misses). It measures the sensors' noise
itself, so users set none.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pi_control.dynamics.belief import advance_covariance, integrate
from pi_control.dynamics.model import LearnedModel
from pi_control.dynamics.rollout import DISTURBANCE_LIFETIME_S, Start
from pi_control.dynamics.transition import Transition
from pi_control.estimation.sensor_noise import SensorNoise
from pi_control.numerics.compiled import Array, kernel, zeros
from pi_control.numerics.linalg import add_scaled, block_product, copy_vector
from pi_control.numerics.structs import Struct

_MAX_STEP_S = 0.025
_ERROR_LIFETIME_S = 0.02  # of the part of the model's error that is taken as white
_DISTURBANCE_MEMORY_S = (
    3.0  # long, so that the disturbance can grow until a stuck joint breaks away
)
_MAX_INNOVATION = 3.0  # in standard deviations: beyond it, the prediction is at fault


@dataclass(frozen=True)
class _Filter(Struct):
    mean: Array  # (3n,)
    covariance: Array  # (3n, 3n)
    jacobian: Array  # (n, 3n) scratch
    rows: Array  # (n, 3n) scratch
    noise: Array  # (n, n) scratch
    expected_change: Array  # (n,) of the velocity, since the last sample


class StateFilter:
    def __init__(self, model: LearnedModel) -> None:
        self._model, n = model, model.n
        shapes = 3 * n, (3 * n, 3 * n), (n, 3 * n), (n, 3 * n), (n, n), n
        self._filter = _Filter(*zeros(*shapes))
        self._min_noise = (0.003 * model.prior.acceleration_scale) ** 2
        self.noise = SensorNoise(n)
        self.state = self._filter.mean[model.layout.x]
        self.q, self.v, self.disturbance = np.split(self._filter.mean, 3)  # q is never wrapped

    def restart(self, measured: Array, error_variance: Array) -> None:
        """Begin at `measured` (2n,), whose velocities may be NaN."""
        n, missing = self._model.n, np.isnan(measured)
        self._filter.mean[:] = np.append(np.where(missing, 0.0, measured), np.zeros(n))
        variance = np.append(np.where(missing, 1.0, self.noise.std**2), error_variance)
        self._filter.covariance[:] = np.diag(variance)
        self.noise.restart(measured)

    def update(self, measured: Array, effort: Array, dt: float, error_variance: Array) -> None:
        """Take the sample that came after `dt` under the mean `effort`.

        `error_variance` (n,) is that of the model's torque.
        """
        steps = math.ceil(dt / _MAX_STEP_S)
        for _ in range(steps):
            step = self._model.local(self.state, effort, self.disturbance, dt / steps)
            _predict(self._filter, step, error_variance, self._min_noise, dt / steps)
        self.noise.update(measured, self._filter.expected_change, dt)
        if not _correct(self._filter, measured, self.noise.std):
            self.restart(measured, error_variance)

    def look_ahead(
        self,
        now: float,
        until: float,
        in_force: Callable[[float, float], Array],
        last_effort: Array,
    ) -> Start:
        """The belief at `until`, where `in_force` gives the mean effort over a span."""
        x, size = self._model.layout.x, self._model.layout.size
        state = np.concatenate([self.state, last_effort])
        steps = math.ceil((until - now) / _MAX_STEP_S - 1e-6)
        for k in range(steps):
            dt = (until - now) / steps
            effort = in_force(now + k * dt, now + (k + 1) * dt)
            integrate(
                state, self._model.local(state, effort, self.disturbance, dt).acceleration, dt
            )
        covariance = np.zeros((size, size))
        covariance[x, x] = self._filter.covariance[x, x]
        return Start(state, covariance, self.disturbance.copy())


@kernel
def _predict(
    state: _Filter, step: Transition, error_variance: Array, min_noise: Array, dt: float
) -> None:
    acceleration, jacobian, inverse_mass = step.acceleration, step.jacobian, step.inverse_mass
    n, decay = len(acceleration), math.exp(-dt / _DISTURBANCE_MEMORY_S)
    add_scaled(dt, acceleration, state.expected_change, n)
    for i in range(n):
        copy_vector(jacobian[i], state.jacobian[i, : 2 * n])
        for j in range(n):
            state.jacobian[i, 2 * n + j] = -inverse_mass[i, j]
            noise = min_noise[i] if i == j else 0.0
            for k in range(n):
                noise += inverse_mass[i, k] * error_variance[k] * inverse_mass[j, k]
            state.noise[i, j] = noise * _ERROR_LIFETIME_S / dt
    integrate(state.mean, acceleration, dt)
    advance_covariance(state.covariance, state.jacobian, state.noise, dt, state.rows)
    for i in range(2 * n, 3 * n):
        state.mean[i] *= decay
        for j in range(3 * n):
            state.covariance[i, j] *= decay
            state.covariance[j, i] *= decay
        state.covariance[i, i] += 2.0 * dt / DISTURBANCE_LIFETIME_S * error_variance[i - 2 * n]


@kernel
def _correct(state: _Filter, measured: Array, noise_std: Array) -> bool:
    """Returns whether the estimate is still finite."""
    size, row = len(state.mean), state.rows[:1]
    state.expected_change[:] = 0.0
    for i in range(len(measured)):
        if not math.isnan(measured[i]):
            innovation = measured[i] - state.mean[i]
            needed = (innovation / _MAX_INNOVATION) ** 2 - noise_std[i] ** 2
            state.covariance[i, i] = max(state.covariance[i, i], needed)
            variance = state.covariance[i, i] + noise_std[i] ** 2
            copy_vector(state.covariance[i], row[0])
            add_scaled(innovation / variance, row[0], state.mean, size)
            block_product(
                row, (0, 1, 0), row, (size, 1, size), -1.0 / variance, True, state.covariance
            )
    return abs(state.mean.sum()) < math.inf
