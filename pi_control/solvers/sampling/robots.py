"""A robot as the sampler sees it, under the same cost and limits as the local solver."""

from collections.abc import Callable

import numpy as np

from pi_control.costs.bounds import Bounds
from pi_control.dynamics.batch import advance_batch, begin_batch
from pi_control.dynamics.belief import integrate
from pi_control.dynamics.model import LearnedModel
from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.linalg import clip, copy_vector, split, wrap_angle
from pi_control.solvers.plan import PlanningProblem
from pi_control.solvers.sampling.system import System

_POLL_KNOTS, _POLL_PATHS = 10, 64
_SERVO_RATE = 8.0  # 1/s
_SERVO_SPEED = 0.9  # of the limit, which leaves the robot room to catch up
_SERVO_ACCELERATION = 0.4, 15.0  # the lesser of this share of full effort's, and this


class RobotSystem(System):
    """x is (q, v). Past its end, the reference of `task` stays at its last knot."""

    def __init__(
        self, model: LearnedModel, task: PlanningProblem, noise: Array, noise_time: float
    ) -> None:
        temperature = task.cost.tracking.temperature
        super().__init__(2 * model.n, noise, task.cost.dt, temperature, noise_time)
        self.model, self.task = model, task
        self.poll: Callable[[], object] = lambda: None  # lets feedback run during a long batch
        self.paths = np.zeros((0, 0, 0))  # (K, H + 1, s) of the latest batch, as in `Path`

    def begin(self, states: Array, t: float, knots: int) -> None:
        layout, samples, cost = self.model.layout, states.shape[1], self.task.cost
        if self.paths.shape[:2] != (samples, knots + 1):
            self.paths = np.zeros((samples, knots + 1, layout.size))
            self.accelerations = np.zeros((samples, knots, self.model.n))
        rows = round(t / self.dt) + np.arange(knots + 1)
        self._cost = cost._replace(reference=cost.reference.take(rows, axis=0, mode="clip"))
        certain = (np.zeros((knots + 1, size, size)) for size in (layout.size, self.states))
        self._knots, self._states = self._cost.knots(*certain), states
        cost.tracking.expect(self._knots)
        self.paths[:, :, layout.u] = self.task.start.state[layout.u]
        self.paths[:, 0, layout.x] = states.T

    def finish(self) -> Array:
        self.costs = np.empty(len(self.paths))
        for first in range(0, len(self.paths), _POLL_PATHS):
            self.poll()
            part = slice(first, first + _POLL_PATHS)
            paths = self.paths[part], self.accelerations[part]
            self.costs[part] = self._cost.values(*paths, self._knots)
        return self.costs


class Efforts(RobotSystem):
    """The learned model. The control is the effort, less `base`."""

    def __init__(
        self,
        model: LearnedModel,
        task: PlanningProblem,
        noise: Array,
        noise_time: float,
        base: Array,
    ) -> None:
        super().__init__(model, task, noise, noise_time)
        self.base, self.low, self.high = base, -task.limits.size - base, task.limits.size - base

    def begin(self, states: Array, t: float, knots: int) -> None:
        super().begin(states, t, knots)
        self._batch = begin_batch(self.model, self.paths, self.accelerations)

    def advance(self, first: int, controls: Array) -> None:
        model, efforts, task = self.model, controls + self.base[:, None], self.task
        given = model.step, self._batch, task.start, task.limits, first, efforts, self.dt
        for k in advance_batch(*given):
            if model.prior.basis.knows_inertia:
                model.forward_dynamics.solve()
            if k % _POLL_KNOTS == 0:
                self.poll()
        self._states[:] = self.paths[:, k + 1, self.model.layout.x].T


class Routes(RobotSystem):
    """A robot with a motor on every joint, as a servo within its limits of speed and range.

    The control is an offset of the servo's target from the reference, so every sample is a route
    that the robot can roughly follow, and needs no dynamics.
    """

    def advance(self, first: int, controls: Array) -> None:
        share, most = _SERVO_ACCELERATION
        quickest = np.minimum(share * self.model.prior.acceleration_scale, most)
        (bounds,), wraps = self._cost.of(Bounds), self.model.robot.wraps
        for k, offsets in enumerate(controls, start=first):
            wanted, out = self._cost.reference[k], (self.paths, self.accelerations)
            _servo(bounds, wraps, wanted, self.dt, k, quickest, offsets, *out)
        self._states[:] = self.paths[:, k + 1, self.model.layout.x].T


@kernel
def _servo(
    bounds: Bounds,
    wraps: Array,
    reference: Array,
    dt: float,
    k: int,
    max_acceleration: Array,
    offsets: Array,
    paths: Array,
    accelerations: Array,
) -> None:
    n, rate = len(wraps), min(_SERVO_RATE, 0.6 / dt)
    (goal, goal_speed, _), (high, fastest, _) = split(reference, n), split(bounds.high, n)
    for s in range(len(paths)):
        (q, v, _), a = split(paths[s, k], n), accelerations[s, k]
        for j in range(n):
            error = wrap_angle(goal[j] - q[j]) if wraps[j] else goal[j] - q[j]
            error = clip(error + offsets[j, s], bounds.low[j] - q[j], high[j] - q[j])
            stoppable = np.sqrt(max_acceleration[j] * abs(error))
            speed = goal_speed[j] + clip(rate * error, -stoppable, stoppable)
            speed = clip(speed, -_SERVO_SPEED * fastest[j], _SERVO_SPEED * fastest[j])
            a[j] = clip((speed - v[j]) / dt, -max_acceleration[j], max_acceleration[j])
        copy_vector(paths[s, k], paths[s, k + 1])
        integrate(paths[s, k + 1], a, dt)
