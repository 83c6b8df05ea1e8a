"""Running the probe, and judging the motors by it. Every joint must have one."""

import contextlib
import math

import numpy as np

from pi_control.dynamics.verified import VerifiedModel, rotors_alone
from pi_control.errors import FaultError
from pi_control.estimation.sensing import Sensing
from pi_control.numerics.compiled import Array
from pi_control.robot.kinematics import Frame
from pi_control.robot.robot import Robot
from pi_control.safety.monitors import Monitors
from pi_control.safety.motors import miswiring, silence
from pi_control.safety.probe.hold import Hold
from pi_control.safety.probe.identify import identify
from pi_control.safety.probe.payloads import likely_payloads, wrist_load
from pi_control.safety.probe.pulses import STROKE_S, Pulses
from pi_control.safety.probe.record import DELAYS_S, ProbeRecord

SPEED_SHARE = 0.2  # of the speed limit, and at most:
_SPEEDS = 0.1, 0.3  # m/s, of the end effector too; rad/s
_WITHOUT_VELOCITIES = 1.7  # times as fast and as long, since positions must be differenced twice
_TOO_FAST, _RUNAWAY = 2.5, 6.0  # times that speed; strokes
_SHORT_LAG_S = 0.012  # with a longer one, a joint may stray further in proportion
_FAILING_S = 0.08  # of enough effort beyond two lags, that does not slow a joint
_FITTING_S, _CONVINCING = 0.06, 4.0  # between fits; the log odds for a delay
_NOISE_MULTIPLE = 8.0  # of the velocity's noise, that a stroke must reach
_CHALLENGE_LAGS = 3.0  # for which a suspected command is withheld
_STROKES, _LONGEST_S, _LONGEST_LAGS = 4, 1.6, 20.0


class Probe:
    """Arrays are (n,), by joint."""

    def __init__(self, robot: Robot, frame: Frame, sensing: Sensing, monitors: Monitors) -> None:
        self._robot, self._frame, self._sensing, self._monitors = robot, frame, sensing, monitors
        self._motor_of, observer = np.argsort(robot.actuated), sensing.observer
        self._full, self.origin = robot.max_effort[self._motor_of], observer.q.copy()
        jacobian, speed = frame.jacobian(self.origin), np.take(_SPEEDS, robot.revolute)
        size = _WITHOUT_VELOCITIES if np.isnan(sensing.checks.readings.raw).any() else 1.0
        self._speed = pace = size * np.minimum(speed, SPEED_SHARE * robot.max_velocity)
        if size == 1.0:
            pace = np.minimum(pace, _SPEEDS[0] / (np.linalg.norm(jacobian, axis=0) + 1e-9))
        pace = pace * np.linspace(1.0, 0.8, len(pace))  # so that no two joints keep in step
        # The strokes keep to one side: up from a table, and away from the end of the range.
        sign = np.where(observer.model.gravity @ jacobian > 0.0, -1.0, 1.0)
        reach = STROKE_S * self._speed
        sign[robot.max_position - self.origin < 2.0 * reach] = -1.0
        sign[self.origin - robot.min_position < 2.0 * reach] = 1.0
        self._middle = self.origin + 0.5 * STROKE_S * sign * pace
        self._hold = Hold(sensing, self._full, self._speed, reach)
        self._pulses = Pulses(self._full, self._hold.apparent, pace, sign, size)
        self._weight, self._pushes = observer.gravity_torque(), 0.0 * pace
        payloads = likely_payloads(frame, observer.body, observer.model)
        coupling = wrist_load(observer.body, payloads, self.origin)
        self.record = ProbeRecord(robot, self._hold.mass, self._weight, jacobian, coupling)
        self._began = self._time = math.nan
        self._all_known = False
        self._fit_due = self._challenged_until = -math.inf
        self._challenged: list[int] = []  # a joint, and the one whose command it seems to follow
        self._passed: list[int] = []  # the last such pair that did follow
        self._before = np.zeros(2)  # its acceleration and that command

    @property
    def finished(self) -> bool:
        overdue = self._time - self._began > _LONGEST_S + _LONGEST_LAGS * self._sensing.lag_s
        return (
            bool((self._pulses.strokes.min() >= _STROKES and self._all_known) or overdue)
            and not self._challenged
        )

    def effort(self, t: float) -> Array:
        """(m,) from t on. Raises FaultError."""
        hold, v, lag_s = self._hold, self._sensing.v, self._sensing.lag_s
        if math.isnan(self._began):
            self._began = self._time = t
        dt, self._time = min(t - self._time, 0.05), t
        if t >= self._fit_due:
            self._fit_due = t + _FITTING_S
            self._fit()
        strayed = self._sensing.observer.q - self._middle
        too_fast = np.abs(v) > _TOO_FAST * self._speed
        strokes = np.abs(strayed) / (STROKE_S * self._speed)
        # A joint is given more room for as long as its motor has not been tried in full.
        runaway = _RUNAWAY * max(lag_s / _SHORT_LAG_S, 1.0) * np.where(hold.failing_s, 1.0, 2.0)
        if hold.failing_s.max() > _FAILING_S + 2.0 * lag_s or (strokes > runaway).any():
            self._give_up(strokes)
        self._challenge(too_fast | (strokes > 2.0) | (hold.boost > hold.mass.diagonal()))
        if self._challenged:
            self._monitors.motors.on_trial[self._motor_of[self._challenged]] = 1.0
            effort = self._sensing.efforts.last[self._motor_of]
            effort[self._challenged] = self._weight[self._challenged]
            return effort[self._robot.actuated]
        effort = hold.effort(t, dt, strayed, self._monitors.softening)
        if too_fast.any() or hold.failing_s.any():
            if self._pushes.any():
                self._pushes = 0.0 * v
                self._pulses.ease()
        else:
            clear = np.minimum(
                _NOISE_MULTIPLE * self._sensing.checks.readings.jitter[1], self._speed
            )
            self._pushes = self._pulses.effort(dt, v, strayed, clear, lag_s)
        effort += self._pushes
        if (self._unmoved() & (self._pulses.refusals >= 2)).any():
            raise FaultError(silence(self._robot, self._unmoved()[self._robot.actuated]))
        return effort[self._robot.actuated]

    def result(self) -> VerifiedModel:
        """Raises FaultError."""
        for j in range(len(self._full)):
            self._condemn(j, self.record.other_source(j))
        if self._unmoved().any():
            raise FaultError(silence(self._robot, self._unmoved()[self._robot.actuated]))
        self._fit()
        urdf = self._sensing.observer.model
        return identify(self._robot, self._frame, self.record, urdf, self.origin)

    def so_far(self) -> VerifiedModel:
        """For a stop before the end: the URDF, with the rotors that have shown."""
        urdf, rotor = self._sensing.observer.model, self._hold.sure_rotor
        return urdf._replace(parameters=urdf.parameters + rotors_alone(self._robot, rotor))

    def review(self) -> None:
        """In that stop, cut any further motor that proves miswired."""
        racing = np.abs(self._sensing.v) > _TOO_FAST * self._speed
        for j in np.flatnonzero(racing > self._monitors.motors.cut[self._motor_of]).tolist():
            with contextlib.suppress(FaultError):
                self._condemn(j, self.record.other_source(j, lenient=True))

    def _fit(self) -> None:
        index, log_odds, fits = self.record.fits()
        self._hold.take(fits)
        self._all_known = len(fits) == len(self._full)
        if log_odds > _CONVINCING:
            self._sensing.lateness.assume(DELAYS_S[index] - self._sensing.given_delay_s)

    def _unmoved(self) -> Array:
        """Those that have neither travelled nor, at each push, come up to speed."""
        willing = (self._pulses.strokes >= _STROKES) & (self._pulses.refusals == 0.0)
        return (self._monitors.motors.answered[self._motor_of] == 0.0) & ~willing

    def _challenge(self, suspects: Array) -> None:
        """A joint that falls can seem to follow a command by chance. So that command is withheld
        for a moment, with all others kept as they are, and the joint must follow that too.
        """
        if self._time < self._challenged_until:
            return
        challenged, self._challenged = self._challenged, []
        self._monitors.motors.on_trial[:] = 0.0
        for j in challenged[:1]:
            first = -round(_CHALLENGE_LAGS * self._sensing.lag_s / self._sensing.checks.dt)
            if np.prod(self.record.since(j, challenged[1], first) - self._before) > 0.0:
                self._condemn(j, self.record.other_source(j, lenient=challenged == self._passed))
                self._passed = challenged
        for j in np.flatnonzero(suspects).tolist():
            if not challenged and (source := self.record.other_source(j, lenient=True)) is not None:
                self._challenged, self._before = [j, source], self.record.since(j, source, -1)
                self._challenged_until = self._time + _CHALLENGE_LAGS * self._sensing.lag_s
                return

    def _condemn(self, j: int, source: int | None) -> None:
        if source is not None:
            self._monitors.motors.cut[self._motor_of[[j, source]]] = 1.0
            raise FaultError(miswiring(self._robot, *self._motor_of[[j, source]]))

    def _give_up(self, strokes: Array) -> None:
        for j in range(len(self._full)):
            self._condemn(j, self.record.other_source(j, lenient=j in self._challenged[:1]))
        # The others are only shaken by the one that has failed.
        failing_s = self._hold.failing_s * self._full
        raise FaultError(self._runaway(int(np.argmax(failing_s if failing_s.any() else strokes))))

    def _runaway(self, j: int) -> str:
        return (
            f"'{self._robot.joints[j]}' runs away though its motor should hold it. Check the "
            "motor's power and sign, the load, and `gravity_compensated`."
        )
