"""The node `pi_check`: it listens to a rig and looks at the graph. It cannot command."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy

from pi_control.estimation.bring_up import Finding, judge_samples
from pi_control.estimation.samples import Sample
from pi_control.robot.robot import Robot
from pi_control.ros.io.state_input import StateInput
from pi_control.settings.node import NODE_NAME, NodeSettings

_DISCOVERY_S = 7.0  # DDS repeats an announcement every 3 s, and the first may be lost
_WATCHDOG_NAME = "pi_watchdog"
_MIN_SAMPLES = 5
_NO_DEADLINE_NS = 10**17


class _Heard(StateInput):
    """The node's own state input, noting also what it would not keep."""

    def __init__(self, node: Any) -> None:
        super().__init__(node)
        self.names: set[str] = set()
        self.samples: list[Sample] = []
        self.arrivals: list[float] = []
        self.stamped = self.rivals = False
        self.on_sample = self.samples.append

    def _take(self, message: Any, info: Any) -> None:
        super()._take(message, info)
        self.names.update(message.name or [""])
        self.rivals |= self.assembler.has_rivals(self.arrival_s(info))
        if len(self.samples) > len(self.arrivals):
            self.arrivals.append(self.arrival_s(info))
            self.stamped |= bool(message.header.stamp.sec or message.header.stamp.nanosec)


class Listener(Node):
    def __init__(self, robot: Robot, settings: NodeSettings, use_sim_time: bool) -> None:
        overrides = [Parameter("use_sim_time", value=True)] * use_sim_time
        super().__init__("pi_check", parameter_overrides=overrides)
        self._robot, self._settings, self._heard = robot, settings, _Heard(self)
        self._stale = True
        self._heard.listen(settings.joints, settings.state_timeout)

    @property
    def heard_state(self) -> bool:
        return len(self._heard.samples) >= _MIN_SAMPLES

    def listen(self, seconds: float) -> None:
        """Wait a little for the first message, and then listen for `seconds`."""
        executor, heard = SingleThreadedExecutor(), self._heard
        executor.add_node(self)
        deadline = time.monotonic() + _DISCOVERY_S
        while not heard.names and time.monotonic() < deadline:
            executor.spin_once(timeout_sec=0.05)
        deadline = time.monotonic() + seconds
        while heard.names and time.monotonic() < deadline:
            time.sleep(0.001)
            heard.drain()
        self._stale = bool(heard.stale_joints())
        executor.shutdown()

    def findings(self) -> Iterator[Finding]:
        heard, joints = self._heard, self._settings.joints
        publishers = self.get_publishers_info_by_topic(heard.topic)
        if not heard.names:
            yield self._silence(publishers)
            return
        yield Finding("state", f"{heard.topic}, from {_names(publishers)}")
        if missing := [name for name in joints if name not in heard.names]:
            seen = f"{missing} are not among {sorted(heard.names)}"
            yield Finding(
                "joint names", seen, "Use the driver's names in the URDF and in `joints`."
            )
        else:
            yield Finding("joint names", f"all {len(joints)} are there")
        rejected = dict(heard.assembler.rejected)
        seen = f"{len(heard.samples)} whole samples; rejected: {rejected or 'none'}"
        if sum(rejected.values()) > 0.01 * len(heard.samples):
            yield Finding("messages", seen, "Send one finite position for each name, on one clock.")
        elif not missing and (not self.heard_state or self._stale):
            fix = "Publish all joints without pause, each at least once in `state_timeout`."
            yield Finding("messages", f"{seen}; too few, or they stopped", fix)
        elif not missing:
            yield Finding("messages", seen)
        if len(publishers) > 1 and heard.rivals:
            seen = f"more than one of {_names(publishers)} reports our joints"
            yield Finding("state publishers", seen, "Stop the extra one.")
        else:
            yield Finding("state publishers", "no rival reports our joints")
        if self.heard_state:
            arrivals = np.array(heard.arrivals)
            yield from judge_samples(
                self._robot, self._settings, heard.samples, arrivals, heard.stamped
            )
        yield from self._commands(publishers)

    def _silence(self, publishers: list[Any]) -> Finding:
        topic, kind = self._heard.topic, "sensor_msgs/msg/JointState"
        seen = f"nothing came on {topic} in {_DISCOVERY_S:g} s"
        if publishers:
            types = sorted({publisher.topic_type for publisher in publishers})
            fix = f"{_names(publishers)} offers {types} there. It must be active, and send {kind}."
            return Finding("state", seen, fix)
        others = [
            t for t, kinds in self.get_topic_names_and_types() if kind in kinds and t != topic
        ]
        remap = f"--ros-args -r joint_states:={others[0] if others else 'TOPIC'}"
        return Finding("state", seen, f"Start the driver, check ROS_DOMAIN_ID, or add: {remap}")

    def _commands(self, state_publishers: list[Any]) -> Iterator[Finding]:
        settings = self._settings
        segments = settings.output == "trajectory" and not settings.shadow
        name = "joint_trajectory" if segments else "commands"
        kind = (
            "trajectory_msgs/msg/JointTrajectory" if segments else "std_msgs/msg/Float64MultiArray"
        )
        topic = self.resolve_topic_name(name)
        remap = f"add: --ros-args -r {name}:=CONTROLLER/{name}"
        senders = _strangers(self.get_publishers_info_by_topic(topic))
        takers = [
            s
            for s in _strangers(self.get_subscriptions_info_by_topic(topic))
            if s.topic_type == kind
        ]
        if not settings.shadow:
            fix = f"Start the rig's controller, which must take {kind}; or {remap}"
            yield Finding("commands", f"{topic}, taken by {_names(takers)}", fix * (not takers))
            fix = "Stop it before activating; or set `shadow` to learn from it."
            yield Finding("command publishers", f"rivals: {_names(senders)}", fix * bool(senders))
        elif not settings.use_measured_effort:
            fix = f"Shadow mode needs exactly one. Start the driving controller, or {remap}"
            yield Finding(
                "commands", f"{topic}, sent by {_names(senders)}", fix * (len(senders) != 1)
            )
        # We subscribe best-effort, which hears anyone; and publish reliable, volatile, no deadline.
        deaf = [s for s in takers if not settings.shadow and _demands_more(s.qos_profile)]
        offered = {p.qos_profile.reliability.name.lower() for p in state_publishers}
        if deaf:
            seen = f"{_names(deaf)} would hear none of our commands"
            yield Finding("QoS", seen, "Have it subscribe volatile, with no deadline or lease.")
        else:
            yield Finding("QoS", f"compatible; the state is {' and '.join(sorted(offered))}")


def _demands_more(qos: Any) -> bool:
    timed = (qos.deadline.nanoseconds, qos.liveliness_lease_duration.nanoseconds)
    latched = qos.durability == DurabilityPolicy.TRANSIENT_LOCAL
    return bool(latched or any(0 < limit < _NO_DEADLINE_NS for limit in timed))


def _strangers(endpoints: list[Any]) -> list[Any]:
    """Those that are neither our own nodes nor a recorder."""
    ours = NODE_NAME, _WATCHDOG_NAME, "rosbag2_recorder"
    return [endpoint for endpoint in endpoints if endpoint.node_name not in ours]


def _names(endpoints: list[Any]) -> str:
    return ", ".join(sorted(endpoint.node_name for endpoint in endpoints)) or "nobody"
