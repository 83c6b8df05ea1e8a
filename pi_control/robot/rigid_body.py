"""Rigid-body terms from Pinocchio, in the order of the user's joints."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pinocchio as pin

from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.structs import Struct
from pi_control.robot.robot import Robot

LINK_PARAMETERS = 10  # mass, first moment (3), inertia about the joint (xx xy yy xz yz zz)
_MIN_MASS_KG = 1e-6


@dataclass(frozen=True)
class Exchange(Struct):
    """Pinocchio's own memory, in its joint order: kernels fill q, v and a, and read the rest.

    The regressor is transposed, so that all are stored by rows.
    """

    order: Array  # (n,) each joint's index here
    q: Array  # (n,)
    v: Array  # (n,)
    a: Array  # (n,)
    torque: Array  # (n,)
    torque_by_q: Array  # (n, n)
    torque_by_v: Array  # (n, n)
    mass: Array  # (n, n)
    regressor: Array  # (10 n, n)


class RigidBody:
    """A private copy of a robot's model whose inertial parameters can change.

    The parameters are 10 for each link, then one rotor inertia for each joint, both in
    Pinocchio's order. Torque is linear in them.
    """

    def __init__(self, robot: Robot, gravity: bool = True) -> None:
        self.model = model = pin.Model(robot.model)
        if not gravity:
            model.gravity = pin.Motion.Zero()
        self._data = data = model.createData()
        self._order, self._inverse_order = robot.order, np.argsort(robot.order)
        self._block = model.nv * robot.order[:, None] + robot.order
        q, v, a = np.zeros((3, model.nv))
        by_q, by_v, mass, regressor = (
            matrix.reshape(model.nv, -1)
            for matrix in (data.dtau_dq, data.dtau_dv, data.M, data.jointTorqueRegressor)
        )
        self.exchange = Exchange(robot.order, q, v, a, data.tau, by_q, by_v, mass.T, regressor.T)
        self.update_derivatives = functools.partial(
            pin.computeRNEADerivatives, model, data, q, v, a
        )
        self.update_regressor = functools.partial(
            pin.computeJointTorqueRegressor, model, data, q, v, a
        )

    @property
    def gravity(self) -> Array:
        """(3,) m/s², in the root link."""
        return np.array(self.model.gravity.linear)

    @gravity.setter
    def gravity(self, value: Array) -> None:
        self.model.gravity = pin.Motion(np.array(value, dtype=float), np.zeros(3))

    def parameters(self) -> Array:
        links = [inertia.toDynamicParameters() for inertia in list(self.model.inertias)[1:]]
        return np.concatenate([*links, self.model.armature])

    def set_parameters(self, parameters: Array) -> None:
        count = self.model.nv
        links = parameters[:-count].reshape(count, LINK_PARAMETERS).copy()
        links[:, 0] = np.maximum(links[:, 0], _MIN_MASS_KG)
        inertias = self.model.inertias
        for index, link in enumerate(links, start=1):
            inertias[index] = pin.Inertia.FromDynamicParameters(link)
        self.model.armature = parameters[-count:]

    def link_sizes(self) -> Array:
        """(n,) m: how far each link reaches, to its next joint, its frames or its mass."""
        model = self.model
        sizes = np.zeros(model.njoints)
        for parent, placement in zip(model.parents, model.jointPlacements, strict=True):
            sizes[parent] = max(sizes[parent], float(np.linalg.norm(placement.translation)))
        for frame in model.frames:
            reach = float(np.linalg.norm(frame.placement.translation))
            sizes[frame.parentJoint] = max(sizes[frame.parentJoint], reach)
        levers = [np.linalg.norm(inertia.lever) for inertia in model.inertias]
        return np.maximum(sizes, levers)[1:]

    def end_links(self) -> Array:
        """(n,) bool, in Pinocchio's order: the links that carry no further joint."""
        return ~np.isin(np.arange(1, self.model.njoints), list(self.model.parents))

    def mass_matrix(self, q: Array) -> Array:
        return pin.crba(self.model, self._data, q[self._inverse_order]).take(self._block)

    def torque(self, q: Array, v: Array, a: Array) -> Array:
        back = self._inverse_order
        return pin.rnea(self.model, self._data, q[back], v[back], a[back])[self._order]

    def regressor(self, q: Array, v: Array, a: Array) -> Array:
        """(n, 11 n): torque is this times the parameters."""
        back = self._inverse_order
        links = pin.computeJointTorqueRegressor(self.model, self._data, q[back], v[back], a[back])
        return np.hstack([links.reshape(len(q), -1), np.diag(a[back])])[self._order]

    def weight_by_axis(self, q: Array, parameters: Array) -> Array:
        """(3, n, ...) the torque at rest for a unit of gravity along each axis of the root."""
        gravity, rest, torques = self.gravity, np.zeros(len(q)), []
        for axis in np.eye(3):
            self.gravity = axis
            torques.append(self.regressor(q, rest, rest) @ parameters)
        self.gravity = gravity
        return np.array(torques)

    def mass_regressor(self, q: Array) -> Array:
        """(n, n, 11 n): the mass matrix is this times the parameters."""
        out = np.zeros((len(q), len(q), (LINK_PARAMETERS + 1) * len(q)))
        for _ in _fill_mass_regressor(self.exchange, q, out):
            self.update_regressor()
        return out


@kernel
def _fill_mass_regressor(body: Exchange, q: Array, out: Array) -> Iterator[int]:
    """From the regressor at rest, then at a unit acceleration of each joint. Yields for each."""
    n, links, order = len(q), len(body.regressor), body.order
    for j in range(n):
        body.q[order[j]], body.v[j], body.a[j] = q[j], 0.0, 0.0
    yield n
    for i in range(n):
        for j in range(n):
            for p in range(links):
                out[i, j, p] = -body.regressor[p, order[i]]
        out[i, i, links + order[i]] = 1.0
    for j in range(n):
        body.a[order[j]] = 1.0
        yield j
        body.a[order[j]] = 0.0
        for i in range(n):
            for p in range(links):
                out[i, j, p] += body.regressor[p, order[i]]
