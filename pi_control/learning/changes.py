"""Telling a push, which passes, from a change of the robot, which lasts."""

from collections import deque

from pi_control.learning.windows import Window

ALARM = 4.5  # standard deviations
_SETTLING = 25  # calm windows, after which the model is trusted enough to be surprised
_CALM_AGAIN = 3
_LASTING = 14.0  # surprising windows, about 0.6 s
_FADING = 0.99  # of that count, at each window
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

    def hold(self, window: Window, innovation: float) -> bool:
        """Whether `window` must not be learned for now."""
        self._evidence *= _FADING
        if innovation > ALARM and self._calm >= _SETTLING:
            self._evidence, self._episode, self._quiet = self._evidence + 1, self._episode + 1, 0
            if self._episode > _STRADDLING:
                self._held.append(window)
        else:
            self._calm += innovation <= ALARM
            self._quiet += 1
            if not self.alarmed:
                self._episode = 0
                self._held.clear()
        return self.alarmed

    def lasting_change(self) -> list[Window] | None:
        """The windows to learn from, once the surprise has lasted."""
        if self._evidence < _LASTING:
            return None
        windows = list(self._held)
        self.restart(settled=False)
        return windows
