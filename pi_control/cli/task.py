"""What `run`, `demo` and `simulator` share: a rig, its plant and its goals, from the arguments."""

import argparse
from dataclasses import dataclass
from typing import Any

import numpy as np
import yaml

from pi_control.control.config import load_robot, read_config
from pi_control.control.settings import Settings, parse_settings
from pi_control.errors import InputError
from pi_control.numerics.compiled import Array
from pi_control.sim.episodes import build_plant
from pi_control.sim.plant import Plant
from pi_control.sim.scenario import load_scenario

_REACH = 0.7  # rad or m: how far a goal of our own making lies from the start, at most


@dataclass(frozen=True)
class Task:
    parameters: dict[str, Any]
    settings: Settings
    plant: Plant
    goals: Array  # (count, n)


def overrides(arguments: argparse.Namespace) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for assignment in arguments.set:
        name, equals, text = assignment.partition("=")
        try:
            values[name.removesuffix(":")] = yaml.safe_load(text)
        except yaml.YAMLError:
            equals = ""
        if not equals:
            raise InputError(f"--set needs NAME=VALUE, like horizon=40, but got '{assignment}'.")
    named = {"seed": arguments.seed, "prior": arguments.prior, "learning": arguments.learning}
    return {**values, **{name: value for name, value in named.items() if value is not None}}


def load_task(arguments: argparse.Namespace, demo: bool) -> Task:
    parameters = {**read_config(arguments.rig), **overrides(arguments)}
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
