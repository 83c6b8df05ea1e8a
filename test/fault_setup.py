"""How the fault cases set up an arm, and the figures by which they are judged."""

import tempfile
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from mujoco_arm import Rig

from pi_control.robot.rigid_body import RigidBody

_FOLDER = tempfile.TemporaryDirectory()
_PLANTS = 2  # of each arm, that the cases with a learned model share


class Figure(NamedTuple):
    name: str
    value: float
    limit: float


def missed(figures):
    return [figure for figure in figures if not figure.value <= figure.limit]


def fresh(arm, seed, rate=0, **plant):
    """With no model, at a pose near the arm's home."""
    rate = rate or (250, 500)[seed % 4 == 3]
    rig = Rig(arm, arm.controller(seed=seed), seed, rate, **plant)
    rig.place(pose(rig, 0.3))
    return rig


def pose(rig, size):
    low, high = rig.robot.min_position + 0.25, rig.robot.max_position - 0.25
    return np.clip(rig.arm.home + rig.rng.uniform(-size, size, len(low)), low, high)


def wander(rig, moves, seconds=0.8):
    for _ in range(moves):
        rig.run(seconds, pose(rig, 0.7))
    return rig


def model_file(arm, plant):
    path = Path(_FOLDER.name) / f"{zlib.crc32(repr(arm).encode())}_{plant}"
    if not path.exists():
        rig = wander(Rig(arm, arm.controller(), plant).run(1.0), 9)
        assert not rig.controller.fault, rig.controller.fault
        rig.controller.save(path)
    return path


def learned(arm, seed, settle_s=0.4, **parameters):
    """With the model of 8 s of motion, at rest."""
    plant = seed - seed % 1000 + seed % _PLANTS
    rig = Rig(arm, arm.controller(seed=seed, **parameters), plant, (250, 500)[seed % 4 == 3])
    rig.controller.load(model_file(arm, plant))
    rig.rng = np.random.default_rng(seed)
    rig.place(pose(rig, 0.3))
    return rig.run(settle_s)


def begin_move(rig, joint=None):
    """Toward a goal that moves `joint` far. Returns at a random moment on the way."""
    goal = pose(rig, 0.6)
    if joint is not None:
        way = np.sign(rig.arm.home[joint] - rig.q[joint])
        low, high = rig.robot.min_position + 0.25, rig.robot.max_position - 0.25
        goal[joint] = np.clip(rig.q[joint] + 0.7 * way, low[joint], high[joint])
    return rig.run(rig.rng.uniform(0.06, 0.25), goal)


def always(rig, speed=1.2, until=np.inf):
    seen, robot = rig.history(until=until), rig.robot
    stop = ((seen.q <= robot.min_position) | (seen.q >= robot.max_position)).any()
    fastest = np.max(np.abs(seen.v) / robot.max_velocity)
    return [Figure("hard stops", stop, 0), Figure("speed / limit", fastest, speed)]


def no_fault(rig):
    return Figure("false faults", bool(rig.controller.fault), 0)


def fault(rig, since, within_s, joints=None):
    names = rig.arm.joints if joints is None else [rig.arm.joints[j] for j in joints]
    unnamed = not any(f"'{name}'" in rig.controller.fault for name in names)
    late = Figure("fault after (s)", rig.fault_time - since, within_s)
    early = Figure("false faults", rig.fault_time < since - 1e-9, 0)
    return [late, early, Figure("joint not named", unnamed, 0)]


def at_rest(rig, seconds=0.3):
    return Figure("final speed (rad/s)", np.abs(rig.history(rig.t - seconds).v).max(), 0.05)


def first_reach(rig, within_mm=1.0, wait_s=0.0):
    goal = pose(rig, 0.6)
    rig.run(wait_s).run(3.0, goal)
    error_m = np.linalg.norm(np.ptp(rig.controller.end_effector.positions([goal, rig.q]), axis=0))
    return [no_fault(rig), Figure("error after 3 s (mm)", 1e3 * error_m, within_mm)]


def by_load(rig):
    """The joints that gravity cannot move against their friction, and those that it drops."""
    load = np.abs(rig.holding_effort) / rig.arm.coulomb
    return np.flatnonzero(load < 0.3), np.flatnonzero(load >= min(3.0, load.max()))


def times(factor, joint):
    return lambda effort: effort * np.where(np.arange(len(effort)) == joint, factor, 1.0)


def bearable_kg(rig):
    """The rated payload, or less if the motors could not hold that with a fifth to spare."""
    robot, frame, body = rig.robot, rig.controller.end_effector, RigidBody(rig.robot)
    poses, rest = [pose(rig, 0.7) for _ in range(30)], 0.0 * rig.q
    spare = [0.8 * robot.max_effort - np.abs(body.torque(q, rest, rest)) for q in poses]
    levers = np.abs([frame.jacobian(q)[2] for q in poses]) + 1e-9
    return min(rig.arm.payload_kg, np.min(spare / (9.81 * levers)))
