"""Fitting the controller to a ros2_control configuration, and checking that one."""

from collections.abc import Mapping
from typing import Any

from pi_control.errors import InputError, raise_problems, suggest
from pi_control.resources import resolve
from pi_control.settings.controller import Settings
from pi_control.settings.files import read_sections

_OUTPUTS = {
    "forward_command_controller/ForwardCommandController": "effort",
    "effort_controllers/JointGroupEffortController": "effort",
    "joint_trajectory_controller/JointTrajectoryController": "trajectory",
}
_TOPICS = {"effort": "commands", "trajectory": "joint_trajectory"}


def hardware_interface(
    settings: Settings, supports_itself: bool, controllers_file: str, chosen: str = ""
) -> tuple[dict[str, Any], tuple[str, str]]:
    """The parameters and the remapping with which to command one of the file's controllers.

    Unless one is chosen, a rig that cannot support itself gets the trajectory controller, whose
    PID survives the loss of our host. Any other gets raw effort.
    """
    path, joints = resolve(controllers_file), list(settings.actuated_joints or settings.joints)
    sections = {node.rpartition("/")[2]: values for node, values in read_sections(path).items()}
    outputs = {
        key.removesuffix(".type"): _OUTPUTS[kind]
        for key, kind in sections.get("controller_manager", {}).items()
        if key.endswith(".type") and kind in _OUTPUTS
    }
    if not chosen:
        wanted = "effort" if supports_itself else "trajectory"
        fitting = [name for name, output in outputs.items() if output == wanted]
        if len(fitting) != 1:
            raise InputError(
                f"{path} has {len(fitting)} controllers of the kind that suits this rig "
                f"({wanted}). Add one, or choose with controller:=NAME from {list(outputs)}."
            )
        chosen = fitting[0]
    if chosen not in outputs:
        raise InputError(f"{path} has no usable controller '{chosen}'. {suggest(chosen, outputs)}")
    theirs, output = sections.get(chosen, {}), outputs[chosen]
    raise_problems(f"{path}, controller '{chosen}'", _problems(theirs, output, joints))
    parameters: dict[str, Any] = {"output": output}
    for joint in joints * (output == "trajectory"):
        parameters[f"joint.{joint}.p_gain"] = theirs[f"gains.{joint}.p"]
        parameters[f"joint.{joint}.d_gain"] = theirs.get(f"gains.{joint}.d", 0.0)
    return parameters, (_TOPICS[output], f"{chosen}/{_TOPICS[output]}")


def _problems(theirs: Mapping[str, Any], output: str, joints: list[str]) -> list[str]:
    def number(key: str) -> float:
        try:
            return float(theirs.get(key, 0.0))
        except (TypeError, ValueError) as error:
            raise InputError(f"`{key}` is {theirs[key]!r}, but needs a number.") from error

    if output == "effort":
        demands = {
            f"joints: {joints}, in this order": theirs.get("joints") == joints,
            "interface_name: effort": theirs.get("interface_name", "effort") == "effort",
        }
    else:
        extras = [f"gains.{joint}.{key}" for joint in joints for key in ("i", "ff_velocity_scale")]
        demands = {
            f"joints: {joints}": sorted(theirs.get("joints", [])) == sorted(joints),
            "command_interfaces: [effort]": theirs.get("command_interfaces") == ["effort"],
            "allow_nonzero_velocity_at_trajectory_end: true": (
                theirs.get("allow_nonzero_velocity_at_trajectory_end") is True
            ),
            "cmd_timeout above constraints.goal_time": (
                number("cmd_timeout") > number("constraints.goal_time")
            ),
            "a positive gain p for each joint": all(number(f"gains.{j}.p") > 0 for j in joints),
            "each gain i and ff_velocity_scale to 0": not any(map(number, extras)),
        }
    return [f"set {demand}." for demand, met in demands.items() if not met]
