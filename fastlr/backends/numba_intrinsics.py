"""The Numba side of fastlr/kernels/intrinsics.py, and the steps from slots and arrays to it."""

import itertools
import math
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload, register_jitable

from fastlr.kernels import intrinsics

_WORD = ir.IntType(32)
_T, _N = b"TN"


def _slot(context: Any, builder: Any, slots: Any, place: int, kind: Any) -> Any:
    """A pointer to one slot, as the type that it holds."""
    slot = cgutils.gep(builder, builder.bitcast(slots, cgutils.intp_t.as_pointer()), place)
    return builder.bitcast(slot, context.get_value_type(_in_slot(kind)).as_pointer())


def _in_slot(kind: Any) -> Any:
    return types.intp if kind == types.boolean else kind


def _read_slots(typing_context: Any, slots: Any) -> Any:
    """The arguments in a row of slots, whose type is that of a pointer to their tuple."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = itertools.count()

        def read(kind: Any) -> Any:
            if isinstance(kind, types.BaseTuple):
                return context.make_tuple(builder, kind, [read(member) for member in kind])
            value = builder.load(_slot(context, builder, values[0], next(places), kind))
            return context.cast(builder, value, _in_slot(kind), kind)

        return read(slots.dtype)

    return slots.dtype(slots), emit


def _write_slots(typing_context: Any, slots: Any, result: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        members, kinds = [values[1]], [result]
        if isinstance(result, types.BaseTuple):
            members, kinds = cgutils.unpack_tuple(builder, values[1]), list(result)
        for place, declared in enumerate(slots.dtype):
            value = context.cast(builder, members[place], kinds[place], _in_slot(declared))
            builder.store(value, _slot(context, builder, values[0], place, declared))

    return types.none(slots, result), emit


def _data(typing_context: Any, array: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(array.dtype)(array), emit


def pointer(array: Any) -> Any:
    """Compiled, a contiguous array becomes a pointer, which needs no counting or wrapping."""
    return array


def _offset(typing_context: Any, array: Any, k: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.gep(values[0], [values[1]])

    return array(array, types.intp), emit


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> None:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _load_soon(typing_context: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # For reading, into every level of the cache, as data.
        where = builder.bitcast(values[0], cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), where, _WORD(0), _WORD(3), _WORD(1))

    return types.none(address), emit


def _acquire(typing_context: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(values[0], "acquire", 8, typ=cgutils.intp_t)

    return types.int64(address), emit


def _release(typing_context: Any, address: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store_atomic(values[1], values[0], "release", 8)

    return types.none(address, types.int64), emit


def _add(typing_context: Any, address: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.atomic_rmw("add", *values, "acq_rel")

    return types.int64(address, types.int64), emit


def _exchange(typing_context: Any, address: Any, expected: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(*values, "acq_rel", "acquire"), 1)

    return types.boolean(address, types.int64, types.int64), emit


def _spin(typing_context: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if binding.get_process_triple().startswith("x86_64"):
            _call(builder, "llvm.x86.sse2.pause", ir.VoidType())

    return types.none(), emit


def _fortran(typing_context: Any, address: Any, real: Any, arguments: Any) -> Any:
    """Call a routine with arguments by reference: ints as int32, and floats as `real` points to."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def reference(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.CPointer):
                return value
            passed = real.dtype if isinstance(kind, types.Float) else types.int32
            passed = kind if kind == types.uint8 else passed
            return cgutils.alloca_once_value(builder, context.cast(builder, value, kind, passed))

        given = list(map(reference, arguments, cgutils.unpack_tuple(builder, values[2])))
        routine = ir.FunctionType(ir.VoidType(), [argument.type for argument in given])
        builder.call(builder.inttoptr(values[0], routine.as_pointer()), given)

    return types.none(types.intp, real, arguments), emit


def _add_lanes(typing_context: Any, target: Any, count: Any, scales: Any, sources: Any) -> Any:
    """LLVM's own loop takes 16 numbers a turn, after tests for overlap: slow for a few classes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        target, count = values[:2]
        terms = list(zip(*(cgutils.unpack_tuple(builder, v) for v in values[2:]), strict=True))

        def add(start: Any, width: int) -> None:
            kind, total = ir.VectorType(ir.DoubleType(), width), None

            def place(array: Any) -> Any:
                return builder.bitcast(builder.gep(array, [start]), kind.as_pointer())

            for scale, source in terms:
                scaled = kind(None)
                for lane in range(width):
                    scaled = builder.insert_element(scaled, scale, _WORD(lane))
                term = builder.fmul(
                    scaled, builder.load(place(source), align=8), flags=["contract"]
                )
                total = builder.fadd(total, term, flags=["contract"]) if total else term
            total = builder.fadd(builder.load(place(target), align=8), total, flags=["contract"])
            builder.store(total, place(target), align=8)

        def whole(width: int) -> Any:
            return builder.and_(count, count.type(-width))

        with cgutils.for_range_slice(builder, count.type(0), whole(4), count.type(4)) as (start, _):
            add(start, 4)
            # LLVM does not unroll a loop that holds assembly, though it be empty.
            builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
        for width in (2, 1):
            with builder.if_then(builder.icmp_signed("!=", whole(width), whole(2 * width))):
                add(whole(2 * width), width)

    return types.none(target, types.intp, scales, sources), emit


def _fused(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fma(*values)

    return types.float64(types.float64, types.float64, types.float64), emit


fused = intrinsic(_fused)
read_slots = intrinsic(_read_slots)
write_slots = intrinsic(_write_slots)
fortran = intrinsic(_fortran)
add_lanes = intrinsic(_add_lanes)
data = intrinsic(_data)
acquire = intrinsic(_acquire)
release = intrinsic(_release)
add = intrinsic(_add)
exchange = intrinsic(_exchange)
spin = intrinsic(_spin)
sched_yield = types.ExternalFunction("sched_yield", types.int32())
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


def _pointer(array: Any) -> Any:
    return (lambda array: data(array)) if array.layout == "C" else (lambda array: array)


def _gemm(*arguments: Any) -> None:
    address, transpose_a, transpose_b, m, n, k, alpha = arguments[:7]
    a, a_start, a_stride, b, b_start, b_stride, beta, c, c_start, c_stride = arguments[7:]
    # BLAS takes Fortran's order, so it is asked for C' = B' A'.
    forms = np.uint8(_T if transpose_b else _N), np.uint8(_T if transpose_a else _N)
    operands = offset(b, b_start), b_stride, offset(a, a_start), a_stride
    result = np.float64(beta), offset(c, c_start), c_stride
    fortran(address, c, (*forms, n, m, k, np.float64(alpha), *operands, *result))


def _yield_core() -> None:
    sched_yield()


def _power_of_two(exponent: Any) -> Any:
    # Adding 2^52 + 1023 leaves the biased exponent in the lowest bits.
    return np.int64(np.float64(exponent + 4503599627371519.0).view(np.int64) << 52).view(np.float64)


_IMPLEMENTATIONS: dict[Any, Any] = {
    pointer: _pointer,
    intrinsics.load_acquire: lambda array, k: lambda array, k: acquire(offset(array, k)),
    intrinsics.store_release: lambda array, k, x: lambda array, k, x: release(offset(array, k), x),
    intrinsics.fetch_add: lambda array, k, x: lambda array, k, x: add(offset(array, k), x),
    intrinsics.compare_exchange: lambda array, k, old, new: (
        lambda array, k, old, new: exchange(offset(array, k), old, new)
    ),
    intrinsics.add_one: lambda target, count, a, p: (
        lambda target, count, a, p: add_lanes(target, count, (a,), (p,))
    ),
    intrinsics.add_four: lambda target, count, a, p, b, q, c, r, d, s: (
        lambda target, count, a, p, b, q, c, r, d, s: add_lanes(
            target, count, (a, b, c, d), (p, q, r, s)
        )
    ),
    intrinsics.gemm: lambda *arguments: _gemm,
    intrinsics.pause: lambda: lambda: spin(),
    intrinsics.yield_core: lambda: _yield_core,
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
for _function in (intrinsics.dense_dot, intrinsics.square_sum, intrinsics.four_dots):
    register_jitable(fastmath={"contract", "reassoc"})(_function)
