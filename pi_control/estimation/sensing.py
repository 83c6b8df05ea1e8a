"""What safety knows of the rig: checked samples, the observer's state, and the loop's lag."""

import math

import numpy as np

from pi_control.dynamics.verified import UNTRIED, VerifiedModel
from pi_control.estimation.effort_log import EffortLog
from pi_control.estimation.lateness import Lateness
from pi_control.estimation.observer import DisturbanceObserver
from pi_control.estimation.sensor_check import MAX_GAP_S, SensorCheck
from pi_control.numerics.compiled import Array, kernel
from pi_control.robot.robot import Robot

USUAL_DELAY_S = 0.005  # that is allowed for, until a longer one is measured
_JITTER = 1.3  # the longest of a delay that was measured, over its mean
_LATE_SAMPLES, _LEAST_LATE_S = 3.0, 0.03  # intervals, and seconds, after which the model takes over
_LONGEST_COAST_S = 1.0  # at once
_DIFFERENCING_S = 0.006  # over which positions are differenced, until there is a model
_BRISK, _COUNTS = 0.3, 6.0  # rad/s or m/s; usual misses of position, in one sample
_PERIOD_SHARE = 0.3  # of each new interval, in the usual one


class Sensing:
    def __init__(self, robot: Robot, model: VerifiedModel, period_s: float, delay_s: float) -> None:
        """`period_s` is the longest between commands; `delay_s`, what is known of their delay."""
        self._robot, self._period_s, self.given_delay_s = robot, period_s, delay_s
        self.checks, self.efforts = SensorCheck(robot), EffortLog(len(robot.actuated))
        self.observer = DisturbanceObserver(robot, model)
        self.lateness = Lateness(self.observer.estimate, self.efforts, robot.max_effort)
        self.v = np.zeros(len(robot.joints))  # the soonest that we have: feedback acts on it
        self.moves_freely = False  # whether the model is good, and no contact is expected
        self.reset(self.efforts.last)

    def reset(self, effort: Array) -> None:
        """Allow a jump in state and time, with `effort` in force."""
        estimate, self.observer.time = self.observer.estimate, math.nan
        estimate.state[1:] = estimate.load[:] = estimate.blind[:] = self.v[:] = 0.0
        self.efforts.restart(effort)
        self.checks.reset()
        self.lateness.reset()
        self._sample_s = self._command_s = self._period_s
        self.coasting, self._smoothing_s = False, 0.0
        self.abrupt = np.zeros(len(self.v), dtype=bool)  # the readings that stopped at speed

    @property
    def delay_s(self) -> float:
        return self.given_delay_s + self.lateness.late_s

    @property
    def lag_s(self) -> float:
        """From a motion until our answer to it has acted, at most."""
        delay_s = max(self.given_delay_s + _JITTER * self.lateness.late_s, USUAL_DELAY_S)
        return max(self._sample_s, self._command_s) + delay_s + self._smoothing_s

    def in_force(self, begin: float, end: float) -> Array:
        """The mean effort (m,) that acts on the rig over a span."""
        return self.efforts.mean(begin - self.delay_s, end - self.delay_s)

    def as_read(self, q: Array) -> Array:
        """On the sensor's own turn, and with any jump that it has made."""
        readings = self.checks.readings
        read = readings.raw[self._robot.layout.q]
        return read + self._robot.difference(q + readings.offset, read)

    def since_command(self, t: float) -> float:
        """For a command at t: the seconds since the last, up to one period."""
        elapsed_s = min(t - self.efforts.last_time, self._period_s)
        self._command_s += _PERIOD_SHARE * (elapsed_s - self._command_s) * (elapsed_s > 0.0)
        return max(elapsed_s, 1e-9)

    def update(self, ours: Array, added: Array) -> bool:
        """By the sample that `checks` has believed, which came under the mean effort
        of `ours` and what was `added` to it.

        Returns whether it followed on from the last, so that it says something of the model.
        """
        checks, observer, estimate = self.checks, self.observer, self.observer.estimate
        t, dt, readings = checks.time, checks.dt, checks.readings
        self._sample_s += _PERIOD_SHARE * min(dt - self._sample_s, self._sample_s) * (dt > 0.0)
        if self.coasting or not (dt and 0.0 < t - observer.time <= dt + 1e-9):
            self._restart(t, readings.sample)
            return False
        # No joint comes to a dead stop within one count of its encoder, unless it hits something.
        count = np.maximum(readings.miss, readings.resolution)
        brisk = np.abs(observer.v) > np.maximum(_BRISK, _COUNTS * count / dt)
        self.abrupt = (readings.repeated > 0.0) & (
            self.abrupt | (brisk & (readings.repeats[0] == 1.0) & self.moves_freely)
        )
        estimate.noisy[:] = checks.noisy | self.abrupt
        estimate.blind[:] *= readings.repeated > 0.0
        observer.predict(t, ours + added)
        observer.correct(readings.sample, readings.repeated, dt)
        share = dt / (dt + _DIFFERENCING_S) * bool(observer.model.unknown_rotor.any())
        seen = readings.sample, readings.speed, observer.v, estimate.unread
        self._smoothing_s = _DIFFERENCING_S * _choose_velocity(*seen, share, self.v)
        if observer.model.error_share < UNTRIED:
            self.lateness.watch(t - self.given_delay_s, dt, added)
        return True

    def coast(self, t: float) -> None:
        """If samples are overdue at t, go on by the verified model."""
        observer, late_s = self.observer, max(_LATE_SAMPLES * self._sample_s, _LEAST_LATE_S)
        if t - observer.time > (0.0 if self.coasting else late_s):
            observer.time = max(observer.time, t - _LONGEST_COAST_S)
            observer.residual[:] = observer.estimate.load
            observer.predict(t, self.in_force(observer.time, t))
            self.coasting, self.v[:] = True, observer.v

    def _restart(self, t: float, sample: Array) -> None:
        observer, first = self.observer, math.isnan(self.observer.time)
        if t < self.efforts.last_time - MAX_GAP_S:
            self.efforts.restart(self.efforts.last)
        if self.coasting:
            sample = np.where(np.isnan(sample), np.tile(observer.v, 2), sample)
        observer.restart(t, sample)
        self.coasting, self.v[:] = False, observer.v
        if first:
            observer.estimate.efforts[:] = observer.gravity_torque()


@kernel
def _choose_velocity(
    sample: Array, differenced: Array, estimated: Array, unread: Array, share: float, v: Array
) -> bool:
    """The sensor's; or else the observer's, or a `share` of the differenced positions if above 0.

    Returns whether the sensor gave none.
    """
    none = True
    for j in range(len(v)):
        reported = sample[len(v) + j]
        if not (unread[j] or math.isnan(reported)):
            v[j], none = reported, False
        else:
            v[j] = v[j] + share * (differenced[j] - v[j]) if share else estimated[j]
    return none
