"""The baseline of Pan et al. (2015): iterative path-integral control, given the true model.

The model is the simulated plant's, with its friction, spring and cogging, but no stiction.
"""

import math
import time

import numba
import numpy as np

from pi_control.costs.cost import Cost
from pi_control.costs.effort import Effort
from pi_control.numerics.compiled import Array
from pi_control.sim.plant import Plant
from pi_control.solvers.sampling import Problem, Sampler, cos, sin

MASS, GRAVITY = 0.5, 9.81  # kg, of the cart and of each uniform rod
ROD_M = {2: 0.5, 3: 0.6}  # by the number of joints
SAMPLES = {2: 1000, 3: 10_000}  # as in the paper
FIRST_ITERATIONS, ITERATIONS = 100, 10  # the paper has 500 at every step
_SLIP_SPEED = 0.05  # rad/s or m/s


def true_problem(plant: Plant, cost: Cost, goal: Array) -> Problem:
    """x is (q, v) of a cart with two rods. A cart-pole's second rod has no mass and no cost."""
    n, limit, period = len(goal), plant.robot.max_effort[0], plant.scenario.cogging_period
    rod, second = ROD_M[n], MASS * (n == 3)
    viscous, coulomb, spring, cogging, target, position, speed = (
        np.pad(values, (0, 3 - n))
        for values in (
            *map(plant.per_joint, ("viscous", "coulomb", "spring", "cogging")),
            goal,
            *np.split(cost.tracking.weights, 2),
        )
    )
    arm1, arm2, coupling = (MASS / 2 + second) * rod, second * rod / 2, second * rod**2 / 2
    m00, m11, m22 = 2 * MASS + second, (MASS / 3 + second) * rod**2, MASS * rod**2 / 3
    effort, terminal_s = cost.of(Effort)[0].weights[0], cost.tracking.terminal_s

    @numba.njit(inline="always")
    def leapfrog(x: Array, u: Array, h: float) -> None:
        """Lagrange's equations in the rods' absolute angles."""
        for j in range(3):
            x[j] += 0.5 * h * x[3 + j]
        s1, c1, s2, c2 = sin(x[1]), cos(x[1]), sin(x[1] + x[2]), cos(x[1] + x[2])
        w1, w2, twist = x[4], x[4] + x[5], coupling * (s2 * c1 - c2 * s1)
        m01, m02, m12 = arm1 * c1, arm2 * c2, coupling * (c1 * c2 + s1 * s2)
        drag0 = viscous[0] * x[3] + coulomb[0] * x[3] / max(abs(x[3]), _SLIP_SPEED)
        drag1 = viscous[1] * x[4] + coulomb[1] * x[4] / max(abs(x[4]), _SLIP_SPEED)
        drag2 = viscous[2] * x[5] + coulomb[2] * x[5] / max(abs(x[5]), _SLIP_SPEED)
        f0 = u[0] - drag0 - spring[0] * x[0] - cogging[0] * sin(math.tau * x[0] / period)
        f0 += arm1 * s1 * w1 * w1 + arm2 * s2 * w2 * w2
        f1 = drag2 - drag1 - GRAVITY * arm1 * s1 + twist * w2 * w2
        f2 = -drag2 - GRAVITY * arm2 * s2 - twist * w1 * w1
        d11, d12, d22 = m11 - m01 * m01 / m00, m12 - m01 * m02 / m00, m22 - m02 * m02 / m00
        g1, g2, scale = f1 - m01 * f0 / m00, f2 - m02 * f0 / m00, 1 / (d11 * d22 - d12 * d12)
        a1, a2 = scale * (d22 * g1 - d12 * g2), scale * (d11 * g2 - d12 * g1)
        x[3] += h * (f0 - m01 * a1 - m02 * a2) / m00
        x[4] += h * a1
        x[5] += h * (a2 - a1)
        for j in range(3):
            x[j] += 0.5 * h * x[3 + j]

    @numba.njit(inline="always")
    def state_cost(x: Array) -> float:
        total = 0.0
        for j in range(3):
            error = x[j] - target[j]
            error -= math.tau * np.rint(error / math.tau) if j else 0.0
            total += position[j] * error**2 + speed[j] * x[3 + j] ** 2
        return total

    def step(x: Array, u: Array, t: float, dt: float) -> None:
        leapfrog(x, u, 0.5 * dt)
        leapfrog(x, u, 0.5 * dt)

    plant.q[:], plant.v[:] = np.linspace(0.3, 2.0, n), np.linspace(1.0, -3.0, n)
    x = _padded(plant.q, plant.v)
    step(x, np.array([4.0]), 0.0, cost.dt)
    plant.advance(np.array([4.0]), cost.dt)
    assert np.abs(x.reshape(2, 3)[:, :n] - [plant.q, plant.v]).max() < 0.02, "Not the plant's model"
    problem = Problem(
        step,
        lambda x, u, t: state_cost(x) + effort * u[0] ** 2,
        lambda x: terminal_s * state_cost(x),
        states=6,
        noise=[0.3 * limit],
        noise_time=0.06,
        dt=cost.dt,
        temperature=0.1 * cost.tracking.temperature,
        low=-limit,
        high=limit,
    )
    Sampler(problem, 2, 2).improve(x)  # compiled before the clock runs
    return problem


def _padded(q: Array, v: Array) -> Array:
    return np.pad([q, v], ((0, 0), (0, 3 - len(q)))).ravel()


def drive(problem: Problem, plant: Plant, steps: int, seed: int) -> float:
    """One trial that plans to its own end. Returns the computing time in s."""
    controls, computing_s = np.zeros((steps, 1)), 0.0
    for k in range(steps):
        x, began = _padded(*plant.measure()), time.thread_time()
        sampler = Sampler(problem, steps - k, SAMPLES[len(plant.q)], seed=seed * steps + k)
        sampler.controls = controls
        effort = sampler.improve(x, iterations=ITERATIONS if k else FIRST_ITERATIONS)
        controls = sampler.controls[1:]
        computing_s += time.thread_time() - began
        plant.advance(effort, problem.dt)
    return computing_s
