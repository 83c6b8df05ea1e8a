"""From a fault until the rig receives the stop, across processes, with default timeouts.

python benchmarks/fault_latency.py [ROUNDS]

Each round starts a new controller and watchdog, beside what DDS remembers of the killed ones,
and the first fault comes within 0.2 s of the first command. A round takes about 12 s.
"""

import itertools
import math
import os
import signal
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from common import header, row

import numpy as np
from ros_rig import Bench
from std_msgs.msg import Bool

from pi_control.ros.isolation import private_network
from pi_control.settings.parsing import PARAMETERS

# The cart is clamped far from its goal, so only a stop lets go of the effort.
PLANT: dict[str, Any] = {"coulomb": (1e3, 0.0), "position_noise": 1e-4, "velocity_noise": 1e-3}
SETTINGS = {"goal": [1.5, 0.0], "learning": False, "expect_contact": True, "require_watchdog": True}
SETTINGS |= {name: PARAMETERS[name].default for name in ("state_timeout", "watchdog_timeout")}
ENDINGS = {
    "Ctrl-C": ("node", signal.SIGINT),
    "SIGTERM": ("node", signal.SIGTERM),
    "watchdog killed": ("watchdog", signal.SIGKILL),
}
HANGS_A_ROUND, MISSED_S, PLAY_M_PER_N = 3, 2.0, 0.002
latencies_ms: dict[str, list[float]] = defaultdict(list)


def pushes(bench: Bench) -> bool:
    recent = [effort[0] for t, effort in bench.commands[-3:] if t > time.time() - 0.05]
    return len(recent) == 3 and min(recent) > 9.0


def with_play(bench: Bench, state: Any) -> list[Any]:
    """The clamp gives a little, or the controller would find that its commands go nowhere."""
    state.position[0] += PLAY_M_PER_N * (bench.commands[-1][1][0] if bench.commands else 0.0)
    return [state]


def measure(bench: Bench, name: str, fault: Callable[[], Any]) -> None:
    deadline = time.monotonic() + 60.0
    while not pushes(bench):  # again, if a busy machine has tripped the watchdog
        if bench.status.get("state") == "inactive" and bench.commands:
            bench.change("activate")
        bench.spin(np.random.default_rng().uniform(0.05, 0.2))
        if time.monotonic() > deadline:
            sys.exit(bench.log() + bench.log("watchdog"))
    began = time.time()
    fault()
    bench.until(lambda: not bench.commands[-1][1] or time.time() > began + MISSED_S)
    stops = (t for t, effort in bench.commands if t > began and effort < 1.0)
    latencies_ms[name].append(1e3 * (next(stops, math.inf) - began))


def run_round(bench: Bench, ending: str) -> None:
    bench.edit = lambda state: with_play(bench, state)
    estop = bench.node.create_publisher(Bool, "pi_controller/estop", 1)
    controller = bench.start(autostart=True, **SETTINGS)
    bench.until(lambda: bench.status.get("state") == "inactive", 300)
    bench.start("watchdog", **SETTINGS)  # last, so that the controller starts the moment it may
    measure(bench, "controller killed", controller.kill)
    bench.status, controller = {}, bench.start(autostart=True, **SETTINGS)
    for _ in range(HANGS_A_ROUND):
        measure(bench, "controller hangs", lambda: controller.send_signal(signal.SIGSTOP))
        controller.send_signal(signal.SIGCONT)
    measure(bench, "e-stop", lambda: estop.publish(Bool(data=True)))
    estop.publish(Bool(data=False))
    measure(bench, "state stops", lambda: setattr(bench, "publishing", False))
    bench.publishing = True
    process, number = ENDINGS[ending]
    measure(bench, ending, lambda: bench.processes[process].send_signal(number))


os.environ.update(private_network())
rounds = int(sys.argv[1]) if sys.argv[1:] else 12
for ending in itertools.islice(itertools.cycle(ENDINGS), rounds):
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), **PLANT)
        try:
            run_round(bench, ending)
        finally:
            bench.close()
header("fault", "times", "missed", "median (ms)", "worst (ms)")
for name, values in latencies_ms.items():
    row(name, len(values), values.count(math.inf), f"{np.median(values):.0f}", f"{max(values):.0f}")
