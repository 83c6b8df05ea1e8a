"""One step of quasi-dynamic contact (Pang, Suh, Yang and Tedrake 2023), as a convex program.

q is the pusher's (x, y), then each object's (x, y, angle). A spring draws the pusher to the
command u, the table drags on the objects, and nothing keeps its speed. Over the pusher's stiffness,

    δ = argmin  ½ |q_pusher + δ_pusher - u|² + ½ δ_objectsᵀ D δ_objects   with  s = gap + W δ ≥ 0

where W has two rows a contact. Smoothing by a width ℓ puts -ℓ²/2 Σ log s in the constraints' place.
One primal-dual interior-point method solves both, by driving each force times its s to ℓ²/2.
The exact step leaves distant rows out, with a force of zero, until its solution breaks one.
"""

import math
from dataclasses import dataclass

from pi_control.dynamics.contact.geometry import Geometry, find_contacts, find_slopes
from pi_control.numerics.compiled import Array, kernel, zeros
from pi_control.numerics.linalg import dot, invert
from pi_control.numerics.structs import Struct

_GIVE = 1e-7  # a contact's compliance over the pusher's: keeps a jam solvable
_EXACT = 1e-19  # m²: the product of force and gap that stands for zero
_NEAR = 3.0  # times the worst overlap: rows with less room than that are taken in
_MAX_ITERATIONS = 200


@dataclass(frozen=True)
class ContactModel(Struct):
    """Vectors by coordinate end in a spare entry, which column -1 of a fixed body falls on."""

    geometry: Geometry
    resistance: Array  # (n,) 1 for the pusher, then the diagonal of D
    vectors: Array  # (3, n + 1) δ, Newton's right side, Newton's step
    by_row: Array  # (5, 2C) force, s, ∂force/∂(-s), and Newton's steps of force and s
    inverse: Array  # (n + 1, n + 1) of the Hessian at the solution
    by_state: Array  # (n + 1, n + 1) scratch


def contact_model(geometry: Geometry, resistance: Array) -> ContactModel:
    size, rows = len(resistance) + 1, len(geometry.rows)
    arrays = zeros((3, size), (5, rows), (size, size), (size, size))
    return ContactModel(geometry, resistance, *arrays)


@kernel
def _row_times(row: Array, columns: Array, vector: Array) -> float:
    total = 0.0
    for i in range(6):
        total += row[i] * vector[columns[i]]
    return total


@kernel
def _invert_hessian(model: ContactModel) -> None:
    n, hessian, stiffness = len(model.resistance), model.inverse, model.by_row[2]
    rows, columns = model.geometry.rows, model.geometry.row_columns
    for i in range(n + 1):
        for j in range(n + 1):
            hessian[i, j] = model.resistance[i] if i == j < n else 0.0
    for r in range(len(rows)):
        for i in range(6 if stiffness[r] > 0.0 else 0):
            for j in range(6 if columns[r, i] >= 0 else 0):
                if columns[r, j] >= 0:
                    hessian[columns[r, i], columns[r, j]] += stiffness[r] * rows[r, i] * rows[r, j]
    hessian[n, n] = 1.0
    invert(hessian)
    hessian[n, n] = 0.0


@kernel
def _newton(model: ContactModel, pull_x: float, pull_y: float, product: float) -> float:
    """Step toward force · s = `product`. Returns the share of the step that kept both positive."""
    geometry, n, by_row = model.geometry, len(model.resistance), model.by_row
    rows, columns = geometry.rows, geometry.row_columns
    move, right, step = model.vectors[0], model.vectors[1], model.vectors[2]
    force, slack, stiffness, more_force, more_slack = (
        by_row[0],
        by_row[1],
        by_row[2],
        by_row[3],
        by_row[4],
    )
    for i in range(n):
        right[i] = (pull_x if i == 0 else pull_y if i == 1 else 0.0) - model.resistance[i] * move[i]
    for r in range(len(rows)):
        if force[r] == 0.0:
            continue
        gap = geometry.gaps[r // 2] + _row_times(rows[r], columns[r], move) + _GIVE * force[r]
        softness = slack[r] + _GIVE * force[r]
        stiffness[r], more_slack[r] = force[r] / softness, gap - slack[r]
        more_force[r] = (product - force[r] * gap) / softness
        for i in range(6):
            right[columns[r, i]] += rows[r, i] * (force[r] + more_force[r])
    _invert_hessian(model)
    for i in range(n):
        step[i] = dot(model.inverse[i], right, n)
    share = 1.0
    for r in range(len(rows)):
        if force[r] == 0.0:
            continue
        opening = _row_times(rows[r], columns[r], step)
        more_force[r] -= stiffness[r] * opening
        more_slack[r] += opening + _GIVE * more_force[r]
        shrinking = max(-more_force[r] / force[r], -more_slack[r] / slack[r])
        if shrinking * share > 0.995:
            share = 0.995 / shrinking
    for i in range(n):
        move[i] += share * step[i]
    for r in range(len(rows)):
        force[r] += share * more_force[r]
        slack[r] += share * more_slack[r]
    return share


@kernel
def _overlap(model: ContactModel) -> float:
    """Set s for the rows that are left out, and return how far the worst of them is broken."""
    geometry, force, slack, overlap = model.geometry, model.by_row[0], model.by_row[1], 0.0
    for r in range(len(force)):
        if force[r] == 0.0:
            opening = _row_times(geometry.rows[r], geometry.row_columns[r], model.vectors[0])
            slack[r] = geometry.gaps[r // 2] + opening
            overlap = max(overlap, -slack[r])
    return overlap


@kernel
def _solve(model: ContactModel, pull_x: float, pull_y: float, smoothing: float) -> None:
    move, force, slack = model.vectors[0], model.by_row[0], model.by_row[1]
    model.by_row[:] = 0.0
    for i in range(len(move)):
        move[i] = pull_x if i == 0 else pull_y if i == 1 else 0.0
    target, scale = max(0.5 * smoothing * smoothing, _EXACT), max(_overlap(model), smoothing)
    while scale > 1e-10:
        count, share = 0, 0.7
        for r in range(len(force)):
            if force[r] > 0.0 or smoothing > 0.0 or slack[r] < _NEAR * scale:
                slack[r] = max(slack[r], scale)
                force[r], count = max(force[r], scale * scale / slack[r]), count + 1
        for _ in range(_MAX_ITERATIONS):
            product = max((1.0 - share) ** 2, 0.005) * dot(force, slack, len(force)) / count
            share, miss = _newton(model, pull_x, pull_y, max(product, target)), 0.0
            for r in range(len(force)):
                miss = max(miss, abs(force[r] * slack[r] - target) if force[r] > 0.0 else 0.0)
            if share == 1.0 and miss < 1e-8 * target + 10.0 * _EXACT:
                break
        else:
            move[0] = math.nan
            return
        scale = _overlap(model)


@kernel
def step(model: ContactModel, q: Array, command: Array, smoothing: float, out: Array) -> None:
    """out (n,) is the next q."""
    find_contacts(model.geometry, q)
    _solve(model, command[0] - q[0], command[1] - q[1], smoothing)
    for i in range(len(out)):
        out[i] = q[i] + model.vectors[0, i]


@kernel
def settle(model: ContactModel, smoothing: float) -> None:
    """After `step`: make the first two columns of model.inverse ∂q'/∂u."""
    force, slack, stiffness = model.by_row[0], model.by_row[1], model.by_row[2]
    for r in range(len(force)):
        if smoothing == 0.0:
            stiffness[r] = 1.0 / _GIVE if force[r] > max(slack[r], 0.0) else 0.0
            force[r] *= stiffness[r] > 0.0
        else:
            stiffness[r] = force[r] / (slack[r] + _GIVE * force[r])
    _invert_hessian(model)


@kernel
def differentiate(model: ContactModel, smoothing: float, out: Array) -> None:
    """After `step`: out (n, n + 2) is ∂q'/∂(q, u), by the implicit function theorem."""
    geometry, n, right = model.geometry, len(out), model.by_state
    settle(model, smoothing)
    find_slopes(geometry)
    for i in range(n + 1):
        for j in range(n + 1):
            right[i, j] = -1.0 if i == j < 2 else 0.0
    for r in range(len(geometry.rows)):
        columns, force, stiffness = geometry.row_columns[r], model.by_row[0, r], model.by_row[2, r]
        for k in range(6 if stiffness > 0.0 else 0):
            slopes = geometry.row_slopes[r, k]
            opening = geometry.gap_slopes[r // 2, k] + _row_times(slopes, columns, model.vectors[0])
            for i in range(6):
                change = force * slopes[i] - stiffness * opening * geometry.rows[r, i]
                right[columns[k], columns[i]] += change
    for i in range(n):
        for j in range(n):
            out[i, j] = (i == j) + dot(model.inverse[i], right[j], n)
        out[i, n], out[i, n + 1] = model.inverse[i, 0], model.inverse[i, 1]


@kernel
def roll_out(model: ContactModel, commands: Array, smoothing: float, states: Array) -> None:
    """Fill `states` (H + 1, n) from its first row on."""
    for k in range(len(commands)):
        step(model, states[k], commands[k], smoothing, states[k + 1])
