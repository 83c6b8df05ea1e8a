"""Reading a config: an ordinary ROS 2 parameter file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from pi_control.control.schema import flatten
from pi_control.control.settings import Settings
from pi_control.errors import InputError, suggest
from pi_control.resources import read_bytes, resolve, share_directory
from pi_control.robot.robot import Robot, build_robot
from pi_control.robot.urdf import read_urdf

NODE_NAME = "pi_controller"


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which PyYAML would silently keep the last; and aliases, as ROS
    does, so that a small file cannot unfold into a huge one."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise yaml.YAMLError("ROS reads no aliases (*name), so write the value out")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.YAMLError(f"`{key.value}` is set twice, on line {key.start_mark.line + 1}")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> Mapping[Any, Any]:
    try:
        document = yaml.load(read_bytes(path), _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        hint = "Save it as UTF-8, and indent with spaces."
        raise InputError(f"{path} is not valid YAML: {error}\n{hint}") from error
    if not isinstance(document, Mapping):
        raise InputError(f"{path} holds no `key: value` lines. Check the path.")
    return document


def shipped_rigs() -> dict[str, Path]:
    return {p.stem: p for p in sorted((share_directory("pi_control") / "config").glob("*.yaml"))}


def find_config(rig: str | Path) -> Path:
    """The file of a shipped rig, or of a path."""
    rigs = shipped_rigs()
    path = rigs.get(str(rig)) or resolve(rig)
    if not path.exists():
        raise InputError(f"'{rig}' is neither a file nor a shipped rig. {suggest(str(rig), rigs)}")
    return path


def read_config(rig: str | Path) -> dict[str, Any]:
    """The controller's parameters by dotted name. A relative `urdf` starts at the config."""
    path = find_config(rig)
    parameters: dict[str, Any] = {}
    found = False
    for name, value in flatten(read_yaml(path)).items():
        node, marker, key = name.partition(".ros__parameters.")
        if not marker:
            raise InputError(
                f"{path}: `{name}` is outside `ros__parameters`. Start the file with `/**:`, "
                "indent `ros__parameters:` under that, and the parameters under that."
            )
        if node.replace(".", "/").rpartition("/")[2] in ("**", "*", NODE_NAME):
            parameters[key], found = value, True
    if not found:
        raise InputError(f"{path} has no parameters for `{NODE_NAME}`. Key them `/**:`.")
    urdf = parameters.get("urdf")
    if isinstance(urdf, str) and urdf and "://" not in urdf:
        parameters["urdf"] = str(path.parent / resolve(urdf))
    return parameters


def load_robot(settings: Settings) -> Robot:
    urdf = read_urdf(settings.urdf, settings.robot_description)
    return build_robot(urdf, settings.joints, settings.actuated_joints, settings.joint)
