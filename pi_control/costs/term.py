"""What a cost term is. Each is a residual r, and costs |r|² a second.

Its derivatives are Gauss-Newton's: the gradient 2 Jᵀr and the Hessian 2 JᵀJ. The terms whose
Jacobian is sparse or already known add them in a kernel; `residual.py` serves any other.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from pi_control.dynamics.rollout import Path
from pi_control.numerics.compiled import Array, zeros
from pi_control.numerics.structs import Struct


class Knots(NamedTuple):
    """The H + 1 knots at which paths are judged, and the belief at each."""

    reference: Array  # (H + 1, 3n) q, v, a
    dt: float
    covariances: Array  # (H + 1, s, s)
    curvatures: Array  # (H + 1, 2n, 2n) see `Tracking.expect`


@dataclass(frozen=True)
class Quadratic(Struct):
    """A cost's derivatives by each knot's (q, v, u). At the last knot, u is the last effort."""

    gradients: Array  # (H + 1, s)
    hessians: Array  # (H + 1, s, s)
    change_weights: Array  # (m,) of (u - u_before)² a second, which spans two knots


def empty_quadratic(knots: int, n: int, m: int) -> Quadratic:
    s = 2 * n + m
    return Quadratic(*zeros((knots + 1, s), (knots + 1, s, s), m))


class Term(Protocol):
    def add_values(self, states: Array, accelerations: Array, knots: Knots, out: Array) -> None:
        """Add to `out` (K,) the cost of K paths, whose arrays are stacked from those of `Path`."""

    def add_derivatives(self, path: Path, knots: Knots, out: Quadratic) -> None: ...
