"""The types that a kernel's signature may use, besides int, float, bool and flat NamedTuples.

An array arrives as a bare pointer with no length, and a matrix as its C-order elements.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

Kernel = TypeVar("Kernel", bound=Callable[..., Any])


class Reals(Protocol):
    """Read-only float64."""

    def __getitem__(self, k: int, /) -> float: ...


class Vector(Reals, Protocol):
    """Writable float64."""

    def __setitem__(self, k: int, value: float, /) -> None: ...


class Ints(Protocol):
    """Read-only int64."""

    def __getitem__(self, k: int, /) -> int: ...


class IntVector(Ints, Protocol):
    """Writable int64."""

    def __setitem__(self, k: int, value: int, /) -> None: ...


Float32s: TypeAlias = Reals
Float32Vector: TypeAlias = Vector
Int32s: TypeAlias = Ints
Int32Vector: TypeAlias = IntVector
# float64 or float32; or in a Csr an empty bool array, which means all ones. Read with `value_at`.
Values: TypeAlias = Reals
# int32 or int64.
Indices: TypeAlias = Ints


class Csr(NamedTuple):
    """Row i holds the entries `starts[i]` to `starts[i + 1]` of `values` and `columns`."""

    values: Values
    columns: Indices
    starts: Ints
    width: int


def entry(kernel: Kernel) -> Kernel:
    """Mark a kernel that Python code calls through a backend."""
    return kernel
