"""The control loop. A sample flows one way: check, estimate, learn, plan, limit, send."""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pi_control.control.goals import TrajectoryGoal
from pi_control.control.mpc import RecedingHorizon
from pi_control.control.policy import FeedbackPolicy
from pi_control.dynamics.model import LearnedModel
from pi_control.dynamics.rollout import Start
from pi_control.errors import FaultError, InputError, describe_fault
from pi_control.estimation.pipeline import MAX_GAP_S, EstimationPipeline
from pi_control.learning.changes import ALARM
from pi_control.learning.excitation import Excitation
from pi_control.learning.feed import TrainingFeed
from pi_control.learning.learner import Learner
from pi_control.learning.saved_model import SavedModel
from pi_control.numerics.arguments import as_numbers
from pi_control.numerics.compiled import Array
from pi_control.robot.robot import load_robot
from pi_control.safety.limits import MotionGuard, clamp_effort
from pi_control.safety.monitor import Monitor
from pi_control.safety.ringing import Ringing
from pi_control.safety.stop import MAX_BRAKING_S, Stop, UrdfStopModel
from pi_control.settings.controller import Settings
from pi_control.solvers.composition import StoredController


class Command(NamedTuple):
    """The last effort, and the motion (n,) that is expected as it begins to act."""

    effort: Array
    q: Array
    v: Array
    a: Array


class ControlLoop:
    """The parts of a `Controller`, and the calls that run them."""

    def __init__(self, settings: Settings, refit_executor: Executor | None) -> None:
        self.settings, self._refit_executor = settings, refit_executor
        self.robot = robot = load_robot(settings)
        self.joints, self.actuated_joints = robot.joints, robot.actuated_joints
        self._dt, self._urdf_model = 1.0 / settings.rate, UrdfStopModel(robot)
        self._assemble(None)

    def _assemble(self, saved: SavedModel | None) -> None:
        settings, rng = self.settings, np.random.default_rng(self.settings.seed)
        self._model = model = LearnedModel(self.robot, settings, saved.prior if saved else None)
        self._pipeline = EstimationPipeline(model, settings.command_delay)
        self._learner = Learner(model, self._refit_executor, settings.refit_period)
        self._feed = TrainingFeed(model, self._pipeline, self._learner)
        self._mpc = RecedingHorizon(model, settings, rng)
        if saved:
            self._learner.restore(saved.state)
            self._mpc.library.controllers = [StoredController(**c) for c in saved.controllers]
        self._monitor = Monitor(self.robot, self._learner.is_novice)
        self._excitation, self._guard = Excitation(model, rng), MotionGuard(model)
        self.reset()

    def reset(self, effort: ArrayLike | None = None) -> None:
        """Begin a new trial, with `effort` in force. The model stays, and a fault is cleared."""
        kept = self._pipeline.efforts.last * (not self._model.supports_itself)
        self._pipeline.reset(kept if effort is None else self._effort(effort))
        self._effort_known = effort is not None
        self._restarts_seen = self._pipeline.restarts + 1
        self.fault = ""  # why the controller is stopping the rig
        self._stop: Stop | None = None
        self._policy: FeedbackPolicy | None = None
        self._heard_at, self._refused = math.nan, False
        self._learner.enabled = self.settings.learning
        self._monitor.reset()
        self._drop_plan()

    def sense(
        self,
        t: float,
        q: ArrayLike,
        v: ArrayLike | None,
        applied: ArrayLike | None = None,
        added: Array | None = None,
    ) -> bool:
        """Take a sample between steps; v may be None or NaN. Returns whether it was believed.

        `applied` is the mean effort since the last sample, where that is not the one we returned.
        `added` is instead what the rig's own feedback has added to ours.
        """
        t, v = _seconds(t), np.full(self._model.n, np.nan) if v is None else v
        sample = as_numbers("q", q, self.joints), as_numbers("v", v, self.joints, allow_nan=True)
        effort = None if applied is None else self._effort(applied)
        if self._stop:
            return self._stop.sense(t, *sample)
        if added is not None:
            effort = self._pipeline.in_force(self._pipeline.time, t) + added
        return self._take(t, np.concatenate(sample), effort)

    def _take(self, t: float, sample: Array, applied: Array | None) -> bool:
        is_new = t != self._pipeline.time
        if believed := self._pipeline.add(t, sample, applied, self._learner.error_variance):
            self._heard_at = t
            self._feed.take()
        self._refused = not believed and (is_new or self._refused)
        return believed

    def step(
        self,
        t: float,
        q: ArrayLike | None,
        v: ArrayLike | None,
        *,
        clock: Callable[[], float] | None = None,
        in_budget: Callable[[], bool] = lambda: True,
    ) -> Array:
        """The effort for the sample taken at t; or, if q is None, for a tick with no fresh sample.

        Live, `clock` gives the present on the samples' clock, and the planner starts no further
        work once `in_budget` returns False. That callback may call `sense`, `feedback` and `stop`.
        """
        now = _seconds(t)
        if q is not None:
            self.sense(t, q, v)
        if not self._stop:
            try:
                self._check_age(now := clock() if clock else now)
                if math.isnan(self._pipeline.time):
                    return self._pipeline.efforts.last.copy()
                now, start = self._plan(now, clock, in_budget)
                if not self._stop:
                    return self._follow_policy(now, start)
            except Exception as error:  # whatever went wrong, the rig must not keep its last effort
                self.stop(describe_fault(error), now)
        return self._follow_stop(now)

    def feedback(self, t: float) -> Array | None:
        """Between steps: the last plan's effort at t, corrected by its gains for the state."""
        if self._stop or self._policy is None or self._restarts_seen != self._pipeline.restarts:
            return None
        return self._follow_policy(t, self._start(t))

    def stop(self, fault: str = "", t: float | None = None) -> None:
        """From t on, `step` returns the efforts of a stop, until `reset`. A fault latches."""
        self.fault = self.fault or fault
        if self._stop:
            return
        pipeline, models = self._pipeline, (self._model, self._urdf_model)
        holds, self._learner.enabled = not self._model.supports_itself, False
        self._stop = Stop(self.robot, models, holds, self.settings.rate, pipeline.efforts.last)
        if not math.isnan(pipeline.time):
            finite = np.isfinite(pipeline.filter.state).all()
            state = (pipeline.filter.state if finite else pipeline.measured).copy()
            self._stop.sense(pipeline.time, *np.split(state, 2))
            until = pipeline.efforts.last_time if t is None else t
            age_s = min(max(until - pipeline.time, 0.0), MAX_BRAKING_S)
            self._stop.coast(pipeline.in_force(pipeline.time, pipeline.time + age_s), age_s)

    @property
    def stopped(self) -> bool:
        """Whether a stop has brought the rig to rest. An arm must then still be held."""
        return self._stop is not None and self._stop.finished

    def support(self) -> tuple[Array, Array]:
        """What another process needs to stop the rig: the holding effort (m,) and mass matrix."""
        if self._stop:
            return self._stop.holding_effort, self._stop.mass_matrix
        model, q = self._model, self._pose()
        holding = np.zeros(model.m) if model.supports_itself else model.holding_effort(q)
        return holding, model.mass_matrix(q)

    def _check_age(self, now: float) -> None:
        if not self._heard_at <= now + MAX_GAP_S:  # nothing yet, or the clock has gone back
            self._heard_at = now
        if (age_s := now - self._heard_at) > self.settings.state_timeout:
            cause = "Its samples make jumps that the rig cannot. " * self._refused
            raise FaultError(f"The state is {age_s:.2f} s old. {cause}Check its source.")

    def _plan(
        self, t: float, clock: Callable[[], float] | None, in_budget: Callable[[], bool]
    ) -> tuple[float, Start]:
        """Returns the present, and the belief for a command that is sent then."""
        settings, pipeline, learner = self.settings, self._pipeline, self._learner
        self._feed.learn()
        learner.move_to(pipeline.filter.q)
        if self._restarts_seen != pipeline.restarts:
            self._restarts_seen = pipeline.restarts
            self._drop_plan()
        start = self._start(now := max(clock() if clock else t, pipeline.time))
        if (ringing := self._ringing.watch(self._dt)) is not None:
            self._feed.discard("ringing")
            if learner.is_novice and learner.drop_default_armature(ringing):
                self._ringing.lag_s *= 0.5  # the likeliest cause is gone
        speed_share = 1.0 if settings.expect_contact else self._monitor.speed_share
        self._policy = self._mpc.steer(now, pipeline.delay, start, speed_share, in_budget)
        patience_s = math.inf if settings.expect_contact else settings.surprise_timeout
        verdict = learner.innovation > ALARM, learner.detector.alarmed
        if fault := self._monitor.watch(start.state, self._dt, patience_s, *verdict):
            raise FaultError(fault)
        # A trajectory excites the rig by itself, and is meant to be followed closely.
        excites = learner.enabled and not isinstance(self._mpc.goal, TrajectoryGoal)
        share = settings.excitation if excites else 0.0
        self._probe = self._excitation.effort(now, start.state, share, self._dt)
        return (now := max(clock(), pipeline.time), self._start(now)) if clock else (now, start)

    def _start(self, t: float) -> Start:
        if not (self._effort_known or self._model.supports_itself):
            # Brakes or another controller carried the arm: ramping up from zero would drop it.
            limit = self.robot.max_effort
            self._pipeline.efforts.restart(np.clip(self.support()[0], -limit, limit))
        self._effort_known = True
        return self._pipeline.start(t)

    def _follow_policy(self, t: float, start: Start) -> Array:
        assert self._policy is not None
        efforts, layout = self._pipeline.efforts, self.robot.layout
        effort = self._policy.at(t, start.state[layout.x]) + self._probe
        elapsed_s = min(max(t - efforts.last_time, 1e-9), self._dt)
        effort = clamp_effort(self.robot, effort, efforts.last, elapsed_s)
        guarded, acceleration = self._guard.limit(effort, start, self._dt)
        guarded = self._ringing.calm(guarded, t, self._dt)
        if guarded is not effort:
            effort = clamp_effort(self.robot, guarded, efforts.last, elapsed_s)
        efforts.record(t, effort)
        self.command = Command(effort, start.state[layout.q], start.state[layout.v], acceleration)
        return effort.copy()

    def _follow_stop(self, t: float) -> Array:
        assert self._stop is not None
        effort, rest = self._stop.step(t), np.zeros(self._model.n)
        self.command = Command(effort, self._stop.target, rest, rest)
        self._pipeline.efforts.record(t, effort)
        return effort.copy()

    def _drop_plan(self) -> None:
        self._mpc.reset()
        self._excitation.reset()
        self._ringing = Ringing(self._model, self._pipeline)
        self._policy, self._probe = None, np.zeros(self._model.m)

    def _pose(self) -> Array:
        return self._stop.q if self._stop else self._pipeline.measured[self.robot.layout.q]

    def _effort(self, values: ArrayLike) -> Array:
        return as_numbers("The effort", values, self.actuated_joints)


def _seconds(t: float) -> float:
    if not math.isfinite(t):
        raise InputError(f"The time is {t}, but must be a finite number of seconds.")
    return float(t)
