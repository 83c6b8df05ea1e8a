"""Reading a recording of either kind, with a progress bar."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np
from tqdm import tqdm

from pi_control.errors import InputError
from pi_control.estimation.sensor_check import MAX_GAP_S
from pi_control.recordings.readers.bag_file import is_bag, read_bag
from pi_control.recordings.readers.csv_file import read_csv
from pi_control.recordings.recording import Recording
from pi_control.robot.robot import Robot
from pi_control.settings.node import NodeSettings


@contextlib.contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the share done. The bar shows after half a second."""
    style = "{desc} {percentage:3.0f}% |{bar}| {remaining} left"
    with tqdm(desc=title, total=1.0, bar_format=style, delay=0.5, mininterval=0.5) as bar:

        def show(share: float) -> None:
            bar.update(min(share, 1.0) - bar.n)

        yield show


def read_recording(
    path: Path,
    robot: Robot,
    settings: NodeSettings,
    topics: Mapping[str, str] | None = None,
    columns: Mapping[str, str] | None = None,
) -> Recording:
    try:
        path.stat()
        with progress_bar("Reading") as progress:
            if is_bag(path):
                recording = read_bag(path, robot, settings, topics or {}, progress)
            else:
                measured = settings.use_measured_effort
                recording = read_csv(path, robot, measured, columns or {}, progress)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if len(recording) < 2:
        raise InputError(
            f"{path} has {len(recording)} usable samples ({recording.source}); "
            f"rejected: {dict(recording.rejected)}. Record the rig while it is driven."
        )
    steps = np.diff(recording.times)
    step_s = np.median(steps[steps != 0.0]) if steps.any() else 0.0
    if not 1e-5 < step_s <= MAX_GAP_S:
        raise InputError(
            f"{path}: its samples are {step_s:g} s apart, but must be in order of time and from "
            f"10 µs to {MAX_GAP_S} s apart. If a CSV's times are not in seconds, say so in the "
            "column's title, like `time (ms)`."
        )
    return recording
