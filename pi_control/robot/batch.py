"""Pinocchio on many states in one call, which spares the cost of a Python call for each."""

import numpy as np
import pinocchio as pin

from pi_control.numerics.compiled import Array
from pi_control.robot.kinematics import Frame
from pi_control.robot.rigid_body import RigidBody
from pi_control.robot.robot import Robot


class ForwardDynamics:
    """Of a body with the parameters that it has now."""

    def __init__(self, body: RigidBody) -> None:
        self._pool = body.pool()

    def solve(self, table: Array) -> None:
        """`table` (4, K, n) has q, v and the torque in Pinocchio's order, and gets a."""
        q, v, torque, a = table.transpose(0, 2, 1)
        a[:] = pin.abaInParallel(1, self._pool, q, v, torque).reshape(a.shape)


class Places:
    """Where the origin of a link is.

    Pinocchio batches its dynamics but not its kinematics, so this weighs the answer: a massless
    copy of the chain carries 1 kg at p, on a base that spins about z and speeds up about x. The
    base then needs the force (-x, -y - z, y).
    """

    _FROM_FORCE = np.array([[-1.0, 0.0, 0.0], [0.0, 0.0, 1.0], [0.0, -1.0, -1.0]])

    def __init__(self, robot: Robot, frame: Frame) -> None:
        source, model = robot.model, pin.Model()
        chain = list(source.supports[frame.joint_index + 1])[1:]
        last = model.addJoint(0, pin.JointModelFreeFlyer(), pin.SE3.Identity(), "base")
        for j in chain:
            last = model.addJoint(last, source.joints[j], source.jointPlacements[j], str(j))
        model.inertias[last] = pin.Inertia(1.0, frame.offset, np.zeros((3, 3)))
        model.gravity = pin.Motion.Zero()
        self._pool = pin.ModelPool(model, 1)
        self._columns = np.argsort(robot.order)[np.array(chain, dtype=int) - 1]

    def __call__(self, q: Array) -> Array:
        """From (K, n) to (K, 3), in m from the URDF's root."""
        size = 6 + len(self._columns)
        configurations, (v, a) = np.zeros((len(q), size + 1)), np.zeros((2, len(q), size))
        configurations[:, 6] = v[:, 5] = a[:, 3] = 1.0
        configurations[:, 7:] = q[:, self._columns]
        forces = pin.rneaInParallel(1, self._pool, configurations.T, v.T, a.T)
        return (self._FROM_FORCE @ forces.reshape(size, -1)[:3]).T
