"""Growing the contact RRT's tree (Pang, Suh, Yang and Tedrake 2023).

At a node, the smoothed model with the command at the pusher gives the objects' next pose μ and its
derivative B by the command. Angles are scaled to lengths. The distance from the node to a pose is

    (pose - μ)ᵀ (B Bᵀ + γ I)⁻¹ (pose - μ)

which is small along the directions that this contact can push. B has two columns, so Woodbury's
identity gives γ times that as |e|² - |Rᵀe|², with R = B (BᵀB + γ I)^-½ and e = pose - μ.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from pi_control.dynamics.contact.geometry import TOUCH_M, nearest, place, pusher_gap
from pi_control.dynamics.contact.scene import Target
from pi_control.dynamics.contact.step import ContactModel, settle, step
from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.linalg import copy_vector, wrap_angle
from pi_control.numerics.structs import Struct

SUBSTEPS = 4  # of the exact model, in one edge
FRESH, SPENT, CUT = (
    0,
    1,
    2,
)  # a spent node has been pushed toward the goal; a cut one is unreachable
_GOAL_SHARE = 0.3  # of the subgoals
_RESAMPLE_SHARE = 0.5  # of the rounds
_MAX_EDGES = 12  # of one extension
_LEAST_GAIN = 0.15  # share of a full step by which an edge must near the subgoal
_REGULARISER = 0.1  # γ


class Search(NamedTuple):
    target: Target
    region: Array  # (2, n) of the subgoals, low and high
    workspace: Array  # (2, 2)
    rims: Array  # (K, 2) complex: places at which the pusher touches, each with its object's number
    max_step: float
    smoothing: float
    tolerance: float
    angle_tolerance: float
    by_reachability: bool


@dataclass(frozen=True)
class Tree(Struct):
    size: Array  # (1,)
    states: Array  # (N, n)
    parents: Array  # (N,)
    marks: Array  # (N,)
    commands: Array  # (N, 2) the one that led here; NaN after a change of contact
    frames: Array  # (N, 3, n) μ, and the columns of R
    steering: Array  # (N, 3) the Cholesky factor of BᵀB + γ I
    scratch: Array  # (2, n) the subgoal, and a command


@kernel
def _miss(scales: Array, pose: Array, origin: Array, i: int) -> float:
    error = pose[i] - origin[i]
    return scales[i] * (wrap_angle(error) if i % 3 == 1 else error)


@kernel
def _separation(scales: Array, pose: Array, origin: Array) -> float:
    total = 0.0
    for i in range(2, len(pose)):
        total += _miss(scales, pose, origin, i) ** 2
    return math.sqrt(total)


@kernel
def _project(scales: Array, pose: Array, frame: Array) -> tuple[float, float, float]:
    """|e|² and Rᵀe."""
    total = first = second = 0.0
    for i in range(2, len(pose)):
        error = _miss(scales, pose, frame[0], i)
        total += error * error
        first += frame[1, i] * error
        second += frame[2, i] * error
    return total, first, second


@kernel
def add_node(model: ContactModel, search: Search, tree: Tree, parent: int) -> int:
    """Take in the state that stands in the first free row."""
    node, scales = tree.size[0], search.target.scales
    q, frame, slopes = tree.states[node], tree.frames[node], model.inverse
    tree.size[0], tree.parents[node], tree.marks[node] = node + 1, parent, FRESH
    step(model, q, q[:2], search.smoothing, frame[0])
    settle(model, search.smoothing)
    xx, xy, yy = _REGULARISER, 0.0, _REGULARISER
    for i in range(2, len(q)):
        x, y = scales[i] * slopes[i, 0], scales[i] * slopes[i, 1]
        xx, xy, yy = xx + x * x, xy + x * y, yy + y * y
    a, b, c = math.sqrt(xx), xy / math.sqrt(xx), math.sqrt(yy - xy * xy / xx)
    tree.steering[node, 0], tree.steering[node, 1], tree.steering[node, 2] = a, b, c
    for i in range(2, len(q)):
        frame[1, i] = scales[i] * slopes[i, 0] / a
        frame[2, i] = (scales[i] * slopes[i, 1] - b * frame[1, i]) / c
    return node


@kernel
def nearest_node(search: Search, tree: Tree, pose: Array, worst_mark: int) -> int:
    """-1 if none has so good a mark. Of equals, the newest."""
    best, least, scales = -1, math.inf, search.target.scales
    for node in range(tree.size[0]):
        if tree.marks[node] <= worst_mark:
            if search.by_reachability:
                total, first, second = _project(scales, pose, tree.frames[node])
                distance = total - first * first - second * second
            else:
                distance = _separation(scales, pose, tree.states[node])
            if distance <= least:
                best, least = node, distance
    return best


@kernel
def _is_inside(workspace: Array, q: Array) -> bool:
    return workspace[0, 0] <= q[0] <= workspace[1, 0] and workspace[0, 1] <= q[1] <= workspace[1, 1]


@kernel
def _push(model: ContactModel, search: Search, tree: Tree, node: int, pose: Array) -> int:
    """One edge toward `pose`: least squares on the smoothed model, run on the exact one."""
    scales, q, child = search.target.scales, tree.states[node], tree.size[0]
    _, first, second = _project(scales, pose, tree.frames[node])
    y = second / tree.steering[node, 2]
    x = (first - tree.steering[node, 1] * y) / tree.steering[node, 0]
    size = math.sqrt(x * x + y * y)
    share, command, state = (
        min(search.max_step / size, 1.0),
        tree.scratch[1, :2],
        tree.states[child],
    )
    copy_vector(q, state)
    for k in range(1, SUBSTEPS + 1):
        command[0], command[1] = q[0] + share * x * k / SUBSTEPS, q[1] + share * y * k / SUBSTEPS
        step(model, state, command, 0.0, state)
    gain = _separation(scales, pose, q) - _separation(scales, pose, state)
    if not (gain > _LEAST_GAIN * share * size + TOUCH_M and _is_inside(search.workspace, state)):
        return -1
    copy_vector(command, tree.commands[child])
    return add_node(model, search, tree, node)


@kernel
def _resample(model: ContactModel, search: Search, tree: Tree, node: int, draw: float) -> int:
    """The same poses, with the pusher at a random place on an object's rim."""
    geometry, child, rim = model.geometry, tree.size[0], search.rims[int(draw * len(search.rims))]
    state, body = tree.states[child], int(rim[1].real)
    copy_vector(tree.states[node], state)
    place(geometry, state)
    point = geometry.frames[body, 0] + geometry.frames[body, 1] * rim[0]
    distance, normal, _ = nearest(geometry, body, point)
    point += normal * (geometry.radii[0] + geometry.radii[body] + TOUCH_M - distance)
    state[0], state[1] = point.real, point.imag
    if pusher_gap(geometry, point)[0] < 0.0 or not _is_inside(search.workspace, state):
        return -1
    tree.commands[child, 0] = math.nan
    # Travel leaves from the last push, whatever contacts were drawn since.
    drawn = node > 0 and tree.commands[node, 0] != tree.commands[node, 0]
    return add_node(model, search, tree, tree.parents[node] if drawn else node)


@kernel
def _arrives(search: Search, q: Array) -> bool:
    goal, scales = search.target
    for i in range(2, len(q), 3):
        x, y = _miss(scales, goal, q, i), _miss(scales, goal, q, i + 1)
        turn = abs(_miss(scales, goal, q, i + 2))
        if x * x + y * y > search.tolerance**2 or turn > search.angle_tolerance * scales[i + 2]:
            return False
    return True


@kernel
def grow(model: ContactModel, search: Search, tree: Tree, draws: Array) -> int:
    """One round for each row of `draws` (rounds, n + 1), uniform in [0, 1).

    Returns the first new node at the goal; or -1 once the rounds or the tree's rows run out.
    """
    pose, (low, high) = tree.scratch[0], (search.region[0], search.region[1])
    for draw in draws:
        if tree.size[0] + _MAX_EDGES + 1 > len(tree.states):
            break
        at_goal, resamples = draw[0] < _GOAL_SHARE, draw[1] < _RESAMPLE_SHARE
        for i in range(2, len(pose)):
            pose[i] = search.target.state[i] if at_goal else low[i] + draw[i] * (high[i] - low[i])
        node = nearest_node(search, tree, pose, FRESH if at_goal and not resamples else SPENT)
        if resamples and node >= 0:
            node = _resample(model, search, tree, node, draw[-1])
        for _ in range(_MAX_EDGES):
            if node < 0:
                break
            if at_goal:
                tree.marks[node] = SPENT
            node = _push(model, search, tree, node, pose)
            if node >= 0 and _arrives(search, tree.states[node]):
                return node
    return -1
