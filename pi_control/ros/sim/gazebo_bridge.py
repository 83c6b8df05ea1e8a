"""The node that runs Gazebo and bridges it to ROS: state and clock out, efforts in.

Gazebo's server runs in this process and calls us before each step. So a busy machine slows
simulated time, and never lets the rig run on while a command waits. Before the first command,
and whenever commands stop, the bridge runs the same stop as the watchdog.
"""

import contextlib
import dataclasses
import math
import os
import shutil
import signal
import tempfile
from pathlib import Path
from typing import Any

import gz.math8  # noqa: F401  # registers the types that gz.sim9 needs
import numpy as np
from gz.sim9 import Joint, Model, TestFixture, World, world_entity
from rclpy.time import Time
from rosgraph_msgs.msg import Clock

from pi_control.dynamics.verified import VERIFIED
from pi_control.errors import InputError
from pi_control.numerics.compiled import Array
from pi_control.robot.rigid_body import RigidBody
from pi_control.ros.isolation import child, private_network
from pi_control.ros.sim.simulator import RigNode
from pi_control.safety.supervisor import Supervisor
from pi_control.settings.controller import Settings
from pi_control.sim.gazebo_world import MODEL
from pi_control.sim.plant import Plant

COMMAND_TIMEOUT_S = 0.25  # of simulated time; longer than the watchdog needs


class GazeboBridge(RigNode):
    def __init__(self, plant: Plant, world: str, settings: Settings, gui: bool) -> None:
        """`plant` describes the rig and adds the sensors' noise; Gazebo does the moving."""
        super().__init__(plant)
        if gui and shutil.which("gz") is None:
            raise InputError("Gazebo's `gz` is not on the PATH. docs/gazebo.md says how to get it.")
        robot, self._zero = plant.robot, plant.q.copy()
        self._body, self._compensated = RigidBody(robot), settings.gravity_compensated
        self._body.set_parameters(plant.parameters)
        own = dataclasses.replace(
            settings, prior="urdf", rate=plant.scenario.sensor_rate, expect_contact=True
        )
        self._supervisor = supervisor = Supervisor(robot, own)
        supervisor.trust(
            supervisor.untried._replace(
                parameters=plant.parameters, unknown_rotor=0.0 * plant.q, error_share=VERIFIED
            )
        )
        self._effort = supervisor.holds * self._weight()
        self._forces = self._total_forces()
        self._commanded_at = self._time = -math.inf
        self._stopping = False
        self._joints: list[Any] = []
        self._error: Exception | None = None
        self._clock_publisher = self.create_publisher(Clock, "/clock", 1)

        os.environ.update({k: v for k, v in private_network().items() if k.startswith("GZ_")})
        signal.signal(signal.SIGHUP, signal.SIG_DFL)  # Gazebo takes over SIGINT and SIGTERM
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder) / "world.sdf").write_text(world)
            self._gazebo = TestFixture(str(path))
            self._gazebo.on_pre_update(self._before_step)
            self._gazebo.finalize()
        self._window = contextlib.ExitStack()
        if gui:
            self._window.enter_context(child(["gz", "sim", "-g"]))

    def poll(self, executor: Any) -> None:
        """Runs until a signal ends Gazebo."""
        self._gazebo.server().run(True, 0, False)
        raise SystemExit(self._error and f"The Gazebo bridge failed: {self._error!r}")

    def finish(self) -> None:
        self._window.close()

    def command(self, effort: Array, received_s: float) -> None:
        self._effort, self._commanded_at, self._stopping = effort, self._time, False

    def _before_step(self, step: Any, entities: Any) -> None:
        if step.paused or self._error:
            return
        try:
            t = (step.sim_time - step.dt).total_seconds()
            if not 0.0 <= t - self._time < 1.0 / self.plant.scenario.sensor_rate - 1e-6:
                self._exchange(t, entities)
            for j, force in self._forces:  # a force lasts one step
                self._joints[j].set_force(entities, force)
        except Exception as error:  # it would abort the process
            self._error = error
            signal.raise_signal(signal.SIGTERM)

    def _exchange(self, t: float, entities: Any) -> None:
        """A command acts from the next sample on, so its delay is the same each time."""
        if not self._read_state(entities):
            return
        self._time = t
        self.commands.drain()
        if not 0.0 <= t - self._commanded_at < COMMAND_TIMEOUT_S:
            self._run_stop(t)
        self._forces = self._total_forces()
        stamp = Time(nanoseconds=round(1e9 * t)).to_msg()
        self._clock_publisher.publish(Clock(clock=stamp))
        self.publish_state(stamp, self._effort * math.isfinite(self._commanded_at))

    def _read_state(self, entities: Any) -> bool:
        """Gazebo reports a joint from the step after the one in which it is asked to."""
        positions = [joint.position(entities) for joint in self._joints]
        if positions and all(positions):
            self.plant.q[:] = self._zero + [position[0] for position in positions]
            self.plant.v[:] = [joint.velocity(entities)[0] for joint in self._joints]
            return True
        model = Model(World(world_entity(entities)).model_by_name(entities, MODEL))
        names = (f"joint{j}" for j in range(len(self._zero)))
        self._joints = [Joint(model.joint_by_name(entities, name)) for name in names]
        for joint in self._joints:
            joint.enable_position_check(entities, True)
            joint.enable_velocity_check(entities, True)
        return False

    def _run_stop(self, t: float) -> None:
        supervisor = self._supervisor
        if not self._stopping:
            self._stopping = True
            supervisor.reset(self._effort)
            if math.isfinite(self._commanded_at) and self._effort.any():
                self.get_logger().info("Commands have stopped, so the bridge stops the rig.")
        supervisor.sense(t, np.append(self.plant.q, self.plant.v))
        supervisor.stop()
        self._effort = supervisor.stop_command(t).effort

    def _weight(self) -> Array:
        rest = 0.0 * self.plant.q
        return self._body.torque(self.plant.q, rest, rest)[self.plant.robot.actuated]

    def _total_forces(self) -> list[tuple[int, list[float]]]:
        """Each motor's joint and force, with the robot's own gravity compensation."""
        effort = self._effort
        if self._compensated:
            effort = effort + self._weight()
        return [(j, [force]) for j, force in zip(self.plant.robot.actuated, effort, strict=True)]
