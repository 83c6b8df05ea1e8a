"""One step of the learned model, by the implicit midpoint rule.

    q' = q + v dt + a dt²/2,    v' = v + a dt,    where a solves
    S u = known(q_m, v_m, a) + monomials + f + friction(v') + disturbance

at q_m = q + v dt/2 and v_m = v + a dt/2. One Newton step from a guess of a needs one call to
Pinocchio, which falls between `begin` and `solve`. Friction is stiff, so it is solved exactly.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from pi_control.dynamics.basis import (
    FRICTION_SPEED,
    Basis,
    add_monomials,
    evaluate_basis,
    fill_features,
    input_moments,
)
from pi_control.gp.moments import Moments, empty_moments, match_covariance, match_mean
from pi_control.gp.posterior import Posterior
from pi_control.numerics.compiled import Array, kernel, zeros
from pi_control.numerics.linalg import (
    add_rows,
    block_product,
    clip,
    copy_matrix,
    copy_vector,
    dot,
    invert,
    multiply,
    multiply_transposed,
    row_dot,
    split,
)
from pi_control.numerics.structs import Struct
from pi_control.robot.rigid_body import Exchange

_SETTLED = 0.05  # rad/s or m/s: a Newton step that changes the next speed by less is the last
_NEWTON_STEPS = 3
# At low speed friction is unreliable: by this share of it, below this many rad/s or m/s.
_CREEP_ERROR, _CREEP_SPEED = 0.38, 0.27


@dataclass(frozen=True)
class Transition(Struct):
    """The model as kernels see it, the step's input, its results, and scratch."""

    basis: Basis
    gp: Posterior
    body: Exchange
    moments: Moments
    weights: Array  # (P,) those in use: the posterior's, made physically valid
    alpha: Array  # (n, N) the process's coefficients at those weights

    point: Array  # (s,) w = (q, v, u)
    disturbance: Array  # (n,) a disturbing torque
    acceleration: Array  # (n,) the guess, then the result
    steering: Array  # (3, m) the motors' wanted accelerations; the least and most efforts

    jacobian: Array  # (n, s) ∂a/∂w
    inverse_mass: Array  # (n, n) -∂a/∂disturbance
    persistent: Array  # (n, P) the error of a for each independent error of the weights
    white: Array  # (n, n) the covariance of the rest of its error

    midpoint: Array  # (s,)
    functions: Array  # (2, functions) values and slopes
    inputs: Array  # (2, D) means and expected slopes
    input_covariance: Array  # (D, D)
    torque_jacobian: Array  # (n, s)
    by_joint: Array  # (3, n) imbalance, friction, slip
    square: Array  # (2, n, n)
    by_weight: Array  # (2, n, P)
    by_motor: Array  # (m, m)
    process_jacobian: Array  # (2, n, s) the Gaussian process's part, then that times Σ


def empty_transition(basis: Basis, gp: Posterior, body: Exchange) -> Transition:
    (n, points), p, d = gp.alpha.shape, len(gp.weights), len(basis.inputs)
    m = len(basis.actuated)
    s = 2 * n + m
    leading = p, (n, points), s, n, n, (3, m), (n, s), (n, n), (n, p), (n, n)
    scratch = s, (2, len(basis.variables)), (2, d), (d, d), (n, s), (3, n), (2, n, n), (2, n, p)
    return Transition(
        basis, gp, body, empty_moments(gp), *zeros(*leading, *scratch, (m, m), (2, n, s))
    )


@kernel
def begin(step: Transition, dt: float) -> None:
    """Find the midpoint, and hand it to Pinocchio."""
    n, body = len(step.acceleration), step.body
    copy_vector(step.point, step.midpoint)
    q, v, _ = split(step.midpoint, n)
    for j in range(n):
        q[j] += 0.5 * dt * v[j]
        v[j] += 0.5 * dt * step.acceleration[j]
        i = body.order[j]
        body.q[i], body.a[i] = q[j], step.acceleration[j]
        body.v[i] = v[j] if step.basis.knows_drift else 0.0


@kernel
def add_torque(step: Transition, covariance: Array | None, torque: Array) -> None:
    """The model's mean at the midpoint, but for the rigid body and friction; less S u.

    Where the point has a `covariance`, its derivative is added to `torque_jacobian` too.
    """
    basis, n, jacobian = step.basis, len(torque), step.torque_jacobian
    functions, slopes, mean = step.functions[0], step.functions[1], step.inputs[0]
    evaluate_basis(step.midpoint, n, functions, slopes)
    if covariance is None:
        add_monomials(basis, step.weights, step.functions, torque, None)
        for d in range(len(mean)):
            mean[d] = functions[basis.inputs[d]]
        match_mean(step.gp, step.alpha, mean, None, step.moments)
    else:
        add_monomials(basis, step.weights, step.functions, torque, jacobian)
        input_slopes, process = step.inputs[1], step.process_jacobian[0]
        input_moments(basis, step.functions, covariance, mean, input_slopes, step.input_covariance)
        match_mean(step.gp, step.alpha, mean, step.input_covariance, step.moments)
        process[:] = 0.0
        for d in range(len(mean)):
            variable = basis.variables[basis.inputs[d]]
            for j in range(n):
                slope = step.moments.slope[j, d] * input_slopes[d]
                process[j, variable] += slope
                jacobian[j, variable] += slope
    for j in range(n):
        torque[j] += step.moments.mean[j] + step.disturbance[j]
    effort = split(step.point, n)[2]
    for i in range(len(effort) if basis.knows_inertia else 0):
        torque[basis.actuated[i]] -= effort[i]


@kernel
def _imbalance(step: Transition, covariance: Array) -> None:
    """The torque that is missing at the guess, friction aside; its Jacobian; the mass matrix."""
    basis, body, n = step.basis, step.body, len(step.acceleration)
    torque, mass = step.by_joint[0], step.square[0]
    step.torque_jacobian[:] = 0.0
    by_q, by_v, by_u = split(step.torque_jacobian, n)
    for i in range(n):
        row = body.order[i]
        torque[i] = body.torque[row] if basis.knows_inertia else step.acceleration[i]
        for j in range(n):
            column = body.order[j]
            mass[i, j] = body.mass[row, column] if basis.knows_inertia else 1.0 * (i == j)
            if basis.knows_inertia:
                by_q[i, j] = body.torque_by_q[row, column]
                by_v[i, j] = body.torque_by_v[row, column]
    for i in range(len(basis.actuated) if basis.knows_inertia else 0):
        by_u[basis.actuated[i], i] = -1.0
    add_torque(step, covariance, torque)


@kernel
def apply_friction(
    coulomb: Array, v: Array, dt: float, inverse_mass: Array, a: Array, friction: Array, slip: Array
) -> None:
    """Solve for the friction at the end of the step, by projected Gauss-Seidel, and correct a.

    `friction` comes in as a guess.
    """
    for i in range(len(a)):
        a[i] -= dot(inverse_mass[i], friction, len(a))
    for _ in range(30):
        settled = True
        for j in range(len(a)):
            free_speed = v[j] + dt * (a[j] + inverse_mass[j, j] * friction[j])
            grip = FRICTION_SPEED + coulomb[j] * dt * inverse_mass[j, j]
            slip[j] = clip(free_speed / grip, -1.0, 1.0)
            change = coulomb[j] * slip[j] - friction[j]
            friction[j] += change
            for i in range(len(a)):
                a[i] -= inverse_mass[i, j] * change
            settled = settled and abs(change) <= 1e-9 * coulomb[j]
        if settled:
            break


@kernel
def _steer(step: Transition, coulomb: Array, dt: float) -> None:
    """Change the efforts so that the motors' joints get the accelerations that are wanted."""
    n, a, actuated = len(coulomb), step.acceleration, step.basis.actuated
    inverse_mass, (_, v, u) = step.inverse_mass, split(step.point, n)
    m, miss, friction = len(actuated), step.by_joint[0], step.by_joint[1]
    wanted, low, high, inertia = step.steering[0], step.steering[1], step.steering[2], step.by_motor
    for i in range(m):
        speed = v[actuated[i]] + dt * wanted[i]
        friction[actuated[i]] = coulomb[actuated[i]] * clip(speed / FRICTION_SPEED, -1.0, 1.0)
        miss[i] = wanted[i] - a[actuated[i]]
        for k in range(m):
            inertia[i, k] = inverse_mass[actuated[i], actuated[k]]
    invert(inertia)
    for i in range(m):
        change = friction[actuated[i]] + dot(inertia[i], miss, m)
        effort = clip(u[i] + change, low[i], high[i])
        for j in range(n):
            a[j] += inverse_mass[j, actuated[i]] * (effort - u[i])
        u[i] = effort


@kernel
def solve(
    step: Transition, covariance: Array, dt: float, planning: bool, steered: bool, all_free: bool
) -> None:
    """The mean acceleration and its Jacobian, where the point has `covariance` (s, s).

    For `planning`, the Jacobian takes a motor's joint as free even where it sticks: linearised as
    stuck, it would get gains that are far too large the moment it slips. With `all_free` it takes
    every joint so, for smoothed_step.py to go on from.
    """
    _imbalance(step, covariance)
    n, a, rigid = len(step.acceleration), step.acceleration, len(step.basis.rigid_columns)
    torque, friction, slip = step.by_joint[0], step.by_joint[1], step.by_joint[2]
    jacobian, newton, inverse_mass = step.torque_jacobian, step.square[0], step.inverse_mass
    by_q, by_v, _ = split(jacobian, n)
    for i in range(n):
        for j in range(n):
            newton[i, j] += 0.5 * dt * by_v[i, j]
            by_v[i, j] += 0.5 * dt * by_q[i, j]
    copy_matrix(newton, inverse_mass)
    invert(inverse_mass)
    for i in range(n):
        a[i] -= dot(inverse_mass[i], torque, n)

    coulomb = step.weights[rigid : rigid + n]
    friction[:] = 0.0
    if steered:
        _steer(step, coulomb, dt)
    apply_friction(coulomb, split(step.point, n)[1], dt, inverse_mass, a, friction, slip)
    for j in range(n):
        sticks = abs(slip[j]) < 1.0 and not all_free
        for motor in step.basis.actuated:
            sticks = sticks and not (planning and motor == j)
        if sticks:
            # A sticking joint is a stiff damper: a rank-one change of the inverse.
            damping = coulomb[j] / FRICTION_SPEED
            by_v[j, j] += damping
            factor = dt * damping / (1.0 + dt * damping * inverse_mass[j, j])
            copy_vector(inverse_mass[j], torque)
            for i in range(n):
                share = factor * inverse_mass[i, j]
                for k in range(n):
                    inverse_mass[i, k] -= share * torque[k]
    sizes = n, n, len(step.point)
    block_product(inverse_mass, (0, n, 1), jacobian, sizes, -1.0, False, step.jacobian)


@kernel
def spread(step: Transition, covariance: Array) -> None:
    """After `solve`: the error of the acceleration that its Jacobian does not account for."""
    basis, body, gp, moments = step.basis, step.body, step.gp, step.moments
    n, features, whitened = len(step.acceleration), step.by_weight[0], step.by_weight[1]
    slip = step.by_joint[2]
    fill_features(basis, step.functions[0], slip, body.regressor, body.a, body.order, features)
    for a in range(gp.held[0]):
        moments.expected_kernel[a] = -moments.expected_kernel[a]
    for j in range(n):
        add_rows(moments.expected_kernel, gp.coupling[j], features[j], gp.held[0])
    multiply(features, gp.weight_root, whitened)
    multiply(step.inverse_mass, whitened, step.persistent)

    match_covariance(gp, step.alpha, step.input_covariance, moments)
    remainder, slope = moments.covariance, step.process_jacobian[0]
    carried = step.process_jacobian[1]
    multiply(slope, covariance, carried)
    for i in range(n):
        for j in range(n):
            remainder[i, j] -= row_dot(carried, i, slope, j, len(covariance))
        remainder[i, i] = max(remainder[i, i], 0.0) + gp.noise_variance[i]
        share = _CREEP_ERROR * math.exp(-abs(split(step.midpoint, n)[1][i]) / _CREEP_SPEED)
        remainder[i, i] += (share * step.by_joint[1, i]) ** 2
    multiply(step.inverse_mass, remainder, step.square[0])
    multiply_transposed(step.square[0], step.inverse_mass, step.white)


@kernel
def settle(
    step: Transition,
    state: Array,
    effort: Array,
    disturbance: Array,
    certain: Array,
    dt: float,
    with_errors: bool,
) -> Iterator[int]:
    """One step from a known (q, v), with no guess. `certain` is zeros (s, s).

    Yields for Pinocchio to answer.
    """
    n = len(disturbance)
    copy_vector(state, step.point[: 2 * n])
    copy_vector(effort, split(step.point, n)[2])
    copy_vector(disturbance, step.disturbance)
    step.acceleration[:] = 0.0
    for iteration in range(_NEWTON_STEPS):
        begin(step, dt)
        yield iteration
        solve(step, certain, dt, False, False, False)
        change = 0.0
        for j in range(n):
            change = max(change, dt * abs(step.acceleration[j] - step.body.a[step.body.order[j]]))
        # The errors are those at the guess, so for them the first is not good enough.
        if change < _SETTLED and (iteration or not with_errors):
            break
    if with_errors:
        spread(step, certain)
