"""Lists of keys, and how those that several threads found become one sorted list."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastlr import _encoding
from fastlr.backends.threads import run_parts
from fastlr.data.matrix import IntArray

Columns: TypeAlias = NDArray[np.int32]
# Compiled code reads keys a word at a time, so this many bytes follow the last.
PADDING = np.zeros(16, dtype=np.uint8)
# Keys that a thread must have to repay waking it, and those sampled to find its range.
THREAD_KEYS = 10_000
SAMPLED_KEYS = 256


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Keys end to end: number k is `data[bounds[k]:bounds[k + 1]]`."""

    data: NDArray[np.uint8]
    bounds: IntArray

    @classmethod
    def of(cls, values: Iterable[Any], by_text: bool = False) -> Self:
        """The distinct keys of these cells, in their order."""
        cells, found = _encoding.Cells(by_text=by_text), _encoding.Dictionary()
        cells.add_objects(values)
        _encoding.Scan(_encoding.Field(), own=found).block((cells,), 0, cells.rows)
        return cls(*found.contents()[:2])

    @classmethod
    def of_key(cls, key: bytes) -> Self:
        return cls.from_state({"data": np.frombuffer(key, np.uint8), "sizes": np.array([len(key)])})

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        offsets = np.cumsum([0, *(part.bounds[-1] for part in parts)])
        bounds = [part.bounds[:-1] + offset for part, offset in zip(parts, offsets, strict=False)]
        data = np.concatenate([*(part.content for part in parts), PADDING])
        return cls(data, np.concatenate([*bounds, offsets[-1:]]))

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @property
    def content(self) -> NDArray[np.uint8]:
        return self.data[: self.bounds[-1]]

    def take(self, numbers: NDArray[Any]) -> Self:
        return type(self)(*_encoding.take_keys(self, np.ascontiguousarray(numbers, np.int64)))

    def values(self) -> list[Any]:
        """A str, a number or a key for each level, and for each member of a cross's."""
        return _encoding.read_levels(self)

    def dictionary(self, columns: Columns, shared: bool = False) -> _encoding.Dictionary:
        dictionary = _encoding.Dictionary(shared, len(self))
        dictionary.find(self, columns.copy(), given=True)
        return dictionary

    def columns_in(self, dictionary: _encoding.Dictionary) -> Columns:
        """Each key's column there, or -1."""
        columns = np.full(len(self), -1, dtype=np.int32)
        dictionary.find(self, columns)
        return columns

    def state(self) -> dict[str, Any]:
        return {"data": self.content, "sizes": narrowed(np.diff(self.bounds))}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        data, sizes = state["data"], counts_from(state["sizes"])
        bounds = np.append(0, sizes.cumsum())
        if data.dtype != np.uint8 or data.shape != (bounds[-1],):
            raise ValueError("a vocabulary's keys and their sizes do not match")
        return cls(np.append(data, PADDING), bounds)


def merged(parts: Sequence[Vocabulary], threads: int) -> tuple[Vocabulary, list[Columns]]:
    """The distinct keys in sorted order, and where each part's went.

    A sample sort: each thread takes the keys between two of a sample's quantiles.
    """
    keys = Vocabulary.joined(parts)
    threads, splitters = min(threads, len(keys) // THREAD_KEYS), []
    if threads > 1:
        sample = np.linspace(0, len(keys) - 1, threads * SAMPLED_KEYS).astype(np.int64)
        order = _encoding.sort_keys(keys.take(sample))[:, 1]
        splitters = sample[order[SAMPLED_KEYS::SAMPLED_KEYS]].tolist()

    def sort(limits: tuple[int, int]) -> tuple[IntArray, Columns, Vocabulary]:
        is_new, order = _encoding.sort_keys(keys, *limits).T
        is_new, order = is_new > 0, order.copy()
        return order, is_new.cumsum(dtype=np.int32), keys.take(order[is_new])

    ranges = run_parts(sort, list(pairwise([-1, *splitters, -1])))
    firsts = np.cumsum([0, *(len(distinct) for _, _, distinct in ranges)])
    places = np.empty(len(keys), dtype=np.int32)

    def number(k: int) -> None:
        order, ranks, _ = ranges[k]
        places[order] = ranks + int(firsts[k] - 1)

    run_parts(number, range(len(ranges)))
    vocabulary = Vocabulary.joined([distinct for _, _, distinct in ranges])
    return vocabulary, np.split(places, np.cumsum([len(part) for part in parts[:-1]], dtype=int))


def narrowed(counts: NDArray[Any]) -> NDArray[Any]:
    """Counts in the smallest type that holds them."""
    return counts.astype(np.min_scalar_type(int(counts.max(initial=0))))


def counts_from(saved: NDArray[Any]) -> IntArray:
    """A vector of counts from a file, which may be corrupt."""
    if saved.ndim != 1 or saved.dtype.kind not in "iu":
        raise ValueError("an encoder's counts are not a vector of integers")
    if not 0 <= saved.min(initial=0) <= saved.max(initial=0) < 2**32:
        raise ValueError("an encoder's counts are out of range")
    return saved.astype(np.int64)
