"""pandas and Polars frames as matrices, with their categories one-hot encoded."""

from dataclasses import replace
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from fastlr.backends import load_backend
from fastlr.backends.threads import thread_count
from fastlr.data import columns
from fastlr.data.encoding import Encoding, Level, as_level
from fastlr.data.inputs import as_matrix
from fastlr.data.matrix import SLICE_WORK, Matrix, not_finite
from fastlr.data.sparse import ONES, SparseMatrix
from fastlr.kernels import tables

Frame: TypeAlias = nw.DataFrame[Any]
# The categorical columns by position: each row's code, and each code's level.
Coded: TypeAlias = dict[int, tuple[NDArray[Any], list[Level]]]


class Table:
    """A frame to be made into a checked Matrix."""

    def __init__(self, X: Any, backend: str | None, n_jobs: int | None) -> None:
        frame = nw.from_native(X)
        if not isinstance(frame, nw.DataFrame):
            raise TypeError(f"X is a lazy {type(X).__name__}; collect or compute it first")
        self.frame: Frame = frame
        self.backend, self.n_jobs = backend, n_jobs

    def learn(self, reference: bool, declared: bool) -> tuple[Matrix, Encoding | None]:
        """The matrix, and the encoding that gave it: None for mere numbers with no names."""
        names, coded = self.frame.columns, {}
        levels: list[tuple[Level, ...] | None] = [None] * len(names)
        for position, (name, dtype) in enumerate(self.frame.schema.items()):
            if columns.holds_numbers(dtype):
                continue
            column = self.frame.get_column(name)
            if columns.holds_categories(column):
                coded[position] = columns.categories(column)
                levels[position] = _levels(column, *coded[position], declared)
        encoding = Encoding(tuple(map(as_level, names)), tuple(levels), reference and bool(coded))
        if coded:
            return self._sparse(names, encoding, coded), encoding
        return self.numeric(names), None if encoding.feature_names is None else encoding

    def encode(self, encoding: Encoding | None) -> Matrix:
        """The matrix under an encoding from earlier. Without one, columns go by position."""
        if encoding is None:
            return self.numeric(self.frame.columns)
        given = {as_level(name): name for name in self.frame.columns}
        if not encoding.has_categories and not any(isinstance(name, str) for name in given):
            return self.numeric(self.frame.columns)
        encoding.require_columns(given)
        names = [given[name] for name in encoding.columns]
        coded = {
            position: columns.categories(self.frame.get_column(names[position]))
            for position, levels in enumerate(encoding.levels)
            if levels is not None
        }
        return self._sparse(names, encoding, coded) if coded else self.numeric(names)

    def numeric(self, names: list[str]) -> Matrix:
        """These columns, all of them numbers, in the frame's own memory if that is one array."""
        native, in_order = self.frame.to_native(), names == self.frame.columns
        dtypes, X = set(self.frame.schema.values()), None
        if self.frame.implementation.is_pandas() and names and hasattr(native, "sparse"):
            X = native[names].sparse.to_coo()
        elif in_order and len(dtypes) == 1 and columns.holds_numbers(*dtypes):
            X = np.asarray(native)
        if X is None or X.dtype == object:
            X = self._numbers(names).T
        matrix = as_matrix(X, self.backend, self.n_jobs)
        try:
            return matrix.checked()
        except ValueError:
            for name in names:
                self._numbers([name])
            raise

    def _numbers(self, names: list[str]) -> NDArray[np.float64]:
        """A row for each of these columns."""
        block = np.empty((len(names), len(self.frame)))
        for name, cells in zip(names, block, strict=True):
            cells[:] = columns.numbers(self.frame.get_column(name))
            if not np.isfinite(cells).all():
                row = int(np.argmin(np.isfinite(cells)))
                raise not_finite(cells[row], row, repr(name))
        return block

    def _sparse(self, names: list[str], encoding: Encoding, coded: Coded) -> Matrix:
        rows, count = len(self.frame), len(names)
        numbers = self._numbers([name for k, name in enumerate(names) if k not in coded])
        codes = np.empty((len(coded), rows), dtype=np.int32)
        for target, (position, (own, levels)) in zip(codes, coded.items(), strict=True):
            table = np.array([encoding.place(position, level) for level in levels], dtype=np.int32)
            table.take(own, out=target, mode="wrap")
        places = np.array(encoding.starts[:-1], dtype=np.int64)
        places[list(coded)] = -1
        values, indices = np.empty(rows * count), np.empty(rows * count, dtype=np.int32)
        starts = np.zeros(rows + 1, dtype=np.int64)
        backend, step = load_backend(self.backend), 1 + SLICE_WORK // count
        for first in range(0, rows, step):
            span = rows, first, min(first + step, rows)
            backend(tables.spread)(numbers, codes, places, count, *span, values, indices, starts)
        arrays = values[: starts[-1]], indices[: starts[-1]], starts
        matrix = SparseMatrix((rows, encoding.width), backend, thread_count(self.n_jobs), *arrays)
        return matrix if len(numbers) else replace(matrix, values=ONES)


def _levels(
    column: columns.Column, codes: NDArray[Any], found: list[Level], declared: bool
) -> tuple[Level, ...]:
    """The levels in the order of the column's type, or else sorted; a missing value is last."""
    present = set(found[:-1])
    listed = [level for level in columns.declared_levels(column) if declared or level in present]
    others = sorted(present - {*listed, None}, key=lambda level: (isinstance(level, str), level))
    missing = None in present or codes.min(initial=0) < 0
    return (*dict.fromkeys(listed), *others, *[None] * int(missing))
