"""What a controller saw, sent and planned, kept cheaply until it is written as a bag."""

import math
import struct
from collections import deque
from typing import TYPE_CHECKING, NamedTuple

from pi_control.numerics.compiled import Array

if TYPE_CHECKING:  # the process that writes a bag starts sooner without it
    from pi_control.control.controller import Controller

STATE_TOPIC, COMMAND_TOPIC = "joint_states", "commands"
# Under the node's name.
PLAN_TOPIC, FAULT_TOPIC = "plan", "fault"
REFERENCE_TOPIC, STEP_TIME_TOPIC = "plot/reference", "plot/step_time_ms"

_PLAN_PERIOD_S = 0.035
_CLOCK_JUMP_S = 1.0

Entry = tuple[float, str, bytes]  # time, topic, float64s: bytes, since they pickle at once


class Pages(NamedTuple):
    """A copy of a journal that another process may write."""

    joints: tuple[str, ...]
    period_s: float
    entries: list[Entry]
    fault: str


class Journal:
    """Times are on the sensor's clock."""

    def __init__(self, controller: "Controller", memory_s: float = math.inf) -> None:
        self._controller, self._memory_s = controller, memory_s
        self._entries: deque[Entry] = deque()
        self._plan_time = -math.inf

    def sample(self, t: float, q: Array, v: Array, effort: Array | None = None) -> None:
        entries = self._entries
        if entries and t < entries[-1][0] - _CLOCK_JUMP_S:
            entries.clear()  # a bag is in order of time, so it cannot hold both sides of the jump
        self._add(
            t,
            STATE_TOPIC,
            q.tobytes() + v.tobytes() + (b"" if effort is None else effort.tobytes()),
        )

    def command(self, t: float, effort: Array) -> None:
        self._add(t, COMMAND_TOPIC, effort.tobytes())

    def step(self, t: float, step_time_s: float) -> None:
        controller, q = self._controller, self._controller.robot.layout.q
        self._add(t, STEP_TIME_TOPIC, struct.pack("d", 1e3 * step_time_s))
        if controller.plan is not None and controller.reference is not None:
            self._add(t, REFERENCE_TOPIC, controller.reference[0, q].tobytes())
            if abs(t - self._plan_time) >= _PLAN_PERIOD_S:
                self._plan_time = t
                self._add(t, PLAN_TOPIC, controller.plan.path.states[:, q].tobytes())

    def pages(self, fault: str = "") -> Pages:
        controller = self._controller
        return Pages(controller.joints, 1.0 / controller.settings.rate, list(self._entries), fault)

    def _add(self, t: float, topic: str, numbers: bytes) -> None:
        entries = self._entries
        entries.append((t, topic, numbers))
        while entries[0][0] < t - self._memory_s:
            entries.popleft()
