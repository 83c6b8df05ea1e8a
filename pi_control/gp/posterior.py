"""An online posterior over n functions of one input, with a bounded set of points.

    y_j = h_jᵀ w + f_j(z) + noise,    w ~ N(mean, covariance),    f_j ~ GP(0, s_j² k)

k is a squared exponential of unit height that all outputs share. Given w the outputs are
independent, so each keeps a sparse posterior (Csató and Opper 2002) whose mean is linear in w,
and w keeps a square-root filter (Friedland's separate-bias form, with Potter's update). That is
the exact joint posterior while every input is a point. An update costs O(n (N² + N P + P²)).
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.linalg import add_rows, add_scaled, copy_vector, dot, exp_negative
from pi_control.numerics.simd import WIDTH, load, splat, store
from pi_control.numerics.structs import Struct

NUGGET = 1e-6  # bounds the condition number of the points' Gram matrix
MIN_NOVELTY = 0.01  # share of an input's variance that the points must miss for it to join them


@dataclass(frozen=True)
class Hyperparameters:
    """The prior, for D inputs, n outputs and P weights."""

    length_scales: Array  # (D,)
    signal_std: Array  # (n,)
    noise_std: Array  # (n,) beyond the noise that each observation declares
    weight_mean: Array  # (P,)
    weight_root: Array  # (P, P) covariance = root rootᵀ


class Observation(NamedTuple):
    inputs: Array  # (D,) z
    features: Array  # (n, P) h
    targets: Array  # (n,) y
    noise_variance: Array  # (n,)


@dataclass(frozen=True)
class Posterior(Struct):
    """Given w, f_j has the mean kᵀ (alpha_j - coupling_j w) and the variance s_j² - kᵀ shrink_j k.

    N is one more than the budget: a new point joins before the least useful one leaves.
    """

    held: Array  # (1,) how many points
    length_scales: Array  # (D,)
    signal_variance: Array  # (n,)
    noise_variance: Array  # (n,)
    points: Array  # (D, N) in length scales
    gram_inverse: Array  # (N, N)
    alpha: Array  # (n, N)
    coupling: Array  # (n, N, P)
    shrink: Array  # (n, N, N)
    weights: Array  # (P,)
    weight_root: Array  # (P, P)
    by_point: Array  # (3, N) scratch
    by_weight: Array  # (3, P) scratch


def prior_posterior(prior: Hyperparameters, max_points: int) -> Posterior:
    """The posterior before any observation."""
    size, outputs, weights = max_points + 1, len(prior.signal_std), len(prior.weight_mean)
    return Posterior(
        held=np.zeros(1, dtype=np.int64),
        length_scales=prior.length_scales.copy(),
        signal_variance=prior.signal_std**2,
        noise_variance=prior.noise_std**2,
        points=np.zeros((len(prior.length_scales), size)),
        gram_inverse=np.zeros((size, size)),
        alpha=np.zeros((outputs, size)),
        coupling=np.zeros((outputs, size, weights)),
        shrink=np.zeros((outputs, size, size)),
        weights=prior.weight_mean.copy(),
        weight_root=prior.weight_root.copy(order="C"),
        by_point=np.zeros((3, size)),
        by_weight=np.zeros((3, weights)),
    )


def predict(posterior: Posterior, inputs: Array, features: Array) -> tuple[Array, Array]:
    """The mean and the variance (n,) of the outputs, without noise."""
    mean, variance = np.empty((2, len(features)))
    predict_into(posterior, inputs, features, mean, variance)
    return mean, variance


@kernel
def _project(gp: Posterior, inputs: Array) -> float:
    """Put k and K⁻¹ k in the scratch rows 0 and 1, and return the novelty 1 - kᵀ K⁻¹ k."""
    count, k, projection = gp.held[0], gp.by_point[0], gp.by_point[1]
    for i in range(0, count, WIDTH):
        distance = splat(0.0)
        for d in range(len(inputs)):
            offset = load(gp.points, d * len(k) + i, count - i) - inputs[d] / gp.length_scales[d]
            distance += offset * offset
        store(k, i, count - i, exp_negative(-0.5 * distance))
    for i in range(count):
        projection[i] = dot(gp.gram_inverse[i], k, count)
    return max(1.0 - dot(k, projection, count), 0.0)


@kernel
def _condition(gp: Posterior, j: int, features: Array) -> tuple[float, float]:
    """Output j at the projected input: its mean at w = 0, and its variance given w.

    Leaves shrink·k in the scratch, with the mean's slope by w and that slope whitened.
    """
    count, k, shrunk = gp.held[0], gp.by_point[0], gp.by_point[2]
    slope, whitened = gp.by_weight[0], gp.by_weight[1]
    copy_vector(features, slope)
    for i in range(count):
        shrunk[i] = dot(gp.shrink[j, i], k, count)
        add_scaled(-k[i], gp.coupling[j, i], slope, len(slope))
    whitened[:] = 0.0
    add_rows(slope, gp.weight_root, whitened, len(slope))
    return dot(k, gp.alpha[j], count), max(gp.signal_variance[j] - dot(k, shrunk, count), 0.0)


@kernel
def predict_into(
    gp: Posterior, inputs: Array, features: Array, mean: Array, variance: Array
) -> None:
    _project(gp, inputs)
    size = len(gp.weights)
    for j in range(len(mean)):
        offset, conditional_variance = _condition(gp, j, features[j])
        mean[j] = offset + dot(gp.by_weight[0], gp.weights, size)
        variance[j] = conditional_variance + dot(gp.by_weight[1], gp.by_weight[1], size)


@kernel
def update(gp: Posterior, observation: Observation) -> None:
    """Condition on one observation, in place."""
    novelty = _project(gp, observation.inputs)
    if novelty > MIN_NOVELTY:
        _add_point(gp, observation.inputs, novelty + NUGGET)
        _project(gp, observation.inputs)
    count, projection, gain = gp.held[0], gp.by_point[1], gp.by_point[2]
    slope, whitened, direction = gp.by_weight[0], gp.by_weight[1], gp.by_weight[2]
    size = len(slope)
    for j in range(len(observation.targets)):
        offset, variance = _condition(gp, j, observation.features[j])
        variance += observation.noise_variance[j] + gp.noise_variance[j]
        error = observation.targets[j] - offset
        for i in range(count):
            gain[i] = gp.signal_variance[j] * projection[i] - gain[i]
        for i in range(count):
            gp.alpha[j, i] += gain[i] / variance * error
            add_scaled(gain[i] / variance, slope, gp.coupling[j, i], size)
            add_scaled(gain[i] / variance, gain, gp.shrink[j, i], count)
        total = variance + dot(whitened, whitened, size)
        error -= dot(slope, gp.weights, size)
        for p in range(size):
            direction[p] = dot(gp.weight_root[p], whitened, size) / total
            gp.weights[p] += direction[p] * error
            potter = -direction[p] / (1.0 + math.sqrt(variance / total))
            add_scaled(potter, whitened, gp.weight_root[p], size)
    if count == gp.points.shape[1]:
        _remove_point(gp, _least_useful_point(gp))


@kernel
def _add_point(gp: Posterior, inputs: Array, novelty: float) -> None:
    new, projection = gp.held[0], gp.by_point[1]
    for d in range(len(inputs)):
        gp.points[d, new] = inputs[d] / gp.length_scales[d]
    projection[new] = -1.0
    for i in range(new + 1):
        add_scaled(projection[i] / novelty, projection, gp.gram_inverse[i], new + 1)
    gp.held[0] += 1


@kernel
def _least_useful_point(gp: Posterior) -> int:
    """The point whose loss moves the mean and the explained variance least."""
    least, least_loss = 0, math.inf
    for i in range(gp.held[0]):
        loss = 0.0
        for j in range(len(gp.alpha)):
            alpha = gp.alpha[j, i] - dot(gp.coupling[j, i], gp.weights, len(gp.weights))
            loss += (alpha**2 + gp.shrink[j, i, i]) / gp.signal_variance[j]
        if loss / gp.gram_inverse[i, i] < least_loss:
            least, least_loss = i, loss / gp.gram_inverse[i, i]
    return least


@kernel
def _remove_point(gp: Posterior, gone: int) -> None:
    """Marginalise a point out: the others take over its part, and the last takes its slot."""
    count, last, share = gp.held[0], gp.held[0] - 1, gp.by_point[0]
    for i in range(count):
        share[i] = -gp.gram_inverse[gone, i] / gp.gram_inverse[gone, gone]
    share[gone] = 0.0
    for i in range(count):
        add_scaled(share[i], gp.gram_inverse[gone], gp.gram_inverse[i], count)
    _move_last(gp.gram_inverse, gone, last)
    for j in range(len(gp.alpha)):
        shrink = gp.shrink[j]
        for i in range(count):
            gp.alpha[j, i] += share[i] * gp.alpha[j, gone]
            add_scaled(share[i], gp.coupling[j, gone], gp.coupling[j, i], len(gp.weights))
            add_scaled(share[i], shrink[gone], shrink[i], count)
        for i in range(count):
            add_scaled(shrink[i, gone], share, shrink[i], count)
        _move_last(shrink, gone, last)
        copy_vector(gp.coupling[j, last], gp.coupling[j, gone])
        gp.coupling[j, last, :] = 0.0
        gp.alpha[j, gone] = gp.alpha[j, last]
        gp.alpha[j, last] = 0.0
    for d in range(len(gp.points)):
        gp.points[d, gone] = gp.points[d, last]
    gp.held[0] = last


@kernel
def _move_last(matrix: Array, slot: int, last: int) -> None:
    copy_vector(matrix[last], matrix[slot])
    for i in range(last + 1):
        matrix[i, slot] = matrix[i, last]
        matrix[i, last] = 0.0
    matrix[last, :] = 0.0
