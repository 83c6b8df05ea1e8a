"""Checking the arrays that callers pass, against the names of the joints."""

import math
import reprlib
from typing import Any

import numpy as np

from pi_control.errors import InputError
from pi_control.numerics.arguments import as_floats
from pi_control.numerics.compiled import Array

MAX_ROWS = 100_000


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
