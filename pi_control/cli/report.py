"""`pi-control report`: one HTML page on a recording, a model, or both."""

import argparse
import zipfile
from pathlib import Path

from pi_control.cli.options import load_recording, load_settings
from pi_control.errors import InputError
from pi_control.recordings.evaluation.fitting import offline_controller
from pi_control.recordings.report.page import build_report
from pi_control.resources import resolve


def report(arguments: argparse.Namespace) -> int:
    settings, rig = load_settings(arguments), Path(arguments.rig).stem
    files = arguments.files or list(filter(None, [settings.model_path]))
    models = [file for file in files if _is_model(resolve(file))]
    recordings = [file for file in files if file not in models]
    if not files or len(models) > 1 or len(recordings) > 1:
        raise InputError("Give a recording, a model, or one of each.")
    output = _target(arguments.output or f"{rig}_report.html", (".html", ".htm"))
    gif_path = _target(arguments.gif, (".gif",)) if arguments.gif else None
    if gif_path and not recordings:
        raise InputError("--gif needs a recording: a model holds no motion.")
    controller = offline_controller(settings)
    for model in models:
        controller.load(model)
    recording = load_recording(recordings[0], arguments, controller) if recordings else None
    html, gif = build_report(rig, controller, "".join(models), recording)
    _write(output, html.encode(errors="replace"))
    if gif_path:
        _write(gif_path, gif)
    return 0


def _is_model(path: Path) -> bool:
    return path.suffix == ".pimodel" or (path.is_file() and zipfile.is_zipfile(path))


def _target(name: str, suffixes: tuple[str, ...]) -> Path:
    """The ending keeps a slip of the hand from overwriting a recording or a model."""
    if not name.lower().endswith(suffixes):
        raise InputError(f"'{name}' must end in {suffixes[0]}. Choose another name.")
    return resolve(name)


def _write(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another path.") from error
    print(f"Wrote {path} ({len(content) / 1e3:.0f} kB).")
