"""Convex shapes in the plane. A point is a complex number, x + iy, in metres."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pi_control.errors import InputError
from pi_control.numerics.arguments import finite_array, number
from pi_control.numerics.compiled import Array

MAX_CORNERS = 32
LENGTHS_M = 1e-4, 100.0
_ROUNDING = 0.02  # of a shape's width. Where two sharp corners meet, there is no normal.


@dataclass(frozen=True, eq=False)
class Shape:
    """All that lies within `radius` of a convex polygon, or of one point."""

    corners: Array  # (V,) anticlockwise, about the point that a pose places
    radius: float
    friction_radius: float  # the table's greatest torque on it, over its greatest force

    @property
    def reach(self) -> float:
        """From its origin to its farthest point."""
        return float(np.abs(self.corners).max()) + self.radius

    def outline(self, pose: ArrayLike, margin: float = 0.0, arc: float = 0.1) -> Array:
        """The corners of a polygon that encloses it by `margin`, turning by `arc` rad at most."""
        x, y, angle = np.asarray(pose, dtype=float)
        return x + 1j * y + np.exp(1j * angle) * _outline(self.corners, self.radius + margin, arc)


def disc(radius: float, friction_radius: float | None = None) -> Shape:
    return _shape(np.zeros(1, complex), number("radius", radius, *LENGTHS_M), friction_radius)


def box(length: float, width: float, friction_radius: float | None = None) -> Shape:
    """`length` along its x, and `width` along its y."""
    half = 0.5 * np.array(
        [number("length", length, *LENGTHS_M), number("width", width, *LENGTHS_M)]
    )
    return polygon(half * [[1, 1], [-1, 1], [-1, -1], [1, -1]], friction_radius)


def polygon(corners: ArrayLike, friction_radius: float | None = None) -> Shape:
    """From rows of (x, y) about its centre of mass, in order, either way round."""
    points = finite_array("`corners`", corners, "rows of (x, y)", (-1, 2)) @ [1.0, 1j]
    points = points[points != np.roll(points, -1)]  # a closed ring repeats its first corner
    if not 3 <= len(points) <= MAX_CORNERS:
        raise InputError(f"A polygon needs from 3 to {MAX_CORNERS} corners, not {len(points)}.")
    if _cross(points, np.roll(points, -1)).sum() < 0.0:
        points = points[::-1]
    normals = _normals(points)
    depths = (normals.conj()[:, None] * (points[:, None] - points)).real  # by side and corner
    offsets = (normals.conj() * points).real
    if depths.min() < -1e-9 or offsets.min() < 0.5 * LENGTHS_M[0]:
        raise InputError(
            "A polygon must be convex, with its corners in order and (0, 0) inside it. "
            "Give the corners from its centre of mass."
        )
    radius, before = 2.0 * _ROUNDING * offsets.min(), np.roll(normals, 1)
    inner = points - radius * (normals + before) / (1.0 + (normals * before.conj()).real)
    if (_normals(inner) * normals.conj()).real.min() < 0.0:
        raise InputError(f"A polygon has a side under about {radius:.2g} m. Leave that side out.")
    return _shape(inner, radius, friction_radius)


def cores_cross(a: Array, b: Array) -> bool:
    """Whether two polygons overlap, given their corners: then no side of either parts them."""
    if min(len(a), len(b)) < 3:
        return False
    return not any(
        (_normals(own).conj()[:, None] * (other - own[:, None])).real.min(axis=1).max() > 0.0
        for own, other in ((a, b), (b, a))
    )


def _shape(corners: Array, radius: float, friction_radius: float | None) -> Shape:
    if friction_radius is None:
        # Under even pressure it is the mean of |r| over the area, taken along the outline.
        ends = _outline(corners, radius, 0.02)
        sides = np.roll(ends, -1) - ends
        distances = np.abs(ends + np.linspace(0.005, 0.995, 100)[:, None] * sides).mean(axis=0)
        friction_radius = 2.0 / 3.0 * np.average(distances, weights=_cross(ends, sides))
    else:
        friction_radius = number("friction_radius", friction_radius, *LENGTHS_M)
    return Shape(corners, float(radius), float(friction_radius))


def _cross(a: Array, b: Array) -> Array:
    return (a.conj() * b).imag


def _normals(corners: Array) -> Array:
    """Outward, of the side that follows each corner."""
    sides = np.roll(corners, -1) - corners
    return -1j * sides / np.abs(sides)


def _outline(corners: Array, radius: float, arc: float) -> Array:
    firsts, turns = np.ones(1), np.array([math.tau])
    if len(corners) > 1:
        normals = _normals(corners)
        firsts = np.roll(normals, 1)
        turns = np.angle(normals / firsts)
    pieces = []
    for corner, first, turn in zip(corners, firsts, turns, strict=True):
        parts = max(math.ceil(turn / arc - 1e-9), 1)
        directions = first * np.exp(1j * turn * (np.arange(parts) + 0.5) / parts)
        pieces.append(corner + radius / math.cos(0.5 * turn / parts) * directions)
    return np.concatenate(pieces)
