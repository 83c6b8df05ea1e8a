"""Checking what callers give the sampler."""

import math
import numbers
import reprlib
from typing import Any

import numpy as np

from pi_control.errors import InputError
from pi_control.numerics.compiled import Array


def count(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"`{name}` is {value!r}, but must be a whole number from {least} up.")
    return int(value)


def number(name: str, value: Any, low: float = 1e-100, high: float = 1e100) -> float:
    if not isinstance(value, numbers.Real) or not low <= float(value) <= high:
        raise InputError(f"`{name}` is {value!r}, but must be a number from {low:g} to {high:g}.")
    return float(value)


def array(name: str, values: Any, shape: tuple[int, ...], largest: float = 1e300) -> Array:
    """A copy of `values` in `shape`. One number, or one row, serves for all."""
    try:
        given = np.asarray(values, dtype=float)
        if given.ndim and given.shape[-1] != shape[-1]:
            raise ValueError
        result = np.empty(shape)
        result[:] = given
    except (TypeError, ValueError, OverflowError):
        result = np.array(math.nan)
    if not (np.abs(result) <= largest).all():
        kind = "numbers" if largest == math.inf else "finite numbers"
        raise InputError(f"`{name}` is {reprlib.repr(values)}, but needs {kind}, shaped {shape}.")
    return result
