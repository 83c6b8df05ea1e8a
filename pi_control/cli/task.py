"""What `run`, `demo` and `simulator` share: a rig, its plant and its goals, from the arguments."""

import argparse
from dataclasses import dataclass
from typing import Any

import numpy as np

from pi_control.cli.options import overrides
from pi_control.errors import InputError
from pi_control.numerics.compiled import Array
from pi_control.robot.robot import load_robot
from pi_control.settings.files import read_config
from pi_control.settings.node import NodeSettings
from pi_control.settings.parsing import parse_settings
from pi_control.sim.episodes import build_plant
from pi_control.sim.plant import Plant
from pi_control.sim.scenario import load_scenario

_REACH = 0.7  # rad or m: how far a goal of our own making lies from the start, at most


@dataclass(frozen=True)
class Task:
    parameters: dict[str, Any]
    settings: NodeSettings
    plant: Plant
    goals: Array  # (count, n)


def load_task(arguments: argparse.Namespace, demo: bool) -> Task:
    parameters = read_config(arguments.rig)
    # That file is the real rig's model, which must never be taught by a simulated plant.
    parameters.pop("model_path", None)
    parameters.update(overrides(arguments), shadow=False)
    settings = parse_settings(parameters)
    robot, scenario = load_robot(settings), load_scenario(arguments.rig, arguments.plant, demo)
    plant = build_plant(settings, robot, scenario, settings.seed)
    goals = np.array(scenario.goals or settings.goal)
    if not goals.size:
        reach = np.minimum(_REACH, 0.2 * (robot.max_position - robot.min_position))
        low, high = robot.min_position + 0.25 * reach, robot.max_position - 0.25 * reach
        goals = np.clip(
            plant.q + np.random.default_rng(settings.seed).uniform(-reach, reach), low, high
        )
    if goals.size % len(robot.joints):
        raise InputError(f"A goal needs one number for each of {robot.joints}.")
    return Task(parameters, settings, plant, goals.reshape(-1, len(robot.joints)))
