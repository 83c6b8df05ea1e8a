"""Where a robot's links are."""

import functools
import math

import numpy as np
import pinocchio as pin

from pi_control.errors import InputError, suggest
from pi_control.numerics.compiled import Array, kernel
from pi_control.robot.rigid_body import LINK_PARAMETERS
from pi_control.robot.robot import Robot

_TOLERANCE = 1e-4  # m and rad
_STARTS, _ITERATIONS = 20, 30


def rotation_matrix(quaternion: Array) -> Array:
    """From (x, y, z, w)."""
    return pin.Quaternion(quaternion).normalized().matrix()


class Frame:
    """One link of a robot, seen from the URDF's root."""

    def __init__(self, robot: Robot, link: str = "") -> None:
        """The default is the last link beyond the longest chain of the robot's joints."""
        self._robot, self._model, self._data = robot, robot.model, robot.model.createData()
        self._inverse_order = np.argsort(robot.order)
        frames = enumerate(robot.model.frames)
        # A link that is named like a joint has gained a space: see `rigid_body_xml`.
        links = {f.name.rstrip(): index for index, f in frames if f.type == pin.FrameType.BODY}
        if not link:
            last = max(
                robot.order + 1, key=lambda joint: (len(robot.model.supports[int(joint)]), joint)
            )
            link = [k for k, i in links.items() if robot.model.frames[i].parentJoint == last][-1]
        if link not in links:
            raise InputError(f"'{link}' is no link of the URDF. {suggest(link, links)}")
        self.link, self._index = link, links[link]
        self.joint_index = robot.model.frames[self._index].parentJoint - 1  # -1: it does not move
        self.offset = robot.model.frames[self._index].placement.translation  # from that joint

    def pose(self, q: Array) -> Array:
        """(4, 4) homogeneous."""
        pin.forwardKinematics(self._model, self._data, q[self._inverse_order])
        return pin.updateFramePlacement(self._model, self._data, self._index).homogeneous

    def positions(self, q: Array) -> Array:
        """(rows, 3): where the link's origin is, in m, for rows of joint positions."""
        q, out = np.array(q, dtype=float, order="C"), np.full((len(q), 3), self.offset)
        if q.shape != (len(q), self._model.nv):
            raise InputError(f"q is shaped {q.shape}, but needs rows of {self._robot.joints}.")
        _carry_to_root(*self._chain, q, out)
        return out

    @functools.cached_property
    def _chain(self) -> tuple[Array, Array, Array]:
        """From this link to the root: each joint's column, unit twist and (3, 4) placement."""
        model, rest = self._model, np.zeros(self._model.nq)
        joints = list(model.supports[self.joint_index + 1])[:0:-1]
        twists = [
            pin.computeJointJacobian(model, self._data, rest, j).reshape(6, -1)[:, j - 1]
            for j in joints
        ]
        placements = [model.jointPlacements[j].homogeneous[:3] for j in joints]
        columns = self._inverse_order[np.array(joints, dtype=int) - 1]
        return columns, np.reshape(twists, (-1, 6)), np.reshape(placements, (-1, 3, 4)).copy()

    def jacobian(self, q: Array) -> Array:
        """(3, n) of the position."""
        jacobian = pin.computeFrameJacobian(
            self._model, self._data, q[self._inverse_order], self._index, pin.LOCAL_WORLD_ALIGNED
        )
        return jacobian.reshape(6, -1)[:3, self._robot.order]

    def motion(self, q: Array, v: Array, a: Array) -> tuple[Array, Array]:
        """The Jacobian (6, n), linear part first, and the acceleration (3,), in the root's axes."""
        model = self._model
        data = self._data
        back = self._inverse_order
        axes = pin.LOCAL_WORLD_ALIGNED
        jacobian = pin.computeFrameJacobian(model, data, q[back], self._index, axes)
        pin.forwardKinematics(model, data, q[back], v[back], a[back])
        acceleration = pin.getFrameClassicalAcceleration(model, data, self._index, axes).linear
        return jacobian.reshape(6, -1).take(self._robot.order, axis=1), acceleration.copy()

    def fixed_pose(self, link: str) -> Array:
        """(4, 4): the pose of a link that does not move."""
        other = Frame(self._robot, link)
        if other.joint_index >= 0:
            raise InputError(f"The frame '{link}' moves. Give the pose in the URDF's root link.")
        return other.pose(np.zeros(self._model.nq))

    def solve(
        self, position: Array, rotation: Array | None, near: Array, bounds: tuple[Array, Array]
    ) -> Array:
        """Joint positions that put the link there: from `near`, or the nearest of other starts."""
        q, error = self._descend(position, rotation, np.clip(near, *bounds), bounds)
        if np.abs(error).max() < _TOLERANCE:
            return q
        starts = np.clip(self._robot.sample_positions(_STARTS), *bounds)
        tries = [(q, error)] + [self._descend(position, rotation, q, bounds) for q in starts]
        solutions = [q for q, error in tries if np.abs(error).max() < _TOLERANCE]
        if not solutions:
            error = min((error for _, error in tries), key=lambda error: error @ error)
            raise InputError(
                f"The pose is out of reach: within its limits, '{self.link}' came no nearer than "
                f"{np.linalg.norm(error[:3]):.3g} m and {np.linalg.norm(error[3:]):.3g} rad."
            )
        return min(solutions, key=lambda q: np.abs(self._robot.difference(q, near)).max())

    def _descend(
        self, position: Array, rotation: Array | None, q: Array, bounds: tuple[Array, Array]
    ) -> tuple[Array, Array]:
        """Damped Newton steps, until they stall. Returns q and the error (3,) or (6,) there."""
        model, data, (low, high), last_size = self._model, self._data, bounds, np.inf
        for iteration in range(_ITERATIONS + 1):
            jacobian = pin.computeFrameJacobian(
                model, data, q[self._inverse_order], self._index, pin.LOCAL_WORLD_ALIGNED
            )
            pose = data.oMf[self._index]
            error = position - pose.translation
            if rotation is not None:
                error = np.concatenate([error, pin.log3(rotation @ pose.rotation.T)])
            size = error @ error
            if size < 1e-18 or iteration == _ITERATIONS or abs(size - last_size) < 0.01 * size:
                break
            jacobian = jacobian.reshape(6, -1)[: len(error), self._robot.order]
            slope, last_size = error @ jacobian, size
            jacobian *= ~(((q <= low) & (slope < 0)) | ((q >= high) & (slope > 0)))
            damped = jacobian @ jacobian.T + (0.05 * size + 1e-9) * np.eye(len(error))
            q = np.minimum(np.maximum(q + np.linalg.solve(damped, error) @ jacobian, low), high)
        return q, error

    def skeleton(self, q: Array) -> Array:
        """(joints + 1, 3): the origins of the joints that lead to this link, then its own."""
        end = self.pose(q)[:3, 3]
        chain = list(self._model.supports[self.joint_index + 1])[1:]
        return np.array([*(self._data.oMi[joint].translation for joint in chain), end])

    def point_mass(self, mass_kg: float, offset_m: Array) -> Array:
        """(11 n,) what a mass at an offset from this link adds to the inertial parameters."""
        frame = self._model.frames[self._index]
        inertia = pin.Inertia(mass_kg, frame.placement.act(offset_m), np.zeros((3, 3)))
        parameters = np.zeros((LINK_PARAMETERS + 1) * self._model.nv)
        first = LINK_PARAMETERS * self.joint_index
        parameters[first : first + LINK_PARAMETERS] = inertia.toDynamicParameters()
        return parameters


def root_link(robot: Robot) -> str:
    """The link in which places are given."""
    return str(next(f.name for f in robot.model.frames if f.type == pin.FrameType.BODY)).rstrip()


def position_ellipsoid(frame: Frame, q: Array, covariance: Array) -> tuple[Array, Array, Array]:
    """To first order: the centre (3,), the quaternion (x, y, z, w) of the axes, and their σ."""
    centre, jacobian = frame.pose(q)[:3, 3].copy(), frame.jacobian(q)
    variances, axes = np.linalg.eigh(jacobian @ covariance @ jacobian.T)
    axes *= np.sign(np.linalg.det(axes))
    return centre, pin.Quaternion(axes).coeffs().copy(), np.sqrt(variances.clip(0.0))


@kernel
def _carry_to_root(columns: Array, twists: Array, placements: Array, q: Array, out: Array) -> None:
    """Pinocchio has no batched kinematics. A joint turns by Rodrigues' formula, or slides."""
    for k in range(len(columns)):
        (tx, ty, tz, ax, ay, az), to_parent = twists[k], placements[k]
        turns = ax * ax + ay * ay + az * az
        for row in range(len(q)):
            (x, y, z), move = out[row], q[row, columns[k]]
            c, s = math.cos(turns * move), math.sin(turns * move)
            along = (1.0 - c) * (ax * x + ay * y + az * z)
            moved_x = c * x + s * (ay * z - az * y) + along * ax + move * tx
            moved_y = c * y + s * (az * x - ax * z) + along * ay + move * ty
            moved_z = c * z + s * (ax * y - ay * x) + along * az + move * tz
            for i in range(3):
                turned = to_parent[i, 0] * moved_x + to_parent[i, 1] * moved_y
                out[row, i] = turned + to_parent[i, 2] * moved_z + to_parent[i, 3]
