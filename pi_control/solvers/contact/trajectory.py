"""Trajectory optimisation through contact: iLQR on a smoothed model that is made ever sharper.

    minimise  |the last state's error|² + c Σ |u - u_before|²,  with u - u_before bounded

Out of contact, the exact model's object does not depend on u. The smoothed one feels a force from
a distance, which shows the way. Each stage halves the smoothing and starts from the last one's
policy; the final stage is exact.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pi_control.dynamics.contact.scene import Scene, Target
from pi_control.dynamics.contact.step import ContactModel, differentiate, step
from pi_control.numerics.arguments import count, number
from pi_control.numerics.compiled import Array, kernel, zeros
from pi_control.numerics.linalg import add_rows, clip, copy_vector, transpose, wrap_angle
from pi_control.numerics.structs import Struct
from pi_control.solvers.contact.plan import ContactPlan, judge, tolerances
from pi_control.solvers.riccati import Riccati, empty_riccati, minimise_control

_CHANGE_WEIGHT = 1e-3  # c, for each knot of the plan
_STAGES, _SWEEPS_PER_STAGE = 10, 40
_CONVERGED = 1e-4  # share of the cost that a sweep must promise
_LEAST_DAMPING, _MOST_DAMPING = 1e-6, 1e3


class _Problem(NamedTuple):
    target: Target
    workspace: Array  # (2, 2)
    max_step: float
    change_weights: Array  # (2,)
    unlimited: Array  # (2,)
    damping: Array  # (2, 2)


@dataclass(frozen=True)
class _Path(Struct):
    """The state at a knot is (q, the command that led there)."""

    states: Array  # (H + 1, s)
    jacobians: Array  # (H, n, s)
    corrections: Array  # (H, 2)
    gains: Array  # (H, 2, s)


def optimise_push(
    scene: Scene,
    start: ArrayLike,
    goal: Any,
    *,
    knots: int = 60,
    max_step: float = 0.01,
    smoothing: float | None = None,
    tolerance: float = 0.005,
    angle_tolerance: float = 0.05,
) -> ContactPlan:
    """The best push near to standing still. It is local: it does not go round an object.

    The command moves by up to `max_step` m a knot along each axis. `smoothing` is the first
    stage's ℓ, m; 0 uses exact gradients throughout.
    """
    q, target = scene.start(start), scene.target(goal)
    knots, max_step = count("knots", knots, 1, 10_000), number("max_step", max_step, 1e-5, 1.0)
    tolerance_pair = tolerances(tolerance, angle_tolerance)
    if smoothing is None:
        # From one object's size away, a pusher then moves it by about that size over the plan.
        smoothing = 0.5 * scene.scales[4::3].max() * math.sqrt(scene.relative_drag / knots)
    widths = number("smoothing", smoothing, 0.0, 100.0) * 0.5 ** np.arange(_STAGES)
    weights = np.full(2, _CHANGE_WEIGHT * knots)
    problem = _Problem(target, scene.workspace, max_step, weights, np.full(2, np.inf), np.eye(2))
    n, s = len(q), len(q) + 2
    path, trial = (
        _Path(
            np.tile(np.append(q, q[:2]), (knots + 1, 1)),
            *zeros((knots, n, s), (knots, 2), (knots, 2, s)),
        )
        for _ in range(2)
    )
    work = empty_riccati(n, 2)
    for width in [*widths[widths > 0.0], 0.0]:
        path, trial = _descend(scene.model, problem, work, path, trial, width)
    return judge(scene, q, path.states[1:, n:].copy(), target, tolerance_pair)


def _descend(
    model: ContactModel, problem: _Problem, work: Riccati, path: _Path, trial: _Path, width: float
) -> tuple[_Path, _Path]:
    """Levenberg-Marquardt. Returns the best path with the gains about it, and the spare one."""
    cost, damping = _follow(model, problem, path, 0.0, width, trial), 1e-2
    if not cost < math.inf:
        return path, trial
    path, trial = trial, path
    for sweeps_left in reversed(range(_SWEEPS_PER_STAGE)):
        np.fill_diagonal(problem.damping, damping)
        saving = _sweep(work, problem, path)
        if saving <= _CONVERGED * cost or damping > _MOST_DAMPING or not sweeps_left:
            break
        for step_size in (1.0, 0.3):
            tried = _follow(model, problem, path, step_size, width, trial)
            if tried < cost:
                path, trial, cost = trial, path, tried
                damping = max(damping * (0.3 if step_size == 1.0 else 2.0), _LEAST_DAMPING)
                break
        else:
            damping *= 10.0
    return path, trial


@kernel
def _error(target: Target, state: Array, i: int) -> float:
    error = state[i] - target.state[i]
    return target.scales[i] * (wrap_angle(error) if i % 3 == 1 else error)


@kernel
def _bounds(problem: _Problem, i: int, before: float) -> tuple[float, float]:
    low, high = problem.workspace[0, i], problem.workspace[1, i]
    return max(before - problem.max_step, low), min(before + problem.max_step, high)


@kernel
def _follow(
    model: ContactModel, problem: _Problem, path: _Path, step_size: float, width: float, out: _Path
) -> float:
    """Run the policy about `path`, linearising on the way. Returns the cost."""
    (knots, n, s), cost = path.jacobians.shape, 0.0
    for k in range(knots):
        state, following = out.states[k], out.states[k + 1]
        for i in range(2):
            command = path.states[k + 1, n + i] + step_size * path.corrections[k, i]
            for j in range(s):
                command += path.gains[k, i, j] * (state[j] - path.states[k, j])
            low, high = _bounds(problem, i, state[n + i])
            following[n + i] = clip(command, low, high)
            cost += problem.change_weights[i] * (following[n + i] - state[n + i]) ** 2
        step(model, state[:n], following[n:], width, following[:n])
        differentiate(model, width, out.jacobians[k])
    for i in range(2, n):
        cost += _error(problem.target, out.states[knots], i) ** 2
    return cost


@kernel
def _pull_back(jacobian: Array, by_next: Array, scratch: Array) -> None:
    """Turn a derivative by the next (q, u) into one by (q, u)."""
    copy_vector(by_next, scratch)
    for i in range(len(jacobian)):
        by_next[i] = 0.0
    add_rows(scratch, jacobian, by_next, len(jacobian))


@kernel
def _sweep(work: Riccati, problem: _Problem, path: _Path) -> float:
    (knots, n, s), p, hessian, saving = path.jacobians.shape, work.gradient, work.hessian, 0.0
    p[:] = 0.0
    hessian[:] = 0.0
    for i in range(2, n):
        scale = problem.target.scales[i]
        p[i] = 2.0 * scale * _error(problem.target, path.states[knots], i)
        hessian[i, i] = 2.0 * scale * scale
    for k in range(knots - 1, -1, -1):
        _pull_back(path.jacobians[k], p, work.rows[0])
        for _ in range(2):
            for i in range(s):
                _pull_back(path.jacobians[k], hessian[i], work.rows[0])
            transpose(hessian)
        command, before, correction = (
            path.states[k + 1, n:],
            path.states[k, n:],
            path.corrections[k],
        )
        for i in range(2):
            low, high = _bounds(problem, i, before[i])
            work.qp.low[i], work.qp.high[i] = low - command[i], high - command[i]
            correction[i] = command[i] - before[i]
        saving += minimise_control(
            work,
            command,
            problem.unlimited,
            problem.change_weights,
            1.0,
            problem.damping,
            2,
            correction,
            path.gains[k],
        )
    return saving
