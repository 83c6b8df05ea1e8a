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
from pi_control.ros.io.outputs import create_output
from pi_control.ros.io.parameters import NODE_OPTIONS, read_settings
from pi_control.ros.io.state_input import StateInput
from pi_control.safety.stop import MAX_BRAKING_S, Stop, UrdfStopModel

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
        self._robot = robot = load_robot(settings)
        self._model = UrdfStopModel(robot)
        self._holds = not robot.supports_itself(settings.gravity_compensated)
        self._output = create_output(self, robot, settings)
        self._state = StateInput(self)
        self._state.listen(settings.joints, settings.state_timeout)
        self._state.on_sample = self._take_sample
        self._heartbeats = Inbox(self, Float64MultiArray, HEARTBEAT_TOPIC, 16, self._take_heartbeat)
        self._status = self.create_publisher(Float64MultiArray, STATUS_TOPIC, COMMAND_QOS)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 4)
        self._beat: Heartbeat | None = None
        self._stop: Stop | None = None
        self._rehearse()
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
        if beat and self._stop is None and beat.mode != Mode.IDLE:
            silent_s = now - self._heard_at
            if beat.mode == Mode.HANDING_OVER or silent_s > self._settings.watchdog_timeout:
                self._take_over(beat, silent_s)
        if self._stop and self._step_due <= now < self._quiet_at:
            self._step(self._stop, now)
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
        self._output.flush()

    def _needed(self) -> bool:
        if self._stop:
            repeating = not self._holds and time.monotonic() < self._quiet_at
            return repeating or not self._stop.finished
        return self._beat is not None and self._beat.mode != Mode.IDLE

    def _rehearse(self) -> None:
        """A kernel loads on its first call, which would cost a takeover 0.4 s or far more."""
        q, effort = self._robot.sample_positions(1)[0], np.zeros(len(self._robot.actuated))
        state, mass = np.append(q, 0.0 * q), self._model.mass_matrix(q)
        stop = self._stop_from(Heartbeat(0.0, Mode.COMMANDING, state, effort, effort, mass), 0.0)
        for t in (0.0, 0.1, 2.0 * MAX_BRAKING_S):
            stop.sense(t, q, np.full(len(q), np.nan))
            stop.step(t)

    def _stop_from(self, beat: Heartbeat, silent_s: float) -> Stop:
        q, v = np.split(beat.state, 2)
        self._model.calibrate(q, beat.mass_matrix, beat.holding_effort)
        stop = Stop(self._robot, [self._model], self._holds, self._settings.rate, beat.effort)
        stop.sense(math.nan, q, v)
        stop.coast(beat.effort, silent_s)
        if (sample := self._state.assembler.last) and not self._state.stale_joints():
            stop.sense(sample.t, sample.q, sample.v)
        return stop

    def _take_over(self, beat: Heartbeat, silent_s: float) -> None:
        stop = self._stop_from(beat, silent_s)
        self._stop, self._step_due, self._quiet_at = stop, time.monotonic(), math.inf
        self._step(stop, self._step_due)  # before the log, which takes 7 ms
        if beat.mode == Mode.HANDING_OVER:
            self.get_logger().info("Taking over the rig: the controller asked us to.")
        else:
            silence = f"the controller has been silent for {1e3 * silent_s:.0f} ms"
            self.get_logger().error(f"Taking over the rig: {silence}.")

    def _step(self, stop: Stop, now: float) -> None:
        self._step_due = max(self._step_due + 1.0 / self._settings.rate, now)
        effort, rest = stop.step(now), np.zeros(len(self._robot.joints))
        done = stop.finished and not stop.holds
        self._quiet_at = min(self._quiet_at, now + _REPEAT_S) if done else math.inf
        self._output.send(effort, self._state.sensor_time(), stop.target, rest, rest)
        self._announce()

    def _missing_link(self) -> str:
        """Why we could not stop the rig. Its state shows that it has discovered us in turn."""
        if not self._output.has_listener:
            return "nothing subscribes to our commands"
        if self._state.assembler.last is None:
            return f"no state of our joints has come on {self._state.topic}"
        return ""

    def _report(self, now: float) -> None:
        if self._stop:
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
        taken = [self._beat.epoch, *self._stop.effort] if self._beat and self._stop else [0.0]
        self._status.publish(Float64MultiArray(data=[self._greeting, *map(float, taken)]))

    def _take_sample(self, sample: Sample) -> None:
        if self._stop:
            self._stop.sense(sample.t, sample.q, sample.v)

    def _take_heartbeat(self, message: Any, _: Any) -> None:
        if len(message.data) == 1:
            self._greeting = message.data[0]
            return
        beat = Heartbeat.from_message(message, len(self._robot.joints), len(self._robot.actuated))
        if beat is None:
            self.get_logger().error(
                "The controller's joints are not ours. Give both nodes the same config.",
                throttle_duration_sec=5.0,
            )
            return
        if self._beat and beat.epoch != self._beat.epoch:
            if beat.mode != Mode.COMMANDING:
                return
            self._stop = None
        self._beat, self._heard_at = beat, time.monotonic()
