"""`pi-control run`: learning trials without ROS, in simulated time."""

import argparse
import statistics
from pathlib import Path

from pi_control.cli.task import load_task
from pi_control.control.controller import Controller
from pi_control.resources import resolve
from pi_control.sim.episodes import interaction_time_s, learn_task


def run(arguments: argparse.Namespace) -> int:
    task = load_task(arguments, demo=False)
    settings, plant = task.settings, task.plant
    controller = Controller(settings)
    if settings.model_path and resolve(settings.model_path).exists():
        controller.load(settings.model_path)
    learning = "on" if settings.learning else "off"
    print(f"{arguments.rig}: prior {settings.prior}, learning {learning}, seed {settings.seed}")
    trials = []
    for trial in learn_task(controller, plant, task.goals[0], arguments.trials):
        trials.append(trial)
        outcome = "failed" if trial.success_s is None else f"held by {trial.success_s:.2f} s"
        print(
            f"trial {len(trials)}: {outcome}, {1e3 * trial.distances_m[-1]:.1f} mm from the goal; "
            f"{controller.model.posterior.held[0]} points, "
            f"{1e3 * statistics.median(trial.step_times_s):.1f} ms a step. {controller.fault}"
        )
    succeeded = trials[-1].success_s is not None
    if succeeded:
        print(f"Success after {interaction_time_s(trials):.2f} s of interaction.")
    else:
        print(f"No success in {len(trials)} trials.")
    if settings.model_path:
        controller.save(settings.model_path)
    if arguments.picture:
        from pi_control.recordings.picture import draw_run

        title, tolerance = f"{arguments.rig}: trial {len(trials)}", plant.scenario.tolerance
        draw_run(Path(arguments.picture), title, plant.robot, plant.frame, trials[-1], tolerance)
    return 0 if succeeded else 1
