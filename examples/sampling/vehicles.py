"""Six vehicles, as point masses in gusts, hold a circle of 4 m at 1.5 m/s without colliding.

They start on it in head-on pairs. No cost says which way round to fly: the samples choose.
"""

import math
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial.distance import pdist

from pi_control.numerics.compiled import Array
from pi_control.recordings.report.picture import save_figure
from pi_control.solvers.sampling import Problem, Sampler

COUNT, RADIUS, SPEED, COLLISION, DT = 6, 4.0, 1.5, 0.5, 0.1
HALF = 2 * COUNT  # x holds each vehicle's (east, north), then each one's velocity


def step(x: Array, u: Array, t: float, dt: float) -> None:
    for i in range(HALF):
        x[HALF + i] += dt * u[i]
        x[i] += dt * x[HALF + i]


def cost(x: Array, u: Array, t: float) -> float:
    total = 0.0
    for i in range(0, HALF, 2):
        total += (math.sqrt(x[i] ** 2 + x[i + 1] ** 2) - RADIUS) ** 2
        total += 3.0 * (math.sqrt(x[HALF + i] ** 2 + x[HALF + i + 1] ** 2) - SPEED) ** 2
        for j in range(0, i, 2):
            squared = (x[i] - x[j]) ** 2 + (x[i + 1] - x[j + 1]) ** 2
            total += 6.0 / squared if squared > COLLISION**2 else math.inf
    return total


problem = Problem(
    step,
    cost,
    states=2 * HALF,
    noise=[0.7] * HALF,
    noise_time=0.3,
    dt=DT,
    temperature=0.03,
    low=-3,
    high=3,
)
sampler, rng = (
    Sampler(problem, 20, 1000, min_effective_samples=20, seed=1000),
    np.random.default_rng(1000),
)
bearings = np.linspace(0.0, math.tau, COUNT, endpoint=False)
outward = np.column_stack([np.cos(bearings), np.sin(bearings)]).ravel()
along = np.column_stack([-np.sin(bearings), np.cos(bearings)]).ravel()
senses = np.repeat((-1.0) ** np.arange(COUNT), 2)
x, history = np.concatenate([RADIUS * outward, SPEED * senses * along]), []
for k in range(400):
    step(x, sampler.step(x, iterations=2) + rng.normal(0.0, 0.5, HALF), k * DT, DT)
    history.append(x.reshape(2, COUNT, 2).copy())

places, velocities = np.moveaxis(history, 1, 0)
gaps = np.array([pdist(now).min() for now in places])
radii, speeds = np.linalg.norm(places[-100:], axis=2), np.linalg.norm(velocities[-100:], axis=2)
print(f"Closest approach: {gaps.min():.2f} m; a collision is {COLLISION} m")
print(f"Last 10 s: radius {radii.mean():.2f} ± {radii.std():.2f} m", end=", ")
print(f"speed {speeds.mean():.2f} ± {speeds.std():.2f} m/s")

figure = Figure(figsize=(8, 3.2), layout="constrained")
plane, distances = figure.subplots(1, 2)
plane.plot(places[..., 0], places[..., 1], linewidth=0.5)
plane.plot(*places[-1].T, "ko")
plane.set(xlabel="east (m)", ylabel="north (m)", aspect="equal")
distances.plot(DT * np.arange(len(gaps)), gaps)
distances.axhline(COLLISION, color="C3")
distances.set(xlabel="time (s)", ylabel="least distance (m)", ylim=(0, None))
save_figure(figure, Path("out/vehicles.png"))
