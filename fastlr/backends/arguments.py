"""Bring a kernel's arguments to the one form that its annotations describe."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastlr.kernels.types import IntVector, Vector

Convert = Callable[[Any], Any]


def adapted(kernel: Callable[..., Any], run: Callable[..., Any], wrap: Convert) -> Any:
    """Wrap `run`, so that it gets Python scalars, and `wrap` of each flattened array."""
    converters = _converters(kernel, wrap)

    def call(*arguments: Any) -> Any:
        return run(*[convert(value) for convert, value in zip(converters, arguments, strict=True)])

    return call


def _converters(annotated: Any, wrap: Convert) -> list[Convert]:
    annotations = annotated.__annotations__
    return [_converter(kind, wrap) for name, kind in annotations.items() if name != "return"]


def _converter(kind: Any, wrap: Convert) -> Convert:
    if kind in (int, float, bool):
        return kind
    if issubclass(kind, tuple):
        fields = _converters(kind, wrap)
        return lambda record: kind(*[f(value) for f, value in zip(fields, record, strict=True)])
    writable = kind in (Vector, IntVector)

    def flatten(array: np.ndarray) -> Any:
        if not array.flags.c_contiguous or (writable and not array.flags.writeable):
            raise TypeError(f"a kernel needs a contiguous {kind.__name__} array, not {array!r}")
        flat = array.reshape(-1)
        flat.setflags(write=writable)
        return wrap(flat)

    return flatten
