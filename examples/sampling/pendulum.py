"""PICE swings up a pendulum whose motor is too weak to lift it, with a grid of controls.

α̈ = -cos α + u, with |u| ≤ 0.6. It hangs at α = -π/2.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pi_control.numerics.compiled import Array
from pi_control.recordings.report.picture import save_figure
from pi_control.solvers.sampling import GridPolicy, Problem, Sampler, cos, pice, sin

HANGING, STEPS = [-0.5 * math.pi, 0.0], 150


def step(x: Array, u: Array, t: float, dt: float) -> None:
    x[1] += dt * (u[0] - cos(x[0]))
    x[0] += dt * x[1]


def cost(x: Array, u: Array, t: float) -> float:
    return 1.0 - sin(x[0])


def angle_and_speed(x: Array, t: Any) -> list[Array]:
    return [(x[0] + 0.5 * math.pi) % math.tau, x[1]]  # the angle from hanging


problem = Problem(step, cost, states=2, noise=[0.5], dt=0.1, temperature=0.02, low=-0.6, high=0.6)
policy = GridPolicy(problem, [0.0, -2.5], [math.tau, 2.5], [40, 30], angle_and_speed)
training = pice(problem, policy, HANGING, STEPS, iterations=200, samples=2000, rate=0.7, seed=1000)
paths = Sampler(problem, STEPS, 1000, policy=policy, seed=1001).draw(HANGING, keep_paths=True).paths
upright = np.mean(np.sin(paths[-20:, 0]).min(axis=0) > math.cos(0.3))
print(f"{upright:.1%} of noisy runs stay within 0.3 rad of upright for the last 2 s")

figure = Figure(figsize=(10, 3), layout="constrained")
curve, table, runs = figure.subplots(1, 3)
curve.plot(training.cost)
curve.set(xlabel="iteration", ylabel="cost")
image = table.imshow(
    policy.parameters[0].T,
    "RdBu_r",
    vmin=-1,
    vmax=1,
    extent=(0, math.tau, -2.5, 2.5),
    origin="lower",
    aspect="auto",
)
figure.colorbar(image, label="u")
table.set(xlabel="angle from hanging (rad)", ylabel="speed (rad/s)")
runs.plot(problem.dt * np.arange(STEPS + 1), np.sin(paths[:, 0, :20]), "C0", linewidth=0.5)
runs.set(xlabel="time (s)", ylabel="height")
save_figure(figure, Path("out/pendulum.png"))
