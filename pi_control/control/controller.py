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
from pi_control.control.goals import TrajectoryGoal, joint_goal, pose_goal
from pi_control.control.inputs import as_numbers, as_rows
from pi_control.control.law import Law
from pi_control.control.limits import MotionGuard, clamp_effort
from pi_control.control.monitor import Monitor
from pi_control.control.pilot import Pilot
from pi_control.control.ringing import Ringing
from pi_control.control.saved_model import SavedModel, identity_of, read_model, write_model
from pi_control.control.schema import flatten
from pi_control.control.settings import Settings, parse_settings, tuned
from pi_control.control.stop import Stop, UrdfStopModel
from pi_control.control.tracker import Tracker
from pi_control.dynamics.learner import Learner
from pi_control.dynamics.model import LearnedModel, Prediction
from pi_control.dynamics.priors import Prior
from pi_control.dynamics.rollout import Start
from pi_control.errors import InputError
from pi_control.numerics.compiled import Array
from pi_control.resources import resolve
from pi_control.robot.kinematics import Frame


class Controller:
    """Arrays have one number for each of `joints`; efforts, for each of `actuated_joints`."""

    def __init__(self, settings: Settings, refit_executor: Executor | None = None) -> None:
        """With a `refit_executor` refits run there; without, inside `step`, repeatably."""
        self.settings, self._refit_executor = settings, refit_executor
        self.robot = robot = load_robot(settings)
        self.joints, self.actuated_joints = robot.joints, robot.actuated_joints
        self.end_effector = Frame(robot, settings.end_effector)
        self._dt = 1.0 / settings.rate
        self._identity = identity_of(robot, settings)
        self._urdf_model = UrdfStopModel(robot)
        self._assemble(None)
        self.checkpoint()
        if settings.goal:
            self.set_goal(settings.goal)

    def _assemble(self, saved_prior: Prior | None) -> None:
        settings, rng = self.settings, np.random.default_rng(self.settings.seed)
        self.model = model = LearnedModel(
            self.robot,
            settings.prior,
            settings.gravity_compensated,
            settings.max_points,
            saved_prior,
        )
        self.learner = Learner(model, self._refit_executor, settings.refit_period)
        self.tracker = Tracker(model, self.learner, settings.command_delay)
        self.pilot = Pilot(model, settings, rng)
        self.monitor = Monitor(self.robot, self.learner)
        self._excitation, self._guard = Excitation(model, rng), MotionGuard(model)
        self.reset()

    @classmethod
    def from_config(cls, config: str | Path | None = None, **parameters: Any) -> "Controller":
        """From a shipped rig's name or a config's path, with keywords overriding parameters."""
        from_file = {} if config is None else read_config(config)
        if "robot_description" in parameters:
            from_file.pop("urdf", None)
        return cls(parse_settings({**from_file, **flatten(parameters)}))

    def tune(self, **parameters: Any) -> None:
        """Change live parameters from the next step on. The plan stays as the warm start."""
        self.settings = tuned(self.settings, parameters)
        self.pilot.tune(self.settings)
        self.learner.enabled = self.settings.learning and not self.fault

    # Goals. One that is refused raises InputError, and leaves the old one in place.

    def set_goal(self, q: ArrayLike) -> None:
        """Come to rest at q."""
        self.pilot.set_goal(joint_goal(self.model, q))

    def set_pose_goal(
        self,
        position: ArrayLike,
        orientation: ArrayLike | None = None,
        *,
        frame: str = "",
        near: ArrayLike | None = None,
    ) -> None:
        """Put the end effector at (x, y, z), turned by the quaternion (x, y, z, w) if given.

        `frame` is a link that does not move; by default the root. Of the joint positions that do
        it, one close to `near` is taken; by default, close to the last sample.
        """
        q = self.tracker.measured[: self.model.n] if near is None else near
        q = as_numbers("near", q, self.joints)
        pose = position, orientation, frame
        self.pilot.set_goal(pose_goal(self.model, self.end_effector, *pose, q))

    def set_trajectory(
        self,
        times: ArrayLike,
        positions: ArrayLike,
        velocities: ArrayLike | None = None,
        start_time: float | None = None,
    ) -> None:
        """Pass `positions` at `times`, in seconds from `start_time` or from the next step."""
        q = None if math.isnan(self.tracker.time) else self.tracker.estimator.state[: self.model.n]
        self.pilot.set_goal(TrajectoryGoal(self.robot, times, positions, velocities, q, start_time))

    def compose(self, q: ArrayLike) -> None:
        """Head for q by the composite of the stored controllers alone, with no planning."""
        self.pilot.set_goal(joint_goal(self.model, q), composite_alone=True)

    # The loop.

    def reset(self, effort: ArrayLike | None = None) -> None:
        """Begin a new trial, with `effort` in force. The model stays, and a fault is cleared."""
        self.tracker.reset(np.zeros(self.model.m) if effort is None else self._effort(effort))
        self._effort_known = effort is not None
        self._restarts_seen = self.tracker.restarts + 1
        self.fault = ""  # why the controller is stopping the rig
        self._stop: Stop | None = None
        self._law: Law | None = None
        self.learner.enabled = self.settings.learning
        self.monitor.reset()
        self._drop_plan()

    def sense(
        self, t: float, q: ArrayLike, v: ArrayLike | None, applied: ArrayLike | None = None
    ) -> bool:
        """Take a sample between steps; v may be None or NaN. Returns whether it was believed.

        `applied` is the mean effort since the last sample, where that is not the one we returned.
        """
        if not math.isfinite(t):
            raise InputError(f"The time is {t}, but must be a finite number of seconds.")
        v = np.full(self.model.n, np.nan) if v is None else v
        sample = as_numbers("q", q, self.joints), as_numbers("v", v, self.joints, allow_nan=True)
        effort = None if applied is None else self._effort(applied)
        believed = self.tracker.add(float(t), np.concatenate(sample), effort)
        if believed and self._stop:
            self._stop.sense(t, *sample)
        return believed

    def observe(self, t: float, q: ArrayLike, v: ArrayLike | None, tau: ArrayLike) -> None:
        """Learn from someone else's effort `tau`, applied from t on."""
        effort = self._effort(tau)
        self.sense(t, q, v)
        self._follow(float(t), effort)

    def observe_many(
        self, times: ArrayLike, q: ArrayLike, v: ArrayLike | None, tau: ArrayLike
    ) -> None:
        """`observe` each row in turn, faster. If any is refused, none is learned."""
        times = as_rows("The times", times, ("seconds",))[:, 0].tolist()
        q, efforts = (
            as_rows("The positions", q, self.joints),
            as_rows("The efforts", tau, self.actuated_joints),
        )
        v = as_rows("The velocities", np.nan * q if v is None else v, self.joints, allow_nan=True)
        if not len(times) == len(q) == len(v) == len(efforts):
            raise InputError("The times, positions, velocities and efforts need one row a sample.")
        for t, sample, effort in zip(times, np.hstack([q, v]), efforts, strict=True):
            self.tracker.add(t, sample, None)
            self._follow(t, effort)

    def _follow(self, t: float, effort: Array) -> None:
        self.tracker.efforts.record(t, effort)
        self.tracker.learn()
        self._effort_known = True

    def step(
        self,
        t: float,
        q: ArrayLike,
        v: ArrayLike | None,
        *,
        clock: Callable[[], float] | None = None,
        in_budget: Callable[[], bool] = lambda: True,
    ) -> Array:
        """The effort for the sample taken at t.

        Live, `clock` gives the present on the samples' clock, and the planner starts no further
        work once `in_budget` returns False. That callback may call `sense` and `feedback`.
        """
        self.sense(t, q, v)
        settings, tracker = self.settings, self.tracker
        tracker.learn()
        self.learner.move_to(tracker.estimator.state[: self.model.n])
        if self._restarts_seen != tracker.restarts:
            self._restarts_seen = tracker.restarts
            self._drop_plan()
        now = max(clock() if clock else t, tracker.time)
        start = self._start(now)
        if not self.fault:
            self._ringing.watch(self._dt)
            speed_share = 1.0 if settings.expect_contact else self.monitor.speed_share
            law = self.pilot.steer(now, tracker.delay, start, speed_share, in_budget)
            fault = "The planner found no finite plan." if law is None else self._watch(start)
            # A trajectory excites the rig by itself, and is meant to be followed closely.
            excites = self.learner.enabled and not isinstance(self.pilot.goal, TrajectoryGoal)
            share = settings.excitation if excites else 0.0
            self._law, self._probe = law, self._excitation.effort(now, start.state, share, self._dt)
            if fault:
                self.fault, self._stop = fault, self.stop(now - tracker.time)
                self.learner.enabled = False
        if clock:
            now = max(clock(), tracker.time)
            start = self._start(now)
        return self._command(now, start)

    def feedback(self, t: float) -> Array | None:
        """Between steps: the last plan's effort at t, corrected by its gains for the state."""
        if self._law is None or self._restarts_seen != self.tracker.restarts:
            return None
        return self._command(t, self._start(t))

    def stop(self, age_s: float = 0.0, effort: Array | None = None) -> Stop:
        """A stop from `effort`, `age_s` after the last sample. Run it, then `reset`."""
        tracker, n = self.tracker, self.model.n
        models, holds = (self.model, self._urdf_model), not self.model.supports_itself
        effort = tracker.efforts.last if effort is None else effort
        stop = Stop(self.robot, models, holds, self.settings.rate, effort)
        if not math.isnan(tracker.time):
            state = tracker.estimator.state
            state = state if np.isfinite(state).all() else tracker.measured
            stop.sense(tracker.time, state[:n].copy(), state[n:].copy())
            stop.coast(tracker.in_force(tracker.time, tracker.time + age_s), age_s)
        return stop

    def _start(self, t: float) -> Start:
        if not (self._effort_known or self.model.supports_itself):
            # Brakes or another controller carried the arm: ramping up from zero would drop it.
            limit, q = self.robot.max_effort, self.tracker.measured[: self.model.n]
            self.tracker.efforts.restart(np.clip(self.model.holding_effort(q), -limit, limit))
        self._effort_known = True
        return self.tracker.start(t)

    def _watch(self, start: Start) -> str:
        n, settings = self.model.n, self.settings
        patience_s = math.inf if settings.expect_contact else settings.surprise_timeout
        v, effort = start.state[n : 2 * n], start.state[2 * n :]
        return self.monitor.watch(v, effort, self._dt, patience_s)

    def _command(self, t: float, start: Start) -> Array:
        efforts = self.tracker.efforts
        if self._stop:
            effort, acceleration = self._stop.step(t), np.zeros(self.model.n)
        else:
            assert self._law is not None
            effort = self._law.at(t, start.state[: 2 * self.model.n]) + self._probe
            elapsed_s = min(max(t - efforts.last_time, 1e-9), self._dt)
            effort = clamp_effort(self.robot, effort, efforts.last, elapsed_s)
            guarded, acceleration = self._guard.limit(effort, start, self._dt)
            guarded = self._ringing.calm(guarded, t, self._dt)
            if guarded is not effort:
                effort = clamp_effort(self.robot, guarded, efforts.last, elapsed_s)
        efforts.record(t, effort)
        self.expected_motion = start.state, acceleration  # as the last effort begins to act
        return effort.copy()

    def _drop_plan(self) -> None:
        self.pilot.reset()
        self._excitation.reset()
        self._ringing = Ringing(self.model, self.learner, self.tracker)
        self._law = None
        self._probe = np.zeros(self.model.m)

    def _effort(self, values: ArrayLike) -> Array:
        return as_numbers("The effort", values, self.actuated_joints)

    # The model.

    def refit(self) -> None:
        """Refit the hyper-parameters now. The result is kept if it predicts fresh data no worse."""
        self.learner.refit()

    def predict(
        self, q: ArrayLike, v: ArrayLike, torques: ArrayLike, start_std: ArrayLike | None = None
    ) -> Prediction:
        """The motion from (q, v), open loop, under one row of `torques` a control period.

        `start_std` is the standard deviation of each q, then of each v; by default they are exact.
        """
        state = np.append(as_numbers("q", q, self.joints), as_numbers("v", v, self.joints))
        efforts = as_rows("The torques", torques, self.actuated_joints)
        std = (
            0.0 * state
            if start_std is None
            else as_numbers("start_std", start_std, 2 * self.joints)
        )
        return self.model.predict(state, efforts, self._dt, std)

    def checkpoint(self) -> None:
        """Mark the model as it is now for `rollback`. So does `load`."""
        self._checkpoint = self.learner.snapshot()

    def rollback(self) -> None:
        self.learner.restore(self._checkpoint.copy())

    def forget(self) -> None:
        """Go back to the prior. `rollback` undoes it."""
        self.checkpoint()
        self.learner.forget()

    def snapshot(self) -> SavedModel:
        """A copy that another thread may write."""
        controllers = list(self.pilot.library.controllers)
        return SavedModel(self._identity, self.model.prior, self.learner.snapshot(), controllers)

    def save(self, path: str | Path) -> None:
        write_model(resolve(path), self.snapshot())

    def load(self, path: str | Path) -> None:
        """Replace the model and the stored controllers, and begin a new trial. The goal stays."""
        saved, goal = read_model(resolve(path), self._identity), self.pilot.goal
        self._assemble(saved.prior)
        self.learner.restore(saved.knowledge)
        self.pilot.library.controllers = saved.controllers
        self.pilot.set_goal(goal)
        self.checkpoint()
