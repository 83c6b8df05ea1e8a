"""The main kernel against the processor's limit; and what a step allocates and collects.

python benchmarks/kernels.py
"""

import gc
import itertools
import re
import time
import timeit
import tracemalloc
from collections.abc import Callable
from typing import Any

from common import SEEDS, header, rig_and_plant, row

import numba
import numpy as np
from workloads import fill_points, timed_steps

from pi_control import Controller
from pi_control.control.warm_up import warm_up
from pi_control.gp import moments
from pi_control.learning.refit_process import RefitProcess
from pi_control.numerics import linalg
from pi_control.numerics.simd import WIDTH, splat, total

ROUNDS, EXP_OPERATIONS = 100_000, 18


@numba.njit
def multiply_and_add(x: float) -> float:
    """Ten independent chains of fused operations, and nothing else."""
    a, b, c, d, e = splat(x), splat(2 * x), splat(3 * x), splat(4 * x), splat(5 * x)
    f, g, h, i, j = splat(6 * x), splat(7 * x), splat(8 * x), splat(9 * x), splat(10 * x)
    for _ in range(ROUNDS):
        a, b, c, d, e = a * x + x, b * x + x, c * x + x, d * x + x, e * x + x
        f, g, h, i, j = f * x + x, g * x + x, h * x + x, i * x + x, j * x + x
    return total(a + b + c + d + e + f + g + h + i + j)


def best_s(call: Callable[[], Any]) -> float:
    call()
    return min(timeit.repeat(call, number=10, repeat=50)) / 10


def vector_share(kernel: Any) -> str:
    """Of its floating-point arithmetic instructions. A cached kernel shows none, so compile it."""
    fresh = numba.njit(**{k: kernel.targetoptions[k] for k in ("fastmath", "error_model")})(
        kernel.py_func
    )
    fresh.compile(kernel.signatures[0])
    found = re.findall(
        r"v?(?:fn?m(?:add|sub)\d*|add|sub|mul)([ps])d\s.*?%([xyz])mm",
        fresh.inspect_asm()[fresh.signatures[0]],
    )
    packed = [width for kind, width in found if kind == "p"]
    return f"{len(packed)} of {len(found)}, {max(packed)}mm"


def arithmetic() -> None:
    peak = 10 * WIDTH * ROUNDS / best_s(lambda: multiply_and_add(0.5))
    print(f"One core does {peak / 1e9:.1f} G multiply-adds a second.")
    header("kernel", "µs", "share of that limit", "vector instructions")
    for rig, points in (("cartpole", 300), ("puma560", 32)):
        controller, _ = rig_and_plant(rig, SEEDS[0], max_points=points)
        fill_points(controller, np.random.default_rng(0))
        step, (inputs, outputs) = (
            controller._model.step,
            (len(controller._model.prior.basis.inputs), controller._model.n),
        )
        covariance = 1e-3 * np.eye(inputs)

        def match(step: Any = step, covariance: Any = covariance) -> None:
            moments.match_mean(step.gp, step.alpha, covariance[0], covariance, step.moments)
            moments.match_covariance(step.gp, step.alpha, covariance, step.moments)

        seconds = best_s(match)
        moments._add_four_rows(step.gp, step.alpha, 0, 1.0, step.moments)
        work = 0.5 * points**2 * (inputs + EXP_OPERATIONS + 2 * outputs)
        share = vector_share(moments._add_four_rows)
        row(
            f"moments, {rig}, {points} points", 1e6 * seconds, f"{work / seconds / peak:.0%}", share
        )
    a, b, out = np.ones((60, 52)), np.ones((52, 52)), np.ones((60, 52))
    arguments = a, (0, 52, 1), b, (60, 52, 52), 1.0, False, out
    seconds = best_s(lambda: linalg.block_product(*arguments))
    share = vector_share(linalg.block_product)
    row("product, 60 by 52 by 52", 1e6 * seconds, f"{a.size * 52 / seconds / peak:.0%}", share)


def memory(refits: RefitProcess) -> None:
    header(
        "rig", "held at once in a step, median (kB)", "collections in 3,000 steps", "longest (ms)"
    )
    for rig in ("cartpole", "puma560"):
        controller, plant = rig_and_plant(rig, SEEDS[0])
        warm_up(controller.settings)
        steps, marks, peaks = timed_steps(Controller(controller.settings, refits), plant), [], []
        gc.freeze()  # as the node does
        gc.callbacks.append(lambda *_, marks=marks: marks.append(time.perf_counter()))
        list(itertools.islice(steps, 3000))
        gc.callbacks.pop()
        tracemalloc.start()
        for _ in range(200):
            tracemalloc.reset_peak()
            before = tracemalloc.get_traced_memory()[0]
            next(steps)
            peaks.append(tracemalloc.get_traced_memory()[1] - before)
        tracemalloc.stop()
        pauses_ms = 1e3 * np.diff(marks)[::2]
        row(rig, np.median(peaks) / 1e3, len(pauses_ms), pauses_ms.max(initial=0.0))


if __name__ == "__main__":
    arithmetic()
    with RefitProcess() as process:
        memory(process)
