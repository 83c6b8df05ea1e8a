"""The contact planners on random goals, and the time of each call that they are built from.

python benchmarks/contact_planning.py
"""

import functools
import math
import time
import timeit
from collections.abc import Callable
from typing import Any

from common import SEEDS, header, row

import numpy as np

from pi_control.dynamics.contact.scene import Scene
from pi_control.dynamics.contact.shapes import box, disc
from pi_control.numerics.compiled import Array
from pi_control.smoothing import smoothed_gradient
from pi_control.solvers.contact.plan import ContactPlan
from pi_control.solvers.contact.rrt import METRICS, search_push
from pi_control.solvers.contact.trajectory import optimise_push

BOX, START = box(0.1, 0.1), [-0.12, 0.0, 0.0, 0.0, 0.0]
OPEN, WALLED = Scene([BOX]), Scene([BOX], [(box(0.04, 0.4), (0.15, 0.0, 0.0))])
PAIR = Scene([BOX, disc(0.04)])


def near(seed: int, middle: list[float], most: list[float]) -> Array:
    return middle + np.random.default_rng(seed).uniform(-1, 1, len(most)) * most


def anywhere(seed: int) -> tuple[Scene, Any, Any]:
    return OPEN, START, near(seed, [0, 0, 0], [0.25, 0.25, math.pi])


def behind_a_wall(seed: int) -> tuple[Scene, Any, Any]:
    return WALLED, START, near(seed, [0.35, 0, 0], [0.05, 0.15, math.pi])


def two_objects(seed: int) -> tuple[Scene, Any, Any]:
    goals = near(seed, [0.2, 0, 0, -0.1, 0], [0.05, 0.15, math.pi, 0.05, 0.15])
    return PAIR, [*START, 0.0, 0.15, 0.0], [goals[:3], goals[3:]]


def ahead(seed: int) -> tuple[Scene, Any, Any]:
    numbers = near(seed, [-0.135, 0, 0.175, 0, 0], [0.045, 0.04, 0.075, 0.08, 0.7])
    return OPEN, [*numbers[:2], 0.0, 0.0, 0.0], numbers[2:]


def report(name: str, task: Callable[[int], Any], planner: Callable[..., ContactPlan]) -> None:
    plans, times_s = [], []
    for seed in SEEDS:
        began = time.perf_counter()
        plans.append(planner(*task(seed)))
        times_s.append(time.perf_counter() - began)
    cells = [(1e3 * p.distance, p.timed()[0][-1], 1e3 * p.spread) for p in plans]
    reached = sum(plan.reached for plan in plans)
    goals = task.__name__.replace("_", " ")
    row(goals, name, reached, np.median(times_s), max(times_s), *np.median(cells, axis=0))


search_push(*anywhere(0), candidates=1), optimise_push(*ahead(0))  # compiles
titles = "median (s)", "slowest (s)", "miss (mm)", "motion (s)", "spread (mm)"
header("goals", "planner", "reached, of 20", *titles)
report("optimiser, exact gradients", ahead, functools.partial(optimise_push, smoothing=0.0))
report("optimiser", ahead, optimise_push)
report("optimiser", anywhere, optimise_push)
for metric in METRICS:
    report(f"RRT, {metric}", anywhere, functools.partial(search_push, metric=metric))
for task in anywhere, behind_a_wall, two_objects:
    for metric in METRICS:
        first = functools.partial(search_push, metric=metric, candidates=1)
        report(f"RRT, {metric}, first plan", task, first)


def time_call(name: str, call: Callable[[], Any], per: int = 1) -> None:
    row(name, f"{1e6 / per * min(timeit.repeat(call, number=1, repeat=10)):,.0f}")


header("call", "time (µs)")
commands = np.outer(np.arange(100), [0.002, 0.0]) + np.array([-0.06, 0.01])
for objects in 1, 8:
    scene = Scene([BOX] * objects)
    q = np.append(commands[0], [(0.105 * k, 0.002 * k, 0.0) for k in range(objects)])
    name = f"{objects} in a row"
    time_call(f"`roll_out`, a step, {name}", functools.partial(scene.roll_out, q, commands), 100)
    time_call(f"`linearise`, {name}", functools.partial(scene.linearise, q, commands[1], 1e-3))
for samples, size in (100, 2), (100_000, 20):
    problem = lambda x: np.abs(x).sum(axis=1), np.zeros(size), 0.1
    options: dict[str, Any] = {"samples": samples, "order": "alpha", "grad": np.sign, "rng": 0}
    call = functools.partial(smoothed_gradient, *problem, **options)
    time_call(f"α-order gradient, {samples:,} samples of {size}", call)
