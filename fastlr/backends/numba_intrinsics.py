"""The Numba side of fastlr/kernels/intrinsics.py, and the step from arrays to pointers."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload, register_jitable

from fastlr.kernels import intrinsics


def _pointer_type(kind: Any) -> Any:
    if isinstance(kind, types.Array) and kind.layout == "C":
        return types.CPointer(kind.dtype)
    if isinstance(kind, types.BaseTuple):
        members = [_pointer_type(member) for member in kind]
        return types.BaseTuple.from_types(members, getattr(kind, "instance_class", None))
    return kind


def _pointer_value(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array) and kind.layout == "C":
        return context.make_array(kind)(context, builder, value).data
    if isinstance(kind, types.BaseTuple):
        members = zip(kind, cgutils.unpack_tuple(builder, value), strict=True)
        values = [_pointer_value(context, builder, *member) for member in members]
        return context.make_tuple(builder, _pointer_type(kind), values)
    context.nrt.incref(builder, kind, value)
    return value


def _pointers(typing_context: Any, arguments: Any) -> Any:
    """Replace each contiguous array in a tuple, at any depth, by a pointer to its data."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _pointer_value(context, builder, signature.args[0], values[0])

    return _pointer_type(arguments)(arguments), emit


def _offset(typing_context: Any, array: Any, k: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.gep(values[0], [values[1]])

    return array(array, types.intp), emit


def _load_soon(typing_context: Any, pointer: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        # For reading, into every level of the cache, as data.
        address = builder.bitcast(values[0], cgutils.voidptr_t)
        builder.call(function, [address, word(0), word(3), word(1)])
        return context.get_dummy_value()

    return types.none(pointer), emit


def _fused(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fma(*values)

    return types.float64(types.float64, types.float64, types.float64), emit


fused = intrinsic(_fused)
pointers = intrinsic(_pointers)
offset = intrinsic(_offset)
load_soon = intrinsic(_load_soon)


def _value_at(values: Any, k: Any) -> Any:
    if values.dtype == types.boolean:
        return lambda values, k: 1.0
    return lambda values, k: np.float64(values[k])


def _prefetch(array: Any, k: Any) -> Any:
    if array.dtype == types.boolean:
        return lambda array, k: None
    return lambda array, k: load_soon(offset(array, k))


def _power_of_two(exponent: Any) -> Any:
    # Adding 2^52 + 1023 leaves the biased exponent in the lowest bits.
    return np.int64(np.float64(exponent + 4503599627371519.0).view(np.int64) << 52).view(np.float64)


_IMPLEMENTATIONS: dict[Any, Any] = {
    intrinsics.power_of_two: lambda exponent: _power_of_two,
    intrinsics.value_at: _value_at,
    intrinsics.prefetch: _prefetch,
    intrinsics.at: lambda array, k: lambda array, k: offset(array, k),
    intrinsics.wide: lambda x: lambda x: np.float64(x),
    intrinsics.index: lambda x: lambda x: np.intp(x),
    intrinsics.whole: lambda x: lambda x: np.intp(x),
    intrinsics.fma: lambda a, b, c: lambda a, b, c: fused(a, b, c),
    intrinsics.exp: lambda x: lambda x: math.exp(x),
    intrinsics.expm1: lambda x: lambda x: math.expm1(x),
    intrinsics.log: lambda x: lambda x: math.log(x),
    intrinsics.log1p: lambda x: lambda x: math.log1p(x),
    intrinsics.sqrt: lambda x: lambda x: math.sqrt(x),
    intrinsics.power: lambda base, exponent: lambda base, exponent: math.pow(base, exponent),
}
for _function, _implementation in _IMPLEMENTATIONS.items():
    overload(_function, strict=False, jit_options={"forceinline": True})(_implementation)
register_jitable(fastmath={"contract", "reassoc"})(intrinsics.four_dots)
