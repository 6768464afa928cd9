"""Kernels run by the interpreter, for debugging and bounds-checked tests.

They see memoryviews, whose elements are Python numbers: NumPy's scalars would overflow, and would
sum in float32.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastlr.kernels.types import dtypes_of, fields_of, is_writable


def prepare(kernel: Callable[..., Any]) -> Any:
    """Wrap a kernel, or a record's class, so that it gets what its annotations describe."""
    converters = [_converter(kind) for kind in fields_of(kernel)]

    def call(*arguments: Any) -> Any:
        return kernel(*[f(value) for f, value in zip(converters, arguments, strict=True)])

    return call


def _converter(kind: Any) -> Callable[[Any], Any]:
    if fields_of(kind):
        build = prepare(kind)
        return lambda record: build(*record)
    if not dtypes_of(kind):
        return kind
    dtypes, writable = [np.dtype(name) for name in dtypes_of(kind)], is_writable(kind)

    def view(array: Any) -> memoryview:
        flags = array.flags
        if array.dtype not in dtypes or not flags.c_contiguous or writable > flags.writeable:
            raise TypeError(
                f"a kernel needs a contiguous{', writable' * writable} array of "
                f"{' or '.join(dtypes_of(kind))}, not {array!r}"
            )
        flat = memoryview(array.reshape(-1))
        return flat if writable else flat.toreadonly()

    return view
