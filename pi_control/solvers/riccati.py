"""One knot of a backward sweep, whatever the dynamics: Riccati's step, with bounded controls.

The state is (x, the control before), of size s. The caller pulls the value's gradient p and
Hessian P back through its own dynamics and adds its own cost, which makes them derivatives by
(x, u). `minimise_control` takes u out, so that they are by (x, the control before) again.
"""

from dataclasses import dataclass

from pi_control.numerics.box_qp import BoxQp, empty_box_qp, solve_box_qp
from pi_control.numerics.compiled import Array, kernel, zeros
from pi_control.numerics.linalg import (
    add_product,
    add_rows,
    add_transposed_product,
    copy_matrix,
    copy_vector,
    dot,
    symmetrise,
)
from pi_control.numerics.structs import Struct


@dataclass(frozen=True)
class Riccati(Struct):
    """After a sweep, p and P of the first knot; and scratch."""

    qp: BoxQp
    gradient: Array  # (s,)
    hessian: Array  # (s, s)
    mixed: Array  # (m, s) the second derivative by control and state
    pushed: Array  # (m, s)
    rows: Array  # (s, s) for the caller's pull-back


def empty_riccati(size: int, m: int) -> Riccati:
    """For `size` entries in x, and m in u."""
    s = size + m
    return Riccati(empty_box_qp(m), *zeros(s, (s, s), (m, s), (m, s), (s, s)))


@kernel
def _split(
    work: Riccati, change: Array, weights: Array, dt: float, damping: Array, order: int
) -> None:
    """Move the control's part of p and P into the QP, and put the control before in its place."""
    qp, p, hessian = work.qp, work.gradient, work.hessian
    m, size = len(change), len(p) - len(change)
    if order == 1:
        hessian[:] = 0.0
    for i in range(m):
        stiffness, u = 2.0 * dt * weights[i], size + i
        qp.gradient[i] = p[u] + stiffness * change[i]
        p[u] = -stiffness * change[i]
        stiffness *= order - 1
        for j in range(m):
            qp.hessian[i, j] = hessian[u, size + j] + damping[i, j]
            work.mixed[i, size + j] = hessian[u, size + j] = 0.0
        for j in range(size):
            work.mixed[i, j] = 0.5 * (hessian[u, j] + hessian[j, u])
            hessian[u, j] = hessian[j, u] = 0.0
        qp.hessian[i, i] += stiffness
        work.mixed[i, u], hessian[u, u] = -stiffness, stiffness
    symmetrise(hessian)


@kernel
def _push(work: Riccati, gains: Array) -> None:
    """pushed = mixed + the QP's Hessian · gains: how the state moves the control's gradient."""
    copy_matrix(work.mixed, work.pushed)
    add_product(1.0, work.qp.hessian, gains, work.pushed)


@kernel
def minimise_control(
    work: Riccati,
    control: Array,
    max_size: Array,
    change_weights: Array,
    dt: float,
    damping: Array,
    order: int,
    correction: Array,
    gains: Array,
) -> float:
    """Fill `correction` (m,) and `gains` (m, s), and return the cost that they should save.

    On entry `correction` is u - u_before, whose square costs dt · `change_weights`, and work.qp
    has the bounds on δu. `damping` (m, m) weighs δu alone. Order 1 drops P.
    """
    qp, p, hessian, (m, s) = work.qp, work.gradient, work.hessian, gains.shape
    _split(work, correction, change_weights, dt, damping, order)
    solve_box_qp(qp)
    copy_vector(qp.solution, correction)

    gains[:] = 0.0
    for i in range(m):
        # A control at its rate limit follows the one before; one at its limit has no gain.
        if qp.side[i] != 0.0 and abs(control[i] + correction[i]) < 0.999999 * max_size[i]:
            gains[i, s - m + i] = 1.0
    _push(work, gains)
    add_product(-1.0, qp.free_inverse, work.pushed, gains)
    _push(work, gains)
    saving, slope = 0.0, qp.scratch[0]
    for i in range(m):
        curved = dot(qp.hessian[i], correction, m)
        saving -= correction[i] * (qp.gradient[i] + 0.5 * curved)
        slope[i] = qp.gradient[i] + curved
    add_rows(slope, gains, p, m)
    add_rows(correction, work.mixed, p, m)
    add_transposed_product(gains, work.pushed, hessian)
    add_transposed_product(work.mixed, gains, hessian)
    return saving
