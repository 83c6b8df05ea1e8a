"""All that guards the rig, in one piece: the controller, the watchdog and a simulator each run one.

It sees every sample first and every command last, and knows only the verified model.
"""

import math
from typing import NamedTuple

import numpy as np

from pi_control.dynamics.verified import VerifiedModel, is_arm, untried_model
from pi_control.estimation.sensing import Sensing
from pi_control.numerics.compiled import Array
from pi_control.robot.kinematics import Frame
from pi_control.robot.robot import Robot
from pi_control.safety.collisions import default_contact_force
from pi_control.safety.filter import SafetyFilter
from pi_control.safety.gains import GainBounds
from pi_control.safety.monitors import Monitors
from pi_control.safety.probe.probe import Probe
from pi_control.safety.stop import Stop
from pi_control.settings.controller import Settings

_REVIEW_S = 0.2  # for which a probe that has failed goes on listening
_ABSURD = 1e9  # any state or torque
_STILL = 0.1  # rad/s or m/s, under which a probe may begin


class Command(NamedTuple):
    """An effort (m,), and the motion (n,) that is wanted as it begins to act."""

    effort: Array
    q: Array
    v: Array
    a: Array


class Supervisor:
    def __init__(self, robot: Robot, settings: Settings) -> None:
        self.robot, self.settings = robot, settings
        self._frame, self.is_arm = Frame(robot, settings.end_effector), is_arm(robot, settings)
        self._default_force = default_contact_force(robot, self._frame)
        self.supports_itself = robot.supports_itself(settings.gravity_compensated)
        self.untried = untried_model(robot, settings)
        timing = (1.0 / settings.rate, settings.command_delay or 0.0)
        self.sensing = sensing = Sensing(robot, self.untried, *timing)
        self.checks, self.efforts, self.observer = sensing.checks, sensing.efforts, sensing.observer
        self.monitors = monitors = Monitors(robot, settings, self._frame, sensing)
        self._gains = GainBounds(robot, sensing, monitors.softening)
        self._filter = SafetyFilter(
            robot, self.observer.estimate, monitors.motors, self._gains.lags, self.is_arm
        )
        self._distrusted = False
        self.reset(self.efforts.last)

    def reset(self, effort: Array) -> None:
        """Begin a new trial, with `effort` in force."""
        if self._distrusted:
            self.trust(self.untried)
        self.sensing.reset(effort)
        self.monitors.reset()
        self.fault, self._filter.drag[:] = "", 0.0
        self.probe: Probe | None = None
        self.stopping: Stop | None = None
        self._braking: Stop | None = None  # before a probe
        self._review_s = _REVIEW_S
        self._commanding = False  # until then, whoever moves the rig, nothing is a fault

    @property
    def model(self) -> VerifiedModel:
        return self.observer.model

    @property
    def stopped(self) -> bool:
        return bool(self.stopping and self.stopping.finished)

    @property
    def probing(self) -> bool:
        return bool(self.probe or self._braking) and not self.stopping

    @property
    def holds(self) -> bool:
        return self.stopping.holds if self.stopping else not self.supports_itself

    @property
    def max_contact_force(self) -> float:
        return self.settings.max_contact_force or self._default_force

    def trust(self, model: VerifiedModel) -> None:
        before, softening = self.observer.residual.copy(), self.monitors.softening
        self.observer.trust(model)
        for torque in (self._filter.drag, self.monitors.contact.steady):
            torque += self.observer.residual - before
        self.probe, self._braking, self._distrusted = None, None, False
        np.maximum(softening, model.elasticity, out=softening)

    def distrust(self) -> None:
        """Go back to the URDF. An arm is first braked by the model that it has, then probed."""
        self._distrusted = True
        if not self.is_arm:
            self.trust(self.untried)

    def holding_effort(self) -> Array:
        """(m,) what keeps the rig where it is, within the limits."""
        weight = self.observer.gravity_torque() + self.observer.estimate.load
        limit = self.robot.max_effort * (not self.supports_itself)
        return np.clip(weight[self.robot.actuated], -limit, limit)

    def planner_softening(self, mass_matrix: Array, delay_s: float) -> Array:
        """(n,) by which a planner with these ideas of inertia and delay must lower its gains."""
        return self._gains.softening(
            mass_matrix, delay_s, self.max_contact_force / self._default_force
        )

    def sense(
        self, t: float, raw: Array, applied: Array | None = None, added: Array | None = None
    ) -> bool:
        """Take (q, v); with the mean effort since the last, or what was `added` to ours, if known.

        Returns whether it was believed. It may set `fault`.
        """
        checks, sensing, monitors = self.checks, self.sensing, self.monitors
        believed = checks.take(t, raw)
        if checks.fault and not self._commanding:
            checks.reset()
        self.fault = self.fault or checks.fault
        if not believed:
            return False
        dt, expected = checks.dt, self.observer.q.copy()
        ours = sensing.in_force(t - dt, t)
        if added is None:
            added = 0.0 * ours if applied is None else applied - ours
        self.probe = self.probe if dt else None
        if self.probe:
            sent = self.efforts.mean(t - dt, t) + added
            self.probe.record.add(t, checks.readings.sample, sent, dt)
        follows_on = sensing.update(ours, added)
        if not np.abs(self.observer.estimate.state).max() < _ABSURD:
            self._start_over(t)
        elif not follows_on:
            if self.stopping:  # hold the arm where it is, not where it was thought to be
                self.stopping.target = self.stopping.target + self.observer.q - expected
        elif self._commanding:
            fault = monitors.watch(self.settings, self.max_contact_force, bool(self.stopping))
            self.fault = self.fault or fault
            if monitors.went_blind:
                self._filter.drag[:] = self.observer.residual
                self.stopping = self.stopping and self._new_stop()
        return True

    def _start_over(self, t: float) -> None:
        """The verified model has broken down, so the stop must do with the URDF."""
        estimate = self.observer.estimate
        for part in (
            *estimate.state,
            estimate.load,
            estimate.acceleration,
            estimate.smoothing,
            estimate.explained,
            estimate.blind,
        ):
            part[:] = 0.0
        self.observer.trust(self.untried)
        self.observer.restart(t, self.checks.readings.sample)
        self._filter.drag[:], self.sensing.v[:], self._distrusted = 0.0, self.observer.v, True
        self.monitors.contact.reset()
        self.stopping = self.stopping and self._new_stop()
        self.fault = self.fault or "The model gives absurd torques. Reset it, and check the URDF."

    def limit(self, t: float, effort: Array) -> Command:
        """The safety filter. What it returns is taken to be sent at t."""
        self._coast(t)
        self._gains.update()
        sensing, since, contact = self.sensing, self.observer.time, self.monitors.contact
        until = max(t + sensing.delay_s, since + 1e-6)
        times_s = sensing.since_command(t), until - since, sensing.lag_s
        pressing = contact.bound, 0.0 if self.stopping else contact.allowed
        self._filter.speed_share[0] = contact.speed_share
        self.monitors.motors.wanted[:] = effort
        self.monitors.motors.on_trial *= bool(self.probe) and not self.stopping
        efforts = effort, self.efforts.last, sensing.in_force(since, until)
        effort, self._commanding = self._filter.limit(*efforts, times_s, *pressing), True
        self.efforts.record(t, effort)
        q, v, a = self._filter.expected.copy()
        return Command(effort, sensing.as_read(q), v, a)

    def probe_command(self, t: float, may_end: bool) -> Command | None:
        """The next command of the probe; None once the arm is measured. Raises FaultError."""
        observer, sensing = self.observer, self.sensing
        if self._distrusted and np.abs(sensing.v).max() > _STILL:
            self._braking = self._braking or self._new_stop()
            return self._brake(self._braking, t)
        if self._distrusted:
            self.trust(self.untried)
        if not self.model.unknown_rotor.any():
            return None
        self._coast(t)
        self.probe = self.probe or Probe(self.robot, self._frame, sensing, self.monitors)
        if not (may_end and self.probe.finished):
            effort = self.limit(t, self.probe.effort(t)).effort
            return Command(effort, sensing.as_read(observer.q), sensing.v.copy(), 0.0 * sensing.v)
        self.trust(self.probe.result())
        observer.v[:] = sensing.v
        observer.residual[:] = observer.estimate.load[:] = self._filter.drag[:] = 0.0
        self.monitors.contact.reset()
        return None

    def stop(self) -> None:
        if self.probe and not self.stopping:
            self.observer.trust(self.probe.so_far())
            self._distrusted = True
        self.stopping = self.stopping or self._new_stop()

    def stop_command(self, t: float, last: bool = False) -> Command:
        """The next command of the stop, or the `last` one ever."""
        assert self.stopping is not None
        if math.isnan(self.observer.time):  # nothing was ever sensed
            self.stopping.finished, rest = True, np.zeros(len(self.robot.joints))
            return Command(self.efforts.last * self.stopping.holds, rest, rest, rest)
        if self.probe:
            self._review_s -= self.sensing.checks.dt
            self.probe.review()
            self.probe = self.probe if self._review_s > 0.0 else None
        return self._brake(self.stopping, t, last)

    def _new_stop(self) -> Stop:
        if self.is_arm:
            self._gains.look()
        self._gains.update()
        return Stop(self.robot, self.sensing, self.monitors, self._gains.lags, self.supports_itself)

    def _brake(self, stop: Stop, t: float, last: bool = False) -> Command:
        self._coast(t)
        wanted = stop.steady_effort() if last else stop.effort(t)
        effort, rest = self.limit(t, wanted).effort, np.zeros(len(self.robot.joints))
        # The rig's own PID must not act on a reading that we distrust, or on a motor that is off.
        loose = self.observer.estimate.blind.copy()
        loose[self.robot.actuated] += self.monitors.motors.cut
        q = np.where(loose, self.checks.readings.sample[self.robot.layout.q], stop.target)
        return Command(effort, self.sensing.as_read(q), rest, rest)

    def _coast(self, t: float) -> None:
        self.sensing.coast(t)
        if self.sensing.coasting and self._commanding:
            self.monitors.contact.reset()
