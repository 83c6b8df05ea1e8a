"""Telling a push, which passes, from a change of the robot, which lasts."""

from collections import deque

import numpy as np

from pi_control.dynamics.priors import Prior
from pi_control.gp.posterior import Observation
from pi_control.learning.observations import Score
from pi_control.learning.windows import Window

ALARM = 4.5  # standard deviations
_SETTLING = 25  # calm windows, after which the model is trusted enough to be surprised
_CALM_AGAIN = 3
_LASTING = 14.0  # surprising windows, about 0.6 s
_FADING = 0.99  # of that count, at each window
_LEFT_BY_A_PAYLOAD = 0.15  # of the squared error
_STRADDLING = 3  # windows that hold some of the time before the surprise


class ChangeDetector:
    """Holds surprising windows back until it is clear which of the two they show."""

    def __init__(self) -> None:
        self._held: deque[Window] = deque(maxlen=25)
        self.restart(settled=False)

    def restart(self, settled: bool) -> None:
        self._held.clear()
        self._calm = _SETTLING if settled else 0
        self._evidence, self._episode, self._quiet = 0.0, 0, _CALM_AGAIN

    @property
    def alarmed(self) -> bool:
        return self._quiet < _CALM_AGAIN

    def hold(self, window: Window, innovation: float, was_verified: bool) -> bool:
        """Whether `window` must not be learned for now."""
        self._evidence *= _FADING
        if innovation > ALARM and self._calm >= _SETTLING:
            self._evidence, self._episode, self._quiet = self._evidence + 1, self._episode + 1, 0
            if self._episode > _STRADDLING:
                self._held.append(window)
        else:
            self._calm += innovation <= ALARM or was_verified  # which may have changed again
            self._quiet += 1
            if not self.alarmed:
                self._episode = 0
                self._held.clear()
        return self.alarmed

    def lasting_change(self, payload_seen: bool) -> list[Window] | None:
        """The windows to learn from, once the surprise has lasted or is known to be a payload."""
        if not self._held or (self._evidence < _LASTING and not payload_seen):
            return None
        windows = list(self._held)
        self.restart(settled=False)
        return windows


def is_payload(prior: Prior, rows: list[tuple[Observation, Score]], seen: bool) -> bool:
    """Whether a change of the weights that a payload touches explains the errors of `rows`.

    It can explain any few, so those count only if the disturbance observer has `seen` a payload.
    """
    if len(rows) < 0.5 * _LASTING and not seen:
        return False
    spread = np.sqrt([result.variance for _, result in rows]).reshape(-1, 1)
    errors = np.concatenate([result.error for _, result in rows]) / spread[:, 0]
    slopes = np.vstack([row.features[:, prior.changeable] for row, _ in rows]) / spread
    slopes = slopes @ prior.change_root
    left = errors @ np.linalg.solve(np.eye(len(errors)) + slopes @ slopes.T, errors)
    return bool(left < _LEFT_BY_A_PAYLOAD * errors @ errors)
