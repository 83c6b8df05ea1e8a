"""Things that go wrong on an arm. Each case runs one, and returns its figures with their limits."""

import dataclasses
import functools
import tempfile
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
from fault_setup import (
    Figure,
    always,
    at_rest,
    bearable_kg,
    begin_move,
    by_load,
    fault,
    first_reach,
    fresh,
    learned,
    no_fault,
    pose,
    times,
    wander,
)

CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


# From the first second, with no saved model.


@case
def healthy(arm, seed):
    rig = fresh(arm, seed)
    return first_reach(rig) + always(rig, 1.05)


@case
def slow_loop(arm, seed):
    """Healthy, but with samples only at the control rate, and commands up to 30 ms late."""
    rig = fresh(arm, seed, 50)
    rig.delay = lambda: (0.002, 0.01, 0.02, 0.03)[seed % 4]
    rig.set_payload(0.25 * arm.payload_kg * (seed % 3 == 0))
    return first_reach(rig, wait_s=1.5) + always(rig)


@case
def unknown_payload(arm, seed):
    """Healthy, but it starts with up to its rated payload."""
    rig = fresh(arm, seed)
    rig.set_payload(rig.rng.uniform(0.3, 1.0) * bearable_kg(rig))
    return first_reach(rig, wait_s=1.0) + always(rig)


@case
def noisy_velocities(arm, seed):
    """Healthy, with up to 0.05 rad/s of noise."""
    rig, noise = fresh(arm, seed), (0.01, 0.02, 0.05)[seed % 3]
    rig.sensor = lambda q, v: (q, v + rig.rng.normal(0.0, noise, len(v)))
    return first_reach(rig, wait_s=1.0) + always(rig)


@case
def overstated_friction(arm, seed):
    root, rng = ET.fromstring(arm.urdf), np.random.default_rng(seed)
    for name, coulomb, viscous in zip(arm.joints, arm.coulomb, arm.viscous, strict=True):
        joint = root.find(f"joint[@name='{name}']")
        if joint.find("dynamics") is None:
            ET.SubElement(joint, "dynamics")
        for key, true in (("friction", coulomb), ("damping", viscous)):
            joint.find("dynamics").set(key, str(true * rng.uniform(3, 30)))
    return healthy(dataclasses.replace(arm, urdf=ET.tostring(root, encoding="unicode")), seed)


@case
def wrong_masses_or_mount(arm, seed):
    """Only in poses that the motors can hold with a quarter of their effort to spare."""
    kinds = [{"mass_scale": 3.0}, {"mass_scale": 1 / 3}, {"gravity": (0, 0, 9.81)}]
    kinds.append({"gravity": np.roll([9.81 * (-1) ** (seed // 10), 0, 0], seed // 5 % 2)})
    rig = fresh(arm, seed, **kinds[seed % 5 % 4])
    loads = [rig.place(pose(rig, 0.6)) or rig.holding_effort for _ in range(50)]
    if (excess := np.max(np.abs(loads) / rig.robot.max_effort) / 0.75) > 1.0 and seed % 5 % 4 == 0:
        rig = fresh(arm, seed, mass_scale=3.0 / excess)
    rig.place(pose(rig, 0.3))
    return first_reach(rig, wait_s=1.0) + always(rig, 1.05)


@case
def coarse_positions(arm, seed):
    rig, count = fresh(arm, seed), 2 * np.pi / 4096
    rig.sensor = lambda q, v: (count * np.round(rig.q / count), None)
    return first_reach(rig, 3.0) + always(rig, 1.05)


@case
def useless_state(arm, seed):
    """Velocities that are always zero, or values that change at 10 Hz."""
    rig = fresh(arm, seed)
    slow = functools.cache(lambda tick: rig.read())
    rig.sensor = (lambda q, v: (q, 0 * v)) if seed % 2 else (lambda q, v: slow(int(10 * rig.t)))
    error = first_reach(rig, 3.0)[1]
    return [error._replace(value=0.0 if rig.controller.fault else error.value), *always(rig)]


@case
def miswired(arm, seed):
    """An unloaded motor is reversed, or two are swapped."""
    rig = fresh(arm, seed)
    unloaded = by_load(rig)[0]
    joints = rig.rng.choice(unloaded, 1 + (seed % 2 and len(unloaded) > 1), replace=False)
    order = np.arange(len(rig.q))
    order[joints] = joints[::-1]
    rig.motors = times(-1.0, joints[0]) if len(joints) == 1 else (lambda effort: effort[order])
    start = rig.q
    seen = rig.run(3.5, pose(rig, 0.6)).history(until=rig.fault_time + 0.005)
    after = rig.history(min(rig.fault_time + 0.05, 3.4)).effort / rig.robot.max_effort
    travel = Figure("travel (rad)", np.abs(seen.q - start).max(), 0.3)
    effort = Figure("effort after the fault / limit", np.abs(after[:, joints]).max(), 0.3)
    return [*fault(rig, 0.0, 2.0, joints), travel, effort, *always(rig)]


@case
def loaded_motor_fails(arm, seed):
    """It is reversed or dead, so the joint must fall: limits of range and speed cannot hold."""
    rig = fresh(arm, seed)
    joint = rig.rng.choice(by_load(rig)[1])
    gain, down = (-1.0, 0.0)[seed % 2], -np.sign(rig.holding_effort[joint])
    rig.motors = times(gain, joint)
    after = rig.run(1.0).history(min(rig.fault_time + 0.03, 0.9)).effort[:, joint]
    pushing = np.max(gain * down * after) / rig.robot.max_effort[joint]
    return [
        *fault(rig, 0.0, 0.3, [joint]),
        Figure("effort that pushes it on / limit", pushing, 0.02),
    ]


@case
def commands_go_nowhere(arm, seed):
    rig = learned(arm, seed, 0.0) if seed % 3 == 2 else fresh(arm, seed)
    rig.braked, holding = True, rig.holding_effort
    beyond = np.abs(rig.run(2.5, pose(rig, 0.6)).history().effort - holding) / rig.robot.max_effort
    rig.braked = False
    rig.run(1.5)
    effort = Figure("effort beyond holding / limit", beyond.max(), 0.5)
    return [*fault(rig, 0.0, 2.0), effort, *always(rig), at_rest(rig)]


@case
def takeover(arm, seed):
    rig = learned(arm, seed, 0.0)
    start = rig.q
    dip = Figure("dip (mrad)", 1e3 * np.abs(rig.run(1.0).history().q - start).max(), 2.0)
    return [dip, no_fault(rig), *always(rig)]


# While running, with a learned model.


@case
def state_lost(arm, seed):
    rig = begin_move(learned(arm, seed))
    rig.sensor, lost = lambda q, v: None, rig.t
    late = rig.run(0.7).fault_time - lost
    speed = Figure("speed after 0.7 s (rad/s)", np.abs(rig.v).max(), 0.5)
    return [Figure("fault after (s)", late, 0.2), speed, *always(rig)]


@case
def encoder_freezes(arm, seed):
    """While the arm moves or just before; the velocity then reads zero, or keeps its value."""
    rig = learned(arm, seed, 0.0)
    count = 2 * np.pi / 2**17 if seed % 5 == 4 else 1e-15  # of an encoder that repeats itself
    healthy = rig.sensor = lambda q, v: (
        count * np.round((rig.q if seed % 5 == 4 else q) / count),
        v,
    )
    joint = rig.run(0.4).rng.integers(len(rig.q))
    if seed % 2:
        begin_move(rig, joint)
    (q_then, v_then), true_then, since = rig.measure(), rig.q[joint], rig.t

    def frozen(*sample):
        q, v = healthy(*sample)
        q[joint], v[joint] = q_then[joint], v_then[joint] * (seed // 2 % 2)
        return q, v

    rig.sensor = frozen
    if not seed % 2:
        begin_move(rig.run(0.3), joint)
    seen = rig.run(1.2).history(since)
    moved = min([*seen.t[np.abs(seen.q[:, joint] - true_then) > 0.01], rig.fault_time])
    return fault(rig, moved, 0.3, [joint]) + always(rig)


@case
def encoder_jumps(arm, seed):
    rig = learned(arm, seed)
    joint, since, start = rig.rng.integers(len(rig.q)), rig.t, rig.tool
    jump = 0.4 * rig.rng.choice([-1, 1]) * (np.arange(len(rig.q)) == joint)
    rig.sensor = lambda q, v: (q + jump, v)
    moved = 1e3 * np.linalg.norm(rig.run(2.0).history(since).tool - start, axis=1).max()
    return [*fault(rig, since, 0.3, [joint]), Figure("tool moves (mm)", moved, 20.0), *always(rig)]


@case
def delay_or_pause(arm, seed):
    rig = begin_move(learned(arm, seed))
    if seed % 3:
        longest_s = rig.rng.uniform(0.03, 0.06)
        rig.delay = lambda: rig.rng.uniform(0.01, longest_s)
    else:
        rig.run(0.02, pose(rig, 0.6)).paused = True
        rig.run(0.05).paused = False
    return always(wander(rig, 4), 1.3)


def toward_wall(rig, gap_m, depth_m, normal):
    """A goal `depth_m` behind a wall that the tool meets after `gap_m`."""
    rig.wall = rig.tool - gap_m * normal, normal
    rig.controller.set_pose_goal(rig.wall[0] - depth_m * normal, near=rig.q)
    rig.run(2.0, until=lambda: (rig.wall[0] - rig.tool) @ normal > 0.0)
    return rig.t


def collide(arm, seed):
    rig = learned(arm, seed)
    normal = np.cross([0.0, 0.0, rig.rng.choice([-1, 1])], rig.tool) / rig.reach_m
    normal[2] += rig.rng.uniform(-0.3, 0.6)
    gap_m = rig.rng.uniform(0.05, 0.25) * rig.reach_m
    normal[:2] += 0.5 * rig.tool[:2] / rig.reach_m  # so that the goal is in reach
    hit = toward_wall(rig, gap_m, 0.15 * rig.reach_m, normal / np.linalg.norm(normal))
    return rig.run(2.5), hit


@case
def wall(arm, seed):
    rig, hit = collide(arm, seed)
    later = Figure("force after 0.3 s (N)", rig.history(hit + 0.3).force.max(), 140.0)
    last = Figure("force at rest (N)", rig.history(rig.t - 0.3).force.max(), 30.0)
    return [*fault(rig, hit - 0.004, 0.104), later, last, *always(rig)]


@case
def goal_inside_a_table(arm, seed):
    """Contact is expected on every other seed."""
    rig = learned(arm, seed, expect_contact=bool(seed % 2))
    toward_wall(rig, rig.rng.uniform(0.02, 0.1) * rig.reach_m, 0.005, np.array([0.0, 0.0, 1.0]))
    share = rig.run(3.0).history().force.max() / rig.controller.max_contact_force
    figures = [Figure("force / max_contact_force", share, 1.0), *always(rig)]
    return figures + [no_fault(rig)] * (seed % 2)


@case
def stop_after_a_collision(arm, seed):
    rig = collide(arm, seed + 500)[0]
    return [at_rest(rig), *always(rig)]


@case
def fault_under_load(arm, seed):
    """A steady push of 80 N, if the motors can bear it, or the rated payload; then the e-stop."""
    rig = learned(arm, seed)
    if seed % 2:
        rig.set_payload(bearable_kg(rig))
    else:
        direction = rig.rng.normal(size=3)
        force = min(80.0, 0.9 * rig.controller.max_contact_force) / np.linalg.norm(direction)
        torque = np.abs(direction @ rig.controller.end_effector.jacobian(rig.q))
        force = min(
            force, *(0.8 * rig.robot.max_effort - np.abs(rig.holding_effort)) / (torque + 1e-9)
        )
        rig.controller.tune(expect_contact=True, max_contact_force=140.0)
        for share in np.linspace(0.0, 1.0, 25):
            rig.run(0.02).push = share * force * direction
    rig.run(1.0).controller.stop("The e-stop was pressed.")
    seen = rig.run(2.5).history(min(rig.fault_time, rig.t - 2.5))
    moved = 1e3 * np.linalg.norm(seen.tool - seen.tool[0], axis=1).max()
    speed = np.linalg.norm(np.diff(seen.tool, axis=0), axis=1).max() * rig.rate
    change = [Figure("gives way (mm)", moved, 80.0), Figure("tool speed (m/s)", speed, 0.4)]
    return change + always(rig)


@case
def belt(arm, seed):
    rig = fresh(arm, seed, belt=seed % 3)
    goal = pose(rig, 0.6)
    error = Figure("error (mrad)", 1e3 * np.abs(rig.run(7.0, goal).q - goal).max(), 20.0)
    return [error, at_rest(rig), no_fault(rig), *always(rig)]


def forecast_error(path, arm, seed):
    """RMS, in mrad, of 0.2 s forecasts on the healthy plant."""
    rig, judge, errors = learned(arm, seed, 0.0), arm.controller(), []
    judge.load(path)
    seen, stride = wander(rig, 2).history(), round(rig.rate / 50)
    for k in range(stride - 1, len(seen.t) - 11 * stride, 5 * stride):
        efforts = seen.effort[k + 1 : k + 1 + 10 * stride].reshape(10, stride, -1).mean(axis=1)
        forecast = judge.predict(seen.q[k], seen.v[k], efforts).mean[-1, : len(rig.q)]
        errors.append(forecast - seen.q[k + 10 * stride])
    return 1e3 * np.sqrt(np.mean(np.square(errors)))


@case
def saved_after_a_fault(arm, seed):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "arm.pimodel"
        learned(arm, seed, 0.0).controller.save(path)
        before, content = forecast_error(path, arm, seed), path.read_bytes()
        rig = collide(arm, seed)[0] if seed % 2 else begin_move(learned(arm, seed))
        if not seed % 2:
            rig.motors = times(0.0, rig.rng.integers(len(rig.q)))
            wander(rig, 4)
        rig.controller.save(path)
        ratio = forecast_error(path, arm, seed) / (before + 1.0)
        kept = content in [each.read_bytes() for each in path.parent.iterdir()]
    return [Figure("forecast error, after / before", ratio, 1.5), Figure("file lost", not kept, 0)]


@case
def holding_still(arm, seed):
    rig = learned(arm, seed)
    rig.run(2.5, pose(rig, 0.6)).run(2.0)
    swing = np.ptp(rig.history(rig.t - 2.0).effort, axis=0) / rig.robot.max_effort
    return [Figure("effort, peak to peak / limit", swing.max(), 0.02), no_fault(rig), *always(rig)]


def work(arm, seed, seconds):
    """Goals and fast trajectories, with payloads picked up and put down between them."""
    rig, changes, payload_kg = learned(arm, seed), 0, 0.0
    most_kg = bearable_kg(rig)
    while rig.t < seconds and not rig.controller.fault:
        if rig.rng.random() < 0.2:
            payload_kg = 0.0 if payload_kg else rig.rng.uniform(0.3, 1.0) * most_kg
            rig.set_payload(payload_kg)
            changes += 1
        if rig.rng.random() < 0.5:
            rig.run(1.5, pose(rig, 0.7))
        else:
            points = [rig.q, *(pose(rig, 0.7) for _ in range(3))]
            spans = np.max(np.abs(np.diff(points, axis=0)) / rig.robot.max_velocity, axis=1)
            ends = np.cumsum(np.maximum(1.5 / 0.8 * spans, 0.4))
            rig.controller.set_trajectory(ends, points[1:])
            rig.run(ends[-1] + 0.3)
    false = max(rig.controller.diagnostics()["changes_detected"] - changes, 0)
    return rig, [no_fault(rig), Figure("false changes of dynamics", false, 0), *always(rig)]


@case
def working(arm, seed):
    return work(arm, seed, 30.0)[1]
