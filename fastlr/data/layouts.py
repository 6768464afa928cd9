"""Copies of a checked matrix in the layouts that repay a fit's many passes."""

from dataclasses import replace

import numpy as np

from fastlr.data.dense import DenseMatrix
from fastlr.data.matrix import Matrix
from fastlr.data.sparse import ONES, SparseMatrix

# An array is made sparse if it has fewer non-zeros than this for each of its bytes. The copy is
# then well under the array's size, and quicker to work on.
NON_ZEROS_PER_BYTE = 0.0125
# The same for types that no kernel reads, which would be converted in every pass.
NON_ZEROS_PER_NARROW_BYTE = 0.05
# Rows that are looked at to judge that.
SAMPLED_ROWS = 64
# Rows that are reordered at a time, so that their cache lines last until they are used up.
COPIED_ROWS = 512


def sparse_if_thin(X: Matrix) -> Matrix:
    """An array that is nearly all zeros, as one-hot tables are, without them."""
    if not isinstance(X, DenseMatrix):
        return X
    sample = X.array[:: 1 + X.shape[0] // SAMPLED_ROWS]
    limit = NON_ZEROS_PER_BYTE if X.array.itemsize > 2 else NON_ZEROS_PER_NARROW_BYTE
    if np.count_nonzero(sample) >= limit * sample.nbytes:
        return X

    def compress(first: int, last: int) -> list[list[np.ndarray]]:
        parts = []
        for csr, order, _ in X.in_order(np.arange(first, last, dtype=np.int64)):
            starts = np.asarray(csr.starts)[: len(order) + 1]
            stored = [np.asarray(array)[: starts[-1]].copy() for array in (csr.values, csr.columns)]
            parts.append([*stored, np.diff(starts)])
        return parts

    parts = [part for share in X.each_range(compress) for part in share]
    values, columns, lengths = map(np.concatenate, zip(*parts, strict=True))
    values = ONES if (values == 1.0).all() else values
    return SparseMatrix(
        X.shape, X.backend, X.threads, values, columns, np.append(0, lengths.cumsum())
    )


def row_major(X: Matrix) -> Matrix:
    """An array that the kernels can read, if a copy would be no larger than the original."""
    if not isinstance(X, DenseMatrix) or X.row_major:
        return X
    if X.array.itemsize < 8 and X.array.dtype != np.float32:
        return X
    array = np.empty(X.shape, np.float32 if X.array.dtype == np.float32 else np.float64)

    def copy(first: int, last: int) -> None:
        for start in range(first, last, COPIED_ROWS):
            rows = slice(start, min(start + COPIED_ROWS, last))
            array[rows] = X.array[rows]

    X.each_range(copy)
    return replace(X, array=array)
