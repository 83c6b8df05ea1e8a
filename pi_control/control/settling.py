"""Letting friction hold a joint that has arrived.

Feedback cannot move a sticking joint by less than it jumps on breaking away, so it would hunt
about the goal for ever. A joint that is near enough gets a constant effort instead.
"""

import numpy as np

from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.linalg import clip
from pi_control.robot.robot import Robot

_LEAST_BAND, _NOISE_MULTIPLE = 4e-5, 0.5  # rad or m; or that many σ of the position's noise
_DOUBLING_S, _MOST_BANDS = 0.4, 48.0  # the band grows while the joint hunts within this many
_HYSTERESIS = 8.0  # bands more, by which a joint must stray before feedback resumes
_STILL = 0.01  # rad/s or m/s
_LEAST_FRICTION = 0.001  # of full effort


class Settling:
    """For a robot whose every joint has a motor."""

    def __init__(self, robot: Robot) -> None:
        self._robot, m = robot, len(robot.actuated)
        self.efforts = np.full(m, np.nan)  # NaN where a joint is still under feedback
        self._bands, self._goal = np.ones(m), np.zeros(m)

    def update(
        self,
        goal: Array | None,
        state: Array,
        noise: Array,
        holding: Array,
        friction: Array,
        dt: float,
    ) -> None:
        """`goal` (n,) is where to rest, if anywhere; `state` is (q, v, u); `holding` is (m,)."""
        robot = self._robot
        if goal is None or (goal != self._goal).any():
            self.efforts[:], self._bands[:] = np.nan, 1.0
        self._goal = np.full(len(friction), np.nan) if goal is None else goal.copy()
        error = robot.difference(state[robot.layout.q], self._goal)
        motors = robot.actuated, robot.max_effort, holding
        _update(*motors, error, state, noise, friction, dt, self._bands, self.efforts)


@kernel
def _update(
    actuated: Array,
    full: Array,
    holding: Array,
    error: Array,
    state: Array,
    noise: Array,
    friction: Array,
    dt: float,
    bands: Array,
    efforts: Array,
) -> None:
    n = len(error)
    for i, j in enumerate(actuated):
        band = max(_LEAST_BAND, _NOISE_MULTIPLE * noise[j])
        v = state[n + j]
        effort = state[2 * n + i]
        if abs(efforts[i]) < np.inf:
            if abs(error[j]) > (bands[i] + _HYSTERESIS) * band:
                efforts[i] = np.nan
        elif abs(error[j]) < bands[i] * band and abs(v) < _STILL:
            if friction[j] > _LEAST_FRICTION * full[i]:
                efforts[i] = clip(holding[i], effort - friction[j], effort + friction[j])
        elif abs(error[j]) < _MOST_BANDS * band:
            bands[i] = min(bands[i] * 2.0 ** (dt / _DOUBLING_S), _MOST_BANDS)
