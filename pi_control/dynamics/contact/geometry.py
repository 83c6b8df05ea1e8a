"""Gaps and friction cones between bodies in the plane, and their derivatives.

A contact is a corner of one body, a, against the whole of another, b. With the normal n and the
tangent t, a move δ of the six coordinates of a and b must keep both of its rows:

    gap + (n ± μ t) · (the move of a's surface past b's) ≥ 0

Points and directions are complex numbers, so i turns them left by a right angle.
"""

import math
from dataclasses import dataclass

from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.structs import Struct

TOUCH_M = 1e-4  # a gap that counts as none


@dataclass(frozen=True)
class Geometry(Struct):
    """B bodies: the pusher, the objects, then the obstacles. And C contacts."""

    corners: Array  # (V,) complex, body after body, each in its own frame
    first_corner: Array  # (B + 1,)
    radii: Array  # (B,)
    columns: Array  # (B, 3) the entries of q that are its x, y and angle; -1 where it has none
    pairs: Array  # (C, 3) a, its corner, b
    frictions: Array  # (C,)
    frames: Array  # (B, 2) complex: its origin, and its x axis

    gaps: Array  # (C,)
    row_columns: Array  # (2C, 6) the columns of a and b
    rows: Array  # (2C, 6)
    gap_slopes: Array  # (C, 6)
    row_slopes: Array  # (2C, 6, 6) by coordinate, then by entry


@kernel
def _along(a: complex, b: complex) -> float:
    return a.real * b.real + a.imag * b.imag


@kernel
def _cross(a: complex, b: complex) -> float:
    return a.real * b.imag - a.imag * b.real


@kernel
def length(a: complex) -> float:
    return math.sqrt(_along(a, a))


@kernel
def place(geometry: Geometry, q: Array) -> None:
    for body in range(len(geometry.radii)):
        x, angle = geometry.columns[body, 0], geometry.columns[body, 2]
        if x >= 0:
            geometry.frames[body, 0] = complex(q[x], q[x + 1])
        if angle >= 0:
            geometry.frames[body, 1] = complex(math.cos(q[angle]), math.sin(q[angle]))


@kernel
def nearest(geometry: Geometry, body: int, point: complex) -> tuple[float, complex, bool]:
    """The signed distance from a body's polygon, the normal, and whether a corner is nearest."""
    first, end = geometry.first_corner[body], geometry.first_corner[body + 1]
    axis, corners = geometry.frames[body, 1], geometry.corners
    local = (point - geometry.frames[body, 0]) * axis.conjugate()
    height, normal, closest = -math.inf, 1.0 + 0j, local - corners[first]
    for i in range(first, end if end > first + 1 else first):
        side, offset = corners[i + 1 if i + 1 < end else first] - corners[i], local - corners[i]
        size = length(side)
        above, share = _cross(offset, side) / size, _along(offset, side) / (size * size)
        if above > 0.0 and 0.0 <= share <= 1.0:
            return above, axis * side * complex(0.0, -1.0 / size), False
        if above > height:
            height, normal = above, side * complex(0.0, -1.0 / size)
        if _along(offset, offset) < _along(closest, closest):
            closest = offset
    if -math.inf < height <= 0.0:
        return height, axis * normal, False
    distance = length(closest)
    return distance, axis * (closest * (1.0 / distance) if distance > 0.0 else normal), True


@kernel
def pusher_gap(geometry: Geometry, point: complex) -> tuple[float, complex]:
    """After `place`: the least gap that the pusher would have at `point`, and its normal."""
    least, away = math.inf, 0j
    for body in range(1, len(geometry.radii)):
        distance, normal, _ = nearest(geometry, body, point)
        gap = distance - geometry.radii[0] - geometry.radii[body]
        if gap < least:
            least, away = gap, normal
    return least, away


@kernel
def _meet(geometry: Geometry, c: int) -> tuple[complex, complex, complex, float, bool]:
    """The levers from a's origin and b's to their surfaces; then as `nearest`."""
    a, corner, b = geometry.pairs[c, 0], geometry.pairs[c, 1], geometry.pairs[c, 2]
    frames, radii = geometry.frames, geometry.radii
    point = frames[a, 0] + frames[a, 1] * geometry.corners[corner]
    distance, normal, at_corner = nearest(geometry, b, point)
    lever_a = point - frames[a, 0] - radii[a] * normal
    lever_b = point - frames[b, 0] - (distance - radii[b]) * normal
    return lever_a, lever_b, normal, distance, at_corner


@kernel
def find_contacts(geometry: Geometry, q: Array) -> None:
    """Fill the gaps and rows at q."""
    place(geometry, q)
    for c in range(len(geometry.gaps)):
        lever_a, lever_b, normal, distance, _ = _meet(geometry, c)
        a, b = geometry.pairs[c, 0], geometry.pairs[c, 2]
        geometry.gaps[c] = distance - geometry.radii[a] - geometry.radii[b]
        for side in range(2):
            edge = normal * complex(1.0, (2 * side - 1) * geometry.frictions[c])
            row = geometry.rows[2 * c + side]
            _fill_row(edge, _cross(lever_a, edge), _cross(lever_b, edge), row)


@kernel
def find_slopes(geometry: Geometry) -> None:
    """After `find_contacts`: the derivatives of its results by each contact's six coordinates."""
    for c in range(len(geometry.gaps)):
        lever_a, lever_b, normal, distance, at_corner = _meet(geometry, c)
        radius_a = geometry.radii[geometry.pairs[c, 0]]
        radius_b = geometry.radii[geometry.pairs[c, 2]]
        for k in range(6):
            # How coordinate k moves the corner: from a's origin, from b's, and past b.
            shift = (1.0 + 0j if k % 3 == 0 else 1j) * (1.0 if k < 3 else -1.0)
            moved_a = 1j * (lever_a + radius_a * normal) if k == 2 else 0j
            moved_b = moved_a if k % 3 == 2 else shift
            past = -1j * (lever_b - radius_b * normal) if k == 5 else moved_b
            opening = geometry.gap_slopes[c, k] = _along(normal, past)
            turn = _cross(normal, past) / max(distance, 1e-12) if at_corner else 1.0 * (k == 5)
            moved_a -= radius_a * turn * 1j * normal
            moved_b -= complex(opening, (distance - radius_b) * turn) * normal
            for side in range(2):
                edge = normal * complex(1.0, (2 * side - 1) * geometry.frictions[c])
                turned = 1j * turn * edge
                torque_a = _cross(moved_a, edge) + _cross(lever_a, turned)
                torque_b = _cross(moved_b, edge) + _cross(lever_b, turned)
                _fill_row(turned, torque_a, torque_b, geometry.row_slopes[2 * c + side, k])


@kernel
def _fill_row(force: complex, torque_a: float, torque_b: float, row: Array) -> None:
    row[0], row[1], row[2] = force.real, force.imag, torque_a
    row[3], row[4], row[5] = -force.real, -force.imag, -torque_b
