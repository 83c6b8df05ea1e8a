"""A rough model from the probe's record: the mount, masses, rotors and friction."""

import itertools

import numpy as np
import scipy.linalg
from scipy.optimize import nnls

from pi_control.dynamics.verified import PROBED, VerifiedModel, rotors_alone
from pi_control.numerics.compiled import Array
from pi_control.robot.kinematics import Frame
from pi_control.robot.rigid_body import RigidBody
from pi_control.robot.robot import Robot
from pi_control.safety.probe.payloads import likely_payloads
from pi_control.safety.probe.record import MOST_WINDOWS, ProbeRecord, Windows

_CAUTION_SIGMAS = 1.0
_LINK_SPREAD = 0.15  # of each link's scale from the common one
_LEAST_SCALE = 0.1  # of the URDF's mass
_ELASTIC, _MOST_ELASTIC = 0.45, 10.0  # of the links' inertia: a joint that shows less has a spring
_MISFIT = 1.5  # times the error of the joint's own fit, that the rigid body must then have
_ROTOR_SPREAD = 0.2  # of a rotor inertia that was given
_WRONG_MOUNT = 0.3  # of the weight, left unexplained, from which other mounts are tried
_MOUNTS = [
    np.array(d) / np.linalg.norm(d) for d in itertools.product((0, 1, -1), repeat=3) if any(d)
]


def identify(
    robot: Robot, frame: Frame, record: ProbeRecord, urdf: VerifiedModel, q: Array
) -> VerifiedModel:
    """It errs toward less rotor inertia and less friction, which is the stable side."""
    n, windows, body = len(q), record.windows, RigidBody(robot)
    full, (delay, _, fits) = robot.max_effort[np.argsort(robot.actuated)], record.fits()
    known = list(fits)
    # The parameters (11 n,) of each link, of a payload at seven places, and of each unit rotor.
    links = scipy.linalg.block_diag(*urdf.parameters[:-n].reshape(n, -1), np.zeros((0, n)))
    masses = np.vstack([links, likely_payloads(frame, body, urdf)])
    parts = np.vstack([masses, [rotors_alone(robot, unit) for unit in np.eye(n)]])
    weight = np.full(n, np.nan)
    weight[known] = [fit.weight for fit in fits.values()]
    gravity = _mount(body, urdf.gravity, np.array([links.sum(axis=0), masses[-1]]), q, weight, full)
    body.gravity = gravity
    elasticity, given = np.ones(n), urdf.parameters[-n:][robot.order]
    inertias = np.array([fit.inertia for fit in fits.values()])
    amounts, spreads, misses = _fit(body, parts, windows, windows.efforts[delay], full, given)
    rigid = (body.mass_regressor(q) @ (amounts[: len(parts)] @ parts)).diagonal()[known]
    # Coaxial joints can seem light too, but a rigid body then explains them as well.
    sizes = np.array([windows.efforts[delay][windows.slides[:, j], j].std() for j in known])
    own_misses = sizes * np.sqrt([fit.unexplained for fit in fits.values()])
    elastic = (inertias < _ELASTIC * rigid) & (misses[known] > _MISFIT * own_misses)
    elasticity[known] = np.where(elastic, np.minimum(2.0 * rigid / inertias, _MOST_ELASTIC), 1.0)
    if elasticity.max() > 1.0:  # it is rigid only over longer times
        windows = record.longer_windows()
        amounts, spreads, _ = _fit(body, parts, windows, windows.efforts[delay], full, given)
    amounts[-3 * n :] = np.maximum(amounts - _CAUTION_SIGMAS * spreads, 0.5 * amounts)[-3 * n :]
    amounts[:n] = np.maximum(amounts[:n], _LEAST_SCALE)
    coulomb, viscous = amounts[len(parts) :].reshape(2, n)
    viscous[elasticity > 1.0] = 0.0  # a spring passes for it
    parameters = amounts[: len(parts)] @ parts
    return VerifiedModel(parameters, gravity, coulomb, viscous, np.zeros(n), elasticity, PROBED)


def _mount(
    body: RigidBody, gravity: Array, masses: Array, q: Array, weight: Array, full: Array
) -> Array:
    """The direction of gravity in which the arm and a payload, `masses`, have the `weight` (n,)."""
    tolerance, seen = 0.1 * np.abs(weight) + 0.01 * full, ~np.isnan(weight)
    by_axis = body.weight_by_axis(q, masses.T) / tolerance[:, None]
    target = (weight / tolerance)[seen]

    def miss(gravity: Array) -> float:
        """The last two rows say that the URDF's masses are about right."""
        columns = np.vstack([np.tensordot(gravity, by_axis, 1)[seen], np.eye(2)])
        return float(nnls(columns, [*target, 1.0, 0.0])[1])

    if not gravity.any() or miss(gravity) < max(
        _WRONG_MOUNT * np.linalg.norm(target), len(q) ** 0.5
    ):
        return gravity
    turned = [np.linalg.norm(gravity) * mount for mount in _MOUNTS]
    best = min(turned, key=lambda each: (miss(each) + 1.0) * np.count_nonzero(each))
    return best if miss(best) < 0.5 * miss(gravity) else gravity


def _fit(
    body: RigidBody, parts: Array, windows: Windows, efforts: Array, full: Array, rotors: Array
) -> tuple[Array, Array, Array]:
    """How much there is of each of `parts`, then of each friction; how sure that is; and the RMS
    effort (n,) that is left unexplained.
    """
    n, unit = len(full), np.eye(len(full))
    rigid = (
        np.array([body.regressor(*motion) for motion in zip(*windows[:3], strict=True)]) @ parts.T
    )
    friction = [unit * each[:, None] for each in (windows.slip, windows.v)]
    rows = np.concatenate([rigid, *friction], axis=2)
    # The links' scales are near their mean, that is near 1, a payload is near 0, and `rotors` are
    # near what was given, if anything. The rest is free.
    means = np.concatenate([np.ones(n), np.zeros(len(parts) - 2 * n), rotors, np.zeros(2 * n)])
    spreads = np.concatenate([np.ones(len(parts) - n), np.tile(10.0 * full, 3)])
    prior = np.diag(1.0 / np.where(means > 0.0, _ROTOR_SPREAD * means, spreads))
    prior[:n, :n] = (unit - 1.0 / n) / _LINK_SPREAD + 0.5 / n
    prior_targets = prior @ means
    noise = 0.01 * full
    for _ in range(3):
        blocks, targets = [prior], [prior_targets]
        for j in np.flatnonzero(windows.slides.any(axis=0)):
            table = np.column_stack([rows[:, j], efforts[:, j]])[windows.slides[:, j]]
            # A joint's mean effort counts once, and loosely: the masses may be in the wrong places.
            mean, loose = table.mean(axis=0), 0.03 * abs(efforts[:, j].mean()) + 0.003 * full[j]
            table = np.vstack(
                [
                    (table - mean)
                    / (noise[j] * max(windows.overlap, len(table) / MOST_WINDOWS) ** 0.5),
                    mean / loose,
                ]
            )
            blocks.append(table[:, :-1])
            targets.append(table[:, -1])
        matrix = np.vstack(blocks)
        sizes = np.linalg.norm(matrix, axis=0)
        amounts = nnls(matrix / sizes, np.concatenate(targets), maxiter=100 * len(sizes))[0] / sizes
        misses = np.ma.array(rows @ amounts - efforts, mask=~windows.slides)
        noise = misses.std(axis=0).filled(0.0) + 1e-4 * full
    covariance = np.linalg.pinv(matrix.T @ matrix / np.outer(sizes, sizes), hermitian=True)
    return amounts, np.sqrt(covariance.diagonal()) / sizes, noise
