"""How often the 2σ band of a prediction 0.2 s ahead holds, on time that the model has not learned.

Each rig learns for 8 s under its own control, with a new goal every 1.2 s, and is then frozen for
6 s. "Waved" is the PUMA under another controller, in smooth motion at 250 Hz, through `fit`.

python benchmarks/bands.py
"""

import functools

from common import SEEDS, header, in_parallel, rig_and_plant, row

import numpy as np
from recorded import waved

from pi_control.numerics.compiled import Array
from pi_control.recordings.evaluation import fitting
from pi_control.recordings.evaluation.forecasts import forecast
from pi_control.recordings.recording import Recording


def recording(rows: Array, n: int) -> Recording:
    return Recording("", "", rows[:, 0], *np.split(rows[:, 1:], [n, 2 * n], axis=1))


def held(rig: str, seed: int) -> float:
    controller, plant = rig_and_plant(rig.removesuffix(", waved"), seed, refit_period=3600)
    n, rng, rows = controller._model.n, np.random.default_rng(seed), []
    if rig.endswith("waved"):
        whole = recording(waved(plant, 30.0, 250, seed), n)
        return fitting.fit(
            controller, *fitting.hold_out(plant.robot, [whole])
        ).forecasts.held.mean()
    ends = plant.q.copy(), np.array(controller.settings.goal or plant.q)
    for k in range(700):
        if k == 400:
            controller.tune(learning=False)
        if k % 60 == 0:
            goal = ends[k // 120 % 2].copy()
            goal[plant.robot.actuated] += rng.uniform(-0.6, 0.6, controller._model.m)
            controller.set_goal(goal)
        q, v = plant.measure()
        effort = controller.step(k / 50, q, v)
        plant.advance(effort, 0.02)
        rows.append([k / 50, *q, *v, *effort])
    return forecast(controller, controller, recording(np.array(rows[400:]), n)).held.mean()


header("rig", "within 2σ, mean of 10 seeds", "least", "most")
for name in ("cartpole", "double_cartpole", "puma560", "puma560, waved"):
    shares = in_parallel(functools.partial(held, name), SEEDS[:10])
    row(name, np.mean(shares), min(shares), max(shares))
