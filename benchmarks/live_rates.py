"""Deadlines over ROS 2: `pi-control demo`, held for 20 s, with refits running throughout.

python benchmarks/live_rates.py
"""

import re
import subprocess
import sys
import tempfile

from common import SEEDS, header, row, stolen_s

RUNS = [
    ("cartpole", 50, 40),
    ("double_cartpole", 50, 50),
    ("puma560", 50, 30),
    ("cartpole", 100, 80),
    ("cartpole", 150, 90),
    ("cartpole", 200, 120),
    ("puma560", 100, 60),
]
FIGURES = r"([\d.]+) ms median, ([\d.]+) ms p99.*?(\d+ of \d+).*?(\d+) installed, (\d+) .*?(\d+) MB"
TITLES = "step (ms)", "p99", "missed", "refits", "memory (MB)", "task", "stolen (s)"

header("rig", "rate (Hz)", "knots", *TITLES)
for rig, rate, knots in RUNS:
    stolen_before_s = stolen_s()
    line = [sys.executable, "-m", "pi_control", "demo", rig, "--hold=20", f"--seed={SEEDS[0]}"]
    line += [f"--set=rate={rate}", f"--set=horizon={knots}", "--set=refit_period=1"]
    with tempfile.TemporaryDirectory() as folder:
        run = subprocess.run(line, cwd=folder, stdout=subprocess.PIPE, text=True)
    figures = re.search(FIGURES, run.stdout, re.DOTALL)
    assert figures, run.stdout
    median, p99, missed, installed, rejected, memory = figures.groups()
    outcome = "failed" if run.returncode else "done"
    refits, stolen = int(installed) + int(rejected), stolen_s() - stolen_before_s
    row(rig, rate, knots, median, p99, missed, refits, memory, outcome, stolen)
