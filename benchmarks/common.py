"""What the benchmarks share. Import it first: it caps the threads before numpy loads."""

import dataclasses
import multiprocessing
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"
sys.path.append(str(Path(__file__).parents[1] / "test"))  # for the tests' rigs

from rigs import Loop  # noqa: E402

from pi_control import Controller  # noqa: E402
from pi_control.sim.episodes import build_plant  # noqa: E402
from pi_control.sim.plant import Plant  # noqa: E402
from pi_control.sim.scenario import load_scenario  # noqa: E402

SEEDS = range(1000, 1020)  # nothing was tuned on a seed from 1000 up
OUT = Path("out")


def rig_and_plant(
    rig: str, seed: int, plant: dict[str, Any] | None = None, **parameters: Any
) -> tuple[Controller, Plant]:
    controller = Controller.from_config(rig, seed=seed, **parameters)
    scenario = dataclasses.replace(load_scenario(rig), **(plant or {}))
    return controller, build_plant(controller.settings, controller.robot, scenario, seed)


def probe(controller: Controller, plant: Plant) -> None:
    """Let an arm be measured, which comes before any plan, and put it back for a new trial."""
    start = plant.q.copy()
    Loop(controller, plant).probe()
    plant.q[:], plant.v[:] = start, 0.0
    controller.reset()


def in_parallel(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """For results that do not depend on timing."""
    with multiprocessing.get_context("fork").Pool() as pool:
        return pool.map(function, items, chunksize=1)


def stolen_s() -> float:
    """Processor time that the host has withheld from this virtual machine so far."""
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


def row(*cells: Any) -> None:
    """One line of a Markdown table."""
    texts = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def header(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))
