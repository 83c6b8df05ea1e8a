"""PICE swings up the acrobot, with a neural policy that does not know the time.

Two links of 1 kg, 1 m and 1 kg·m², with a motor of 10 N·m at the elbow. The angles are the
shoulder's from hanging and the elbow's from straight, so the tip's height is from -2 to 2 m.
"""

import time
from pathlib import Path
from typing import Any

import numba
import numpy as np
from matplotlib.figure import Figure

from pi_control.numerics.compiled import Array
from pi_control.recordings.report.picture import save_figure
from pi_control.solvers.sampling import NeuralPolicy, Problem, Sampler, cos, pice, sin

HANGING, STEPS, GRAVITY = [0.0] * 4, 125, 9.81
SEED = 1000


@numba.njit(inline="always")
def move(x: Array, u: Array, dt: float) -> None:
    bend, swing = cos(x[1]), 0.5 * sin(x[1])
    d11, d12, d22 = 3.5 + bend, 1.25 + 0.5 * bend, 1.25
    outer = 0.5 * GRAVITY * sin(x[0] + x[1])
    shoulder = swing * x[3] * (2.0 * x[2] + x[3]) - 1.5 * GRAVITY * sin(x[0]) - outer
    elbow = u[0] - swing * x[2] ** 2 - outer
    scale = dt / (d11 * d22 - d12 * d12)
    x[2] += scale * (d22 * shoulder - d12 * elbow)
    x[3] += scale * (d11 * elbow - d12 * shoulder)
    x[0] += dt * x[2]
    x[1] += dt * x[3]


def step(x: Array, u: Array, t: float, dt: float) -> None:
    move(x, u, 0.5 * dt)
    move(x, u, 0.5 * dt)


def cost(x: Array, u: Array, t: float) -> float:
    return 2.0 + cos(x[0]) + cos(x[0] + x[1]) + 0.01 * (x[2] ** 2 + x[3] ** 2)


def final_cost(x: Array) -> float:
    return 5.0 * (2.0 + cos(x[0]) + cos(x[0] + x[1]))


def features(x: Array, t: Any) -> list[Array]:
    angles = x[:2].astype(np.float32)
    return [*np.sin(angles), *np.cos(angles), x[2] / 3.0, x[3] / 6.0]


problem = Problem(
    step, cost, final_cost, states=4, noise=[3.0], dt=0.04, temperature=0.005, low=-10, high=10
)
policy = NeuralPolicy(problem, features, hidden=(32, 32), seed=SEED)
began = time.process_time()
training = pice(problem, policy, HANGING, STEPS, iterations=2000, samples=400, rate=1.0, seed=SEED)
print(f"Training took {time.process_time() - began:.0f} s of one core")
paths = Sampler(problem, STEPS, 1000, policy=policy, seed=1).draw(HANGING, keep_paths=True).paths
heights = -np.cos(paths[:, 0]) - np.cos(paths[:, 0] + paths[:, 1])
print(f"Final height of noisy runs: median {np.median(heights[-1]):.2f} of 2 m", end=", ")
print(f"{np.mean(heights[-1] > 1.9):.1%} above 1.9 m")

figure = Figure(figsize=(8, 3), layout="constrained")
curve, runs = figure.subplots(1, 2)
curve.plot(training.cost)
curve.set(xlabel="iteration", ylabel="cost")
runs.plot(problem.dt * np.arange(STEPS + 1), heights[:, :20], "C0", linewidth=0.5)
runs.set(xlabel="time (s)", ylabel="height of the tip (m)")
save_figure(figure, Path("out/acrobot.png"))
