from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr.encoders.vocabulary import Vocabulary

class Dictionary:
    def __init__(self, shared: bool = False, expected: int = 0) -> None: ...
    def contents(
        self, last_use: bool = False
    ) -> tuple[NDArray[np.uint8], NDArray[np.int64], NDArray[np.int32]]: ...
    def find(
        self,
        vocabulary: Vocabulary,
        columns: NDArray[np.int32],
        growing: Layout | None = None,
        given: bool = False,
    ) -> None: ...

class Cells:
    rows: int
    kinds: int
    has_lists: bool
    first_list: int
    def __init__(self, wide: bool = False, by_text: bool = False) -> None: ...
    def add_objects(self, source: Iterable[Any]) -> None: ...
    def pack(self) -> Cells: ...
    def cuts(self, threads: int) -> list[int]: ...
    def first_row(self, key: bytes) -> int: ...
    def first_of(self, kinds: int) -> tuple[int, bytes]: ...

class ArrowData:
    rows: int
    def __init__(self, source: Any) -> None: ...
    def add_to(self, cells: Cells, position: int = -1) -> bool: ...

class Field:
    members: tuple[Any, ...]
    start: int
    hash_bits: int
    dictionary: Any
    kinds: list[int]
    by_text: bool
    reference: int
    fallback: int
    strict: bool
    mean: float
    def read_as_text(self, options: tuple[int, ...], stop_words: Dictionary | None) -> None: ...
    def set_idf(self, idf: NDArray[np.float64], later: float) -> None: ...

class Block:
    shift: int
    @staticmethod
    def of_numbers(numbers: NDArray[np.float64], column: int) -> Block: ...
    def tally(self, rows: NDArray[np.int64], counts: NDArray[np.int64] | None = None) -> None: ...
    def renumber(self, columns: NDArray[np.int32]) -> None: ...

class Layout:
    parts: dict[Any, Any]
    crosses: list[Any]
    width: int
    is_open: bool

class Scan:
    def __init__(self, field: Field, width: int = 0, own: Dictionary | None = None) -> None: ...
    def block(self, members: tuple[Cells, ...], first: int, last: int) -> Block: ...

class RowScan:
    def __init__(self, layout: Layout, width: int, grow: bool) -> None: ...
    def one(self, row: Any) -> dict[int, float]: ...
    def many(self, rows: list[Any]) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]: ...

def add_numbers(cells: Cells, numbers: NDArray[Any]) -> None: ...
def read_levels(vocabulary: Vocabulary) -> list[Any]: ...
def sort_keys(vocabulary: Vocabulary, low: int = -1, high: int = -1) -> NDArray[np.int64]: ...
def take_keys(
    vocabulary: Vocabulary, numbers: NDArray[np.int64]
) -> tuple[NDArray[np.uint8], NDArray[np.int64]]: ...
def spread(
    blocks: tuple[Block, ...],
    first: int,
    last: int,
    starts: NDArray[np.int64],
    columns: NDArray[np.int32] | None = None,
    values: NDArray[np.float64] | None = None,
) -> None: ...
