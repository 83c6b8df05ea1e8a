"""From a belief over joint positions to one over a link's place."""

import numpy as np
import pinocchio as pin

from pi_control.numerics.compiled import Array
from pi_control.robot.kinematics import Frame
from pi_control.robot.robot import Robot

_STEP = 1e-6


def root_link(robot: Robot) -> str:
    """The link in which places are given."""
    return str(next(f.name for f in robot.model.frames if f.type == pin.FrameType.BODY)).rstrip()


def position_ellipsoid(frame: Frame, q: Array, covariance: Array) -> tuple[Array, Array, Array]:
    """To first order: the centre (3,), the quaternion (x, y, z, w) of the axes, and their σ."""
    places = np.array([frame.pose(q + step)[:3, 3] for step in _STEP * np.eye(len(q) + 1, len(q))])
    slopes = (places[:-1] - places[-1]) / _STEP
    variances, axes = np.linalg.eigh(slopes.T @ covariance @ slopes)
    axes *= np.sign(np.linalg.det(axes))
    return places[-1], pin.Quaternion(axes).coeffs().copy(), np.sqrt(variances.clip(0.0))
