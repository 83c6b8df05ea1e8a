"""What a model has learned, as curves over each joint with their uncertainty."""

from typing import NamedTuple

import numpy as np

from pi_control.control.controller import Controller
from pi_control.dynamics.basis import evaluate_atoms, fill_features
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


def joint_lessons(controller: Controller, rows: Observation) -> list[JointLesson]:
    """`rows` are the remembered windows. Other joints stand in the middle of those."""
    model, robot = controller.model, controller.robot
    n, basis, posterior = model.n, model.prior.basis, model.posterior
    atoms = np.zeros((len(basis.variables), len(rows.inputs)))
    atoms[basis.inputs] = rows.inputs.T
    sines, cosines = atoms[-2 * n : -n], atoms[-n:]
    visited = np.where(robot.wraps[:, None], np.arctan2(sines, cosines), atoms[1 : 1 + n])
    low = np.where(robot.wraps, -np.pi, robot.min_position)
    high = np.where(robot.wraps, np.pi, robot.max_position)
    middle = np.median(visited, axis=1) if visited.size else 0.5 * (low + high)
    lessons = []
    for j in range(n):
        weights = len(basis.rigid_columns) + np.array([j, n + j])
        fastest = np.abs(atoms[1 + n + j]).max(initial=0.1)
        v = np.sort([*np.linspace(-fastest, fastest, _POINTS), *fastest * np.array([-1e-6, 1e-6])])
        features, root = np.column_stack([np.sign(v), v]), posterior.weight_root[weights]
        coefficients, guess = model.step.weights[weights], model.prior.guess.weight_mean[weights]
        std = np.linalg.norm(features @ root, axis=1)
        poses = np.tile(middle, (_POINTS, 1))
        poses[:, j] = np.linspace(low[j], high[j], _POINTS)
        mean, variance = np.array([_at_rest(controller, q) for q in poses])[:, :, j].T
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


def _at_rest(controller: Controller, q: Array) -> tuple[Array, Array]:
    """The mean and variance (n,) of the learned torque."""
    model = controller.model
    basis, body, rest = model.prior.basis, model.body.exchange, np.zeros(model.n)
    atoms, slopes = np.zeros((2, len(basis.variables)))
    evaluate_atoms(np.concatenate([q, rest, np.zeros(model.m)]), model.n, atoms, slopes)
    body.q[body.order], body.v[:], body.a[:] = q, 0.0, 0.0
    model.body.update_regressor()
    features = np.zeros((model.n, len(model.posterior.weights)))
    fill_features(basis, atoms, rest, body.regressor, body.a, body.order, features)
    return predict(model.posterior, atoms[basis.inputs], features)
