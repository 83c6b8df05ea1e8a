"""Compilation and the small dense algebra that the kernels share."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
