"""Small things that every node needs: times, QoS, and reading a topic without the executor."""

from collections.abc import Callable, Mapping
from typing import Any

from builtin_interfaces.msg import Duration
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.clock import Clock, ClockType
from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from trajectory_msgs.msg import JointTrajectoryPoint

from pi_control.numerics.compiled import Array

# A best-effort subscriber hears every publisher, and a reliable publisher reaches every subscriber.
COMMAND_QOS = QoSProfile(depth=1)


def seconds(stamp: Any) -> float:
    return float(stamp.sec + 1e-9 * stamp.nanosec)


def now_s(node: Any) -> float:
    return float(1e-9 * node.get_clock().now().nanoseconds)


def steady_timer(node: Any, period_s: float, callback: Callable[[], None]) -> Any:
    """A timer that goes on while a simulator is paused."""
    return node.create_timer(period_s, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))


def trajectory_point(t: float, q: Array, v: Array, effort: Array) -> Any:
    whole, nanoseconds = divmod(round(1e9 * t), 1_000_000_000)
    point = JointTrajectoryPoint(time_from_start=Duration(sec=whole, nanosec=nanoseconds))
    point.positions.extend(q.tolist())
    point.velocities.extend(v.tolist())
    point.effort.extend(effort.tolist())
    return point


def diagnostics(node: Any, level: bytes, message: str, values: Mapping[str, Any]) -> Any:
    status = DiagnosticStatus(level=level, name=node.get_fully_qualified_name(), message=message)
    status.values = [
        KeyValue(key=key, value=f"{value:.6g}" if isinstance(value, float) else str(value))
        for key, value in values.items()
    ]
    array = DiagnosticArray(status=[status])
    array.header.stamp = node.get_clock().now().to_msg()
    return array


class Inbox:
    """A subscription whose queue can also be emptied on demand."""

    def __init__(
        self,
        node: Any,
        kind: Any,
        topic: str,
        depth: int,
        handle: Callable[[Any, Any], Any],
        latched: bool = False,
    ) -> None:
        """`handle` gets each message and its info. If `latched`, the publisher must be too."""
        qos = QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT)
        if latched:
            qos = QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._handle, self._depth = handle, depth
        self.subscription = node.create_subscription(
            kind,
            topic,
            handle,
            qos,
            event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=not latched),
        )

    def drain(self) -> None:
        drain(self.subscription, self._handle, self._depth)


def drain(subscription: Any, handle: Callable[[Any, Any], Any], most: int) -> None:
    for _ in range(most):
        with subscription.handle:
            taken = subscription.handle.take_message(subscription.msg_type, False)
        if taken is None:
            return
        handle(*taken)
