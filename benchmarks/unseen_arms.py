"""Default settings on arms with no config of their own: the probe, then a 2 s reach.

Each plant has masses off by up to 30%, a payload and friction. A geared one also has rotor
inertias that its URDF lacks. A direct one has none.
With example-robot-data installed, its Panda runs too.

python benchmarks/unseen_arms.py
"""

import contextlib
import dataclasses
import functools
import sys
from pathlib import Path
from typing import Any

from common import SEEDS, header, in_parallel, row

import numpy as np
from rigs import Loop, joint, link, urdf

from pi_control import Controller, InputError
from pi_control.sim.plant import Plant
from pi_control.sim.scenario import Scenario


def random_chain(seed: int) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 8)
    masses, lengths = np.sort(np.exp(rng.uniform(-2, 2, n)))[::-1], rng.uniform(0.1, 0.4, n)
    parts = []
    for i in range(n):
        moment = (masses[i:] + 0.15 * masses.sum() / (n - i)) @ np.cumsum(lengths[i:])
        effort = moment * rng.uniform(20, 35)
        limit = f'<limit lower="-2.5" upper="2.5" effort="{effort}" velocity="3"/>'
        axis = rng.choice(["0 1 0", "0 1 0", "0 0 1", "1 0 0"])
        parent, offset = (f"l{i - 1}", lengths[i - 1]) if i else ("base", 0)
        parts += [
            link(f"l{i}", masses[i], lengths[i]),
            joint(f"j{i}", parent, f"l{i}", axis=axis, x=offset, limit=limit),
        ]
    return {"robot_description": urdf(*parts), "joints": [f"j{i}" for i in range(n)]}


def outcome(
    description: dict[str, Any] | None, drive: str, learning: bool, seed: int
) -> list[float]:
    options = {"gravity_compensated": seed % 3 == 0, "seed": seed, "learning": learning}
    description = description or random_chain(seed)
    controller, geared = (
        Controller.from_config(**description, **options),
        drive == "geared",
    )
    robot, rng = controller.robot, np.random.default_rng([seed, 2])
    n, middle = len(robot.joints), 0.5 * (robot.min_position + robot.max_position)
    model = robot.model.copy()
    model.armature = (geared * robot.max_effort / rng.uniform(100, 400))[np.argsort(robot.order)]
    scenario = Scenario(
        payload_mass=rng.uniform(0, 0.08)
        * sum(inertia.mass for inertia in list(model.inertias)[1:]),
        payload_offset=(0.05, 0.0, 0.05),
        coulomb=tuple(robot.max_effort * rng.uniform(0, 0.05 if geared else 0.01)),
        viscous=tuple(0.01 * robot.max_effort),
        start=tuple(middle + rng.uniform(-0.7, 0.7, n)),
    )
    plant = Plant(
        dataclasses.replace(robot, model=model),
        scenario,
        rng,
        options["gravity_compensated"],
    )
    start, loop = plant.q.copy(), Loop(controller, plant).probe()
    drift, goal = np.abs(loop.positions - start).max(), start + rng.uniform(-0.7, 0.7, n)
    with contextlib.suppress(InputError):  # a refusal counts as a miss
        controller.set_goal(goal)
    speed = np.max(np.abs(loop.run(2.0).velocities) / robot.max_velocity)
    return [drift, 1e3 * np.abs(plant.q - goal).max(), speed, bool(controller.fault)]


ARMS: dict[str, Any] = {"random chains": None}
for path in Path(sys.prefix).glob(
    "lib/*/site-packages/cmeel.prefix/share/*/robots/*/urdf/panda.urdf"
):
    ARMS["Panda"] = {"urdf": path, "joints": [f"panda_joint{j}" for j in range(1, 8)]}
header(
    "arm",
    "drive",
    "learning",
    "drift, worst (rad)",
    "error, median (mrad)",
    "over 20 mrad",
    "top speed / limit",
    "faults",
)
for name, description in reversed(ARMS.items()):
    for drive, learning in (
        ("geared", True),
        ("geared", False),
        ("direct", True),
    ):
        run = functools.partial(outcome, description, drive, learning)
        drift, error, speed, faults = np.transpose(in_parallel(run, SEEDS))
        kind = drive, "on" if learning else "off"
        row(
            name,
            *kind,
            drift.max(),
            np.median(error),
            (error > 20).sum(),
            speed.max(),
            int(faults.sum()),
        )
