"""A field makes some of the matrix's columns from one column of X, or from a cross of several."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from fastlr import _encoding
from fastlr._encoding import Block, Cells, Dictionary, Scan
from fastlr.backends.threads import run_parts
from fastlr.data.matrix import FloatArray, IntArray
from fastlr.encoders.descriptions import Description, Number
from fastlr.encoders.levels import Name, not_a_number, place
from fastlr.encoders.vocabulary import Columns, Vocabulary, counts_from, merged, narrowed

# A column's name, or a tuple of them for a cross.
Key: TypeAlias = Name | tuple[Name, ...]
Members: TypeAlias = tuple[Cells, ...]
# One thread's rows, with columns that number the keys that it found.
Found: TypeAlias = tuple[Block, Vocabulary]


class Field(_encoding.Field):
    """Its first `size` matrix columns lie together from `start`. Others may be added later."""

    size: int

    def __init__(self, key: Key, description: Description) -> None:
        self.key, self.description = key, replace(description)  # type: ignore[type-var]
        self.members = key if isinstance(key, tuple) else (key,)

    def columns(self, width: int) -> IntArray:
        """Its matrix columns in an encoding of this width."""
        return np.arange(self.start, self.start + self.size)

    def names(self, width: int) -> list[str]:
        raise NotImplementedError

    def positions_of(self, earlier: Self, earlier_width: int, width: int) -> IntArray:
        """For each column of a field of the same type, its column here or -1."""
        return self.columns(width)

    def state(self, width: int) -> dict[str, Any]:
        return {"key": self.key, "start": self.start, **self.description.state()}

    def restore(self, learnt: dict[str, Any]) -> None:
        raise NotImplementedError


class MeanField(Field):
    """A number that may be missing: its value or the mean, and then whether it was missing."""

    size = 2

    def __init__(self, key: Key, description: Number) -> None:
        super().__init__(key, description)
        self.mean = 0.0

    def learn(self, numbers: FloatArray) -> None:
        present = numbers[np.isfinite(numbers)]
        self.mean = float((present / max(1, len(present))).sum())

    def encode(self, numbers: FloatArray) -> list[Block]:
        missing = np.isnan(numbers)
        return [
            number_block(np.where(missing, self.mean, numbers), self.members[0], self.start),
            Block.of_numbers(missing.astype(np.float64), self.start + 1),
        ]

    def names(self, width: int) -> list[str]:
        name = "x" if self.key is None else self.key
        return [f"{name}", f"{name}=<missing>"]

    def state(self, width: int) -> dict[str, Any]:
        return super().state(width) | {"learnt": {"mean": self.mean}}

    def restore(self, learnt: dict[str, Any]) -> None:
        self.mean = float(learnt["mean"])
        if not np.isfinite(self.mean):
            raise ValueError(f"the mean of {place(self.key)} is not finite")


def number_block(numbers: FloatArray, name: Name, column: int) -> Block:
    require_finite(numbers, name)
    return Block.of_numbers(numbers, column)


def require_finite(numbers: FloatArray, name: Name) -> None:
    if not (finite := np.isfinite(numbers)).all():
        row = int(finite.argmin())
        raise not_a_number(numbers[row], name, row)


class KeyedField(Field):
    """Levels or terms, each with a column: by a vocabulary, or by their hashes.

    `vocabulary` and `later` are what it had when it was learnt or read. Growth adds only to
    `dictionary`, from which an encoding of any width can tell what it holds.
    """

    # Settings that choose keys by their counts, which a stream does not have.
    PRUNING: ClassVar[tuple[str, ...]]
    # Whether its Cells may hold strings as Python does.
    WIDE: ClassVar[bool] = False
    vocabulary = Vocabulary.of([])
    later: Columns = np.empty(0, dtype=np.int32)
    grows = False

    def __init__(self, key: Key, description: Description) -> None:
        super().__init__(key, description)
        self.hash_bits = vars(description)["hash_bits"] or 0
        self.size = 1 << self.hash_bits if self.hash_bits else 0

    def let_grow(self) -> None:
        for name in self.description.changed(*self.PRUNING):
            raise ValueError(
                f"{place(self.key)} has {name}={vars(self.description)[name]!r}, which needs all "
                "the rows, so it cannot grow. Leave it out, use hash_bits to bound the columns, "
                "or with grow=False learn it from the first batch"
            )
        self.grows = True

    def prepare(self) -> None:
        """Build the dictionary, which a fit does not need."""
        dictionary = self.vocabulary.dictionary(self._own_columns(), self.grows)
        if self.dictionary is None:  # Another thread may have been quicker, and grown it since.
            self.dictionary = dictionary

    def admit(self, member: int, cells: Cells, first_row: int, learning: bool) -> None:
        """Refuse cells of the wrong kind."""
        raise NotImplementedError

    def admit_cell(self, member: int, cell: Any, row: int, learning: bool) -> None:
        cells = Cells(self.WIDE, self.by_text)
        cells.add_objects([cell])
        self.admit(member, cells, row, learning)

    def encode(self, members: Members, threads: int, width: int) -> list[Block]:
        if threads == 1 and len(members) == 1:  # A small batch is mostly calls, so it makes few.
            self.admit(0, members[0], 0, False)
            return [Scan(self, width).block(members, 0, members[0].rows)]
        ranges = self._ranges(members, threads, False)
        if len(ranges) > 1 and self.dictionary is None and not self.hash_bits:
            self.prepare()
        return run_parts(lambda rows: Scan(self, width).block(members, *rows), ranges)

    def search(self, members: Members, threads: int) -> list[Found]:
        """Each thread numbers the keys of its own rows. If they are hashed, it finds none."""

        def scan(rows: tuple[int, int]) -> Found:
            own = Dictionary()
            block = Scan(self, own=own).block(members, *rows)
            return block, Vocabulary(*own.contents(last_use=True)[:2])

        return run_parts(scan, self._ranges(members, threads, True))

    def known(self, keys: Vocabulary) -> Columns:
        if self.dictionary is None:
            self.prepare()
        return keys.columns_in(self.dictionary)

    def _ranges(self, members: Members, threads: int, learning: bool) -> list[tuple[int, int]]:
        for member, cells in enumerate(members):
            self.admit(member, cells, 0, learning)
        return list(pairwise(members[0].cuts(threads)))

    def _own_columns(self) -> Columns:
        return np.append(np.arange(self.start, self.start + self.size, dtype=np.int32), self.later)

    def held(self, width: int) -> tuple[Vocabulary, Columns]:
        """Its keys and their columns, in an encoding of this width."""
        if not self.grows or self.dictionary is None:
            return self.vocabulary, self._own_columns()
        data, bounds, columns = self.dictionary.contents()
        count = columns.searchsorted(width)
        return Vocabulary(data, bounds[: count + 1]), columns[:count]

    def columns(self, width: int) -> IntArray:
        return super().columns(width) if self.hash_bits else self.held(width)[1].astype(np.int64)

    def names(self, width: int) -> list[str]:
        if not self.hash_bits:
            return self.labels(self.held(width)[0])
        prefix = ":".join(str(name) for name in self.members if name is not None)
        return [f"{prefix}#{bucket}" for bucket in range(self.size)]

    def labels(self, keys: Vocabulary) -> list[str]:
        raise NotImplementedError

    def positions_of(self, earlier: Self, earlier_width: int, width: int) -> IntArray:
        if self.hash_bits != earlier.hash_bits:
            return np.array(-1)
        if self.hash_bits:
            return self.columns(width)
        columns = self.known(earlier.held(earlier_width)[0]).astype(np.int64)
        return np.where(columns < width, columns, -1)

    def state(self, width: int) -> dict[str, Any]:
        learnt = {}
        if not self.hash_bits:
            vocabulary, columns = self.held(width)
            learnt = {"keys": vocabulary.state(), "later": narrowed(columns[self.size :])}
        return super().state(width) | {"learnt": learnt}

    def restore(self, learnt: dict[str, Any]) -> None:
        if not self.hash_bits:
            self.vocabulary = Vocabulary.from_state(learnt["keys"])
            self.later = counts_from(learnt["later"]).astype(np.int32)
            self.size = len(self.vocabulary) - len(self.later)
            if self.size < 0 or (np.diff(self._own_columns()) <= 0).any():
                raise ValueError(f"the columns of {place(self.key)} do not match its keys")


class Tally:
    """The sorted keys of all threads, which a field may count, choose from and reorder."""

    def __init__(self, found: Sequence[Found], threads: int, *extra: Vocabulary) -> None:
        self._blocks = [block for block, _ in found]
        self.keys, self.places = merged([*(keys for _, keys in found), *extra], threads)

    def counts(self, totals: bool = False) -> IntArray:
        """A row of the rows that have each key; with `totals`, a second of its occurrences."""

        def count(k: int) -> IntArray:
            counts = np.zeros((1 + totals, len(self.places[k])), dtype=np.int64)
            self._blocks[k].tally(*counts)
            return counts

        sums = np.zeros((1 + totals, len(self.keys)), dtype=np.int64)
        parts = run_parts(count, range(len(self._blocks)))
        for places, counts in zip(self.places, parts, strict=False):
            for total, part in zip(sums, counts, strict=True):
                np.add.at(total, places, part)
        return sums

    def blocks(self, columns: Columns | None) -> list[Block]:
        """The rows, with each key given its place in `keys`, or that element of `columns`."""

        def renumber(k: int) -> Block:
            block, places = self._blocks[k], self.places[k]
            block.renumber(places if columns is None else columns[places])
            return block

        return run_parts(renumber, range(len(self._blocks)))

    def columns_of(self, chosen: IntArray, others: int = -1) -> Columns:
        """For each key, its place in `chosen`, or else `others`."""
        columns = np.full(len(self.keys), others, dtype=np.int32)
        columns[chosen] = np.arange(len(chosen), dtype=np.int32)
        return columns


def rows_meant(frequency: float, rows: int) -> float:
    """A count as it is, and a share of the rows as a count."""
    return frequency if isinstance(frequency, int | np.integer) else frequency * rows
