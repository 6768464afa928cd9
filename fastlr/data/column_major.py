"""A copy of some of a matrix's rows and columns, laid out for coordinate descent."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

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


class ColumnMajor(NamedTuple):
    """Part p has the rows `cuts[p]` to `cuts[p + 1]`, counted among `rows`.

    Its entries in the j-th of `columns` are line `j * parts + p` of `csr`. If `dense`, they are all
    there, and have no row numbers.
    """

    rows: IntArray
    columns: IntArray
    cuts: IntArray
    csr: Csr
    dense: bool


def column_major(X: Matrix, rows: IntArray, columns: IntArray, parts: int) -> ColumnMajor:
    """The values keep their type, if it is float32. There must be fewer than 2^31 rows."""
    cuts = np.arange(parts + 1) * len(rows) // parts
    if isinstance(X, DenseMatrix):
        return ColumnMajor(rows, columns, cuts, _dense(X, rows, columns, cuts), True)
    assert isinstance(X, SparseMatrix)
    return ColumnMajor(rows, columns, cuts, _sparse(X, rows, columns, cuts), False)


def _dense(X: DenseMatrix, rows: IntArray, columns: IntArray, cuts: IntArray) -> Csr:
    values = np.empty((len(columns), len(rows)), "f4" if np.can_cast(X.array.dtype, "f4") else "f8")

    def copy(first: int, last: int) -> None:
        for start in range(first, last, TURNED_ROWS):
            some = slice(start, min(start + TURNED_ROWS, last))
            values[:, some] = X.array[rows[some, None], columns].T

    X.each_item_range(copy, len(rows), 4 * values.size)
    starts = np.append(np.arange(len(columns))[:, None] * len(rows) + cuts[:-1], values.size)
    return Csr(values, np.empty(0, dtype=np.int32), starts, len(rows))


def _sparse(X: SparseMatrix, rows: IntArray, columns: IntArray, cuts: IntArray) -> Csr:
    parts, step = len(cuts) - 1, 1 + SLICE_WORK * X.shape[0] // (4 * X.entries + X.shape[0])
    slots = np.zeros(X.shape[1], dtype=np.int32)
    slots[columns] = np.arange(1, len(columns) + 1, dtype=np.int32)
    places = np.zeros((parts, len(columns) + SPACING), dtype=np.int64)
    count, fill = map(X.backend, (coordinate_columns.count_slots, coordinate_columns.fill_slots))

    def slices(part: int) -> "pairwise[tuple[int, int]]":
        return pairwise([*range(cuts[part], cuts[part + 1], step), cuts[part + 1]])

    def count_part(part: int) -> None:
        for first, last in slices(part):
            count(X.csr, rows, first, last, slots, places[part])

    run_parts(count_part, range(parts))
    starts = np.zeros(len(columns) * parts + 1, dtype=np.int64)
    np.cumsum(places[:, 1 : len(columns) + 1].T, out=starts[1:])
    places[:, 1 : len(columns) + 1] = starts[:-1].reshape(-1, parts).T
    places[:, 0] = starts[-1] + SPACING * np.arange(parts)
    room, itemsize = starts[-1] + SPACING * parts, X.values.itemsize
    doubles, singles = np.empty(room * (itemsize == 8)), np.empty(room * (itemsize == 4), "f4")
    numbers = np.empty(room, dtype=np.int32)

    def fill_part(part: int) -> None:
        for first, last in slices(part):
            fill(X.csr, rows, first, last, slots, places[part], itemsize, doubles, singles, numbers)

    run_parts(fill_part, range(parts))
    return Csr({8: doubles, 4: singles, 1: ONES}[itemsize], numbers, starts, len(rows))
