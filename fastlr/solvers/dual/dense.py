"""The dual solver's pass over dense rows.

Dense columns share a mean and a few leading directions, through which every step would disturb
every row. So the pass works on the columns [(X - mean)(I - V V'), (X - mean) V], where V holds
those directions, and each is then damped by its own size. Under one L2 penalty, with an
intercept, that is the same problem. The columns are formed a batch at a time.
"""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from fastlr.backends.blas import sgemm_address
from fastlr.data.dense import KERNEL_OUTPUTS, DenseMatrix, blas_cost
from fastlr.data.matrix import FloatArray, IntArray
from fastlr.kernels.dual_batches import Batches
from fastlr.kernels.dual_dense import Blocks, dense_pass
from fastlr.kernels.dual_steps import DualRows
from fastlr.problem.local import LocalLoss
from fastlr.problem.objective import Objective
from fastlr.solvers.dual.passes import Pass

# The rows from which the mean and the leading directions are found, and how many directions.
SAMPLED_ROWS, DIRECTIONS = 512, 16
# Wide rows are sampled only up to this many entries, but for the rows that the directions need.
SAMPLED_ENTRIES = 1 << 19
# Each direction needs this many columns and sampled rows.
DIRECTION_SHARE = 8
# The most rows in a batch, and the fewest columns in a part. BLAS is near its best at these.
CAPACITY, PART_COLUMNS = 256, 16
# Packing and rounding the weights costs a batch as much as this many rows.
OVERHEAD_ROWS = 32
# The work of a step for each output, in multiply-adds.
STEP_WORK = 4
# The most rows that the proof converts to float64 at a time.
PRODUCT_ROWS = 512


class DensePass(Pass):
    X: DenseMatrix

    @np.errstate(all="ignore")  # Numbers beyond float32's range make the solver hand over.
    def __init__(
        self, objective: Objective, loss: LocalLoss, rows: DualRows, rng: np.random.Generator
    ) -> None:
        X, outputs = cast(DenseMatrix, loss.X), rows.outputs
        sample = X.cells(_sampled(loss.weights, X.shape[1], rng))
        self.means = sample.mean(axis=0) * objective.intercept
        sample -= self.means
        rotated = np.full(X.shape[1], np.ndim(objective.penalty.l2) == 0)
        rotated[objective.free] = False
        self.directions = _leading_directions(sample, rotated, rng)
        along, rank = sample @ self.directions, self.directions.shape[1]
        sample -= along @ self.directions.T
        squares = np.concatenate([np.einsum("ij,ij->j", it, it) for it in (sample, along)])
        squares *= loss.weight / len(sample)
        squares[objective.free] = loss.design.squares[objective.free]
        self.squares, self.total = squares, loss.weight
        leading = X.times(self.directions, -self.means @ self.directions) if rank else np.empty(0)
        self.leading, self.unit = leading.astype(np.float32), float(loss.weights.max())

        side, lines = len(squares) + 1, CAPACITY + 1
        cost = blas_cost(outputs + rank // 2) + STEP_WORK * outputs / side
        parts = max(1, min(X.threads_for(cost), side // PART_COLUMNS))
        super().__init__(X, rows, parts, CAPACITY, cost, OVERHEAD_ROWS)
        self.cuts = np.arange(parts + 1) * side // parts
        sizes = lines * side, side * outputs, side * outputs, lines * (outputs + rank) * parts
        self.blocks = [np.zeros(size, dtype=np.float32) for size in sizes]

    @np.errstate(all="ignore")
    def call(self, batches: Batches, table: FloatArray) -> tuple[Any, ...]:
        X, (width, rank) = self.X, self.directions.shape
        roots = np.sqrt(table[:, -1] * self.unit)
        loadings = np.ascontiguousarray(self.directions.T * roots[:width], dtype=np.float32)
        columns = width, self.cuts, self.means, roots, rank, self.leading, loadings, self.unit
        source, first = (X.array, -1), batches.cuts[0]
        if not X.row_major:
            visited = X.cells(cast(IntArray, batches.order)[first : batches.last])
            source = np.ascontiguousarray(visited), first
        blocks = Blocks(sgemm_address(), *columns, *self.blocks)
        return dense_pass, *source, self.rows, batches, table, blocks

    def overlap(self, step_sizes: FloatArray) -> float:
        """That along a leading direction, or along one as large as the weakest among the rest."""
        width, sizes = len(self.means), self.squares * step_sizes[:-1] / self.total
        rest = self.squares[:width].sum() + 1e-300
        share = self.squares[width] / rest if len(sizes) > width else 1 / DIRECTION_SHARE
        return max(sizes[:width].sum() * min(share, 1.0), sizes[width:].max(initial=0.0))

    def row_range(self, rows: slice) -> DenseMatrix:
        array = self.X.array[rows]
        return DenseMatrix(array.shape, self.X.backend, self.X.threads, array)

    def products(
        self, X: DenseMatrix, parameters: FloatArray, residuals: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        scores, weights = np.empty_like(residuals), parameters[:-1]

        @np.errstate(all="ignore")
        def add(first: int, last: int, total: FloatArray) -> None:
            for rows, block in X.blocks(first, last, min(self.rows.outputs, PRODUCT_ROWS)):
                np.matmul(block, weights, out=scores[rows])
                scores[rows] += parameters[-1]
                total += block.T @ residuals[rows]

        return scores, X.accumulate(add, weights.shape, blas_cost(self.rows.outputs) / 2)

    def slopes_and_curvatures(
        self, X: DenseMatrix, residuals: FloatArray, curvatures: FloatArray
    ) -> Sequence[FloatArray]:
        """From float32 products if X is that, and if their range suffices."""

        @np.errstate(all="ignore")
        def add(first: int, last: int, total: FloatArray) -> None:
            block = X.array[first:last]
            total[0] += block.T @ residuals[first:last].astype(np.float32)
            total[1] += np.square(block).T @ curvatures[first:last].astype(np.float32)

        outputs = self.rows.outputs
        if X.array.dtype == np.float32 and outputs > KERNEL_OUTPUTS:
            sums = X.accumulate(add, (2, X.shape[1], outputs), blas_cost(outputs))
            if np.isfinite(sums).all() and sums[1].max() > 1e-20:
                return list(sums)
        return super().slopes_and_curvatures(X, residuals, curvatures)

    def pack_gradient(self, gradient: FloatArray) -> FloatArray:
        slopes = gradient[:-1] - np.outer(self.means, gradient[-1])
        along = self.directions.T @ slopes
        return np.vstack([slopes - self.directions @ along, along, gradient[-1]])

    def pack(self, parameters: FloatArray) -> FloatArray:
        weights, along = parameters[:-1], self.directions.T @ parameters[:-1]
        intercepts = parameters[-1] + self.means @ weights
        return np.vstack([weights - self.directions @ along, along, intercepts])

    def unpack(self, parameters: FloatArray) -> FloatArray:
        rest, along = parameters[: len(self.means)], parameters[len(self.means) : -1]
        weights = rest + self.directions @ (along - self.directions.T @ rest)
        return np.vstack([weights, parameters[-1] - self.means @ weights])


def _sampled(weights: FloatArray, width: int, rng: np.random.Generator) -> IntArray:
    """A row from each of some equal shares of the total weight."""
    size = max(SAMPLED_ENTRIES // width, DIRECTIONS * DIRECTION_SHARE)
    running, size = weights.cumsum(), min(size, len(weights), SAMPLED_ROWS)
    shares = (np.arange(1, size + 1) - rng.random(size)) / size
    return running.searchsorted(shares * running[-1])


def _leading_directions(
    sample: FloatArray, columns: NDArray[np.bool_], rng: np.random.Generator
) -> FloatArray:
    """Orthonormal directions within these columns, near the first right singular vectors.

    They come from two rounds of subspace iteration (Halko, Martinsson and Tropp, 2011).
    """
    rank = min(DIRECTIONS, min(len(sample), int(columns.sum())) // DIRECTION_SHARE)
    directions = np.zeros((len(columns), rank))
    if rank:
        sample = sample if columns.all() else sample[:, columns]
        along = rng.standard_normal((len(sample), rank))
        for _ in range(2):
            basis = np.linalg.qr(sample.T @ along).Q
            along = sample @ basis
            along /= max(np.abs(along).max(), 1e-300)
        directions[columns] = basis @ np.linalg.eigh(along.T @ along).eigenvectors
    return directions
