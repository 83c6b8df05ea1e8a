"""The one way in which this package compiles a function."""

import functools
import hashlib
import math
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import types
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# Everything that vectorises a sum, and nothing that assumes away NaN or infinity. Still, it
# folds the x - x inside math.isfinite to zero: kernels write abs(x) < math.inf instead.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


def zeros(*shapes: int | tuple[int, ...]) -> list[Array]:
    """The arrays of a workspace, which kernels cannot allocate for themselves."""
    return [_aligned_zeros(shape) for shape in shapes]


def _aligned_zeros(shape: int | tuple[int, ...]) -> Array:
    """On a cache line, so that no vector straddles two."""
    size = math.prod(shape) if isinstance(shape, tuple) else shape
    room = np.zeros(size + 8)
    return room[-room.ctypes.data % 64 // 8 :][:size].reshape(shape)


@functools.cache
def _source_digest(module_name: str) -> str:
    """A hash of a module's source and of all that it imports from this package."""
    module = sys.modules[module_name]
    digest = hashlib.sha256(Path(str(module.__file__)).read_bytes())
    digest.update(f"{module.__file__} {sys.version} {numba.__version__}".encode())
    origins = {str(getattr(value, "__module__", "")) for value in vars(module).values()}
    for origin in sorted(origins - {module_name}):
        if origin.startswith("pi_control."):
            digest.update(_source_digest(origin).encode())
    return digest.hexdigest()[:16]


def cache_folder(module_name: str) -> Path:
    root = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
    return Path(root or Path.home() / ".cache") / "pi_control" / _source_digest(module_name)


def kernel(function: Function) -> Function:
    """Compile with Numba, cached on disk, and without the runtime: a kernel cannot allocate.

    Numba's cache misses a change in a callee's file, so the cache folder is named after the
    source. A generator borrows its arguments: the caller keeps them alive until it ends.
    """
    config: Any = numba.config
    users_folder = config.CACHE_DIR
    config.CACHE_DIR = str(cache_folder(function.__module__))
    try:
        njit: Any = numba.njit
        compile_function = njit(
            cache=True, fastmath=_FAST_MATH, error_model="numpy", no_cfunc_wrapper=True, _nrt=False
        )
        compiled = compile_function(function)
    finally:
        config.CACHE_DIR = users_folder
    # Or it is compiled again for each constant that another kernel passes.
    resolve = compiled.get_call_template
    compiled.get_call_template = lambda args, kws: resolve(tuple(map(types.unliteral, args)), kws)
    return cast(Function, compiled)
