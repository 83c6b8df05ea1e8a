"""The control loop. A sample flows one way: check, estimate, learn, plan, limit, send."""

import math
from collections.abc import Callable
from concurrent.futures import Executor

import numpy as np
from numpy.typing import ArrayLike

from pi_control.control.goals import TrajectoryGoal
from pi_control.control.mpc import RecedingHorizon
from pi_control.control.policy import FeedbackPolicy
from pi_control.control.settling import Settling
from pi_control.dynamics.model import LearnedModel
from pi_control.dynamics.priors import measured_prior
from pi_control.dynamics.rollout import Start
from pi_control.errors import FaultError, describe_fault
from pi_control.estimation.pipeline import EstimationPipeline
from pi_control.estimation.sensor_check import MAX_GAP_S
from pi_control.learning.excitation import Excitation
from pi_control.learning.feed import TrainingFeed
from pi_control.learning.learner import Learner
from pi_control.learning.saved_model import SavedModel
from pi_control.learning.state import LearnerState
from pi_control.learning.verification import verified_model
from pi_control.numerics.arguments import as_numbers, as_seconds
from pi_control.numerics.compiled import Array
from pi_control.robot.robot import load_robot
from pi_control.safety.handover import pack
from pi_control.safety.supervisor import Command, Supervisor
from pi_control.settings.controller import Settings
from pi_control.solvers.composition import StoredController


class ControlLoop:
    """The parts of a `Controller`, and the calls that run them."""

    def __init__(self, settings: Settings, refit_executor: Executor | None) -> None:
        self.settings, self._refit_executor = settings, refit_executor
        self.robot = robot = load_robot(settings)
        self.joints, self.actuated_joints = robot.joints, robot.actuated_joints
        self._dt, self._supervisor = 1.0 / settings.rate, Supervisor(robot, settings)
        self._policy: FeedbackPolicy | None = None
        self._drives = True  # whether the rig gets our efforts
        self.fault = ""  # why the controller is stopping the rig
        self._assemble(None)

    def _assemble(self, saved: SavedModel | None) -> None:
        settings, rng = self.settings, np.random.default_rng(self.settings.seed)
        self._model = model = LearnedModel(
            self.robot, settings, saved.state.prior if saved else None
        )
        self._pipeline = EstimationPipeline(model, self._supervisor.efforts, settings.command_delay)
        self._learner = Learner(model, self._refit_executor, settings.refit_period)
        self._feed = TrainingFeed(model, self._pipeline, self._learner)
        self._mpc, self._excitation = RecedingHorizon(model, settings, rng), Excitation(model, rng)
        if saved:
            self._learner.replace(saved.state)
            self._mpc.library.controllers = [StoredController(**c) for c in saved.controllers]
        self._verified: LearnerState | None = None  # the one that the supervisor has
        self._supervisor.distrust()
        self.reset()

    def reset(self, effort: ArrayLike | None = None) -> None:
        """Begin a new trial, with `effort` in force. The model stays, and a fault is cleared."""
        supervisor = self._supervisor
        kept = supervisor.efforts.last * (not supervisor.supports_itself)
        supervisor.reset(kept if effort is None else self._effort(effort))
        if self.fault and not self._verified:
            supervisor.distrust()
        self._effort_known, self._pipeline.time = effort is not None, math.nan
        self._restarts_seen = self._pipeline.restarts + 1
        self.fault, self._heard_at = "", math.nan
        self._learner.enabled = self.settings.learning
        self._share_verified_model()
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
        t, raw, supervisor = as_seconds(t), self._sample(q, v), self._supervisor
        effort = None if applied is None else self._effort(applied)
        if believed := supervisor.sense(t, raw, effort, added):
            self._heard_at = t
            if not (self._effort_known or supervisor.supports_itself):
                # Brakes or another controller carried the arm: ramping up from zero would drop it.
                supervisor.efforts.restart(supervisor.holding_effort())
            self._effort_known = True
        if supervisor.fault:
            self.stop(supervisor.fault)
        elif believed and not supervisor.stopping:
            self._learner.payload_seen = bool(supervisor.monitors.contact.payload_kg)
            if added is not None and supervisor.checks.dt:
                effort = self._pipeline.in_force(self._pipeline.time, t) + added
            self._estimate(effort, "probe" if supervisor.probe else supervisor.monitors.unlearnable)
        return believed

    def _estimate(self, applied: Array | None, unlearnable: str = "") -> None:
        checks, variance = self._supervisor.checks, self._learner.error_variance
        self._pipeline.add(checks.time, checks.readings.sample.copy(), checks.dt, applied, variance)
        self._feed.take(unlearnable)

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
        now, supervisor = as_seconds(t), self._supervisor
        if q is not None:
            self.sense(t, q, v)
        if not supervisor.stopping:
            try:
                self._check_age(now := clock() if clock else now)
                if math.isnan(self._pipeline.time):
                    return supervisor.efforts.last.copy()
                self._feed.learn()
                self._share_verified_model()
                if self._drives and (effort := self._probe(now, True)) is not None:
                    return effort
                now, start = self._plan(now, clock, in_budget)
                if not supervisor.stopping:
                    return self._follow_policy(now, start)
            except Exception as error:  # whatever went wrong, the rig must not keep its last effort
                self.stop(describe_fault(error))
        return self._send(supervisor.stop_command(now))

    def feedback(self, t: float) -> Array | None:
        """Between steps: the effort at t, corrected for the state. None if there is no plan yet."""
        supervisor = self._supervisor
        try:
            if supervisor.probing:
                return self._probe(t, False)
            if not supervisor.stopping:
                current = self._policy and self._restarts_seen == self._pipeline.restarts
                return self._follow_policy(t, self._pipeline.start(t)) if current else None
        except Exception as error:
            self.stop(describe_fault(error))
        return self._send(supervisor.stop_command(t))

    def stop(self, fault: str = "") -> None:
        """From now on, the efforts are those of a stop, until `reset`. A fault latches."""
        self._supervisor.stop()
        if fault and not self.fault and self._learner.enabled:
            self._feed.drop()
            self._learner.roll_back()
        self.fault, self._learner.enabled = self.fault or fault, False

    def let_go(self, t: float) -> Array:
        """After a stop: the effort to leave in force for good, which is free of sensor noise."""
        self.stop()
        return self._send(self._supervisor.stop_command(t, last=True))

    @property
    def stopped(self) -> bool:
        """Whether a stop has brought the rig to rest. An arm must then still be held."""
        return self._supervisor.stopped

    @property
    def holds(self) -> bool:
        """Whether the rig still needs effort once it is at rest."""
        return self._supervisor.holds

    @property
    def effort_in_force(self) -> Array:
        """(m,) the last one returned; before any, the one that is taken to hold the rig."""
        return self._supervisor.efforts.last.copy()

    def handover(self) -> Array:
        """All that a `Supervisor` in another process needs, to stop the rig."""
        return pack(self._supervisor)

    def _check_age(self, now: float) -> None:
        if not self._heard_at <= now + MAX_GAP_S:  # nothing yet, or the clock has gone back
            self._heard_at = now
        if (age_s := now - self._heard_at) > self.settings.state_timeout:
            cause = (
                "Its samples make jumps that the rig cannot. " * self._supervisor.checks.refusing
            )
            raise FaultError(f"The state is {age_s:.2f} s old. {cause}Check its source.")

    def _share_verified_model(self) -> None:
        verified, supervisor = self._learner.verification.verified, self._supervisor
        if verified is not self._verified and not supervisor.stopping:
            self._verified = verified
            if verified:
                supervisor.trust(
                    verified_model(verified, self._model, self._pose(), supervisor.untried)
                )
            else:
                supervisor.distrust()

    def _probe(self, t: float, may_end: bool) -> Array | None:
        """The probe's effort, while the arm needs one. What it measures becomes the prior."""
        supervisor, probe = self._supervisor, self._supervisor.probe
        if (command := supervisor.probe_command(t, may_end)) is not None:
            self._policy = None
            return self._send(command)
        if probe:
            if self._learner.enabled and self._learner.is_novice:
                measured = probe.origin, supervisor.model
                self._learner.forget(measured_prior(self._model.first_prior, self.robot, *measured))
            self._pipeline.restart_from(supervisor.observer.v, self._learner.error_variance)
            self._pipeline.delay.assume(supervisor.sensing.delay_s)
            self._feed.drop()
            self._drop_plan()
            self._mpc.return_to(probe.origin, t)
        return None

    def _plan(
        self, t: float, clock: Callable[[], float] | None, in_budget: Callable[[], bool]
    ) -> tuple[float, Start]:
        """Returns the present, and the belief for a command that is sent then."""
        settings, pipeline, learner = self.settings, self._pipeline, self._learner
        learner.move_to(pipeline.filter.q)
        if self._restarts_seen != pipeline.restarts:
            self._restarts_seen = pipeline.restarts
            self._drop_plan()
        supervisor, delay = self._supervisor, pipeline.delay
        start = pipeline.start(now := max(clock() if clock else t, pipeline.time))
        softening = supervisor.monitors.softening
        if supervisor.is_arm:
            softening = supervisor.planner_softening(
                self._model.mass_matrix(pipeline.filter.q), delay.delay_s
            )
        self._policy = self._mpc.steer(now, delay, start, softening, in_budget)
        # A trajectory excites the rig by itself, and is meant to be followed closely.
        excites = learner.enabled and not isinstance(self._mpc.goal, TrajectoryGoal)
        share = settings.excitation if excites else 0.0
        self._dither = self._excitation.effort(now, start.state, share, self._dt)
        if supervisor.is_arm:
            noise, friction = pipeline.filter.noise.std, supervisor.model.coulomb
            # An oscillation lowers the gains of the joints nearby too, so they jump further.
            noise = noise[self.robot.layout.q] * supervisor.monitors.softening.max() ** 0.5
            holding = supervisor.holding_effort()
            self._settling.update(
                self._mpc.resting_pose, start.state, noise, holding, friction, self._dt
            )
        return (now := max(clock(), pipeline.time), pipeline.start(now)) if clock else (now, start)

    def _follow_policy(self, t: float, start: Start) -> Array:
        assert self._policy is not None
        effort = self._policy.at(t, start.state[self.robot.layout.x]) + self._dither
        held = self._settling.efforts
        return self._send(self._supervisor.limit(t, np.where(np.isnan(held), effort, held)))

    def _send(self, command: Command) -> Array:
        self.command = command
        return command.effort.copy()

    def _drop_plan(self) -> None:
        self._mpc.reset()
        self._excitation.reset()
        self._policy = None
        self._dither, self._settling = np.zeros(self._model.m), Settling(self.robot)

    def _pose(self) -> Array:
        return self._supervisor.checks.readings.sample[self.robot.layout.q].copy()

    def _sample(self, q: ArrayLike, v: ArrayLike | None) -> Array:
        v = np.full(self._model.n, np.nan) if v is None else v
        return np.append(
            as_numbers("q", q, self.joints), as_numbers("v", v, self.joints, allow_nan=True)
        )

    def _effort(self, values: ArrayLike) -> Array:
        return as_numbers("The effort", values, self.actuated_joints)
