"""What the sampler needs of a control problem.

    x' = step(x, clip(u + ε)),    S = the cost of the path

The noise ε is Gaussian, with the standard deviation σ at each step. As in all path-integral
control it also sets the price of control, λ u² / (2σ²) a step, which comes on top of S.
"""

import abc
import math

import numpy as np
from numpy.typing import ArrayLike

from pi_control.errors import InputError
from pi_control.numerics import arguments
from pi_control.numerics.compiled import Array


class System(abc.ABC):
    """Moves many samples at once. They lie along the last axis of every array."""

    def __init__(
        self,
        states: int,
        noise: ArrayLike,
        dt: float,
        temperature: float = 1.0,
        noise_time: float = 0.0,
        low: ArrayLike = -math.inf,
        high: ArrayLike = math.inf,
    ) -> None:
        self.states = arguments.count("states", states)
        self.controls = max(np.asarray(noise, dtype=object).size, 1)
        self.noise = arguments.filled("noise", noise, (self.controls,))
        self.dt = arguments.number("dt", dt)
        self.temperature = arguments.number("temperature", temperature)
        self.noise_time = arguments.number("noise_time", noise_time, 0.0, 1e6 * self.dt)
        self.low = arguments.filled("low", low, (self.controls,), math.inf)
        self.high = arguments.filled("high", high, (self.controls,), math.inf)
        if (self.noise < 0).any():
            raise InputError(f"`noise` is {self.noise}, but no standard deviation is negative.")
        if not ((self.low <= self.high) & (self.low < math.inf) & (self.high > -math.inf)).all():
            raise InputError(f"No control lies from `low`, {self.low}, to `high`, {self.high}.")

    @abc.abstractmethod
    def begin(self, states: Array, t: float, knots: int) -> None:
        """Start paths of `knots` steps at time t. `advance` moves `states` (nx, K) in place."""

    @abc.abstractmethod
    def advance(self, first: int, controls: Array) -> None:
        """Take one step for each of `controls` (steps, m, K), from the knot `first` on."""

    @abc.abstractmethod
    def finish(self) -> Array:
        """(K,) the cost S of each path."""
