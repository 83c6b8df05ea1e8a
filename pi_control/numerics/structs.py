"""Workspaces that kernels take by reference.

Numba copies a named tuple, with every array's header, into each call: for a model that costs more
than the arithmetic. A `Struct` is one pointer, to a table of its arrays' addresses and shapes.
"""

import dataclasses
import functools
import hashlib
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    models,
    register_model,
    unbox,
)

_WORD = ir.IntType(64)


class Struct:
    """The base of a frozen dataclass whose fields are C-ordered arrays, structs, ints and bools."""

    def __post_init__(self) -> None:
        words: list[int] = []
        layout = {}
        for name, value in self.fields().items():
            layout[name] = len(words), _type_of(value)
            if isinstance(value, np.ndarray):
                words += [value.ctypes.data, *value.shape]
            else:
                words.append(vars(value)["_address"] if isinstance(value, Struct) else int(value))
        table = np.array(words, dtype=np.int64)
        numba_type = _struct_type(type(self).__name__, tuple(layout.items()))
        vars(self).update(_table=table, _address=table.ctypes.data, _numba_type_=numba_type)

    def fields(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in dataclasses.fields(self)}  # type: ignore[arg-type]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self.fields().values())  # a copy needs a table of its own


def _type_of(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return vars(value)["_numba_type_"] if isinstance(value, Struct) else numba.typeof(value)
    assert value.flags.c_contiguous
    return _array_type(value.dtype, value.ndim)


_array_type = functools.cache(lambda dtype, ndim: types.Array(numba.from_dtype(dtype), ndim, "C"))
_struct_type = functools.cache(lambda name, layout: _StructType(name, dict(layout)))


class _StructType(types.Type):
    def __init__(self, name: str, layout: dict[str, tuple[int, Any]]) -> None:
        self.layout = layout
        members = " ".join(f"{field} {kind.name}" for field, (_, kind) in layout.items())
        super().__init__(f"{name}_{hashlib.sha256(members.encode()).hexdigest()[:12]}")


@register_model(_StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, struct_type: _StructType) -> None:
        super().__init__(manager, struct_type, _WORD)


@infer_getattr
class _FieldTypes(AttributeTemplate):
    key = _StructType

    def generic_resolve(self, struct_type: _StructType, name: str) -> Any:  # type: ignore[override]
        return struct_type.layout[name][1] if name in struct_type.layout else None


def _unbox(_: _StructType, python_object: Any, unboxer: Any) -> Any:
    address = unboxer.pyapi.object_getattr_string(python_object, "_address")
    value = unboxer.pyapi.long_as_longlong(address)
    unboxer.pyapi.decref(address)
    return NativeValue(value)


def _read_field(context: Any, builder: Any, struct: _StructType, address: Any, name: str) -> Any:
    first, kind = struct.layout[name]
    table = builder.inttoptr(address, _WORD.as_pointer())

    def word(index: int) -> Any:
        value = builder.load(builder.gep(table, [_WORD(first + index)]))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    if isinstance(kind, _StructType):
        return word(0)
    if not isinstance(kind, types.Array):
        return context.cast(builder, word(0), types.int64, kind)
    item = context.get_data_type(kind.dtype)
    shape, strides = [word(1 + d) for d in range(kind.ndim)], [_WORD(context.get_abi_sizeof(item))]
    for size in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], size))
    array = context.make_array(kind)(context, builder)
    data = builder.inttoptr(word(0), item.as_pointer())
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None
    )
    return array._getvalue()


unbox(_StructType)(_unbox)
lower_getattr_generic(_StructType)(_read_field)
