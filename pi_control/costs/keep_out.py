"""Spheres that the end effector stays out of.

Per second and sphere it costs  weight · (depth / margin)³,  the depth being from a margin outside.
"""

import math

import numpy as np

from pi_control.costs.residual import Residual
from pi_control.numerics.compiled import Array, kernel
from pi_control.robot.kinematics import Frame
from pi_control.robot.robot import Robot

MARGIN_M = 0.04
_WEIGHT = 10.0  # at the surface, relative to the largest position weight


class KeepOut(Residual):
    def __init__(self, robot: Robot, frame: Frame, spheres: Array, scale: float) -> None:
        """`spheres` has rows of x, y, z and the radius."""
        super().__init__("keep_out", robot.layout, self.residual, self.jacobian)
        self.spheres, self._frame, self._weight = spheres, frame, _WEIGHT * scale
        jacobians = [frame.jacobian(q) for q in robot.sample_positions(12)]
        levers = np.linalg.norm(jacobians, axis=1).mean(axis=0)
        # (n,) from 0 to 1: how much each joint moves the end effector
        self.leverage = np.minimum(2.0 * levers / max(levers.max(), 1e-9), 1.0)

    def clearance_m(self, states: Array) -> float:
        """Of one state or of rows, to the nearest surface; negative inside."""
        places = self._frame.positions(np.atleast_2d(states)[:, self._layout.q])
        distances = np.linalg.norm(places[:, None] - self.spheres[:, :3], axis=2)
        return float((distances - self.spheres[:, 3]).min())

    def residual(self, q: Array, v: Array, u: Array) -> Array:
        return self._residuals_at(self._frame.positions(q))

    def jacobian(self, q: Array, v: Array, u: Array) -> Array:
        places = self._frame.positions(q)
        residuals = self._residuals_at(places)
        out = np.zeros((*residuals.shape, self._layout.size))
        if residuals.any():
            near = np.flatnonzero(residuals.any(axis=1))
            inward = self.spheres[:, :3] - places[near, None]
            inward /= np.maximum(np.linalg.norm(inward, axis=2, keepdims=True), 1e-9)
            steepness = 1.5 / MARGIN_M * np.cbrt(self._weight * residuals[near, :, None])
            jacobians = np.array([self._frame.jacobian(row) for row in q[near]])
            out[near, :, self._layout.q] = steepness * inward @ jacobians
        return out

    def _residuals_at(self, places: Array) -> Array:
        out = np.empty((len(places), len(self.spheres)))
        _fill(places, self.spheres, self._weight, out)
        return out


@kernel
def _fill(places: Array, spheres: Array, weight: float, out: Array) -> None:
    for row in range(len(places)):
        x, y, z = places[row]
        for k in range(len(spheres)):
            cx, cy, cz, radius = spheres[k]
            distance = math.sqrt((x - cx) ** 2 + (y - cy) ** 2 + (z - cz) ** 2)
            out[row, k] = math.sqrt(weight * max(1.0 + (radius - distance) / MARGIN_M, 0.0) ** 3)
