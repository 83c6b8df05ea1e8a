"""The node `pi_simulator`: a plant in real time. Like real rigs, it holds the last command."""

from typing import Any

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from std_srvs.srv import Trigger

from pi_control.numerics.compiled import Array
from pi_control.ros.messages import COMMAND_QOS, Inbox, seconds
from pi_control.sim.plant import Plant

TRUTH_TOPIC = "pi_simulator/truth"
_TRUTH_RATE = 50.0
_MAX_CATCH_UP_S = 1.0


class SimulatorNode(Node):
    def __init__(self, plant: Plant) -> None:
        super().__init__("pi_simulator")
        self._plant, scenario = plant, plant.scenario
        plant.advance(np.zeros(len(plant.robot.actuated)), 1e-3)  # compiles before the clock runs
        plant.reset()
        plant.v[:] = 0.0
        if scenario.payload_from_goal:
            plant.set_payload(0.0)
        self._effort: Array | None = None  # brakes hold the rig until the first command
        self._time = self._truth_due = 0.0
        self._states = self.create_publisher(JointState, "joint_states", 32)
        self._truth = self.create_publisher(JointState, TRUTH_TOPIC, COMMAND_QOS)
        self._commands = Inbox(self, Float64MultiArray, "commands", 32, self._take_command)
        self.create_service(Trigger, "~/pick_up", self._pick_up)
        self.create_timer(1.0 / scenario.sensor_rate, self._publish)

    def finish(self) -> None:
        pass

    def _advance(self, t: float) -> None:
        if self._effort is not None and t > self._time:
            self._plant.advance(self._effort, min(t - self._time, _MAX_CATCH_UP_S))
        self._time = max(t, self._time)

    def _take_command(self, message: Any, info: Any) -> None:
        effort = np.array(message.data)
        if effort.shape == self._plant.robot.actuated.shape and np.isfinite(effort).all():
            self._advance(1e-9 * info["received_timestamp"])
            self._effort = effort

    def _publish(self) -> None:
        self._commands.drain()
        stamp, plant = self.get_clock().now().to_msg(), self._plant
        self._advance(seconds(stamp))
        self._states.publish(self._message(stamp, *plant.measure()))
        if self._time >= self._truth_due:
            self._truth_due = max(self._truth_due + 1.0 / _TRUTH_RATE, self._time)
            truth, effort = self._message(stamp, plant.q, plant.v), np.zeros(len(plant.q))
            effort[plant.robot.actuated] = 0.0 if self._effort is None else self._effort
            truth.effort = effort.tolist()
            self._truth.publish(truth)

    def _message(self, stamp: Any, q: Array, v: Array) -> Any:
        names = list(self._plant.robot.joints)
        message = JointState(name=names, position=q.tolist(), velocity=v.tolist())
        message.header.stamp = stamp
        return message

    def _pick_up(self, _: Any, response: Any) -> Any:
        self._plant.set_payload(self._plant.scenario.payload_mass)
        response.success = True
        return response
