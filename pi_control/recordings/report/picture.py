"""One picture of a run."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from pi_control.errors import InputError
from pi_control.robot.kinematics import Frame
from pi_control.robot.robot import Robot
from pi_control.sim.episodes import Trial

_STROBES = 70


def save_figure(figure: Figure, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, dpi=100)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot write {path}: {error}. Choose another .png path.") from error


def _plain(text: str) -> str:
    return text.replace("$", r"\$")


def _legend(axes: Any, lines: list[Any], names: tuple[str, ...]) -> None:
    axes.legend(lines, map(_plain, names), loc="upper right", ncols=len(names), fontsize="small")


def draw_run(
    path: Path, title: str, robot: Robot, frame: Frame, run: Trial, tolerance_m: float
) -> None:
    figure = Figure(figsize=(12, 6), layout="constrained")
    figure.suptitle(_plain(title))
    panels = figure.subplot_mosaic("sq;su;sd", width_ratios=[2, 3])
    times = np.array(run.times)

    # Spaced by distance moved, so that the long wait at a goal takes no more ink than the swing.
    skeletons = np.array([frame.skeleton(q) for q in run.positions])
    moved = np.linalg.norm(np.diff(skeletons[:, -1], axis=0, prepend=skeletons[:1, -1]), axis=1)
    marks = np.linspace(0, moved.sum(), _STROBES)
    for share, k in zip(
        np.linspace(0, 1, _STROBES), np.searchsorted(moved.cumsum(), marks), strict=True
    ):
        x, _, z = skeletons[min(k, len(times) - 1)].T
        panels["s"].plot(x, z, "o-", color=colormaps["viridis_r"](share), markersize=3, alpha=0.7)
    panels["s"].plot(*skeletons[-1].T[::2], "o-", color="black", linewidth=3)
    panels["s"].set(xlabel="x (m)", ylabel="z (m)", title="Side view: yellow first, black last")
    panels["s"].set_aspect("equal", adjustable="datalim")

    _legend(panels["q"], panels["q"].plot(times, run.positions), robot.joints)
    _legend(panels["u"], panels["u"].plot(times, run.efforts), robot.actuated_joints)
    panels["d"].semilogy(times, np.maximum(run.distances_m, 1e-5), color="black")
    panels["d"].axhline(tolerance_m, color="tab:green", linestyle="--")
    panels["q"].set(ylabel="position (rad, m)")
    panels["u"].set(ylabel="effort (N·m, N)")
    panels["d"].set(ylabel="distance to goal (m)", xlabel="time (s)")
    save_figure(figure, path)
