"""`pi-control fit`: a saved model from recordings."""

import argparse
from pathlib import Path

from pi_control.cli.options import load_recording, load_settings
from pi_control.control.controller import Controller
from pi_control.control.warm_up import warm_up
from pi_control.errors import InputError
from pi_control.recordings.evaluation import fitting
from pi_control.recordings.evaluation.forecasts import AHEAD_S, Forecasts, rms
from pi_control.recordings.recording import Recording
from pi_control.resources import resolve

_VAGUE_DELAY_S = 0.01


def fit(arguments: argparse.Namespace) -> int:
    settings = load_settings(arguments)
    controller = fitting.offline_controller(settings)
    output = resolve(
        arguments.output or settings.model_path or f"{Path(arguments.rig).stem}.pimodel"
    )
    if arguments.resume:
        controller.load(output)
    elif output.exists():
        if not arguments.replace:
            raise InputError(
                f"{output} exists. Add --resume to go on from it, --replace to start afresh, "
                "or --output to write another file."
            )
        Controller(settings).load(output)  # only a model of this robot may be replaced
    paths = [resolve(path).resolve() for path in (*arguments.recordings, *arguments.held_out)]
    if len(set(paths)) < len(paths):
        raise InputError("A recording is named twice. Name each once: to learn, or to hold out.")
    lessons, tests = (
        [load_recording(path, arguments, controller) for path in paths]
        for paths in (arguments.recordings, arguments.held_out)
    )
    for recording in lessons + tests:
        print(f"{recording.name}: {_size([recording])}, from the {recording.source}")
    if not tests:
        lessons, tests = fitting.hold_out(controller.robot, lessons)
    print(f"\nTo learn       {_size(lessons)}\nHeld out       {_size(tests)}", flush=True)
    fitting.survey(controller.robot, lessons)  # a refusal need not wait for the compiler
    warm_up(settings)
    result = fitting.fit(controller, lessons, tests)

    (delay_s, spread_s, *_), rejected = controller.status, result.rejected
    found = f"found, ± {1e3 * spread_s:.1f} ms" if settings.command_delay is None else "given"
    if spread_s > _VAGUE_DELAY_S:
        found += ": the efforts have too few steps to show it well"
    print(f"Command delay  {1e3 * delay_s:.1f} ms ({found})")
    reasons = "".join(f"\n{count:>13,}  {reason}" for reason, count in rejected.most_common())
    print(f"Rejected       {rejected.total():,}{reasons}\n")
    if len(result.forecasts.errors):
        _print_errors(controller.joints, result.forecasts)
    for warning in result.warnings:
        print(f"Warning: {warning}")
    for problem in result.problems:
        print(f"The data is too poor: {problem}")
    if result.problems:
        print("No model is saved.")
        return 1
    controller.save(output)
    print(f"Saved {output}.")
    return 0


def _size(recordings: list[Recording]) -> str:
    seconds = sum(recording.elapsed().max(initial=0.0) for recording in recordings)
    return f"{sum(map(len, recordings)):,} samples in {seconds:.1f} s"


def _print_errors(joints: tuple[str, ...], forecasts: Forecasts) -> None:
    errors, urdf_errors, held = forecasts.errors, forecasts.urdf_errors, forecasts.held
    print(f"RMS position error {AHEAD_S} s ahead (rad or m), from {len(errors)} held-out starts:")
    width = max(map(len, [*joints, "joint"]))
    print(f"  {'joint':{width}}    learned  bare URDF  within 2σ")
    each = [(name, slice(j, j + 1)) for j, name in enumerate(joints)]
    for name, j in [*each, ("all", slice(None))]:
        learned, bare, share = rms(errors[:, j]), rms(urdf_errors[:, j]), held[:, j].mean()
        print(f"  {name:{width}}  {learned:9.3g}  {bare:9.3g}  {share:9.0%}")
    print()
