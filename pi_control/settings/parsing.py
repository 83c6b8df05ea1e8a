"""From parameters as users give them to checked settings."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pi_control.errors import InputError, raise_problems, suggest
from pi_control.settings.controller import JOINT_PARAMETERS, Settings
from pi_control.settings.node import NodeSettings
from pi_control.settings.schema import Parameter, flatten, parameters_of

MAX_JOINTS = 32
MAX_SPHERES = 100
# What ROS itself puts on a node, and so into `ros2 param dump`.
_ROS_PARAMETERS = ("use_sim_time", "start_type_description_service", "qos_overrides")


PARAMETERS = parameters_of(NodeSettings)


def belongs_to_ros(name: str) -> bool:
    return name.partition(".")[0] in _ROS_PARAMETERS


def find_parameter(name: str) -> Parameter:
    """The declaration of `rate`, say, or of `joint.elbow.weight`."""
    group, _, rest = name.partition(".")
    joint, _, key = rest.rpartition(".")
    if group == "joint" and joint:
        if key not in JOINT_PARAMETERS:
            raise InputError(f"`{name}` is no parameter. {suggest(key, JOINT_PARAMETERS)}")
        return JOINT_PARAMETERS[key]
    if name not in PARAMETERS:
        raise InputError(f"`{name}` is no parameter. {suggest(name, PARAMETERS)}")
    return PARAMETERS[name]


def _parse_spheres(name: str, value: Any) -> tuple[float, ...]:
    """From one flat list, as ROS needs it, or from a row for each sphere."""
    parse = PARAMETERS[name].parse
    nested = np.iterable(value) and any(np.iterable(v) and not isinstance(v, str) for v in value)
    rows = [parse(name, row) for row in (value if nested else [value])]
    numbers = tuple(number for row in rows for number in row)
    if any(len(row) % 4 for row in rows):
        raise InputError(f"`{name}` needs four numbers for each sphere: x, y, z and the radius.")
    if min(numbers[3::4], default=0.0) < 0.0:
        raise InputError(f"`{name}` has a negative radius. The order is x, y, z, radius.")
    if max(map(abs, numbers), default=0.0) > 100.0:
        raise InputError(f"`{name}` has a number over 100. Give it in metres.")
    if len(numbers) > 4 * MAX_SPHERES:
        raise InputError(f"`{name}` has over {MAX_SPHERES} spheres. Use fewer and larger ones.")
    return numbers


def parse_settings(parameters: Mapping[str, Any]) -> NodeSettings:
    """Check all the parameters, nested or dotted. A value of None is unset."""
    values: dict[str, Any] = {}
    joints: dict[str, dict[str, float]] = {}
    given = {k: v for k, v in flatten(parameters).items() if v is not None}
    problems = []
    for name, value in given.items():
        if belongs_to_ros(name):
            continue
        try:
            parse = _parse_spheres if name == "keep_out" else find_parameter(name).parse
            parsed: Any = parse(name, value)
        except InputError as error:
            problems.append(str(error))
            continue
        if name in PARAMETERS:
            values[name] = parsed
        else:
            joint, _, key = name.removeprefix("joint.").rpartition(".")
            joints.setdefault(joint, {})[key] = parsed
    if not (values.get("urdf") or values.get("robot_description")):
        problems.append(
            "`urdf` is not set. Give the URDF's path, or its text as robot_description."
        )
    if "joints" not in given or len(values.get("joints", "?")) not in range(1, MAX_JOINTS + 1):
        problems.append(f"`joints` must list from 1 to {MAX_JOINTS} of the URDF's joints.")
    if "gravity_compensated" not in given:
        problems.append(
            "`gravity_compensated` is not set. Set it to true if zero torque floats the robot, "
            "and to false if gravity acts on it."
        )
    raise_problems("Parameters", problems)
    return NodeSettings(**values, joint=joints)


def tuned(settings: Settings, parameters: Mapping[str, Any]) -> NodeSettings:
    """`settings` with some live parameters changed."""
    changes, before = flatten(parameters), settings.as_parameters()
    result = parse_settings({**before, **changes})
    after = result.as_parameters()
    for name in changes:
        if not find_parameter(name).live and before.get(name) != after.get(name):
            raise InputError(f"`{name}` is fixed once configured. Clean up, then set it.")
    for joint in set(result.joint) - set(settings.joint) - set(settings.joints):
        raise InputError(f"'{joint}' is not in `joints`. {suggest(joint, settings.joints)}")
    return result
