"""The cost of a plan, which is -λ log Ψ: the sum of its terms. Both solvers read this."""

import math
from typing import NamedTuple, TypeVar, cast

import numpy as np

from pi_control.costs.term import Knots, Quadratic, Term
from pi_control.costs.tracking import Tracking
from pi_control.dynamics.rollout import Path
from pi_control.numerics.compiled import Array

Kind = TypeVar("Kind")


class Cost(NamedTuple):
    terms: list[Term]  # the first is a `Tracking`
    reference: Array  # (H + 1, 3n) q, v, a
    dt: float

    @property
    def tracking(self) -> Tracking:
        return cast(Tracking, self.terms[0])

    def of(self, kind: type[Kind]) -> list[Kind]:
        return [term for term in self.terms if isinstance(term, kind)]

    def knots(self, covariances: Array, curvatures: Array) -> Knots:
        return Knots(self.reference, self.dt, covariances, curvatures)

    def values(self, states: Array, accelerations: Array, knots: Knots) -> Array:
        """(K,) of K paths, without the part that `Tracking.expect` returns. They may be NaN."""
        out = np.zeros(len(states))
        for term in self.terms:
            term.add_values(states, accelerations, knots, out)
        return out

    def value(self, path: Path, knots: Knots) -> float:
        """Likewise of one path; infinite if it is not finite."""
        value = self.values(path.states[None], path.accelerations[None], knots).item()
        return value if math.isfinite(value) else math.inf

    def expand(self, path: Path, knots: Knots, out: Quadratic) -> None:
        """Fill `out` with the derivatives about `path`."""
        for array in (out.gradients, out.hessians, out.change_weights):
            array.fill(0.0)
        for term in self.terms:
            term.add_derivatives(path, knots, out)
