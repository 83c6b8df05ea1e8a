"""How the cost of a step grows, on arms that nothing was tuned for. Draws out/scaling.png.

Each panel varies one size about 6 joints, 32 points, 50 knots and 50 Hz samples.

python benchmarks/scaling.py
"""

import itertools
import time
from collections.abc import Iterator

from common import OUT, header, row

import matplotlib.pyplot as plt
import numpy as np
from workloads import chain, timed_steps

from pi_control import Controller
from pi_control.control.warm_up import warm_up
from pi_control.learning.refit_process import RefitProcess

USUAL = {"joints": 6, "points": 32, "horizon": 50, "sensor rate (Hz)": 50}
SIZES = {
    "joints": [2, 4, 6, 10, 14],
    "points": [32, 100, 300, 1000],
    "horizon": [20, 50, 100, 200],
    "sensor rate (Hz)": [50, 250, 500, 1000],
}


def periods_ms(
    refits: RefitProcess, joints: int, points: int, horizon: int, rate: int
) -> list[float]:
    """The median and p99 of the work of one 20 ms period: a step, and the samples between."""
    controller, plant = chain(joints, max_points=points, horizon=horizon)
    controller, between = Controller(controller.settings, refits), [0.0]
    advance, samples = plant.advance, rate // 50

    def advance_with_samples(effort: np.ndarray, dt: float) -> None:
        t, between[0] = controller._pipeline.time, 0.0
        for k in range(1, samples):
            advance(effort, dt / samples)
            sample, began = plant.measure(), time.perf_counter()
            controller.sense(t + k * dt / samples, *sample)
            between[0] += time.perf_counter() - began
        advance(effort, dt / samples)

    plant.advance = advance_with_samples  # type: ignore[method-assign,assignment]
    steps: Iterator[float] = (step + between[0] for step in timed_steps(controller, plant))
    count = 250 if points < 1000 else 60
    return list(1e3 * np.percentile(list(itertools.islice(steps, 20, count)), [50, 99]))


def main() -> None:
    warm_up(chain(2)[0].settings)
    figure, axes = plt.subplots(1, len(SIZES), figsize=(11, 2.8), sharey=True, layout="constrained")
    header("varied", "size", "median (ms)", "p99 (ms)")
    with RefitProcess() as refits:
        for (name, sizes), axis in zip(SIZES.items(), axes, strict=True):
            times = [periods_ms(refits, *{**USUAL, name: size}.values()) for size in sizes]
            for size, cells in zip(sizes, times, strict=True):
                row(name, size, *cells)
            axis.loglog(sizes, times, "o-", label=["median", "p99"])
            axis.set_xticks(sizes, map(str, sizes))
            axis.set_xticks([], minor=True)
            axis.set_xlabel(name)
            axis.grid(alpha=0.3, which="both")
    axes[0].set_ylabel("work in a 20 ms period (ms)")
    axes[0].legend()
    OUT.mkdir(exist_ok=True)
    figure.savefig(OUT / "scaling.png", dpi=80)


if __name__ == "__main__":
    main()
