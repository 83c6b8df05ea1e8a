"""What the robot is asked to do, checked, and as a reference for the planner."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.interpolate import CubicHermiteSpline, PchipInterpolator

from pi_control.dynamics.model import LearnedModel
from pi_control.errors import InputError, raise_problems
from pi_control.numerics.arguments import as_numbers, as_rows
from pi_control.numerics.compiled import Array
from pi_control.robot.kinematics import Frame, rotation_matrix
from pi_control.robot.robot import Robot

_MAX_START_GAP = 0.3  # rad or m


class Goal(Protocol):
    def reference(self, t: float, knots: int, dt: float) -> Array:
        """(knots + 1, 3n): q, v and a from time t on."""


@dataclass(frozen=True)
class JointGoal:
    """Be at rest at a pose."""

    position: Array  # (n,)

    def reference(self, t: float, knots: int, dt: float) -> Array:
        reference = np.zeros((knots + 1, 3 * len(self.position)))
        reference[:, : len(self.position)] = self.position
        return reference


def joint_goal(model: LearnedModel, q: Any) -> JointGoal:
    robot, position = model.robot, as_numbers("The goal", q, model.robot.joints)
    problems = _range_problems(robot, position[None])
    if model.prior.basis.knows_drift and not model.supports_itself and not problems:
        needed = np.abs(model.holding_effort(position))
        problems = [
            f"'{name}' needs an effort of {effort:.3g} to stay there, and has {limit:g}."
            for name, effort, limit in zip(
                robot.actuated_joints, needed, robot.max_effort, strict=True
            )
            if effort > limit
        ]
    raise_problems("The goal is out of reach", problems)
    return JointGoal(position)


def pose_goal(
    model: LearnedModel, frame: Frame, position: Any, orientation: Any, link: str, near: Array
) -> JointGoal:
    """The joint goal nearest to `near` that puts `frame` at a pose given in `link`."""
    place = as_numbers("The position", position, ("x", "y", "z"))
    base, rotation = frame.fixed_pose(link) if link else np.eye(4), None
    if orientation is not None:
        quaternion = as_numbers("The orientation", orientation, ("x", "y", "z", "w"))
        if abs(np.linalg.norm(quaternion) - 1.0) > 0.02:
            raise InputError(f"The orientation {quaternion} must be a quaternion of length 1.")
        rotation = base[:3, :3] @ rotation_matrix(quaternion)
    place = base[:3, :3] @ place + base[:3, 3]
    return joint_goal(model, frame.solve(place, rotation, near, model.robot.allowed_range))


class TrajectoryGoal:
    """Pass through timed points on cubic pieces, then rest at the last."""

    def __init__(
        self,
        robot: Robot,
        times: Any,
        positions: Any,
        velocities: Any,
        q: Array | None,
        start_time: float | None,
    ) -> None:
        """q is where the robot stands, if that is known yet."""
        self._robot, self._start_time, self._joined = robot, start_time, q is not None
        self._positions = as_rows("The trajectory's positions", positions, robot.joints)
        count = len(self._positions)
        self._times = as_rows("The trajectory's times", times, ("seconds",))[:, 0]
        self._velocities = None
        if velocities is not None:
            self._velocities = as_rows("The trajectory's velocities", velocities, robot.joints)
        speeds = count if self._velocities is None else len(self._velocities)
        problems = _range_problems(robot, self._positions)
        if not count or len(self._times) != count or speeds != count:
            problems.append("it needs a point at least, and a time (and velocity) for each.")
        elif self._times[0] < 0 or (np.diff(self._times) <= 0).any():
            problems.append("its times must start at 0 or later, and strictly increase.")
        elif q is not None and self._times[0] == 0:
            gap = np.abs(robot.difference(self._positions[0], q)).max()
            if gap > _MAX_START_GAP:
                problems.append(f"it starts {gap:.2g} away. Give its first point a later time.")
        raise_problems("The trajectory is refused", problems)
        self._spline = self._lead_in(self._positions[0] if q is None else q)
        raise_problems("The trajectory is refused", self._motion_problems())

    def begin(self, t: float, q: Array, earliest: float) -> None:
        self._start_time = t if self._start_time is None else max(self._start_time, earliest)
        if not self._joined:
            self._spline, self._joined = self._lead_in(q), True

    def _lead_in(self, q: Array) -> CubicHermiteSpline:
        """The curve, from rest at q if the first point is due later than the start."""
        robot, times, positions = self._robot, self._times, self._positions
        velocities = self._velocities
        if times[0] > 0:
            first = positions[0] + robot.difference(q, positions[0])
            times, positions = np.append(0.0, times), np.vstack([first, positions])
            velocities = None if velocities is None else np.vstack([0 * q, velocities])
        if len(times) == 1:
            times, positions, velocities = np.array([0.0, 1.0]), positions[[0, 0]], None
        if velocities is None:
            velocities = PchipInterpolator(times, positions).derivative()(times)
            velocities[[0, -1]] = 0.0
        return CubicHermiteSpline(times, positions, velocities)

    def _motion_problems(self) -> list[str]:
        robot, spline, times = self._robot, self._spline, self._spline.x
        probes = np.concatenate(
            [times[:-1] + share * np.diff(times) for share in (0, 0.25, 0.5, 0.75)]
        )
        fastest = np.abs(spline(probes, 1)).max(axis=0)
        return _range_problems(robot, spline(probes[probes >= self._times[0]])) + [
            f"'{name}' would move at {speed:.3g}, over its limit of {limit:g}. Give it more time."
            for name, speed, limit in zip(robot.joints, fastest, robot.max_velocity, strict=True)
            if speed > limit
        ]

    def reference(self, t: float, knots: int, dt: float) -> Array:
        assert self._start_time is not None
        times, end = t - self._start_time + dt * np.arange(knots + 2), self._spline.x[-1]
        inside = np.clip(times, 0.0, end)
        velocities = self._spline(inside, 1) * (inside == times)[:, None]
        accelerations = np.diff(velocities, axis=0) / dt
        return np.hstack([self._spline(inside[:-1]), velocities[:-1], accelerations])


def _range_problems(robot: Robot, positions: Array) -> list[str]:
    problems = []
    for name, column, low, high in zip(
        robot.joints, positions.T, *robot.allowed_range, strict=True
    ):
        outside = column[(column < low - 1e-9) | (column > high + 1e-9)]
        if len(outside):
            problems.append(
                f"'{name}' would be at {outside[0]:g}. Keep it from {low:g} to {high:g}."
            )
    return problems
