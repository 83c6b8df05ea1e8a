"""`solver: sampling` on the simulated rigs: swing-ups, and detours round a keep-out sphere.

python benchmarks/sampling_robots.py [swing_up|detours]
"""

import functools
import sys
import time
from typing import Any

from common import SEEDS, header, in_parallel, probe, rig_and_plant, row

import numpy as np

import pi_control.gp.fit  # noqa: F401  # loaded once, before the workers fork
from pi_control import Controller
from pi_control.numerics.compiled import Array
from pi_control.sim.episodes import interaction_time_s, learn_task, run_trial

SWING_UPS: list[dict[str, Any]] = [
    {"prior": "urdf"},
    {"prior": "urdf", "learning": False},
    {"prior": "inertia"},
    {"prior": "none"},
]
SCENES, SCENE_S = range(1000, 1060), 6.0


def timed(controller: Controller) -> list[float]:
    """From now on, the list gets the processor time of each step, in ms."""
    step, times = controller.step, []

    def timed_step(*sample: Any) -> Array:
        began = time.thread_time()
        effort = step(*sample)
        times.append(1e3 * (time.thread_time() - began))
        return effort

    controller.step = timed_step
    return times


def swing_up(options: dict[str, Any], seed: int) -> tuple[float, float]:
    controller, plant = rig_and_plant("cartpole", seed, solver="sampling", **options)
    times, goal = timed(controller), np.array(controller.settings.goal)
    return interaction_time_s(list(learn_task(controller, plant, goal, 3))), np.median(times)


def detour(solver: str, seed: int) -> tuple[bool, float, float, bool]:
    """A random reach, with a sphere of 0.1 to 0.35 m near its middle and clear of its ends."""
    rng, (controller, _) = np.random.default_rng(seed), rig_and_plant("puma560", seed)
    while True:
        start = np.append(rng.uniform([-1, 0.3, -2.6], [0, 2, -1.3]), np.zeros(3))
        goal = start + np.append(rng.uniform([0, -1, -1.2], [1.8, 1, 1.2]), np.zeros(3))
        poses = map(controller.end_effector.pose, (start, goal, (start + goal) / 2))
        *ends, middle = (pose[:3, 3] for pose in poses)
        centre, radius = middle + rng.normal(0, 0.07, 3), rng.uniform(0.1, 0.35)
        if np.linalg.norm(ends - centre, axis=1).min() > radius + 0.07:
            break
    options = {"solver": solver, "keep_out": [*centre, radius]}
    controller, plant = rig_and_plant("puma560", seed, {"start": tuple(start)}, **options)
    probe(controller, plant)
    controller.set_goal(goal)
    times, trial = timed(controller), run_trial(controller, plant, goal, SCENE_S)
    places = np.array([plant.frame.pose(q)[:3, 3] for q in trial.positions])
    clearance_mm = 1e3 * (np.linalg.norm(places - centre, axis=1).min() - radius)
    return trial.distances_m[-1] < 0.002, clearance_mm, np.median(times), bool(controller.fault)


chosen = sys.argv[1:] or ["swing_up", "detours"]
if "swing_up" in chosen:
    header("prior", "18 of 20 within (s)", "median (s)", "not in 12 s", "step (ms)")
    for options in SWING_UPS:
        times, steps_ms = np.transpose(in_parallel(functools.partial(swing_up, options), SEEDS))
        name = f"`{options['prior']}`" + ", learning off" * ("learning" in options)
        row(name, np.sort(times)[17], np.median(times), np.isinf(times).sum(), np.median(steps_ms))
if "detours" in chosen:
    header("solver", f"arrived, of {len(SCENES)}", "least clearance (mm)", "faults", "step (ms)")
    for solver in ("forward_backward", "sampling"):
        results = np.transpose(in_parallel(functools.partial(detour, solver), SCENES))
        arrived, clearances_mm, steps_ms, faults = results
        row(solver, int(arrived.sum()), clearances_mm.min(), int(faults.sum()), np.median(steps_ms))
