"""Experiment 1 of Pan et al. (2015): terminal desirability and computing time, by trial.

As there: the prior `inertia`; trials of 60 steps of 20 ms that plan to their own end; and 2 random
rollouts first for the cart-pole, 6 for the double pendulum. Ψ_T = exp(-eᵀ Q e), with the rig's Q.
The baseline, iterative path-integral control, has the true model and so nothing to learn.

python benchmarks/paper_carts.py
"""

import time

from common import OUT, SEEDS, header, rig_and_plant, row

import iterative_pi
import numpy as np
from matplotlib.figure import Figure

import pi_control.gp.fit  # noqa: F401  # loaded before the clock runs
from pi_control import Controller
from pi_control.costs.cost import Cost
from pi_control.recordings.report.picture import save_figure
from pi_control.sim.plant import Plant

STEPS, DT, TRIALS, TERMINAL_S = 60, 0.02, 6, 5.0
RANDOM_ROLLOUTS = {"cartpole": 2, "double_cartpole": 6}
VARIANTS = {"adaptive control cost": True, "fixed control cost": False}


def task_cost(controller: Controller) -> Cost:
    return controller._mpc.objective.cost(np.zeros((1, 3 * len(controller.joints))))


def desirability(controller: Controller, plant: Plant) -> float:
    goal = np.array(controller.settings.goal)
    error = np.append(plant.robot.difference(plant.q, goal), plant.v)
    return np.exp(-task_cost(controller).tracking.weights @ error**2)


def baseline(rig: str) -> list[list[tuple[float, float]]]:
    """One trial a seed, which stands for all of that seed's trials."""
    controller, plant = rig_and_plant(rig, 0, prior="inertia", terminal_weight=TERMINAL_S)
    cost = task_cost(controller)
    problem = iterative_pi.true_problem(plant, cost, np.array(controller.settings.goal))
    results = []
    for seed in SEEDS[:5]:
        plant = rig_and_plant(rig, seed, prior="inertia")[1]
        computing_s = iterative_pi.drive(problem, plant, STEPS, seed)
        results.append([(desirability(controller, plant), computing_s)] * TRIALS)
    return results


def trials(rig: str, adaptive: bool, seed: int) -> list[tuple[float, float]]:
    options = {
        "adapt_control_cost": adaptive,
        "terminal_weight": TERMINAL_S,
        "sweeps": 4,
        "excitation": 0,
    }
    controller, plant = rig_and_plant(rig, seed, prior="inertia", **options)
    rng, limit, results = np.random.default_rng(seed), plant.robot.max_effort, []
    for _ in range(RANDOM_ROLLOUTS[rig]):
        plant.reset()
        controller.reset()
        for k, effort in enumerate(np.repeat(rng.uniform(-limit, limit, (STEPS // 5, 1)), 5, 0)):
            controller.observe(k * DT, *plant.measure(), effort)
            plant.advance(effort, DT)
    for _ in range(TRIALS):
        plant.reset()
        controller.reset()
        computing_s = 0.0
        for k in range(STEPS):
            controller.tune(horizon=max(STEPS - k, 2))
            sample, began = plant.measure(), time.thread_time()
            effort = controller.step(k * DT, *sample)
            computing_s += time.thread_time() - began
            plant.advance(effort, DT)
        results.append((desirability(controller, plant), computing_s))
    return results


figure = Figure(figsize=(9, 5), layout="constrained")
panels = figure.subplots(2, 2, sharex=True)
header("rig", "variant", *(f"Ψ, trial {k + 1}" for k in range(TRIALS)), "computing (s a trial)")
for column, rig in zip(panels.T, RANDOM_ROLLOUTS, strict=True):
    runs = {name: [trials(rig, on, seed) for seed in SEEDS[:5]] for name, on in VARIANTS.items()}
    runs["iterative PI, true model"] = baseline(rig)
    for name, run in runs.items():
        results = np.array(run)
        low, middle, high = np.percentile(results, [25, 50, 75], axis=0)
        row(rig, name, *middle[:, 0], results[..., 1].mean())
        for i, axes in enumerate(column):
            axes.plot(range(1, TRIALS + 1), middle[:, i], "o-", label=name)
            axes.fill_between(range(1, TRIALS + 1), low[:, i], high[:, i], alpha=0.2)
    column[0].set(title=rig, ylabel="terminal desirability", ylim=(0, 1.05))
    column[1].set(xlabel="trial", ylabel="computing time (s)", ylim=(0, None))
panels[0, 0].legend()
save_figure(figure, OUT / "paper_carts.png")
