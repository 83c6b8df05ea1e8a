"""Writing a journal as an MCAP rosbag2, with the topics that the node has live."""

from pathlib import Path
from typing import Any

import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer, WriterError
from rosbags.typesys import Stores, get_typestore

from pi_control.errors import InputError
from pi_control.numerics.compiled import Array
from pi_control.recordings import journal
from pi_control.settings.node import NODE_NAME

_NONE = np.zeros(0)


def write_bag(path: Path, pages: journal.Pages) -> None:
    """`path` must be new."""
    store, connections = get_typestore(Stores.ROS2_JAZZY), {}
    messages = _Messages(store.types, pages)
    entries = sorted(pages.entries, key=lambda entry: entry[0])
    if pages.fault:
        entries.append((entries[-1][0], journal.FAULT_TOPIC, b""))
    try:
        with Writer(path, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
            for t, topic, numbers in entries:
                message = messages.build(topic, t, np.frombuffer(numbers))
                if topic not in connections:
                    shared = topic in (journal.STATE_TOPIC, journal.COMMAND_TOPIC)
                    name = f"/{topic}" if shared else f"/{NODE_NAME}/{topic}"
                    connections[topic] = writer.add_connection(
                        name, message.__msgtype__, typestore=store
                    )
                raw = store.serialize_cdr(message, message.__msgtype__)
                writer.write(connections[topic], _nanoseconds(t), raw)
    except (OSError, WriterError) as error:
        raise InputError(f"Cannot write {path}: {error}. Choose another folder.") from error


def _nanoseconds(t: float) -> int:
    return max(round(1e9 * t), 0)


class _Messages:
    def __init__(self, types: dict[str, Any], pages: journal.Pages) -> None:
        self._types, self._pages, self._names = types, pages, list(pages.joints)

    def build(self, topic: str, t: float, numbers: Array) -> Any:
        types, n = self._types, len(self._names)
        if topic == journal.COMMAND_TOPIC:
            layout = types["std_msgs/msg/MultiArrayLayout"]([], 0)
            return types["std_msgs/msg/Float64MultiArray"](layout, numbers)
        if topic == journal.STEP_TIME_TOPIC:
            return types["std_msgs/msg/Float64"](numbers[0])
        if topic == journal.FAULT_TOPIC:
            return types["std_msgs/msg/String"](self._pages.fault)
        header = types["std_msgs/msg/Header"](self._time("Time", t), "")
        if topic == journal.PLAN_TOPIC:
            point = types["trajectory_msgs/msg/JointTrajectoryPoint"]
            points = [
                point(q, _NONE, _NONE, _NONE, self._time("Duration", k * self._pages.period_s))
                for k, q in enumerate(numbers.reshape(-1, n))
            ]
            return types["trajectory_msgs/msg/JointTrajectory"](header, self._names, points)
        fields = numbers[:n], numbers[n : 2 * n], numbers[2 * n :]
        return types["sensor_msgs/msg/JointState"](header, self._names, *fields)

    def _time(self, kind: str, t: float) -> Any:
        return self._types[f"builtin_interfaces/msg/{kind}"](*divmod(_nanoseconds(t), 10**9))
