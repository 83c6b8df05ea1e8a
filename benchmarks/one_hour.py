"""Memory and step time over one simulated hour, with a new goal every 10 s.

Step time is processor time, and includes the refits, which run inside `step` here.

python benchmarks/one_hour.py [RIG]
"""

import re
import sys
import time
from pathlib import Path

from common import SEEDS, header, rig_and_plant, row

import numpy as np

rig = sys.argv[1] if sys.argv[1:] else "cartpole"
controller, plant = rig_and_plant(rig, SEEDS[0])
centre, rng = np.array(controller.settings.goal or plant.q), np.random.default_rng(0)
times_ms, step = np.zeros(30_000), 0
header("minutes", "resident (MB)", "step, median (ms)", "p99 (ms)", "goals missed", "fault")
for minutes in range(10, 61, 10):
    missed = 0
    for k in range(len(times_ms)):
        if k % 500 == 0:
            goal = centre.copy()
            goal[plant.robot.actuated] += rng.uniform(-0.5, 0.5, len(plant.robot.actuated))
            controller.set_goal(goal)
        sample, began = plant.measure(), time.thread_time()
        effort = controller.step(step / 50, *sample)
        times_ms[k], step = 1e3 * (time.thread_time() - began), step + 1
        plant.advance(effort, 0.02)
        if k % 500 == 499:
            miss = plant.frame.pose(plant.q)[:3, 3] - plant.frame.pose(goal)[:3, 3]
            missed += np.linalg.norm(miss) > plant.scenario.tolerance
    resident_kb = int(re.findall(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    row(
        minutes,
        round(resident_kb * 1.024e-3),
        *np.percentile(times_ms, [50, 99]),
        missed,
        controller.fault or "none",
    )
