"""The node `pi_watchdog`: silent until the controller dies or hangs, then it stops the rig."""

import gc
import math
import time
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.node import Node
from std_msgs.msg import Float64MultiArray

from pi_control.errors import InputError
from pi_control.estimation.samples import Sample
from pi_control.robot.robot import load_robot
from pi_control.ros.io.handover import (
    HEARTBEAT_TOPIC,
    STATUS_PERIOD_S,
    STATUS_TOPIC,
    Heartbeat,
    Mode,
)
from pi_control.ros.io.messages import COMMAND_QOS, Inbox, diagnostics
from pi_control.ros.io.outputs import create_output, stop_period_s
from pi_control.ros.io.parameters import NODE_OPTIONS, read_settings
from pi_control.ros.io.state_input import StateInput
from pi_control.safety.handover import pack, unpack
from pi_control.safety.rehearsal import rehearse
from pi_control.safety.stop import MAX_BRAKING_S
from pi_control.safety.supervisor import Supervisor

_POLL_S = 0.005
_REPEAT_S = 0.3  # the final zero is repeated, since a lost one would leave the brake on
_DISCOVERY_S = 5.0  # a connection that takes longer is worth a warning
_EXIT_WAIT_S = 3.0 * MAX_BRAKING_S  # the controller's stop and ours; launch allows 5 s


class WatchdogNode(Node):
    def __init__(self) -> None:
        super().__init__("pi_watchdog", **NODE_OPTIONS)
        self._settings = settings = read_settings(self)
        if settings.shadow:
            raise InputError("`shadow` is set, so nothing commands the rig. Start no watchdog.")
        robot = load_robot(settings)
        self._supervisor = Supervisor(robot, settings)
        self._packed_size = len(pack(self._supervisor))
        self._output = create_output(self, robot, settings)
        self._state = StateInput(self)
        self._state.listen(settings.joints, settings.state_timeout)
        self._state.on_sample = self._take_sample
        self._heartbeats = Inbox(self, Float64MultiArray, HEARTBEAT_TOPIC, 16, self._take_heartbeat)
        self._status = self.create_publisher(Float64MultiArray, STATUS_TOPIC, COMMAND_QOS)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 4)
        self._beat: Heartbeat | None = None
        self._commanding, self._fault = False, ""
        rehearse(robot, settings)
        self._greeting, self._warning_due = 0.0, time.monotonic() + _DISCOVERY_S
        # The first log call walks every module, which would hold up a stop for 60 ms.
        self.get_logger().info(f"Watching over {list(robot.actuated_joints)}.")
        self._heard_at = self._step_due = self._status_due = self._spin_due = -math.inf
        self._quiet_at = math.inf
        gc.freeze()  # so would a full collection

    def poll(self, executor: Any) -> None:
        """Topics are drained here: waking the executor for each message would cost far more."""
        time.sleep(_POLL_S)
        self._state.drain()
        self._heartbeats.drain()
        now, beat = time.monotonic(), self._beat
        if beat and not self._commanding and beat.mode != Mode.IDLE:
            silent_s = now - self._heard_at
            if beat.mode == Mode.HANDING_OVER or silent_s > self._settings.watchdog_timeout:
                self._take_over(beat, silent_s)
        if self._commanding and self._step_due <= now < self._quiet_at:
            self._step(now)
        if now >= self._status_due:
            self._status_due = now + STATUS_PERIOD_S
            self._report(now)
        if executor and now >= self._spin_due:
            self._spin_due = now + 0.05
            executor.spin_once(timeout_sec=0.0)  # for parameter services

    def finish(self) -> None:
        """Exit last: after the controller has let go, and the rig is at rest."""
        deadline = time.monotonic() + _EXIT_WAIT_S
        while time.monotonic() < deadline and self._needed():
            self.poll(None)
        if self._commanding and self._supervisor.holds:
            time.sleep(stop_period_s(self._output, self._settings))
            self._step(time.monotonic(), last=True)
        self._output.flush()

    def _needed(self) -> bool:
        if self._commanding:
            repeating = not self._supervisor.holds and time.monotonic() < self._quiet_at
            return repeating or not self._supervisor.stopped
        return self._beat is not None and self._beat.mode != Mode.IDLE

    def _take_over(self, beat: Heartbeat, silent_s: float) -> None:
        supervisor, sample = self._supervisor, self._state.assembler.last
        unpack(supervisor, beat.supervisor, (t := self._state.stop_time()) - silent_s, t)
        self._commanding, self._step_due, self._quiet_at = True, time.monotonic(), math.inf
        if sample and not self._state.stale_joints():
            self._take_sample(sample)
        supervisor.stop()
        self._step(self._step_due)  # before the log, which takes 7 ms
        if beat.mode == Mode.HANDING_OVER:
            self.get_logger().info("Taking over the rig: the controller asked us to.")
        else:
            silence = f"the controller has been silent for {1e3 * silent_s:.0f} ms"
            self.get_logger().error(f"Taking over the rig: {silence}.")

    def _step(self, now: float, last: bool = False) -> None:
        supervisor, t = self._supervisor, self._state.stop_time()
        self._step_due = max(self._step_due + stop_period_s(self._output, self._settings), now)
        effort, q, v, a = supervisor.stop_command(t, last)
        done = supervisor.stopped and not supervisor.holds
        self._quiet_at = min(self._quiet_at, now + _REPEAT_S) if done else math.inf
        self._output.send(effort, t, q, v, a)
        self._announce()
        if supervisor.fault not in ("", self._fault):
            self._fault = supervisor.fault
            self.get_logger().error(f"While stopping the rig: {self._fault}")

    def _missing_link(self) -> str:
        """Why we could not stop the rig. Its state shows that it has discovered us in turn."""
        if not self._output.has_listener:
            return "nothing subscribes to our commands"
        if self._state.assembler.last is None:
            return f"no state of our joints has come on {self._state.topic}"
        return ""

    def _report(self, now: float) -> None:
        if self._commanding:
            level, message = DiagnosticStatus.ERROR, "has taken over"
        elif missing := self._missing_link():
            level, message = DiagnosticStatus.WARN, f"not ready: {missing}"
            if now > self._warning_due:
                self._warning_due = now + _DISCOVERY_S
                self.get_logger().warning(f"Not ready: {missing}. Check the rig and the topics.")
        else:
            level, message = DiagnosticStatus.OK, "watching"
        if level != DiagnosticStatus.WARN:
            self._announce()
        self._diagnostics.publish(diagnostics(self, level, message, {}))

    def _announce(self) -> None:
        effort = self._supervisor.efforts.last
        taken = [self._beat.epoch, *effort] if self._beat and self._commanding else [0.0]
        self._status.publish(Float64MultiArray(data=[self._greeting, *map(float, taken)]))

    def _take_sample(self, sample: Sample) -> None:
        if self._commanding:
            self._supervisor.sense(
                sample.t, np.append(sample.q, sample.v), added=self._output.added_effort(sample)
            )

    def _take_heartbeat(self, message: Any, _: Any) -> None:
        if len(message.data) == 1:
            self._greeting = message.data[0]
            return
        beat = Heartbeat.from_message(message, self._packed_size)
        if beat is None:
            self.get_logger().error(
                "The controller's joints are not ours. Give both nodes the same config.",
                throttle_duration_sec=5.0,
            )
            return
        if self._beat and beat.epoch != self._beat.epoch:
            if beat.mode != Mode.COMMANDING:
                return
            self._commanding = False
        self._beat, self._heard_at = beat, time.monotonic()
