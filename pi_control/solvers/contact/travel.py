"""The pusher's way from one contact to the next: back off, go round everything, and come in."""

import math

import numpy as np
from scipy.sparse.csgraph import dijkstra

from pi_control.dynamics.contact.geometry import TOUCH_M, Geometry, length, place, pusher_gap
from pi_control.dynamics.contact.scene import Scene
from pi_control.numerics.compiled import Array, kernel

_ARC = 0.8  # rad: the sharpest bend round a corner


def travel(scene: Scene, q: Array, end: Array, clearance: float) -> Array | None:
    """Commands (K, 2) from q's pusher to `end` that move nothing else; None if there is no way.

    It is the shortest way among the corners of outlines at `clearance`, m.
    """
    geometry, (low, high) = scene.model.geometry, scene.workspace
    margin = scene.pusher.radius + clearance
    bodies = zip(scene.shapes[1:], scene.poses(q)[1:], strict=True)
    rings = [shape.outline(pose, margin, _ARC) for shape, pose in bodies]
    corners = np.concatenate(rings)
    sides = np.concatenate(
        [np.column_stack([np.roll(ring, k) - ring for k in (1, -1)]) for ring in rings]
    )
    inside = (low[0] <= corners.real) & (corners.real <= high[0])
    inside &= (low[1] <= corners.imag) & (corners.imag <= high[1])
    points = np.concatenate([[complex(*q[:2]), complex(*end), 0.0, 0.0], corners[inside]])
    lengths = np.zeros((len(points), len(points)))
    _connect(geometry, q, scene.workspace, clearance, points, sides[inside], lengths)
    distances, previous = dijkstra(lengths, directed=False, indices=1, return_predecessors=True)
    if distances[0] == math.inf:
        return None
    # The model's friction acts across a gap under μ times the step, so the steps are shorter.
    spacing, here, legs = 0.5 * clearance / max(scene.friction, 1.0), 0, []
    while here != 1:
        first, last, here = points[here], points[previous[here]], previous[here]
        parts = math.ceil(abs(last - first) / spacing)
        legs.append(first + (last - first) * np.arange(1, parts + 1) / max(parts, 1))
    return np.concatenate(legs).view(float).reshape(-1, 2)


@kernel
def _is_clear(geometry: Geometry, first: complex, last: complex, needed: float) -> bool:
    """March along the line, each time by as much as the gap to spare proves free."""
    total, gone = length(last - first), 0.0
    while True:
        point = first + (last - first) * (gone / total if gone < total else 1.0)
        spare = pusher_gap(geometry, point)[0] - needed
        if spare < 0.0 or gone >= total:
            return spare >= 0.0
        gone += max(spare, 0.05 * needed, TOUCH_M)


@kernel
def _grazes(line: complex, sides: Array) -> bool:
    """Whether a corner's two sides lie to one hand. A shortest way meets corners only so."""
    return (line.conjugate() * sides[0]).imag * (line.conjugate() * sides[1]).imag > -1e-16


@kernel
def _connect(
    geometry: Geometry,
    q: Array,
    workspace: Array,
    clearance: float,
    points: Array,
    sides: Array,
    lengths: Array,
) -> None:
    """Put points 2 and 3 at `clearance` behind the ends, 0 and 1; and measure each clear line."""
    place(geometry, q)
    for i in range(2):
        gap, away = pusher_gap(geometry, points[i])
        back = points[i + 2] = points[i] + away * max(clearance - gap, 0.0)
        inside = workspace[0, 0] <= back.real <= workspace[1, 0]
        inside = inside and workspace[0, 1] <= back.imag <= workspace[1, 1]
        if inside and _is_clear(geometry, points[i], back, min(gap, 0.0) - TOUCH_M):
            lengths[i, i + 2] = length(back - points[i]) + TOUCH_M
    for i in range(2, len(points)):
        for j in range(i + 1, len(points)):
            line = points[j] - points[i]
            if i >= 4 and not (_grazes(line, sides[i - 4]) and _grazes(line, sides[j - 4])):
                continue
            if _is_clear(geometry, points[i], points[j], 0.9 * clearance):
                lengths[i, j] = length(line) + TOUCH_M
