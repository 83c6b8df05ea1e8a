"""From a fault to the first command of the stop, across processes, with default timeouts.

python benchmarks/fault_latency.py
"""

import os
import signal
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from common import header, row

import numpy as np
from ros_rig import Bench
from std_msgs.msg import Bool

from pi_control.control.settings import PARAMETERS
from pi_control.ros.isolation import private_network

RUNS = 4
DEFAULTS = {name: PARAMETERS[name].default for name in ("state_timeout", "watchdog_timeout")}
FAULTS: dict[str, Callable[[Bench, Any], None]] = {
    "controller killed": lambda bench, _: bench.processes["node"].kill(),
    "controller hangs": lambda bench, _: bench.processes["node"].send_signal(signal.SIGSTOP),
    "Ctrl-C": lambda bench, _: bench.processes["node"].send_signal(signal.SIGINT),
    "SIGTERM": lambda bench, _: bench.processes["node"].terminate(),
    "e-stop": lambda _, estop: estop.publish(Bool(data=True)),
    "state stops": lambda bench, _: setattr(bench, "publishing", False),
    "watchdog killed": lambda bench, _: bench.processes["watchdog"].kill(),
}


def latency_ms(folder: Path, fault: Callable[[Bench, Any], None]) -> float:
    """The cart is clamped far from its goal, so only a stop lets go of the effort."""
    bench = Bench(folder, coulomb=(1e3, 0.0), position_noise=1e-4, velocity_noise=1e-3)
    try:
        estop = bench.node.create_publisher(Bool, "pi_controller/estop", 1)
        bench.activate(
            watchdog=True, goal=[1.5, 0.0], learning=False, expect_contact=True, **DEFAULTS
        )
        bench.spin(1.0 + np.random.default_rng().uniform(0, 0.1))
        assert bench.commands[-1][1] > 9.0, bench.log()
        began = time.time()
        fault(bench, estop)
        bench.until(lambda: bench.commands[-1][1] < 1.0)
        return 1e3 * (next(t for t, effort in bench.commands if t > began and effort < 1.0) - began)
    finally:
        bench.close()


os.environ.update(private_network())
header("fault", "median (ms)", f"worst of {RUNS} (ms)")
with tempfile.TemporaryDirectory() as folder:
    for name, fault in FAULTS.items():
        latencies = [latency_ms(Path(folder), fault) for _ in range(RUNS)]
        row(name, round(np.median(latencies)), round(max(latencies)))
