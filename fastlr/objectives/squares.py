"""The squared error sum(s (y - X w - b)^2) of some rows, as model-sized sums over them."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Protocol, TypeVar

import numpy as np

from fastlr.backends.threads import run_parts
from fastlr.data.dense import DenseMatrix, blas_cost
from fastlr.data.inputs import as_matrix, contiguous
from fastlr.data.matrix import SLICE_WORK, FloatArray, IntArray, Matrix
from fastlr.data.sparse import SparseMatrix
from fastlr.kernels import compensated, logistic
from fastlr.kernels.types import Csr
from fastlr.objectives.sums import Compensated, Scatter, Triangle

Sum = TypeVar("Sum")

# Rows in a block for BLAS or LAPACK: enough to repay adding a whole matrix for each.
BLOCK_ROWS = 1024
# Rows that place the origin of a dense scatter near the mean, which saves a pass to find it.
SAMPLED_ROWS = 256


class Rows(Protocol):
    """What a least-squares solver knows of the data, whether in memory or on a cluster."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def entries(self) -> int: ...

    def total(self, method: Callable[..., Sum], *arguments: Any) -> Sum:
        """The sum of a method of `Squares` over the blocks of rows."""

    def mapped(self, method: Callable[..., "Squares"], *arguments: Any) -> "Rows":
        """What a method of `Squares` makes of each block. These rows may be used up by it."""


@dataclass(frozen=True, eq=False)
class Squares:
    """Rows in memory. `y` has a column for each target; weights have the intercept last.

    A sparse X must be checked. A dense one need not be: a bad value shows in its first sums.
    """

    X: Matrix
    y: FloatArray
    row_weights: FloatArray

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape

    @property
    def entries(self) -> int:
        return self.X.entries

    def total(self, method: Callable[..., Sum], *arguments: Any) -> Sum:
        return method(self, *arguments)

    mapped = total

    @np.errstate(over="ignore", invalid="ignore")
    def scatter(self, products: bool) -> Scatter:
        """The columns' means and squares, and their products too if `products` is true."""
        X, weights, width = self.X, self.row_weights, self.shape[1]
        weight, origin = weights.sum(), np.zeros(width)
        level = weights @ self.y / (weight or 1.0)
        y = self.y - level
        weighted = weights[:, None] * y
        if not products:
            sums, squares = X.moments(weights)
            table = np.empty((0, width + len(level)))
        else:
            if isinstance(X, DenseMatrix):
                origin = self._sampled_mean(X)
                table = self._dense_products(X, origin, y)
            else:
                table = np.c_[X.gram(weights)[:width], X.transposed_times(weighted)]
            sums, squares, table = table[:, width], table.diagonal(), np.delete(table, width, 1)
        sums, squares = np.r_[sums, weighted.sum(0)], np.r_[squares, (weighted * y).sum(0)]
        if not np.isfinite(squares).all():
            X.checked()
            column = np.argmin(np.isfinite(squares))
            name = f"column {column} of X" if column < width else "y"
            raise ValueError(f"the sum of squares of {name} overflows; rescale it")
        return Scatter.centred(weight, np.r_[origin, level], sums, squares, table)

    def _sampled_mean(self, X: DenseMatrix) -> FloatArray:
        rows = np.flatnonzero(self.row_weights)
        rows = rows[:: 1 + len(rows) // SAMPLED_ROWS]
        return (self.row_weights[rows] / self.row_weights[rows].sum()) @ X.array[rows]

    def _dense_products(self, X: DenseMatrix, origin: FloatArray, y: FloatArray) -> FloatArray:
        """Z' [Z 1 y], weighted, for Z = X - origin."""
        width, roots = len(origin), np.sqrt(self.row_weights)[:, None]
        weighted = (roots != 1).any()
        others = roots * np.c_[np.ones(len(y)), y]

        @np.errstate(over="ignore", invalid="ignore")
        def add(first: int, last: int, total: FloatArray) -> None:
            for rows, block in X.blocks(first, last, BLOCK_ROWS):
                moved = block - origin
                if weighted:
                    moved *= roots[rows]
                total[:, :width] += moved.T @ moved
                total[:, width:] += moved.T @ others[rows]

        cost = min(blas_cost(width // 2 + others.shape[1]), SLICE_WORK / BLOCK_ROWS / width)
        return X.accumulate(add, (width, width + others.shape[1]), cost)

    def triangle(self, mean: FloatArray | None) -> Triangle:
        """R of the weighted rows [1, X - mean]; or of X alone, if there is no mean."""
        X, roots = self.X, np.sqrt(self.row_weights)[:, None]
        source = _native(X)

        def factor(rows: slice) -> Triangle:
            block = source[rows] if isinstance(X, DenseMatrix) else source[rows].toarray()
            if mean is not None:
                block = np.c_[np.ones(len(block)), block - mean]
            return Triangle.of(block * roots[rows])

        step = max(BLOCK_ROWS, 4 * self.shape[1])
        slices = [slice(first, first + step) for first in range(0, max(1, self.shape[0]), step)]
        shares = [slices[thread :: X.threads] for thread in range(min(X.threads, len(slices)))]
        return reduce(
            operator.add, run_parts(lambda share: reduce(operator.add, map(factor, share)), shares)
        )

    def residual_sums(self, target: int, weights: FloatArray) -> FloatArray:
        """[X 1 r]' diag(s) r, for one target's residuals r."""
        residuals = self.y[:, target] - self.X.times(weights[:-1], weights[-1])
        scales = self.row_weights * residuals
        return np.r_[self.X.transposed_times(scales), scales.sum(), scales @ residuals]

    def exact_residual_sums(self, target: int, weights: FloatArray) -> Compensated:
        """The same in twice the precision, which takes a few times as long."""
        add, y = self.X.backend(compensated.residual_sums), np.ascontiguousarray(self.y[:, target])

        def sums(first: int, last: int) -> Compensated:
            pairs = np.zeros((len(weights) + 1, 2))
            for rows, csr in self._csr_blocks(first, last):
                add(csr, len(y[rows]), y[rows], self.row_weights[rows], weights, pairs)
            return Compensated(*pairs.T)

        return reduce(operator.add, self.X.each_range(sums, 4))

    def _csr_blocks(self, first: int, last: int) -> Iterator[tuple[slice, Csr]]:
        X, width = self.X, self.shape[1]
        if isinstance(X, SparseMatrix):
            yield slice(first, last), X.csr._replace(starts=X.starts[first:])
        elif isinstance(X, DenseMatrix):
            columns = np.empty(0, dtype=np.int32)
            for rows, block in X.blocks(first, last):
                if len(columns) < block.size:
                    columns = np.tile(np.arange(width, dtype=np.int32), len(block))
                starts = np.arange(len(block) + 1, dtype=np.int64) * width
                yield rows, Csr(contiguous(block), columns, starts, width)

    def normal_times(self, directions: FloatArray) -> FloatArray:
        """[X 1]' diag(s) [X 1] directions."""
        X = self.X
        if isinstance(X, SparseMatrix) and directions.ndim == 1:
            times, csr = X.backend(logistic.binary_hessian_times), X.csr
            return X.accumulate(
                lambda first, last, total: times(
                    csr, first, last, self.row_weights, directions, total
                ),
                directions.shape,
                2,
            )
        scales = (self.X.times(directions[:-1], directions[-1]).T * self.row_weights).T
        return np.r_[self.X.transposed_times(np.ascontiguousarray(scales)), [scales.sum(0)]]

    def reduced(self, columns: IntArray, origin: FloatArray) -> "Squares":
        """A copy of these columns, less `origin` in the rows that have weight."""
        from scipy.sparse import csr_array

        X, kept = self.X, _native(self.X)[:, columns]
        if isinstance(X, DenseMatrix):
            kept = kept - origin
        elif origin.any():
            kept = kept - csr_array((self.row_weights > 0)[:, None] * 1.0) @ csr_array(origin[None])
        return replace(self, X=as_matrix(kept, X.backend.name, X.threads).checked())


def _native(X: Matrix) -> Any:
    if isinstance(X, DenseMatrix):
        return X.array
    assert isinstance(X, SparseMatrix)
    return X.to_scipy()
