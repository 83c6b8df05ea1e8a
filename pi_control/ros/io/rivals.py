"""Noticing that another node commands the rig."""

import time
from typing import Any

from std_msgs.msg import Float64MultiArray

from pi_control.ros.io.handover import HEARTBEAT_TOPIC, STATUS_TOPIC, Mode
from pi_control.ros.io.messages import Inbox

_SILENCE_S = 0.2  # after which a controller no longer counts as commanding
_TAKEN = "Another controller commands {}. Deactivate it and clean it up first."


class Rivals:
    """A publisher with our own name may be the ghost of a killed process, which DDS lists for some
    20 s more. So such a one counts only while its heartbeat is heard.
    """

    def __init__(self, node: Any) -> None:
        self._node, self._heard_at = node, dict[float, float]()  # by epoch
        self._inbox: Inbox | None = None
        self._heartbeat_topic = node.resolve_topic_name(HEARTBEAT_TOPIC)
        self.listen(True)

    def listen(self, listening: bool) -> None:
        """Not while we are active and alone: our own heartbeat would cost time to hear."""
        if not listening:
            self._heard_at.clear()
        if listening and self._inbox is None:
            self._inbox = Inbox(self._node, Float64MultiArray, HEARTBEAT_TOPIC, 8, self._take)
        elif self._inbox and not listening:
            self._node.destroy_subscription(self._inbox.subscription)
            self._inbox = None

    def drain(self) -> None:
        if self._inbox:
            self._inbox.drain()

    def problem(self, topic: str, own_epoch: float) -> str:
        """Why we may not command `topic`, if we may not."""
        ours = {self._node.get_fully_qualified_name(), *self._publishers(STATUS_TOPIC)}
        if strangers := sorted(self._publishers(topic) - ours):
            return f"{', '.join(strangers)} also publishes on {topic}. Stop it first."
        return _TAKEN.format(topic) * any(epoch != own_epoch for epoch in self._epochs())

    def elder(self, topic: str, own_epoch: float) -> str:
        """While we command: discovery can be seconds late in showing one that did so before us."""
        self.listen(self._node.count_publishers(self._heartbeat_topic) > 1)
        return _TAKEN.format(topic) * any(epoch < own_epoch for epoch in self._epochs())

    def _epochs(self) -> list[float]:
        self.drain()
        return [epoch for epoch, t in self._heard_at.items() if time.time() - t < _SILENCE_S]

    def _publishers(self, topic: str) -> set[str]:
        found = self._node.get_publishers_info_by_topic(self._node.resolve_topic_name(topic))
        named = [each for each in found if each.node_name != "_NODE_NAME_UNKNOWN_"]
        return {f"{each.node_namespace.rstrip('/')}/{each.node_name}" for each in named}

    def _take(self, message: Any, info: Any) -> None:
        if len(message.data) > 2 and message.data[1] == Mode.COMMANDING:
            self._heard_at[message.data[0]] = 1e-9 * info["received_timestamp"] or time.time()
