"""The time of everything else that users call, on a small and a large arm.

python benchmarks/interfaces.py [--cold]

--cold adds `configure` with an empty compile cache.
"""

import contextlib
import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from common import header, row

import numpy as np
import yaml
from recorded import as_csv, waved
from ros_rig import PROGRAM, Bench
from workloads import chain, fill_points

from pi_control import Controller
from pi_control.ros.isolation import private_network

ARMS = (2, 32), (14, 1000)  # joints and points


def seconds(call: Callable[..., Any], *arguments: Any) -> float:
    began = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - began


def command(folder: Path, *words: str) -> None:
    subprocess.run([*PROGRAM, *words], cwd=folder, check=True, capture_output=True)


@contextlib.contextmanager
def bench_for(folder: Path, rig: str, rate: int = 200) -> Iterator[Bench]:
    with contextlib.closing(Bench(folder, rig, rate)) as bench:
        yield bench


def configure_s(folder: Path, config: Path | None = None) -> float:
    with bench_for(folder, "cartpole") as bench:
        bench.start(config=config)
        bench.state()
        bench.change("cleanup")  # refused, but it connects the client
        took = seconds(bench.change, "configure")
        assert bench.state() == "inactive", bench.log()
        return took


def latency_ms(folder: Path, rig: str) -> Iterator[str]:
    """From publishing a joint state to the arrival of the next command, with 50 Hz planning."""
    with bench_for(folder, rig) as bench:
        bench.activate(watchdog=True)
        bench.spin(5.0)
        sent: list[float] = []
        bench.edit = lambda message: sent.append(time.time()) or [message]
        bench.spin(10.0)
    arrivals = np.array([t for t, _ in bench.commands])
    waits = arrivals[np.searchsorted(arrivals, sent[:-20])] - sent[:-20]
    return (f"{x:.2f}" for x in 1e3 * np.percentile(waits, [50, 99, 100]))


def offline(folder: Path, joints: int, points: int) -> dict[str, float]:
    controller, plant = chain(joints, max_points=points)
    rows, config = waved(plant, 30.0, 200), folder / "arm.yaml"
    (folder / "run.csv").write_text(as_csv(rows, controller.joints))
    parameters = {
        k: v for k, v in controller.settings.as_parameters().items() if v not in (None, "", ())
    }
    config.write_text(yaml.safe_dump({"/**": {"ros__parameters": parameters}}))
    times = {"`configure`, warm": configure_s(folder, config)}
    for words in (["fit", "--replace"], ["report"]):
        files = ["arm.yaml", "run.csv", *["arm.pimodel"] * (words == ["report"])]
        times[f"`{words[0]}`, 30 s at 200 Hz"] = seconds(command, folder, *words, *files)
    controller, path = Controller.from_config(config), folder / "saved.pimodel"
    controller.load(folder / "arm.pimodel")
    controller.refit()  # loads torch
    times["`refit`"] = seconds(controller.refit)
    fill_points(controller, np.random.default_rng(0))
    times["`save`"], times["`load`"] = (
        seconds(controller.save, path),
        seconds(controller.load, path),
    )
    return times


def main() -> None:
    os.environ.update(private_network())
    with tempfile.TemporaryDirectory() as name:
        root, folders = Path(name), itertools.count()

        def folder() -> Path:
            (path := root / str(next(folders))).mkdir()
            return path

        configure_s(folder())
        columns = [offline(folder(), *arm) for arm in ARMS]
        header("seconds", *(f"{joints} joints, {points} points" for joints, points in ARMS))
        for key in columns[0]:
            row(key, *(column[key] for column in columns))
        row(
            "`pi-control --help`",
            np.median([seconds(command, root, "--help") for _ in range(9)]),
            "",
        )
        header("state to command (ms)", "p50", "p99", "max")
        for rig in ("cartpole", "puma560"):
            row(rig, *latency_ms(folder(), rig))
        if "--cold" in sys.argv:
            os.environ["NUMBA_CACHE_DIR"] = str(folder())
            print(f"\n`configure`, cold: {configure_s(folder()):.0f} s")


if __name__ == "__main__":
    main()
