"""A robot as the sampler sees it, under the same cost and limits as the local solver."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pi_control.dynamics.batch import Batch
from pi_control.dynamics.model import LearnedModel
from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.linalg import clip, wrap_angle
from pi_control.solvers.costs import Cost, ExpectedCost, empty_expected_cost, expect, path_cost
from pi_control.solvers.keep_out import KeepOut
from pi_control.solvers.plan import Problem
from pi_control.solvers.sampling.system import System

_POLL_KNOTS = 10
_SERVO_RATE = 8.0  # 1/s
_SERVO_SPEED = 0.9  # of the limit, which leaves the robot room to catch up
_SERVO_ACCELERATION = 0.4, 15.0  # the lesser of this share of full effort's, and this


class _Sample(NamedTuple):
    """What `path_cost` reads of a `Path`, which a kernel cannot build."""

    states: Array
    accelerations: Array


class RobotSystem(System):
    """x is (q, v). Past its end, the reference of `task` stays at its last knot."""

    def __init__(self, model: LearnedModel, task: Problem, noise: Array, noise_time: float) -> None:
        super().__init__(2 * model.n, noise, task.cost.dt, task.cost.temperature, noise_time)
        self.model, self.task = model, task
        self.poll: Callable[[], object] = lambda: None  # lets feedback run during a long batch
        self.paths = np.zeros((0, 0, 0))  # (K, H + 1, s) of the latest batch, as in `Path`

    def begin(self, states: Array, t: float, knots: int) -> None:
        n, m, samples, cost = self.model.n, self.model.m, states.shape[1], self.task.cost
        if self.paths.shape[:2] != (samples, knots + 1):
            self.paths = np.zeros((samples, knots + 1, 2 * n + m))
            self.accelerations = np.zeros((samples, knots, n))
            self._expected = empty_expected_cost(knots, n)
            self._certain = np.zeros((knots + 1, 2 * n + m, 2 * n + m))
        rows = round(t / self.dt) + np.arange(knots + 1)
        self._cost = cost._replace(reference=cost.reference.take(rows, axis=0, mode="clip"))
        expect(self._cost, self._certain, self._expected)
        self._states = states
        self.paths[:, 0, : 2 * n] = states.T
        self.paths[:, 0, 2 * n :] = self.task.start.state[2 * n :]

    def finish(self) -> Array:
        self.costs = np.empty(len(self.paths))
        _score(self._cost, self._expected, self.paths, self.accelerations, self.costs)
        if isinstance(self.task.extra, KeepOut):
            for first in range(0, len(self.paths), 32):
                self.poll()
                with np.errstate(all="ignore"):
                    batch = slice(first, first + 32)
                    self.costs[batch] += self.task.extra.values(self.paths[batch], self.dt)
        return self.costs


class Efforts(RobotSystem):
    """The learned model. The control is the effort, less `base`."""

    def __init__(
        self, model: LearnedModel, task: Problem, noise: Array, noise_time: float, base: Array
    ) -> None:
        super().__init__(model, task, noise, noise_time)
        self.base, self.low, self.high = base, -task.limits.size - base, task.limits.size - base

    def begin(self, states: Array, t: float, knots: int) -> None:
        super().begin(states, t, knots)
        self._batch = Batch(self.model, states, self.task.start, self.task.limits, self.dt)

    def advance(self, first: int, controls: Array) -> None:
        batch = self._batch
        for k, efforts in enumerate(controls + self.base[:, None], start=first):
            batch.advance(efforts)
            moved = self._states, batch.efforts, batch.accelerations
            _record(k, *moved, self.paths, self.accelerations)
            if k % _POLL_KNOTS == 0:
                self.poll()


class Routes(RobotSystem):
    """A robot with a motor on every joint, as a servo within its limits of speed and range.

    The control is an offset of the servo's target from the reference, so every sample is a route
    that the robot can roughly follow, and needs no dynamics.
    """

    def advance(self, first: int, controls: Array) -> None:
        share, most = _SERVO_ACCELERATION
        brisk = np.minimum(share * self.model.prior.acceleration_scale, most)
        efforts = np.repeat(self.paths[:1, 0, self.states :].T, len(self.paths), axis=1)
        accelerations = np.empty(controls.shape[1:])
        for k, offsets in enumerate(controls, start=first):
            _servo(self._cost, k, brisk, offsets, self._states, accelerations)
            _record(k, self._states, efforts, accelerations, self.paths, self.accelerations)


@kernel
def _servo(cost: Cost, k: int, brisk: Array, offsets: Array, states: Array, out: Array) -> None:
    n, dt = len(brisk), cost.dt
    rate = min(_SERVO_RATE, 0.6 / dt)
    for j in range(n):
        goal, goal_speed = cost.reference[k, j], cost.reference[k, n + j]
        for s in range(states.shape[1]):
            q, v = states[j, s], states[n + j, s]
            error = wrap_angle(goal - q) if cost.wraps[j] else goal - q
            error = clip(error + offsets[j, s], cost.low[j] - q, cost.high[j] - q)
            stoppable = np.sqrt(brisk[j] * abs(error))
            speed = goal_speed + clip(rate * error, -stoppable, stoppable)
            speed = clip(speed, _SERVO_SPEED * cost.low[n + j], _SERVO_SPEED * cost.high[n + j])
            out[j, s] = a = clip((speed - v) / dt, -brisk[j], brisk[j])
            states[j, s], states[n + j, s] = q + dt * (v + 0.5 * dt * a), v + dt * a


@kernel
def _record(
    k: int, states: Array, efforts: Array, accelerations: Array, paths: Array, history: Array
) -> None:
    for s in range(len(paths)):
        for i in range(len(states)):
            paths[s, k + 1, i] = states[i, s]
        for i in range(len(efforts)):
            paths[s, k + 1, len(states) + i] = efforts[i, s]
        for j in range(len(accelerations)):
            history[s, k, j] = accelerations[j, s]


@kernel
def _score(cost: Cost, expected: ExpectedCost, paths: Array, history: Array, out: Array) -> None:
    for s in range(len(out)):
        sample: Any = _Sample(paths[s], history[s])
        out[s] = path_cost(cost, expected, sample)
