"""What a planner is given at each step, and what it returns."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pi_control.dynamics.rollout import EffortLimits, Start, empty_rollout
from pi_control.numerics.compiled import Array
from pi_control.solvers.costs import Cost, empty_expected_cost, path_cost


class ExtraCost(Protocol):
    """A further cost of a path's states (H + 1, s)."""

    def value(self, states: Array) -> float: ...

    def derivatives(self, states: Array) -> Array:
        """As `Cost.extra` takes them."""


@dataclass(frozen=True)
class Problem:
    """All that one planning step is given."""

    start: Start
    cost: Cost
    limits: EffortLimits
    order: int = 2
    sweeps: int = 2
    restarts: bool = True
    propagate: bool = True
    adapt_control_cost: bool = True
    smoothing: Array | None = None  # see dynamics/smoothed_step.py
    warm_start: tuple[Array, Array, Array] | None = None  # (q, v), efforts and gains, by knot
    extra: ExtraCost | None = None


class Plan:
    """A path, the policy about it, and the belief along it."""

    def __init__(self, knots: int, n: int, m: int) -> None:
        self.knots = knots
        self.path, self.policy, self.spread = empty_rollout(knots, n, m)
        self.trial = empty_rollout(knots, n, m)[0]
        self.expected = empty_expected_cost(knots, n)
        self.control_costs = np.zeros((knots, m, m))
        self.cost = math.inf
        self.unavoidable_cost = 0.0  # the part that the uncertainty alone causes
        self.gradient, self.hessian = np.zeros(2 * n), np.zeros((2 * n, 2 * n))  # by (q, v)
        self.step_size = 1.0  # what the line search tries first
        self.age = 0  # steps since its start

    def avoidable_cost(self, problem: Problem) -> float:
        """Under the cost of `problem`, if its horizon is ours."""
        same = len(problem.cost.reference) == self.knots + 1
        now = path_cost(problem.cost, self.expected, self.path) if same else 0.0
        return max(now, self.cost) - self.unavoidable_cost
