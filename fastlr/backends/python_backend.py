"""Kernels run by the interpreter, for debugging and bounds-checked tests.

They see memoryviews, whose elements are Python numbers: NumPy's scalars would overflow, and would
sum in float32.
"""

from collections.abc import Callable
from typing import Any

from fastlr.backends.arguments import adapted


def prepare(kernel: Callable[..., Any]) -> Any:
    return adapted(kernel, kernel, memoryview)
