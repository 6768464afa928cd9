"""Kernels compiled by Numba on first use, and cached on disk."""

import importlib
import inspect
import itertools
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, get_args

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from fastlr import kernels
from fastlr._compiled import CompiledKernel
from fastlr.backends import numba_intrinsics, python_backend
from fastlr.backends.numba_intrinsics import SCALARS
from fastlr.kernels.types import dtypes_of, fields_of

# "contract" allows fused multiply-adds, as the C compiler does; nothing is reordered.
OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}}
# Numba's cache watches this file alone, so the names in it carry the rest of the source.
_VERSION = f"{kernels.fingerprint()}_{zlib.crc32(Path(numba_intrinsics.__file__).read_bytes()):x}"


def _register_kernels() -> None:
    for name in kernels.module_names():
        module = importlib.import_module(f"fastlr.kernels.{name}")
        for _, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__ == module.__name__:
                register_jitable(forceinline=True, **OPTIONS)(function)


_register_kernels()


def prepare(kernel: Callable[..., Any]) -> Any:
    if numba.config.DISABLE_JIT:
        return python_backend.prepare(kernel)
    compiled = []  # Keeps the code alive.

    def address(dtypes: tuple[str, ...]) -> int:
        compiled.append(function := _compile(kernel, iter(dtypes)))
        return function.address

    return CompiledKernel(kernel, address)


def _compile(kernel: Callable[..., Any], dtypes: Iterator[str]) -> Any:
    """A C function that runs `kernel` on slots, as fastlr/_compiled.pxd describes."""

    def run(arguments: Any, results: Any) -> None:
        _write_slots(results, kernel(*_read_slots(arguments)))

    run.__qualname__ = f"{kernel.__module__}.{kernel.__name__}_{_VERSION}"
    arguments = types.Tuple([_numba_type(kind, dtypes) for kind in fields_of(kernel)])
    returned = kernel.__annotations__["return"]
    results = types.Tuple([SCALARS[kind] for kind in get_args(returned) or [returned] if kind])
    signature = types.void(types.CPointer(arguments), types.CPointer(results))
    try:
        return numba.cfunc(signature, cache=True, **OPTIONS)(run)
    except RuntimeError:  # No folder for the cache is writable.
        return numba.cfunc(signature, **OPTIONS)(run)


def _numba_type(kind: Any, dtypes: Iterator[str]) -> Any:
    """`dtypes` gives the dtype of each array that has a choice of them."""
    if choices := dtypes_of(kind):
        dtype = np.dtype(next(dtypes) if len(choices) > 1 else choices[0])
        return types.CPointer(numba.from_dtype(dtype))
    if fields := fields_of(kind):
        return types.BaseTuple.from_types([_numba_type(field, dtypes) for field in fields], kind)
    return SCALARS[kind]


def _slot(context: Any, builder: Any, slots: Any, place: int, kind: Any) -> Any:
    """A pointer to one slot, as the type that it holds."""
    slot = cgutils.gep(builder, builder.bitcast(slots, cgutils.intp_t.as_pointer()), place)
    return builder.bitcast(slot, context.get_value_type(_in_slot(kind)).as_pointer())


def _in_slot(kind: Any) -> Any:
    return types.intp if kind == types.boolean else kind


@intrinsic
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


@intrinsic
def _write_slots(typing_context: Any, slots: Any, result: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        members, kinds = [values[1]], [result]
        if isinstance(result, types.BaseTuple):
            members, kinds = cgutils.unpack_tuple(builder, values[1]), list(result)
        for place, declared in enumerate(slots.dtype):
            value = context.cast(builder, members[place], kinds[place], _in_slot(declared))
            builder.store(value, _slot(context, builder, values[0], place, declared))

    return types.none(slots, result), emit
