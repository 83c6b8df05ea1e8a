"""Checking the numbers and arrays that callers pass."""

import math
import reprlib
from numbers import Integral, Real
from typing import Any

import numpy as np

from pi_control.errors import InputError
from pi_control.numerics import Array

MAX_ROWS = 100_000


def as_floats(values: Any) -> Array:
    """A copy; one NaN, if these are no numbers."""
    try:
        return np.array(values, dtype=float, order="C")
    except (TypeError, ValueError, OverflowError):
        return np.array(np.nan)


def finite_array(subject: str, values: Any, form: str, *shapes: tuple[int, ...]) -> Array:
    """A copy of `values` in one of `shapes`, where -1 is any length. `form` says so in words."""
    array = as_floats(values)
    fits = any(
        len(shape) == array.ndim
        and all(wanted in (-1, size) for wanted, size in zip(shape, array.shape, strict=True))
        for shape in shapes
    )
    if not (fits and np.isfinite(array).all()):
        raise InputError(f"{subject} is {reprlib.repr(values)}, but must be {form}, all finite.")
    return array


def number(name: str, value: Any, low: float = 1e-100, high: float = 1e100) -> float:
    if not (isinstance(value, Real) and low <= float(value) <= high):
        raise InputError(f"`{name}` is {value!r}, but must be a number from {low:g} to {high:g}.")
    return float(value)


def count(name: str, value: Any, low: int = 1, high: int = 2**63) -> int:
    if not (isinstance(value, Integral) and low <= int(value) <= high):
        span = f"from {low} to {high:,}" if high < 2**63 else f"from {low} up"
        raise InputError(f"`{name}` is {value!r}, but must be an integer {span}.")
    return int(value)


def filled(name: str, values: Any, shape: tuple[int, ...], largest: float = 1e300) -> Array:
    """A copy of `values` in `shape`. One number, or one row, serves for all."""
    try:
        given = np.asarray(values, dtype=float)
        if given.ndim and given.shape[-1] != shape[-1]:
            raise ValueError
        result = np.empty(shape)
        result[:] = given
    except (TypeError, ValueError, OverflowError):
        result = np.array(np.nan)
    if not (np.abs(result) <= largest).all():
        kind = "numbers" if largest == np.inf else "finite numbers"
        raise InputError(f"`{name}` is {reprlib.repr(values)}, but needs {kind}, shaped {shape}.")
    return result


def _usable(numbers: list[float], allow_nan: bool) -> bool:
    return not any(map(math.isinf, numbers)) if allow_nan else all(map(math.isfinite, numbers))


def as_numbers(subject: str, values: Any, names: tuple[str, ...], allow_nan: bool = False) -> Array:
    """A copy of `values`, as one finite number for each of `names`."""
    numbers = as_floats(values)
    if numbers.shape != (len(names),) or not _usable(numbers.tolist(), allow_nan):
        shown = reprlib.repr(values)
        raise InputError(f"{subject} is {shown}, but needs a finite number for each of {names}.")
    return numbers


def as_rows(subject: str, values: Any, names: tuple[str, ...], allow_nan: bool = False) -> Array:
    """A copy of `values`, as rows of one finite number for each of `names`."""
    if hasattr(values, "__len__") and len(values) > MAX_ROWS:
        raise InputError(f"{subject} are over the limit of {MAX_ROWS:,} rows. Send them in parts.")
    rows = as_floats(values)
    if rows.ndim == 1 and (len(names) == 1 or not rows.size):
        rows = rows.reshape(-1, len(names))
    usable = ~np.isinf(rows) if allow_nan else np.isfinite(rows)
    if rows.shape[1:] != (len(names),) or not usable.all():
        raise InputError(f"{subject} need rows of one finite number for each of {names}.")
    return rows


def as_seconds(t: float) -> float:
    if not math.isfinite(t):
        raise InputError(f"The time is {t}, but must be a finite number of seconds.")
    return float(t)
