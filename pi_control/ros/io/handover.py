"""How the controller and the watchdog agree on who commands the rig.

Each activation has its own epoch. The controller's heartbeat carries it, and the watchdog's
status names the epoch that it has taken over. A takeover ends only with a new epoch.

DDS connects each pair of processes, and each direction, in its own time. So the controller sends
a greeting down the heartbeat's path, and counts on a watchdog only while its status repeats that.
"""

import enum
import math
import secrets
import time
from typing import Any, NamedTuple

import numpy as np
from std_msgs.msg import Float64MultiArray

from pi_control.numerics.compiled import Array
from pi_control.ros.io.messages import COMMAND_QOS, Inbox

HEARTBEAT_TOPIC = "pi_control/heartbeat"
STATUS_TOPIC = "pi_control/watchdog"
BEAT_PERIOD_S = 0.02
STATUS_PERIOD_S = 0.1
_WATCHDOG_TIMEOUT_S = 0.6


class Mode(enum.IntEnum):
    IDLE = 0  # the rig needs no commands
    COMMANDING = 1
    HANDING_OVER = 2


class Heartbeat(NamedTuple):
    epoch: float
    mode: float
    supervisor: Array  # packed: the verified model, the state, and the last effort

    def to_message(self) -> Any:
        return Float64MultiArray(data=[self.epoch, float(self.mode), *self.supervisor.tolist()])

    @classmethod
    def from_message(cls, message: Any, size: int) -> "Heartbeat | None":
        data = np.array(message.data)
        if len(data) != 2 + size or not np.isfinite(data).all():
            return None
        return cls(data[0], data[1], data[2:])


class WatchdogLink:
    """The controller's side. All times are steady, so that a paused simulator is no fault."""

    def __init__(self, node: Any) -> None:
        self._publisher = node.create_publisher(Float64MultiArray, HEARTBEAT_TOPIC, COMMAND_QOS)
        self._inbox = Inbox(node, Float64MultiArray, STATUS_TOPIC, 4, self._take)
        self._heard_at = self._beat_at = -math.inf
        self._greeting = 1.0 + secrets.randbits(48)
        self.taken_epoch = 0.0
        self.effort = np.zeros(0)  # the watchdog's, once it has taken over

    @property
    def silent_s(self) -> float:
        return time.monotonic() - self._beat_at

    def alive(self) -> bool:
        self._inbox.drain()
        heard = time.monotonic() - self._heard_at < _WATCHDOG_TIMEOUT_S
        return heard and self._publisher.get_subscription_count() > 0

    def beat(self, heartbeat: Heartbeat) -> None:
        self._beat_at = time.monotonic()
        self._publisher.publish(heartbeat.to_message())

    def _take(self, message: Any, info: Any) -> None:
        if len(message.data) < 2:
            return
        greeting, self.taken_epoch, *effort = message.data
        self.effort = np.array(effort)
        if greeting != self._greeting:
            self._publisher.publish(Float64MultiArray(data=[self._greeting]))
        else:
            waited_s = time.time() - 1e-9 * (info["received_timestamp"] or time.time_ns())
            self._heard_at = time.monotonic() - min(max(waited_s, 0.0), _WATCHDOG_TIMEOUT_S)
