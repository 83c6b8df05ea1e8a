"""Compiling the kernels, or loading them from the cache, before anything is at stake."""

import contextlib
import dataclasses
import multiprocessing

import numpy as np

from pi_control.control.controller import Controller
from pi_control.control.shadow import ShadowController
from pi_control.numerics.compiled import cache_folder
from pi_control.safety.rehearsal import rehearse
from pi_control.settings.controller import Settings

_STEPS = 12  # enough to learn a window, too few to start a refit


def warm_up(settings: Settings) -> None:
    """A cold cache is filled by a child process: the compiler never returns its memory."""
    marker = cache_folder(__name__) / f"compiled_{settings.solver}"
    if not marker.exists():
        compiler = multiprocessing.get_context("spawn").Process(target=_exercise, args=(settings,))
        compiler.start()
        compiler.join()
        with contextlib.suppress(OSError):
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()
    _exercise(settings)


def _exercise(settings: Settings) -> None:
    """Run every kernel once, on a throwaway controller whose robot stands still."""
    brief = dataclasses.replace(settings, learning=True, horizon=2, rate=50.0, command_delay=None)
    controller = Controller(dataclasses.replace(brief, costs=(), keep_out=(0.0, 0.0, 0.0, 0.1)))
    q = controller.robot.sample_positions(1)[0]
    rehearse(controller.robot, brief)
    shadow = ShadowController(controller)  # which plans at once, with no probe
    for k in range(_STEPS):
        shadow.controller.step(k / brief.rate, q, np.zeros(len(q)))
