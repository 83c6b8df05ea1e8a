"""The feedback policy that holds from one plan to the next."""

from typing import NamedTuple

from pi_control.dynamics.belief import integrate
from pi_control.numerics.compiled import Array


class FeedbackPolicy(NamedTuple):
    """The first knot of a plan."""

    time: float  # at which a command for `state` is sent
    state: Array  # (2n,)
    effort: Array  # (m,)
    acceleration: Array  # (n,)
    gains: Array  # (m, 2n)

    def at(self, t: float, state: Array) -> Array:
        """The effort (m,) for `state` at t."""
        nominal = self.state.copy()
        integrate(nominal, self.acceleration, t - self.time)
        return self.effort + self.gains @ (state - nominal)
