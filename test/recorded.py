"""Recordings as other programs make them: someone else drives, rclpy serialises."""

import numpy as np
from rclpy.serialization import serialize_message
from rclpy.time import Time
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray

from pi_control.robot.rigid_body import RigidBody


class Waver:
    """A computed-torque controller on the bare URDF that waves each joint, with a few kicks."""

    def __init__(self, robot, centre, seed=0):
        self.robot, self.body, self.centre = robot, RigidBody(robot), np.array(centre)
        rng, n = np.random.default_rng(seed), len(centre)
        self.size = np.minimum(0.3, 0.12 * (robot.max_position - robot.min_position))
        self.speeds, self.kicks = rng.uniform(1.0, 4.0, (2, n)), rng.uniform(-1, 1, (997, n))

    def effort(self, t, q, v):
        wanted = self.centre + self.size * np.sin(self.speeds * t).sum(axis=0)
        speed = self.size * (self.speeds * np.cos(self.speeds * t)).sum(axis=0)
        acceleration = 150 * self.robot.difference(wanted, q) + 15 * (speed - v)
        kick = 0.04 * self.robot.max_effort * self.kicks[int(t / 0.07) % len(self.kicks)]
        limit = self.robot.max_effort
        return np.clip(self.body.torque(q, v, acceleration) + kick, -limit, limit)


def waved(plant, seconds, rate, seed=0):
    """Rows of t, q, v and the effort sent at t."""
    waver, rows = Waver(plant.robot, plant.q.copy(), seed), []
    for k in range(round(seconds * rate)):
        q, v = plant.measure()
        effort = waver.effort(k / rate, q, v)
        plant.advance(effort, 1 / rate)
        rows.append([k / rate, *q, *v, *effort])
    return np.array(rows)


def titles(joints):
    kinds = "position", "velocity", "effort"
    return ["time", *(f"{joint}.{kind}" for kind in kinds for joint in joints)]


def as_csv(rows, joints):
    lines = [titles(joints), *([f"{x:.9g}" for x in row] for row in rows)]
    return "".join(",".join(line) + "\n" for line in lines)


def messages_of(rows, joints, start_s=1000.0):
    """(topic, time logged, message) for each row's state and command."""
    for t, *numbers in rows:
        q, v, effort = np.reshape(numbers, (3, -1)).tolist()
        state = JointState(name=list(joints), position=q, velocity=v)
        state.header.stamp = Time(nanoseconds=round(1e9 * (start_s + t))).to_msg()
        yield "/joint_states", start_s + t, state
        yield "/effort_controller/commands", start_s + t, Float64MultiArray(data=effort)


def write_bag(path, messages, storage="MCAP"):
    store, connections = get_typestore(Stores.ROS2_JAZZY), {}
    with Writer(path, version=8, storage_plugin=StoragePlugin[storage]) as writer:
        for topic, logged_s, message in messages:
            if topic not in connections:
                kind = f"{type(message).__module__.partition('.')[0]}/msg/{type(message).__name__}"
                connections[topic] = writer.add_connection(topic, kind, typestore=store)
            writer.write(connections[topic], round(1e9 * logged_s), serialize_message(message))
    return path
