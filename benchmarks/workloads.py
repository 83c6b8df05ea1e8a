"""Closed loops whose steps are timed, for the speed benchmarks."""

import time
from collections.abc import Iterator
from typing import Any

import common

import numpy as np
from rigs import joint, link, plant_for, urdf

from pi_control import Controller
from pi_control.gp.posterior import Observation, update
from pi_control.sim.plant import Plant

GOAL_PERIOD_S = 2.0


def chain(joints: int, **parameters: Any) -> tuple[Controller, Plant]:
    """A geared arm of any length, with hinges about each axis in turn."""
    parts, names = [], [f"j{i}" for i in range(joints)]
    for i, name in enumerate(names):
        effort = 4.0 * (joints - i + 1) ** 2
        limit = f'<limit lower="-2.5" upper="2.5" effort="{effort}" velocity="3"/>'
        parent, axis = f"l{i - 1}" if i else "base", ("0 0 1", "0 1 0", "1 0 0")[i % 3]
        parts += [
            link(f"l{i}", 1.0, 0.15),
            joint(name, parent, f"l{i}", axis=axis, x=0.15, limit=limit),
        ]
        parameters[f"joint.{name}.rotor_inertia"] = effort / 150
    controller = Controller.from_config(
        robot_description=urdf(*parts), joints=names, gravity_compensated=False, **parameters
    )
    friction = tuple(0.02 * controller.robot.max_effort)
    return controller, plant_for(
        controller, seed=common.SEEDS[0], coulomb=friction, viscous=friction
    )


def fill_points(controller: Controller, rng: np.random.Generator) -> None:
    """Fill the point budget with observations so noisy that they teach nothing."""
    model, gp = controller._model, controller._model.posterior
    features, noise = np.zeros((model.n, len(gp.weights))), 1e9 * gp.signal_variance
    while gp.held[0] < model.max_points:
        inputs = rng.normal(0.0, 2.0, len(gp.length_scales)) * gp.length_scales
        update(gp, Observation(inputs, features, np.zeros(model.n), noise))
        model.install(gp, model.step.weights.copy())


def timed_steps(controller: Controller, plant: Plant, new_goals: bool = True) -> Iterator[float]:
    """The seconds that each step takes, while it learns with a full point budget.

    The motors' joints get a goal up to 0.6 from the first at every `GOAL_PERIOD_S`.
    """
    settings, rng = controller.settings, np.random.default_rng(controller.settings.seed)
    home, dt = np.array(settings.goal or plant.q), 1.0 / settings.rate
    if len(plant.robot.actuated) == len(home):
        common.probe(controller, plant)
    for k in range(10**9):
        if k == 0 or (new_goals and k % round(GOAL_PERIOD_S / dt) == 0):
            goal = home.copy()
            goal[plant.robot.actuated] += rng.uniform(-0.6, 0.6, controller._model.m)
            controller.set_goal(goal)
        fill_points(controller, rng)
        q, v = plant.measure()
        began = time.perf_counter()
        effort = controller.step(k * dt, q, v)
        yield time.perf_counter() - began
        if controller.fault:
            raise RuntimeError(controller.fault)
        plant.advance(effort, dt)
