"""One whole learning step, beside peers. They take turns, so that both meet the same machine.

pip install -e '.[benchmark]' && python benchmarks/speed.py [--compiled]

--compiled adds pytorch_mppi under torch.compile, which needs a C++ compiler.
"""

import gc
import itertools
import sys
from collections.abc import Iterator
from typing import Any

from common import SEEDS, header, rig_and_plant, row

import numpy as np
from mppi_peer import mppi_step
from peers import crocoddyl_steps, gpytorch_dynamics, mppi_steps
from workloads import timed_steps

from pi_control import Controller
from pi_control.control.warm_up import warm_up
from pi_control.learning.refit_process import RefitProcess
from pi_control.numerics.compiled import Array

TURNS, STEPS_A_TURN = 10, 100


def ours(
    refits: RefitProcess, rig: str, new_goals: bool = True, **parameters: Any
) -> tuple[Controller, Iterator[float]]:
    """As in the node, refits run in another process."""
    controller, plant = rig_and_plant(rig, SEEDS[0], **parameters)
    warm_up(controller.settings)
    controller = Controller(controller.settings, refits)
    return controller, timed_steps(controller, plant, new_goals)


def take(steps: Iterator[float], count: int) -> Array:
    return 1e3 * np.fromiter(itertools.islice(steps, count), float)


def summary(times_ms: Array) -> Array:
    return np.percentile(times_ms, [50, 99, 100])


def compare(work: str, name: str, we: Iterator[float], peer: Iterator[float], turn: int) -> None:
    take(peer, 2)
    gc.freeze()  # as the node does once it is configured
    turns = [(take(we, STEPS_A_TURN), take(peer, turn)) for _ in range(TURNS)]
    our_ms, peer_ms = (summary(np.concatenate(column)) for column in zip(*turns, strict=True))
    texts = (" / ".join(f"{x:.3g}" for x in xs) for xs in (our_ms, peer_ms, peer_ms / our_ms))
    row(work, name, *texts)


def main() -> None:
    with RefitProcess() as refits:
        refits.submit(int).result()
        header("work", "peer", "ours (ms): p50 / p99 / max", "peer (ms)", "peer / ours")
        we = ours(refits, "cartpole", horizon=60, max_points=300)[1]
        peer = mppi_steps(mppi_step(gpytorch_dynamics(300)))
        compare("cart-pole, 60 knots, 300 points", "`pytorch_mppi` on GPyTorch", we, peer, 2)
        for compiled in [False, True][: 1 + ("--compiled" in sys.argv)]:
            we, peer = ours(refits, "cartpole", horizon=60)[1], mppi_step(compiled=compiled)
            name = "`pytorch_mppi`, known model" + ", compiled" * compiled
            compare("cart-pole, 60 knots", name, we, mppi_steps(peer), 30)
        controller, we = ours(refits, "puma560", horizon=100)
        peer = crocoddyl_steps(controller, rig_and_plant("puma560", 0)[1].q)
        compare("PUMA, 100 knots", "`crocoddyl`, known model", we, peer, STEPS_A_TURN)

        header("during refits", "goal", "p50 (ms)", "p99", "max", "p99 / p50", "refits")
        rigs = ("cartpole", 60), ("puma560", 100)
        for new_goals, (rig, knots) in itertools.product((False, True), rigs):
            controller, we = ours(refits, rig, new_goals, horizon=knots, refit_period=0.1)
            take(we, 200)  # past the swing-up
            learner = controller._learner
            before, times_ms = learner.refits_installed + learner.refits_rejected, take(we, 3000)
            p50, p99, most = summary(times_ms)
            count = learner.refits_installed + learner.refits_rejected - before
            row(
                f"{rig}, {knots} knots",
                "new every 2 s" if new_goals else "held",
                p50,
                p99,
                most,
                p99 / p50,
                count,
            )


if __name__ == "__main__":
    main()
