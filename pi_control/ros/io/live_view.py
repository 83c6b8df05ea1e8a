"""Topics for RViz, rqt_plot and PlotJuggler. Nothing is computed for one without a listener."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from builtin_interfaces.msg import Duration
from geometry_msgs.msg import Point, Quaternion, Vector3
from sensor_msgs.msg import JointState
from std_msgs.msg import ColorRGBA, Float64
from visualization_msgs.msg import Marker, MarkerArray

from pi_control.control.controller import Controller
from pi_control.numerics.compiled import Array
from pi_control.recordings.journal import REFERENCE_TOPIC, STEP_TIME_TOPIC
from pi_control.robot.kinematics import position_ellipsoid, root_link

_PLOT_PERIOD_S = 0.039
_PATH_POINTS, _ELLIPSOIDS = 20, 4
_LINE_M, _THINNEST_M = 0.005, 0.002


class LiveView:
    def __init__(self, node: Any, controller: Controller, bare: Controller | None) -> None:
        """`bare`, in shadow mode, is the controller that never learns."""
        self._node, self._controller = node, controller
        self._plotted_at, self._effort, self._step_time_s = -math.inf, np.zeros(0), 0.0
        plots: dict[str, tuple[Any, Callable[[], Any]]] = {
            REFERENCE_TOPIC: (JointState, self._reference),
            STEP_TIME_TOPIC: (Float64, lambda: Float64(data=1e3 * self._step_time_s)),
            "plot/surprise": (Float64, lambda: Float64(data=controller.diagnostics()["surprise"])),
            "plot/prediction_error": (JointState, lambda: self._error(controller)),
        }
        if bare:
            plots["plot/urdf_prediction_error"] = JointState, lambda: self._error(bare)
        self._plots = [
            (node.create_publisher(kind, f"~/{topic}", 4), build)
            for topic, (kind, build) in plots.items()
        ]
        self._markers = node.create_publisher(MarkerArray, "~/markers", 1)
        self._root = root_link(controller.robot)

    def close(self) -> None:
        for publisher in (self._markers, *(publisher for publisher, _ in self._plots)):
            self._node.destroy_publisher(publisher)

    def plot(self, effort: Array, step_time_s: float) -> None:
        """Call after each step."""
        if time.monotonic() - self._plotted_at < _PLOT_PERIOD_S:
            return
        self._plotted_at, self._effort, self._step_time_s = time.monotonic(), effort, step_time_s
        for publisher, build in self._plots:
            if publisher.get_subscription_count():
                publisher.publish(build())

    def mark(self) -> None:
        """The end effector's planned path, and its 2σ ellipsoids."""
        plan, frame = self._controller.plan, self._controller.end_effector
        if plan is None or not self._markers.get_subscription_count():
            return
        q, covariances = self._controller.robot.layout.q, plan.spread.covariances
        positions = plan.path.states[:, q]
        if not (np.isfinite(positions).all() and np.isfinite(covariances).all()):
            return
        path = self._marker("plan", 0, Marker.LINE_STRIP, 1.0)
        path.scale.x = _LINE_M
        knots = np.unique(np.linspace(0, plan.knots, _PATH_POINTS + 1).astype(int))
        path.points = [_xyz(Point, place) for place in frame.positions(positions[knots])]
        markers = [path]
        for number, k in enumerate(np.linspace(0, plan.knots, _ELLIPSOIDS + 1)[1:].astype(int)):
            centre, turn, stds = position_ellipsoid(frame, positions[k], covariances[k, q, q])
            spread = self._marker("spread", number, Marker.SPHERE, 0.3)
            spread.pose.position = _xyz(Point, centre)
            spread.pose.orientation = Quaternion(**dict(zip("xyzw", turn.tolist(), strict=True)))
            spread.scale = _xyz(Vector3, np.maximum(4.0 * stds, _THINNEST_M))  # diameters
            markers.append(spread)
        self._markers.publish(MarkerArray(markers=markers))

    def _marker(self, group: str, number: int, shape: int, opacity: float) -> Any:
        color = ColorRGBA(r=0.9, g=0.4, b=0.1, a=opacity)
        marker = Marker(ns=group, id=number, type=shape, color=color, lifetime=Duration(sec=1))
        marker.header.frame_id = self._root  # no stamp: RViz takes the latest transform
        return marker

    def _joint_state(self, efforts: Array) -> Any:
        message = JointState(name=list(self._controller.joints), effort=efforts.tolist())
        message.header.stamp = self._node.get_clock().now().to_msg()
        return message

    def _error(self, controller: Controller) -> Any:
        return self._joint_state(controller.status.prediction_error)

    def _reference(self) -> Any:
        layout, reference = self._controller.robot.layout, self._controller.reference
        efforts = np.zeros(len(self._controller.joints))
        efforts[self._controller.robot.actuated] = self._effort
        message = self._joint_state(efforts)
        if reference is not None:
            message.position, message.velocity = reference[0, layout.x].reshape(2, -1).tolist()
        return message


def _xyz(kind: Any, vector: Array) -> Any:
    x, y, z = vector.tolist()
    return kind(x=x, y=y, z=z)
