"""Checking the numbers that callers pass to the estimators and the contact planners."""

import reprlib
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pi_control.errors import InputError


def finite_array(subject: str, values: Any, form: str, *shapes: tuple[int, ...]) -> NDArray[Any]:
    """A copy of `values` in one of `shapes`, where -1 is any length. `form` says so in words."""
    try:
        array = np.array(values, dtype=float, order="C")
    except (TypeError, ValueError, OverflowError):
        array = np.array(np.nan)
    fits = any(
        len(shape) == array.ndim
        and all(wanted in (-1, size) for wanted, size in zip(shape, array.shape, strict=True))
        for shape in shapes
    )
    if not (fits and np.isfinite(array).all()):
        raise InputError(f"{subject} is {reprlib.repr(values)}, but must be {form}, all finite.")
    return array


def number(name: str, value: Any, low: float, high: float) -> float:
    if not (isinstance(value, Real) and low <= float(value) <= high):
        raise InputError(f"`{name}` is {value!r}, but must be a number from {low:g} to {high:g}.")
    return float(value)


def count(name: str, value: Any, low: int, high: int) -> int:
    if not (isinstance(value, Integral) and low <= int(value) <= high):
        raise InputError(f"`{name}` is {value!r}, but must be an integer from {low} to {high:,}.")
    return int(value)
