"""A table's columns as one matrix, on threads: by a layout, or while learning or growing one."""

from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from difflib import get_close_matches
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from fastlr import _encoding
from fastlr._encoding import Block
from fastlr.backends import load_backend
from fastlr.backends.threads import run_parts, thread_count
from fastlr.data.inputs import as_matrix
from fastlr.data.matrix import Matrix
from fastlr.data.memory import memory_limit
from fastlr.data.sparse import ONES, SparseMatrix
from fastlr.encoders import guards
from fastlr.encoders.category import CategoryField
from fastlr.encoders.descriptions import Category, Description, Features, Number
from fastlr.encoders.fields import (
    Field,
    Key,
    KeyedField,
    MeanField,
    Members,
    number_block,
    require_finite,
)
from fastlr.encoders.layout import Layout, Part, checked_key, require_room
from fastlr.encoders.levels import Name, shown
from fastlr.encoders.tables import Table
from fastlr.encoders.text import TextField

Item = TypeVar("Item")
Result = TypeVar("Result")
Parts = Sequence[tuple[Key, Part]]
# Cells that a thread must have to repay waking it.
THREAD_CELLS = 10_000
# Numbers that take as long to copy and check as one level takes to find.
NUMBERS_A_CELL = 8
NUMBER, CATEGORY = Number(), Category()


class Batch:
    """One table on its way to a matrix."""

    def __init__(self, table: Table, backend: str | None, n_jobs: int | None) -> None:
        self.table, self.backend, self.n_jobs = table, backend, n_jobs
        self.threads = thread_count(n_jobs)

    def encode(self, parts: Parts, width: int) -> Matrix:
        blocks = self._each_field(parts, partial(KeyedField.encode, width=width))
        return self._matrix(parts, blocks, width)

    def learn(self, layout: Layout, features: Features, reference: bool, declared: bool) -> Matrix:
        """Fill an empty layout."""
        table = self.table
        described = descriptions(features, table.places)
        require_known(described, table.places)
        plan = {
            key: described[key] if key in described else self._default(key)
            for key in dict.fromkeys([*table.places, *described])
        }
        parts = [(key, layout.new_part(key, description)) for key, description in plan.items()]

        require_room(parts)
        blocks = self.learn_parts(parts, described, reference, declared)
        for key, part in parts:
            layout.append(key, part)
            if isinstance(part, KeyedField):
                for block in blocks[key]:
                    block.shift = part.start
        return self._matrix(list(layout.parts.items()), blocks, layout.width)

    def learn_parts(
        self, parts: Parts, described: Collection[Key], reference: bool, declared: bool
    ) -> dict[Key, list[Block]]:
        """The blocks of levels and terms, with each field's columns counted from 0."""

        def learn(field: Any, members: Members, threads: int) -> list[Block]:
            if isinstance(field, TextField):
                return field.learn(members, threads)
            listed = self.table.listed(field.key) if len(members) == 1 else None
            blocks = field.learn(members, threads, listed or (), declared, reference)
            if listed is None and field.key not in described:
                guards.require_category(field.key, members[0], field.vocabulary)
            return blocks

        for _, part in parts:
            if isinstance(part, MeanField):
                part.learn(self.table.numbers(part.members[0]))
        return self._each_field(parts, learn)

    def grow(self, layout: Layout) -> Matrix:
        """Threads look up what is known. What is new is added in turn, in a fixed order."""
        for name in self.table.places:
            if name not in layout.parts:
                layout.append(name, layout.new_part(name, self._default(name)))
        parts = list(layout.parts.items())

        def search(field: KeyedField, members: Members, threads: int) -> list[Any]:
            found = field.search(members, threads)
            if field.hash_bits:
                return [(block, None, None) for block, _ in found]
            return [(block, keys, field.known(keys)) for block, keys in found]

        found, pending = self._each_field(parts, search), []
        for key, part in parts:
            for block, keys, columns in found.get(key, ()):
                if keys is not None and isinstance(part, KeyedField):
                    part.dictionary.find(keys, columns, layout)
                    pending.append((block, np.where(columns == part.reference, -1, columns)))
        _each(lambda it: it[0].renumber(it[1]), pending, self._threads_for(len(pending)))
        blocks = {key: [block for block, _, _ in each] for key, each in found.items()}
        return self._matrix(parts, blocks, layout.width)

    def _default(self, name: Any) -> Description:
        return NUMBER if self.table.holds_numbers(name) else CATEGORY

    def _threads_for(self, fields: int) -> int:
        return max(1, min(self.threads, self.table.rows * fields // THREAD_CELLS))

    def _each_field(
        self, parts: Parts, work: Callable[[Any, Members, int], Result]
    ) -> dict[Key, Result]:
        """`work(field, cells, threads)`. Categories share the threads, and each text has all."""
        table = self.table
        fields = [part for _, part in parts if isinstance(part, CategoryField)]
        if (needed := 8 * table.rows * len(fields)) > memory_limit():
            raise MemoryError(
                f"{table.rows:,} rows of {len(fields):,} categories and crosses need "
                f"{needed / 2**30:,.0f} GiB; use fewer crosses, or pass batches to partial_fit"
            )
        threads = self._threads_for(len(fields))
        names = [*{name: None for it in fields if len(it.members) > 1 for name in it.members}]
        packed = _each(lambda name: table.cells(name).pack(), names, threads)
        crossed = dict(zip(names, packed, strict=True))

        share = -(-threads // max(1, len(fields)))

        def run(field: KeyedField) -> Result:
            if isinstance(field.key, tuple):
                return work(field, tuple(crossed[name] for name in field.key), share)
            cells = crossed.get(field.key) or table.cells(field.key, False, field.by_text)
            return work(field, (cells,), share)

        results = dict(zip([it.key for it in fields], _each(run, fields, threads), strict=True))
        for key, part in parts:
            if isinstance(part, TextField):
                results[key] = work(part, (table.cells(part.members[0], True),), self.threads)
        return results

    def _matrix(self, parts: Parts, keyed: Mapping[Key, list[Block]], width: int) -> Matrix:
        if not any(isinstance(part, Field) for _, part in parts):
            return self.numeric([key for key, part in parts if part is not None])
        numbers = [(key, part) for key, part in parts if isinstance(part, int | MeanField)]
        found = _each(
            self._number_blocks, numbers, self._threads_for(len(numbers) // NUMBERS_A_CELL)
        )
        every = {**keyed, **{key: blocks for (key, _), blocks in zip(numbers, found, strict=True)}}
        blocks = [block for key, _ in parts for block in every.get(key, ())]
        valued = bool(numbers) or any(isinstance(part, TextField) for _, part in parts)
        return sparse_matrix(
            *self._spread(tuple(blocks), valued), width, self.backend, self.threads
        )

    def _number_blocks(self, number: tuple[Any, int | MeanField]) -> list[Block]:
        (name, part), numbers = number, self.table.numbers(number[0])
        return (
            [number_block(numbers, name, part)] if isinstance(part, int) else part.encode(numbers)
        )

    def _spread(self, blocks: tuple[Block, ...], valued: bool) -> tuple[Any, Any, Any]:
        rows, threads = self.table.rows, self._threads_for(len(blocks))
        starts, cuts = np.zeros(rows + 1, dtype=np.int64), [0, rows]
        if threads > 1:
            cuts = [rows * k // threads for k in range(threads + 1)]
        run_parts(lambda span: _encoding.spread(blocks, *span, starts), list(pairwise(cuts)))
        entries = int(starts.cumsum(out=starts)[-1])
        if (threads := min(self.threads, entries // THREAD_CELLS)) > 1:
            cuts = [0, *starts.searchsorted(np.arange(1, threads) * entries // threads), rows]
        columns, values = np.empty(entries, np.int32), np.empty(entries) if valued else None
        run_parts(
            lambda span: _encoding.spread(blocks, *span, starts, columns, values),
            list(pairwise(cuts)),
        )
        return ONES if values is None else values, columns, starts

    def numeric(self, names: list[Any]) -> Matrix:
        """These columns, all of them numbers."""
        matrix = as_matrix(self.table.array(names), self.backend, self.n_jobs)
        try:
            return matrix.checked()
        except ValueError:
            for name in names:
                require_finite(self.table.numbers(name), name)
            raise


def sparse_matrix(
    values: Any, columns: Any, starts: Any, width: int, backend: str | None, n_jobs: int | None
) -> Matrix:
    run = load_backend(backend), thread_count(n_jobs)
    return SparseMatrix((len(starts) - 1, width), *run, values, columns, starts)


def descriptions(features: Features, columns: Collection[Name]) -> dict[Key, Description | None]:
    """`features` by name or cross, with None for "drop"."""
    if isinstance(features, Description):
        return {None: features}
    if not isinstance(features, Mapping | None):
        raise TypeError(
            f"features is {shown(features)}; give Text(), Category() or Number(), or a dict of "
            "them by column"
        )
    described: dict[Key, Description | None] = {}
    for key, given in (features or {}).items():
        if not (isinstance(given, Description) or (isinstance(given, str) and given == "drop")):
            raise TypeError(
                f"features has {shown(given)} for {shown(key)}; give Text(), Category(), Number() "
                "or 'drop'"
            )
        description = given if isinstance(given, Description) else None
        described[checked_key(key, description, columns)] = description
    return described


def require_known(
    described: Mapping[Key, Any], columns: Collection[Name], may_come: bool = False
) -> None:
    """If columns `may_come` later in a stream, only what looks like a misspelling is refused."""
    names = [name for key in described for name in (key if isinstance(key, tuple) else (key,))]
    for name in names:
        if name not in columns:
            others = map(str, {*columns} - {*names})
            if close := get_close_matches(str(name), others, 1, 0.75 if may_come else 0.6):
                hint = f"; did you mean {shown(close[0])}?"
                hint += " If not, give both in the first row" * may_come
            elif may_come:
                continue
            else:
                hint = ""
            raise ValueError(f"features names the column {shown(name)}, which X lacks{hint}")


def _each(work: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """`work` on every item. Each thread takes the next when it is free."""
    if threads == 1 or len(items) < 2:
        return [work(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = iter(range(len(items)))

    def take_turns(_: int) -> None:
        try:
            for k in waiting:
                results[k] = work(items[k])
        finally:
            deque(waiting, 0)  # After an error, the other threads stop too.

    run_parts(take_turns, range(min(threads, len(items))))
    return results
