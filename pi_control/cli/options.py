"""From the options that several commands share to settings and recordings."""

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import yaml

from pi_control.errors import InputError, suggest
from pi_control.resources import resolve
from pi_control.settings.files import read_config
from pi_control.settings.node import NodeSettings
from pi_control.settings.parsing import parse_settings

if TYPE_CHECKING:
    from pi_control.control.controller import Controller
    from pi_control.recordings.recording import Recording


def _assignments(option: str, texts: Sequence[str], example: str) -> dict[str, str]:
    for text in texts:
        if "=" not in text:
            raise InputError(f"{option} needs NAME=VALUE, like {example}, but got '{text}'.")
    return {name.removesuffix(":"): value for name, _, value in (t.partition("=") for t in texts)}


def overrides(arguments: argparse.Namespace) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, text in _assignments("--set", arguments.set, "horizon=40").items():
        try:
            values[name] = yaml.safe_load(text)
        except yaml.YAMLError:
            raise InputError(f"--set needs NAME=VALUE, but '{text}' is no YAML value.") from None
    named = {name: getattr(arguments, name, None) for name in ("seed", "prior", "learning")}
    return {**values, **{name: value for name, value in named.items() if value is not None}}


def load_settings(arguments: argparse.Namespace) -> NodeSettings:
    return parse_settings({**read_config(arguments.rig), **overrides(arguments)})


def load_recording(
    path: str, arguments: argparse.Namespace, controller: "Controller"
) -> "Recording":
    from pi_control.recordings.journal import COMMAND_TOPIC, STATE_TOPIC
    from pi_control.recordings.readers.reading import read_recording

    topics = _assignments("--topic", arguments.topic, "commands=/effort_controller/commands")
    for name in set(topics) - {STATE_TOPIC, COMMAND_TOPIC}:
        raise InputError(
            f"--topic cannot set '{name}'. {suggest(name, [STATE_TOPIC, COMMAND_TOPIC])}"
        )
    settings = load_settings(arguments)
    columns = _assignments("--column", arguments.column, "elbow.effort=tau2")
    return read_recording(resolve(path), controller.robot, settings, topics, columns)
