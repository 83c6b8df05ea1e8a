"""`pi-control run`: learning trials without ROS, in simulated time."""

import argparse
import statistics
import time
from pathlib import Path

from pi_control.cli.task import load_task
from pi_control.control.controller import Controller, resumed_controller
from pi_control.control.warm_up import warm_up
from pi_control.errors import InputError
from pi_control.numerics.compiled import Array
from pi_control.recordings.journal import Journal
from pi_control.resources import resolve
from pi_control.sim.episodes import interaction_time_s, learn_task

_PAUSE_S = 1.0  # between trials, so that nothing is learned across the jump


class _Recorder:
    """Puts the trials one after another in a journal."""

    def __init__(self, controller: Controller) -> None:
        self.journal = Journal(controller)
        self._began = self._now = float(int(time.time()))

    def __call__(self, t: float, q: Array, v: Array, effort: Array, step_time_s: float) -> None:
        if t == 0.0:
            self._began = self._now + _PAUSE_S
        self._now = now = self._began + t
        self.journal.sample(now, q, v)
        self.journal.command(now, effort)
        self.journal.step(now, step_time_s)


def run(arguments: argparse.Namespace) -> int:
    task = load_task(arguments, demo=False)
    settings, plant = task.settings, task.plant
    controller = resumed_controller(settings)
    bag = resolve(arguments.record) if arguments.record else None
    if bag and bag.exists():
        raise InputError(f"{bag} exists. Give --record a new folder.")
    if bag:
        warm_up(settings)  # or compiling would count as step time
    recorder = _Recorder(controller)
    learning = "on" if settings.learning else "off"
    print(f"{arguments.rig}: prior {settings.prior}, learning {learning}, seed {settings.seed}")
    trials = []
    for trial in learn_task(
        controller, plant, task.goals[0], arguments.trials, recorder if bag else None
    ):
        trials.append(trial)
        outcome = "failed" if trial.success_s is None else f"held by {trial.success_s:.2f} s"
        print(
            f"trial {len(trials)}: {outcome}, {1e3 * trial.distances_m[-1]:.1f} mm from the goal; "
            f"{controller.diagnostics()['points']} points, "
            f"{1e3 * statistics.median(trial.step_times_s):.1f} ms a step. {controller.fault}"
        )
    succeeded = trials[-1].success_s is not None
    if succeeded:
        print(f"Success after {interaction_time_s(trials):.2f} s of interaction.")
    else:
        print(f"No success in {len(trials)} trials.")
    if settings.model_path:
        controller.save(settings.model_path)
    if bag:
        from pi_control.recordings.bag_writer import write_bag

        write_bag(bag, recorder.journal.pages(controller.fault))
    if arguments.picture:
        from pi_control.recordings.report.picture import draw_run

        title, tolerance = f"{arguments.rig}: trial {len(trials)}", plant.scenario.tolerance
        draw_run(Path(arguments.picture), title, plant.robot, plant.frame, trials[-1], tolerance)
    return 0 if succeeded else 1
