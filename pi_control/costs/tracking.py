"""The error e of (q, v) from the reference, wrapped where a joint wraps: eᵀ Q e a second.

It is taken under the belief (eq. 11), which discounts it where the model is unsure.
"""

import math
from typing import NamedTuple

from pi_control.costs.term import Knots, Quadratic
from pi_control.dynamics.rollout import Path
from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.linalg import dot, invert, wrap_angle
from pi_control.numerics.simd import WIDTH, entry, load, splat, stack_matrix, store, total

_MAX_OPTIMISM = 1.0  # bound on tr(cΣQ): unbounded, ignorance makes doing nothing look optimal


class Tracking(NamedTuple):
    weights: Array  # (2n,) the diagonal of Q
    wraps: Array  # (2n,) bool
    terminal_s: float  # for how long the last knot counts
    temperature: float  # λ

    def expect(self, knots: Knots) -> float:
        """Fill `curvatures` with the discounted Q, times each knot's duration.

        Returns the cost that the uncertainty alone causes.
        """
        return _expect(
            self.weights,
            self.terminal_s,
            self.temperature,
            knots.dt,
            knots.covariances,
            knots.curvatures,
        )

    def add_values(self, states: Array, accelerations: Array, knots: Knots, out: Array) -> None:
        _values(self.wraps, knots.reference, knots.curvatures, states, out)

    def add_derivatives(self, path: Path, knots: Knots, out: Quadratic) -> None:
        _derivatives(self.wraps, knots.reference, knots.curvatures, path, out)


@kernel
def discount(weights: Array, covariance: Array, c: float, out: Array) -> float:
    """Eq. 11: E exp(-c/2 eᵀQe) = |I + cΣQ|^-½ exp(-c/2 eᵀ out e), with out = Q (I + cΣQ)⁻¹.

    Returns log |I + cΣQ|.
    """
    size = len(weights)
    for i in range(size):
        for j in range(size):
            out[i, j] = c * covariance[i, j] * weights[j] + (i == j)
    determinant = invert(out)
    for i in range(size):
        for j in range(size):
            out[i, j] *= weights[i]
    return math.log(determinant)


@kernel
def _expect(
    weights: Array,
    terminal_s: float,
    temperature: float,
    dt: float,
    covariances: Array,
    curvatures: Array,
) -> float:
    size, cost = len(weights), 0.0
    for k in range(len(curvatures)):
        curvature = curvatures[k]
        duration = dt if k < len(curvatures) - 1 else terminal_s
        c, optimism = 2.0 * duration / temperature, 0.0
        for i in range(size):
            optimism += c * max(covariances[k, i, i], 0.0) * weights[i]
        c /= 1.0 + optimism / _MAX_OPTIMISM
        cost += 0.5 * temperature * discount(weights, covariances[k], c, curvature)
        for i in range(0, size * size, WIDTH):
            store(curvature, i, size * size - i, duration * load(curvature, i, size * size - i))
    return cost


@kernel
def state_error(state: Array, reference: Array, wraps: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = state[i] - reference[i]
        if wraps[i]:
            out[i] = wrap_angle(out[i])


@kernel
def _values(wraps: Array, reference: Array, curvatures: Array, states: Array, out: Array) -> None:
    size, error = len(wraps), stack_matrix(1, len(wraps))[0]
    for path in range(len(out)):
        sums = splat(0.0)
        for k in range(len(reference)):
            state_error(states[path, k], reference[k], wraps, error)
            for i in range(0, size, WIDTH):
                row = splat(0.0)
                for j in range(size):
                    row += entry(error, j) * load(curvatures, (k * size + j) * size + i, size - i)
                sums += row * load(error, i, size - i)
        out[path] += total(sums)


@kernel
def _derivatives(
    wraps: Array, reference: Array, curvatures: Array, path: Path, out: Quadratic
) -> None:
    error = stack_matrix(1, len(wraps))[0]
    for k in range(len(reference)):
        state_error(path.states[k], reference[k], wraps, error)
        for i in range(len(error)):
            out.gradients[k, i] += 2.0 * dot(curvatures[k, i], error, len(error))
            for j in range(0, len(error), WIDTH):
                left, row = len(error) - j, out.hessians[k, i]
                store(row, j, left, load(row, j, left) + 2.0 * load(curvatures[k, i], j, left))
