"""What each prior takes from the URDF, and how unsure it is of the rest.

Every prior has the form  S u = known(q, v, a) + features(q, v, a, u) w + f(q, v, u).

    prior     known                   features
    urdf      the rigid-body torque   its regressor; friction
    inertia   M(q) a                  friction; monomials of sin q, cos q and v
    none      a                       the same, and monomials with u

All sizes are relative to the robot's own scales, so that a new robot needs no tuning.
"""

import dataclasses
import itertools
from dataclasses import dataclass

import numpy as np
import scipy.linalg

from pi_control.dynamics.basis import FACTORS, Basis, function_indices
from pi_control.dynamics.verified import PROBED, VerifiedModel, full_effort_acceleration
from pi_control.gp.posterior import Hyperparameters
from pi_control.numerics.compiled import Array
from pi_control.robot.rigid_body import LINK_PARAMETERS, RigidBody
from pi_control.robot.robot import Robot

_PROBE_SPEED = 0.15  # rad/s or m/s, typically
_POSES = 12
_MAX_MONOMIALS_PER_JOINT = 72
_SIGNAL_SHARE = {"urdf": 0.003, "inertia": 0.07, "none": 0.15}  # of the torque scale
_SAGGING_SHARE, _SAGGING_SIGNAL_SHARE = 0.1, 0.02


@dataclass(frozen=True)
class Prior:
    basis: Basis
    guess: Hyperparameters
    relevance: Array  # (P,) how freely a refit may rescale each weight's prior
    torque_scale: Array  # (n,) in the units of the model's equation
    acceleration_scale: Array  # (n,) what full effort gives
    parameters: Array  # (11 n,) inertial: the URDF's, or those that the probe measured
    gravity: Array  # (3,) m/s² in the root link
    elasticity: Array  # (n,) as `VerifiedModel` has it
    lift: Array  # (11 n, R) from rigid-body weights to corrections of those
    mass_matrices: Array  # (poses, n, n) the URDF's, over the range
    mass_slopes: Array  # (poses, n, n, R) their change with the rigid-body weights
    change_root: Array  # (C, any) spread that a new payload adds to the weights `changeable`
    changeable: slice

    def __post_init__(self) -> None:
        for value in (*vars(self).values(), *vars(self.guess).values()):
            if isinstance(value, np.ndarray):
                value.setflags(write=False)  # models and their snapshots share a prior


def build_prior(name: str, robot: Robot, body: RigidBody, floats: bool) -> Prior:
    """`body` must have gravity only if the prior is to know of it.

    A robot that `floats` carries its own weight, but not that of a payload that it does not know.
    """
    n, poses = len(robot.joints), robot.sample_positions(_POSES)
    masses = np.array([np.eye(n) if name == "none" else body.mass_matrix(q) for q in poses])
    acceleration, torque = _scales(name, robot, masses)
    speed = np.sqrt(acceleration)  # reached within half a radian or metre
    point_scale = np.concatenate([np.ones(n), speed, robot.max_effort])
    function_scale = np.concatenate([[1.0], point_scale, np.ones(2 * n)])

    parameters = body.parameters()
    columns, lift = np.zeros(0, dtype=np.int64), np.zeros((len(parameters), 0))
    rigid_root, mass_slopes = np.zeros((0, 0)), np.zeros((_POSES, n, n, 0))
    if name == "urdf":
        columns, reduction = _identifiable(robot, body)
        spread, payload_spread = _parameter_spread(robot, body, masses)
        covariance = reduction @ spread @ spread.T @ reduction.T
        rigid_root = np.linalg.cholesky(covariance + 1e-10 * np.diag(np.diag(covariance)))
        lift = spread @ np.linalg.pinv(reduction @ spread)
        mass_slopes = np.array([body.mass_regressor(q)[..., columns] for q in poses])

    friction_share = np.full(n, 0.01)
    friction_share[robot.actuated] = 0.1
    viscous = [(j, (v,), friction_share[j]) for j, v in enumerate(_indices(robot)[1])]
    drift = [] if name == "urdf" else _drift_monomials(robot, with_effort=name == "none")
    sagging = _payload_monomials(robot) if floats and name == "urdf" else []
    terms = viscous + sagging + [(j, *term) for j in range(n) for term in drift]
    monomials = np.array([[*functions, 0, 0, 0, 0][:FACTORS] for _, functions, _ in terms])
    monomial_joints = np.array([j for j, _, _ in terms])
    monomial_std = np.array([share for _, _, share in terms]) * torque[monomial_joints]
    monomial_std /= function_scale[monomials].prod(axis=1)

    rigid = len(columns)
    mean = np.zeros(rigid + n + len(terms))
    std = np.concatenate([friction_share * torque, monomial_std])
    if name == "urdf":
        mean[rigid : rigid + 2 * n] = np.concatenate([robot.friction, robot.damping])
        std = np.hypot(std, 0.5 * mean[rigid:])
        # URDFs overstate friction, and a motor that overcompensates it runs away.
        mean[rigid + robot.actuated] = mean[rigid + n + robot.actuated] = 0.0
        changeable = slice(0, rigid)
        change_root = np.hstack([reduction @ payload_spread, 0.1 * rigid_root])
        if sagging:
            changeable = slice(0, len(mean))
            change_root = scipy.linalg.block_diag(
                change_root, np.zeros((2 * n, 0)), np.diag(std[2 * n :])
            )
    else:
        changeable = slice(2 * n, len(mean))
        change_root = np.diag(0.3 * std[changeable])
    # A passive joint's equation holds the masses near their guess, so that must be able to give.
    give = 0.5 if len(robot.actuated) < n else 0.0
    inputs, length_scales = _inputs(robot, speed, with_effort=name == "none")
    return Prior(
        basis=Basis(
            variables=np.array([0, *range(len(point_scale)), *range(n), *range(n)]),
            inputs=inputs,
            rigid_columns=columns,
            monomials=monomials,
            monomial_joints=monomial_joints,
            actuated=robot.actuated,
            knows_inertia=name != "none",
            knows_drift=name == "urdf",
        ),
        guess=Hyperparameters(
            length_scales=length_scales,
            signal_std=(_SAGGING_SIGNAL_SHARE if sagging else _SIGNAL_SHARE[name]) * torque,
            noise_std=0.003 * torque,
            weight_mean=mean,
            weight_root=scipy.linalg.block_diag(rigid_root, np.diag(std)),
        ),
        relevance=np.concatenate([np.full(rigid, give), np.zeros(2 * n), np.ones(len(terms) - n)]),
        torque_scale=torque,
        acceleration_scale=acceleration,
        parameters=parameters,
        gravity=body.gravity,
        elasticity=np.ones(n),
        lift=lift,
        mass_matrices=masses,
        mass_slopes=mass_slopes,
        change_root=change_root,
        changeable=changeable,
    )


def measured_prior(prior: Prior, robot: Robot, q: Array, measured: VerifiedModel) -> Prior:
    """With what a probe at q has measured. It was too slow to make viscous friction certain."""
    # At the probe's speeds, half of the Coulomb friction can pass for viscous.
    viscous = np.maximum(measured.viscous - 0.5 * measured.coulomb / _PROBE_SPEED, 0.0)
    parameters, friction = measured.parameters, np.append(measured.coulomb, viscous)
    n, rigid, body = len(q), prior.lift.shape[1], RigidBody(robot)
    body.set_parameters(parameters)
    masses = np.array([body.mass_matrix(pose) for pose in robot.sample_positions(_POSES)])
    mean, root = prior.guess.weight_mean.copy(), prior.guess.weight_root.copy()
    mean[rigid : rigid + 2 * n], coulomb = friction, np.arange(rigid, rigid + n)
    root[coulomb, coulomb] = PROBED * friction[:n] + 0.005 * prior.torque_scale
    if rigid:
        # The weights are conditioned on each joint's own inertia, which is now known.
        slopes = body.mass_regressor(q)[range(n), range(n)]
        rows = slopes[:, prior.basis.rigid_columns] @ root[:rigid, :rigid]
        rows /= PROBED * (slopes @ parameters)[:, None]
        information = np.linalg.cholesky(np.eye(rigid) + rows.T @ rows)
        root[:rigid, :rigid] = np.linalg.solve(information, root[:rigid, :rigid].T).T
    return dataclasses.replace(
        prior,
        guess=dataclasses.replace(prior.guess, weight_mean=mean, weight_root=root),
        acceleration_scale=_scales("urdf", robot, masses)[0],
        parameters=parameters,
        gravity=measured.gravity * prior.basis.knows_drift,
        elasticity=measured.elasticity,
        mass_matrices=masses,
    )


def _scales(name: str, robot: Robot, masses: Array) -> tuple[Array, Array]:
    """The typical acceleration and torque of each joint."""
    if name == "none":
        return full_effort_acceleration(robot), full_effort_acceleration(robot)
    gain = np.abs(np.linalg.inv(masses)[:, :, robot.actuated]) * robot.max_effort
    inertia = np.diagonal(masses, axis1=1, axis2=2).mean(axis=0)
    acceleration = np.maximum(gain.max(axis=2).mean(axis=0), 1.0)
    acceleration[robot.actuated] = robot.max_effort / inertia[robot.actuated]
    # A URDF without rotor inertia makes a geared wrist look a hundred times quicker than it is.
    return np.minimum(acceleration, 200.0), inertia * acceleration


def _indices(robot: Robot) -> list[list[int]]:
    return [part.tolist() for part in function_indices(len(robot.joints), len(robot.actuated))]


def _inputs(robot: Robot, speed: Array, with_effort: bool) -> tuple[Array, Array]:
    """The functions that the Gaussian process sees, and their first length scales."""
    (q, v, u, sin, cos), scales = _indices(robot), {}
    for j in range(len(q)):
        if robot.wraps[j]:
            scales[sin[j]] = scales[cos[j]] = 1.1
        else:
            scales[q[j]] = 0.5 * (robot.max_position[j] - robot.min_position[j])
        scales[v[j]] = min(1.3 * speed[j], robot.max_velocity[j])
    if with_effort:
        scales.update(zip(u, 2 * robot.max_effort, strict=True))
    return np.array(list(scales)), np.array(list(scales.values()))


def _payload_monomials(robot: Robot) -> list[tuple[int, tuple[int, ...], float]]:
    """Joint, functions and prior share: a constant load, and one that turns with the joint."""
    n, (*_, sin, cos) = len(robot.joints), _indices(robot)
    turning = [(j, (f[j],)) for j in range(n) if robot.revolute[j] for f in (sin, cos)]
    return [
        (j, functions, _SAGGING_SHARE) for j, functions in [*((j, ()) for j in range(n)), *turning]
    ]


def _drift_monomials(robot: Robot, with_effort: bool) -> list[tuple[tuple[int, ...], float]]:
    """Factors and prior share of the terms that mechanics produces, simplest first."""
    _, v, u, sin, cos = _indices(robot)
    circles = [(sin[j], cos[j]) for j in np.argsort(robot.order) if robot.revolute[j]]
    neighbours = [p for a, b in itertools.pairwise(circles) for p in itertools.product(a, b)]
    harmonics = [(function, cosine) for sine, cosine in circles for function in (sine, cosine)]
    angles: list[list[tuple[int, ...]]] = [
        [()],
        [(function,) for circle in circles for function in circle],
        [*neighbours, *(harmonics if with_effort else [])],
    ]
    speeds = list(itertools.combinations_with_replacement(v, 2))
    efforts = [(function,) for function in u] if with_effort else []
    groups: list[tuple[list[tuple[int, ...]], int, float]] = [
        ([()], 0, 0.3),
        ([()], 1, 0.5),
        (list(efforts), 0, 0.7),
        (list(efforts), 1, 0.7),
        ([()], 2, 0.3),
        (list(speeds), 0, 0.1),
        (list(speeds), 1, 0.2),
        (list(efforts), 2, 0.3),
        (list(speeds), 2, 0.1),
    ]
    terms: list[tuple[tuple[int, ...], float]] = []
    for motions, degree, share in groups:
        group = [(motion + angle, share) for motion in motions for angle in angles[degree]]
        if len(terms) + len(group) <= _MAX_MONOMIALS_PER_JOINT:
            terms += group
    return terms


def _identifiable(robot: Robot, body: RigidBody) -> tuple[Array, Array]:
    """Independent columns of the regressor, and `reduction`: regressor = columns · reduction."""
    rng = np.random.default_rng(0)
    stacked = np.vstack(
        [body.regressor(q, *rng.normal(size=(2, len(q)))) for q in robot.sample_positions(40)]
    )
    _, triangle, pivots = scipy.linalg.qr(stacked, mode="economic", pivoting=True)
    sizes = np.abs(np.diag(triangle))
    columns = np.sort(pivots[: np.count_nonzero(sizes > 1e-4 * sizes[0])]).astype(np.int64)
    return columns, np.linalg.lstsq(stacked[:, columns], stacked, rcond=None)[0]


def _parameter_spread(robot: Robot, body: RigidBody, masses: Array) -> tuple[Array, Array]:
    """Roots of the covariance of the URDF's errors: of all of them, and of a payload alone."""
    n, parameters = len(robot.joints), body.parameters()
    links = parameters[:-n].reshape(n, LINK_PARAMETERS)
    sizes = body.link_sizes()
    reach = max(sizes.sum(), 0.1)
    sizes = np.maximum(sizes, 0.1 * reach)
    # What a unit of misplaced mass does to each parameter of its link.
    levers = np.array([[1.0, *[size] * 3, *[0.5 * size**2] * 6] for size in sizes])
    total_mass = max(links[:, 0].sum(), 0.01)
    misplaced = 0.1 * np.maximum(links[:, 0], 0.02 * total_mass)
    payload = 0.1 * total_mass * body.end_links()

    rotor = 0.05 * np.diagonal(masses, axis1=1, axis2=2).mean(axis=0)
    rotor[robot.actuated] += robot.revolute[robot.actuated] * robot.max_effort / 200.0
    given = robot.model.armature
    rotor = np.where(given > 0, 0.3 * given, rotor[np.argsort(robot.order)])

    payload_root = np.diag(np.concatenate([(payload[:, None] * levers).ravel(), np.zeros(n)]))
    own_root = np.diag(np.concatenate([(misplaced[:, None] * levers).ravel(), rotor]))
    density = scipy.linalg.block_diag(*(0.3 * link[:, None] for link in links), np.zeros((n, 0)))
    return np.hstack([density, own_root, payload_root]), payload_root
