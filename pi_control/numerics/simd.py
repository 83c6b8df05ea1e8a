"""SIMD vectors of eight doubles, for kernels.

Our rows are too short for the compiler to vectorise a loop over them. These types say it outright,
and mask the end of a row. LLVM maps them to whatever vector instructions the processor has.

`start` counts from an array's first entry, whatever its shape; `count` may exceed `WIDTH`.
Vectors take +, -, * and / with a vector or a float.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 8
_DOUBLES, _INT = ir.VectorType(ir.DoubleType(), WIDTH), ir.IntType(32)
_FLAGS = "contract", "nsz"


class _VectorType(types.Type):
    pass


_VECTOR = _VectorType("Vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        super().__init__(manager, vector_type, _DOUBLES)


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT, len(order))(order))


def _everywhere(builder: Any, value: Any) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    empty = ir.VectorType(value.type, WIDTH)(ir.Undefined)
    return _shuffle(builder, builder.insert_element(empty, value, _INT(0)), [0] * WIDTH)


def _lanes_that(builder: Any, relation: str, index: Any) -> Any:
    numbers = ir.VectorType(index.type, WIDTH)(list(range(WIDTH)))
    return builder.icmp_signed(relation, numbers, _everywhere(builder, index))


def _pointer(context: Any, builder: Any, array_type: Any, array: Any, start: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [start])


def _call(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _checked(array: Any) -> Any:
    if array.dtype != types.float64 or array.layout != "C":
        raise TypeError(f"Vectors need a C-ordered array of doubles, not {array}.")
    return array


def _operation(typing: Callable[..., Any]) -> Any:
    """`typing` takes the types of the arguments, and returns a signature and a code generator."""
    return intrinsic(typing)


@_operation
def load(_: Any, array: Any, start: Any, count: Any) -> Any:
    """The entries from `start`; zero in the lanes from `count` on."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pointer = _pointer(context, builder, array, *values[:2])
        pointer = builder.bitcast(pointer, _DOUBLES.as_pointer())
        arguments = [pointer, _INT(8), _lanes_that(builder, "<", values[2]), _DOUBLES(None)]
        return _call(builder, "llvm.masked.load.v8f64.p0v8f64", _DOUBLES, arguments)

    return _VECTOR(_checked(array), types.int64, types.int64), generate


@_operation
def store(_: Any, array: Any, start: Any, count: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pointer = _pointer(context, builder, array, *values[:2])
        pointer = builder.bitcast(pointer, _DOUBLES.as_pointer())
        arguments = [values[3], pointer, _INT(8), _lanes_that(builder, "<", values[2])]
        _call(builder, "llvm.masked.store.v8f64.p0v8f64", ir.VoidType(), arguments)
        return context.get_dummy_value()

    return types.none(_checked(array), types.int64, types.int64, _VECTOR), generate


@_operation
def entry(_: Any, array: Any, start: Any) -> Any:
    """One double, without the test for a negative index."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, array, *values))

    return types.float64(_checked(array), types.int64), generate


@_operation
def splat(_: Any, value: Any) -> Any:
    """`value` in every lane."""
    return _VECTOR(types.float64), lambda _, builder, __, values: _everywhere(builder, values[0])


@_operation
def with_lane(_: Any, vector: Any, index: Any, value: Any) -> Any:
    """`vector`, with `value` at `index` if there is such a lane."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        chosen = _lanes_that(builder, "==", values[1])
        return builder.select(chosen, _everywhere(builder, values[2]), values[0])

    return _VECTOR(_VECTOR, types.int64, types.float64), generate


@_operation
def head(_: Any, vector: Any, count: Any) -> Any:
    """Zero in the lanes from `count` on."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.select(_lanes_that(builder, "<", values[1]), values[0], _DOUBLES(None))

    return _VECTOR(_VECTOR, types.int64), generate


@_operation
def at_least(_: Any, vector: Any, floor: Any) -> Any:
    """NaN stays NaN."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        floors = _everywhere(builder, values[1])
        return builder.select(builder.fcmp_ordered("<", values[0], floors), floors, values[0])

    return _VECTOR(_VECTOR, types.float64), generate


@_operation
def rounded(_: Any, vector: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return _call(builder, "llvm.rint.v8f64", _DOUBLES, list(values))

    return _VECTOR(_VECTOR), generate


@_operation
def two_to(_: Any, whole: Any) -> Any:
    """Exactly, for whole numbers within ±1022."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        # The sum has the biased exponent in its last bits.
        biased = builder.fadd(values[0], _DOUBLES([2.0**52 + 1023] * WIDTH), flags=_FLAGS)
        words = ir.VectorType(ir.IntType(64), WIDTH)
        return builder.bitcast(
            builder.shl(builder.bitcast(biased, words), words([52] * WIDTH)), _DOUBLES
        )

    return _VECTOR(_VECTOR), generate


@_operation
def total(_: Any, vector: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        vector = values[0]
        while (half := vector.type.count // 2) > 0:
            parts = (_shuffle(builder, vector, list(range(k, k + half))) for k in (0, half))
            vector = builder.fadd(*parts)
        return builder.extract_element(vector, _INT(0))

    return types.float64(_VECTOR), generate


@_operation
def stack_matrix(_: Any, rows: Any, columns: Any) -> Any:
    """Scratch that lives until the kernel returns. Keep it small, and out of loops."""
    matrix_type = types.Array(types.float64, 2, "C")

    def generate(context: Any, builder: Any, _: Any, shape: Any) -> Any:
        data, size = builder.alloca(ir.DoubleType(), builder.mul(*shape)), shape[0].type(8)
        data.align = 8 * WIDTH
        matrix, strides = (
            context.make_array(matrix_type)(context, builder),
            builder.mul(shape[1], size),
        )
        context.populate_array(
            matrix, data=data, shape=shape, strides=[strides, size], itemsize=size, meminfo=None
        )
        return matrix._getvalue()

    return matrix_type(types.int64, types.int64), generate


def _define(instruction: str, *operators: Any) -> None:
    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return getattr(builder, instruction)(
            *(_everywhere(builder, v) for v in values), flags=_FLAGS
        )

    pairs = (_VECTOR, _VECTOR), (_VECTOR, types.float64), (types.float64, _VECTOR)
    for function in operators:
        type_callable(function)(lambda _: lambda a, b: _VECTOR if (a, b) in pairs else None)
        for pair in pairs:
            lower_builtin(function, *pair)(generate)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv)
