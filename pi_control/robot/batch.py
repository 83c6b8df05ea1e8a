"""Pinocchio on many states in one call, which spares the cost of a Python call for each.

Its own batched calls need OpenMP, which ROS builds it without. So one model holds several copies
of the robot side by side: the articulated-body algorithm is linear in the number of joints.
"""

import functools

import numpy as np
import pinocchio as pin

from pi_control.numerics.compiled import Array
from pi_control.robot.rigid_body import RigidBody

_JOINTS = 32  # in all copies; Pinocchio's memory grows with the cube of it


class ForwardDynamics:
    def __init__(self, body: RigidBody) -> None:
        self._source = source = body.model
        self._model, self._copies = pin.Model(), max(_JOINTS // source.nv, 1)
        for first in range(0, self._copies * source.nv, source.nv):
            for j, parent in enumerate(list(source.parents)[1:], start=1):
                joint = source.joints[j], source.jointPlacements[j], str(first + j)
                self._model.addJoint(parent and first + parent, *joint)
        self._aba = functools.partial(pin.aba, self._model, self._model.createData())

    def prepare(self, count: int) -> Array:
        """Take the body's present parameters. Returns the table (3, `count` or more, n) to fill."""
        inertias = self._model.inertias
        for j, inertia in enumerate(list(self._source.inertias)[1:] * self._copies, start=1):
            inertias[j] = inertia
        self._model.gravity = self._source.gravity
        self._model.armature = np.tile(self._source.armature, self._copies)
        table = np.zeros((3, -(-count // self._copies), self._model.nv))
        self._rows = list(zip(*table, strict=True))
        return table.reshape(3, -1, self._source.nv)

    def solve(self) -> None:
        """The table has q, v and the torque in Pinocchio's order. a replaces the torque."""
        for q, v, torque in self._rows:
            torque[:] = self._aba(q, v, torque, pin.Convention.WORLD)
