"""Keeping the learned weights physically possible."""

import numpy as np
import scipy.linalg
from scipy.optimize import nnls

from pi_control.dynamics.priors import Prior
from pi_control.gp.posterior import Posterior
from pi_control.numerics.compiled import Array
from pi_control.robot.rigid_body import LINK_PARAMETERS, RigidBody

_MIN_SHARE = 0.05  # of the URDF's mass, and of its mass matrix
_TRUSTED = 0.6, 1.3  # of the URDF's inertia: beyond this, the data must be sure
_CAUTION_SIGMAS = 2.0
_MAX_GROWTH, _MAX_SHRINKING = 0.6, 0.9  # of the inertia, at one update
_BEYOND_DOUBT = 4.0  # standard deviations
_CUTTING_ROUNDS = 6


class Validity:
    """No friction or mass is negative, and the mass matrix is positive definite over the range.

    Gains grow with the inertia, so an unsure estimate of it can be unstable. In each direction
    of motion, an inertia far from the URDF's is used only as far as the data are sure of it.
    """

    def __init__(self, prior: Prior, body: RigidBody) -> None:
        self._prior, self._body = prior, body
        n, rigid, size = len(prior.torque_scale), prior.lift.shape[1], len(prior.relevance)
        self._friction = slice(rigid, rigid + 2 * n)
        masses = slice(0, LINK_PARAMETERS * n if rigid else 0, LINK_PARAMETERS)
        mass_rows = np.pad(prior.lift[masses], ((0, 0), (0, size - rigid)))
        # rows · weights ≥ floors
        self._rows = np.vstack([np.eye(size)[self._friction], mass_rows])
        self._floors = np.append(np.zeros(2 * n), (_MIN_SHARE - 1) * prior.parameters[masses])
        # Relative to the URDF's, mass matrices are I + slopes · weights. The last is the robot's.
        slopes = _relative(prior.mass_matrices, prior.mass_slopes)
        self._slopes = np.concatenate([slopes, slopes[:1]])

    def move_to(self, q: Array) -> None:
        """Say where the robot is, since the inertia matters most there."""
        if self._prior.basis.knows_drift:
            slopes = self._body.mass_regressor(q)
            urdf_mass = slopes @ self._prior.parameters
            self._slopes[-1:] = _relative(
                urdf_mass[None], slopes[None, ..., self._prior.basis.rigid_columns]
            )

    def holds_here(self, weights: Array) -> bool:
        slopes = self._slopes[-1]
        return bool(
            np.linalg.eigvalsh(slopes @ weights[: slopes.shape[-1]])[0] > 0.5 * _MIN_SHARE - 1
        )

    def nearest_valid(self, posterior: Posterior, last_valid: Array) -> Array:
        """The most probable weights within the bounds; `last_valid` if there are none."""
        rows, floors, rigid = self._rows, self._floors, self._slopes.shape[-1]
        for _ in range(_CUTTING_ROUNDS):
            weights = _bounded(posterior.weights, posterior.weight_root, rows, floors)
            if not np.isfinite(weights).all():
                return last_valid
            cuts, cut_floors = (
                self._cuts(posterior, weights[:rigid]) if rigid else (rows[:0], floors[:0])
            )
            if not len(cuts):
                break
            rows, floors = np.vstack([rows, cuts]), np.append(floors, cut_floors)
        np.maximum(weights[self._friction], 0.0, out=weights[self._friction])
        if not rigid:
            return weights
        # One window can mislead: go only so far that no inertia jumps or vanishes at once.
        last = np.eye(len(self._slopes[0])) + self._slopes @ last_valid[:rigid]
        if not np.linalg.eigvalsh(last).min() > 0.0:  # valid where the robot was, but not here
            last_valid, last = self._prior.guess.weight_mean, np.eye(last.shape[1])[None]
        change = self._slopes @ (weights - last_valid)[:rigid]
        ratios = np.linalg.eigvalsh(_relative(last, change[..., None])[..., 0])
        excess = max(
            ratios[-1, -1] / self._allowed_growth(posterior, last[-1], change[-1]),
            -ratios.min() / _MAX_SHRINKING,
            1.0,
        )
        return last_valid + (weights - last_valid) / excess

    def _allowed_growth(self, posterior: Posterior, last: Array, change: Array) -> float:
        """Little, unless the data put the fastest-growing inertia far beyond doubt."""
        growth, directions = scipy.linalg.eigh(change, last)
        along = directions[:, -1]
        row = np.einsum("i,j,ijp->p", along, along, self._slopes[-1])
        doubt = np.linalg.norm(row @ posterior.weight_root[: len(row)])
        return max(_MAX_GROWTH, 0.3 * (growth[-1] - _BEYOND_DOUBT * doubt))

    def _cuts(self, posterior: Posterior, weights: Array) -> tuple[Array, Array]:
        """Bounds on the inertia in those directions in which `weights` break them."""
        rigid = len(weights)
        changes, directions = np.linalg.eigh(self._slopes @ weights)
        suspect = changes < 0.9 * _MIN_SHARE - 1
        suspect[-1] = (changes[-1] < _TRUSTED[0] - 1) | (changes[-1] > _TRUSTED[1] - 1)
        poses, modes = np.nonzero(suspect)
        along = directions[poses, :, modes]
        rows = np.einsum("ki,kj,kijp->kp", along, along, self._slopes[poses])
        estimate = rows @ posterior.weights[:rigid]
        doubt = _CAUTION_SIGMAS * np.sqrt(((rows @ posterior.weight_root[:rigid]) ** 2).sum(axis=1))
        slack = 0.2 * np.abs(1 + estimate)  # so that a model that is nearly right is not biased
        low = np.clip(estimate + doubt - slack, 2 * _MIN_SHARE - 1, _TRUSTED[0] - 1)
        high = np.maximum(estimate - doubt + slack, _TRUSTED[1] - 1)
        values = changes[poses, modes]
        under, over = values + 1 < 0.9 * (low + 1), values + 1 > 1.1 * (high + 1)
        cuts = np.zeros((under.sum() + over.sum(), len(posterior.weights)))
        cuts[:, :rigid] = np.vstack([rows[under], -rows[over]])
        return cuts, np.append(low[under], -high[over])


def _relative(masses: Array, slopes: Array) -> Array:
    """`slopes` (k, n, n, R) in the coordinates in which `masses` (k, n, n) are the identity."""
    whitening = np.linalg.inv(np.linalg.cholesky(masses))[:, None]
    return np.moveaxis(whitening @ np.moveaxis(slopes, 3, 1) @ whitening.swapaxes(2, 3), 1, 3)


def _bounded(mean: Array, root: Array, rows: Array, floors: Array) -> Array:
    """The nearest point, by the posterior's metric, with rows · weights ≥ floors."""
    shortfall = floors - rows @ mean
    if not (shortfall > 1e-9).any():
        return mean.copy()
    directions = rows @ root
    sizes = np.sqrt((directions**2).sum(axis=1)) + 1e-30
    # Least-distance programming, as a non-negative least-squares problem (Lawson and Hanson).
    system, target = (
        (np.column_stack([directions, shortfall]) / sizes[:, None]).T,
        np.zeros(len(mean) + 1),
    )
    target[-1] = 1.0
    try:
        residual = system @ nnls(system, target)[0] - target
    except (RuntimeError, ValueError):
        return np.full(len(mean), np.nan)
    return mean - root @ residual[:-1] / min(residual[-1], -1e-30)
