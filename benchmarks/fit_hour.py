"""Time and peak memory of `pi-control fit` on 500 Hz recordings of a simulated PUMA 560.

One minute is simulated and repeated, with a pause between, into an MCAP bag, an SQLite bag and CSV.

python benchmarks/fit_hour.py [MINUTES ...]   (default: 15 60)
"""

import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import SEEDS, header, rig_and_plant, row

import numpy as np
from recorded import messages_of, titles, waved, write_bag

from pi_control.recordings.readers.reading import read_recording

RATE, PERIOD_S = 500, 61.0


def prepare(path: Path, minutes: int, form: str) -> None:
    rows = np.tile(MINUTE, (minutes, 1))
    rows[:, 0] += PERIOD_S * np.repeat(np.arange(minutes), len(MINUTE))
    if form == "CSV":
        np.savetxt(path, rows, "%.9g", ",", header=",".join(titles(CONTROLLER.joints)), comments="")
    else:
        write_bag(path, messages_of(rows, CONTROLLER.joints), form)
    began = time.process_time()
    read_recording(path, CONTROLLER.robot, CONTROLLER.settings)
    path.with_name("reading_s").write_text(str(time.process_time() - began))


CONTROLLER, plant = rig_and_plant("puma560", SEEDS[0], {"command_delay": 0.006})
MINUTE = waved(plant, 60.0, RATE, SEEDS[0])
header(
    "form",
    "minutes",
    "all (s)",
    "processor (s)",
    "of it reading (s)",
    "peak memory (MB)",
    "error (rad)",
    "bare URDF (rad)",
    "within 2σ",
    "delay of 6 ms",
)
for form in ("MCAP", "SQLITE3", "CSV"):
    for minutes in map(int, sys.argv[1:] or [15, 60]):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "recording"
            # In a child, since `fit` would inherit the peak memory of this process.
            writer = multiprocessing.get_context("fork").Process(
                target=prepare, args=(path, minutes, form)
            )
            writer.start()
            writer.join()
            line = [sys.executable, "-m", "pi_control", "fit", "puma560", str(path)]
            began = time.perf_counter()
            with subprocess.Popen(line, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
                said, (_, _, usage) = process.stdout.read(), os.wait4(process.pid, 0)
            seconds = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
            reading_s = float(path.with_name("reading_s").read_text())
        errors = re.search(r"all +(\S+) +(\S+) +(\S+)", said).groups()
        delay = re.search(r"delay +(\S+ ms)", said)[1]
        row(form, minutes, *seconds, reading_s, round(usage.ru_maxrss * 1024 / 1e6), *errors, delay)
