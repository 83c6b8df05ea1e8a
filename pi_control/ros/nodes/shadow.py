"""Shadow mode: the node listens to the command topic, and has no publisher on it."""

import time
from typing import Any

import numpy as np
from std_msgs.msg import Float64MultiArray

from pi_control.control.controller import Controller
from pi_control.control.shadow import ShadowController
from pi_control.estimation.samples import Sample, mean_effort
from pi_control.ros.io.messages import Inbox
from pi_control.ros.io.state_input import StateInput
from pi_control.settings.node import NodeSettings

_DEPTH = 256


class Shadow:
    """Stands where a Drive would, for as long as the node is configured."""

    def __init__(
        self, node: Any, controller: Controller, settings: NodeSettings, state: StateInput
    ) -> None:
        self._node, self._controller, self._state = node, controller, state
        self.learning, self.settings = ShadowController(controller), settings
        self.effort = np.zeros(
            len(controller.actuated_joints)
        )  # the last one that we would have sent
        self._advice = node.create_publisher(Float64MultiArray, "~/shadow_commands", 1)
        self._commands = None
        if not settings.use_measured_effort:
            self._commands = Inbox(node, Float64MultiArray, "commands", _DEPTH, self._take_command)
        self._active, self._malformed = False, 0

    def start(self, settings: NodeSettings) -> None:
        if self._commands:
            self._commands.drain()
        self.learning.restart()
        self._active, self.settings = True, settings

    def stop(self) -> None:
        self._active = False

    def close(self) -> None:
        self._node.destroy_publisher(self._advice)
        if self._commands:
            self._node.destroy_subscription(self._commands.subscription)

    def problem(self) -> str:
        """Why nothing is being learned, if so."""
        if not self._active or self._is_informed():
            return ""
        if self._state.stale_joints():
            return self._state.problem()
        if self._commands is None:
            return f"{self._state.topic} has no `effort`. Unset `use_measured_effort`."
        return (
            f"No effort for {list(self._controller.actuated_joints)} comes on "
            f"{self._commands.subscription.topic_name} ({self._malformed} malformed). Remap "
            "`commands` to the driving controller's topic, or set `use_measured_effort`."
        )

    def take(self, sample: Sample) -> None:
        shadow = self.learning
        if self._commands:
            self._commands.drain()
        else:
            before = shadow.sample or sample
            mean = mean_effort(before, sample, self._controller.robot.actuated)
            if mean is not None:
                shadow.take_effort(min(before.t, sample.t), mean)
        shadow.take_sample(sample)

    def feed_back(self) -> None:
        self._state.drain()

    def step(self) -> None:
        settings = self.settings
        deadline = time.monotonic() + settings.compute_budget / settings.rate
        self._state.drain()
        if self._is_informed():
            now = self._state.sensor_time()
            self.effort, fault = self.learning.advise(now, lambda: time.monotonic() < deadline)
            self._advice.publish(Float64MultiArray(data=self.effort.tolist()))
            if fault:
                message = f"In command, this would have stopped the rig. {fault}"
                self._node.get_logger().warning(message, throttle_duration_sec=5.0)

    def _is_informed(self) -> bool:
        sample, timeout_s = self.learning.sample, self.settings.state_timeout
        return sample is not None and self._state.sensor_time() - sample.t <= timeout_s

    def _take_command(self, message: Any, info: Any) -> None:
        effort = np.array(message.data)
        if effort.shape != self.effort.shape or not np.isfinite(effort).all():
            self._malformed += 1
        elif self._active:
            t = self._state.assembler.sensor_time(self._state.arrival_s(info))
            self.learning.take_effort(t, effort)
