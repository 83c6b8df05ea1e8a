"""Prediction 0.2 s ahead on recordings of a real double pendulum, each run held out in turn.

The data are the DFKI RIC Underactuated Robotics Lab's (design C.1, 2023-06-29; BSD-3-Clause):
robot.urdf and run1.csv to run3.csv in one folder.

python benchmarks/real_pendulum.py FOLDER
"""

import sys
from pathlib import Path

from common import header, row

import numpy as np
from scipy.signal import savgol_filter

from pi_control import Controller
from pi_control.numerics.compiled import Array

FOLDER, DT, STEPS = Path(sys.argv[1]), 0.02, 10


def new_controller() -> Controller:
    joints = ["shoulder", "elbow"]
    return Controller.from_config(
        urdf=FOLDER / "robot.urdf", joints=joints, gravity_compensated=False
    )


def errors_and_spreads(controller: Controller, run: Array) -> tuple[Array, Array]:
    times, grid = run[:, 0], np.linspace(0, run[-1, 0], len(run))
    measured = np.transpose([np.interp(grid, times, column) for column in run[:, 1:3].T])
    q, v = (savgol_filter(measured, 21, 3, deriv=d, delta=grid[1], axis=0) for d in (0, 1))
    impulse = np.vstack([[0, 0], np.cumsum(run[:-1, 5:7] * np.diff(times)[:, None], axis=0)])
    errors, spreads = [], []
    for k in range(25, len(grid) - 150, 25):
        knots = grid[k] + DT * np.arange(STEPS + 1)
        efforts = np.diff([np.interp(knots, times, column) for column in impulse.T]).T / DT
        prediction = controller.predict(q[k], v[k], efforts)
        errors.append(prediction.mean[-1, :2] - [np.interp(knots[-1], grid, c) for c in q.T])
        spreads.append(np.sqrt(prediction.cov[-1].diagonal()[:2]))
    return np.array(errors), np.array(spreads)


runs = [np.loadtxt(FOLDER / f"run{k}.csv", delimiter=",", skiprows=1) for k in (1, 2, 3)]
header("held out", "learned (rad)", "bare URDF (rad)", "within 2σ", "delay found (ms)")
for held_out, test in enumerate(runs):
    controller = new_controller()
    for run in runs[:held_out] + runs[held_out + 1 :]:
        controller.reset()
        for sample in run:
            controller.observe(sample[0], sample[1:3], sample[3:5], sample[5:7])
    controller.refit()
    (learned, spread), (bare, _) = (
        errors_and_spreads(c, test) for c in (controller, new_controller())
    )
    rms = (np.sqrt(np.mean(errors**2)) for errors in (learned, bare))
    row(
        f"run {held_out + 1}",
        *rms,
        np.mean(np.abs(learned) < 2 * spread),
        1e3 * controller.tracker.delay.delay_s,
    )
