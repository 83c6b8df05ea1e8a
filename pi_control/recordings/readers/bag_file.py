"""Reading a recording from a rosbag2, MCAP or SQLite."""

import contextlib
import dataclasses
import math
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.rosbag2 import Reader
from rosbags.typesys import Stores, get_typestore

from pi_control.errors import InputError
from pi_control.estimation.samples import SampleAssembler
from pi_control.estimation.sensor_check import MAX_GAP_S
from pi_control.numerics.compiled import Array
from pi_control.recordings.journal import COMMAND_TOPIC, STATE_TOPIC
from pi_control.recordings.recording import (
    MAX_SAMPLES,
    Recording,
    SampleStore,
    impulses,
    means_to_next,
)
from pi_control.robot.robot import Robot
from pi_control.settings.node import NodeSettings

JOINT_STATE, COMMAND = "sensor_msgs/msg/JointState", "std_msgs/msg/Float64MultiArray"
_TYPES = get_typestore(Stores.ROS2_JAZZY)
_BATCH = 4096


def is_bag(path: Path) -> bool:
    return path.is_dir() or path.suffix in (".mcap", ".db3") or path.name == "metadata.yaml"


@contextlib.contextmanager
def open_bag(path: Path) -> Iterator[Any]:
    """Whatever the library or a decoder raises on a damaged bag becomes an InputError."""
    try:
        with Reader(path.parent if path.name == "metadata.yaml" else path) as reader:
            yield reader
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{path} is damaged or no rosbag2 ({error}). Give the folder that `ros2 bag record` "
            "wrote. If the recorder was killed, try `ros2 bag reindex` or `mcap recover`."
        ) from error


def decode(raw: bytes, kind: str) -> Any:
    """Not by `deserialize_cdr`, which refuses the spare bytes that rclpy leaves at the end."""
    form = _TYPES.get_msgdef(kind)
    read = form.deserialize_cdr_le if raw[1] & 1 else form.deserialize_cdr_be
    return read(raw[4:], 0, form.cls, _TYPES)[0]


def _choose_topic(path: Path, reader: Any, kind: str, usual: str, chosen: str, hint: str) -> str:
    topics = sorted({c.topic for c in reader.connections if c.msgtype == kind and c.msgcount})
    if chosen:
        fitting = [topic for topic in topics if topic.strip("/") == chosen.strip("/")]
    else:
        fitting = [topic for topic in topics if topic.rpartition("/")[2] == usual]
    if len(fitting) != 1:
        raise InputError(
            f"{path} has {len(fitting) or 'no'} `{chosen or usual}` topics; those of type {kind} "
            f"are {topics}. Choose one with --topic {usual}=NAME{hint}."
        )
    if reader.topics[fitting[0]].msgcount > MAX_SAMPLES:
        raise InputError(f"{path} is over the limit of {MAX_SAMPLES:,} messages a topic. Split it.")
    return str(fitting[0])


def read_bag(
    path: Path,
    robot: Robot,
    settings: NodeSettings,
    chosen: Mapping[str, str],
    progress: Callable[[float], None],
) -> Recording:
    """`chosen` maps `joint_states` or `commands` to a topic; `progress` gets the share read."""
    states, commands = _States(robot, settings), _Commands(len(robot.actuated))
    wanted: list[tuple[_States | _Commands, str, str, str]] = [
        (states, JOINT_STATE, STATE_TOPIC, ""),
        (commands, COMMAND, COMMAND_TOPIC, "; or, if the `effort` in joint_states is true torque, "
         "add --set use_measured_effort=true"),
    ]  # fmt: skip
    with open_bag(path) as reader:
        sinks = {
            _choose_topic(path, reader, kind, usual, chosen.get(usual, ""), hint): sink
            for sink, kind, usual, hint in wanted[: 1 if settings.use_measured_effort else 2]
        }
        connections = [c for c in reader.connections if c.topic in sinks]
        total = sum(c.msgcount for c in connections)
        for done, (connection, logged_ns, raw) in enumerate(reader.messages(connections)):
            sinks[connection.topic].add(1e-9 * logged_ns, decode(raw, connection.msgtype))
            if not done % _BATCH:
                progress(done / total)
        progress(1.0)
    logged, rejected = np.frombuffer(states.logged), states.rejected
    if not len(logged):
        raise InputError(
            f"{path}: no message on {next(iter(sinks))} completes a state of {list(robot.joints)}. "
            f"Its joints are {sorted(states.names)}; rejected: {dict(rejected)}. Check `joints`."
        )
    recording = states.store.recording(str(path), "topics " + ", ".join(sinks), rejected)
    efforts = recording.efforts
    if settings.use_measured_effort:
        means_to_next(efforts)
    else:
        commands.fill(efforts, logged, rejected)
    known = np.asarray(np.isfinite(efforts).all(axis=1))
    lack = "effort missing" if settings.use_measured_effort else "no recent command"
    rejected[lack] += int((~known).sum())
    return dataclasses.replace(recording.compacted(known), rejected=+rejected, logged=logged[known])


class _States:
    """Samples, through the node's own assembler."""

    def __init__(self, robot: Robot, settings: NodeSettings) -> None:
        self._assembler = SampleAssembler(robot.joints, settings.state_timeout)
        self._actuated, self.store, self.logged = robot.actuated, SampleStore(robot), array("d")
        self.names: set[str] = set()
        self.rejected = self._assembler.rejected

    def add(self, logged: float, message: Any) -> None:
        self.names.update(message.name)
        fields = message.position.tolist(), message.velocity.tolist(), message.effort.tolist()
        stamp = message.header.stamp.sec + 1e-9 * message.header.stamp.nanosec
        if sample := self._assembler.add(message.name, fields, stamp, logged):
            for part in (np.float64(sample.t), sample.q, sample.v, sample.effort[self._actuated]):
                self.store.add(part)
            self.logged.append(sample.t + self._assembler.clock.offset_s)


class _Commands:
    """Efforts as a forward controller takes them: it holds each, and drops a malformed one."""

    def __init__(self, motors: int) -> None:
        self._motors, self._numbers, self._rejected = motors, array("d"), Counter[str]()

    def add(self, logged: float, message: Any) -> None:
        efforts = message.data.tolist()
        if len(efforts) == self._motors and math.isfinite(sum(efforts)):
            self._numbers.extend([logged, *efforts])
        else:
            self._rejected[f"command without {self._motors} finite efforts"] += 1

    def fill(self, efforts: Array, at: Array, rejected: Counter[str]) -> None:
        """Write the mean from each of the times `at` to the next; NaN where none is known."""
        rejected.update(self._rejected)
        table = np.frombuffer(self._numbers).reshape(-1, 1 + self._motors)
        efforts[:] = np.nan
        if not len(table):
            return
        times, spans = table[:, 0], np.diff(at, append=at[-1])
        last = np.searchsorted(times, at + 1e-6, side="right") - 1
        known = (last >= 0) & (at - times[last] <= MAX_GAP_S)
        spanned = known & (spans > 1e-5) & (spans <= MAX_GAP_S)
        times = np.append(times, times[-1] + 2 * MAX_GAP_S)
        for column, sent in zip(efforts.T, table[:, 1:].T, strict=True):
            column[known] = sent[last[known]]
            impulse = impulses(times, np.append(sent, 0.0), at)
            np.divide(np.diff(impulse, append=0.0), spans, out=column, where=spanned)
