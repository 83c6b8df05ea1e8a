"""Checking the numbers and arrays that callers pass."""

import reprlib
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pi_control.errors import InputError


def as_floats(values: Any) -> NDArray[Any]:
    """A copy; one NaN, if these are no numbers."""
    try:
        return np.array(values, dtype=float, order="C")
    except (TypeError, ValueError, OverflowError):
        return np.array(np.nan)


def finite_array(subject: str, values: Any, form: str, *shapes: tuple[int, ...]) -> NDArray[Any]:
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


def filled(name: str, values: Any, shape: tuple[int, ...], largest: float = 1e300) -> NDArray[Any]:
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
