"""A round pusher, rigid objects and fixed obstacles on a table, as the user describes them."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pi_control.dynamics.contact import step as contact_step
from pi_control.dynamics.contact.geometry import Geometry, find_contacts
from pi_control.dynamics.contact.shapes import LENGTHS_M, Shape, cores_cross, disc
from pi_control.errors import InputError
from pi_control.numerics.arguments import finite_array, number
from pi_control.numerics.compiled import Array, zeros

MAX_OBJECTS, MAX_OBSTACLES = 8, 32
_MAX_OVERLAP_M = 0.002  # that a measured pose may have


class Linearisation(NamedTuple):
    state: Array  # (n,) the next q
    by_state: Array  # (n, n)
    by_command: Array  # (n, 2)


class Target(NamedTuple):
    """A goal as the planners see it. The error is scales · (q - state), with angles wrapped."""

    state: Array  # (n,)
    scales: Array  # (n,) 1 for a length, the object's reach for an angle, 0 where it is free


class Scene:
    """A state q is the pusher's (x, y), then each object's (x, y, angle), in m and rad.

    It holds its own scratch, so each thread needs its own scene.
    """

    def __init__(
        self,
        objects: Sequence[Shape],
        obstacles: Sequence[tuple[Shape, ArrayLike]] = (),
        *,
        pusher_radius: float = 0.01,
        friction: float = 0.3,
        stiffness: float = 1000.0,
        drag: float = 100.0,
        workspace: ArrayLike | None = None,
    ) -> None:
        """Each obstacle is a shape and its pose. `friction` is μ between any two bodies.

        `stiffness` draws the pusher to its command, and `drag` resists an object's move in one
        step; both N/m. Plans keep the pusher's centre in `workspace`: (x, y) low, then high.
        """
        self.objects, self.obstacles = _bodies(objects, obstacles)
        self.pusher = disc(number("pusher_radius", pusher_radius, *LENGTHS_M))
        self.friction = number("friction", friction, 0.0, 2.0)
        stiffness = number("stiffness", stiffness, 1e-3, 1e9)
        self.relative_drag = number("drag", drag, 1e-3 * stiffness, stiffness) / stiffness
        self.workspace = np.array([[-math.inf] * 2, [math.inf] * 2])
        if workspace is not None:
            self.workspace = finite_array("`workspace`", workspace, "two rows of (x, y)", (2, 2))
            if not (self.workspace[0] < self.workspace[1]).all():
                raise InputError("`workspace` must give its low (x, y) first, then its high.")
        self.size = 2 + 3 * len(self.objects)
        self.shapes = [self.pusher, *self.objects, *(shape for shape, _ in self.obstacles)]
        self.scales = np.array([1.0, 1.0, *(s for o in self.objects for s in (1.0, 1.0, o.reach))])
        drags = [d for shape in self.objects for d in (1.0, 1.0, shape.friction_radius**2)]
        resistance = np.append([1.0, 1.0], self.relative_drag * np.array(drags))
        self.model = contact_step.contact_model(self._geometry(), resistance)

    def step(self, q: ArrayLike, command: ArrayLike, smoothing: float = 0.0) -> Array:
        """The state after the pusher is sent to `command`. `smoothing` is the barrier's ℓ, m."""
        command = finite_array("The command", command, "(x, y)", (2,))
        return self.roll_out(q, command[None], smoothing)[1]

    def roll_out(self, q: ArrayLike, commands: ArrayLike, smoothing: float = 0.0) -> Array:
        """(H + 1, n): q, and the state after each row of `commands`."""
        commands = finite_array("The commands", commands, "rows of (x, y)", (-1, 2))
        states = np.empty((len(commands) + 1, self.size))
        states[0] = self._state("The state", q)
        smoothing = number("smoothing", smoothing, 0.0, LENGTHS_M[1])
        contact_step.roll_out(self.model, commands, smoothing, states)
        if not np.isfinite(states).all():
            raise InputError(
                "A step has no solution. Move the bodies apart, or take smaller steps."
            )
        return states

    def linearise(self, q: ArrayLike, command: ArrayLike, smoothing: float = 0.0) -> Linearisation:
        """`step`, with its derivatives."""
        state, jacobian = self.step(q, command, smoothing), np.empty((self.size, self.size + 2))
        contact_step.differentiate(self.model, float(smoothing), jacobian)
        return Linearisation(state, jacobian[:, :-2], jacobian[:, -2:])

    def poses(self, q: Array) -> Array:
        """(B, 3), for each of `shapes`."""
        fixed = [pose for _, pose in self.obstacles]
        return np.concatenate([q[:2], [0.0], q[2:], *fixed]).reshape(-1, 3)

    def start(self, q: ArrayLike) -> Array:
        """q, checked as the start of a plan."""
        state = self._state("The start", q)
        if (state[:2] < self.workspace[0]).any() or (state[:2] > self.workspace[1]).any():
            raise InputError(f"The pusher starts at {state[:2]}. Put it inside the `workspace`.")
        self._refuse_overlap("At the start", state, range(len(self.shapes)))
        return state

    def target(self, goal: Any) -> Target:
        """From (x, y, angle), (x, y) or None for each object. One object needs no outer list."""
        count = len(self.objects)
        rows = list(goal) if np.iterable(goal) else []
        rows = [goal] if count == 1 and len(rows) != 1 else rows
        if len(rows) != count or all(row is None for row in rows):
            raise InputError(
                f"The goal needs an entry for each of {count} objects: (x, y, angle), (x, y), "
                "or None for one that may end anywhere. Not all may be None."
            )
        state, scales = np.zeros((2, self.size))
        settled = list(range(1 + count, len(self.shapes)))
        for i, row in enumerate(rows):
            if row is not None:
                pose = finite_array("A goal", row, "(x, y, angle) or (x, y)", (3,), (2,))
                given = slice(2 + 3 * i, 2 + 3 * i + len(pose))
                state[given], scales[given] = pose, self.scales[given]
                settled += [1 + i] * (len(pose) == 3 or len(self.objects[i].corners) == 1)
        self._refuse_overlap("At the goal", state, settled)
        return Target(state, scales)

    def _state(self, subject: str, q: ArrayLike) -> Array:
        form = f"{self.size} numbers: the pusher's (x, y), then each object's (x, y, angle)"
        return finite_array(subject, q, form, (self.size,))

    def _refuse_overlap(self, subject: str, q: Array, bodies: Sequence[int]) -> None:
        geometry, count = self.model.geometry, len(self.objects)
        find_contacts(geometry, q)
        pairs = geometry.pairs[:, [0, 2]]
        placed = np.repeat(geometry.frames, np.diff(geometry.first_corner), axis=0)
        cores = np.split(placed[:, 0] + placed[:, 1] * geometry.corners, geometry.first_corner[1:])
        for a, b in itertools.combinations(sorted(bodies), 2):
            gaps = geometry.gaps[np.isin(pairs, (a, b)).all(axis=1)]
            if len(gaps) and (gaps.min() < -_MAX_OVERLAP_M or cores_cross(cores[a], cores[b])):
                names = ["the pusher", *(f"object {i}" for i in range(count))]
                names += [f"obstacle {i}" for i in range(len(self.obstacles))]
                raise InputError(f"{subject}, {names[a]} overlaps {names[b]}. Move them apart.")

    def _geometry(self) -> Geometry:
        shapes, moving = self.shapes, 1 + len(self.objects)
        counts = [len(shape.corners) for shape in shapes]
        first = np.cumsum([0, *counts])
        columns = np.full((len(shapes), 3), -1)
        columns[0, :2], columns[1:moving] = (0, 1), np.arange(2, self.size).reshape(-1, 3)
        # A disc's centre finds all that it can touch. Two polygons need the corners of both.
        pairs = np.array(
            [
                (a, corner, b)
                for a, b in itertools.permutations(range(len(shapes)), 2)
                if min(a, b) < moving and (counts[b] > 1 or (counts[a] == 1 and a < b))
                for corner in range(first[a], first[a + 1])
            ]
        )
        poses, contacts = self.poses(np.zeros(self.size)), len(pairs)
        return Geometry(
            np.concatenate([shape.corners for shape in shapes]),
            first,
            np.array([shape.radius for shape in shapes]),
            columns,
            pairs,
            np.full(contacts, self.friction),
            np.column_stack([poses[:, 0] + 1j * poses[:, 1], np.exp(1j * poses[:, 2])]),
            np.zeros(contacts),
            np.repeat(columns[pairs[:, [0, 2]]].reshape(-1, 6), 2, axis=0),
            *zeros((2 * contacts, 6), (contacts, 6), (2 * contacts, 6, 6)),
        )


def _bodies(objects: Any, obstacles: Any) -> tuple[list[Shape], list[tuple[Shape, Array]]]:
    try:
        moving, fixed = list(objects), [(shape, pose) for shape, pose in obstacles]
        shaped = all(isinstance(shape, Shape) for shape in moving + [pair[0] for pair in fixed])
    except (TypeError, ValueError):
        shaped = False
    if not shaped:
        raise InputError(
            "A scene takes a list of shapes, and a list of (shape, pose) for its obstacles. "
            "Make shapes with `box`, `disc` or `polygon`."
        )
    if len(moving) > MAX_OBJECTS or len(fixed) > MAX_OBSTACLES or not (moving or fixed):
        raise InputError(
            f"A scene needs a body, and takes up to {MAX_OBJECTS} objects and "
            f"{MAX_OBSTACLES} obstacles."
        )
    return moving, [
        (shape, finite_array("An obstacle's pose", pose, "(x, y, angle)", (3,)))
        for shape, pose in fixed
    ]
