"""A window, weighed against the model: its noise, its innovation, and what to learn from it."""

import math
from typing import NamedTuple

import numpy as np

from pi_control.dynamics.model import LearnedModel
from pi_control.gp.posterior import Observation, Posterior, predict_into
from pi_control.learning.validity import Validity
from pi_control.learning.windows import Window
from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.linalg import add_scaled, clip, copy_matrix, dot, invert
from pi_control.numerics.simd import stack_matrix

_SMALL_ERROR = 0.25  # of the acceleration
_PASSIVE_SHIFT = 3.0  # standard deviations of the noise
_MAX_SCORED_ERROR = 5.0  # standard deviations: an outlier counts against a model no more than this
_MAX_PULL = 8.0  # standard deviations: a larger error pulls no harder
_MIN_INFORMATION = 0.02  # model variance over noise variance, below which a window is old news


class Score(NamedTuple):
    """An observation against a posterior. All arrays are (n,)."""

    error: Array
    model_variance: Array
    variance: Array  # with the noise
    innovation: float  # the largest error, in standard deviations
    log_density: float


def score(posterior: Posterior, row: Observation) -> Score:
    error, model_variance, variance = np.empty((3, len(row.targets)))
    summary = _score(posterior, *row, error, model_variance, variance)
    return Score(error, model_variance, variance, *summary)


def observe(
    model: LearnedModel, validity: Validity, window: Window
) -> tuple[Observation, Score, Array]:
    """The observation, its score, and the covariance (n, n) that the sensors alone give it.

    `validity` must have been told the window's pose.
    """
    posterior, basis, n = model.posterior, model.prior.basis, model.n
    mass = model.body.mass_matrix(window.q) if basis.knows_inertia else np.eye(n)
    noise, sensors = np.empty(n), np.empty((n, n))
    _declare_noise(posterior, len(basis.rigid_columns), window, mass, sensors, noise)
    row = Observation(window.inputs, window.features.copy(), window.targets.copy(), noise)
    result = score(posterior, row)
    if basis.knows_drift:
        slopes, passive = validity.mass_slopes, model.passive
        _adjust(posterior, window, mass, slopes, passive, sensors, *result[:3], *row[1:])
    return row, result, sensors


@kernel
def _log_density(error: float, variance: float) -> float:
    return -0.5 * (min(error**2 / variance, _MAX_SCORED_ERROR**2) + math.log(variance))


@kernel
def _score(
    gp: Posterior,
    inputs: Array,
    features: Array,
    targets: Array,
    noise: Array,
    error: Array,
    model_variance: Array,
    variance: Array,
) -> tuple[float, float]:
    predict_into(gp, inputs, features, error, model_variance)
    largest, log_density = 0.0, 0.0
    for j in range(len(error)):
        error[j] = targets[j] - error[j]
        variance[j] = model_variance[j] + noise[j] + gp.noise_variance[j]
        largest = max(largest, error[j] ** 2 / variance[j])
        log_density += _log_density(error[j], variance[j])
    return math.sqrt(largest), log_density


@kernel
def temper(
    error: Array, model_variance: Array, variance: Array, noise: Array
) -> tuple[bool, float]:
    """Add to `noise` the variance that an outlier earns.

    Returns whether the observation tells anything new, and its log density then.
    """
    informative, log_density = False, 0.0
    for j in range(len(error)):
        informative |= model_variance[j] > _MIN_INFORMATION * (variance[j] - model_variance[j])
        extra = max((error[j] / _MAX_PULL) ** 2 - variance[j], 0.0)
        noise[j] += extra
        log_density += _log_density(error[j], variance[j] + extra)
    return informative, log_density


@kernel
def _declare_noise(
    gp: Posterior, rigid: int, window: Window, mass: Array, sensors: Array, noise: Array
) -> None:
    n = len(noise)
    for i in range(n):
        for j in range(n):
            sensors[i, j] = 0.0
            for k in range(n):
                sensors[i, j] += mass[i, k] * window.acceleration_variance[k] * mass[k, j]
        root = gp.weight_root[rigid + i]
        friction_squared = gp.weights[rigid + i] ** 2 + dot(root, root, len(root))
        noise[i] = sensors[i, i] + window.timing_error[i] ** 2
        noise[i] += friction_squared * window.sticking[i] ** 2


@kernel
def _probable_correction(
    window: Window, mass: Array, sensors: Array, error: Array, variance: Array, out: Array
) -> None:
    """The sensors' most probable share of `error`, as an acceleration."""
    n = len(error)
    precision, pull = stack_matrix(n, n), stack_matrix(1, n)[0]
    copy_matrix(sensors, precision)
    for j in range(n):
        precision[j, j] = variance[j]
    invert(precision)
    for j in range(n):
        pull[j] = dot(precision[j], error, n)
    for j in range(n):
        out[j] = window.acceleration_variance[j] * dot(mass[j], pull, n)


@kernel
def _add_small_misses(magnitude: Array, mass: Array, error: Array, correction: Array) -> None:
    """What the form of the model misses acts as noise too, as long as it is small."""
    n = len(error)
    inverse_mass, missed = stack_matrix(n, n), stack_matrix(1, n)[0]
    copy_matrix(mass, inverse_mass)
    invert(inverse_mass)
    for j in range(n):
        missed[j] = dot(inverse_mass[j], error, n) - correction[j]
    allowed = (2.0 * _SMALL_ERROR) ** 2 * dot(magnitude, magnitude, n)
    share = min(allowed / (dot(missed, missed, n) + 1e-24), 1.0)
    for j in range(n):
        bound = _SMALL_ERROR * magnitude[j]
        correction[j] += share * clip(missed[j], -bound, bound)


@kernel
def _adjust(
    gp: Posterior,
    window: Window,
    mass: Array,
    mass_slopes: Array,
    passive: Array,
    sensors: Array,
    error: Array,
    model_variance: Array,
    variance: Array,
    features: Array,
    targets: Array,
    noise: Array,
) -> None:
    """Noise in a regressor shrinks the learned masses toward zero. So take the regressor at the
    most probable true acceleration, given the model (a Gauss-Helmert step).
    """
    n, rigid = len(error), mass_slopes.shape[2]
    correction = stack_matrix(1, n)[0]
    _probable_correction(window, mass, sensors, error, variance, correction)
    if not passive.any():
        _add_small_misses(window.magnitude, mass, error, correction)
    for i in range(n):
        shift = 0.0
        if passive[i]:
            # Zero mass solves a passive joint's equation, and noise pulls that way. Moving a
            # little of the error into the acceleration makes it pull toward the present mass.
            bound = _PASSIVE_SHIFT * math.sqrt(variance[i] - model_variance[i])
            shift = clip(error[i] - dot(mass[i], correction, n), -bound, bound)
            noise[i] += shift**2
        for j in range(n):
            change = correction[j] + (shift / mass[i, i] if i == j else 0.0)
            add_scaled(change, mass_slopes[i, j], features[i], rigid)
            targets[i] += change * dot(mass_slopes[i, j], gp.weights, rigid)
