"""Checking the arrays that callers pass."""

import reprlib
from typing import Any

import numpy as np

from pi_control.errors import InputError
from pi_control.numerics.compiled import Array

MAX_ROWS = 100_000


def _as_floats(values: Any) -> Array:
    try:
        return np.array(values, dtype=float)
    except (TypeError, ValueError, OverflowError):
        return np.array(np.nan)


def as_numbers(subject: str, values: Any, names: tuple[str, ...], allow_nan: bool = False) -> Array:
    """A copy of `values`, as one finite number for each of `names`."""
    numbers = _as_floats(values)
    usable = ~np.isinf(numbers) if allow_nan else np.isfinite(numbers)
    if numbers.shape != (len(names),) or not usable.all():
        shown = reprlib.repr(values)
        raise InputError(f"{subject} is {shown}, but needs a finite number for each of {names}.")
    return numbers


def as_rows(subject: str, values: Any, names: tuple[str, ...]) -> Array:
    """A copy of `values`, as rows of one finite number for each of `names`."""
    if hasattr(values, "__len__") and len(values) > MAX_ROWS:
        raise InputError(f"{subject} are over the limit of {MAX_ROWS:,} rows. Send them in parts.")
    rows = _as_floats(values)
    if rows.ndim == 1 and (len(names) == 1 or not rows.size):
        rows = rows.reshape(-1, len(names))
    if rows.shape[1:] != (len(names),) or not np.isfinite(rows).all():
        raise InputError(f"{subject} need rows of one finite number for each of {names}.")
    return rows
