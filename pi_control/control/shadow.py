"""Learning while someone else drives, and saying what we would have done."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from pi_control.control.controller import Controller
from pi_control.estimation.samples import Sample
from pi_control.estimation.sensor_check import MAX_GAP_S
from pi_control.numerics.compiled import Array


class ShadowController:
    """`bare` sees the same samples and never learns, so its error is the URDF's."""

    def __init__(self, controller: Controller) -> None:
        self.controller, controller._drives = controller, False
        self.bare = Controller(
            dataclasses.replace(controller.settings, learning=False, goal=(), costs=())
        )
        self.faults = 0  # that would have stopped the rig
        self.restart()

    def restart(self) -> None:
        self.sample: Sample | None = None  # the last one believed
        self._effort = np.zeros(self.controller._model.m)
        self._effort_time = -math.inf

    def knows_effort(self, t: float) -> bool:
        return abs(t - self._effort_time) <= MAX_GAP_S

    def take_effort(self, t: float, effort: Array) -> None:
        """The driver's effort, from t on."""
        for controller in (self.controller, self.bare):
            if self.sample is None:
                controller.reset(effort)
            controller._pipeline.efforts.record(t, effort)
        self._effort, self._effort_time = effort, t

    def take_sample(self, sample: Sample) -> None:
        if not self.knows_effort(sample.t):
            self.controller._pipeline.unused["no recent command"] += 1
            self.sample = None
            return
        self.bare.sense(sample.t, sample.q, sample.v)
        if self.controller.sense(sample.t, sample.q, sample.v):
            self.sample = sample

    def advise(self, now: float, in_budget: Callable[[], bool]) -> tuple[Array, str]:
        """The effort that we would send now, and the fault that we would declare."""
        assert self.sample is not None
        controller, (t, q, v, _) = self.controller, self.sample
        self.bare._feed.learn()
        now = max(now, controller._pipeline.time, self._effort_time)
        controller._mpc.library.begin(None)  # a plan that nobody follows is no controller to store
        effort = controller.step(t, q, v, clock=lambda: now, in_budget=in_budget)
        controller._pipeline.efforts.record(now, self._effort)  # ours is not sent
        if fault := controller.fault:
            self.faults += 1
            controller.reset(self._effort)
        return effort, fault
