"""Delayed choice: reach x = -1 or x = 1 at the time T, under dx = u dt + dW.

The exact control is u = (tanh(x / (ν (T - t))) - x) / (T - t). While T - t > 1/ν it steers to the
middle, and only then picks a side.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from pi_control.numerics.compiled import Array
from pi_control.recordings.report.picture import save_figure
from pi_control.solvers.sampling import Problem, Sampler

NU, DT, WIDTH = 1.0, 0.25, 0.05  # the targets need some width to be hit at all


def step(x: Array, u: Array, t: float, dt: float) -> None:
    x[0] += u[0] * dt


def final_cost(x: Array) -> float:
    return 0.5 * NU * ((abs(x[0]) - 1.0) / WIDTH) ** 2


def exact(x: Array, time_to_go: Array | float) -> Array:
    return (np.tanh(x / (NU * time_to_go)) - x) / time_to_go


def sampled(x: float, time_to_go: float, samples: int = 100_000) -> float:
    sampler = Sampler(problem, round(time_to_go / DT), samples, seed=1000)
    return sampler.improve([x], iterations=2)[0]


problem = Problem(
    step, final_cost=final_cost, states=1, noise=[np.sqrt(NU / DT)], dt=DT, temperature=NU
)

if __name__ == "__main__":
    figure = Figure(figsize=(8, 3), layout="constrained")
    left, right = figure.subplots(1, 2)
    places, fine = np.linspace(-1.5, 1.5, 13), np.linspace(-1.5, 1.5, 200)
    for time_to_go in (2.0, 1.0, 0.5):
        controls = np.array([sampled(x, time_to_go) for x in places])
        error = np.sqrt(np.mean((controls - exact(places, time_to_go)) ** 2))
        print(f"T - t = {time_to_go}: RMS error of the control {error:.3f}")
        (line,) = left.plot(fine, exact(fine, time_to_go), label=f"T − t = {time_to_go:g}")
        left.plot(places, controls, "o", color=line.get_color(), markersize=4)
    left.set(xlabel="x", ylabel="u", title="sampled (dots) and exact (lines)")
    left.legend(loc="lower left", fontsize="small")

    times, fine = np.arange(0.5, 2.1, DT), np.linspace(0.5, 2.0, 200)
    pushes = np.array([sampled(0.2, time_to_go, 2_000_000) for time_to_go in times])
    print(f"The symmetry breaks at T - t = {np.interp(0, -pushes[:4], times[:4]):.2f}; 1/ν = 1")
    right.plot(fine, exact(np.array(0.2), fine), "k", times, pushes, "ko", markersize=4)
    right.axhline(0.0, color="grey", linewidth=0.5)
    right.set(xlabel="T − t", ylabel="u at x = 0.2", title="outward only once T − t < 1/ν")
    save_figure(figure, Path("out/delayed_choice.png"))
