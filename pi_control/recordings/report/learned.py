"""What a model has learned, as curves over each joint with their uncertainty."""

from typing import NamedTuple

import numpy as np

from pi_control.dynamics.basis import evaluate_basis, fill_features, function_indices
from pi_control.dynamics.model import LearnedModel
from pi_control.gp.posterior import Observation, predict
from pi_control.numerics.compiled import Array

_POINTS = 60


class Curve(NamedTuple):
    """Each (points,)."""

    x: Array
    mean: Array
    std: Array
    urdf: Array  # what the URDF says


class JointLesson(NamedTuple):
    friction: Curve  # over velocity
    residual: Curve  # over position: the torque at rest that the URDF misses
    visited: Array  # the positions that the model remembers
    coefficients: Array  # (2,) Coulomb and viscous friction
    coefficient_std: Array  # (2,)


def joint_lessons(model: LearnedModel, rows: Observation) -> list[JointLesson]:
    """`rows` are the remembered windows. Other joints stand in the middle of those."""
    robot, (at_q, at_v, _, at_sin, at_cos) = model.robot, function_indices(model.n, model.m)
    n, basis, posterior = model.n, model.prior.basis, model.posterior
    functions = np.zeros((len(basis.variables), len(rows.inputs)))
    functions[basis.inputs] = rows.inputs.T
    sines, cosines = functions[at_sin], functions[at_cos]
    visited = np.where(robot.wraps[:, None], np.arctan2(sines, cosines), functions[at_q])
    low = np.where(robot.wraps, -np.pi, robot.min_position)
    high = np.where(robot.wraps, np.pi, robot.max_position)
    middle = np.median(visited, axis=1) if visited.size else 0.5 * (low + high)
    lessons = []
    for j in range(n):
        weights = len(basis.rigid_columns) + np.array([j, n + j])
        fastest = np.abs(functions[at_v[j]]).max(initial=0.1)
        v = np.sort([*np.linspace(-fastest, fastest, _POINTS), *fastest * np.array([-1e-6, 1e-6])])
        features, root = np.column_stack([np.sign(v), v]), posterior.weight_root[weights]
        coefficients, guess = model.step.weights[weights], model.prior.guess.weight_mean[weights]
        std = np.linalg.norm(features @ root, axis=1)
        poses = np.tile(middle, (_POINTS, 1))
        poses[:, j] = np.linspace(low[j], high[j], _POINTS)
        mean, variance = np.array([_at_rest(model, q) for q in poses])[:, :, j].T
        lessons.append(
            JointLesson(
                Curve(v, features @ coefficients, std, features @ guess),
                Curve(poses[:, j], mean, np.sqrt(variance), np.zeros(_POINTS)),
                visited[j],
                coefficients,
                np.linalg.norm(root, axis=1),
            )
        )
    return lessons


def _at_rest(model: LearnedModel, q: Array) -> tuple[Array, Array]:
    """The mean and variance (n,) of the learned torque."""
    basis, body, rest = model.prior.basis, model.body.exchange, np.zeros(model.n)
    functions, slopes = np.zeros((2, len(basis.variables)))
    evaluate_basis(np.concatenate([q, rest, np.zeros(model.m)]), model.n, functions, slopes)
    body.q[body.order], body.v[:], body.a[:] = q, 0.0, 0.0
    model.body.update_regressor()
    features = np.zeros((model.n, len(model.posterior.weights)))
    fill_features(basis, functions, rest, body.regressor, body.a, body.order, features)
    return predict(model.posterior, functions[basis.inputs], features)
