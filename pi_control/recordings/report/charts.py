"""The charts of the report, as SVG."""

import io
import math
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from pi_control.numerics.compiled import Array
from pi_control.recordings.evaluation.forecasts import AHEAD_S, Forecasts, rms
from pi_control.recordings.readers.steps import Steps
from pi_control.recordings.recording import Recording
from pi_control.recordings.report.learned import Curve
from pi_control.robot.robot import Robot

_BLUE, _ORANGE, _GREY = "#1c64b8", "#e8590c", "#7b8794"
_WIDTH_IN, _BINS = 10.0, 400
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,  # a joint's name is text, whatever it holds
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 9,
    "axes.titleweight": "bold",
    "axes.formatter.useoffset": False,
    "lines.linewidth": 1.2,
    "legend.frameon": False,
}


def _grid(count: int, columns: int, height_in: float) -> tuple[Figure, list[Any]]:
    """With margins that are fixed: fitting them would take longer than all the drawing."""
    rows = math.ceil(count / columns)
    figure = Figure((_WIDTH_IN, rows * (height_in + 0.8)))
    top, bottom = 1 - 0.3 / figure.get_figheight(), 0.5 / figure.get_figheight()
    spaces = {"hspace": 0.8 / height_in, "wspace": 0.09 * columns}
    grid = figure.add_gridspec(
        rows, columns, left=0.07, right=0.99, top=top, bottom=bottom, **spaces
    )
    panels = [figure.add_subplot(grid[divmod(k, columns)]) for k in range(count)]
    for panel in panels:
        panel.locator_params(nbins=5)
    return figure, panels


def _svg(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="svg")
    return file.getvalue()


def units(robot: Robot, j: int) -> tuple[str, str]:
    """Of a joint's position and of its effort."""
    return ("rad", "N·m") if robot.revolute[j] else ("m", "N")


def _extremes(values: Array) -> Array:
    """Rows enough to draw `values`: the least and the greatest of each bin."""
    size = math.ceil(len(values) / _BINS)
    if size <= 2:
        return np.arange(len(values))
    bins = np.pad(values, (0, -len(values) % size), mode="edge").reshape(-1, size)
    rows = size * np.arange(len(bins)) + np.array([bins.argmin(axis=1), bins.argmax(axis=1)])
    return np.unique(rows.clip(max=len(values) - 1))


@matplotlib.rc_context(STYLE)
def motion(robot: Robot, recording: Recording, steps: Steps) -> bytes:
    figure, panels = _grid(2 * len(robot.joints), 2, 1.2)
    elapsed = recording.elapsed()
    sparse = np.unique(np.linspace(0, len(recording) - 1, 2 * _BINS).astype(int))
    offsets = robot.difference(steps.references(sparse), recording.q[sparse])
    for j, name in enumerate(robot.joints):
        q = np.unwrap(recording.q[:, j]) if robot.wraps[j] else recording.q[:, j]
        (left, right), rows = panels[2 * j : 2 * j + 2], _extremes(q)
        left.plot(elapsed[rows], q[rows], color=_BLUE)
        left.plot(elapsed[sparse], q[sparse] + offsets[:, j], "--", color=_ORANGE)
        left.set(title=name, ylabel=f"position ({units(robot, j)[0]})", xlabel="time (s)")
        right.set_visible(j in robot.actuated)
        for i in np.flatnonzero(robot.actuated == j):
            rows, limit = _extremes(recording.efforts[:, i]), robot.max_effort[i]
            right.plot(elapsed[rows], recording.efforts[rows, i], color=_BLUE)
            bottom, top = right.get_ylim()
            right.hlines([-limit, limit], 0, elapsed[-1], color=_GREY, linestyle=":")
            right.set(
                ylabel=f"effort ({units(robot, j)[1]})", xlabel="time (s)", ylim=(bottom, top)
            )
    return _svg(figure)


@matplotlib.rc_context(STYLE)
def learning_curve(times: Sequence[float], parts: Sequence[Forecasts]) -> bytes:
    figure, (panel,) = _grid(1, 1, 2.2)
    panel.plot(times, [rms(p.urdf_errors) for p in parts], ".-", color=_GREY, label="bare URDF")
    panel.plot(times, [rms(p.errors) for p in parts], ".-", color=_BLUE, label="learned")
    panel.plot(times, [2 * rms(p.spreads) for p in parts], ":", color=_BLUE, label="its own 2σ")
    panel.set(xlabel="time (s)", ylabel=f"error {AHEAD_S} s ahead (rad, m)", yscale="log")
    panel.yaxis.set_major_formatter("{x:g}")
    panel.yaxis.set_minor_formatter("")
    panel.legend(ncols=3, loc="lower right", bbox_to_anchor=(1, 0.97))
    return _svg(figure)


@matplotlib.rc_context(STYLE)
def curves(
    names: Sequence[str],
    lines: Sequence[Curve],
    labels: Sequence[tuple[str, str]],
    marks: Sequence[Array] = (),
) -> bytes:
    figure, panels = _grid(len(names), 2 if len(names) in (1, 2, 4) else 3, 1.6)
    for panel, name, (x, mean, std, urdf), (across, up) in zip(
        panels, names, lines, labels, strict=True
    ):
        panel.fill_between(x, mean - 2 * std, mean + 2 * std, color=_BLUE, alpha=0.2, linewidth=0)
        panel.plot(x, urdf, "--", color=_GREY)
        panel.plot(x, mean, color=_BLUE)
        panel.set(title=name, xlabel=across, ylabel=up)
    for panel, places in zip(panels, marks, strict=False):
        places = np.unique(places)[:: max(len(places) // 60, 1)]
        panel.plot(
            places, 0.03 + 0 * places, "|", color=_ORANGE, transform=panel.get_xaxis_transform()
        )
    return _svg(figure)


@matplotlib.rc_context(STYLE)
def step_times(times_ms: Array, period_ms: float) -> bytes:
    figure, (panel,) = _grid(1, 1, 1.8)
    low, high = max(times_ms.min(), 1e-3), max(times_ms.max(), period_ms)
    counts, edges = np.histogram(times_ms, np.geomspace(0.8 * min(low, high), 1.2 * high, 80))
    panel.stairs(counts, edges, fill=True, color=_BLUE)
    panel.axvline(period_ms, color=_ORANGE, linestyle="--")
    panel.set(xlabel="step time (ms)", ylabel="steps", xscale="log")
    panel.xaxis.set_major_formatter("{x:g}")
    panel.xaxis.set_minor_formatter("")
    panel.set_xticks(
        [x for e in range(-3, 6) for x in np.array([1, 2, 5]) * 10.0**e if edges[0] < x < edges[-1]]
    )
    return _svg(figure)
