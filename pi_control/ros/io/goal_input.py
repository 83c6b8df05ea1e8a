"""The goal topics. A goal that is refused is logged with its reason, and the old one stays."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory

from pi_control.control.controller import Controller
from pi_control.errors import InputError, suggest
from pi_control.numerics.arguments import as_numbers
from pi_control.ros.io.messages import now_s, seconds
from pi_control.ros.io.state_input import StateInput

MAX_BYTES = 250_000  # unpacking a larger message would hold up the control loop


class GoalInput:
    def __init__(self, node: Any, controller: Controller, state: StateInput) -> None:
        self._node, self._controller, self._state = node, controller, state
        self.last_refusal = ""
        topics = [
            (JointState, "~/goal", lambda goal: controller.set_goal(self._positions(goal))),
            (JointState, "~/composite_goal", lambda q: controller.compose(self._positions(q))),
            (PoseStamped, "~/goal_pose", self._set_pose),
            (JointTrajectory, "~/trajectory", self._set_trajectory),
        ]
        self._subscriptions = [
            node.create_subscription(kind, topic, self._guarded(kind, topic, handle), 4, raw=True)
            for kind, topic, handle in topics
        ]

    def close(self) -> None:
        for subscription in self._subscriptions:
            self._node.destroy_subscription(subscription)

    def _guarded(
        self, kind: Any, topic: str, handle: Callable[[Any], None]
    ) -> Callable[[Any], None]:
        def take(raw: bytes) -> None:
            try:
                if len(raw) > MAX_BYTES:
                    raise InputError(f"It is over {MAX_BYTES:,} bytes. Send fewer points.")
                handle(deserialize_message(raw, kind))
                self.last_refusal = ""
            except InputError as error:
                self.last_refusal = str(error)
                self._node.get_logger().error(f"{topic} is refused. {error}")

        return take

    def _present_pose(self) -> Any:
        sample = self._state.assembler.last
        return None if sample is None else sample.q

    def _columns(self, names: Sequence[str]) -> list[int]:
        joints = self._controller.joints
        for name in set(names) - set(joints):
            raise InputError(f"'{name}' is not among the joints. {suggest(name, joints)}")
        if len(set(names)) < len(names):
            raise InputError("It names a joint twice. Name each once.")
        return [joints.index(name) for name in names or joints]

    def _defaults(self, columns: list[int]) -> Any:
        """A joint that is not named keeps its goal, or else its place."""
        goal, count = self._controller.goal, len(self._controller.joints)
        kept = self._present_pose() if goal is None else goal
        if kept is None and len(columns) < count:
            raise InputError("No state has come yet, so it must name every joint.")
        return np.zeros(count) if kept is None else kept.copy()

    def _positions(self, message: Any) -> Any:
        columns, joints = self._columns(message.name), self._controller.joints
        q = self._defaults(columns)
        q[columns] = as_numbers(
            "`position`", list(message.position), tuple(joints[j] for j in columns)
        )
        return q

    def _set_pose(self, message: Any) -> None:
        place, turn = message.pose.position, message.pose.orientation
        position = as_numbers("The position", [place.x, place.y, place.z], ("x", "y", "z"))
        quaternion = [turn.x, turn.y, turn.z, turn.w]
        self._controller.set_pose_goal(
            position,
            quaternion if any(quaternion) else None,
            frame=message.header.frame_id,
            near=self._present_pose(),
        )

    def _set_trajectory(self, message: Any) -> None:
        columns, points = self._columns(message.joint_names), message.points
        moving = any(len(point.velocities) for point in points)
        sizes = {(len(p.positions), len(p.velocities)) for p in points}
        if sizes != {(len(columns), len(columns) * moving)}:
            raise InputError(
                f"It needs points with {len(columns)} positions each, and as many velocities in "
                "every point or in none."
            )
        positions = np.tile(self._defaults(columns), (len(points), 1))
        velocities = np.zeros_like(positions)
        positions[:, columns] = [point.positions for point in points]
        if moving:
            velocities[:, columns] = [point.velocities for point in points]
        times = [seconds(point.time_from_start) for point in points]
        stamp, start = seconds(message.header.stamp), None
        if stamp:
            if stamp + times[-1] < now_s(self._node) or self._present_pose() is None:
                raise InputError("By its stamp it is over already. Leave the stamp 0 for now.")
            start = self._state.assembler.sensor_time(stamp)
        self._controller.set_trajectory(times, positions, velocities if moving else None, start)
