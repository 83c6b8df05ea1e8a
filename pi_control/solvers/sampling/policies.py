"""State-feedback controllers that PICE can train.

A policy is called as policy(x, t), for one state (nx,) or for many (nx, K). `features(x, t)`
gets many, and returns a list with a row or a number for each feature.
"""

import abc
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pi_control.errors import InputError
from pi_control.numerics import arguments
from pi_control.numerics.compiled import Array
from pi_control.solvers.sampling.system import System

Features = Callable[[Array, Any], Any]
_MAX_CELLS = 10**7


def _state_itself(x: Array, t: Any) -> Array:
    return x


class Policy(abc.ABC):
    """It starts at zero. `parameters` is all that it learns."""

    parameters: Array

    def __init__(self, problem: System, features: Features) -> None:
        self._problem, self._features = problem, features
        try:
            self._size = len(self._inputs(np.ones((problem.states, 2)), 0.0))
        except (IndexError, TypeError, ValueError) as error:
            raise InputError(
                f"`features(x, t)` failed: {error}. It gets x shaped (states, samples), so use "
                "numpy's functions, and return a list with one row for each feature."
            ) from error

    def __call__(self, x: ArrayLike, t: float = 0.0) -> Array:
        """The control, before the problem's limits."""
        if np.ndim(x) == 2:
            return self._act(self._inputs(np.asarray(x), t), t)
        state = arguments.filled("x", x, (self._problem.states,))[:, None]
        return self._act(self._inputs(state, t), t)[:, 0].astype(float)

    def learn(self, paths: Array, times: Array, noise: Array, weights: Array, rate: float) -> None:
        """Step toward the weighted noise (H, m, K) that was met at `paths` (H, nx, K)."""
        states = paths.transpose(1, 0, 2).reshape(paths.shape[1], -1)
        inputs = self._inputs(states, np.repeat(times, len(weights)))
        # The plain mean of the noise is zero, so taking it off only removes variance.
        pulls = noise.transpose(1, 0, 2) * (weights - 1.0 / len(weights))
        shares = 0.5 * (weights + 1.0 / len(weights))
        self._learn(inputs.reshape(self._size, len(times), -1), times, pulls, shares, rate)

    def _inputs(self, states: Array, t: Any) -> Array:
        rows = self._features(states, t)
        inputs = np.empty((len(rows), states.shape[1]))
        for out, row in zip(inputs, rows, strict=True):
            out[:] = row
        return inputs

    @abc.abstractmethod
    def _act(self, inputs: Array, t: float) -> Array:
        """From (F, K) to (m, K)."""

    @abc.abstractmethod
    def _learn(self, inputs: Array, times: Array, pulls: Array, shares: Array, rate: float) -> None:
        """The gradient is Σ pulls (m, H, K) · ∂u/∂θ; `shares` (K,) weigh its curvature."""


class LinearPolicy(Policy):
    """u = Θ features. With `steps`, each of the first so many steps from t = 0 has its own Θ."""

    def __init__(self, problem: System, features: Features = _state_itself, steps: int = 1) -> None:
        super().__init__(problem, features)
        self.parameters = np.zeros((arguments.count("steps", steps), problem.controls, self._size))

    def _index(self, t: float) -> int:
        return min(max(round(t / self._problem.dt), 0), len(self.parameters) - 1)

    def _act(self, inputs: Array, t: float) -> Array:
        return self.parameters[self._index(t)] @ inputs

    def _learn(self, inputs: Array, times: Array, pulls: Array, shares: Array, rate: float) -> None:
        """Newton's step."""
        by_knot, indices = inputs.transpose(1, 2, 0), [self._index(t) for t in times]
        gradients = np.zeros_like(self.parameters)
        curvatures = np.zeros((len(gradients), self._size, self._size))
        np.add.at(gradients, indices, pulls.transpose(1, 0, 2) @ by_knot)
        np.add.at(curvatures, indices, (inputs * shares).transpose(1, 0, 2) @ by_knot)
        sizes = np.sqrt(np.einsum("kii->ki", curvatures))[:, None] + 1e-100
        correlations = curvatures / sizes / sizes.transpose(0, 2, 1) + 1e-4 * np.eye(self._size)
        self.parameters += rate * (gradients / sizes) @ np.linalg.inv(correlations) / sizes


class GridPolicy(Policy):
    """One control for each cell of a grid over the features. The outer cells reach to infinity."""

    def __init__(
        self,
        problem: System,
        low: ArrayLike,
        high: ArrayLike,
        cells: Sequence[int],
        features: Features = _state_itself,
    ) -> None:
        super().__init__(problem, features)
        counts = arguments.filled("cells", cells, (self._size,))
        self._low = arguments.filled("low", low, (self._size,))[:, None]
        span = arguments.filled("high", high, (self._size,))[:, None] - self._low
        if (span <= 0).any() or (counts < 1).any() or (counts % 1).any():
            raise InputError("A grid needs `high` above `low`, and whole `cells` from 1 up.")
        if math.prod(counts.tolist()) > _MAX_CELLS:
            raise InputError(f"The grid has over {_MAX_CELLS:,} cells. Use a NeuralPolicy.")
        self._last, self._density = counts[:, None] - 1, counts[:, None] / span
        self.parameters = np.zeros((problem.controls, *counts.astype(int)))

    def _cells(self, inputs: Array) -> Array:
        places = np.fmin(np.fmax((inputs - self._low) * self._density, 0.0), self._last)
        return np.ravel_multi_index(tuple(places.astype(int)), self.parameters.shape[1:])

    def _act(self, inputs: Array, t: float) -> Array:
        return self.parameters.reshape(len(self.parameters), -1)[:, self._cells(inputs)]

    def _learn(self, inputs: Array, times: Array, pulls: Array, shares: Array, rate: float) -> None:
        """Newton's step, held back in cells that few paths visit."""
        cells, size = self._cells(inputs.reshape(self._size, -1)), self.parameters[0].size
        visits = np.bincount(cells, np.tile(shares, len(times)), size) + 20.0 / len(shares)
        for table, pull in zip(self.parameters, pulls, strict=True):
            table += (rate * np.bincount(cells, pull.ravel(), size) / visits).reshape(table.shape)


class NeuralPolicy(Policy):
    """A network of tanh layers, trained by Adam. It wants features of about unit size."""

    _STEP_SIZE = 0.01  # Adam's, at a rate of one
    _CHUNK = 2048  # points at a time, which keeps the layers in the cache

    def __init__(
        self,
        problem: System,
        features: Features = _state_itself,
        hidden: Sequence[int] = (32, 32),
        seed: int = 0,
    ) -> None:
        super().__init__(problem, features)
        widths = [arguments.count("hidden", width) for width in np.ravel(hidden)]
        sizes = itertools.pairwise([self._size, *widths, problem.controls])
        self._shapes = [(outputs, inputs + 1) for inputs, outputs in sizes]  # the bias is last
        self.parameters = np.zeros(sum(map(math.prod, self._shapes)), dtype=np.float32)
        rng = np.random.default_rng(arguments.count("seed", seed, 0))
        for layer in self._layers(self.parameters)[:-1]:
            layer[:] = rng.normal(0.0, layer.shape[1] ** -0.5, layer.shape)
        self._scale = problem.noise[:, None].copy()  # the unit of the output
        self._moments, self._updates = np.zeros((2, len(self.parameters))), 0

    def _layers(self, flat: Array) -> list[Array]:
        layers, first = [], 0
        for rows, columns in self._shapes:
            layers.append(flat[first : first + rows * columns].reshape(rows, columns))
            first += rows * columns
        return layers

    def _forward(self, layers: list[Array], inputs: Array) -> list[Array]:
        """What each layer is given, above a row of ones."""
        values = [np.empty((width, inputs.shape[1]), np.float32) for _, width in self._shapes]
        values[0][:-1], values[0][-1] = inputs, 1.0
        for layer, given, out in zip(layers, values, values[1:], strict=False):
            np.tanh(np.matmul(layer, given, out=out[:-1]), out=out[:-1])
            out[-1] = 1.0
        return values

    def _act(self, inputs: Array, t: float) -> Array:
        layers = self._layers(self.parameters)
        return self._scale * (layers[-1] @ self._forward(layers, inputs)[-1])

    def gradient(self, inputs: Array, pulls: Array) -> Array:
        """Of Σ pulls (m, N) · u at `inputs` (F, N), by `parameters`."""
        gradient = np.zeros(len(self.parameters))
        layers, sums = self._layers(self.parameters), self._layers(gradient)
        for first in range(0, inputs.shape[1], self._CHUNK):
            chunk = slice(first, first + self._CHUNK)
            values = self._forward(layers, inputs[:, chunk])
            slope = (self._scale * pulls[:, chunk]).astype(np.float32)
            for depth in reversed(range(len(layers))):
                sums[depth] += slope @ values[depth].T
                if depth:
                    slope = np.dot(layers[depth][:, :-1].T, slope)
                    slope *= 1.0 - np.square(values[depth][:-1])
        return gradient

    def _learn(self, inputs: Array, times: Array, pulls: Array, shares: Array, rate: float) -> None:
        pulls = pulls.reshape(len(pulls), -1) / np.where(self._scale > 0, self._scale**2, np.inf)
        gradient = self.gradient(inputs.reshape(self._size, -1), pulls)
        mean, square = self._moments
        mean += 0.2 * (gradient - mean)
        square += 0.01 * (gradient**2 - square)
        self._updates += 1
        size = np.sqrt(square / (1.0 - 0.99**self._updates)) + 1e-12
        self.parameters += rate * self._STEP_SIZE * mean / (1.0 - 0.8**self._updates) / size
