"""Model predictive control: from a goal and a state estimate to one period's feedback policy."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from pi_control.control.goals import Goal, JointGoal, TrajectoryGoal
from pi_control.control.objective import Objective
from pi_control.control.policy import FeedbackPolicy
from pi_control.costs.residual import Residual
from pi_control.dynamics.model import LearnedModel
from pi_control.dynamics.rollout import EffortLimits, Start
from pi_control.errors import FaultError, InputError
from pi_control.estimation.delay import DelayEstimator
from pi_control.numerics.compiled import Array
from pi_control.settings.controller import Settings
from pi_control.solvers.composition import Composite, Library
from pi_control.solvers.forward_backward.solver import ForwardBackward
from pi_control.solvers.plan import Plan, PlanningProblem, Solver
from pi_control.solvers.sampling.robots import Efforts
from pi_control.solvers.sampling.solvers import effort_noise, sampling_solver

_RETURN_S = 0.3
SOLVERS: dict[str, Callable[[LearnedModel, np.random.Generator], Solver]] = {
    "forward_backward": ForwardBackward,
    "sampling": sampling_solver,
}


class RecedingHorizon:
    def __init__(self, model: LearnedModel, settings: Settings, rng: np.random.Generator) -> None:
        self._model, self._dt, robot = model, 1.0 / settings.rate, model.robot
        self._solver, self._alone = SOLVERS[settings.solver](model, rng), False
        self._limits = EffortLimits(robot.max_effort, robot.max_effort_rate * self._dt)
        # An effort at its rate limit has no feedback, so a sweep that met the limit at most knots
        # would let an arm flail. An arm's plan is made gentle instead, and clamped afterwards.
        self._gentle = model.m == model.n and self._solver.has_gains
        edges = robot.min_position, robot.max_position, np.full(model.n, settings.smoothing)
        self._smoothing = np.column_stack(edges) if settings.smoothing else None
        self.library = Library(robot, self._dt)
        self.tune(settings, ())
        self.set_goal(None)
        self.reset()

    def tune(self, settings: Settings, added: Iterable[Residual]) -> None:
        self._settings, self.objective = settings, Objective(settings, self._model, added)
        if self.objective.residuals and self._alone:
            self.set_goal(self.goal)  # only a solver sees them

    def diagnostics(self) -> dict[str, float]:
        log_psi = -self.plan.cost / self._settings.temperature if self.plan else -math.inf
        values = {"psi": math.exp(min(log_psi, 0.0)), "log_psi": log_psi}
        if self.plan and (spheres := self.objective.keep_out):
            values["keep_out_clearance_m"] = spheres[0].clearance_m(self.plan.path.states[0])
        return values | self._solver.diagnostics()

    def sampling_problem(self) -> Efforts:
        if not isinstance(self.goal, JointGoal):
            raise InputError("A sampling problem needs a goal. Call set_goal or set_pose_goal.")
        model, size = self._model, self._model.layout.size
        start = Start(np.zeros(size), np.zeros((size, size)), np.zeros(model.n))
        cost = self.objective.cost(self.goal.reference(0.0, 0, self._dt))
        noise = effort_noise(model, self._settings.sampling_noise)
        problem = PlanningProblem(start, cost, self._limits, self._settings)
        return Efforts(model, problem, noise, 0.0, 0.0 * noise)

    def set_goal(self, goal: Goal | None, composite_alone: bool = False) -> None:
        """None holds the pose of the next step."""
        if composite_alone and self.objective.residuals:
            raise InputError("A composite cannot see `keep_out` or an added cost. Use set_goal.")
        position = goal.position if isinstance(goal, JointGoal) else None
        composite = None
        if position is not None and (composite_alone or self.library.usable):
            temperature = self._settings.composition_temperature
            composite = Composite(self._model.robot, self.library.usable, position, temperature)
        self.goal, self._composite, self._alone = goal, composite, composite_alone
        self._goal_time = math.nan
        self._pose_to_hold: JointGoal | None = None
        self.library.begin(None if composite_alone else position)

    def reset(self) -> None:
        """Drop the plan. A trajectory that has begun is dropped too, and the pose held."""
        self._solver.reset()
        self.plan: Plan | None = None
        self.reference: Array | None = None  # (H + 1, 3n) of the latest plan
        self._plan_time, self._ready_at = math.nan, -math.inf
        begun = isinstance(self.goal, TrajectoryGoal) and not math.isnan(self._goal_time)
        self.set_goal(None if begun else self.goal, self._alone)

    @property
    def resting_pose(self) -> Array | None:
        """(n,) the reference, if that stands still and the plan has nothing else to mind."""
        if self.plan is None or self.reference is None or self.objective.residuals:
            return None
        first, last = self.reference[[0, -1]]
        return (
            first[self._model.layout.q]
            if (first == last).all() and not first[self._model.n :].any()
            else None
        )

    def return_to(self, q: Array, t: float) -> None:
        """After a probe that began at q and ended at t. A trajectory waits for the return."""
        self._pose_to_hold = JointGoal(np.clip(q, *self._model.robot.allowed_range))
        self._ready_at = t + _RETURN_S

    def steer(
        self,
        t: float,
        delay: DelayEstimator,
        start: Start,
        softening: Array,
        in_budget: Callable[[], bool],
    ) -> FeedbackPolicy:
        """The policy for commands sent from t on, which act after `delay`. Raises FaultError."""
        settings, layout, lead_s = self._settings, self._model.layout, delay.delay_s
        state, is_new = start.state[layout.x].copy(), math.isnan(self._goal_time)
        waits = t < self._ready_at and isinstance(self.goal, TrajectoryGoal)
        if is_new and not waits:
            self._goal_time = t
        if self._composite and self._alone:
            return self._compose(t, self._composite, state, start.disturbance)
        if self._pose_to_hold is None:
            self._pose_to_hold = JointGoal(
                np.clip(state[layout.q], *self._model.robot.allowed_range)
            )
        if is_new and not waits and isinstance(self.goal, TrajectoryGoal):
            self.goal.begin(t, state[layout.q], self._ready_at)
        goal = self._pose_to_hold if waits or not self.goal else self.goal
        self.reference = reference = goal.reference(t + lead_s, settings.horizon, self._dt)
        warm_start = None
        if is_new and self._composite:
            warm_start = self._composite.warm_start(state, settings.horizon)
        lag_s, limits = lead_s + delay.spread_s, self._limits
        cost = self.objective.cost(reference, softening, lag_s, state if self._gentle else None)
        if self._gentle:
            limits = limits._replace(change=np.full(self._model.m, np.inf))
        problem = PlanningProblem(start, cost, limits, settings, self._smoothing, warm_start)
        self.plan = plan = self._solver.plan(problem, self._shift(t + lead_s), in_budget)
        if not math.isfinite(plan.cost):
            for term in (term for term in self.objective.residuals if not term.finite):
                raise FaultError(f"The cost '{term.name}' is not finite. Correct or remove it.")
            raise FaultError("The planner found no finite plan.")
        path, gains = plan.path, plan.policy.gains[0, :, layout.x].copy()
        effort = path.states[1, layout.u].copy()
        # A detour is no guide to other goals, and sampled efforts have no gains.
        if self.objective.residuals or not self._solver.has_gains:
            self.library.begin(None)
        elif self.library.recording:
            value = plan.cost, plan.gradient.copy(), plan.hessian.copy()
            self.library.record(state, effort, gains, *value)
        return FeedbackPolicy(t, state, effort, path.accelerations[0].copy(), gains)

    def _shift(self, t: float) -> int:
        """How many knots have passed since the last plan."""
        if math.isnan(self._plan_time):
            self._plan_time = t
        shift = max(round((t - self._plan_time) / self._dt), 0)
        self._plan_time += shift * self._dt
        return shift

    def _compose(
        self, t: float, composite: Composite, state: Array, disturbance: Array
    ) -> FeedbackPolicy:
        self._solver.reset()
        self.plan = None
        effort, gains = composite.policy(t - self._goal_time, state)
        step = self._model.local(state, effort, disturbance, self._dt)
        return FeedbackPolicy(t, state, effort, step.acceleration.copy(), gains)
