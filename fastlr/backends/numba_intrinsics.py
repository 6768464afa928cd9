"""The Numba side of fastlr/kernels/intrinsics.py, which says what each one means.

Each writes LLVM's instructions in the place of its call, so none is compiled as a function.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, register_jitable, type_callable

from fastlr.kernels import intrinsics
from fastlr.kernels.types import fields_of

Emit: TypeAlias = Callable[..., Any]
SCALARS = {int: types.intp, float: types.float64, bool: types.boolean, None: types.none}
INT32, INT64, DOUBLE, VOID = ir.IntType(32), ir.IntType(64), ir.DoubleType(), ir.VoidType()


class Site(NamedTuple):
    """Where an intrinsic is called. `kinds` has Numba's type for each argument."""

    context: Any
    builder: Any
    kinds: tuple[Any, ...]

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        """Call a function of LLVM's, or of the C library."""
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, arguments)


def emits(intrinsic: Callable[..., Any]) -> Callable[[Emit], Emit]:
    """Register `emit(site, *arguments)`. Numbers arrive in the types that `intrinsic` declares."""

    @functools.wraps(intrinsic)
    def signature(*kinds: Any) -> Any:
        result = SCALARS.get(intrinsic.__annotations__["return"]) or kinds[0]
        return result(*map(SCALARS.get, fields_of(intrinsic), kinds))

    def register(emit: Emit) -> Emit:
        def lower(context: Any, builder: Any, called: Any, values: Any) -> Any:
            result = emit(Site(context, builder, called.args), *values)
            return context.get_dummy_value() if called.return_type == types.none else result

        type_callable(intrinsic)(lambda context: signature)
        lower_builtin(intrinsic, types.VarArg(types.Any))(lower)
        return emit

    return register


def _library(name: str) -> Emit:
    return lambda site, *arguments: site.call(name, DOUBLE, *arguments)


emits(intrinsics.exp)(_library("llvm.exp.f64"))
emits(intrinsics.expm1)(_library("expm1"))
emits(intrinsics.fma)(_library("llvm.fma.f64"))
emits(intrinsics.log)(_library("llvm.log.f64"))
emits(intrinsics.log1p)(_library("log1p"))
emits(intrinsics.power)(_library("llvm.pow.f64"))
emits(intrinsics.sqrt)(_library("llvm.sqrt.f64"))
emits(intrinsics.wide)(lambda site, x: x)
emits(intrinsics.index)(lambda site, x: x)
emits(intrinsics.whole)(lambda site, x: site.builder.fptosi(x, INT64))
emits(intrinsics.at)(lambda site, array, k: site.builder.gep(array, [k]))
emits(intrinsics.yield_core)(lambda site: site.call("sched_yield", INT32))

for _function in (intrinsics.dense_dot, intrinsics.square_sum, intrinsics.four_dots):
    register_jitable(fastmath={"contract", "reassoc"})(_function)


@emits(intrinsics.value_at)
def _value_at(site: Site, values: Any, k: Any) -> Any:
    element = site.kinds[0].dtype
    if element == types.boolean:
        return DOUBLE(1.0)
    # From fastlr.jit, `values` may be an array with a stride.
    getitem = site.context.get_function(operator.getitem, element(*site.kinds))
    value = getitem(site.builder, (values, k))
    return site.context.cast(site.builder, value, element, types.float64)


@emits(intrinsics.power_of_two)
def _power_of_two(site: Site, exponent: Any) -> Any:
    builder = site.builder
    # Adding 2^52 + 1023 leaves the biased exponent in the lowest bits.
    bits = builder.bitcast(builder.fadd(exponent, DOUBLE(2.0**52 + 1023)), INT64)
    return builder.bitcast(builder.shl(bits, INT64(52)), DOUBLE)


@emits(intrinsics.prefetch)
def _prefetch(site: Site, array: Any, k: Any) -> None:
    if site.kinds[0].dtype != types.boolean:
        address = site.builder.bitcast(site.builder.gep(array, [k]), cgutils.voidptr_t)
        # For reading, into every level of the cache, as data.
        site.call("llvm.prefetch.p0", VOID, address, INT32(0), INT32(3), INT32(1))


@emits(intrinsics.load_acquire)
def _load_acquire(site: Site, array: Any, k: Any) -> Any:
    return site.builder.load_atomic(site.builder.gep(array, [k]), "acquire", 8)


@emits(intrinsics.store_release)
def _store_release(site: Site, array: Any, k: Any, x: Any) -> None:
    site.builder.store_atomic(x, site.builder.gep(array, [k]), "release", 8)


@emits(intrinsics.fetch_add)
def _fetch_add(site: Site, array: Any, k: Any, x: Any) -> Any:
    return site.builder.atomic_rmw("add", site.builder.gep(array, [k]), x, "acq_rel")


@emits(intrinsics.compare_exchange)
def _compare_exchange(site: Site, array: Any, k: Any, old: Any, new: Any) -> Any:
    outcome = site.builder.cmpxchg(site.builder.gep(array, [k]), old, new, "acq_rel", "acquire")
    return site.builder.extract_value(outcome, 1)


@emits(intrinsics.pause)
def _pause(site: Site) -> None:
    if binding.get_process_triple().startswith("x86_64"):
        site.call("llvm.x86.sse2.pause", VOID)


@emits(intrinsics.add_one)
@emits(intrinsics.add_four)
def _add_multiples(site: Site, target: Any, count: Any, *terms: Any) -> None:
    """LLVM's own loop takes 16 numbers a turn, after tests for overlap: slow for a few classes."""
    builder, fused = site.builder, ["contract"]

    def add(start: Any, width: int) -> None:
        kind, total = ir.VectorType(DOUBLE, width), None
        place, *sources = (
            builder.bitcast(builder.gep(array, [start]), kind.as_pointer())
            for array in (target, *terms[1::2])
        )
        for scale, source in zip(terms[::2], sources, strict=True):
            scales = kind(None)
            for lane in range(width):
                scales = builder.insert_element(scales, scale, INT32(lane))
            term = builder.fmul(scales, builder.load(source, align=8), flags=fused)
            total = builder.fadd(total, term, flags=fused) if total else term
        total = builder.fadd(builder.load(place, align=8), total, flags=fused)
        builder.store(total, place, align=8)

    def covered(width: int) -> Any:
        return builder.and_(count, INT64(-width))

    with cgutils.for_range_slice(builder, INT64(0), covered(4), INT64(4)) as (start, _):
        add(start, 4)
        # LLVM does not unroll a loop that holds assembly, though it be empty.
        builder.asm(ir.FunctionType(VOID, []), "", "", [], side_effect=True)
    for width in (2, 1):
        with builder.if_then(builder.icmp_signed("!=", covered(width), covered(2 * width))):
            add(covered(2 * width), width)


@emits(intrinsics.gemm)
def _gemm(site: Site, *arguments: Any) -> None:
    address, transpose_a, transpose_b, m, n, k, alpha = arguments[:7]
    a, a_start, a_stride, b, b_start, b_stride, beta, c, c_start, c_stride = arguments[7:]
    builder, letter = site.builder, ir.IntType(8)

    def form(transpose: Any) -> Any:
        chosen = builder.select(transpose, letter(ord("T")), letter(ord("N")))
        return cgutils.alloca_once_value(builder, chosen)

    def size(value: Any) -> Any:
        return cgutils.alloca_once_value(builder, builder.trunc(value, INT32))

    def real(value: Any) -> Any:
        narrowed = site.context.cast(builder, value, types.float64, site.kinds[7].dtype)
        return cgutils.alloca_once_value(builder, narrowed)

    # BLAS takes Fortran's order, so it is asked for C' = B' A'.
    given = [form(transpose_b), form(transpose_a), size(n), size(m), size(k), real(alpha)]
    given += [builder.gep(b, [b_start]), size(b_stride), builder.gep(a, [a_start]), size(a_stride)]
    given += [real(beta), builder.gep(c, [c_start]), size(c_stride)]
    routine = ir.FunctionType(VOID, [argument.type for argument in given])
    builder.call(builder.inttoptr(address, routine.as_pointer()), given)
