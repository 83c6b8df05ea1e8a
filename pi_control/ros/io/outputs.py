"""The two ways to command a rig. Nothing else in the package publishes effort."""

from typing import Any

import numpy as np
from rclpy.duration import Duration
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory

from pi_control.errors import raise_problems
from pi_control.estimation.samples import Sample
from pi_control.numerics.compiled import Array
from pi_control.robot.robot import Robot
from pi_control.ros.io.messages import COMMAND_QOS, trajectory_point
from pi_control.settings.node import NodeSettings

_SEGMENT_PERIODS = 3


class EffortOutput:
    """Raw effort, for a ForwardCommandController."""

    takes_feedback = True

    def __init__(self, node: Any, robot: Robot) -> None:
        self._node, self._robot = node, robot
        self._publisher = self._create_publisher()
        self.topic: str = self._publisher.topic_name

    def _create_publisher(self) -> Any:
        return self._node.create_publisher(Float64MultiArray, "commands", COMMAND_QOS)

    def send(self, effort: Array, t: float, q: Array, v: Array, a: Array) -> None:
        """Publish `effort` (m,), under which we expect the motion (n,) q, v, a from t on."""
        if not (np.abs(effort) <= self._robot.max_effort).all():
            raise ArithmeticError(f"The effort {effort} is not finite or over its limit.")
        self._publisher.publish(self._message(effort, t, q, v, a))

    def _message(self, effort: Array, t: float, q: Array, v: Array, a: Array) -> Any:
        return Float64MultiArray(data=effort.tolist())

    def added_effort(self, sample: Sample) -> Array | None:
        """(m,) what the rig's own feedback adds to our effort, if it has any."""
        return None

    @property
    def has_listener(self) -> bool:
        return bool(self._publisher.get_subscription_count())

    def flush(self) -> None:
        self._publisher.wait_for_all_acked(Duration(seconds=0.3))

    def close(self) -> None:
        self.flush()
        self._node.destroy_publisher(self._publisher)


class SegmentOutput(EffortOutput):
    """Short segments with effort feed-forward, for a JointTrajectoryController.

    Its PID does the feedback between plans, and its timeout holds the arm if our host is lost.
    A segment starts at 0, since the controller would join a later point with a steep cubic.
    """

    takes_feedback = False

    def __init__(self, node: Any, robot: Robot, settings: NodeSettings) -> None:
        keys = [(j, key) for key in ("p_gain", "d_gain") for j in robot.actuated_joints]
        missing = [f"joint.{j}.{key}" for j, key in keys if key not in settings.joint.get(j, {})]
        advice = "Set each to the trajectory controller's gain, so that its effort can be learned."
        raise_problems("`output` is trajectory", [f"{missing} not set. {advice}"] * bool(missing))
        super().__init__(node, robot)
        self._gains = np.reshape([settings.joint[j][key] for j, key in keys], (2, -1))
        self._length_s = _SEGMENT_PERIODS / settings.rate
        self._segment: tuple[float, Array, Array, Array] | None = None

    def _create_publisher(self) -> Any:
        return self._node.create_publisher(JointTrajectory, "joint_trajectory", COMMAND_QOS)

    def _message(self, effort: Array, t: float, q: Array, v: Array, a: Array) -> Any:
        if not np.isfinite([q, v, a]).all():
            raise ArithmeticError("The planned motion is not finite.")
        self._segment, actuated = (t, q, v, a), self._robot.actuated
        points = [
            trajectory_point(s, position[actuated], velocity[actuated], effort)
            for s in (0.0, self._length_s)
            for position, velocity in [self._desired(s)]
        ]
        return JointTrajectory(joint_names=list(self._robot.actuated_joints), points=points)

    def _desired(self, s: float) -> tuple[Array, Array]:
        assert self._segment is not None
        _, q, v, a = self._segment
        q = np.clip(q + s * (v + 0.5 * s * a), self._robot.min_position, self._robot.max_position)
        return q, v + s * a

    def added_effort(self, sample: Sample) -> Array | None:
        if self._segment is None:
            return None
        q, v = self._desired(min(sample.t - self._segment[0], self._length_s))
        errors = np.array([self._robot.difference(q, sample.q), np.nan_to_num(v - sample.v)])
        return (self._gains * errors[:, self._robot.actuated]).sum(axis=0)


def stop_period_s(output: EffortOutput, settings: NodeSettings) -> float:
    """Between the commands of a stop, whose gains are higher the sooner it answers."""
    return 1.0 / max(settings.rate, settings.feedback_rate * output.takes_feedback)


def create_output(node: Any, robot: Robot, settings: NodeSettings) -> EffortOutput:
    if settings.output == "trajectory":
        return SegmentOutput(node, robot, settings)
    return EffortOutput(node, robot)
