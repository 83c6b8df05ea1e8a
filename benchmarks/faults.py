"""Faults of sensors, motors and the world, on nine arms in MuJoCo: the worst run of each kind.

python benchmarks/faults.py [--seeds N] [CASE ...]

It needs the `benchmark` extra. The case `hours` works each arm for 10 minutes. All cases with 20
seeds take about 30 minutes on two cores.
"""

import argparse
import sys
from pathlib import Path

from common import SEEDS, header, in_parallel, row

import pi_control.gp.fit  # noqa: F401  # loaded once, before the workers fork

sys.path.append(str(Path(__file__).parents[1] / "test"))
from fault_cases import CASES, work
from fault_setup import Figure, missed, model_file
from stock_arms import ARMS

WORKING_S = 600.0


def run(job: tuple[str, str, int]) -> list[Figure]:
    case, arm, seed = job
    return CASES[case](ARMS[arm], seed)


def report(case: str, seeds: int) -> None:
    jobs = [(case, arm, seed) for arm in ARMS for seed in SEEDS[:seeds]]
    runs = in_parallel(run, jobs)
    worst: dict[str, Figure] = {}
    for figure in sorted((f for figures in runs for f in figures), key=lambda f: f.value):
        worst[figure.name] = figure
    counts = {
        f.name: sum(g.value for figures in runs for g in figures if g.name == f.name)
        for f in worst.values()
        if not f.limit
    }
    seen = [f"{f.name} {f.value:.3g} ({f.limit:g})" for f in worst.values() if f.limit]
    seen += [f"{name}: {count:g}" for name, count in counts.items() if count]
    failed = [arm for (_, arm, _), figures in zip(jobs, runs, strict=True) if missed(figures)]
    misses = "; ".join(f"{arm} {failed.count(arm)}" for arm in dict.fromkeys(failed))
    row(case.replace("_", " "), ", ".join(seen), misses or "none")


def at_work(arm: str) -> tuple[float, bool, float, float]:
    """Seconds until a fault, whether one came, the top speed, and the false changes."""
    rig, figures = work(ARMS[arm], SEEDS[0], WORKING_S)
    values = {figure.name: figure.value for figure in figures}
    return (
        rig.t,
        bool(rig.controller.fault),
        values["speed / limit"],
        values["false changes of dynamics"],
    )


def learn(job: tuple[str, int]) -> None:
    model_file(ARMS[job[0]], job[1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=len(SEEDS))
    everything = ["hours" if case == "working" else case for case in CASES]  # at full length
    parser.add_argument("cases", nargs="*", default=everything)
    cases, seeds = (arguments := parser.parse_args()).cases, arguments.seeds
    in_parallel(learn, [(arm, SEEDS[0] + k) for arm in ARMS for k in range(2)])
    header("Case", "Worst run (limit)", f"Runs of {seeds} an arm that miss a limit")
    for case in (case for case in cases if case != "hours"):
        report(case, seeds)
    if "hours" in cases:
        header("Arm", "Worked (s)", "False fault", "Speed / limit", "False changes")
        results = in_parallel(at_work, list(ARMS))
        for arm, (seconds, fault, speed, changes) in zip(ARMS, results, strict=True):
            row(arm, f"{seconds:.0f}", "yes" if fault else "no", f"{speed:.2f}", f"{changes:g}")
        hours = sum(result[0] for result in results) / 3600.0
        print(f"\n{sum(result[1] for result in results) / hours:.2f} false faults an hour")
