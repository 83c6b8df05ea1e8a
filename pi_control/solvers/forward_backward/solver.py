"""Algorithm 1 of Pan, Theodorou and Kontitsis (2015), as a receding-horizon planner.

Each step shifts the last plan to the new state, matches moments forward under its gains, sweeps
backward, and searches along the correction. While the plan ends away from the goal, a second one
from a random start is improved beside it, and takes over once it costs less.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pi_control.costs.effort import Effort
from pi_control.costs.tracking import state_error
from pi_control.dynamics.model import LearnedModel
from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.linalg import copy_matrix
from pi_control.numerics.simd import stack_matrix
from pi_control.solvers.forward_backward.control_cost import adapt_control_cost
from pi_control.solvers.forward_backward.sweep import sweep
from pi_control.solvers.plan import Plan, PlanningProblem
from pi_control.solvers.riccati import empty_riccati

_MIN_DAMPING = 1e-5  # of the largest state weight; more stalls a joint that sticks
_CONVERGED = 1e-3  # share of the cost that a sweep must promise, to be worth a rollout
_AS_PROMISED = 0.05  # of the saving: the problem was as good as quadratic, so it is solved
_NEGLIGIBLE = 1e-4  # cost: 0.01 rad for a second, at a weight of one
_TRIES_PER_SWEEP = 2
_ARRIVED = 0.05  # weighted squared error at the end of the plan, over the largest weight
_CANDIDATE_STEPS = 8
_PROGRESS, _PATIENCE_STEPS = 0.98, 5  # a step that leaves more of the cost is idle
_DERAILED = 3.0  # growth of the cost in one step, at which a fresh plan is tried too


class ForwardBackward:
    has_gains = True

    def __init__(self, model: LearnedModel, rng: np.random.Generator) -> None:
        self._model, self._rng = model, rng
        self._sweep = empty_riccati(2 * model.n, model.m)
        self._plan: Plan | None = None
        self._candidate: Plan | None = None  # a restart
        self._idle_steps = 0

    def reset(self) -> None:
        self._plan = self._candidate = None

    def diagnostics(self) -> dict[str, float]:
        return {}

    def plan(self, problem: PlanningProblem, shift: int, in_budget: Callable[[], bool]) -> Plan:
        """Once `in_budget` says no, the shifted plan and its gains go on as they are."""
        plan, derailed = self._plan, False
        if plan is not None:
            # Gains made for the last model can be unstable on this one. A new goal costs more too,
            # so the last path is judged by the present cost.
            same = len(problem.cost.reference) == plan.knots + 1
            before = max(plan.cost_of(plan.path, problem.cost) if same else 0.0, plan.cost)
            before -= plan.unavoidable_cost
            plan = self._improve(self._follow_best(plan, problem, shift), problem, in_budget)
            after = plan.cost - plan.unavoidable_cost
            derailed = not after < _DERAILED * before + _ARRIVED * problem.cost.dt
            self._idle_steps = 0 if after < _PROGRESS * before else self._idle_steps + 1
            # From a plan at rest, a fast trajectory is many short steps away.
            derailed = derailed or (plan.step_size < 1.0 and self._tracks(problem))
        if plan is None or derailed:
            fresh = self._follow_best(self._first_guess(problem, random=False), problem, 0)
            fresh = self._improve(fresh, problem, in_budget)
            plan = plan if plan and plan.cost < fresh.cost else fresh
        candidate, self._candidate = self._candidate, None
        end, tracking = plan.path.states[-1], problem.cost.tracking
        arrives = _at_goal(end, problem.cost.reference[-1], tracking.weights, tracking.wraps)
        self._idle_steps *= not arrives
        # With a motor on each joint, a plan that still gains will arrive by itself.
        patient = self._model.m == self._model.n and self._idle_steps < _PATIENCE_STEPS
        stuck = problem.settings.restarts and problem.restartable and not (arrives or patient)
        if stuck and not derailed and in_budget():
            if candidate is None or candidate.age >= _CANDIDATE_STEPS:
                candidate, shift = self._first_guess(problem, random=True), 0
            candidate = self._improve(self._follow(candidate, problem, shift), problem, in_budget)
            if candidate.cost < plan.cost:
                plan, candidate = candidate, plan
            self._candidate = candidate if math.isfinite(candidate.cost) else None
        self._plan = plan if math.isfinite(plan.cost) else None
        return plan

    def _first_guess(self, problem: PlanningProblem, random: bool) -> Plan:
        """The holding effort, plus blocks of random effort if asked; or along a trajectory."""
        model, knots = self._model, len(problem.cost.reference) - 1
        plan, (q, v, u, *_) = Plan(knots, model.n, model.m), model.layout
        plan.path.states[:] = problem.start.state
        efforts = plan.path.states[1:, u]
        efforts[:] = model.holding_effort(problem.start.state[q])
        if random:
            block = int(self._rng.integers(knots // 8, knots // 3 + 1)) + 1
            levels = self._rng.uniform(-1, 1, (knots // block + 1, model.m))
            efforts += problem.limits.size * levels[np.arange(knots) // block]
        elif model.m == model.n:
            # Open loop, the slightest error lets an arm fall: damp it until a sweep has gains.
            mass, actuated = model.mass_matrix(problem.start.state[q]), model.robot.actuated
            rate = 0.3 / problem.cost.dt
            plan.policy.gains[:, :, v] = -rate * mass[actuated]
            plan.path.jacobians[:, :, u] = np.linalg.inv(mass)[:, actuated]
            plan.path.states[:, v] = 0.0
            if self._tracks(problem):  # by computed torque, critically damped
                wanted_q, wanted_v, wanted_a = np.split(problem.cost.reference, 3, axis=1)
                start = problem.start.state[q]
                turns = start - wanted_q[0] - model.robot.difference(start, wanted_q[0])
                plan.path.states[:, q], plan.path.states[:, v] = wanted_q + turns, wanted_v
                plan.path.accelerations[:] = wanted_a[:-1]
                plan.policy.gains[:, :, q] = 0.25 * rate * plan.policy.gains[:, :, v]
        return plan

    def _tracks(self, problem: PlanningProblem) -> bool:
        """Whether the reference moves, and a motor on each joint can follow it."""
        model = self._model
        return model.m == model.n and bool(problem.cost.reference[:, model.layout.v].any())

    def _from_warm_start(self, states: Array, efforts: Array, gains: Array) -> Plan:
        plan, layout = Plan(len(states), self._model.n, self._model.m), self._model.layout
        plan.path.states[:-1, layout.x], plan.path.states[1:, layout.u] = states, efforts
        plan.policy.gains[:, :, layout.x] = gains
        return plan

    def _follow_best(self, old: Plan, problem: PlanningProblem, shift: int) -> Plan:
        """Follow `old`, or the problem's warm start if that costs less."""
        plan = self._follow(old, problem, shift)
        if not problem.warm_start:
            return plan
        warm = self._follow(self._from_warm_start(*problem.warm_start), problem, 0)
        return warm if warm.cost < plan.cost else plan

    def _follow(self, old: Plan, problem: PlanningProblem, shift: int) -> Plan:
        """The forward pass: `old` under its gains, from the new start."""
        model, cost, knots = self._model, problem.cost, len(problem.cost.reference) - 1
        plan = old if old.knots == knots else Plan(knots, model.n, model.m)
        if not (propagate := problem.settings.propagate_uncertainty):
            for array in plan.spread:
                array.fill(0.0)
        self._roll_out(problem, old, plan, shift=shift, propagate=propagate)
        plan.path, plan.trial = plan.trial, plan.path
        _shift_gains(old.policy.gains, shift, plan.policy.gains)
        tracking, (effort,) = cost.tracking, cost.of(Effort)
        plan.unavoidable_cost = tracking.expect(
            cost.knots(plan.spread.covariances, plan.curvatures)
        )
        plan.cost = plan.cost_of(plan.path, cost)
        plan.age += 1
        errors, size = plan.spread.model_errors, problem.limits.size
        high = cost.dt * _damping(effort.weights, tracking.weights, size)
        low, high = (0.01 * high, high) if problem.settings.adapt_control_cost else (high, 0.0)
        jacobians, bounds = plan.path.jacobians, (low, high)
        adapt_control_cost(
            jacobians, errors, size, tracking.temperature, bounds, plan.control_costs
        )
        return plan

    def _roll_out(self, problem: PlanningProblem, old: Plan, new: Plan, **options: Any) -> None:
        given = problem.start, problem.limits, (old.path, old.policy), (new.trial, new.spread)
        dt, smoothing = problem.cost.dt, problem.smoothing
        self._model.roll_out(*given, dt, planning=True, smoothing=smoothing, **options)

    def _improve(self, plan: Plan, problem: PlanningProblem, in_budget: Callable[[], bool]) -> Plan:
        cost, order, x = problem.cost, problem.settings.sweep_order, self._model.layout.x
        for _ in range(problem.settings.sweeps):
            if not (math.isfinite(plan.cost) and in_budget()):
                break
            knots = cost.knots(plan.spread.covariances, plan.curvatures)
            cost.expand(plan.path, knots, plan.quadratic)
            given = plan.quadratic, cost.dt, plan.control_costs, problem.limits, plan.path, order
            saving = sweep(self._sweep, *given, plan.policy)
            if not math.isfinite(saving):
                plan.cost = math.inf
                break
            plan.gradient[:], plan.hessian[:] = self._sweep.gradient[x], self._sweep.hessian[x, x]
            promised = plan.cost - saving
            nearly_converged = saving < _CONVERGED * plan.cost
            self._search_line(plan, problem, in_budget)
            solved = abs(plan.cost - promised) < max(_AS_PROMISED * saving, _NEGLIGIBLE)
            if nearly_converged or (order == 2 and solved):
                break
        return plan

    def _search_line(
        self, plan: Plan, problem: PlanningProblem, in_budget: Callable[[], bool]
    ) -> None:
        """Backtrack from where the last search ended, so that one rollout mostly suffices."""
        for _ in range(_TRIES_PER_SWEEP):
            self._roll_out(problem, plan, plan, step_size=plan.step_size)
            cost = plan.cost_of(plan.trial, problem.cost)
            if cost < plan.cost:
                plan.path, plan.trial, plan.cost = plan.trial, plan.path, cost
                plan.step_size = min(2.0 * plan.step_size, 1.0)
                return
            # Order 1 knows no curvature, so it needs far smaller steps.
            least = 0.03 if problem.settings.sweep_order == 2 else 1e-9
            plan.step_size = max(0.3 * plan.step_size, least)
            if not in_budget():
                return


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
def _at_goal(state: Array, goal: Array, weights: Array, wraps: Array) -> bool:
    error, distance = stack_matrix(1, len(weights))[0], 0.0
    state_error(state, goal, wraps, error)
    for i in range(len(error)):
        distance += weights[i] * error[i] ** 2
    return distance <= _ARRIVED * max(weights)
