"""From the pusher's path over a table to a trajectory of the robot's joints."""

import numpy as np
from numpy.typing import ArrayLike

from pi_control.control.controller import Controller
from pi_control.errors import InputError
from pi_control.numerics.arguments import as_numbers, as_rows
from pi_control.numerics.compiled import Array

_MAX_START_GAP_M = 0.005
_MAX_JUMP = 0.3  # rad or m, between two points: more is another branch of the kinematics


def joint_path(controller: Controller, points: ArrayLike, q: ArrayLike) -> Array:
    """(K, joints): the positions that take the end effector through `points` (K, 2), from q.

    The points are (x, y) in the URDF's root link. The end effector keeps the height that it has
    at q, and with six joints or more, its orientation.
    """
    robot, frame = controller.robot, controller.end_effector
    q, rows = as_numbers("q", q, robot.joints), as_rows("The points", points, ("x", "y"))
    pose, bounds, path = frame.pose(q), robot.allowed_range, np.empty((len(rows), len(q)))
    if not len(rows) or np.linalg.norm(rows[0] - pose[:2, 3]) > _MAX_START_GAP_M:
        raise InputError(f"'{frame.link}' is at {pose[:2, 3].round(4)}. Start the plan from there.")
    rotation = pose[:3, :3] if len(q) >= 6 else None
    for k, point in enumerate(rows):
        try:
            path[k] = frame.solve(np.append(point, pose[2, 3]), rotation, q, bounds)
            if np.abs(path[k] - q).max() > _MAX_JUMP:
                raise InputError("The arm would have to swing to another posture.")
        except InputError as error:
            raise InputError(f"At {point.round(3)}: {error} Narrow the `workspace`.") from None
        q = path[k]
    return path
