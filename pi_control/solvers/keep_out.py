"""Spheres that the end effector stays out of, as a cost for both solvers.

Per second and sphere it is  weight · (depth / margin)³,  the depth being from a margin outside.
"""

import numpy as np

from pi_control.numerics.compiled import Array
from pi_control.robot.batch import Places
from pi_control.robot.kinematics import Frame
from pi_control.robot.robot import Robot

MARGIN_M = 0.04
_WEIGHT = 10.0  # at the surface, relative to the largest position weight


class KeepOut:
    def __init__(self, robot: Robot, frame: Frame, spheres: Array, scale: float, dt: float) -> None:
        """`spheres` has rows of x, y, z and the radius."""
        self._frame, self._places, self._n = frame, Places(robot, frame), len(robot.joints)
        self._centres, self._radii = spheres[:, None, :3], spheres[:, 3:]
        self.spheres, self._weight, self._dt = spheres, _WEIGHT * scale, dt
        jacobians = [frame.jacobian(q) for q in robot.sample_positions(12)]
        levers = np.linalg.norm(jacobians, axis=1).mean(axis=0)
        # (n,) from 0 to 1: how much each joint moves the end effector
        self.leverage = np.minimum(2.0 * levers / max(levers.max(), 1e-9), 1.0)

    def _offsets(self, states: Array) -> tuple[Array, Array]:
        """From each centre to the end effector (spheres, K, 3), and their lengths."""
        offsets = self._places(states[..., : self._n].reshape(-1, self._n)) - self._centres
        return offsets, np.sqrt(np.einsum("ski,ski->sk", offsets, offsets))

    def _depths(self, distances: Array) -> Array:
        return np.maximum((self._radii - distances) / MARGIN_M + 1.0, 0.0)

    def clearance_m(self, q: Array) -> float:
        """To the nearest surface; negative inside."""
        return float((self._offsets(q)[1] - self._radii).min())

    def values(self, states: Array, dt: float) -> Array:
        """Of paths (..., knots, s). The first knot is given, so it costs nothing."""
        ahead = states[..., 1:, :]
        depths = self._depths(self._offsets(ahead)[1])
        by_knot = (depths * depths * depths).sum(axis=0).reshape(ahead.shape[:-1])
        return self._weight * dt * by_knot.sum(axis=-1)

    def value(self, states: Array) -> float:
        value = float(self.values(states, self._dt))
        return value if value >= 0.0 else np.inf

    def derivatives(self, states: Array) -> Array:
        """(knots, n + 1, n): by q, the Gauss-Newton Hessian, and below it the gradient."""
        n, (offsets, distances) = self._n, self._offsets(states)
        depths, out = self._depths(distances), np.zeros((len(states), n + 1, n))
        near = 1 + np.flatnonzero(depths[:, 1:].any(axis=0))
        if len(near):
            jacobians = np.array([self._frame.jacobian(q) for q in states[near, :n]])
            inward = -offsets[:, near] / (MARGIN_M * np.maximum(distances[:, near, None], 1e-9))
            slopes, depths = np.einsum("ski,kij->skj", inward, jacobians), depths[:, near]
            out[near, :n] = np.einsum("sk,ski,skj->kij", 6.0 * depths, slopes, slopes)
            out[near, n] = np.einsum("sk,skj->kj", 3.0 * depths**2, slopes)
        return self._weight * self._dt * out
