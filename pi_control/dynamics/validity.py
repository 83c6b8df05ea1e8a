"""Keeping the learned weights physically possible."""

import numpy as np

from pi_control.dynamics.priors import Prior
from pi_control.gp.posterior import Posterior
from pi_control.numerics.compiled import Array
from pi_control.robot.rigid_body import LINK_PARAMETERS

_MIN_SHARE = 0.05  # of the URDF's mass, and of its mass matrix


class Validity:
    """No friction or mass is negative, and the mass matrix is positive definite over the range."""

    def __init__(self, prior: Prior) -> None:
        n, rigid, size = len(prior.torque_scale), prior.lift.shape[1], len(prior.relevance)
        self._friction = slice(rigid, rigid + 2 * n)
        masses = slice(0, LINK_PARAMETERS * n if rigid else 0, LINK_PARAMETERS)
        mass_rows = np.pad(prior.lift[masses], ((0, 0), (0, size - rigid)))
        # rows · weights ≥ floors
        self._rows = np.vstack([np.eye(size)[self._friction], mass_rows])
        self._floors = np.append(np.zeros(2 * n), (_MIN_SHARE - 1) * prior.parameters[masses])
        self._mass_margins = (1 - _MIN_SHARE) * prior.mass_matrices
        self._mass_slopes = prior.mass_slopes

    def nearest_valid(self, posterior: Posterior, last_valid: Array) -> Array:
        """The most probable weights within the bounds, drawn toward `last_valid` if need be."""
        weights = self._bounded(posterior.weights, posterior.weight_root)
        for _ in range(8):
            if self._has_positive_inertia(weights):
                return weights
            weights = 0.5 * (weights + last_valid)
        return last_valid

    def _bounded(self, mean: Array, root: Array) -> Array:
        weights, shortfall = mean.copy(), self._floors - self._rows @ mean
        active, violated = np.zeros(len(shortfall), dtype=bool), shortfall > 1e-9
        while violated.any():
            active |= violated
            directions = self._rows[active] @ root
            gram = directions @ directions.T
            gram.flat[:: len(gram) + 1] *= 1 + 1e-9
            gram.flat[:: len(gram) + 1] += 1e-30
            weights = mean + root @ (np.linalg.solve(gram, shortfall[active]) @ directions)
            violated = ~active & (self._floors - self._rows @ weights > 1e-9)
        np.maximum(weights[self._friction], 0.0, out=weights[self._friction])
        return weights

    def _has_positive_inertia(self, weights: Array) -> bool:
        rigid = weights[: self._mass_slopes.shape[-1]]
        try:
            np.linalg.cholesky(self._mass_margins + self._mass_slopes @ rigid)
        except np.linalg.LinAlgError:
            return False
        return bool(np.isfinite(weights).all())
