"""The time between steps, while the state and /clock come at 1 kHz and refits run.

python benchmarks/fast_topics.py
"""

import os
import tempfile
from pathlib import Path

from common import header, row, stolen_s

import numpy as np
from ros_rig import Bench

from pi_control.ros.isolation import private_network

RATE, DURATION_S = 50.0, 30.0

os.environ.update(private_network())
with tempfile.TemporaryDirectory() as folder:
    bench = Bench(Path(folder), rate=1000, sim_time=True)
    try:
        # With no feedback between steps, each command is a step.
        bench.activate(watchdog=True, rate=RATE, feedback_rate=RATE, refit_period=2.0)
        stolen_before_s = stolen_s()
        bench.spin(DURATION_S)
        stolen = stolen_s() - stolen_before_s
    finally:
        bench.close()
periods_ms = 1e3 * np.diff([t for t, _ in bench.commands])
header(
    "nominal (ms)", "median (ms)", "p99 (ms)", "missed deadlines", "steps", "refits", "stolen (s)"
)
counts = bench.status["missed_deadlines"], bench.status["steps"], bench.refits
row(1e3 / RATE, *np.percentile(periods_ms, [50, 99]), *counts, stolen)
