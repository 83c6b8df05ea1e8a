"""The node that runs Gazebo and bridges it to ROS: state and clock out, efforts in.

Gazebo holds the last force for ever. So before the first command, and whenever commands stop,
the bridge runs the same stop as the watchdog.
"""

import contextlib
import math
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from gz.msgs11.double_pb2 import Double
from gz.msgs11.model_pb2 import Model
from gz.transport14 import Node as GazeboNode
from gz.transport14 import SubscribeOptions
from rclpy.time import Time
from rosgraph_msgs.msg import Clock

from pi_control.control.stop import Stop, UrdfStopModel
from pi_control.errors import InputError
from pi_control.numerics.compiled import Array
from pi_control.robot.rigid_body import supports_itself
from pi_control.ros.isolation import child, private_network
from pi_control.ros.simulator_node import RigNode
from pi_control.sim.gazebo_world import MODEL
from pi_control.sim.plant import Plant

COMMAND_TIMEOUT_S = 0.25  # of simulated time; longer than the watchdog needs
_START_TIMEOUT_S = 120.0


class GazeboBridge(RigNode):
    def __init__(self, plant: Plant, world: str, gravity_compensated: bool, gui: bool) -> None:
        """`plant` describes the rig and adds the sensors' noise; Gazebo does the moving."""
        super().__init__(plant)
        if shutil.which("gz") is None:
            raise InputError("Gazebo's `gz` is not on the PATH. docs/gazebo.md says how to get it.")
        robot, self._zero = plant.robot, plant.q.copy()
        self._model = UrdfStopModel(robot)
        self._model.body.set_parameters(plant.parameters)
        self._compensated, self._holds = (
            gravity_compensated,
            not supports_itself(robot, gravity_compensated),
        )
        self._effort = self._holds * self._model.holding_effort(plant.q)
        self._commanded_at, self._latest = -math.inf, b""
        self._stop: Stop | None = None
        self._time = -math.inf
        self._clock_publisher = self.create_publisher(Clock, "/clock", 1)

        self._processes = contextlib.ExitStack()
        path = Path(self._processes.enter_context(tempfile.TemporaryDirectory())) / "world.sdf"
        path.write_text(world)
        os.environ.update({k: v for k, v in private_network().items() if k.startswith("GZ_")})
        self._server = self._processes.enter_context(child(["gz", "sim", "-s", str(path)]))
        if gui:
            self._processes.enter_context(child(["gz", "sim", "-g"]))
        self._gazebo = GazeboNode()
        topics = [f"/model/{MODEL}/joint/joint{j}/cmd_force" for j in robot.actuated]
        self._forces = [self._gazebo.advertise(topic, Double) for topic in topics]
        options = SubscribeOptions()
        options.msgs_per_sec = round(1.1 * plant.scenario.sensor_rate)
        self._gazebo.subscribe_raw(
            f"/model/{MODEL}/joint_state", self._receive, "gz.msgs.Model", options
        )
        try:
            self._unpause()
        except BaseException:
            self.finish()
            raise

    def poll(self, executor: Any) -> None:
        time.sleep(0.0005)
        self.commands.drain()
        raw, self._latest = self._latest, b""
        if raw:
            self._relay(Model.FromString(raw))
        elif self._server.poll() is not None:
            raise SystemExit("Gazebo has exited.")

    def finish(self) -> None:
        self._gazebo.unsubscribe(f"/model/{MODEL}/joint_state")
        self._processes.close()

    def command(self, effort: Array, received_s: float) -> None:
        self._commanded_at, self._stop = self._time, None
        self._apply(effort)

    def _unpause(self) -> None:
        """The world starts paused, so that an arm is supported from its first step."""
        deadline = time.monotonic() + _START_TIMEOUT_S
        while not (self._latest and all(force.has_connections() for force in self._forces)):
            if self._server.poll() is not None or time.monotonic() > deadline:
                raise InputError("Gazebo did not start; its messages are above.")
            time.sleep(0.1)
        for _ in range(5):
            self._apply(self._effort)
            time.sleep(0.05)
        # From another process: a request times out beside a busy subscription.
        request = ["gz", "service", "-s", "/world/pi_control/control", "--timeout", "20000"]
        request += ["--reqtype", "gz.msgs.WorldControl", "--reptype", "gz.msgs.Boolean"]
        self._processes.enter_context(
            child([*request, "--req", "pause: false"], stdout=subprocess.DEVNULL)
        )

    def _receive(self, raw: bytes, _: Any) -> None:
        self._latest = raw

    def _relay(self, state: Any) -> None:
        stamp, plant = state.header.stamp, self.plant
        t = stamp.sec + 1e-9 * stamp.nsec
        if t in (0.0, self._time):  # it repeats itself while paused
            return
        self._time = t
        axes = {joint.name: joint.axis1 for joint in state.joint}
        for j in range(len(plant.q)):
            axis = axes[f"joint{j}"]
            plant.q[j], plant.v[j] = self._zero[j] + axis.position, axis.velocity
        ros_stamp = Time(seconds=stamp.sec, nanoseconds=stamp.nsec).to_msg()
        self._clock_publisher.publish(Clock(clock=ros_stamp))
        self.publish_state(ros_stamp, self._effort * math.isfinite(self._commanded_at))
        if not 0.0 <= t - self._commanded_at < COMMAND_TIMEOUT_S:
            self._run_stop(t)
        elif self._compensated:
            self._apply(self._effort)

    def _run_stop(self, t: float) -> None:
        plant = self.plant
        if self._stop is None:
            rate = plant.scenario.sensor_rate
            self._stop = Stop(plant.robot, [self._model], self._holds, rate, self._effort)
            if math.isfinite(self._commanded_at) and self._effort.any():
                self.get_logger().info("Commands have stopped, so the bridge stops the rig.")
        self._stop.sense(t, plant.q.copy(), plant.v.copy())
        self._apply(self._stop.step(t))

    def _apply(self, effort: Array) -> None:
        self._effort = effort
        if self._compensated:
            effort = effort + self._model.holding_effort(self.plant.q)
        for force, value in zip(self._forces, effort, strict=True):
            force.publish(Double(data=value))
