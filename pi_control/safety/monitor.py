"""Noticing that the plan cannot be trusted: first slow down, then give up."""

import math

import numpy as np

from pi_control.numerics.compiled import Array, kernel
from pi_control.robot.robot import Robot

_SLOW_SHARE = 0.3  # of the speed limits, while the model is surprised
_STIRRING = 0.3  # rad/s or m/s
_EASED_S = 0.25  # under full effort for this long ends a stall
_SLOWING_S, _RECOVERY_S = 0.15, 0.5
_RACING, _MAX_RACING_S = 1.5, 0.15  # times the speed limit; for this long is a fault
_STALL_EFFORT, _STALL_SPEED = 0.95, 0.02  # of the limit; rad/s or m/s


class Monitor:
    def __init__(self, robot: Robot, untried: bool) -> None:
        self._robot = robot
        self.speed_share = _SLOW_SHARE  # an untried model gets a slow start
        self._untried = untried  # standing still does not try it
        stirring = np.minimum(0.5 * _SLOW_SHARE * robot.max_velocity, _STIRRING)
        self._stirring = stirring[robot.actuated]
        self.reset()

    def reset(self) -> None:
        self._surprised_s = self._racing_s = 0.0
        self._stalled_s, self._eased_s = np.zeros((2, len(self._robot.actuated)))

    def watch(
        self, state: Array, dt: float, patience_s: float, surprised: bool, alarmed: bool
    ) -> str:
        """Take one step's (q, v, u), and how the model has fared. Returns the fault, if any."""
        robot, v, effort = self._robot, state[self._robot.layout.v], state[self._robot.layout.u]
        if alarmed:
            self.speed_share += (_SLOW_SHARE - self.speed_share) * -math.expm1(-dt / _SLOWING_S)
        elif not self._untried or np.abs(v[robot.actuated] / self._stirring).max() > 1.0:
            self._untried = self._untried and self.speed_share < 0.95
            self.speed_share += (1.0 - self.speed_share) * -math.expm1(-dt / _RECOVERY_S)
        self._surprised_s = max(self._surprised_s + (dt if surprised else -dt), 0.0)
        limits = robot.actuated, robot.max_velocity, robot.max_effort
        timers = self._stalled_s, self._eased_s
        fastest, excess, stalled = _watch_motors(*limits, v, effort, dt, *timers)
        self._racing_s = max(self._racing_s + (dt if excess > _RACING else -0.25 * dt), 0.0)
        if self._racing_s > _MAX_RACING_S:
            joint = robot.actuated_joints[fastest]
            return f"'{joint}' keeps breaking its speed limit. Check its inertia, or raise `rate`."
        advice = "Check the rig; if it is meant to touch things, set `expect_contact`."
        if self._surprised_s > patience_s:
            return f"The motion has not followed the model for {patience_s:g} s. {advice}"
        if self._stalled_s[stalled] > patience_s:
            joint = robot.actuated_joints[stalled]
            return f"'{joint}' has stood still at full effort for {patience_s:g} s. {advice}"
        return ""


@kernel
def _watch_motors(
    actuated: Array,
    max_speed: Array,
    max_effort: Array,
    v: Array,
    effort: Array,
    dt: float,
    stalled_s: Array,
    eased_s: Array,
) -> tuple[int, float, int]:
    """Run the timers. Returns the fastest motor, its share of its limit, and the most stalled."""
    fastest, excess, stalled = 0, 0.0, 0
    for i, j in enumerate(actuated):
        eased_s[i] = eased_s[i] + dt if abs(effort[i]) < _STALL_EFFORT * max_effort[i] else 0.0
        stalls = eased_s[i] < _EASED_S and abs(v[j]) < _STALL_SPEED
        stalled_s[i] = stalled_s[i] + dt if stalls else 0.0
        stalled = i if stalled_s[i] > stalled_s[stalled] else stalled
        if abs(v[j]) / max_speed[j] > excess:
            fastest, excess = i, abs(v[j]) / max_speed[j]
    return fastest, excess, stalled
