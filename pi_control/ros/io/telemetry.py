"""What the controller tells about itself: its plan and its diagnostics."""

import math
from collections import deque
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from trajectory_msgs.msg import JointTrajectory

from pi_control.control.controller import Controller
from pi_control.ros.io.messages import diagnostics, trajectory_point


class Deadlines:
    """A command is due before the next tick. A tick that never ran has missed it too."""

    def __init__(self, period_s: float) -> None:
        self._period_s = period_s
        self.steps = self.missed = 0
        self.step_times_s: deque[float] = deque(maxlen=1000)
        self.pause()

    def pause(self) -> None:
        self._next_tick = math.nan

    def count(self, next_tick: float, slack_s: float, step_time_s: float) -> None:
        """One step, begun `slack_s` before the tick at `next_tick`."""
        elapsed = (next_tick - self._next_tick) / self._period_s
        skipped = round(elapsed) - 1 if elapsed > 1.5 else 0
        self._next_tick = next_tick
        self.steps += 1 + skipped
        self.missed += skipped + (step_time_s > slack_s)
        self.step_times_s.append(step_time_s)

    def diagnostics(self) -> dict[str, float]:
        times_ms = np.sort(self.step_times_s or [0.0]) * 1e3
        return {
            "steps": self.steps,
            "missed_deadlines": self.missed,
            "step_time_ms": times_ms[len(times_ms) // 2],
            "step_time_p99_ms": times_ms[len(times_ms) * 99 // 100],
        }


class Telemetry:
    def __init__(self, node: Any) -> None:
        self._node = node
        self._plan = node.create_publisher(JointTrajectory, "~/plan", 1)
        self._diagnostics = node.create_publisher(DiagnosticArray, "/diagnostics", 4)

    def publish_plan(self, controller: Controller) -> None:
        plan, robot, n = controller.plan, controller.robot, len(controller.joints)
        if plan is None or not self._plan.get_subscription_count():
            return
        states, efforts = plan.path.states, np.zeros((plan.knots + 1, n))
        efforts[:-1, robot.actuated], efforts[-1] = states[1:, robot.layout.u], efforts[-2]
        dt = 1.0 / controller.settings.rate
        points = [
            trajectory_point(k * dt, state[robot.layout.q], state[robot.layout.v], efforts[k])
            for k, state in enumerate(states)
        ]
        message = JointTrajectory(joint_names=list(robot.joints), points=points)
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._plan.publish(message)

    def publish_status(self, state: str, fault: str, warning: str, values: dict[str, Any]) -> None:
        level = DiagnosticStatus.WARN if warning else DiagnosticStatus.OK
        level = DiagnosticStatus.ERROR if fault else level
        message = fault or warning or state
        self._diagnostics.publish(
            diagnostics(self._node, level, message, {"state": state, **values})
        )
