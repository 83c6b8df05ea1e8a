"""Minimising a small convex quadratic over a box, by an active-set method."""

from dataclasses import dataclass

from pi_control.numerics.compiled import Array, kernel, zeros
from pi_control.numerics.linalg import clip, dot, invert
from pi_control.numerics.structs import Struct


@dataclass(frozen=True)
class BoxQp(Struct):
    """min ½ xᵀ hessian x + gradientᵀ x,  low ≤ x ≤ high."""

    hessian: Array  # (m, m)
    gradient: Array  # (m,)
    low: Array  # (m,)
    high: Array  # (m,)
    solution: Array  # (m,)
    side: Array  # (m,) -1 at the low bound, 1 at the high, 0 if free
    free_inverse: Array  # (m, m) the inverse of the free block, and zero elsewhere
    scratch: Array  # (2, m)


def empty_box_qp(m: int) -> BoxQp:
    return BoxQp(*zeros((m, m), m, m, m, m, m, (m, m), (2, m)))


@kernel
def solve_box_qp(qp: BoxQp) -> None:
    m, x, side, inverse = len(qp.gradient), qp.solution, qp.side, qp.free_inverse
    slope, move = qp.scratch[0], qp.scratch[1]
    for i in range(m):
        x[i], side[i] = clip(0.0, qp.low[i], qp.high[i]), 0.0
    for _ in range(4 * m):
        for i in range(m):
            slope[i] = qp.gradient[i] + dot(qp.hessian[i], x, m)
            for j in range(m):
                inverse[i, j] = qp.hessian[i, j] if side[i] == side[j] == 0.0 else 1.0 * (i == j)
        invert(inverse)
        reach, blocker = 1.0, -1
        for i in range(m):
            if side[i] != 0.0:
                inverse[i, i] = 0.0
            move[i] = -dot(inverse[i], slope, m)
            room = (qp.high[i] if move[i] > 0.0 else qp.low[i]) - x[i]
            if move[i] != 0.0 and room / move[i] < reach:
                reach, blocker = room / move[i], i
        for i in range(m):
            x[i] += reach * move[i]
        if blocker >= 0:
            side[blocker] = 1.0 if move[blocker] > 0.0 else -1.0
            continue
        strongest_pull, released = 0.0, -1
        for i in range(m):
            pull = side[i] * (qp.gradient[i] + dot(qp.hessian[i], x, m))
            if pull > strongest_pull:
                strongest_pull, released = pull, i
        if released < 0:
            return
        side[released] = 0.0
