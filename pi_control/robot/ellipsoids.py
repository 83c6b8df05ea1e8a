"""From a belief over joint positions to one over a link's place."""

import numpy as np
import pinocchio as pin

from pi_control.numerics.compiled import Array
from pi_control.robot.kinematics import Frame
from pi_control.robot.robot import Robot


def root_link(robot: Robot) -> str:
    """The link in which places are given."""
    return str(next(f.name for f in robot.model.frames if f.type == pin.FrameType.BODY)).rstrip()


def position_ellipsoid(frame: Frame, q: Array, covariance: Array) -> tuple[Array, Array, Array]:
    """To first order: the centre (3,), the quaternion (x, y, z, w) of the axes, and their σ."""
    centre, jacobian = frame.pose(q)[:3, 3].copy(), frame.jacobian(q)
    variances, axes = np.linalg.eigh(jacobian @ covariance @ jacobian.T)
    axes *= np.sign(np.linalg.det(axes))
    return centre, pin.Quaternion(axes).coeffs().copy(), np.sqrt(variances.clip(0.0))
