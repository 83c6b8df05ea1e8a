"""Parameters that are declared once, for Python, YAML, ROS descriptors and the reference page."""

import dataclasses
import math
import numbers
import os
from collections.abc import Iterable, Mapping
from typing import Any

from pi_control.errors import InputError, suggest

_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclasses.dataclass(frozen=True)
class Parameter:
    kind: type  # of the value, or of each item
    default: Any  # None: it has none
    description: str
    bounds: tuple[float, float] | None = None
    choices: tuple[str, ...] = ()
    is_list: bool = False
    live: bool = False  # may change while the controller runs

    def parse(self, name: str, value: Any) -> Any:
        """`value` in its declared type, as people type it: `1` for `1.0`, `1e-3` as text."""
        if not self.is_list:
            return self._parse_item(name, value)
        if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
            raise InputError(f"`{name}` is {value!r}, but must be a list, like [a, b].")
        return tuple(self._parse_item(name, item) for item in value)

    def _parse_item(self, name: str, value: Any) -> Any:
        if self.kind is bool:
            truth = _TRUTH.get(str(value).strip().lower())
            if truth is None:
                raise InputError(f"`{name}` is {value!r}, but must be true or false.")
            return truth
        if self.kind is str:
            if not isinstance(value, str | os.PathLike):
                raise InputError(f"`{name}` has {value!r}, but needs text. Put it in quotes.")
            if not self.choices:
                return str(value)
            choice = str(value).strip().lower()
            if choice not in self.choices:
                raise InputError(f"`{name}` cannot be {value!r}. {suggest(choice, self.choices)}")
            return choice
        number = _as_number(value)
        if not math.isfinite(number) or (self.kind is int and not number.is_integer()):
            needed = "a whole number" if self.kind is int else "a finite number, like 0.5"
            raise InputError(f"`{name}` has {value!r}, but needs {needed}.")
        if self.bounds and not self.bounds[0] <= number <= self.bounds[1]:
            low, high = self.bounds
            raise InputError(f"`{name}` is {value}, but must be from {low:g} to {high:g}.")
        return self.kind(number)


def _as_number(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real | str):
        return math.nan
    try:
        return float(value)
    except (ValueError, OverflowError):
        return math.nan


def parameter(kind: type, default: Any, description: str, **details: Any) -> Any:
    """A dataclass field that carries its Parameter."""
    declared = Parameter(kind, default, description, **details)
    return dataclasses.field(default=default, metadata={"parameter": declared})


def parameters_of(settings_class: type) -> dict[str, Parameter]:
    fields = dataclasses.fields(settings_class)
    return {field.name: field.metadata["parameter"] for field in fields if field.metadata}


def flatten(tree: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Nested keys as ROS names them: {"a": {"b": 1}} is {"a.b": 1}."""
    flat = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat
