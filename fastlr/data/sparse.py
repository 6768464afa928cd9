"""A CSR matrix, worked on by the kernels in the user's own arrays."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastlr.data.matrix import (
    FloatArray,
    IntArray,
    Matrix,
    RowHessians,
    not_finite,
    outputs_of,
)
from fastlr.kernels import checks, curvature, layouts, products
from fastlr.kernels.types import Csr

# Stands for the values of a matrix whose stored entries are all 1, so that none is read.
ONES = np.empty(0, dtype=bool)
# With this many columns for each entry, sorting the entries is quicker than marking the columns.
COLUMNS_PER_ENTRY = 16
# Rows that are looked at to see whether any column is nearly full.
SAMPLED_ROWS = 32


@dataclass(frozen=True, eq=False)
class SparseMatrix(Matrix):
    values: NDArray[Any]
    columns: NDArray[Any]
    starts: IntArray
    dense = False

    @property
    def csr(self) -> Csr:
        return Csr(self.values, self.columns, self.starts, self.shape[1])

    @property
    def entries(self) -> int:
        return int(self.starts[-1])

    def to_scipy(self) -> Any:
        """The same arrays as a SciPy `csr_array`, which must not be changed."""
        import scipy.sparse

        values = self.values if self.values.dtype != bool else np.ones(self.entries)
        narrow = self.columns.dtype == np.int32 and self.entries < 2**31
        starts = self.starts.astype(np.int32) if narrow else self.starts
        return scipy.sparse.csr_array((values, self.columns, starts), self.shape)

    def _holding(self, other: Any) -> Self:
        """This matrix's settings, on the entries of a SciPy CSR array."""
        starts = other.indptr.astype(np.int64)
        return replace(
            self, shape=other.shape, values=other.data, columns=other.indices, starts=starts
        )

    def checked(self) -> Self:
        scan, csr = self.backend(checks.scan), self.csr
        found = 0
        for part in self.each_range(lambda first, last: scan(csr, first, last)):
            found |= part
        if found & checks.BAD_COLUMN:
            raise self._bad_column()
        if found & checks.NOT_FINITE:
            k = int(np.argmin(np.isfinite(self.values)))
            raise not_finite(self.values[k], self._row_of(k), self.columns[k])
        if found & checks.UNSORTED and self._has_repeats():
            summed = self.to_scipy().astype(np.float64, copy=True)
            summed.sum_duplicates()
            return self._holding(summed).checked()
        return self if found & checks.NOT_ALL_ONES else replace(self, values=ONES)

    def _has_repeats(self) -> bool:
        has_repeats, csr = self.backend(checks.has_repeats), self.csr

        def search(first: int, last: int) -> bool:
            return has_repeats(csr, first, last, np.zeros(self.shape[1], dtype=np.int64))

        return any(self.each_range(search))

    def _row_of(self, k: int) -> int:
        return int(np.searchsorted(self.starts, k, side="right")) - 1

    def _bad_column(self) -> ValueError:
        k = int(np.argmax((self.columns < 0) | (self.columns >= self.shape[1])))
        return ValueError(
            f"X has the column index {self.columns[k]} in row {self._row_of(k)}, which is out of "
            f"range for its {self.shape[1]} columns"
        )

    def times(self, weights: FloatArray, offset: FloatArray | float = 0.0) -> FloatArray:
        times, csr, outputs = self.backend(products.times), self.csr, outputs_of(weights)
        scores = np.full((self.shape[0], *weights.shape[1:]), offset, dtype=np.float64)

        def multiply(first: int, last: int) -> None:
            if not times(csr, first, last, weights, outputs, scores):
                raise self._bad_column()

        self.each_range(multiply, block_cost(outputs))
        return self._verified(scores)

    def transposed_times(self, scales: FloatArray) -> FloatArray:
        times, csr, outputs = self.backend(products.transposed_times), self.csr, outputs_of(scales)

        def multiply(first: int, last: int, total: FloatArray) -> None:
            if not times(csr, first, last, scales, outputs, total):
                raise self._bad_column()

        shape = (self.shape[1], *scales.shape[1:])
        return self._verified(self.accumulate(multiply, shape, block_cost(outputs)))

    def moments(self, scales: FloatArray) -> tuple[FloatArray, FloatArray]:
        moments, csr, outputs = self.backend(products.moments), self.csr, outputs_of(scales)
        both = self.accumulate(
            lambda first, last, total: moments(csr, first, last, scales, outputs, total),
            (self.shape[1], 2, *scales.shape[1:]),
            2 * block_cost(outputs),
        )
        return both[:, 0], both[:, 1]

    def squares(self, scales: FloatArray) -> FloatArray:
        add, csr = self.backend(products.squares), self.csr
        return self.accumulate(lambda a, b, total: add(csr, a, b, scales, total), (self.shape[1],))

    def counts(self, scales: FloatArray) -> FloatArray:
        return replace(self, values=ONES).squares(scales)

    def gram(self, scales: FloatArray) -> FloatArray:
        half_gram, csr = self.backend(products.half_gram), self.csr
        half = self.accumulate(
            lambda first, last, total: half_gram(csr, first, last, scales, total),
            (self.shape[1] + 1,) * 2,
            (1 + self.entries / max(1, 2 * self.shape[0]))
            * np.count_nonzero(scales)
            / max(1, len(scales)),
        )
        return half + half.T

    def hessian_times(self, rows: RowHessians, direction: FloatArray) -> FloatArray:
        times, csr = self.backend(curvature.sparse_hessian_times), self.csr
        return self.accumulate(
            lambda a, b, total: times(csr, a, b, *rows, direction, total, np.empty(rows.outputs)),
            direction.shape,
            2 * block_cost(rows.outputs),
        )

    def scatter(
        self, weights: FloatArray, y: FloatArray, rough: bool = False
    ) -> tuple[FloatArray, FloatArray]:
        products = self.gram(weights)[:-1], self.transposed_times(weights[:, None] * y)
        return np.zeros(self.shape[1]), np.hstack(products)

    def cells(self, rows: IntArray | slice, columns: IntArray | slice | None = None) -> FloatArray:
        if isinstance(rows, slice):
            first, last, _ = rows.indices(self.shape[0])
            starts = self.starts[first : last + 1]
            own = slice(starts[0], starts[-1])
            stored = self.values[own], self.columns[own], starts - starts[0]
            part = type(self)((last - first, self.shape[1]), self.backend, self.threads, *stored)
        else:
            part = self.take_rows(rows)
        part = part if columns is None else part.take_columns(np.arange(self.shape[1])[columns])
        block = np.zeros(part.shape)
        numbers = np.arange(len(block)).repeat(np.diff(part.starts))
        block[numbers, part.columns] = 1.0 if part.values.dtype == bool else part.values
        return block

    def csr_blocks(self, first: int, last: int) -> Iterator[tuple[slice, Csr]]:
        yield slice(first, last), self.csr._replace(starts=self.starts[first:])

    def statistics(self, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
        # Only a column that nearly all rows store can be far from zero for its spread.
        rows = np.arange(0, self.shape[0], 1 + self.shape[0] // SAMPLED_ROWS)
        rows = rows[weights[rows] > 0.0]
        stored, span = np.sort(self.take_rows(rows).columns), max(1, len(rows) - 2)
        if len(rows) < 4 or (stored[span:] == stored[:-span]).any():
            sums, squares = self.moments(weights)
            return sums, np.ascontiguousarray(squares)
        return np.zeros(1), self.squares(weights)

    def with_columns(self, columns: IntArray, change: Callable[[FloatArray], FloatArray]) -> Self:
        block, others = change(self.cells(slice(None), columns)), np.ones(self.shape[1])
        others[columns] = 0.0
        lengths = replace(self, values=ONES).times(others).astype(np.int64) + len(columns)
        starts, merge = np.append(0, lengths.cumsum()), self.backend(layouts.merge_columns)
        values, kept = np.empty(starts[-1]), np.empty(starts[-1], dtype=np.int32)
        new = others, columns.astype(np.int64), len(columns), np.ascontiguousarray(block)
        self.each_range(lambda a, b: merge(self.csr, a, b, *new, starts, values, kept))
        return replace(self, values=values, columns=kept, starts=starts)

    def used_columns(self) -> IntArray:
        if self._is_vast:
            return distinct(self.columns).astype(np.int64)
        return np.flatnonzero(self.counts(np.ones(self.shape[0])))

    @property
    def _is_vast(self) -> bool:
        return self.entries * COLUMNS_PER_ENTRY < self.shape[1] or self.shape[1] >= 2**31

    def narrowed(self, columns: IntArray) -> Self:
        if self._is_vast:
            renumbered = np.searchsorted(columns, self.columns).astype(np.int32)
        else:
            numbers = np.empty(self.shape[1], dtype=np.int32)
            numbers[columns] = np.arange(len(columns), dtype=np.int32)
            renumbered, renumber = np.empty(self.entries, np.int32), self.backend(layouts.renumber)
            self.each_range(lambda a, b: renumber(self.csr, a, b, numbers, renumbered))
        return replace(self, shape=(self.shape[0], len(columns)), columns=renumbered)

    def take_rows(self, rows: IntArray) -> Self:
        firsts = self.starts[rows]
        lengths = self.starts[rows + 1] - firsts
        starts = np.zeros(len(rows) + 1, dtype=np.int64)
        lengths.cumsum(out=starts[1:])
        places = np.arange(starts[-1]) + (firsts - starts[:-1]).repeat(lengths)
        values = self.values if self.values.dtype == bool else self.values.take(places)
        shape, columns = (len(rows), self.shape[1]), self.columns.take(places)
        return type(self)(shape, self.backend, self.threads, values, columns, starts)

    def take_columns(self, columns: IntArray) -> Self:
        if not len(columns):
            shape, starts = (self.shape[0], 0), np.zeros_like(self.starts)
            return replace(self, shape=shape, values=ONES, columns=self.columns[:0], starts=starts)
        numbers = np.full(self.shape[1], -1, dtype=np.int32)
        numbers[columns] = np.arange(len(columns), dtype=np.int32)
        lengths = replace(self, values=ONES).times((numbers >= 0).astype(np.float64))
        starts, valued = np.append(0, lengths.astype(np.int64).cumsum()), self.values.dtype != bool
        values, kept = np.empty(starts[-1] * valued), np.empty(starts[-1], dtype=np.int32)
        select, csr = self.backend(layouts.select_columns), self.csr
        self.each_range(lambda a, b: select(csr, a, b, numbers, starts, valued, values, kept))
        shape, stored = (self.shape[0], len(columns)), values if valued else ONES
        return replace(self, shape=shape, values=stored, columns=kept, starts=starts)

    def in_order(self, order: IntArray, cost: int = 1) -> Iterator[tuple[Csr, IntArray, IntArray]]:
        return ((self.csr, rows, rows) for rows in self.slices(order, cost))

    def _cuts(self, first: int, last: int, pieces: int) -> list[int]:
        begin, end = int(self.starts[first]), int(self.starts[last])
        shares = (begin + (end - begin) * piece // pieces for piece in range(1, pieces))
        return [first, *(max(first, int(self.starts.searchsorted(k))) for k in shares), last]


def distinct(numbers: NDArray[Any]) -> NDArray[Any]:
    """`np.unique` by sorting, which is several times as quick as its hash table."""
    ordered = np.sort(numbers)
    return ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]]


def block_cost(outputs: int) -> float:
    """The work for one entry against `outputs` weights, which SIMD takes several at a time."""
    return 1 + (outputs - 1) / 3
