"""`pi-control init`: a commented config for a URDF, and a list of that URDF's defects."""

import argparse
import json
import os
import re
import shlex
import textwrap
from pathlib import Path

import yaml

from pi_control.errors import InputError
from pi_control.resources import resolve
from pi_control.robot.robot import build_robot
from pi_control.robot.urdf import MOVING_TYPES, UrdfJoint, moving_joints, read_urdf
from pi_control.robot.urdf_warnings import joint_warnings, link_warnings
from pi_control.settings.controller import JOINT_PARAMETERS
from pi_control.settings.parsing import MAX_JOINTS, PARAMETERS

_OFFERED = "rate", "horizon", "acceleration_weight", "end_effector", "use_measured_effort"
_JOINT_KEYS = "max_effort", "max_velocity", "min_position", "max_position", "rotor_inertia"


def init(arguments: argparse.Namespace) -> int:
    urdf = read_urdf(arguments.urdf)
    stem = resolve(arguments.urdf).name.removesuffix(".xacro").removesuffix(".urdf")
    output, described = resolve(arguments.output or f"{stem}.yaml"), moving_joints(urdf)
    locked = {name: reason for name in described if (reason := _why_locked(name, described))}
    joints = arguments.joints or [name for name in described if name not in locked]
    if not 1 <= len(joints) <= MAX_JOINTS:
        raise InputError(
            f"{arguments.urdf} has {len(joints)} joints that could be controlled. "
            f"Name from 1 to {MAX_JOINTS} with --joints."
        )
    actuated = [name for name in joints if name not in arguments.passive]
    for name in set(arguments.passive) - set(joints):
        raise InputError(f"--passive names '{name}', which is not among {joints}.")
    if not actuated:
        raise InputError("--passive names every joint. At least one needs a motor.")
    blockers, warnings = [], link_warnings(urdf, joints)
    warnings += [f"joint '{j}' is locked: {why}." for j, why in locked.items() if j not in joints]
    try:
        warnings += joint_warnings(build_robot(urdf, joints, actuated))
    except InputError as error:
        if set(joints) - set(described):
            raise
        blockers = str(error).split("\n- ")[1:] or [str(error)]
    if arguments.gravity_compensated is None:
        blockers.append("`gravity_compensated` has no default. Set it in the config.")

    address = arguments.urdf
    if "://" not in address:
        address = os.path.relpath(resolve(address).resolve(), output.resolve().parent)
    values = {
        "urdf": _quoted(address),
        "joints": f"[{', '.join(map(_quoted, joints))}]",
        "actuated_joints": f"[{', '.join(map(_quoted, actuated))}]",
        "gravity_compensated": arguments.gravity_compensated,
        "model_path": _quoted(f"{output.stem}.pimodel"),
    }
    _write_new(output, _config(values, joints, blockers + warnings))
    print(f"Wrote {output}, for the joints {', '.join(joints)}.")
    for heading, findings in (("To fix before it runs", blockers), ("To look at", warnings)):
        if findings:
            print("\n- ".join([f"\n{heading}:", *findings]))
    if not blockers + warnings:
        print("The URDF shows no defect.")
    print(f"\nNext, try it in simulation: pi-control run {shlex.quote(str(output))}")
    return 0


def _why_locked(name: str, described: dict[str, UrdfJoint]) -> str:
    joint = described[name]
    if joint.kind not in MOVING_TYPES:
        return f"its type is '{joint.kind}'"
    if joint.mimics:
        return f"it mimics '{joint.mimics}'"
    if any(other.mimics == name for other in described.values()):
        return "another joint mimics it, as in a gripper"
    return ""


def _quoted(text: str) -> str:
    plain = re.fullmatch(r"[A-Za-z_][\w./-]+", text) and yaml.safe_load(text) == text
    return text if plain else json.dumps(text, ensure_ascii=False)


def _comment(text: str, indent: int) -> list[str]:
    prefix = " " * indent + "# "
    return textwrap.wrap(
        " ".join(text.split()), 100, initial_indent=prefix, subsequent_indent=prefix
    )


def _config(values: dict[str, str | None], joints: list[str], findings: list[str]) -> str:
    lines = ["# For pi_control's controller and watchdog. docs/parameters.md lists every key."]
    for finding in findings:
        lines += _comment(f"TODO: {finding}", 0)
    lines += ["/**:", "  ros__parameters:"]
    for name in [*values, *_OFFERED]:
        spec, value = PARAMETERS[name], values.get(name)
        unset = "true or false" if spec.default is None else json.dumps(spec.default)
        setting = f"# {name}: {unset}" if value is None else f"{name}: {value}"
        lines += [*_comment(spec.description, 4), f"    {setting}", ""]
    lines += _comment("By joint. To use a line, remove its # and add the number.", 4)
    for key in _JOINT_KEYS:
        lines += _comment(f"{key}: {JOINT_PARAMETERS[key].description}", 4)
    for joint in joints:
        lines += ["", *(f"    # {_quoted(f'joint.{joint}.{key}')}:" for key in _JOINT_KEYS)]
    return "\n".join(lines) + "\n"


def _write_new(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Choose another name with --output."
        ) from error
