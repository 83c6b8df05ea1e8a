"""A rig and an operator on real rclpy, against nodes in their own processes."""

import contextlib
import dataclasses
import itertools
import os
import sys
import time

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from scipy.interpolate import CubicHermiteSpline
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory

from pi_control.robot.robot import load_robot
from pi_control.ros.io.messages import drain
from pi_control.ros.isolation import child
from pi_control.settings.files import find_config, read_config
from pi_control.settings.parsing import parse_settings
from pi_control.sim.episodes import build_plant
from pi_control.sim.scenario import load_scenario

PROGRAM = [sys.executable, "-m", "pi_control"]
# Once it watches, to load a kernel would make a takeover late. Here that ends the process.
PROMPT_WATCHDOG = [sys.executable, "-c"]
PROMPT_WATCHDOG.append("""
import sys
from pi_control.cli.main import main
from numba.core.dispatcher import Dispatcher
from pi_control.ros.nodes.watchdog import WatchdogNode
start = WatchdogNode.__init__
def start_and_forbid(node):
    start(node)
    Dispatcher.compile = lambda kernel, _: sys.exit(f"{kernel} was loaded late")
WatchdogNode.__init__ = start_and_forbid
sys.exit(main())
""")
_numbers = itertools.count()


class TrajectoryController:
    """ros2_control's JointTrajectoryController with an effort interface.

    It joins the measured state and the points by cubics, and their efforts by lines.
    """

    def __init__(self, p_gain, d_gain, timeout_s=0.1):
        self.p_gain, self.d_gain, self.timeout_s = np.array(p_gain), np.array(d_gain), timeout_s
        self.times = self.hold = None
        self.last = 0 * self.p_gain

    def accept(self, message, t, q, v):
        times = [p.time_from_start.sec + 1e-9 * p.time_from_start.nanosec for p in message.points]
        assert (np.diff(times) > 0).all()
        rows = [(p.positions, p.velocities, p.effort) for p in message.points]
        if times[0] > 0:
            times, rows = [0.0, *times], [(q, v, self.last), *rows]
        positions, velocities, self.efforts = np.array(rows).swapaxes(0, 1)
        self.began, self.times, self.hold = t, times, None
        self.spline = CubicHermiteSpline(times, positions, velocities)

    def effort(self, t, q, v):
        s = min(t - self.began, self.times[-1])
        if t - self.began > self.times[-1] + self.timeout_s and self.hold is None:
            self.hold = q.copy(), 0 * q, 0 * q
        forward = np.array([np.interp(s, self.times, column) for column in self.efforts.T])
        position, velocity, self.last = self.hold or (self.spline(s), self.spline(s, 1), forward)
        return self.last + self.p_gain * (position - q) + self.d_gain * (velocity - v)


class Bench:
    """The rig is a ForwardCommandController: no timeout, and a bad message changes nothing."""

    def __init__(self, folder, rig="cartpole", rate=200, qos=32, sim_time=False, **scenario):
        if not rclpy.ok():
            rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        self.folder, self.rig, self.sim_time = folder, rig, sim_time
        self.namespace = f"/test_{os.getpid()}_{next(_numbers)}"
        self.node = node = rclpy.create_node("bench", namespace=self.namespace)
        self.executor = SingleThreadedExecutor()
        self.executor.add_node(node)
        self._stack, self.processes = contextlib.ExitStack(), {}
        settings = parse_settings(read_config(rig))
        scenario = dataclasses.replace(load_scenario(rig), **scenario)
        self.plant = build_plant(settings, load_robot(settings), scenario, 0)
        self.plant.advance(np.zeros(len(self.plant.robot.actuated)), 1e-3)
        self.plant.reset()
        self.plant.v[:] = 0.0
        self.commands, self.status, self.message, self.effort = [], {}, "", None
        self.onboard = None
        self.publishing, self.paused, self.edit = True, False, lambda message: [message]
        self.t = 100.0 if sim_time else time.time()
        self._wall = time.time()
        self.states = node.create_publisher(JointState, "joint_states", qos)
        self._clock = node.create_publisher(Clock, "/clock", 1) if sim_time else None
        best_effort = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)
        self._inputs = [
            node.create_subscription(Float64MultiArray, "commands", self._command, 100),
            node.create_subscription(
                JointTrajectory, "joint_trajectory", self._segment, best_effort
            ),
        ]
        node.create_subscription(DiagnosticArray, "/diagnostics", self._diagnostics, 20)
        self._period_s, self._tick_due, self._spin_due = 1 / rate, 0.0, 0.0
        self._clients = {}

    def close(self):
        self._stack.close()
        self.executor.shutdown()
        self.node.destroy_node()

    def start(self, command="node", config=None, program=PROGRAM, remap=(), **parameters):
        # A test machine is no real-time system, so the timeouts are wide unless a test sets them.
        wide = {"state_timeout": 0.5, "watchdog_timeout": 0.5, "use_sim_time": self.sim_time}
        wide["fault_folder"] = self.folder / "faults"
        line = [*program, command, "--ros-args", "-r", f"__ns:={self.namespace}"]
        line += ["--params-file", str(config or find_config(self.rig))]
        line += [word for rule in remap for word in ("-r", rule)]
        for name, value in {**wide, **parameters}.items():
            line += ["-p", f"{name}:={str(value).lower() if isinstance(value, bool) else value}"]
        log = self._stack.enter_context((self.folder / f"{command}.log").open("a"))
        self.processes[command] = self._stack.enter_context(child(line, stdout=log, stderr=log))
        self._stack.callback(self.processes[command].kill)
        return self.processes[command]

    def activate(self, watchdog=False, **parameters):
        if watchdog:
            self.start("watchdog", **{**parameters, "program": PROMPT_WATCHDOG})
        process = self.start(**{"autostart": True, "require_watchdog": watchdog, **parameters})
        self.until(lambda: self.commands and self.status.get("state") == "active", 180)
        return process

    def follow_the_simulator(self):
        """Another process is the rig, and our plant only mirrors it."""

        def mirror(state):
            self.plant.q[:] = state.position

        self.publishing, self.paused = False, True
        self.node.create_subscription(JointState, "pi_simulator/truth", mirror, 1)

    @property
    def refits(self):
        return int(self.status["refits_installed"]) + int(self.status["refits_rejected"])

    def log(self, command="node"):
        return (self.folder / f"{command}.log").read_text()

    def until(self, condition, timeout_s=10.0):
        deadline = time.monotonic() + timeout_s
        while not condition():
            assert time.monotonic() < deadline, f"{self.message}\n{self.log()}"
            self.poll()

    def poll(self):
        """One sample. The executor costs more than the rig, so it runs seldom."""
        time.sleep(max(self._tick_due - time.monotonic(), 0.0))
        self._tick_due = max(self._tick_due + self._period_s, time.monotonic())
        self._tick()
        if self._tick_due > self._spin_due:
            self._spin_due = self._tick_due + 0.015
            for _ in range(2):
                self.executor.spin_once(timeout_sec=0.0)

    def spin(self, seconds):
        end = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > end, seconds + 5)

    def ask(self, kind, name, request=None):
        if name not in self._clients:
            self._clients[name] = self.node.create_client(kind, f"pi_controller/{name}")
            self.until(self._clients[name].service_is_ready, 60)
            self.spin(0.1)
        return self._clients[name].call_async(request or kind.Request())

    def call(self, kind, name, request=None, timeout_s=180):
        reply = self.ask(kind, name, request)
        self.until(reply.done, timeout_s)
        return reply.result()

    def change(self, transition):
        request = ChangeState.Request()
        setattr(request.transition, "label" if isinstance(transition, str) else "id", transition)
        return self.call(ChangeState, "change_state", request).success

    def state(self):
        return self.call(GetState, "get_state").current_state.label

    def set(self, name, value):
        request = SetParameters.Request(
            parameters=[Parameter(name, value=value).to_parameter_msg()]
        )
        return self.call(SetParameters, "set_parameters", request).results[0]

    def send(self, topic, message):
        publisher = self.node.create_publisher(type(message), f"pi_controller/{topic}", 1)
        self.until(publisher.get_subscription_count)
        self.spin(0.1)
        publisher.publish(message)

    def near(self, goal, tolerance):
        return np.abs(self.plant.robot.difference(self.plant.q, np.array(goal))).max() < tolerance

    def holds(self, goal, tolerance, seconds=1.0, timeout_s=30.0):
        left_at = [time.monotonic()]

        def held():
            left_at[0] = left_at[0] if self.near(goal, tolerance) else time.monotonic()
            return time.monotonic() - left_at[0] > seconds

        self.until(held, timeout_s)

    def _advance(self, wall):
        elapsed_s, self._wall = wall - self._wall, max(wall, self._wall)
        if self.paused or elapsed_s <= 0.0:
            return
        steps = int(min(elapsed_s, 0.5) / 0.002) + 1
        for k in range(steps if self.commands else 0):
            if self.onboard:
                self.effort = self.onboard.effort(
                    self.t + k * elapsed_s / steps, self.plant.q, self.plant.v
                )
            self.plant.advance(self.effort, min(elapsed_s, 0.5) / steps)
        self.t += elapsed_s

    def _tick(self):
        """A command acts from its arrival, however late this process gets to it."""
        now = time.time()
        for subscription in self._inputs:
            drain(subscription, subscription.callback, 100)
        self._advance(now)
        stamp, (q, v) = Time(seconds=self.t).to_msg(), self.plant.measure()
        if self._clock:
            self._clock.publish(Clock(clock=stamp))
        message = JointState(
            name=list(self.plant.robot.joints), position=q.tolist(), velocity=v.tolist()
        )
        message.header.stamp = stamp
        for edited in self.edit(message) if self.publishing else []:
            self.states.publish(edited)

    def _command(self, message, info):
        self._advance(arrival := 1e-9 * info["received_timestamp"])
        self.effort = np.array(message.data)
        assert (np.abs(self.effort) <= self.plant.robot.max_effort).all()
        self.commands.append((arrival, self.effort))

    def _segment(self, message, info):
        self._advance(arrival := 1e-9 * info["received_timestamp"])
        assert tuple(message.joint_names) == self.plant.robot.actuated_joints
        self.onboard.accept(message, self.t, self.plant.q, self.plant.v)
        self.commands.append((arrival, np.array(message.points[0].effort)))

    def _diagnostics(self, message):
        for status in message.status:
            if status.name == f"{self.namespace}/pi_controller":
                self.status, self.message = {p.key: p.value for p in status.values}, status.message
