"""MuJoCo as a ROS 2 rig, with the real `pi-control node` in a process of its own."""

import contextlib
import json
import math
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory

from pi_control.numerics.compiled import Array
from pi_control.ros.io.messages import Inbox, trajectory_point
from pi_control.ros.isolation import child, private_network

HERE = Path(__file__).parent
PARAMETERS: dict[str, Any] = {
    "urdf": str(HERE / "gantry.urdf"),
    "joints": ["x", "y"],
    "gravity_compensated": False,
    "expect_contact": True,
    "excitation": 0.0,
}
SAMPLE_S, START_TIMEOUT_S, PATIENCE_S = 0.005, 300.0, 0.5
MOST_UNANSWERED = 2  # samples
NOISE = 2e-5, 1e-3  # σ of the sensors, m and m/s


class Table:
    """The physics."""

    def __init__(self) -> None:
        self._model = mujoco.MjModel.from_xml_path(str(HERE / "table.xml"))
        self._data, self._rng = mujoco.MjData(self._model), np.random.default_rng(0)

    @property
    def state(self) -> Array:
        """The finger's (x, y), and the box's (x, y, angle)."""
        q = self._data.qpos
        return np.append(q[:4], 2.0 * math.atan2(q[8], q[5]))

    def put(self, q: Array) -> None:
        self._data.qpos[:4] = q[:4]
        self._data.qpos[5:] = math.cos(q[4] / 2), 0.0, 0.0, math.sin(q[4] / 2)

    def measure(self) -> tuple[Array, Array]:
        q, v = self._data.qpos[:2], self._data.qvel[:2]
        return self._rng.normal(q, NOISE[0]), self._rng.normal(v, NOISE[1])

    def advance(self, force: Array, duration_s: float) -> None:
        self._data.ctrl[:] = force
        mujoco.mj_step(self._model, self._data, round(duration_s / self._model.opt.timestep))


class Rig:
    """The table on ROS topics, in simulated time, which waits for a node that falls behind."""

    def __init__(self, node: Any, process: Any) -> None:
        self.table, self._process = Table(), process
        self._controller = f"{node.get_namespace()}/pi_controller"
        self._force, self._samples, self._active = np.zeros(2), 1, False
        self._unanswered = -math.inf  # samples since the last command
        self._clock = node.create_publisher(Clock, "/clock", 1)
        self._states = node.create_publisher(JointState, "joint_states", 32)
        self._trajectories = node.create_publisher(JointTrajectory, "pi_controller/trajectory", 4)
        self._inboxes = [
            Inbox(node, Float64MultiArray, "commands", 32, self._take_command),
            Inbox(node, DiagnosticArray, "/diagnostics", 32, self._take_diagnostics),
        ]

    def wait_until_active(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT_S
        while not (self._active and self._trajectories.get_subscription_count()):
            if time.monotonic() > deadline:
                raise TimeoutError("The node did not become active.")
            self._tick()

    def follow(self, times: Array, positions: Array) -> Array:
        """Send a trajectory to the node. Returns the true state at each sample until it is over."""
        none, message = np.zeros(0), JointTrajectory(joint_names=PARAMETERS["joints"])
        for t, q in zip(times, positions, strict=True):
            message.points.append(trajectory_point(t, q, none, none))
        self._trajectories.publish(message)
        return np.array([self._tick() for _ in range(round((times[-1] + 0.5) / SAMPLE_S))])

    def _tick(self) -> Array:
        began = time.monotonic()
        if self._process.poll() is not None:
            raise RuntimeError(f"The node exited with code {self._process.returncode}.")
        self._listen()
        while self._unanswered >= MOST_UNANSWERED and time.monotonic() < began + PATIENCE_S:
            time.sleep(0.001)
            self._listen()
        self._unanswered += 1
        self.table.advance(self._force, SAMPLE_S)
        self._samples += 1
        stamp = Time(nanoseconds=self._samples * round(1e9 * SAMPLE_S)).to_msg()
        q, v = self.table.measure()
        state = JointState(name=PARAMETERS["joints"], position=q.tolist(), velocity=v.tolist())
        state.header.stamp = stamp
        self._clock.publish(Clock(clock=stamp))
        self._states.publish(state)
        time.sleep(max(began + SAMPLE_S - time.monotonic(), 0.0))
        return self.table.state

    def _listen(self) -> None:
        for inbox in self._inboxes:
            inbox.drain()

    def _take_command(self, message: Any, _: Any) -> None:
        self._force, self._unanswered = np.array(message.data), 0

    def _take_diagnostics(self, message: Any, _: Any) -> None:
        for status in message.status:
            if status.name != self._controller:  # all nodes of a domain share this topic
                continue
            self._active = any(pair.value == "active" for pair in status.values)
            if status.level == DiagnosticStatus.ERROR:
                raise RuntimeError(f"The node reports a fault. {status.message}")


@contextlib.contextmanager
def rig_with_node(start: Array) -> Iterator[Rig]:
    """In a ROS domain of their own, on loopback."""
    os.environ.update(private_network())
    namespace = f"/push_{os.getpid()}"
    parameters = {**PARAMETERS, "autostart": True, "use_sim_time": True, "fault_folder": ""}
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder) / "gantry.yaml"
        config.write_text(json.dumps({"/**": {"ros__parameters": parameters}}))
        ros = ["--ros-args", "-r", f"__ns:={namespace}", "--params-file", str(config)]
        with child([sys.executable, "-m", "pi_control", "node", *ros]) as process:
            rclpy.init(args=[])
            try:
                rig = Rig(rclpy.create_node("mujoco", namespace=namespace), process)
                rig.table.put(start)
                rig.wait_until_active()
                yield rig
            finally:
                rclpy.try_shutdown()
