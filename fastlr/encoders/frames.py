"""pandas and Polars frames as matrices, with their categories one-hot encoded."""

from collections import ChainMap
from dataclasses import replace
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from fastlr.backends import load_backend
from fastlr.backends.threads import run_parts, thread_count
from fastlr.data.inputs import as_matrix
from fastlr.data.matrix import SLICE_WORK, THREAD_WORK, Matrix, not_finite
from fastlr.data.sparse import ONES, SparseMatrix
from fastlr.encoders import columns
from fastlr.encoders.encoding import Encoding, Level, as_level
from fastlr.kernels import tables

Frame: TypeAlias = nw.DataFrame[Any]
# The categorical columns by position: each row's code, and each code's level.
Coded: TypeAlias = dict[int, tuple[NDArray[Any], list[Level]]]
# Finding one cell's level, in multiply-adds. It is understated, as part of it holds the GIL.
HASH_WORK = 4


class Table:
    """A frame to be made into a checked Matrix."""

    def __init__(self, X: Any, backend: str | None, n_jobs: int | None) -> None:
        frame = nw.from_native(X)
        if not isinstance(frame, nw.DataFrame):
            raise TypeError(
                f"X is a lazy {type(X).__name__}; collect or compute it first, or to fit on a "
                "cluster pass X.to_dask_array()"
            )
        self.frame: Frame = frame
        self.backend, self.n_jobs = backend, n_jobs
        # A pandas frame of plain numbers skips the schema, which takes microseconds a column.
        self.dtypes = set(X.dtypes) if frame.implementation.is_pandas() else {None}
        self.is_plain = all(isinstance(it, np.dtype) and it.kind in "biuf" for it in self.dtypes)

    def learn(self, reference: bool, declared: bool) -> tuple[Matrix, Encoding]:
        """The matrix, and the encoding that gave it."""
        names, schema = self.frame.columns, {} if self.is_plain else self.frame.schema
        others = {
            position: self.frame.get_column(name)
            for position, (name, dtype) in enumerate(schema.items())
            if not columns.holds_numbers(dtype)
        }
        coded = self._coded({k: it for k, it in others.items() if columns.holds_categories(it)})
        levels = [
            _levels(others[k], *coded[k], declared) if k in coded else None
            for k in range(len(names))
        ]
        encoding = Encoding(tuple(map(as_level, names)), tuple(levels), reference and bool(coded))
        return self._sparse(names, encoding, coded) if coded else self.numeric(names), encoding

    def encode(self, encoding: Encoding | None) -> Matrix:
        """The matrix under an encoding from earlier."""
        given = {as_level(name): name for name in self.frame.columns}
        if encoding is None or encoding.goes_by_position(given):
            return self.numeric(self.frame.columns)
        encoding.require_columns(given)
        names = [given[name] for name in encoding.columns]
        positions = [k for k, levels in enumerate(encoding.levels) if levels is not None]
        coded = self._coded({k: self.frame.get_column(names[k]) for k in positions})
        return self._sparse(names, encoding, coded) if coded else self.numeric(names)

    def numeric(self, names: list[str]) -> Matrix:
        """These columns, all of them numbers, in the frame's own memory if that is one array."""
        native, in_order = self.frame.to_native(), names == self.frame.columns
        if self.is_plain:
            dtype = None if len(self.dtypes) == 1 else np.float64
            X = (native if in_order else native[names]).to_numpy(dtype)
        elif {getattr(it, "fill_value", None) for it in self.dtypes} == {0}:
            X = native[names].sparse.to_coo()
        elif in_order and set(self.frame.schema.values()) in ({nw.Float64()}, {nw.Float32()}):
            X = self.frame.to_numpy()
        else:
            X = self._numbers(names).T
        matrix = as_matrix(X, self.backend, self.n_jobs)
        try:
            return matrix.checked()
        except ValueError:
            for name in names:
                self._numbers([name])
            raise

    def _coded(self, chosen: dict[int, columns.Column]) -> Coded:
        """Arrow and Polars hash strings without the GIL, so threads share the columns."""
        work = HASH_WORK * len(self.frame) * len(chosen)
        threads = max(1, min(thread_count(self.n_jobs), len(chosen), work // THREAD_WORK))
        parts = run_parts(
            lambda share: {k: columns.categories(chosen[k]) for k in share},
            [list(chosen)[first::threads] for first in range(threads)],
        )
        return dict(sorted(ChainMap(*parts).items()))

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
        # One allocation, which NumPy will sooner put on huge pages: faults cost more than the copy.
        room = np.empty(3 * rows * count, dtype=np.int32)
        values, indices = room[: 2 * rows * count].view(np.float64), room[2 * rows * count :]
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
