"""The backward sweep of the desirability (eq. 12 to 14), and the control law (eq. 9).

V = -λ log Ψ has the gradient p and the Hessian P by the state (q, v, the effort before).

    order 2:  δu = -(R + BᵀPB)⁻¹ Bᵀp, with feedback gains: Riccati's recursion
    order 1:  δu = -R⁻¹ Bᵀp = G⁺ Σ_f ∇Ψ / Ψ, as printed: P is dropped, and there are no gains

Both keep δu within the limits of effort and of its rate. The belief is held fixed.
"""

from pi_control.costs.term import Quadratic
from pi_control.dynamics.rollout import AffinePolicy, EffortLimits, Path, effort_bounds
from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.linalg import (
    add_matrix,
    add_rows,
    add_scaled,
    add_transposed_product,
    copy_matrix,
    copy_vector,
    split,
    transpose,
)
from pi_control.numerics.simd import WIDTH, load, store
from pi_control.solvers.riccati import Riccati, minimise_control


@kernel
def _pull_back(work: Riccati, jacobian: Array, dt: float, order: int) -> None:
    """p ← Fᵀp and P ← FᵀPF, where F takes (q, v, u) to the next state."""
    n, size, p, hessian, rows = len(jacobian), jacobian.size, work.gradient, work.hessian, work.rows
    for j in range(n):
        rows[0, j] = dt * (0.5 * dt * p[j] + p[n + j])
        p[n + j] += dt * p[j]
    add_rows(rows[0], jacobian, p, n)
    for side in range(2 if order == 2 else 0):
        for i in range(0, size, WIDTH):
            by_q, by_v = load(hessian, i, size - i), load(hessian, size + i, size - i)
            store(rows, i, size - i, dt * (0.5 * dt * by_q + by_v))
            store(hessian, size + i, size - i, by_v + dt * by_q)
        add_transposed_product(jacobian, rows, hessian)
        if side == 0:  # the result is symmetric
            transpose(hessian)


@kernel
def sweep(
    work: Riccati,
    cost: Quadratic,
    dt: float,
    control_costs: Array,
    limits: EffortLimits,
    path: Path,
    order: int,
    policy: AffinePolicy,
) -> float:
    """Fill `policy`, and return the cost that a full step is expected to save."""
    qp, p, hessian = work.qp, work.gradient, work.hessian
    m, (knots, n) = len(work.mixed), path.accelerations.shape
    efforts = split(path.states, n)[2]
    copy_vector(cost.gradients[knots], p)
    copy_matrix(cost.hessians[knots], hessian)
    saving = 0.0
    for k in range(knots - 1, -1, -1):
        _pull_back(work, path.jacobians[k], dt, order)
        add_scaled(1.0, cost.gradients[k], p, len(p))
        add_matrix(cost.hessians[k], hessian)
        effort, before, gains = efforts[k + 1], efforts[k], policy.gains[k]
        correction = policy.corrections[k]
        for i in range(m):
            low, high = effort_bounds(limits, i, before[i])
            qp.low[i], qp.high[i] = low - effort[i], high - effort[i]
            correction[i] = effort[i] - before[i]
        change, damping = cost.change_weights, control_costs[k]
        saving += minimise_control(
            work, effort, limits.size, change, dt, damping, order, correction, gains
        )
    return saving
