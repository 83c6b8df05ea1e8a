"""From a goal and a state estimate to the feedback law of one period."""

import math
from collections.abc import Callable

import numpy as np

from pi_control.control.goals import Goal, JointGoal, TrajectoryGoal
from pi_control.control.law import Law
from pi_control.control.limits import allowed_range
from pi_control.control.objective import build_cost, build_keep_out, cautious, within_effort_rates
from pi_control.control.settings import Settings
from pi_control.dynamics.delay import DelayEstimator
from pi_control.dynamics.model import LearnedModel
from pi_control.dynamics.rollout import EffortLimits, Start
from pi_control.errors import InputError
from pi_control.numerics.compiled import Array
from pi_control.solvers.composition import Composite, Library
from pi_control.solvers.forward_backward import ForwardBackward
from pi_control.solvers.plan import Plan, Problem
from pi_control.solvers.sampling.planner import (
    EffortPlanner,
    Options,
    SamplingPlanner,
    effort_noise,
    sampling_planner,
)
from pi_control.solvers.sampling.robots import Efforts


class Pilot:
    def __init__(self, model: LearnedModel, settings: Settings, rng: np.random.Generator) -> None:
        self._model, robot = model, model.robot
        self._dt = 1.0 / settings.rate
        kind = sampling_planner if settings.solver == "sampling" else ForwardBackward
        self._planner: SamplingPlanner | ForwardBackward = kind(model, rng)
        self._alone = False
        self._limits = EffortLimits(robot.max_effort, robot.max_effort_rate * self._dt)
        # An effort at its rate limit has no feedback, so a sweep that met the limit at most knots
        # would let an arm flail. An arm's plan is made gentle instead, and clamped afterwards.
        is_arm = model.m == model.n and not isinstance(self._planner, EffortPlanner)
        self._gentle = is_arm and bool(np.isfinite(robot.max_effort_rate).any())
        edges = robot.min_position, robot.max_position, np.full(model.n, settings.smoothing)
        self._smoothing = np.column_stack(edges) if settings.smoothing else None
        self.library = Library(robot, self._dt)
        self.tune(settings)
        self.set_goal(None)
        self.reset()

    def tune(self, settings: Settings) -> None:
        self._settings, self._cost = settings, build_cost(settings, self._model)
        self.keep_out = build_keep_out(settings, self._model, self._cost)
        if isinstance(self._planner, SamplingPlanner):
            options = settings.samples, settings.sampling_iterations, settings.sampling_noise
            self._planner.options = Options(*options)
        if self.keep_out and self._alone:
            self.set_goal(self.goal)  # only a planner sees the spheres

    def diagnostics(self) -> dict[str, float]:
        """What the latest batch of samples says, and how near a sphere is, where they apply."""
        values, planner = {}, self._planner
        sampler = planner.sampler if isinstance(planner, SamplingPlanner) else None
        if sampler and sampler.estimate:
            values["effective_sample_size"] = sampler.estimate.effective_samples
            values["raw_effective_sample_size"] = sampler.estimate.raw_effective_samples
            values["annealed_temperature"] = sampler.estimate.temperature
        if self.keep_out and self.plan:
            values["keep_out_clearance_m"] = self.keep_out.clearance_m(self.plan.path.states[0])
        return values

    def sampling_problem(self) -> Efforts:
        """The model as it learns, with the present goal, cost and limits, for Sampler or pice."""
        if not isinstance(self.goal, JointGoal):
            raise InputError("A sampling problem needs a goal. Call set_goal or set_pose_goal.")
        model, size = self._model, 2 * self._model.n + self._model.m
        start = Start(np.zeros(size), np.zeros((size, size)), np.zeros(model.n))
        cost = cautious(self._cost, model, 1.0, 0.0)
        cost = cost._replace(reference=self.goal.reference(0.0, 0, self._dt))
        task = Problem(start, cost, self._limits, extra=self.keep_out)
        return Efforts(
            model, task, effort_noise(model, self._settings.sampling_noise), 0.0, np.zeros(model.m)
        )

    def set_goal(self, goal: Goal | None, composite_alone: bool = False) -> None:
        """None holds the pose of the next step."""
        if composite_alone and self.keep_out:
            raise InputError("A composite cannot see the `keep_out` spheres. Use set_goal.")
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
        self._planner.reset()
        self.plan: Plan | None = None
        self.reference: Array | None = None  # (H + 1, 3n) of the latest plan
        self._plan_time = math.nan
        begun = isinstance(self.goal, TrajectoryGoal) and not math.isnan(self._goal_time)
        self.set_goal(None if begun else self.goal, self._alone)

    def steer(
        self,
        t: float,
        delay: DelayEstimator,
        start: Start,
        speed_share: float,
        in_budget: Callable[[], bool],
    ) -> Law | None:
        """The law for commands sent from t on, which act after `delay`. None if planning fails."""
        settings, size = self._settings, 2 * self._model.n
        lead_s = delay.delay_s
        state, is_new = start.state[:size].copy(), math.isnan(self._goal_time)
        if is_new:
            self._goal_time = t
        if self._composite and self._alone:
            return self._compose(t, self._composite, state, start.offset)
        if self._pose_to_hold is None:
            q = state[: self._model.n]
            self._pose_to_hold = JointGoal(np.clip(q, *allowed_range(self._model.robot)))
        if is_new and isinstance(self.goal, TrajectoryGoal):
            self.goal.begin(t, state[: self._model.n])
        goal = self.goal or self._pose_to_hold
        self.reference = reference = goal.reference(t + lead_s, settings.horizon, self._dt)
        warm_start = None
        if is_new and self._composite:
            warm_start = self._composite.warm_start(state, settings.horizon)
        cost = cautious(self._cost, self._model, speed_share, lead_s + delay.spread_s)
        cost, limits = cost._replace(reference=reference), self._limits
        if self._gentle:
            cost = within_effort_rates(cost, self._model, state)
            limits = limits._replace(change=np.full(self._model.m, np.inf))
        problem = Problem(
            start,
            cost,
            limits,
            order=settings.sweep_order,
            sweeps=settings.sweeps,
            restarts=settings.restarts,
            propagate=settings.propagate_uncertainty,
            adapt_control_cost=settings.adapt_control_cost,
            smoothing=self._smoothing,
            warm_start=warm_start,
            extra=self.keep_out,
        )
        self.plan = plan = self._planner.plan(problem, self._shift(t + lead_s), in_budget)
        if not math.isfinite(plan.cost):
            return None
        path, gains = plan.path, plan.policy.gains[0, :, :size].copy()
        effort = path.states[1, size:].copy()
        # A detour is no guide to other goals, and sampled efforts have no gains.
        if self.keep_out or isinstance(self._planner, EffortPlanner):
            self.library.begin(None)
        elif self.library.recording:
            value = plan.cost, plan.gradient.copy(), plan.hessian.copy()
            self.library.record(state, effort, gains, *value)
        return Law(t, state, effort, path.accelerations[0].copy(), gains)

    def _shift(self, t: float) -> int:
        """How many knots have passed since the last plan."""
        if math.isnan(self._plan_time):
            self._plan_time = t
        shift = max(round((t - self._plan_time) / self._dt), 0)
        self._plan_time += shift * self._dt
        return shift

    def _compose(self, t: float, composite: Composite, state: Array, offset: Array) -> Law:
        self._planner.reset()
        self.plan = None
        effort, gains = composite.law(t - self._goal_time, state)
        step = self._model.local(state, effort, offset, self._dt)
        return Law(t, state, effort, step.acceleration.copy(), gains)
