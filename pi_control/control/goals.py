"""What the robot is asked to do, checked, and as a reference for the planner."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pi_control.errors import InputError, raise_problems
from pi_control.numerics.compiled import Array
from pi_control.robot.robot import Robot


def as_numbers(name: str, values: Any, joints: tuple[str, ...], allow_nan: bool = False) -> Array:
    """A copy of `values` as one finite number for each of `joints`."""
    try:
        numbers = np.array(values, dtype=float)
    except (TypeError, ValueError):
        numbers = np.empty(0)
    usable = ~np.isinf(numbers) if allow_nan else np.isfinite(numbers)
    if numbers.shape != (len(joints),) or not usable.all():
        raise InputError(
            f"{name} is {values!r}, but needs one finite number for each of {list(joints)}."
        )
    return numbers


def check_range(robot: Robot, subject: str, positions: Array) -> None:
    """Refuse any row of `positions` that leaves a joint's range."""
    rows = np.atleast_2d(positions)
    problems = []
    for j, name in enumerate(robot.joints):
        low, high = robot.min_position[j], robot.max_position[j]
        outside = rows[(rows[:, j] < low) | (rows[:, j] > high), j]
        if len(outside):
            problems.append(f"'{name}' is at {outside[0]:g}; keep it from {low:g} to {high:g}.")
    raise_problems(subject, problems)


@dataclass(frozen=True)
class JointGoal:
    """Be at rest at a pose."""

    position: Array  # (n,)

    def reference(self, t: float, knots: int, dt: float) -> Array:
        """(knots + 1, 3n): q, v and a from time t on."""
        reference = np.zeros((knots + 1, 3 * len(self.position)))
        reference[:, : len(self.position)] = self.position
        return reference


def joint_goal(robot: Robot, q: Any) -> JointGoal:
    position = as_numbers("The goal", q, robot.joints)
    check_range(robot, "The goal is out of range", position)
    return JointGoal(position)
