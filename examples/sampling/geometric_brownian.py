"""Geometric Brownian motion: a better controller is a better importance sampler.

dX = X ∘ (u dt + dW), so d log X = u dt + dW. X starts at 1/2, T = 1, ν = λ = 1, and the cost is
∫ u²/2 dt + 5 (log X_T)². The optimal control is u = -10 log X / (1 + 10 (T - t)).
"""

import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pi_control.numerics.compiled import Array
from pi_control.recordings.report.picture import save_figure
from pi_control.solvers.sampling import Estimate, LinearPolicy, Problem, Sampler, pice

START, STEPS, Q = 0.5, 200, 10.0


def step(x: Array, u: Array, t: float, dt: float) -> None:
    x[0] *= math.exp(u[0] * dt)


def final_cost(x: Array) -> float:
    return 0.5 * Q * np.log(x[0]) ** 2


def optimal(x: Array, t: float) -> Array:
    return -Q * np.log(x) / (1.0 + Q * (1.0 - t))


def polynomial(degree: int, samples: int = 10_000) -> LinearPolicy:
    """u = a(t) + b(t) x + ..., trained by PICE. Beyond x = 3, which few paths reach, it is flat."""

    def powers(x: Array, t: Any) -> list[Array]:
        return [np.minimum(x[0], 3.0) ** power for power in range(degree + 1)]

    policy = LinearPolicy(problem, powers, steps=STEPS)
    for seed, rate in enumerate((0.5, 0.2)):
        pice(problem, policy, [START], STEPS, iterations=8, samples=samples, rate=rate, seed=seed)
    return policy


def judge(policy: Any, samples: int = 50_000) -> Estimate:
    return Sampler(problem, STEPS, samples, policy=policy, seed=1000).draw([START])


problem = Problem(step, final_cost=final_cost, states=1, noise=[math.sqrt(STEPS)], dt=1 / STEPS)

if __name__ == "__main__":
    trained = {name: polynomial(d) for d, name in enumerate(("constant", "linear", "quadratic"))}
    figure = Figure(figsize=(8, 3), layout="constrained")
    left, right = figure.subplots(1, 2)
    places = np.linspace(0.2, 2.0, 100)[None]
    for name, policy in {"zero": lambda x, t: 0 * x, **trained, "optimal": optimal}.items():
        batch = judge(policy)
        costs, share = batch.costs, batch.raw_effective_samples / len(batch.costs)
        print(f"{name:9} cost {costs.mean():.3f} ± {costs.std():.2f}, effective {share:.1%}")
        left.plot(places[0], policy(places, 0.5)[0], label=name)
        right.hist(costs, np.linspace(-2, 8, 120), density=True, histtype="step")
    left.set(xlabel="x", ylabel="u at t = 1/2")
    left.legend()
    right.set(xlabel="cost of a path, with Girsanov's term", ylabel="density", yscale="log")
    save_figure(figure, Path("out/geometric_brownian.png"))
