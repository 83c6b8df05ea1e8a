"""The `joint_states` subscription."""

import functools
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState

from pi_control.estimation.samples import Sample, SampleAssembler
from pi_control.estimation.sensor_check import MAX_GAP_S
from pi_control.ros.io.messages import Inbox, drain, now_s, seconds

_DEPTH = 256
_LISTENING_S = 0.3  # before we can say that no second publisher reports our joints


def _call_back(subscription: Any, message: Any, _: Any) -> None:
    subscription.callback(message)


class StateInput:
    def __init__(self, node: Any) -> None:
        self._node = node
        self.assembler = SampleAssembler((), 0.0)
        self.on_sample: Callable[[Sample], None] = lambda sample: None
        self._listening_since = math.inf
        self._steady: tuple[Sample | None, float, float] = None, -math.inf, 0.0
        self._inbox = Inbox(node, JointState, "joint_states", _DEPTH, self._take)
        self.topic = self._inbox.subscription.topic_name

    def drain(self) -> None:
        """Take all that has come; first the simulated time, which stands still in a callback."""
        if self._node.get_clock().ros_time_is_active:
            for clock in self._node.subscriptions:
                if clock.msg_type is Clock:
                    drain(clock, functools.partial(_call_back, clock), 1)
        self._inbox.drain()

    def listen(self, joints: Sequence[str], max_age_s: float) -> None:
        """Start afresh. What is queued has an unknown age, so it is dropped."""
        self.assembler = SampleAssembler((), 0.0)
        self.drain()
        self.assembler, self._listening_since = SampleAssembler(joints, max_age_s), math.inf

    def stale_joints(self) -> list[str]:
        return self.assembler.stale_joints(now_s(self._node))

    def sensor_time(self) -> float:
        return self.assembler.sensor_time(now_s(self._node))

    def stop_time(self) -> float:
        """The sensor's time; but between samples it runs steadily, as that clock may be lost."""
        now, (sample, asked_at, offset_s) = time.monotonic(), self._steady
        if sample is not self.assembler.last or now - asked_at > MAX_GAP_S:
            offset_s = self.sensor_time() - now
        self._steady = self.assembler.last, now, offset_s
        return now + (0.0 if math.isnan(offset_s) else offset_s)

    def problem(self) -> str:
        """Why the state cannot be trusted, if it cannot."""
        now, assembler = now_s(self._node), self.assembler
        stale = self.stale_joints()
        if stale or assembler.last is None:
            rejected = f" Rejected: {dict(assembler.rejected)}." if assembler.rejected else ""
            return (
                f"{self.topic} has no fresh state for {stale or 'all joints at once'}. "
                f"Check the driver, the joint names, use_sim_time and state_timeout.{rejected}"
            )
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        if len(publishers) > 1 and assembler.has_rivals(now):
            names = sorted(publisher.node_name for publisher in publishers)
            return (
                f"More than one of {names} reports our joints on {self.topic}. Stop the extra one."
            )
        if len(publishers) > 1 and time.monotonic() - self._listening_since < _LISTENING_S:
            return f"Still checking that the publishers of {self.topic} agree."
        return ""

    def arrival_s(self, info: Any) -> float:
        """When a message came, on our clock: it may have waited in its queue."""
        if self._node.get_clock().ros_time_is_active or not info["received_timestamp"]:
            return now_s(self._node)
        return float(1e-9 * info["received_timestamp"])

    def _take(self, message: Any, info: Any) -> None:
        fields = message.position, message.velocity, message.effort
        stamp, arrival = seconds(message.header.stamp), self.arrival_s(info)
        sequence = info.get("publication_sequence_number")
        if sample := self.assembler.add(message.name, fields, stamp, arrival, sequence):
            self._listening_since = min(self._listening_since, time.monotonic())
            self.on_sample(sample)
