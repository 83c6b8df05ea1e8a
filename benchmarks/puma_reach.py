"""The PUMA's pose error after a 3 s reach, a probe included, with joints moved by up to 0.7 rad.

python benchmarks/puma_reach.py
"""

import functools
from typing import Any

from common import SEEDS, header, in_parallel, rig_and_plant, row

import numpy as np
from scipy.spatial.transform import Rotation

import pi_control.gp.fit  # noqa: F401  # loaded once, before the workers fork
from pi_control.sim.episodes import run_trial

NO_ROTORS = {f"joint.joint{j}.rotor_inertia": None for j in range(1, 7)}
ROWS: list[tuple[str, int, dict[str, Any]]] = [
    ("`urdf`", 1, {}),
    ("`urdf`, learning off", 1, {"learning": False}),
    ("`urdf`, 40 ms delay", 2, {"plant": {"command_delay": 0.04}}),
    ("`urdf`, rotor inertias not given", 1, NO_ROTORS),
    ("`inertia`", 1, {"prior": "inertia"}),
    ("`inertia`, learning off", 1, {"prior": "inertia", "learning": False}),
]


def errors(reaches: int, options: dict[str, Any], seed: int) -> tuple[float, float, float]:
    controller = rig_and_plant("puma560", seed, **options)[0]
    plant = rig_and_plant(
        "puma560", seed, **{k: v for k, v in options.items() if k not in NO_ROTORS}
    )[1]
    goal = plant.q + np.random.default_rng(seed).uniform(-0.7, 0.7, 6)
    controller.set_goal(goal)
    for _ in range(reaches):
        plant.reset()
        controller.reset()
        trial = run_trial(controller, plant, goal, 3.0, until_success=False)
    turn = plant.frame.pose(goal)[:3, :3].T @ plant.frame.pose(plant.q)[:3, :3]
    speed = np.max(np.abs(trial.velocities) / plant.robot.max_velocity)
    return 1e3 * trial.distances_m[-1], np.degrees(Rotation.from_matrix(turn).magnitude()), speed


header("prior", "reach", "median (mm)", "worst (mm)", "median (°)", "top speed / limit")
for name, reaches, options in ROWS:
    mm, degrees, speed = np.transpose(
        in_parallel(functools.partial(errors, reaches, options), SEEDS)
    )
    row(name, reaches, np.median(mm), mm.max(), np.median(degrees), speed.max())
