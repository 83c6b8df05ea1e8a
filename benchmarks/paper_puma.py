"""Experiment 2 of Pan et al. (2015): eight PUMA targets, learned one by one or composed.

As there: the prior `inertia`; trials of 2 s; 3 rollouts of random motion, then 3 trials, for each
target; and a composite for each from the other seven, with no sample of its own. The targets lie
on an arc. The last column is that composite as the warm start of the planner, learning off.

python benchmarks/paper_puma.py
"""

from common import OUT, SEEDS, header, in_parallel, rig_and_plant, row

import numpy as np
from matplotlib.figure import Figure

from pi_control import Controller
from pi_control.learning.saved_model import SavedModel
from pi_control.numerics.compiled import Array
from pi_control.recordings.report.picture import save_figure
from pi_control.sim.episodes import run_trial
from pi_control.sim.plant import Plant

SEED = SEEDS[0]
TARGETS = np.array([[yaw, 0.4, -2.4, 0.0, 0.4, 0.0] for yaw in np.linspace(-0.7, 0.7, 8)])


def reach_mm(controller: Controller, plant: Plant, target: Array) -> float:
    plant.reset()
    controller.reset()
    return 1e3 * run_trial(controller, plant, target, 2.0, until_success=False).distances_m[-1]


def learn_alone(k: int) -> tuple[float, SavedModel]:
    controller, plant = rig_and_plant("puma560", SEED, prior="inertia")
    rng, start = np.random.default_rng(k), plant.q.copy()
    for _ in range(3):
        controller.set_goal(wander := start + rng.uniform(-0.5, 0.5, 6))
        reach_mm(controller, plant, wander)
    controller._mpc.library.controllers.clear()
    controller.set_goal(TARGETS[k])
    return [reach_mm(controller, plant, TARGETS[k]) for _ in range(3)][-1], controller.snapshot()


independent, models = zip(*in_parallel(learn_alone, range(8)), strict=True)
controller, plant = rig_and_plant("puma560", SEED, prior="inertia", learning=False)
places = [plant.frame.pose(target)[:3, 3] for target in TARGETS]
print(f"The targets are {1e3 * np.linalg.norm(places[1] - places[0]):.0f} mm apart.")
names = ["independent", "composite", "composite, λ = 0.01", "planner from the composite"]
header("target", *(f"{name} (mm)" for name in names))
table = []
for k, target in enumerate(TARGETS):
    others = [*models[:k], *models[k + 1 :]]
    controller._learner.restore(others[k % 7].knowledge.copy())
    controller._mpc.library.controllers = [c for model in others for c in model.controllers]
    errors = [independent[k]]
    for temperature, start in (
        (100.0, controller.compose),
        (0.01, controller.compose),
        (100.0, controller.set_goal),
    ):
        controller.tune(composition_temperature=temperature)
        start(target)
        errors.append(reach_mm(controller, plant, target))
    table.append(errors)
    row(k + 1, *errors)

figure = Figure(figsize=(9, 3.5), layout="constrained")
axes = figure.subplots()
for i, (name, errors) in enumerate(zip(names, np.transpose(table), strict=True)):
    axes.bar(np.arange(1, 9) + 0.2 * (i - 1.5), errors, 0.2, label=name, log=True)
axes.set(xlabel="target", ylabel="error after 2 s (mm)")
figure.legend(loc="outside upper center", ncols=4)
save_figure(figure, OUT / "paper_puma.png")
