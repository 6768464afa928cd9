"""The types that a kernel's signature may use, besides int, float, bool and flat NamedTuples.

An array arrives as a bare pointer with no length, and a matrix as its C-order elements.
"""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, Protocol, TypeAlias, TypeVar

Kernel = TypeVar("Kernel", bound=Callable[..., Any])
Element = TypeVar("Element")
Read = TypeVar("Read", covariant=True)


class Readable(Protocol[Read]):
    def __getitem__(self, k: int, /) -> Read: ...


class Writable(Readable[Element], Protocol[Element]):
    def __setitem__(self, k: int, value: Element, /) -> None: ...


# Each names the dtypes that it takes. An entry is compiled for every one of them.
Reals: TypeAlias = Annotated[Readable[float], "float64"]
Vector: TypeAlias = Annotated[Writable[float], "float64"]
Ints: TypeAlias = Annotated[Readable[int], "int64"]
IntVector: TypeAlias = Annotated[Writable[int], "int64"]
Float32s: TypeAlias = Annotated[Readable[float], "float32"]
Float32Vector: TypeAlias = Annotated[Writable[float], "float32"]
Int32s: TypeAlias = Annotated[Readable[int], "int32"]
Int32Vector: TypeAlias = Annotated[Writable[int], "int32"]
# Read these with `value_at`. An entry takes them as float64 or float32, or as part of a Csr.
Values: TypeAlias = Annotated[Readable[float], "float64", "float32"]
Indices: TypeAlias = Annotated[Readable[int], "int32", "int64"]


class Csr(NamedTuple):
    """Row i holds the entries `starts[i]` to `starts[i + 1]` of `values` and `columns`.

    An empty bool array for `values` means that all are 1.
    """

    values: Annotated[Values, "bool"]
    columns: Indices
    starts: Ints
    width: int


def entry(kernel: Kernel) -> Kernel:
    """Mark a kernel that Python code calls through a backend."""
    return kernel


def dtypes_of(annotation: Any) -> tuple[str, ...]:
    """Empty for anything but an array."""
    return getattr(annotation, "__metadata__", ())


def is_writable(array_annotation: Any) -> bool:
    return array_annotation.__origin__.__origin__ is Writable


def fields_of(annotated: Any) -> list[Any]:
    """The annotations of a kernel's parameters, or of a record's fields; else none."""
    if annotated in (int, float, bool) or dtypes_of(annotated):
        return []
    return [kind for name, kind in annotated.__annotations__.items() if name != "return"]
