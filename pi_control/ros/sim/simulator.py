"""The node `pi_simulator`: a plant in real time. Like real rigs, it holds the last command."""

import math
import time
from typing import Any

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from std_srvs.srv import Trigger

from pi_control.numerics.compiled import Array
from pi_control.ros.io.messages import COMMAND_QOS, Inbox, now_s, seconds
from pi_control.sim.plant import Plant

TRUTH_TOPIC = "pi_simulator/truth"
_TRUTH_RATE = 50.0
_MAX_CATCH_UP_S = 1.0


class RigNode(Node):
    """The topics of a simulated rig."""

    def __init__(self, plant: Plant) -> None:
        super().__init__("pi_simulator")
        self.plant, self._truth_due = plant, -math.inf
        self._states = self.create_publisher(JointState, "joint_states", 32)
        self._truth = self.create_publisher(JointState, TRUTH_TOPIC, COMMAND_QOS)
        self.commands = Inbox(self, Float64MultiArray, "commands", 32, self._take_command)

    def command(self, effort: Array, received_s: float) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        pass

    def publish_state(self, stamp: Any, effort: Array) -> None:
        """What the sensors read; and, for the demo's referee, the truth."""
        plant, t = self.plant, seconds(stamp)
        self._states.publish(self._message(stamp, *plant.measure()))
        if t >= self._truth_due:
            self._truth_due = max(self._truth_due + 1.0 / _TRUTH_RATE, t)
            truth, efforts = self._message(stamp, plant.q, plant.v), np.zeros(len(plant.q))
            efforts[plant.robot.actuated] = effort
            truth.effort = efforts.tolist()
            self._truth.publish(truth)

    def _take_command(self, message: Any, info: Any) -> None:
        effort, limit = np.array(message.data), self.plant.robot.max_effort
        if effort.shape == limit.shape and np.isfinite(effort).all():
            self.command(
                np.clip(effort, -limit, limit), 1e-9 * info["received_timestamp"] or now_s(self)
            )

    def _message(self, stamp: Any, q: Array, v: Array) -> Any:
        names = list(self.plant.robot.joints)
        message = JointState(name=names, position=q.tolist(), velocity=v.tolist())
        message.header.stamp = stamp
        return message


class SimulatorNode(RigNode):
    def __init__(self, plant: Plant) -> None:
        super().__init__(plant)
        self._effort = np.zeros(len(plant.robot.actuated))
        plant.advance(self._effort, 1e-3)  # compiles before the clock runs
        plant.reset()
        plant.v[:] = 0.0
        if plant.scenario.payload_from_goal:
            plant.set_payload(0.0)
        self._time = math.inf  # brakes hold the rig until the first command
        self.create_service(Trigger, "~/pick_up", self._pick_up)
        self._sample_due = self._spin_due = time.monotonic()

    def poll(self, executor: Any) -> None:
        """Commands wait in their queue, and act from the time at which they came."""
        self._sample_due = max(
            self._sample_due + 1.0 / self.plant.scenario.sensor_rate, time.monotonic()
        )
        time.sleep(max(self._sample_due - time.monotonic(), 0.0))
        self._publish()
        if self._sample_due > self._spin_due:
            self._spin_due = self._sample_due + 0.05
            executor.spin_once(timeout_sec=0.0)

    def command(self, effort: Array, received_s: float) -> None:
        self._advance(received_s)
        self._effort, self._time = effort, received_s if math.isinf(self._time) else self._time

    def _advance(self, t: float) -> None:
        if t > self._time:
            self.plant.advance(self._effort, min(t - self._time, _MAX_CATCH_UP_S))
            self._time = t

    def _publish(self) -> None:
        self.commands.drain()
        stamp = self.get_clock().now().to_msg()
        self._advance(seconds(stamp))
        self.publish_state(stamp, self._effort)

    def _pick_up(self, _: Any, response: Any) -> Any:
        self.plant.set_payload(self.plant.scenario.payload_mass)
        response.success = True
        return response
