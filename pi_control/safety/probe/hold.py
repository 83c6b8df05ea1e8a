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
_MOST_WEIGHT = 4.0 * 9.81  # m/s²: of the URDF's masses, however the arm is mounted


class Hold:
    """Arrays are (n,)."""

    def __init__(self, sensing: Sensing, full: Array, speed: Array, reach: Array) -> None:
        """Within `reach`, and a little over `speed`, a joint is free."""
        observer, self._sensing = sensing.observer, sensing
        self._full, self._speed, self._reach = full, speed, reach
        self.mass = observer.body.mass_matrix(observer.q)
        self._apparent = 1.0 / np.linalg.inv(self.mass).diagonal()  # with the other joints free
        by_axis = observer.body.weight_by_axis(observer.q, observer.model.parameters)
        heaviest = _MOST_WEIGHT * np.linalg.norm(by_axis, axis=0).max()
        self._enough = np.minimum(heaviest + 0.1 * full, full)
        self.rotor, self.boost, self._errors = np.zeros((3, len(full)))  # measured; for a while
        self.failing_s, self._failing_at = np.zeros((2, len(full)))  # of enough effort; the speed
        self._boosted_way, self._boosted_to = np.zeros((2, len(full)))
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
        root, added = np.sqrt(damping), np.diag(np.maximum(self.boost, self.rotor))
        holding = -root * ((self.mass + added) @ (root * error))
        weight, load = observer.gravity_torque(), observer.estimate.load
        # The integral grows only while a joint moves away, or it would swing a heavy one up.
        gained = damping / 4.0 * dt * holding * (np.where(error, error, -holding) * v >= 0.0)
        load[:] = np.clip(weight + load + gained, -self._full, self._full) - weight
        effort = weight + load + holding
        fails = (effort * np.sign(-v) > self._enough) & (np.abs(v) > _SLOWING * self._failing_at)
        self._failing_at = np.where(fails & (self.failing_s > 0.0), self._failing_at, np.abs(v))
        self.failing_s = (self.failing_s + dt) * fails
        return effort

    def _review(self, error: Array) -> None:
        estimate, v = self._sensing.observer.estimate, self._sensing.v
        fails = np.sign(error) * v > 0.5 * self._speed
        fails &= error * self._errors > _SLOWING * self._errors**2
        fails &= np.abs(estimate.efforts[0]) < 0.95 * self._full
        growth = np.where(np.abs(v) > 2.0 * self._speed, 3.0, 2.0)
        boosted = growth * np.maximum(self.boost, self.rotor) + self._apparent
        # A boost that swings a joint back at once was too much.
        swung = (error * self._boosted_way < 0.0) & (self.boost > 0.5 * self._boosted_to)
        self._most = np.where(swung, 0.5 * self.boost, self._most)
        self.boost = np.minimum(np.where(fails, boosted, _FADING * self.boost), self._most)
        self._boosted_way = np.where(fails, error, self._boosted_way * ~swung)
        self._boosted_to, self._errors = np.where(fails, self.boost, self._boosted_to), error


def _beyond(values: Array, bound: Array) -> Array:
    return values - np.clip(values, -bound, bound)
