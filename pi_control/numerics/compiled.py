"""The one way in which this package compiles a function."""

import functools
import hashlib
import math
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import types

from pi_control.numerics import Array as Array

Function = TypeVar("Function", bound=Callable[..., Any])

# Everything that vectorises a sum, and nothing that assumes away NaN or infinity. Still, it
# folds the x - x inside math.isfinite to zero: kernels write abs(x) < math.inf instead.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (pi_control\.[\w.]+) import", re.MULTILINE)


def zeros(*shapes: int | tuple[int, ...]) -> list[Array]:
    """The arrays of a workspace, which kernels cannot allocate for themselves."""
    return [_aligned_zeros(shape) for shape in shapes]


def _aligned_zeros(shape: int | tuple[int, ...]) -> Array:
    """On a cache line, so that no vector straddles two."""
    size = math.prod(shape) if isinstance(shape, tuple) else shape
    room = np.zeros(size + 8)
    return room[-room.ctypes.data % 64 // 8 :][:size].reshape(shape)


@functools.cache
def _source_and_imports(path: Path) -> tuple[bytes, list[Path]]:
    """A file's text, and the files of this package from which it imports at its top level."""
    source = path.read_bytes()
    modules = [_ROOT.joinpath(*name.decode().split(".")) for name in _IMPORT.findall(source)]
    return source, [
        file for m in modules for file in (m.with_suffix(".py"), *m.glob("*.py")) if file.is_file()
    ]


@functools.cache
def _source_digest(module_name: str) -> str:
    """A hash of a module's source and of all that it imports from this package, constants too."""
    files = [Path(str(sys.modules[module_name].__file__))]
    digest = hashlib.sha256(f"{files[0]} {sys.version} {numba.__version__}".encode())
    for file in files:
        source, imports = _source_and_imports(file)
        digest.update(source)
        files += [other for other in dict.fromkeys(imports) if other not in files]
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
