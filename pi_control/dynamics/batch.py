"""The learned model's mean for K samples at once, by the kernels of `transition.py`.

The midpoint takes the last step's acceleration as its guess. Where friction changes within a step,
the correction uses the mass matrix of the start.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pi_control.dynamics.basis import FRICTION_SPEED
from pi_control.dynamics.belief import integrate
from pi_control.dynamics.model import LearnedModel
from pi_control.dynamics.rollout import DISTURBANCE_LIFETIME_S, EffortLimits, Start, effort_bounds
from pi_control.dynamics.transition import Transition, add_torque, apply_friction, begin
from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.linalg import clip, copy_vector, dot, split


class Batch(NamedTuple):
    """K paths, whose first knots are given."""

    states: Array  # (K, H + 1, s)
    accelerations: Array  # (K, H, n)
    inverse_mass: Array  # (n, n) at the start
    table: Array  # (3, K or more, n) for Pinocchio: q, v, and the torque, which becomes a


def begin_batch(model: LearnedModel, states: Array, accelerations: Array) -> Batch:
    table, inverse_mass = model.forward_dynamics.prepare(len(states)), np.eye(model.n)
    if model.prior.basis.knows_inertia:
        inverse_mass = np.linalg.inv(model.mass_matrix(states[0, 0, model.layout.q]))
    return Batch(states, accelerations, inverse_mass, table)


@kernel
def advance_batch(
    step: Transition,
    batch: Batch,
    start: Start,
    limits: EffortLimits,
    first: int,
    efforts: Array,
    dt: float,
) -> Iterator[int]:
    """From knot `first` on, under `efforts` (knots, m, K). Yields for Pinocchio at each knot."""
    for k in range(first, first + len(efforts)):
        for j in range(len(start.disturbance)):
            step.disturbance[j] = math.exp(-k * dt / DISTURBANCE_LIFETIME_S) * start.disturbance[j]
        _begin(step, batch, k, limits, efforts[k - first], dt)
        yield k
        _end(step, batch, k, dt)


@kernel
def _guess_friction(step: Transition, v: Array, friction: Array) -> None:
    coulomb = step.weights[len(step.basis.rigid_columns) :]
    for j in range(len(v)):
        friction[j] = coulomb[j] * clip(v[j] / FRICTION_SPEED, -1.0, 1.0)


@kernel
def _begin(
    step: Transition, batch: Batch, k: int, limits: EffortLimits, efforts: Array, dt: float
) -> None:
    """Fill the table with each midpoint, and the torque that is left to accelerate the body."""
    paths, accelerations, _, table = batch
    n, body, torque = len(step.acceleration), step.body, step.by_joint[0]
    _, v, u = split(step.point, n)
    for s in range(len(paths)):
        copy_vector(paths[s, k], step.point)
        for i in range(len(u)):
            low, high = effort_bounds(limits, i, u[i])
            u[i] = clip(efforts[i, s], low, high)
        copy_vector(step.point, paths[s, k + 1])
        for j in range(n):
            step.acceleration[j] = accelerations[s, k - 1, j] if k else 0.0
        begin(step, dt)
        _guess_friction(step, v, torque)
        add_torque(step, None, torque)
        for j in range(n):
            table[0, s, j], table[1, s, j] = body.q[j], body.v[j]
            table[2, s, body.order[j]] = -torque[j]


@kernel
def _end(step: Transition, batch: Batch, k: int, dt: float) -> None:
    """Take the body's accelerations, move friction to the end of the step, and integrate."""
    paths, accelerations, inverse_mass, table = batch
    n, rigid, friction = len(step.acceleration), len(step.basis.rigid_columns), step.by_joint[1]
    for s in range(len(paths)):
        v, a = split(paths[s, k], n)[1], accelerations[s, k]
        _guess_friction(step, v, friction)
        for j in range(n):
            a[j] = table[2, s, step.body.order[j]] + dot(inverse_mass[j], friction, n)
        apply_friction(step.weights[rigid:], v, dt, inverse_mass, a, friction, step.by_joint[2])
        integrate(paths[s, k + 1], a, dt)
