"""The cost of a plan, which is -λ log Ψ.

Per second, with e the error of (q, v) from the reference, wrapped where a joint wraps:

    eᵀ Q e + effort · u² + effort_change · (u - u_before)² + acceleration · (a - a_ref)²
           + limit · (the distance of (q, v) beyond its bounds)²

The last knot counts for `terminal_s` seconds. The first term is taken under the belief (eq. 11),
which discounts it where the model is unsure; the bounds tighten there instead.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pi_control.dynamics.rollout import Path
from pi_control.numerics.compiled import Array, kernel, zeros
from pi_control.numerics.linalg import add_transposed_product, dot, invert, wrap_angle
from pi_control.numerics.structs import Struct

_MAX_OPTIMISM = 1.0  # bound on tr(cΣQ): unbounded, ignorance makes doing nothing look optimal
_CAUTION_SIGMAS = 2.0
_MAX_TIGHTENING = 0.15  # share of the range, from each side


class Cost(NamedTuple):
    reference: Array  # (H + 1, 3n) q, v, a
    state: Array  # (2n,) the diagonal of Q
    effort: Array  # (m,)
    effort_change: Array  # (m,)
    acceleration: Array  # (n,)
    limit: Array  # (2n,)
    low: Array  # (2n,)
    high: Array  # (2n,)
    wraps: Array  # (2n,) bool
    dt: float
    terminal_s: float
    temperature: float  # λ
    # (H + 1, n + 1, n) a further cost's Hessian by q, with its gradient below; or no knots
    extra: Array = np.zeros((0, 0, 0))


@dataclass(frozen=True)
class ExpectedCost(Struct):
    """What the belief makes of the state cost at each knot."""

    curvatures: Array  # (H + 1, 2n, 2n) the discounted Q, times the knot's duration
    constants: Array  # (H + 1,)
    tightening: Array  # (H + 1, 2n)
    error: Array  # (2n,) scratch
    rows: Array  # (n, 3n) scratch


def empty_expected_cost(knots: int, n: int) -> ExpectedCost:
    shapes = (knots + 1, 2 * n, 2 * n), knots + 1, (knots + 1, 2 * n), 2 * n, (n, 3 * n)
    return ExpectedCost(*zeros(*shapes))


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
def expect(cost: Cost, covariances: Array, out: ExpectedCost) -> float:
    """Fill `out`, and return the sum of its constants."""
    size, knots = len(cost.state), len(covariances) - 1
    for k in range(knots + 1):
        duration = cost.dt if k < knots else cost.terminal_s
        c, optimism = 2.0 * duration / cost.temperature, 0.0
        for i in range(size):
            variance = max(covariances[k, i, i], 0.0)
            optimism += c * variance * cost.state[i]
            most = _MAX_TIGHTENING * (cost.high[i] - cost.low[i])
            out.tightening[k, i] = min(_CAUTION_SIGMAS * math.sqrt(variance), most)
        c /= 1.0 + optimism / _MAX_OPTIMISM
        curvature = out.curvatures[k]
        log_determinant = discount(cost.state, covariances[k], c, curvature)
        out.constants[k] = 0.5 * cost.temperature * log_determinant
        for i in range(size):
            for j in range(size):
                curvature[i, j] *= duration
    return out.constants.sum()


@kernel
def state_error(state: Array, reference: Array, wraps: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = state[i] - reference[i]
        if wraps[i]:
            out[i] = wrap_angle(out[i])


@kernel
def _overshoot(value: float, low: float, high: float, tightening: float) -> float:
    return max(value - high + tightening, 0.0) + min(value - low - tightening, 0.0)


@kernel
def path_cost(cost: Cost, expected: ExpectedCost, path: Path) -> float:
    """The total; infinite for a path that is not finite."""
    size, knots, error = len(cost.state), len(path.accelerations), expected.error
    total = 0.0
    for k in range(knots + 1):
        state = path.states[k]
        state_error(state, cost.reference[k], cost.wraps, error)
        total += expected.constants[k]
        running = 0.0
        for i in range(size):
            total += error[i] * dot(expected.curvatures[k, i], error, size)
            beyond = _overshoot(state[i], cost.low[i], cost.high[i], expected.tightening[k, i])
            running += cost.limit[i] * beyond**2
        if k < knots:
            for i in range(len(cost.effort)):
                effort = path.states[k + 1, size + i]
                running += cost.effort[i] * effort**2
                running += cost.effort_change[i] * (effort - state[size + i]) ** 2
            for j in range(len(cost.acceleration)):
                miss = path.accelerations[k, j] - cost.reference[k, size + j]
                running += cost.acceleration[j] * miss**2
        total += cost.dt * running
    return total if abs(total) < math.inf else math.inf


@kernel
def add_knot_derivatives(
    cost: Cost, expected: ExpectedCost, path: Path, k: int, gradient: Array, hessian: Array
) -> None:
    """Add the derivatives by (q, v, u) of knot k's cost, but for the change of effort."""
    size, error, state, twice_dt = len(cost.state), expected.error, path.states[k], 2.0 * cost.dt
    state_error(state, cost.reference[k], cost.wraps, error)
    for i in range(size):
        gradient[i] += 2.0 * dot(expected.curvatures[k, i], error, size)
        for j in range(size):
            hessian[i, j] += 2.0 * expected.curvatures[k, i, j]
        beyond = _overshoot(state[i], cost.low[i], cost.high[i], expected.tightening[k, i])
        if beyond != 0.0:
            gradient[i] += twice_dt * cost.limit[i] * beyond
            hessian[i, i] += twice_dt * cost.limit[i]
    for i in range(size // 2 if len(cost.extra) else 0):
        gradient[i] += cost.extra[k, size // 2, i]
        for j in range(size // 2):
            hessian[i, j] += cost.extra[k, i, j]
    if k == len(path.accelerations):
        return
    for i in range(len(cost.effort)):
        gradient[size + i] += twice_dt * cost.effort[i] * path.states[k + 1, size + i]
        hessian[size + i, size + i] += twice_dt * cost.effort[i]
    slopes, weighted = path.jacobians[k], expected.rows
    for j in range(len(cost.acceleration)):
        miss = path.accelerations[k, j] - cost.reference[k, size + j]
        for a in range(len(gradient)):
            weighted[j, a] = twice_dt * cost.acceleration[j] * slopes[j, a]
            gradient[a] += weighted[j, a] * miss
    add_transposed_product(slopes, weighted, hessian)
