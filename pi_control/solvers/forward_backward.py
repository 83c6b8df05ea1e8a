"""Algorithm 1 of Pan, Theodorou and Kontitsis (2015), as a receding-horizon planner.

Each step shifts the last plan to the new state, matches moments forward under its gains, sweeps
backward, and searches along the correction. While the plan ends away from the goal, a second one
from a random start is improved beside it, and takes over once it costs less.
"""

import math
from collections.abc import Callable

import numpy as np

from pi_control.dynamics.model import LearnedModel
from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.linalg import copy_matrix
from pi_control.solvers.control_cost import adapt_control_cost
from pi_control.solvers.costs import Cost, expect, path_cost, state_error
from pi_control.solvers.plan import Plan, Problem
from pi_control.solvers.sweep import empty_sweep, sweep

_MIN_DAMPING = 1e-5  # of the largest state weight; more stalls a joint that sticks
_CONVERGED = 1e-3  # share of the cost that a sweep must promise, to be worth a rollout
_AS_PROMISED = 0.05  # of the saving: the problem was as good as quadratic, so it is solved
_NEGLIGIBLE = 1e-4  # cost: 0.01 rad for a second, at a weight of one
_TRIES_PER_SWEEP = 2
_ARRIVED = 0.05  # weighted squared error at the end of the plan, over the largest weight
_CHALLENGER_STEPS = 8
_PROGRESS, _PATIENCE_STEPS = 0.98, 5  # a step that leaves more of the cost is idle
_DERAILED = 3.0  # growth of the cost in one step, at which a fresh plan is tried too


class ForwardBackward:
    def __init__(self, model: LearnedModel, rng: np.random.Generator) -> None:
        self._model, self._rng = model, rng
        self._sweep = empty_sweep(model.n, model.m)
        self._scratch = np.zeros((3, model.m, model.n))
        self._plan: Plan | None = None
        self._challenger: Plan | None = None
        self._idle_steps = 0

    def reset(self) -> None:
        self._plan = self._challenger = None

    def plan(
        self, problem: Problem, shift: int, in_budget: Callable[[], bool] = lambda: True
    ) -> Plan:
        """The best plan, `shift` knots after the last. Its cost is infinite if all failed.

        Once `in_budget` says no, the shifted plan and its gains go on as they are.
        """
        plan, derailed = self._plan, False
        if plan is not None:
            # Gains made for the last model can be unstable on this one. A new goal costs more too,
            # so the last path is judged by the present cost.
            before = plan.avoidable_cost(problem)
            plan = self._improve(self._follow_best(plan, problem, shift), problem, in_budget)
            after = plan.cost - plan.unavoidable_cost
            derailed = not after < _DERAILED * before + _ARRIVED * problem.cost.dt
            self._idle_steps = 0 if after < _PROGRESS * before else self._idle_steps + 1
        if plan is None or derailed:
            fresh = self._follow_best(self._first_guess(problem, random=False), problem, 0)
            fresh = self._improve(fresh, problem, in_budget)
            plan = plan if plan and plan.cost < fresh.cost else fresh
        challenger, self._challenger = self._challenger, None
        arrives = self._arrives(plan, problem.cost)
        self._idle_steps *= not arrives
        # With a motor on each joint, a plan that still gains will arrive by itself.
        patient = self._model.m == self._model.n and self._idle_steps < _PATIENCE_STEPS
        stuck = problem.restarts and not (arrives or patient)
        if stuck and not derailed and in_budget():
            if challenger is None or challenger.age >= _CHALLENGER_STEPS:
                challenger, shift = self._first_guess(problem, random=True), 0
            challenger = self._improve(self._follow(challenger, problem, shift), problem, in_budget)
            if challenger.cost < plan.cost:
                plan, challenger = challenger, plan
            self._challenger = challenger if math.isfinite(challenger.cost) else None
        self._plan = plan if math.isfinite(plan.cost) else None
        return plan

    def _first_guess(self, problem: Problem, random: bool) -> Plan:
        """The holding effort, plus blocks of random effort if asked."""
        model, knots = self._model, len(problem.cost.reference) - 1
        plan = Plan(knots, model.n, model.m)
        plan.path.states[:] = problem.start.state
        efforts = plan.path.states[1:, 2 * model.n :]
        efforts[:] = model.holding_effort(problem.start.state[: model.n])
        if random:
            block = int(self._rng.integers(knots // 8, knots // 3 + 1)) + 1
            levels = self._rng.uniform(-1, 1, (knots // block + 1, model.m))
            efforts += problem.limits.size * levels[np.arange(knots) // block]
        elif model.m == model.n:
            # Open loop, the slightest error lets an arm fall: damp it until a sweep has gains.
            mass, actuated = model.mass_matrix(problem.start.state[: model.n]), model.robot.actuated
            plan.policy.gains[:, :, model.n : 2 * model.n] = -0.3 / problem.cost.dt * mass[actuated]
            plan.path.jacobians[:, :, 2 * model.n :] = np.linalg.inv(mass)[:, actuated]
            plan.path.states[:, model.n : 2 * model.n] = 0.0
        return plan

    def _from_warm_start(self, states: Array, efforts: Array, gains: Array) -> Plan:
        plan, size = Plan(len(states), self._model.n, self._model.m), states.shape[1]
        plan.path.states[:-1, :size], plan.path.states[1:, size:] = states, efforts
        plan.policy.gains[:, :, :size] = gains
        return plan

    def _follow_best(self, old: Plan, problem: Problem, shift: int) -> Plan:
        """Follow `old`, or the problem's warm start if that costs less."""
        plan = self._follow(old, problem, shift)
        if not problem.warm_start:
            return plan
        warm = self._follow(self._from_warm_start(*problem.warm_start), problem, 0)
        return warm if warm.cost < plan.cost else plan

    def _follow(self, old: Plan, problem: Problem, shift: int) -> Plan:
        """The forward pass: `old` under its gains, from the new start."""
        model, cost, knots = self._model, problem.cost, len(problem.cost.reference) - 1
        plan = old if old.knots == knots else Plan(knots, model.n, model.m)
        if not problem.propagate:
            for array in plan.spread:
                array.fill(0.0)
        model.roll_out(
            problem.start,
            problem.limits,
            (old.path, old.policy),
            (plan.trial, plan.spread),
            cost.dt,
            shift=shift,
            propagate=problem.propagate,
            planning=True,
            smoothing=problem.smoothing,
        )
        plan.path, plan.trial = plan.trial, plan.path
        _shift_gains(old.policy.gains, shift, plan.policy.gains)
        plan.unavoidable_cost = expect(cost, plan.spread.covariances, plan.expected)
        plan.cost = path_cost(cost, plan.expected, plan.path)
        if problem.extra:
            plan.cost += problem.extra.value(plan.path.states)
        plan.age += 1
        errors, size = plan.spread.model_errors, problem.limits.size
        high = cost.dt * _damping(cost.effort, cost.state, size)
        low, high = (0.01 * high, high) if problem.adapt_control_cost else (high, 0.0)
        adapt_control_cost(
            plan.path.jacobians,
            errors,
            size,
            cost.temperature,
            (low, high),
            self._scratch,
            plan.control_costs,
        )
        return plan

    def _improve(self, plan: Plan, problem: Problem, in_budget: Callable[[], bool]) -> Plan:
        cost, limits = problem.cost, problem.limits
        for _ in range(problem.sweeps):
            if not (math.isfinite(plan.cost) and in_budget()):
                break
            if problem.extra:
                cost = cost._replace(extra=problem.extra.derivatives(plan.path.states))
            saving = sweep(
                self._sweep,
                cost,
                plan.expected,
                plan.control_costs,
                limits,
                plan.path,
                problem.order,
                plan.policy,
            )
            if not math.isfinite(saving):
                plan.cost = math.inf
                break
            size = len(plan.gradient)
            plan.gradient[:] = self._sweep.gradient[:size]
            plan.hessian[:] = self._sweep.hessian[:size, :size]
            promised = plan.cost - saving
            nearly_converged = saving < _CONVERGED * plan.cost
            self._search_line(plan, problem, in_budget)
            solved = abs(plan.cost - promised) < max(_AS_PROMISED * saving, _NEGLIGIBLE)
            if nearly_converged or (problem.order == 2 and solved):
                break
        return plan

    def _search_line(self, plan: Plan, problem: Problem, in_budget: Callable[[], bool]) -> None:
        """Backtrack from where the last search ended, so that one rollout mostly suffices."""
        for _ in range(_TRIES_PER_SWEEP):
            self._model.roll_out(
                problem.start,
                problem.limits,
                (plan.path, plan.policy),
                (plan.trial, plan.spread),
                problem.cost.dt,
                step_size=plan.step_size,
                planning=True,
                smoothing=problem.smoothing,
            )
            cost = path_cost(problem.cost, plan.expected, plan.trial)
            if problem.extra and cost < plan.cost:
                cost += problem.extra.value(plan.trial.states)
            if cost < plan.cost:
                plan.path, plan.trial, plan.cost = plan.trial, plan.path, cost
                plan.step_size = min(2.0 * plan.step_size, 1.0)
                return
            # Order 1 knows no curvature, so it needs far smaller steps.
            plan.step_size = max(0.3 * plan.step_size, 0.03 if problem.order == 2 else 1e-9)
            if not in_budget():
                return

    def _arrives(self, plan: Plan, cost: Cost) -> bool:
        return math.isfinite(plan.cost) and _ends_at_goal(
            cost, plan.path.states, plan.expected.error
        )


@kernel
def _shift_gains(gains: Array, shift: int, out: Array) -> None:
    """Past the end, the last. `out` may be `gains`."""
    for k in range(len(out)):
        copy_matrix(gains[min(k + shift, len(gains) - 1)], out[k])


@kernel
def _damping(effort_weights: Array, state_weights: Array, max_effort: Array) -> float:
    """The largest cost per second of correcting an effort by its full size."""
    full = 0.0
    for i in range(len(max_effort)):
        full = max(full, effort_weights[i] * max_effort[i] ** 2)
    return full + _MIN_DAMPING * max(max(state_weights), 1e-6)


@kernel
def _ends_at_goal(cost: Cost, states: Array, error: Array) -> bool:
    state_error(states[-1], cost.reference[-1], cost.wraps, error)
    distance = 0.0
    for i in range(len(error)):
        distance += cost.state[i] * error[i] ** 2
    return distance <= _ARRIVED * max(cost.state)
