"""Bringing the rig to rest. It holds whatever we sent last, so a stop is a closed loop.

The stop is passive: a spring and a damper in the verified model's inertia, and a constant load.
It damps the motors' share of the momentum M v, not their speed, so a cart whose pole still
swings stays where it is once the force is gone.
"""

import math

import numpy as np

from pi_control.estimation.sensing import Sensing
from pi_control.numerics.compiled import Array
from pi_control.robot.robot import Robot
from pi_control.safety.monitors import Monitors

MAX_BRAKING_S = 1.0
_DAMPING = 0.4  # times 1 / lag: a quarter of the gain at which the loop would oscillate
_MOST_DAMPING_PER_S = 50.0, 12.0  # of an arm; of a rig that is left to itself afterwards
_AT_REST_SPEED, _AT_REST_S = 0.02, 0.2  # this slow for this long ends braking early
_SLOW = 0.1  # rad/s or m/s
_AVERAGING_S = 0.04  # of that speed, against noise
_FIRST_BRAKING = 5.0  # time constants, after which an arm is held where it is
_LETTING_GO_S, _GIVING_M = 0.15, 0.008
_RETREAT_M, _RETREAT_S, _LEAST_LEVER_M = 0.02, 0.2, 0.05
_NEGLIGIBLE_LOAD = 0.01  # of full effort, beyond friction


class Stop:
    """A rig that supports itself is braked, then gets exactly zero. Any other is held for ever."""

    def __init__(
        self,
        robot: Robot,
        sensing: Sensing,
        monitors: Monitors,
        softening: Array,
        supports_itself: bool,
    ) -> None:
        observer, contact, motors = sensing.observer, monitors.contact, robot.actuated
        self._robot, self._sensing, self._observer = robot, sensing, observer
        self._contact, self._mean_v = contact, sensing.v.copy()
        self._softening, self._cut = softening, monitors.motors.cut
        self._load = observer.estimate.load.copy()
        spare = observer.estimate.coulomb[motors] + _NEGLIGIBLE_LOAD * robot.max_effort
        # An arm that floats does not carry a payload by itself.
        self.holds = not supports_itself or bool((np.abs(self._load[motors]) > spare).any())
        self._load *= self.holds
        self._pressing = (contact.steady - self._load) * (contact.outside_level > 1.0)
        self._pressed_at, self._share = observer.q.copy(), 1.0
        self._away: Array | None = None  # (n,) moves the end effector 1 m off a contact
        self.finished = False  # at zero, or at rest and holding
        self.target = observer.q.copy()  # where an arm is held
        self.carried = self._load.copy()  # (n,) the recent mean effort beyond the model's weight
        self._began = self._time = self._moving_at = math.nan
        self._was_coasting = self._left = False  # the second, once the force has been gone
        self._braking, self._retreat_m = 0.0, 0.0

    def effort(self, t: float) -> Array:
        """(m,) from t on."""
        v, lag_s, last = self._sensing.v, self._sensing.lag_s, self._sensing.efforts.last
        if self._sensing.coasting and not self._was_coasting and self.finished:
            # What the spring has carried is a load that the model misses.
            self._load, self._share = self.carried.copy(), 0.0
            self._observer.estimate.load[:] = self._observer.residual[:] = self._load
            self._observer.v[:] = v[:] = 0.0
        self._was_coasting = self._sensing.coasting
        if math.isnan(self._began):
            self._began = self._moving_at = self._time = t
        observer, motors, dt = self._observer, self._robot.actuated, max(t - self._time, 0.0)
        self._time = t
        mass = observer.body.mass_matrix(observer.q) + np.diag(observer.estimate.padding)
        damping = min(_DAMPING / lag_s, _MOST_DAMPING_PER_S[not self.holds]) / self._softening
        driven = np.ones(len(v))
        driven[motors] -= self._cut  # the others do not chase a joint whose motor is off
        if self._cut.any():  # and it gives way, which makes them lighter
            free = driven == 0.0
            mass = mass - mass[:, free] @ np.linalg.solve(mass[np.ix_(free, free)], mass[free])
        root = np.sqrt(damping) * driven
        braking = -root * (mass @ (root * v))
        self._mean_v -= math.expm1(-dt / _AVERAGING_S) * (v - self._mean_v)
        momentum = np.abs(mass @ (driven * self._mean_v)) * driven
        if (momentum > _AT_REST_SPEED * np.abs(mass.diagonal()))[motors].any():
            self._moving_at = t
        left_s = min(self._began + MAX_BRAKING_S, self._moving_at + _AT_REST_S) - t - 2 * lag_s
        if not self.holds:
            self.target = observer.q.copy()
            self.finished = self.finished or (left_s <= 0.0 and not last.any())
            if self.finished or left_s <= 0.0:
                return np.zeros(len(motors))
            reach = self._robot.max_effort_rate * left_s  # what can be taken back in time
            return np.clip(braking[motors], -reach, reach)
        self.finished = self.finished or (left_s <= 0.0 and self._moving_at < t)
        self._braking += dt * damping.min()
        if self._braking < _FIRST_BRAKING and self._moving_at == t and self._away is None:
            self.target = observer.q.copy()
        unseen = observer.estimate.blind + self._sensing.coasting
        # Only friction holds an unseen joint, and a spring would leave it on the verge of slipping.
        self.target = np.where(unseen * (np.abs(v) < _SLOW), observer.q, self.target)
        pressing = self._release(dt)
        spring = root**2 * (mass @ (root**2 * (self.target - observer.q))) / 3.0
        carrying = self._load + pressing + spring
        self.carried -= math.expm1(-dt / _AT_REST_S) * (carrying - self.carried)
        return (observer.gravity_torque() + carrying + braking)[motors]

    def steady_effort(self) -> Array:
        """(m,) the mean of what has held the arm. Noise in any one command may exceed friction."""
        return (self._observer.gravity_torque() + self.carried)[self._robot.actuated] * self.holds

    def _release(self, dt: float) -> Array:
        """The effort (n,) against a contact. It fades, and then the arm backs off a little.

        A push or a weight follows the arm. So the effort fades only until the arm gives way.
        """
        observer, jacobian = self._observer, self._contact.jacobian[:3]
        if self._contact.outside_level > 1.0 and not self._retreat_m:
            if self._away is None:
                self.target, self._pressed_at = observer.q.copy(), observer.q.copy()
            damped = jacobian @ jacobian.T + _LEAST_LEVER_M**2 * np.eye(3)
            inverse = np.linalg.solve(damped, jacobian)
            away = inverse.T @ inverse @ (self._load - self._contact.steady)
            self._away = away / max(
                np.linalg.norm(jacobian @ away), _LEAST_LEVER_M * np.abs(away).max(), 1e-12
            )
        if self._away is None:
            return self._pressing
        given_m = (jacobian @ self._away) @ jacobian @ (observer.q - self._pressed_at)
        self._left = self._left or self._contact.outside_level < 1.0
        if given_m < _GIVING_M or self._left:
            self._share = max(self._share - dt / _LETTING_GO_S, 0.0)
        if self._share or self._retreat_m > _RETREAT_M:
            return self._share * self._pressing
        self._retreat_m += (step_m := _RETREAT_M * dt / _RETREAT_S)
        self.target = self.target + step_m * self._away
        # Friction alone could keep the arm pressed against a wall.
        return observer.estimate.coulomb * np.clip(self._away, -0.8, 0.8)
