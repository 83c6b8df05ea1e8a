"""The parameter `smoothing` beside the default linearisation, at stiction and at a rail's end.

python benchmarks/smoothed_joints.py
"""

import functools
import math
import time

from common import SEEDS, header, in_parallel, rig_and_plant, row

import numpy as np

import pi_control.gp.fit  # noqa: F401  # loaded once, before the workers fork
from pi_control.sim.episodes import run_trial

DT, RAIL_M = 0.02, 0.3


def creep(smoothing: float, seed: int) -> tuple[float, float, float]:
    """Each PUMA joint goes out and back in 4 s, at 0.05 rad/s at most. Breakaway is twice sliding.

    Returns the RMS error (mrad), the RMS change of effort (% of full) and the step time (ms).
    """
    hard_start = {"stiction": 1.0, "start_noise": 0.0}
    controller, plant = rig_and_plant("puma560", seed, hard_start, smoothing=smoothing)
    rng, times = np.random.default_rng(seed), DT * np.arange(201)
    sizes, phases = rng.uniform(0.015, 0.03, 6) * rng.choice([-1, 1], 6), math.tau * times / 4
    wanted = plant.q + np.outer(1 - np.cos(phases), sizes)
    controller.set_trajectory(times, wanted, np.outer(math.tau / 4 * np.sin(phases), sizes))
    errors, efforts, times_s = [], [], []
    for k, t in enumerate(times[:-1]):
        sample, began = plant.measure(), time.thread_time()
        efforts.append(controller.step(t, *sample))
        times_s.append(time.thread_time() - began)
        plant.advance(efforts[-1], DT)
        errors.append(plant.q - wanted[k + 1])
    changes = np.diff(efforts, axis=0) / controller.robot.max_effort
    rms = [math.sqrt(np.mean(np.square(values))) for values in (errors, changes)]
    return 1e3 * rms[0], 100 * rms[1], 1e3 * float(np.median(times_s))


def swing(smoothing: float, speed: float, seed: int) -> tuple[float, bool, float]:
    """One 6 s trial on a short rail, the cart starting at `speed`, m/s.

    Returns when the hold ended, whether the cart struck an end, and the step time (ms).
    """
    rail = {"cart": {"min_position": -RAIL_M, "max_position": RAIL_M, "weight": 3.0}}
    controller, plant = rig_and_plant("cartpole", seed, smoothing=smoothing, joint=rail)
    plant.v[0] = speed
    trial = run_trial(controller, plant, np.array([0.0, math.pi]), 6.0)
    struck = np.abs(trial.positions)[:, 0].max() > RAIL_M - 1e-3
    return trial.success_s or math.inf, struck, 1e3 * float(np.median(trial.step_times_s))


if __name__ == "__main__":
    header("`smoothing`", "RMS error (mrad)", "seeds won", "effort change (%)", "step (ms)")
    for smoothing in 0.0, 0.02, 0.2:
        results = np.array(in_parallel(functools.partial(creep, smoothing), SEEDS))
        if not smoothing:
            plain = results[:, 0]
        error, change, step_ms = np.median(results, axis=0)
        row(smoothing, error, (results[:, 0] < plain).sum() if smoothing else "", change, step_ms)

    header("start (m/s)", "`smoothing`", "swung up", "median (s)", "struck an end", "step (ms)")
    for speed in 0.0, 3.0:
        for smoothing in 0.0, 0.02, 0.2:
            results = np.array(in_parallel(functools.partial(swing, smoothing, speed), SEEDS))
            held_s, struck, step_ms = results.T
            counts = np.isfinite(held_s).sum(), int(struck.sum())
            row(speed, smoothing, counts[0], np.median(held_s), counts[1], np.median(step_ms))
