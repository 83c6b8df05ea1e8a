"""The distance of (q, v) beyond its bounds, which tighten where the model is unsure."""

import math
from typing import NamedTuple

from pi_control.costs.term import Knots, Quadratic
from pi_control.dynamics.rollout import Path
from pi_control.numerics.compiled import Array, kernel

_CAUTION_SIGMAS = 2.0
_MAX_TIGHTENING = 0.15  # share of the range, from each side


class Bounds(NamedTuple):
    weights: Array  # (2n,)
    low: Array  # (2n,)
    high: Array  # (2n,)

    def add_values(self, states: Array, accelerations: Array, knots: Knots, out: Array) -> None:
        _values(*self, knots.dt, knots.covariances, states, out)

    def add_derivatives(self, path: Path, knots: Knots, out: Quadratic) -> None:
        _derivatives(*self, knots.dt, knots.covariances, path, out)


@kernel
def _overshoot(value: float, low: float, high: float, variance: float) -> float:
    if min(high - value, value - low) >= _MAX_TIGHTENING * (high - low):
        return 0.0
    margin = min(_CAUTION_SIGMAS * math.sqrt(max(variance, 0.0)), _MAX_TIGHTENING * (high - low))
    return max(value - high + margin, 0.0) + min(value - low - margin, 0.0)


@kernel
def _values(
    weights: Array,
    low: Array,
    high: Array,
    dt: float,
    covariances: Array,
    states: Array,
    out: Array,
) -> None:
    for i in range(len(weights)):
        for k in range(len(covariances)):
            for path in range(len(out)):
                beyond = _overshoot(states[path, k, i], low[i], high[i], covariances[k, i, i])
                out[path] += dt * weights[i] * beyond**2


@kernel
def _derivatives(
    weights: Array,
    low: Array,
    high: Array,
    dt: float,
    covariances: Array,
    path: Path,
    out: Quadratic,
) -> None:
    for k in range(len(covariances)):
        for i in range(len(weights)):
            beyond = _overshoot(path.states[k, i], low[i], high[i], covariances[k, i, i])
            if beyond != 0.0:
                out.gradients[k, i] += 2.0 * dt * weights[i] * beyond
                out.hessians[k, i, i] += 2.0 * dt * weights[i]
