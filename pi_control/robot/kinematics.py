"""Where a robot's links are."""

import numpy as np
import pinocchio as pin

from pi_control.errors import InputError, suggest
from pi_control.numerics.compiled import Array
from pi_control.robot.rigid_body import LINK_PARAMETERS
from pi_control.robot.robot import Robot


class Frame:
    """One link of a robot, seen from the URDF's root."""

    def __init__(self, robot: Robot, link: str = "") -> None:
        """The default is the last link beyond the last of the robot's joints."""
        self._robot, self._model, self._data = robot, robot.model, robot.model.createData()
        self._inverse_order = np.argsort(robot.order)
        frames = enumerate(robot.model.frames)
        links = {frame.name: index for index, frame in frames if frame.type == pin.FrameType.BODY}
        if not link:
            last = robot.order[-1] + 1
            link = [k for k, i in links.items() if robot.model.frames[i].parentJoint == last][-1]
        if link not in links:
            raise InputError(f"'{link}' is no link of the URDF. {suggest(link, links)}")
        self.link, self._index = link, links[link]

    def pose(self, q: Array) -> Array:
        """(4, 4) homogeneous."""
        pin.forwardKinematics(self._model, self._data, q[self._inverse_order])
        return pin.updateFramePlacement(self._model, self._data, self._index).homogeneous

    def skeleton(self, q: Array) -> Array:
        """(joints + 1, 3): the origins of the joints that lead to this link, then its own."""
        end = self.pose(q)[:3, 3]
        chain = list(self._model.supports[self._model.frames[self._index].parentJoint])[1:]
        return np.array([*(self._data.oMi[joint].translation for joint in chain), end])

    def point_mass(self, mass_kg: float, offset_m: Array) -> Array:
        """(11 n,) what a mass at an offset from this link adds to the inertial parameters."""
        frame = self._model.frames[self._index]
        inertia = pin.Inertia(mass_kg, frame.placement.act(offset_m), np.zeros((3, 3)))
        parameters = np.zeros((LINK_PARAMETERS + 1) * self._model.nv)
        first = LINK_PARAMETERS * (frame.parentJoint - 1)
        parameters[first : first + LINK_PARAMETERS] = inertia.toDynamicParameters()
        return parameters
