"""The backward sweep of the desirability (eq. 12 to 14), and the control law (eq. 9).

V = -λ log Ψ has the gradient p and the Hessian P by the state (q, v, the effort before).

    order 2:  δu = -(R + BᵀPB)⁻¹ Bᵀp, with feedback gains: Riccati's recursion
    order 1:  δu = -R⁻¹ Bᵀp = G⁺ Σ_f ∇Ψ / Ψ, as printed: P is dropped, and there are no gains

Both keep δu within the limits of effort and of its rate. The belief is held fixed.
"""

from typing import NamedTuple

from pi_control.dynamics.rollout import EffortLimits, Path, Policy, effort_bounds
from pi_control.numerics.compiled import Array, kernel, zeros
from pi_control.numerics.linalg import add_scaled, copy_vector, dot, symmetrise, transpose
from pi_control.solvers.box_qp import BoxQp, empty_box_qp, solve_box_qp
from pi_control.solvers.costs import Cost, ExpectedCost, add_knot_derivatives


class Sweep(NamedTuple):
    """After a sweep, p and P of the first knot; and scratch."""

    gradient: Array  # (s,)
    hessian: Array  # (s, s)
    qp: BoxQp
    mixed: Array  # (m, s) the second derivative by effort and state
    pushed: Array  # (m, s)
    by_acceleration: Array  # (n, s)


def empty_sweep(n: int, m: int) -> Sweep:
    s = 2 * n + m
    return Sweep._make([*zeros(s, (s, s)), empty_box_qp(m), *zeros((m, s), (m, s), (n, s))])


@kernel
def _pull_back(work: Sweep, jacobian: Array, dt: float, order: int) -> None:
    """p ← Fᵀp and P ← FᵀPF, where F takes (q, v, u) to the next state."""
    (n, s), p, hessian, rows = jacobian.shape, work.gradient, work.hessian, work.by_acceleration
    for j in range(n):
        rows[j, 0] = dt * (0.5 * dt * p[j] + p[n + j])
        p[n + j] += dt * p[j]
    for j in range(n):
        add_scaled(rows[j, 0], jacobian[j], p, s)
    for _ in range(2 if order == 2 else 0):
        for j in range(n):
            for i in range(s):
                rows[j, i] = dt * (0.5 * dt * hessian[j, i] + hessian[n + j, i])
                hessian[n + j, i] += dt * hessian[j, i]
        for i in range(s):
            for j in range(n):
                add_scaled(jacobian[j, i], rows[j], hessian[i], s)
        transpose(hessian)


@kernel
def _split(work: Sweep, cost: Cost, change: Array, control_cost: Array, order: int) -> None:
    """Move the effort's part of p and P into the QP, and put the effort before in its place."""
    qp, p, hessian = work.qp, work.gradient, work.hessian
    m, size = len(change), len(cost.state)
    if order == 1:
        hessian[:] = 0.0
    for i in range(m):
        stiffness, u = 2.0 * cost.dt * cost.effort_change[i], size + i
        qp.gradient[i] = p[u] + stiffness * change[i]
        p[u] = -stiffness * change[i]
        stiffness *= order - 1
        for j in range(m):
            qp.hessian[i, j] = hessian[u, size + j] + control_cost[i, j]
            work.mixed[i, size + j] = hessian[u, size + j] = 0.0
        for j in range(size):
            work.mixed[i, j] = 0.5 * (hessian[u, j] + hessian[j, u])
            hessian[u, j] = hessian[j, u] = 0.0
        qp.hessian[i, i] += stiffness
        work.mixed[i, u], hessian[u, u] = -stiffness, stiffness
    symmetrise(hessian)


@kernel
def _push(work: Sweep, gains: Array) -> None:
    """pushed = mixed + the QP's Hessian · gains: how the state moves the effort's gradient."""
    m, s = gains.shape
    for i in range(m):
        copy_vector(work.mixed[i], work.pushed[i])
        for j in range(m):
            add_scaled(work.qp.hessian[i, j], gains[j], work.pushed[i], s)


@kernel
def sweep(
    work: Sweep,
    cost: Cost,
    expected: ExpectedCost,
    control_costs: Array,
    limits: EffortLimits,
    path: Path,
    order: int,
    policy: Policy,
) -> float:
    """Fill `policy`, and return the cost that a full step is expected to save."""
    qp, p, hessian = work.qp, work.gradient, work.hessian
    (m, s), size, knots = work.mixed.shape, len(cost.state), len(path.accelerations)
    p[:] = 0.0
    hessian[:] = 0.0
    add_knot_derivatives(cost, expected, path, knots, p, hessian)
    saving = 0.0
    for k in range(knots - 1, -1, -1):
        _pull_back(work, path.jacobians[k], cost.dt, order)
        add_knot_derivatives(cost, expected, path, k, p, hessian)
        effort, before, gains = path.states[k + 1, size:], path.states[k, size:], policy.gains[k]
        correction = policy.corrections[k]
        for i in range(m):
            low, high = effort_bounds(limits, i, before[i])
            qp.low[i], qp.high[i] = low - effort[i], high - effort[i]
            correction[i] = effort[i] - before[i]
        _split(work, cost, correction, control_costs[k], order)
        solve_box_qp(qp)
        copy_vector(qp.solution, correction)

        gains[:] = 0.0
        for i in range(m):
            # An effort at its rate limit follows the one before; one at its limit has no gain.
            if qp.side[i] != 0.0 and abs(effort[i] + correction[i]) < 0.999999 * limits.size[i]:
                gains[i, size + i] = 1.0
        _push(work, gains)
        for i in range(m):
            for j in range(m):
                add_scaled(-qp.free_inverse[i, j], work.pushed[j], gains[i], s)
        _push(work, gains)
        for i in range(m):
            curved = dot(qp.hessian[i], correction, m)
            saving -= correction[i] * (qp.gradient[i] + 0.5 * curved)
            add_scaled(qp.gradient[i] + curved, gains[i], p, s)
            add_scaled(correction[i], work.mixed[i], p, s)
            for j in range(s):
                add_scaled(gains[i, j], work.pushed[i], hessian[j], s)
                add_scaled(work.mixed[i, j], gains[i], hessian[j], s)
    return saving
