"""A copy of some of a matrix's rows and columns, laid out for coordinate descent."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr.backends.threads import run_parts
from fastlr.data.dense import DenseMatrix
from fastlr.data.matrix import SLICE_WORK, IntArray, Matrix
from fastlr.data.sparse import ONES, SparseMatrix
from fastlr.kernels import coordinate_columns
from fastlr.kernels.types import Csr

# Dense rows that are turned at a time, so that their cache lines last until they are used up.
TURNED_ROWS = 128
# The parts' spare places lie this far apart, on cache lines of their own.
SPACING = 32


class ColumnMajor:
    """Part p has the rows `cuts[p]` to `cuts[p + 1]`, counted among `rows`.

    Its entries in the j-th of `columns` are `spans[j, p, 0]` to `spans[j, p, 1]` of `values`, which
    keep their type if it is float32. Their rows are in `numbers`, unless all are there: `dense`.
    `places` gives each column of X its j + 1, or 0. There must be fewer than 2^31 rows.
    """

    values: NDArray[Any]

    def __init__(self, X: Matrix, rows: IntArray, columns: IntArray, parts: int) -> None:
        self.X, self.rows, self.columns, self.parts = X, rows, columns, parts
        self.cuts, self.dense = (
            np.arange(parts + 1) * len(rows) // parts,
            isinstance(X, DenseMatrix),
        )
        self.places = np.zeros(X.shape[1], dtype=np.int32)
        self.places[columns] = np.arange(1, len(columns) + 1, dtype=np.int32)
        self.spans = np.empty((len(columns), parts, 2), dtype=np.int64)
        if isinstance(X, DenseMatrix):
            self._turn(X.array, rows, columns)
        elif isinstance(X, SparseMatrix):
            self._scatter(X)

    @property
    def csr(self) -> Csr:
        return Csr(self.values, self.numbers, self.spans, len(self.rows))

    def lengths(self, columns: IntArray) -> IntArray:
        """The entries of these of its own columns."""
        spans = self.spans.take(columns, 0).reshape(len(columns), 2 * self.parts)
        return spans @ np.array([-1, 1] * self.parts)

    def keep(self, kept: NDArray[np.bool_]) -> None:
        """Drop the others of its rows, in place."""
        ends = np.cumsum(kept, dtype=np.int32)
        self.rows, self.cuts[1:] = self.rows[kept], ends[self.cuts[1:] - 1] * (self.cuts[1:] > 0)
        if self.dense:
            room = self.values.reshape(-1)
            for first in range(0, len(self.columns), TURNED_ROWS):
                block = self.values[first : first + TURNED_ROWS].compress(kept, axis=1)
                room[first * len(self.rows) :][: block.size] = block.reshape(-1)
            self._fill_spans(room[: len(self.columns) * len(self.rows)])
        else:
            drop, arrays = self.X.backend(coordinate_columns.drop_rows), self._by_type()
            numbers, lines = ends * kept - 1, len(self.columns) * self.parts
            self.X.each_item_range(
                lambda a, b: drop(a, b, numbers, self.spans, *arrays), lines, len(self.numbers)
            )

    def _turn(self, array: NDArray[Any], rows: IntArray, columns: IntArray) -> None:
        kind = np.float32 if np.can_cast(array.dtype, np.float32) else np.float64
        values, self.numbers = np.empty((len(columns), len(rows)), kind), np.empty(0, np.int32)

        def copy(first: int, last: int) -> None:
            for start in range(first, last, TURNED_ROWS):
                some = slice(start, min(start + TURNED_ROWS, last))
                values[:, some] = array[rows[some]].take(columns, 1).T

        self.X.each_item_range(copy, len(rows), 2 * len(rows) * array.shape[1])
        self._fill_spans(values)

    def _fill_spans(self, values: NDArray[Any]) -> None:
        self.values = values.reshape(len(self.columns), len(self.rows))
        starts = np.arange(len(self.columns))[:, None] * len(self.rows)
        self.spans[:, :, 0], self.spans[:, :, 1] = starts + self.cuts[:-1], starts + self.cuts[1:]

    def _by_type(self) -> tuple[int, NDArray[Any], NDArray[Any], NDArray[Any]]:
        """The values as the kernels that write them take them, and the rows' numbers."""
        size = self.values.itemsize
        doubles = self.values if size == 8 else np.empty(0)
        return size, doubles, self.values if size == 4 else np.empty(0, np.float32), self.numbers

    def _scatter(self, X: SparseMatrix) -> None:
        step, width = 1 + SLICE_WORK * X.shape[0] // (4 * X.entries + X.shape[0]), len(self.columns)
        free = np.zeros((self.parts, width + SPACING), dtype=np.int64)

        def by_parts(kernel: Any, *arrays: Any) -> None:
            def work(part: int) -> None:
                first, last = self.cuts[part : part + 2]
                for some in pairwise([*range(first, last, step), last]):
                    X.backend(kernel)(X.csr, self.rows, *some, self.places, free[part], *arrays)

            run_parts(work, range(self.parts))

        by_parts(coordinate_columns.count_slots)
        counts = free[:, 1 : width + 1].T
        entries = int(counts.sum())
        self.spans[:, :, 1] = np.cumsum(counts).reshape(counts.shape)
        counts[:] = self.spans[:, :, 0] = self.spans[:, :, 1] - counts
        free[:, 0] = entries + SPACING * np.arange(self.parts)
        self.numbers = np.empty(entries + SPACING * self.parts, dtype=np.int32)
        ones = X.values.dtype == bool
        self.values = ONES if ones else np.empty(len(self.numbers), X.values.dtype)
        by_parts(coordinate_columns.fill_slots, *self._by_type())
