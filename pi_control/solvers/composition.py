"""A controller for a new goal from those learned for old ones (section 3.2 of Pan et al. 2015).

    ω_k ∝ exp(-½ |goal - goal_k|² / width²)                                   (eq. 15)
    u = Σ ω_k Ψ_k(x) u_k(x) / Σ ω_k Ψ_k(x)                                     (eq. 18)

It blends the old goals, so it reaches nothing outside their hull. It is exact only for tasks
that share their running cost, which ours do not. The width is the one whose blend of the old
goals comes nearest to the new one.
"""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pi_control.errors import InputError
from pi_control.numerics.compiled import Array
from pi_control.robot.robot import Robot

MAX_CONTROLLERS = 64
MAX_KNOTS = 400
_ARRIVED, _AT_REST = 0.05, 0.3  # rad or m; the same per second
_DWELL_KNOTS = 25


class StoredController(NamedTuple):
    """The way to one goal, K knots long. Its last knot holds for ever."""

    goal: Array  # (n,)
    period: Array  # (1,) s between knots
    states: Array  # (K, 2n)
    efforts: Array  # (K, m)
    gains: Array  # (K, m, 2n)
    values: Array  # (K,) -λ log Ψ
    gradients: Array  # (K, 2n)
    hessians: Array  # (K, 2n, 2n)


class Library:
    """Keeps the first knot of each plan on the way to a goal, and stores them on arrival."""

    def __init__(self, robot: Robot, dt: float) -> None:
        self._robot, self._dt = robot, dt
        self.controllers: list[StoredController] = []
        self.begin(None)

    def begin(self, goal: Array | None) -> None:
        self._goal, self._dwell = goal, 0
        self._knots: deque[tuple[Array | float, ...]] = deque(maxlen=MAX_KNOTS)

    @property
    def usable(self) -> list[StoredController]:
        """Those of our own rate: gains made for another may be unstable."""
        return [c for c in self.controllers if abs(c.period[0] - self._dt) < 1e-9]

    @property
    def recording(self) -> bool:
        return self._goal is not None

    def record(self, state: Array, *rest: Array | float) -> None:
        """Take one knot: a row of each array of StoredController, which become ours."""
        if self._goal is None:
            return
        self._knots.append((state, *rest))
        q, v, *_ = self._robot.layout
        near = np.abs(self._robot.difference(state[q], self._goal)).max() < _ARRIVED
        self._dwell = self._dwell + 1 if near and np.abs(state[v]).max() < _AT_REST else 0
        if self._dwell >= _DWELL_KNOTS:
            columns = map(np.array, zip(*self._knots, strict=True))
            new = StoredController(self._goal, np.array([self._dt]), *columns)
            others = [c for c in self.controllers if not np.allclose(c.goal, new.goal)]
            self.controllers = [*others, new][-MAX_CONTROLLERS:]
            self.begin(None)


class Composite:
    def __init__(
        self, robot: Robot, controllers: Sequence[StoredController], goal: Array, temperature: float
    ) -> None:
        if not controllers:
            raise InputError(
                "There is no controller to compose. Reach joint goals at this rate first."
            )
        self._robot, self._temperature = robot, temperature
        offsets = robot.difference(np.array([c.goal for c in controllers]), goal)
        squared = (offsets**2).sum(axis=1)
        widths_squared = np.geomspace(1e-2, 1e2, 41) * max(squared.min(), 1e-9)
        candidates = np.exp(-0.5 * (squared - squared.min()) / widths_squared[:, None])
        candidates /= candidates.sum(axis=1, keepdims=True)
        weights = candidates[np.argmin(((candidates @ offsets) ** 2).sum(axis=1))]
        used = [k for k in np.argsort(-weights)[:8] if weights[k] > 1e-4]
        self._controllers, self._log_weights = [controllers[k] for k in used], np.log(weights[used])
        self._first_knots: list[int] = []

    def policy(self, elapsed_s: float, state: Array) -> tuple[Array, Array]:
        """The effort (m,) and gains (m, 2n) at `state`, `elapsed_s` after the first call."""
        knot = round(elapsed_s / self._controllers[0].period[0])
        logs, efforts, gains = [], [], []
        for controller, k in zip(self._controllers, self._knots(state, knot), strict=True):
            error = self._error(state, controller.states[k])
            slope = controller.gradients[k] + 0.5 * controller.hessians[k] @ error
            logs.append(-(controller.values[k] + slope @ error) / self._temperature)
            efforts.append(controller.efforts[k] + controller.gains[k] @ error)
            gains.append(controller.gains[k])
        log_weights = self._log_weights + logs
        weights = np.exp(log_weights - log_weights.max())
        weights /= weights.sum()
        return weights @ efforts, np.tensordot(weights, gains, 1)

    def warm_start(self, state: Array, knots: int) -> tuple[Array, Array, Array]:
        """States (knots, 2n), efforts and gains from `state` on, blended by ω alone."""
        weights = np.exp(self._log_weights)
        parts = []
        for controller, first in zip(self._controllers, self._knots(state, 0), strict=True):
            rows = np.minimum(first + np.arange(knots), len(controller.states) - 1)
            states = controller.states[rows]
            turns = state - self._error(state, states[0]) - states[0]
            parts.append((states + turns, controller.efforts[rows], controller.gains[rows]))
        states, efforts, gains = (
            np.tensordot(weights / weights.sum(), part, 1) for part in zip(*parts, strict=True)
        )
        return states, efforts, gains

    def _knots(self, state: Array, knot: int) -> list[int]:
        """Each controller joins in at its knot nearest to the state of the first call."""
        if not self._first_knots:
            errors = [self._error(state, c.states) for c in self._controllers]
            self._first_knots = [int(np.argmin((e**2).sum(axis=1))) for e in errors]
        pairs = zip(self._first_knots, self._controllers, strict=True)
        return [min(first + knot, len(c.states) - 1) for first, c in pairs]

    def _error(self, state: Array, nominal: Array) -> Array:
        q, error = self._robot.layout.q, state - nominal
        error[..., q] = self._robot.difference(state[q], nominal[..., q])
        return error
