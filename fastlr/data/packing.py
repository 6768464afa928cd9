"""Exact changes of variables that make a fit cheaper or better conditioned.

Each gives a new matrix, and maps parameters between it and the old one. Scores and penalties are
the same on both sides, so the minimum and the gap carry over. Parameters are (features + 1,
outputs), with the intercepts last.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fastlr.data.dense import DenseMatrix
from fastlr.data.matrix import FloatArray, IntArray, Matrix
from fastlr.data.sparse import SparseMatrix
from fastlr.kernels import layouts

# A column is moved if its mean is this many times its spread. Hessians lose the square of the
# ratio in precision, and moving a column costs a copy of the matrix.
OFFSET_RATIO = 10.0
# The same for SGD, whose epochs grow with the square of the ratio.
CENTRED_RATIO = 2.0
# Rows that are looked at to see whether any column might have an offset.
SAMPLED_ROWS = 32
# With this many columns for each entry, sorting the entries is quicker than marking the columns.
COLUMNS_PER_ENTRY = 16


@dataclass(frozen=True, eq=False)
class Change:
    X: Matrix
    # The columns before the change.
    width: int
    pack: Callable[[FloatArray], FloatArray]
    unpack: Callable[[FloatArray], FloatArray]


def without_unused_columns(X: Matrix) -> Change | None:
    """So that the workspace follows the columns that occur."""
    width = X.shape[1]
    if not isinstance(X, SparseMatrix) or not X.entries:
        return None
    if X.entries * COLUMNS_PER_ENTRY < width or width >= 2**31:
        kept, columns = np.unique(X.columns, return_inverse=True)
    else:
        kept = np.flatnonzero(X.counts(np.ones(X.shape[0])) > 0.0)
        numbers, columns = np.empty(width, dtype=np.int32), np.empty(X.entries, dtype=np.int32)
        numbers[kept] = np.arange(len(kept), dtype=np.int32)
        renumber, csr = X.backend(layouts.renumber), X.csr
        X.each_range(lambda first, last: renumber(csr, first, last, numbers, columns))
    if len(kept) == width:
        return None
    packed = replace(X, shape=(X.shape[0], len(kept)), columns=columns)
    kept = np.append(kept, width)

    def unpack(parameters: FloatArray) -> FloatArray:
        result = np.zeros((width + 1, parameters.shape[1]))
        result[kept] = parameters
        return result

    return Change(packed, width, lambda parameters: parameters[kept], unpack)


def without_offsets(
    X: Matrix, weights: FloatArray, squares: FloatArray, intercept: bool, rotate: bool
) -> Change | None:
    """Take large offsets out of the columns. Only a column with no zeros can have one.

    An intercept absorbs them. Without one, a reflection gathers them into a single column, if
    `rotate` says that the penalty allows it.
    """
    if not _may_have_offsets(X, weights):
        return None
    columns = _offset_columns(X, weights, squares, OFFSET_RATIO)
    if len(columns) < (1 if intercept else 2) or not (intercept or rotate):
        return None
    columns, block, rebuild = _full_columns(X, columns)
    if not len(columns):
        return None
    # A row's own values, where a mean would leave rounding error in a constant column.
    offsets = block[np.argmax(weights)].copy()

    def shifted(parameters: FloatArray, sign: float) -> FloatArray:
        result = parameters.copy()
        result[-1] += sign * offsets @ parameters[columns]
        return result

    if intercept:
        block -= offsets
        return Change(
            rebuild(block), X.shape[1], lambda p: shifted(p, 1.0), lambda p: shifted(p, -1.0)
        )

    # Householder's reflection, which is its own inverse.
    largest = np.argmax(np.abs(offsets))
    normal, length = offsets.copy(), np.copysign(np.linalg.norm(offsets), offsets[largest])
    normal[largest] += length
    normal *= np.sqrt(2.0) / np.linalg.norm(normal)

    def reflected(parameters: FloatArray) -> FloatArray:
        result = parameters.copy()
        result[columns] -= np.outer(normal, normal @ parameters[columns])
        return result

    block -= offsets
    block -= np.outer(block @ normal, normal)
    block[:, largest] -= length
    return Change(rebuild(block), X.shape[1], reflected, reflected)


@dataclass(frozen=True, eq=False)
class Centring:
    X: Matrix
    columns: IntArray
    means: FloatArray
    # The largest magnitude in each of those columns, as it was and as it is.
    sizes: tuple[FloatArray, FloatArray]


@np.errstate(over="ignore", invalid="ignore")
def centred(X: Matrix, weights: FloatArray) -> Centring | None:
    """Subtract its mean from each column that varies, has no zeros, and lies far from zero."""
    if not _may_have_offsets(X, weights):
        return None
    columns = _offset_columns(X, weights, X.squares(weights), CENTRED_RATIO)
    if not len(columns):
        return None
    columns, block, rebuild = _full_columns(X, columns)
    counted = block if weights.all() else block[weights > 0.0]
    lows, highs = counted.min(axis=0), counted.max(axis=0)
    moved = (lows < highs) & block.all(axis=0)
    if not moved.any():
        return None
    means = moved * (weights @ block / weights.sum())
    block -= means
    before, after = (np.maximum(highs - origin, origin - lows)[moved] for origin in (0.0, means))
    return Centring(rebuild(block), columns[moved], means[moved], (before, after))


def _offset_columns(X: Matrix, weights: FloatArray, squares: FloatArray, ratio: float) -> IntArray:
    mean_squares = (X.transposed_times(weights) / np.sqrt(weights.sum())) ** 2
    return np.flatnonzero(mean_squares / ratio**2 > squares - mean_squares)


def _may_have_offsets(X: Matrix, weights: FloatArray) -> bool:
    """Whether some column keeps its sign through a sample of the rows, which saves a pass."""
    rows = np.arange(0, X.shape[0], max(1, X.shape[0] // SAMPLED_ROWS))
    rows = rows[weights[rows] > 0.0]
    if isinstance(X, DenseMatrix):
        sample = X.array[rows]
        return bool(((sample > 0).all(axis=0) | (sample < 0).all(axis=0)).any())
    assert isinstance(X, SparseMatrix)
    shared = None
    for row in rows:
        stored = set(X.columns[X.starts[row] : X.starts[row + 1]].tolist())
        if not (shared := stored if shared is None else shared & stored):
            return False
    return True


def _full_columns(
    X: Matrix, columns: IntArray
) -> tuple[IntArray, FloatArray, Callable[[FloatArray], Matrix]]:
    """Those of `columns` that every row stores, their values, and X with other values there."""
    if isinstance(X, DenseMatrix):

        def dense(block: FloatArray) -> Matrix:
            array = block
            if len(columns) < X.shape[1]:
                array = X.array.astype(np.float64, order="C")
                array[:, columns] = block
            return replace(X, array=array)

        return columns, X.array.take(columns, axis=1).astype(np.float64, copy=False), dense

    assert isinstance(X, SparseMatrix)
    wanted = np.zeros(X.shape[1], dtype=bool)
    wanted[columns] = True
    places = np.flatnonzero(wanted[X.columns])
    places = places[np.argsort(X.columns[places], kind="stable")]
    counts = np.bincount(X.columns[places], minlength=X.shape[1])
    places = places[counts[X.columns[places]] == X.shape[0]].reshape(-1, X.shape[0]).T
    values = X.values.astype(np.float64) if len(X.values) else np.ones(X.entries)

    def sparse(block: FloatArray) -> Matrix:
        values[places] = block
        return replace(X, values=values)

    return np.flatnonzero(counts == X.shape[0]), values[places], sparse
