"""What the arm may carry that its URDF does not have."""

import numpy as np

from pi_control.dynamics.verified import VerifiedModel
from pi_control.numerics.compiled import Array
from pi_control.robot.kinematics import Frame
from pi_control.robot.rigid_body import LINK_PARAMETERS, RigidBody

_LEVER = 0.08  # of the arm's length: how far a payload may lie from the end effector
_SHARE = 0.1  # of the arm's mass: a likely payload
_G = 9.81


def likely_payloads(frame: Frame, body: RigidBody, urdf: VerifiedModel) -> Array:
    """(7, 11 n) the parameters of one, at six places around the end effector, and last at it."""
    mass_kg = urdf.parameters[: -len(urdf.coulomb) : LINK_PARAMETERS].sum()
    places = _LEVER * body.link_sizes().sum() * np.vstack([np.eye(3), -np.eye(3), np.zeros(3)])
    return np.array([frame.point_mass(_SHARE * mass_kg, at) for at in places])


def wrist_load(body: RigidBody, payloads: Array, q: Array) -> Array:
    """(n,) by how much the place of one of those can change its weight on each joint."""
    by_axis = body.weight_by_axis(q, (payloads[:-1] - payloads[-1]).T)
    return _G * np.linalg.norm(by_axis, axis=0).max(axis=1)
