"""Interaction time until the cart-pole or the double pendulum is up and held.

python benchmarks/swing_up.py [cartpole|double_cartpole]
"""

import functools
import sys
from typing import Any

from common import SEEDS, header, in_parallel, rig_and_plant, row

import numpy as np

import pi_control.gp.fit  # noqa: F401  # loaded once, before the workers fork
from pi_control.sim.episodes import interaction_time_s, learn_task

NOISY_SPEED = {"position_noise": 0.001, "velocity_noise": 0.1}
VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "noise 0.001, 0.1": {"plant": NOISY_SPEED},
    "learning off": {"learning": False},
    "learning off, noise 0.001, 0.1": {"learning": False, "plant": NOISY_SPEED},
    "mean only": {"propagate_uncertainty": False},
    "order 1, 10 sweeps": {"sweep_order": 1, "sweeps": 10},
    "no restarts": {"restarts": False},
    "40 ms delay": {"plant": {"command_delay": 0.04}},
}
ROWS = {
    "cartpole": {
        "urdf": list(VARIANTS),
        "inertia": [
            "default",
            "noise 0.001, 0.1",
            "learning off",
            "mean only",
            "order 1, 10 sweeps",
        ],
        "none": ["default", "noise 0.001, 0.1", "mean only"],
    },
    "double_cartpole": {
        "urdf": ["default", "learning off", "mean only", "no restarts"],
        "inertia": ["default", "mean only"],
    },
}
NEEDED = {"cartpole": 18, "double_cartpole": 16}
TRIALS = 4


def interaction(rig: str, options: dict[str, Any], seed: int) -> float:
    controller, plant = rig_and_plant(rig, seed, **options)
    goal = np.array(controller.settings.goal)
    return interaction_time_s(list(learn_task(controller, plant, goal, TRIALS)))


for rig in sys.argv[1:] or ROWS:
    needed = NEEDED[rig]
    header(rig, "variant", f"{needed} of 20 within (s)", "median (s)", "worst (s)", "never")
    for prior, variants in ROWS[rig].items():
        for variant in variants:
            run = functools.partial(interaction, rig, {"prior": prior, **VARIANTS[variant]})
            times = np.sort(in_parallel(run, SEEDS))
            row(
                f"`{prior}`",
                variant,
                times[needed - 1],
                np.median(times),
                times[-1],
                np.isinf(times).sum(),
            )
