"""A copy of a matrix by columns."""

import numpy as np

from fastlr.backends.threads import run_parts
from fastlr.data.matrix import Matrix
from fastlr.data.sparse import ONES, SparseMatrix
from fastlr.kernels import layouts


def transposed(X: Matrix) -> SparseMatrix:
    """X', for a checked matrix with fewer than 2^31 rows."""
    rows, width = X.shape
    shares = np.array_split(np.arange(rows, dtype=np.int64), X.threads_for(4, width))
    places = np.zeros((len(shares), width), dtype=np.int64)

    def count(share: int) -> None:
        for csr, order, _ in X.in_order(shares[share]):
            X.backend(layouts.count_columns)(csr, order, len(order), places[share])

    run_parts(count, range(len(shares)))
    # Within a column, each thread's rows follow the rows of the thread before it.
    ends = np.cumsum(places.T).reshape(width, -1)
    starts = np.append(0, ends[:, -1])
    places[:] = ends.T - places
    valued = not (isinstance(X, SparseMatrix) and X.values.dtype == bool)
    values, columns = np.empty(starts[-1] * valued), np.empty(starts[-1], dtype=np.int32)

    def scatter(share: int) -> None:
        for csr, order, numbers in X.in_order(shares[share], 4):
            X.backend(layouts.scatter_rows)(
                csr, order, numbers, len(order), places[share], valued, values, columns
            )

    run_parts(scatter, range(len(shares)))
    stored = values if valued else ONES
    return SparseMatrix((width, rows), X.backend, X.threads, stored, columns, starts)
