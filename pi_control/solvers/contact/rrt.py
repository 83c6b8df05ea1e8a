"""Global search through contact: a tree of pushes, joined by travel between contacts."""

import math
import time
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pi_control.dynamics.contact.scene import Scene, Target
from pi_control.errors import InputError, suggest
from pi_control.numerics.arguments import count, number
from pi_control.numerics.compiled import Array
from pi_control.solvers.contact.plan import ContactPlan, judge, tolerances
from pi_control.solvers.contact.travel import travel
from pi_control.solvers.contact.tree import (
    CUT,
    SPENT,
    SUBSTEPS,
    Search,
    Tree,
    add_node,
    grow,
    nearest_node,
)

METRICS = "reachability", "euclidean"
_FIRST_NODES, _MOST_NODES = 4_000, 256_000  # a tree that fills is dropped for a larger one
_GROWTH = 1.3
_ROUNDS = 128  # between looks at the clock
_RIM_PLACES = 256  # for each object


def search_push(
    scene: Scene,
    start: ArrayLike,
    goal: Any,
    *,
    seed: int = 0,
    tolerance: float = 0.005,
    angle_tolerance: float = 0.05,
    timeout: float = 10.0,
    candidates: int = 30,
    clearance: float = 0.015,
    metric: str = "reachability",
) -> ContactPlan:
    """Of the first `candidates` plans, the one with the least `spread`.

    After `timeout` s it is the best so far, or else the nearest miss.
    Between contacts the pusher keeps about `clearance` m from everything.
    """
    q, target = scene.start(start), scene.target(goal)
    tolerance_pair = tolerances(tolerance, angle_tolerance)
    timeout, clearance = number("timeout", timeout, 0, 1e6), number("clearance", clearance, 1e-3, 1)
    candidates = count("candidates", candidates, 1, 10_000)
    rng = np.random.default_rng(count("seed", seed, 0, 2**63 - 1))
    if metric not in METRICS:
        raise InputError(f"`metric` is {metric!r}. {suggest(str(metric), METRICS)}")
    best = judge(scene, q, np.zeros((0, 2)), target, tolerance_pair)
    if best.reached:
        return best
    search = _search(scene, q, target, tolerance_pair, metric == "reachability")
    grower = _Grower(scene, search, q, clearance, _FIRST_NODES)
    grow(scene.model, search, grower.tree, np.zeros((0, len(q) + 1)))  # compiles off the clock
    deadline, nodes, found = time.monotonic() + timeout, _FIRST_NODES, 0
    while True:
        plan = grower.run(rng, deadline)
        best = min(best, plan, key=lambda plan: _rank(plan, tolerance_pair))
        found += plan.reached
        if found == candidates or time.monotonic() >= deadline:
            return best
        nodes = nodes if plan.reached else min(round(_GROWTH * nodes), _MOST_NODES)
        grower = _Grower(scene, search, q, clearance, nodes)


def _rank(plan: ContactPlan, tolerance: tuple[float, float]) -> tuple[bool, float]:
    miss = math.hypot(plan.distance / tolerance[0], plan.angle / tolerance[1])
    return not plan.reached, plan.spread if plan.reached else miss


def _search(
    scene: Scene, q: Array, target: Target, tolerance: tuple[float, float], by_reachability: bool
) -> Search:
    reaches = scene.scales[4::3]
    # Subgoals lie about the start and the goal, and far enough out to get round any obstacle.
    places = [
        *q[2:].reshape(-1, 3)[:, :2],
        *target.state[2:].reshape(-1, 3)[target.scales[2::3] > 0, :2],
    ]
    for shape, pose in scene.obstacles:
        places += list(shape.outline(pose, arc=1.6).view(float).reshape(-1, 2))
    room, region = 2.0 * reaches.max(), np.zeros((2, len(q)))
    low, high = np.clip([np.min(places, 0) - room, np.max(places, 0) + room], *scene.workspace)
    region[:, 2:] = np.tile([[*low, -math.pi], [*high, math.pi]], len(reaches))
    rims = []
    for body, shape in enumerate(scene.objects, start=1):
        ring = shape.outline((0.0, 0.0, 0.0), scene.pusher.radius)
        along = np.abs(ring - np.roll(ring, 1)).cumsum()
        even = np.linspace(0.0, along[-1], _RIM_PLACES, endpoint=False)
        rim = np.interp(even, along, ring, period=along[-1])
        rims.append(np.column_stack([rim, np.full(_RIM_PLACES, body)]))
    max_step = 0.15 * reaches.min()
    # The smoothed objects drift by about this much, which must not hide the goal.
    smoothing = min(0.1 * max_step, 0.25 * tolerance[0]) * math.sqrt(scene.relative_drag)
    options = max_step, smoothing, *tolerance, by_reachability
    return Search(target, region, scene.workspace, np.concatenate(rims), *options)


class _Grower:
    """One tree. Travel is planned only for a branch that is about to be returned."""

    def __init__(self, scene: Scene, search: Search, q: Array, clearance: float, nodes: int):
        self._scene, self._search, self._clearance, n = scene, search, clearance, len(q)
        size, (parents, marks) = np.zeros(1, int), np.empty((2, nodes), int)
        arrays = map(np.empty, [(nodes, 2), (nodes, 3, n), (nodes, 3), (2, n)])
        self.tree = Tree(size, np.empty((nodes, n)), parents, marks, *arrays)
        self.tree.states[0] = q
        add_node(scene.model, search, self.tree, -1)

    def run(self, rng: np.random.Generator, deadline: float) -> ContactPlan:
        """Grow until the goal is reached, the tree is full or the time is up."""
        tree, search = self.tree, self._search
        while time.monotonic() < deadline and tree.size[0] < 0.99 * len(tree.states):
            draws = rng.random((_ROUNDS, tree.states.shape[1] + 1))
            node = grow(self._scene.model, search, tree, draws)
            if node >= 0 and (plan := self._plan(node)) and plan.reached:
                return plan
        plain = search._replace(by_reachability=False)
        while not (plan := self._plan(nearest_node(plain, tree, search.target.state, SPENT))):
            pass
        return plan

    def _plan(self, node: int) -> ContactPlan | None:
        """From the root to `node`. None if the pusher cannot travel so: that branch is then cut."""
        tree, search, legs = self.tree, self._search, [np.zeros((0, 2))]
        shares = np.arange(1, SUBSTEPS + 1)[:, None] / SUBSTEPS
        if node and math.isnan(tree.commands[node, 0]):  # no need to travel after the last push
            node = tree.parents[node]
        while node:
            before, command = tree.states[tree.parents[node]], tree.commands[node]
            if not math.isnan(command[0]):
                legs.append(before[:2] + shares * (command - before[:2]))
            elif (
                way := travel(self._scene, before, tree.states[node, :2], self._clearance)
            ) is None:
                self._cut(node)
                return None
            else:
                legs.append(way)
            node = tree.parents[node]
        tolerance = search.tolerance, search.angle_tolerance
        commands = np.concatenate(legs[::-1])
        return judge(self._scene, tree.states[0], commands, search.target, tolerance)

    def _cut(self, node: int) -> None:
        marks, parents = self.tree.marks, self.tree.parents[: self.tree.size[0]]
        generation = np.array([node])
        while len(generation):
            marks[generation] = CUT
            generation = np.flatnonzero(np.isin(parents, generation))
