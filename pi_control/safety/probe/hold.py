"""Holding an arm whose weight and rotors are unknown: a loose PID in the links' inertia.

That inertia is a lower bound, so the gains are stable. They rise with the inertia that the probe
measures, and for as long as they fail to slow a joint.
"""

import math

import numpy as np

from pi_control.estimation.sensing import Sensing
from pi_control.numerics.compiled import Array
from pi_control.safety.probe.record import Fit

_DAMPING, _MOST_DAMPING_PER_S = 0.45, 45.0  # times 1 / lag
_FREE_SPEED = 1.3  # of the probe's, within which the hold does nothing
_SLOWING, _FADING = 0.9, 0.85  # what is left, after two lags: of a failing error; of a boost
_GOOD_FIT, _TRUSTED_SHARE = 0.1, 0.6  # share unexplained; of the inertia that such a fit shows
_SWING_LAGS, _BACKING_OFF = 3.0, 0.25  # half a period of an unstable loop, at most; a share
_QUICKEST_DRIVE = 5e3  # rad/s² or m/s² at full effort, of the lightest rotor that we expect
_MOST_WEIGHT = 4.0 * 9.81  # m/s²: of the URDF's masses, however the arm is mounted


class Hold:
    """Arrays are (n,)."""

    def __init__(self, sensing: Sensing, full: Array, speed: Array, reach: Array) -> None:
        """Within `reach`, and a little over `speed`, a joint is free."""
        observer, self._sensing = sensing.observer, sensing
        self._full, self._speed, self._reach = full, speed, reach
        self.mass = observer.body.mass_matrix(observer.q)
        self.apparent = 1.0 / np.linalg.inv(self.mass).diagonal()  # with the other joints free
        by_axis = observer.body.weight_by_axis(observer.q, observer.model.parameters)
        heaviest = _MOST_WEIGHT * np.linalg.norm(by_axis, axis=0).max()
        self._enough = np.minimum(heaviest + 0.1 * full, full)
        self.rotor, self.boost, self._errors = np.zeros((3, len(full)))  # measured; for a while
        self.failing_s, self._failing_at = np.zeros((2, len(full)))  # of enough effort; the speed
        self._peaks, self._peak_at = np.zeros((2, len(full)))  # of each joint's error
        self._v_at_peak = np.zeros_like(self.mass)
        self._ceilings: list[tuple[Array, float]] = []  # a motion, and the inertia along it
        self._reviewed_at, self._most = -math.inf, observer.model.unknown_rotor

    def take(self, fits: dict[int, Fit]) -> None:
        observer = self._sensing.observer
        weight = observer.gravity_torque()
        for j, fit in fits.items():
            if fit.unexplained < _GOOD_FIT and fit.both_ways:
                self.rotor[j] = np.clip(
                    _TRUSTED_SHARE * fit.inertia - self.mass[j, j],
                    0.0,
                    observer.model.unknown_rotor[j],
                )
                observer.estimate.load[j] = fit.weight - weight[j]

    def effort(self, t: float, dt: float, strayed: Array, softening: Array) -> Array:
        observer, v, lag_s = self._sensing.observer, self._sensing.v, self._sensing.lag_s
        damping = min(_DAMPING / lag_s, _MOST_DAMPING_PER_S) / softening
        error = _beyond(v, _FREE_SPEED * self._speed) + damping / 3.0 * _beyond(
            strayed, self._reach
        )
        if t - self._reviewed_at >= 2.0 * lag_s * softening.max():
            self._reviewed_at = t
            self._review(error)
        self._watch_swings(t, error, lag_s)
        root = np.sqrt(damping)
        gains = root[:, None] * (self.mass + self._added()) * root
        holding = -gains @ error
        weight, load = observer.gravity_torque(), observer.estimate.load
        # The integral grows only while a joint moves away, or it would swing a heavy one up.
        gained = -gains @ (damping / 4.0 * dt * error * (error * v >= 0.0))
        load[:] = np.clip(weight + load + gained, -self._full, self._full) - weight
        effort = weight + load + holding
        tried, speed = effort * np.sign(-v) > self._enough, np.abs(v)
        self._failing_at = tried * np.where(self._failing_at > 0.0, self._failing_at, speed)
        fails = tried & (speed > _SLOWING * self._failing_at)
        self.failing_s = (self.failing_s + dt) * fails
        return effort

    def _review(self, error: Array) -> None:
        estimate, v = self._sensing.observer.estimate, self._sensing.v
        fails = np.sign(error) * v > 0.5 * self._speed
        fails &= error * self._errors > _SLOWING * self._errors**2
        fails &= np.abs(estimate.efforts[0]) < 0.95 * self._full
        growth = np.where(np.abs(v) > 2.0 * self._speed, 3.0, 2.0)
        boosted = growth * np.maximum(self.boost, self.rotor) + self.apparent
        # A link may weigh next to nothing beside its rotor, so small gains grow faster.
        boosted = np.maximum(boosted, np.minimum(growth * boosted, self._full / _QUICKEST_DRIVE))
        self.boost = np.minimum(np.where(fails, boosted, _FADING * self.boost), self._most)
        self._errors = error

    def _added(self) -> Array:
        """(n, n) the inertia beyond the links' on which the gains count."""
        added = np.diag(np.maximum(self.boost, self.rotor))
        for motion, most in self._ceilings:
            momentum = added @ motion
            if (inertia := motion @ momentum) > most:
                added -= (inertia - most) * np.outer(momentum, momentum) / inertia**2
        return added

    def _watch_swings(self, t: float, error: Array, lag_s: float) -> None:
        """A joint that is swung back at once shows a motion that is lighter than we thought.

        A payload makes each joint heavy, but not a motion of several that leaves it in place.
        """
        v, recent = self._sensing.v, t - self._peak_at < _SWING_LAGS * lag_s
        swung = recent & (error * self._peaks < -_SLOWING * self._peaks**2)
        for j in np.flatnonzero(swung):
            motion = v - self._v_at_peak[j]
            if (inertia := motion @ self._added() @ motion) > motion @ self.mass @ motion:
                self._ceilings.append((motion, _BACKING_OFF * inertia))
                break
        peaks = swung | ~recent | (error * self._peaks >= self._peaks**2)
        self._peaks[peaks], self._peak_at[peaks], self._v_at_peak[peaks] = error[peaks], t, v

    @property
    def sure_rotor(self) -> Array:
        return self.rotor * (not self._ceilings)


def _beyond(values: Array, bound: Array) -> Array:
    return values - np.clip(values, -bound, bound)
