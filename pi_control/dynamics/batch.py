"""The learned model's mean for K samples at once: `transition.py` without derivatives or spread.

The midpoint takes the last step's acceleration as its guess. Where friction changes within a step,
the correction uses the mass matrix of the start.
"""

import math
from typing import NamedTuple

import numpy as np

from pi_control.dynamics.basis import FRICTION_SPEED
from pi_control.dynamics.model import LearnedModel
from pi_control.dynamics.rollout import OFFSET_LIFETIME_S, EffortLimits, Start, effort_bounds
from pi_control.dynamics.transition import Transition
from pi_control.numerics.compiled import Array, kernel, zeros
from pi_control.numerics.linalg import clip, exponentiate
from pi_control.numerics.trigonometry import cos, sin
from pi_control.robot.batch import ForwardDynamics


class _Work(NamedTuple):
    states: Array  # (2n, K) q and v
    efforts: Array  # (m, K) of the last step
    accelerations: Array  # (n, K) of the last step
    atoms: Array  # (atoms, K) at the midpoint
    torques: Array  # (n, K) what is left to accelerate the body
    row: Array  # (K,) scratch
    table: Array  # (4, K, n) for Pinocchio
    compliance: Array  # (n, n)
    offset: Array  # (n,)


class Batch:
    """Moves `states` (2n, K) in place. Of `start`, it takes the effort before and the offset."""

    def __init__(
        self, model: LearnedModel, states: Array, start: Start, limits: EffortLimits, dt: float
    ) -> None:
        n, samples, basis = model.n, states.shape[1], model.prior.basis
        self._model, self._limits, self._dt = model, limits, dt
        self._body = ForwardDynamics(model.body) if basis.knows_inertia else None
        mass = model.mass_matrix(states[:n, 0]) if basis.knows_inertia else np.eye(n)
        rows = model.m, n, len(basis.variables), n
        scratch = zeros(*((count, samples) for count in rows), samples, (4, samples, n))
        self._work = _Work._make([states, *scratch, np.linalg.inv(mass), start.offset.copy()])
        self.efforts, self.accelerations = self._work.efforts, self._work.accelerations
        self.efforts[:] = start.state[2 * n :, None]

    def advance(self, efforts: Array) -> None:
        """One step under `efforts` (m, K), as far as the limits allow them."""
        step = self._model.step
        _begin(step, self._work, self._limits, efforts, self._dt)
        if self._body:
            self._body.solve(self._work.table)
        _end(step, self._work, self._dt)


@kernel
def _begin(step: Transition, work: _Work, limits: EffortLimits, efforts: Array, dt: float) -> None:
    """Fill the table with the midpoint and its torque."""
    basis, atoms, torques = step.basis, work.atoms, work.torques
    (n, samples), m = torques.shape, len(efforts)
    for j in range(n):
        q, v, a = work.states[j], work.states[n + j], work.accelerations[j]
        coulomb, offset = step.weights[len(basis.rigid_columns) + j], work.offset[j]
        middle, speed, torque = atoms[1 + j], atoms[1 + n + j], torques[j]
        sine, cosine = atoms[1 + 2 * n + m + j], atoms[1 + 3 * n + m + j]
        for s in range(samples):
            middle[s], speed[s] = q[s] + 0.5 * dt * v[s], v[s] + 0.5 * dt * a[s]
            torque[s] = -offset - coulomb * clip(v[s] / FRICTION_SPEED, -1.0, 1.0)
        for s in range(samples):
            sine[s], cosine[s] = sin(middle[s]), cos(middle[s])
    for i in range(m):
        for s in range(samples):
            low, high = effort_bounds(limits, i, work.efforts[i, s])
            effort = clip(efforts[i, s], low, high)
            atoms[0, s], atoms[1 + 2 * n + i, s], work.efforts[i, s] = 1.0, effort, effort
            if basis.knows_inertia:
                torques[basis.actuated[i], s] += effort
    _subtract_learned(step, atoms, work.row, torques)
    for j in range(n):
        i = step.body.order[j]
        for s in range(samples):
            work.table[0, s, i] = atoms[1 + j, s]
            work.table[1, s, i] = atoms[1 + n + j, s] if basis.knows_drift else 0.0
            work.table[2, s, i] = work.table[3, s, i] = torques[j, s]


@kernel
def _subtract_learned(step: Transition, atoms: Array, row: Array, torques: Array) -> None:
    """The monomials and the Gaussian process."""
    basis, gp, samples = step.basis, step.gp, len(row)
    first = len(step.weights) - len(basis.monomials)
    for f in range(len(basis.monomials)):
        factors, weight = basis.monomials[f], step.weights[first + f]
        a, b, c, d = atoms[factors[0]], atoms[factors[1]], atoms[factors[2]], atoms[factors[3]]
        torque = torques[basis.monomial_joints[f]]
        for s in range(samples):
            torque[s] -= weight * a[s] * b[s] * c[s] * d[s]
    for point in range(gp.held[0]):
        for s in range(samples):
            row[s] = 0.0
        for e in range(len(basis.inputs)):
            z, density, centre = (
                atoms[basis.inputs[e]],
                1 / gp.length_scales[e],
                gp.points[e, point],
            )
            for s in range(samples):
                row[s] -= 0.5 * (z[s] * density - centre) ** 2
        exponentiate(row, samples, 1.0)
        for j in range(len(torques)):
            torque, alpha = torques[j], step.alpha[j, point]
            for s in range(samples):
                torque[s] -= alpha * row[s]


@kernel
def _end(step: Transition, work: _Work, dt: float) -> None:
    """Take the table's accelerations, move friction to the end of the step, and integrate."""
    a, change, (n, samples) = work.accelerations, work.row, work.accelerations.shape
    for j in range(n):
        i = step.body.order[j]
        for s in range(samples):
            a[j, s] = work.table[3, s, i]
    for j in range(n):
        coulomb, v = step.weights[len(step.basis.rigid_columns) + j], work.states[n + j]
        reach = coulomb * dt * work.compliance[j, j]
        for s in range(samples):
            slip = clip(v[s] / FRICTION_SPEED, -1.0, 1.0)
            free_speed = v[s] + dt * a[j, s] + reach * slip
            change[s] = coulomb * (clip(free_speed / (FRICTION_SPEED + reach), -1.0, 1.0) - slip)
        for i in range(n):
            compliance = work.compliance[i, j]
            for s in range(samples):
                a[i, s] -= compliance * change[s]
    for j in range(n):
        q, v = work.states[j], work.states[n + j]
        for s in range(samples):
            q[s] += dt * (v[s] + 0.5 * dt * a[j, s])
            v[s] += dt * a[j, s]
        work.offset[j] *= math.exp(-dt / OFFSET_LIFETIME_S)
