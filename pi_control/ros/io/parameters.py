"""The settings schema, as ROS parameters."""

import contextlib
from collections.abc import Callable, Iterable
from typing import Any

from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.parameter import Parameter as RosParameter

from pi_control.errors import InputError
from pi_control.learning.files import check_writable
from pi_control.resources import resolve
from pi_control.settings.controller import JOINT_PARAMETERS
from pi_control.settings.node import NodeSettings
from pi_control.settings.parsing import (
    PARAMETERS,
    belongs_to_ros,
    find_parameter,
    parse_settings,
    tuned,
)

# Whatever the user wrote is declared as it is, so that `configure` can name what is wrong.
NODE_OPTIONS: dict[str, Any] = {
    "automatically_declare_parameters_from_overrides": True,
    "allow_undeclared_parameters": True,
}


def read_settings(node: Any) -> NodeSettings:
    return parse_settings({name: p.value for name, p in node.get_parameters_by_prefix("").items()})


def _ros_value(name: str, value: Any) -> Any:
    parsed = find_parameter(name).parse(name, value)
    return list(parsed) if isinstance(parsed, tuple) else parsed


class NodeParameters:
    """Declares the parameters with their ranges, checks each change, and logs each refusal."""

    def __init__(self, node: Any, apply: Callable[[dict[str, Any]], None]) -> None:
        self._node, self._apply = node, apply
        self.in_use: Callable[[], NodeSettings | None] = lambda: None
        self._declaring, self._derived = False, dict[str, Any]()
        self.declare(())
        node.add_pre_set_parameters_callback(self._convert)
        node.add_on_set_parameters_callback(self._check)
        node.add_post_set_parameters_callback(self._changed)

    def declare(self, joints: Iterable[str], **derived: Any) -> None:
        """An unset one stays undeclared, or `ros2 param dump` writes what ROS cannot read.

        Those whose default is `derived` from the robot are declared, so that rqt shows them.
        """
        node, self._declaring = self._node, True
        self._derived = {k: v for k, v in derived.items() if node.get_parameter(k).value is None}
        per_joint = [f"joint.{joint}.{key}" for joint in joints for key in JOINT_PARAMETERS]
        for name in node.get_parameters_by_prefix(""):
            if not belongs_to_ros(name):  # so that a misspelt one can be deleted
                node.set_descriptor(name, ParameterDescriptor(dynamic_typing=True))
        for name in [*PARAMETERS, *per_joint]:
            spec, given = find_parameter(name), node.get_parameter(name).value
            value = derived.get(name, spec.default) if given is None else given
            descriptor = ParameterDescriptor(description=spec.description, dynamic_typing=True)
            if not spec.live:
                descriptor.additional_constraints = "Changes only while unconfigured."
            if value is None or value == ():
                continue
            with contextlib.suppress(InputError):
                value = _ros_value(name, value)
                if spec.bounds and spec.kind is int:
                    low, high = map(int, spec.bounds)
                    descriptor.integer_range = [IntegerRange(from_value=low, to_value=high, step=1)]
                elif spec.bounds:
                    limits = FloatingPointRange(from_value=spec.bounds[0], to_value=spec.bounds[1])
                    descriptor.floating_point_range = [limits]
            if node.has_parameter(name):
                node.undeclare_parameter(name)
            node.declare_parameter(name, value, descriptor, ignore_override=True)
        self._declaring = False

    def drop_derived(self) -> None:
        """The next robot has defaults of its own."""
        self._declaring = True
        for name, value in self._derived.items():
            if self._node.has_parameter(name) and self._node.get_parameter(name).value == value:
                self._node.undeclare_parameter(name)
        self._declaring, self._derived = False, {}

    def _changes(self, parameters: list[Any]) -> dict[str, Any]:
        ours = [] if self._declaring else [p for p in parameters if not belongs_to_ros(p.name)]
        return {p.name: p.value for p in ours}

    def _refusal(self, parameters: list[Any]) -> str:
        changes, settings = self._changes(parameters), self.in_use()
        try:
            for name, value in changes.items():
                if value is not None:
                    _ros_value(name, value)
            if changes.get("model_path"):
                check_writable(resolve(changes["model_path"]))
            if settings is not None and changes:
                tuned(settings, changes)
        except InputError as error:
            return str(error)
        return ""

    def _convert(self, parameters: list[Any]) -> list[Any]:
        """This comes before rclpy's own range check, which would refuse without a word."""
        if reason := self._refusal(parameters):
            self._node.get_logger().warning(f"A parameter change is refused. {reason}")
            return parameters
        return [
            p
            if p.value is None or belongs_to_ros(p.name)
            else RosParameter(p.name, value=_ros_value(p.name, p.value))
            for p in parameters
        ]

    def _check(self, parameters: list[Any]) -> Any:
        reason = self._refusal(parameters)
        return SetParametersResult(successful=not reason, reason=reason)

    def _changed(self, parameters: list[Any]) -> None:
        if (changes := self._changes(parameters)) and self.in_use() is not None:
            self._apply(changes)
