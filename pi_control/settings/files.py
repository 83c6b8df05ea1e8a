"""Reading a config: an ordinary ROS 2 parameter file."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from pi_control.errors import InputError, suggest
from pi_control.resources import read_bytes, resolve, share_directory
from pi_control.settings.controller import JOINT_PARAMETERS
from pi_control.settings.node import NODE_NAME
from pi_control.settings.parsing import PARAMETERS
from pi_control.settings.schema import flatten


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
                raise yaml.YAMLError(
                    f"`{key.value}` is set twice, on line {key.start_mark.line + 1}"
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


# launch_ros writes its lists with this tag.
_Loader.add_constructor(
    "tag:yaml.org,2002:python/tuple", _Loader.yaml_constructors["tag:yaml.org,2002:seq"]
)


def read_yaml(path: Path) -> Mapping[Any, Any]:
    try:
        document = yaml.load(read_bytes(path), _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        hint = "Fix it there. The file must be UTF-8, and indent with spaces."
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


def read_sections(path: Path) -> dict[str, dict[str, Any]]:
    """The parameters by node, then by dotted name. Relative paths start at the file."""
    sections: dict[str, dict[str, Any]] = {}
    for name, value in flatten(read_yaml(path)).items():
        node, marker, key = name.partition(".ros__parameters.")
        if not marker:
            raise InputError(
                f"{path}: `{name}` is outside `ros__parameters`. Start the file with `/**:`, "
                "indent `ros__parameters:` under that, and the parameters under that."
            )
        if (
            key in ("urdf", "model_path", "fault_folder")
            and isinstance(value, str)
            and value
            and "://" not in value
        ):
            value = str(path.absolute().parent / resolve(value))
        declared = {**PARAMETERS, **JOINT_PARAMETERS}.get(key.rpartition(".")[2])
        if value is None and declared and declared.kind is not str:
            raise InputError(f"{path}: `{key}` has no value. Give it one, or delete the line.")
        if value is not None and value != []:
            sections.setdefault(node.replace(".", "/"), {})[key] = value
    return sections


def read_config(rig: str | Path) -> dict[str, Any]:
    """The controller's parameters, by dotted name."""
    path = find_config(rig)
    sections = read_sections(path)
    ours = [p for node, p in sections.items() if node.rpartition("/")[2] in ("**", "*", NODE_NAME)]
    if not ours:
        raise InputError(f"{path} has no parameters for `{NODE_NAME}`. Key them `/**:`.")
    return {key: value for parameters in ours for key, value in parameters.items()}


def write_strict_copy(path: Path, copy: Path) -> None:
    """The same parameters, in the narrow YAML that ROS reads: lists of one type, no blanks."""

    def uniform(value: Any) -> Any:
        if isinstance(value, list) and len({type(item) for item in value}) > 1:
            numbers = all(type(item) in (int, float) for item in value)
            return [float(item) if numbers else str(item) for item in value]
        return value

    sections = {
        node: {"ros__parameters": {key: uniform(value) for key, value in parameters.items()}}
        for node, parameters in read_sections(path).items()
    }
    copy.write_text(json.dumps(sections, default=str, ensure_ascii=False), encoding="utf-8")
