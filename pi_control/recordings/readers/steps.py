"""What the controller itself put into a bag: its reference, step times, plans and fault."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from pi_control.numerics.compiled import Array
from pi_control.recordings import journal
from pi_control.recordings.readers.bag_file import JOINT_STATE, decode, open_bag
from pi_control.recordings.recording import Recording

_TYPES = {
    journal.REFERENCE_TOPIC: JOINT_STATE,
    journal.STEP_TIME_TOPIC: "std_msgs/msg/Float64",
    journal.PLAN_TOPIC: "trajectory_msgs/msg/JointTrajectory",
    journal.FAULT_TOPIC: "std_msgs/msg/String",
}
_MAX_AGE_S = 0.3


class Steps:
    """All is empty for CSV, and for a bag without those topics."""

    def __init__(self, recording: Recording, joints: tuple[str, ...]) -> None:
        self._joints, self._logged = joints, recording.logged
        self._times: dict[str, list[float]] = defaultdict(list)
        self._messages: dict[str, list[bytes]] = defaultdict(list)
        self.step_times_ms, self.fault = np.zeros(0), ""
        if recording.logged is None:
            return
        with open_bag(Path(recording.name)) as reader:
            topics = {
                connection.id: (connection, topic)
                for connection in reader.connections
                for topic, kind in _TYPES.items()
                if connection.topic.endswith(f"/{topic}") and connection.msgtype == kind
            }
            connections = [connection for connection, _ in topics.values()]
            for connection, logged_ns, raw in reader.messages(connections) if topics else ():
                self._times[topics[connection.id][1]].append(1e-9 * logged_ns)
                self._messages[topics[connection.id][1]].append(raw)
            self.step_times_ms = np.array([m.data for m in self._all(journal.STEP_TIME_TOPIC)])
            self.fault = " ".join(message.data for message in self._all(journal.FAULT_TOPIC))

    def references(self, rows: Array) -> Array:
        """(rows, n) the positions aimed for at those samples; NaN where unknown."""
        references = np.full((len(rows), len(self._joints)), np.nan)
        for reference, message in zip(
            references, self._at(journal.REFERENCE_TOPIC, rows), strict=True
        ):
            if message and tuple(message.name) == self._joints and len(message.position):
                reference[:] = message.position
        return references

    def plans(self, rows: Array) -> list[Array]:
        """The positions (knots, n) planned at those samples; no knots where unknown."""
        return [
            np.array([point.positions for point in message.points])
            if message and tuple(message.joint_names) == self._joints
            else np.zeros((0, len(self._joints)))
            for message in self._at(journal.PLAN_TOPIC, rows)
        ]

    def _all(self, topic: str) -> list[Any]:
        return [decode(raw, _TYPES[topic]) for raw in self._messages[topic]]

    def _at(self, topic: str, rows: Array) -> list[Any]:
        """The latest message at each of those samples, if it is recent."""
        times, messages = self._times[topic], self._messages[topic]
        if self._logged is None or not times:
            return [None] * len(rows)
        at = self._logged[rows] + 1e-5
        return [
            decode(messages[k], _TYPES[topic]) if k >= 0 and t - times[k] < _MAX_AGE_S else None
            for t, k in zip(at, np.searchsorted(times, at) - 1, strict=True)
        ]
