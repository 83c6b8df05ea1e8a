"""What a solver is given at each step, and what it returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pi_control.costs.cost import Cost
from pi_control.costs.term import empty_quadratic
from pi_control.dynamics.rollout import EffortLimits, Path, Start, empty_rollout
from pi_control.numerics.compiled import Array
from pi_control.settings.controller import Settings


@dataclass(frozen=True)
class PlanningProblem:
    """All that one planning step is given."""

    start: Start
    cost: Cost
    limits: EffortLimits
    settings: Settings
    smoothing: Array | None = None  # see dynamics/smoothed_step.py
    warm_start: tuple[Array, Array, Array] | None = None  # (q, v), efforts and gains, by knot
    restartable: bool = True  # False where the caller searches further afield itself


class Plan:
    """A path, the policy about it, and the belief along it."""

    def __init__(self, knots: int, n: int, m: int) -> None:
        self.knots = knots
        self.path, self.policy, self.spread = empty_rollout(knots, n, m)
        self.trial = empty_rollout(knots, n, m)[0]
        self.curvatures = np.zeros((knots + 1, 2 * n, 2 * n))  # see `Tracking.expect`
        self.quadratic = empty_quadratic(knots, n, m)
        self.control_costs = np.zeros((knots, m, m))
        self.cost = math.inf
        self.unavoidable_cost = 0.0  # the part that the uncertainty alone causes
        self.gradient, self.hessian = np.zeros(2 * n), np.zeros((2 * n, 2 * n))  # by (q, v)
        self.step_size = 1.0  # what the line search tries first
        self.age = 0  # steps since its start

    def cost_of(self, path: Path, cost: Cost) -> float:
        """Under our belief."""
        knots = cost.knots(self.spread.covariances, self.curvatures)
        return self.unavoidable_cost + cost.value(path, knots)


class Solver(Protocol):
    has_gains: bool  # and a quadratic value: feedback, rate limits and composition need them

    def reset(self) -> None: ...

    def plan(self, problem: PlanningProblem, shift: int, in_budget: Callable[[], bool]) -> Plan:
        """The plan, `shift` knots after the last. Its cost is infinite if planning failed.

        `in_budget` is asked between passes, so that feedback goes on; False ends the work.
        """

    def diagnostics(self) -> dict[str, float]: ...
