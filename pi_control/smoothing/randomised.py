"""The gradient of E f(x + w), w ~ N(0, σ²I), by sampling (Suh et al. 2022).

    first:   the mean of ∇f(x + w). Blind to a jump, and noisy where f is stiff.
    zeroth:  the mean of f(x + w) w / σ², by Stein's lemma. Unbiased for any f.
    alpha:   α first + (1 - α) zeroth, where for each coordinate α minimises
             α² var(first) + (1 - α)² var(zeroth)  subject to  ε + α |first - zeroth| ≤ γ,
             and ε is the half-width of the zeroth-order confidence interval.

`f` and `grad` take a batch, one point a row.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pi_control.errors import InputError, suggest
from pi_control.numerics.arguments import count, finite_array, number

Batched = Callable[[NDArray[Any]], ArrayLike]
Random = np.random.Generator | int

ORDERS = "zeroth", "first", "alpha"
CONFIDENCE = 0.95
MAX_NUMBERS = 100_000_000  # samples times coordinates: 0.8 GB an array


class Estimate(NamedTuple):
    """Each has one entry for each coordinate."""

    gradient: NDArray[Any]
    variance: NDArray[Any]  # of `gradient`, as the samples show it
    alpha: NDArray[Any]  # the first-order share


def smoothed_gradient(
    f: Batched,
    x: ArrayLike,
    sigma: ArrayLike,
    *,
    samples: int,
    order: str,
    grad: Batched | None = None,
    bias_bound: float | None = None,
    rng: Random,
) -> NDArray[Any]:
    """The gradient of E f(x + w). `sigma` is one number, or one for each coordinate.

    `bias_bound` is γ, in the gradient's units. By default it is 2ε, which keeps the result inside
    the zeroth-order interval. Where ε alone exceeds it, the result is the zeroth-order one.
    """
    return estimate_gradient(
        f, x, sigma, samples=samples, order=order, grad=grad, bias_bound=bias_bound, rng=rng
    ).gradient


def estimate_gradient(
    f: Batched,
    x: ArrayLike,
    sigma: ArrayLike,
    *,
    samples: int,
    order: str,
    grad: Batched | None = None,
    bias_bound: float | None = None,
    rng: Random,
) -> Estimate:
    """`smoothed_gradient`, with its variance and α."""
    if order not in ORDERS:
        raise InputError(f"`order` is {order!r}. {suggest(str(order), ORDERS)}")
    if bias_bound is not None:
        number("bias_bound", bias_bound, 0.0, math.inf)
    sampler = _Sampler(x, sigma, samples, rng)
    if order == "zeroth":
        return _zeroth_order(f, sampler)
    if grad is None:
        raise InputError(f"The order '{order}' needs `grad`. Without one, use 'zeroth'.")
    if order == "first":
        return _first_order(grad, sampler)
    # Each draws its own points, so that their variances add.
    return _blend(_zeroth_order(f, sampler), _first_order(grad, sampler), samples, bias_bound)


def smoothed_linearisation(
    f: Batched, x: ArrayLike, sigma: ArrayLike, *, samples: int, rng: Random
) -> tuple[NDArray[Any], NDArray[Any]]:
    """μ and J that minimise Σ |f(x + w) - J w - μ|²: the smoothed value and its Jacobian.

    Where `f` gives rows of k numbers, they are (k,) and (k, len(x)).
    """
    sampler = _Sampler(x, sigma, samples, rng)
    if samples <= len(sampler.x):
        raise InputError(f"A fit in {len(sampler.x)} coordinates needs more `samples` than that.")
    noise, points = sampler.draw()
    values = _results("f", f(points), "a number or a row", (samples,), (samples, -1))
    centre, mean = noise.mean(axis=0), values.mean(axis=0)
    noise -= centre
    slopes = np.linalg.solve(noise.T @ noise, noise.T @ (values - mean))
    return mean - centre @ slopes, slopes.T / sampler.sigma


class _Sampler:
    def __init__(self, x: ArrayLike, sigma: ArrayLike, samples: int, rng: Random) -> None:
        self.x = finite_array("`x`", x, "one number or a row of them", (), (-1,)).reshape(-1)
        form = "one number, or one for each coordinate"
        self.sigma = finite_array("`sigma`", sigma, form, (), self.x.shape)
        if not (self.x.size and (self.sigma > 0.0).all()):
            raise InputError("`x` needs a coordinate, and `sigma` must be above zero.")
        self.samples = count("samples", samples, 2, MAX_NUMBERS // len(self.x))
        self._rng = np.random.default_rng(rng)

    def draw(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """w / σ and x + w, one a row."""
        noise = self._rng.standard_normal((self.samples, len(self.x)))
        points = noise * self.sigma
        points += self.x
        return noise, points


def _results(name: str, values: Any, form: str, *shapes: tuple[int, ...]) -> NDArray[Any]:
    form = f"{form} for each of the {shapes[0][0]} points that it is given"
    return finite_array(f"The result of `{name}`", values, form, *shapes)


def _zeroth_order(f: Batched, sampler: _Sampler) -> Estimate:
    (noise, points), n = sampler.draw(), sampler.samples
    values = _results("f", f(points), "a number", (n,), (n, 1)).reshape(n)
    # Each value less the mean of the others: no bias, and a constant in f adds no variance.
    values -= values.mean()
    noise *= values[:, None]
    return _mean(noise, n / (n - 1) / sampler.sigma, alpha=0.0)


def _first_order(grad: Batched, sampler: _Sampler) -> Estimate:
    points = sampler.draw()[1]
    shapes = [points.shape, points.shape[:1]] if len(sampler.x) == 1 else [points.shape]
    slopes = _results("grad", grad(points), "a row as long as `x`", *shapes)
    return _mean(slopes.reshape(points.shape), 1.0, alpha=1.0)


def _mean(terms: NDArray[Any], scale: Any, alpha: float) -> Estimate:
    n = len(terms)
    mean = np.einsum("ij->j", terms) / n
    terms -= mean
    variance = np.einsum("ij,ij->j", terms, terms) / (n * (n - 1))
    return Estimate(scale * mean, scale**2 * variance, np.full(len(mean), alpha))


def _blend(zeroth: Estimate, first: Estimate, samples: int, bias_bound: float | None) -> Estimate:
    from scipy.special import stdtrit  # here, as the controller imports this package

    interval = stdtrit(samples - 1, 0.5 + 0.5 * CONFIDENCE) * np.sqrt(zeroth.variance)
    room = interval if bias_bound is None else bias_bound - interval
    gap, total = first.gradient - zeroth.gradient, zeroth.variance + first.variance
    alpha = np.divide(zeroth.variance, total, out=np.zeros_like(gap), where=total > 0.0)
    allowed = np.divide(room, np.abs(gap), out=np.ones_like(gap), where=gap != 0.0)
    alpha = np.maximum(np.minimum(alpha, allowed), 0.0)
    variance = alpha**2 * first.variance + (1.0 - alpha) ** 2 * zeroth.variance
    return Estimate(zeroth.gradient + alpha * gap, variance, alpha)
