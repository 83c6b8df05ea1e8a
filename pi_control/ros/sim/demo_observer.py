"""The demo's view of a run: the plant's true state, and the controller's diagnostics."""

from collections import deque
from typing import Any

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger

from pi_control.estimation.samples import Sample
from pi_control.numerics.compiled import Array
from pi_control.ros.io.messages import Inbox, seconds
from pi_control.ros.sim.simulator import TRUTH_TOPIC
from pi_control.settings.node import NODE_NAME


class DemoObserver:
    def __init__(self, namespace: str) -> None:
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        self._node = node = rclpy.create_node("pi_demo", namespace=namespace)
        self._controller = f"{namespace}/{NODE_NAME}"
        self.samples: deque[Sample] = deque()
        self.status: dict[str, str] = {}
        self.fault = ""
        self._inboxes = [
            Inbox(node, JointState, TRUTH_TOPIC, 256, self._take_truth),
            Inbox(node, DiagnosticArray, "/diagnostics", 64, self._take_diagnostics),
        ]
        self._goals = node.create_publisher(JointState, f"{NODE_NAME}/goal", 4)
        self._pick_up = node.create_client(Trigger, "pi_simulator/pick_up")

    def poll(self) -> None:
        for inbox in self._inboxes:
            inbox.drain()

    @property
    def can_send_goals(self) -> bool:
        return bool(self._goals.get_subscription_count())

    def send_goal(self, q: Array) -> None:
        self._goals.publish(JointState(position=q.tolist()))

    def pick_up(self) -> bool:
        """Returns whether the simulator can."""
        ready = bool(self._pick_up.service_is_ready())
        if ready:
            self._pick_up.call_async(Trigger.Request())
        return ready

    def close(self) -> None:
        self._node.destroy_node()
        rclpy.try_shutdown()

    def _take_truth(self, message: Any, _: Any) -> None:
        fields = map(np.array, (message.position, message.velocity, message.effort))
        self.samples.append(Sample(seconds(message.header.stamp), *fields))

    def _take_diagnostics(self, message: Any, _: Any) -> None:
        for status in message.status:
            if status.name == self._controller:
                self.status = {pair.key: pair.value for pair in status.values}
                self.fault = status.message if status.level == DiagnosticStatus.ERROR else ""
