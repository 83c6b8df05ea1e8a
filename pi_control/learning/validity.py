"""Keeping the learned weights physically possible."""

import math

import numpy as np
from scipy.optimize import nnls

from pi_control.dynamics.priors import Prior
from pi_control.gp.posterior import Posterior
from pi_control.learning.inertia_bounds import MIN_SHARE, add_cuts, holds, make_relative
from pi_control.numerics.compiled import Array
from pi_control.robot.rigid_body import LINK_PARAMETERS, RigidBody

_CUTTING_ROUNDS = 6


class Validity:
    """No friction or mass is negative, and the mass matrix is positive definite."""

    def __init__(self, prior: Prior, body: RigidBody) -> None:
        self._prior, self._body = prior, body
        n, rigid, size = len(prior.torque_scale), prior.lift.shape[1], len(prior.relevance)
        self._friction = slice(rigid, rigid + 2 * n)
        masses = slice(0, LINK_PARAMETERS * n if rigid else 0, LINK_PARAMETERS)
        mass_rows = np.pad(prior.lift[masses], ((0, 0), (0, size - rigid)))
        poses = [*range(len(prior.mass_matrices)), 0]
        # rows · weights ≥ floors: the standing ones, then room for the cuts
        self._standing, room = 2 * n + len(mass_rows), _CUTTING_ROUNDS * len(poses) * n
        self._rows = np.vstack([np.eye(size)[self._friction], mass_rows, np.zeros((room, size))])
        self._floors = np.pad((MIN_SHARE - 1) * prior.parameters[masses], (2 * n, room))
        self._slopes = np.zeros((len(poses), n, n, rigid))
        for pose, out in zip(poses, self._slopes, strict=True):
            make_relative(prior.mass_matrices[pose].copy(), prior.mass_slopes[pose].copy(), out)
        self.mass_slopes = prior.mass_slopes[0].copy()  # (n, n, R) where the robot is

    def move_to(self, q: Array) -> None:
        """Say where the robot is, since the inertia matters most there."""
        if self._prior.basis.knows_drift:
            slopes = self._body.mass_regressor(q)
            self.mass_slopes = slopes.take(self._prior.basis.rigid_columns, axis=2)
            make_relative(slopes @ self._prior.parameters, self.mass_slopes, self._slopes[-1])

    def holds_here(self, weights: Array) -> bool:
        return holds(self._slopes, weights)

    def nearest_valid(self, posterior: Posterior, last_valid: Array) -> Array:
        """The most probable weights within the bounds; `last_valid` if there are none."""
        rows, floors, count = self._rows, self._floors, self._standing
        for _ in range(_CUTTING_ROUNDS):
            weights = _bounded(
                posterior.weights, posterior.weight_root, rows[:count], floors[:count]
            )
            if not math.isfinite(weights.sum()):
                return last_valid
            before, count = count, add_cuts(self._slopes, weights, rows, floors, count)
            if count == before:
                break
        np.maximum(weights[self._friction], 0.0, out=weights[self._friction])
        # The cuts may have run out, and the last weights were valid only where the robot was.
        last = last_valid if self.holds_here(last_valid) else self._prior.guess.weight_mean
        for _ in range(_CUTTING_ROUNDS):
            if self.holds_here(weights):
                return weights
            weights = 0.5 * (weights + last)
        return last.copy()


def _bounded(mean: Array, root: Array, rows: Array, floors: Array) -> Array:
    """The nearest point, by the posterior's metric, with rows · weights ≥ floors."""
    shortfall = floors - rows @ mean
    if not shortfall.max() > 1e-9:
        return mean.copy()
    # Least-distance programming, as a non-negative least-squares problem (Lawson and Hanson).
    system, target = np.empty((len(mean) + 1, len(rows))), np.zeros(len(mean) + 1)
    directions = np.matmul(root.T, rows.T, out=system[:-1])
    system[-1] = shortfall
    system /= np.sqrt(np.einsum("pk,pk->k", directions, directions)) + 1e-30
    target[-1] = 1.0
    try:
        residual = system @ nnls(system, target)[0] - target
    except (RuntimeError, ValueError):
        return np.full(len(mean), np.nan)
    return mean - root @ residual[:-1] / min(residual[-1], -1e-30)
