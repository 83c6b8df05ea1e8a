"""Learning trials in simulated time, and the test of success."""

import dataclasses
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from pi_control.control.controller import Controller
from pi_control.numerics.compiled import Array
from pi_control.robot.kinematics import Frame
from pi_control.robot.robot import Robot
from pi_control.settings.controller import Settings
from pi_control.sim.plant import Plant
from pi_control.sim.scenario import Scenario

HOLD_S = 1.0
OnStep = Callable[[float, Array, Array, Array, float], None]  # t, q, v, effort, step time


class Referee:
    """Success is the end effector within the tolerance of its goal for 1 s on end."""

    def __init__(self, frame: Frame, goal: Array, tolerance_m: float) -> None:
        self._frame, self._target, self._tolerance_m = frame, frame.pose(goal)[:3, 3], tolerance_m
        self._entered = math.inf
        self.distance_m = math.inf
        self.held_s = 0.0

    def watch(self, t: float, q: Array) -> bool:
        """Look at the plant's true pose, and say whether the hold is complete."""
        place = self._frame.pose(q)[:3, 3]
        self.distance_m = float(np.linalg.norm(place - self._target))
        inside = self.distance_m <= self._tolerance_m
        self._entered = min(self._entered, t) if inside else math.inf
        self.held_s = max(t - self._entered, 0.0)
        return self.held_s >= HOLD_S - 1e-9


@dataclass
class Trial:
    """The true motion, one row a control period."""

    times: list[float] = field(default_factory=list)
    positions: list[Array] = field(default_factory=list)
    velocities: list[Array] = field(default_factory=list)
    efforts: list[Array] = field(default_factory=list)
    distances_m: list[float] = field(default_factory=list)
    step_times_s: list[float] = field(default_factory=list)
    success_s: float | None = None  # when the hold ended

    def add(self, t: float, q: Array, v: Array, effort: Array, distance_m: float) -> None:
        self.times.append(t)
        self.positions.append(q.copy())
        self.velocities.append(v.copy())
        self.efforts.append(effort)
        self.distances_m.append(distance_m)


def build_plant(settings: Settings, robot: Robot, scenario: Scenario, seed: int) -> Plant:
    """The prior `inertia` takes G as exact, so under it the plant has the URDF's masses."""
    if settings.prior == "inertia":
        exact = {"mass_error": 0.0, "mass_scale": (1.0,), "payload_mass": 0.0}
        scenario = dataclasses.replace(scenario, **exact)  # type: ignore[arg-type]
    rng = np.random.default_rng([seed, 1])
    return Plant(robot, scenario, rng, settings.gravity_compensated, settings.end_effector)


def run_trial(
    controller: Controller,
    plant: Plant,
    goal: Array,
    duration_s: float,
    until_success: bool = True,
    on_step: OnStep | None = None,
) -> Trial:
    """Drive the plant from where it stands."""
    trial, dt = Trial(), 1.0 / controller.settings.rate
    referee = Referee(plant.frame, goal, plant.scenario.tolerance)
    for k in range(round(duration_s / dt)):
        q, v = plant.measure()
        began = time.perf_counter()
        effort = controller.step(k * dt, q, v)
        trial.step_times_s.append(time.perf_counter() - began)
        if on_step:
            on_step(k * dt, q, v, effort, trial.step_times_s[-1])
        plant.advance(effort, dt)
        held = referee.watch((k + 1) * dt, plant.q)
        trial.add((k + 1) * dt, plant.q, plant.v, effort, referee.distance_m)
        if held and trial.success_s is None:
            trial.success_s = (k + 1) * dt
            if until_success:
                break
    return trial


def learn_task(
    controller: Controller, plant: Plant, goal: Array, trials: int, on_step: OnStep | None = None
) -> Iterator[Trial]:
    """Trials from the start pose, until one succeeds."""
    controller.set_goal(goal)
    for _ in range(trials):
        plant.reset()
        controller.reset()
        trial = run_trial(controller, plant, goal, plant.scenario.trial_time, on_step=on_step)
        yield trial
        if trial.success_s is not None:
            return


def interaction_time_s(trials: list[Trial]) -> float:
    """All the time spent moving until the first success ends; infinite if there is none."""
    return math.inf if trials[-1].success_s is None else sum(trial.times[-1] for trial in trials)
