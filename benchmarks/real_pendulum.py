"""Prediction 0.2 s ahead on recordings of a real double pendulum, each run held out in turn.

The data are the DFKI RIC Underactuated Robotics Lab's (design C.1, 2023-06-29; BSD-3-Clause):
robot.urdf and run1.csv to run3.csv in one folder. This is `pi-control fit --held-out`.

python benchmarks/real_pendulum.py FOLDER
"""

import sys
from pathlib import Path

from common import header, row

from pi_control import Controller
from pi_control.recordings.evaluation.fitting import fit
from pi_control.recordings.evaluation.forecasts import rms
from pi_control.recordings.readers.reading import read_recording

FOLDER, JOINTS = Path(sys.argv[1]), ["shoulder", "elbow"]

header("held out", "learned (rad)", "bare URDF (rad)", "within 2σ", "delay found (ms)")
for held_out in range(3):
    controller = Controller.from_config(
        urdf=FOLDER / "robot.urdf", joints=JOINTS, gravity_compensated=False
    )
    paths = [FOLDER / f"run{k}.csv" for k in (1, 2, 3)]
    runs = [read_recording(path, controller.robot, controller.settings) for path in paths]
    test = runs.pop(held_out)
    forecasts = fit(controller, runs, [test]).forecasts
    errors = rms(forecasts.errors), rms(forecasts.urdf_errors)
    delay_ms = 1e3 * controller.status.delay_s
    row(f"run {held_out + 1}", *errors, forecasts.held.mean(), delay_ms)
