"""The effort u, and its change from the knot before."""

from typing import NamedTuple

from pi_control.costs.term import Knots, Quadratic
from pi_control.dynamics.rollout import Path
from pi_control.numerics.compiled import Array, kernel


class Effort(NamedTuple):
    weights: Array  # (m,)
    change_weights: Array  # (m,)

    def add_values(self, states: Array, accelerations: Array, knots: Knots, out: Array) -> None:
        _values(*self, knots.dt, states, out)

    def add_derivatives(self, path: Path, knots: Knots, out: Quadratic) -> None:
        _derivatives(*self, knots.dt, path, out)


@kernel
def _values(weights: Array, change_weights: Array, dt: float, states: Array, out: Array) -> None:
    for path in range(len(out)):
        u, total = states[path, :, -len(weights) :], 0.0
        for k in range(1, len(u)):
            for i in range(len(weights)):
                change = u[k, i] - u[k - 1, i]
                total += weights[i] * u[k, i] ** 2 + change_weights[i] * change**2
        out[path] += dt * total


@kernel
def _derivatives(
    weights: Array, change_weights: Array, dt: float, path: Path, out: Quadratic
) -> None:
    for i in range(len(weights)):
        u = path.states.shape[1] - len(weights) + i
        out.change_weights[i] += change_weights[i]
        for k in range(len(path.accelerations)):
            out.gradients[k, u] += 2.0 * dt * weights[i] * path.states[k + 1, u]
            out.hessians[k, u, u] += 2.0 * dt * weights[i]
