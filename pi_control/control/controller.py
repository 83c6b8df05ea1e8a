"""The controller: estimate, learn, plan, limit."""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pi_control.control.config import load_robot, read_config
from pi_control.control.excitation import Excitation
from pi_control.control.goals import JointGoal, as_numbers, joint_goal
from pi_control.control.limits import MotionGuard, clamp_effort
from pi_control.control.objective import build_cost
from pi_control.control.schema import flatten
from pi_control.control.settings import Settings, find_parameter, parse_settings
from pi_control.control.stop import Stop, UrdfStopModel
from pi_control.control.tracker import Tracker
from pi_control.dynamics.learner import Learner
from pi_control.dynamics.model import LearnedModel, Prediction
from pi_control.dynamics.rollout import EffortLimits, Start
from pi_control.errors import InputError
from pi_control.numerics.compiled import Array
from pi_control.solvers.forward_backward import ForwardBackward, Plan, Problem

MAX_PREDICTION_ROWS = 100_000
_WINDOWS_PER_S = 25


class Controller:
    """Arrays have one number for each of `joints`; efforts, for each of `actuated_joints`."""

    def __init__(self, settings: Settings, refit_executor: Executor | None = None) -> None:
        """With a `refit_executor` refits run there; without, inside `step`, repeatably."""
        self.settings = settings
        self.robot = robot = load_robot(settings)
        self.joints, self.actuated_joints = robot.joints, robot.actuated_joints
        self.model = model = LearnedModel(
            robot, settings.prior, settings.gravity_compensated, settings.max_points
        )
        self.learner = Learner(model, refit_executor, round(settings.refit_period * _WINDOWS_PER_S))
        self.learner.enabled = settings.learning
        self.goal: JointGoal | None = joint_goal(robot, settings.goal) if settings.goal else None
        self.plan: Plan | None = None  # the last one; its arrays are reused by the next step
        self._dt = 1.0 / settings.rate
        rng = np.random.default_rng(settings.seed)
        self._tracker = Tracker(model, self.learner)
        self._planner = ForwardBackward(model, rng)
        self._excitation = Excitation(model, rng)
        self._guard = MotionGuard(model)
        self._cost = build_cost(settings, model)
        self._limits = EffortLimits(robot.max_effort, robot.max_effort_rate * self._dt)
        self._urdf_model = UrdfStopModel(robot)
        self._pose_to_hold: JointGoal | None = None
        self._plan_time = math.nan

    @classmethod
    def from_config(cls, config: str | Path | None = None, **parameters: Any) -> "Controller":
        """From a shipped rig's name or a config's path, with keywords overriding parameters."""
        from_file = {} if config is None else read_config(config)
        if "robot_description" in parameters:
            from_file.pop("urdf", None)
        return cls(parse_settings({**from_file, **flatten(parameters)}))

    def tune(self, **parameters: Any) -> None:
        """Change live parameters from the next step on. The plan stays as the warm start."""
        changes = flatten(parameters)
        settings = parse_settings({**self.settings.as_parameters(), **changes})
        before, after = self.settings.as_parameters(), settings.as_parameters()
        for name in changes:
            if not find_parameter(name).live and before.get(name) != after.get(name):
                raise InputError(f"`{name}` is fixed once configured. Clean up, then set it.")
        if unknown := set(settings.joint) - set(self.settings.joint) - set(self.joints):
            raise InputError(f"{sorted(unknown)} are not among the joints {list(self.joints)}.")
        self.settings, self._cost = settings, build_cost(settings, self.model)
        self.learner.enabled = settings.learning

    def set_goal(self, q: ArrayLike) -> None:
        """Come to rest at q. A goal that is refused leaves the old one in place."""
        self.goal = joint_goal(self.robot, q)

    def reset(self, effort: ArrayLike | None = None) -> None:
        """Begin a new trial, with `effort` in force (default: none). The model stays."""
        self._tracker.reset(np.zeros(self.model.m) if effort is None else self._effort(effort))
        self._drop_plan()

    def sense(self, t: float, q: ArrayLike, v: ArrayLike | None) -> None:
        """Take a sample that falls between steps. v may be None, or hold NaN."""
        if not math.isfinite(t):
            raise InputError(f"The time is {t}, but must be a finite number of seconds.")
        v = np.full(self.model.n, np.nan) if v is None else v
        sample = as_numbers("q", q, self.joints), as_numbers("v", v, self.joints, allow_nan=True)
        if not self._tracker.add(float(t), *sample):
            self._drop_plan()

    def observe(self, t: float, q: ArrayLike, v: ArrayLike | None, tau: ArrayLike) -> None:
        """Learn from someone else's effort `tau`, applied from t on."""
        effort = self._effort(tau)
        self.sense(t, q, v)
        self._tracker.efforts.record(t, effort)

    def step(
        self,
        t: float,
        q: ArrayLike,
        v: ArrayLike | None,
        *,
        delay_s: float = 0.0,
        in_budget: Callable[[], bool] = lambda: True,
    ) -> Array:
        """The effort for the sample taken at t, which will act from t + `delay_s` on.

        The planner starts no further work once `in_budget` returns False.
        """
        self.sense(t, q, v)
        now, n = self._tracker.time + delay_s, self.model.n
        start = self._tracker.start(now)
        previous = start.state[2 * n :]
        if self.plan is None and not self.model.supports_itself and not previous.any():
            # Brakes or another controller carried the arm: ramping up from zero would drop it.
            limit = self.robot.max_effort
            previous[:] = np.clip(self.model.holding_effort(start.state[:n]), -limit, limit)
        self.plan = plan = self._replan(now, start, in_budget)
        if not math.isfinite(plan.cost):
            self._drop_plan()
            raise ArithmeticError("The planner found no finite plan.")
        effort, acceleration = plan.path.states[1, 2 * n :], plan.path.accelerations[0]
        share = self.settings.excitation if self.learner.enabled else 0.0
        probe = self._excitation.effort(now, start.state[: 2 * n], share, self._dt)
        if probe is not None:
            effort = effort + probe
            acceleration = acceleration + plan.path.jacobians[0, :, 2 * n :] @ probe
        effort = self._guard.limit(effort, start.state, acceleration, self._dt)
        effort = clamp_effort(self.robot, effort, previous, self._dt)
        self._tracker.efforts.record(now, effort)
        return effort.copy()

    def stop(self, age_s: float = 0.0) -> Stop:
        """A stop that begins `age_s` after the last sample. Run it, then `reset`."""
        tracker, n = self._tracker, self.model.n
        models, holds = [self.model, self._urdf_model], not self.model.supports_itself
        stop = Stop(self.robot, models, holds, self.settings.rate, tracker.efforts.last)
        if not math.isnan(tracker.time):
            state = tracker.estimator.state
            state = state if np.isfinite(state).all() else tracker.measured
            stop.sense(tracker.time, state[:n].copy(), state[n:].copy())
            stop.coast(tracker.efforts.mean(tracker.time, tracker.time + age_s), age_s)
        return stop

    def refit(self) -> None:
        """Refit the hyper-parameters now. The result is kept if it predicts fresh data no worse."""
        self.learner.refit()

    def predict(self, q: ArrayLike, v: ArrayLike, torques: ArrayLike) -> Prediction:
        """The motion from (q, v), open loop, under one row of `torques` a control period."""
        state = np.append(as_numbers("q", q, self.joints), as_numbers("v", v, self.joints))
        rows = np.atleast_1d(np.asarray(torques, dtype=object))
        if len(rows) > MAX_PREDICTION_ROWS:
            raise InputError(f"`torques` has over {MAX_PREDICTION_ROWS:,} rows. Predict in parts.")
        efforts = np.array([self._effort(np.atleast_1d(row)) for row in rows])
        return self.model.predict(state, efforts.reshape(len(rows), self.model.m), self._dt)

    def _effort(self, values: ArrayLike) -> Array:
        return as_numbers("The effort", values, self.actuated_joints)

    def _drop_plan(self) -> None:
        self._planner.reset()
        self._excitation.reset()
        self.plan = self._pose_to_hold = None

    def _replan(self, now: float, start: Start, in_budget: Callable[[], bool]) -> Plan:
        settings, shift = self.settings, 0
        if self.plan is None:
            self._plan_time = now
            self._pose_to_hold = JointGoal(start.state[: self.model.n].copy())
        else:
            shift = max(round((now - self._plan_time) / self._dt), 0)
            self._plan_time += shift * self._dt
        goal = self.goal or self._pose_to_hold
        assert goal is not None
        problem = Problem(
            start,
            self._cost._replace(reference=goal.reference(now, settings.horizon, self._dt)),
            self._limits,
            order=settings.sweep_order,
            sweeps=settings.sweeps,
            restarts=settings.restarts,
            propagate=settings.propagate_uncertainty,
            adapt_control_cost=settings.adapt_control_cost,
        )
        return self._planner.plan(problem, shift, in_budget)
