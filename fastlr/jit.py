"""The three row kernels, for your own `@njit` functions. jit.pxd has them for Cython.

Each works on the entries `start` to `stop` of a CSR matrix's `data` and `indices`, and a float64
vector of weights. They check nothing: a bad index reads or writes out of bounds.

    row_dot(values, columns, start, stop, weights) -> float
    row_add(values, columns, start, stop, weights, scale)
    row_sgd_step(values, columns, start, stop, weights, label, rate) -> float
"""

from typing import Any

import numba
from numba.extending import intrinsic, overload

from fastlr.backends.numba_backend import OPTIONS
from fastlr.kernels import rows, sgd_plain
from fastlr.kernels.intrinsics import index

__all__ = ["row_add", "row_dot", "row_sgd_step"]

_dot, _add, _step = rows.row_dot, rows.row_add, sgd_plain.row_sgd_step
_compiled = numba.njit(nogil=True, forceinline=True, **OPTIONS)


@intrinsic
def _data(typing_context: Any, array: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return numba.types.CPointer(array.dtype)(array), emit


def _pointer(array: Any) -> Any:
    """Compiled, a contiguous array becomes a pointer, which needs no counting or wrapping."""
    return array


@overload(_pointer, strict=False, jit_options={"forceinline": True})
def _compiled_pointer(array: Any) -> Any:
    return (lambda array: _data(array)) if array.layout == "C" else (lambda array: array)


@_compiled
def row_dot(values: Any, columns: Any, start: int, stop: int, weights: Any) -> float:
    """The inner product of the row and the weights."""
    return _dot(_pointer(values), _pointer(columns), index(start), index(stop), _pointer(weights))


@_compiled
def row_add(values: Any, columns: Any, start: int, stop: int, weights: Any, scale: float) -> None:
    """Add `scale` times the row to the weights."""
    _add(_pointer(values), _pointer(columns), index(start), index(stop), _pointer(weights), scale)


@_compiled
def row_sgd_step(
    values: Any,
    columns: Any,
    start: int,
    stop: int,
    weights: Any,
    label: float,
    learning_rate: float,
) -> float:
    """One log-loss update, for a label of 1, or 0 or -1. Returns the probability of 1 before it."""
    row = _pointer(values), _pointer(columns), index(start), index(stop)
    return _step(*row, _pointer(weights), label, learning_rate)
