"""The probe's pulses. Each joint is pushed harder until it slides, coasts, and is pushed back."""

import numpy as np

from pi_control.numerics.compiled import Array
from pi_control.safety.motors import UNPROVEN_EFFORT

STROKE_S = 0.15  # about
_FIRST_ACCELERATION, _FIRST_SHARES = 3.0, (3e-4, 0.02)  # rad/s² or m/s²; bounds, of full effort
_DOUBLING_S = 0.05, 0.09  # until a joint has first slid; and afterwards
_LAGS_TO_DOUBLE = 2.5  # at least, since a push grows until its effect is seen
_COASTING_S, _COASTING_SHARE, _RETURN_SHARE = 0.025, 0.5, 0.6  # the shares are of the last push
_STUCK_S = 0.15  # at the largest push, after which the other direction is tried


class Pulses:
    """Arrays are (n,)."""

    def __init__(self, full: Array, inertia: Array, pace: Array, sign: Array, size: float) -> None:
        """A stroke ends at the speed `pace`, and the first has `sign`. `size` stretches them."""
        self._pace, self._sign, self._size, self._most = pace, sign, size, UNPROVEN_EFFORT * full
        self._push = np.clip(_FIRST_ACCELERATION * inertia, *np.outer(_FIRST_SHARES, full))
        self._other_push = np.zeros(len(full))  # at which it last slid the other way
        self._coasting_s, self._stuck_s = np.zeros((2, len(full)))
        self.strokes, self.refusals = np.zeros((2, len(full)))  # all; those that never slid

    def ease(self) -> None:
        """The pulses have flung some joint, perhaps a light neighbour of the one that they push."""
        self._push, self._other_push = _RETURN_SHARE * self._push, _RETURN_SHARE * self._other_push

    def effort(
        self, dt: float, v: Array, strayed: Array, least_speed: Array, lag_s: float
    ) -> Array:
        """After `dt` more. Strokes are shorter on the side to which a joint has `strayed`."""
        sign, pushing = self._sign, self._coasting_s <= 0.0
        ending_at = np.clip(
            self._pace - 0.5 * sign * strayed / STROKE_S, 0.4 * self._pace, 1.2 * self._pace
        )
        self._stuck_s = (self._stuck_s + dt) * (self._push >= self._most)
        refuses = pushing & (self._stuck_s > _STUCK_S)
        ends = refuses | (pushing & (sign * v > np.maximum(ending_at, least_speed)))
        self.strokes, self.refusals = self.strokes + ends, self.refusals + refuses
        self._coasting_s = np.where(ends, self._size * _COASTING_S, self._coasting_s - dt)
        turns = ~pushing & (self._coasting_s <= 0.0)
        back = _RETURN_SHARE * np.where(
            self._other_push, self._other_push, _RETURN_SHARE * self._push
        )
        self._other_push[turns], self._push[turns] = self._push[turns], back[turns]
        sign[turns] *= -1.0
        doubling_s = np.where(self.strokes, self._size * _DOUBLING_S[1], _DOUBLING_S[0])
        doublings = dt / np.maximum(doubling_s, _LAGS_TO_DOUBLE * lag_s) * (pushing & ~ends)
        self._push = np.minimum(self._push * 2.0**doublings, self._most)
        return sign * self._push * np.where(self._coasting_s > 0.0, _COASTING_SHARE, 1.0)
