"""The dual solver's pass over sparse rows."""

from typing import Any, cast

import numpy as np

from fastlr.data.matrix import FloatArray, IntArray
from fastlr.data.sparse import SparseMatrix, block_cost
from fastlr.kernels import dual_sparse as kernels
from fastlr.kernels.dual_batches import Batches
from fastlr.kernels.dual_split import split_rows, split_sorted_rows
from fastlr.kernels.dual_steps import DualRows
from fastlr.kernels.types import Csr
from fastlr.problem.local import LocalLoss
from fastlr.problem.objective import Objective
from fastlr.solvers.dual.passes import Pass

# The entries from which the ranges of columns are chosen. They then balance to a few percent.
SAMPLED_ENTRIES = 2048
# In multiply-adds: the least that a part of a row is worth, and a row's cost beside its entries.
PART_WORK, ROW_WORK = 10, 10
# For a part: the most in a batch, whose weights should stay in the cache, and its two barriers.
BATCH_WORK, BARRIER_WORK = 2500, 1000
# A batch may always have this many rows for each part, or twice as many with several outputs.
LEAST_ROWS = 8


class SparsePass(Pass):
    X: SparseMatrix

    @np.errstate(over="ignore", invalid="ignore")  # A row of no weight may hold anything.
    def __init__(
        self, objective: Objective, loss: LocalLoss, rows: DualRows, rng: np.random.Generator
    ) -> None:
        X = cast(SparseMatrix, loss.X)
        self.squares = loss.design.squares
        cost, length = block_cost(rows.outputs), X.entries / X.shape[0]
        parts = min(X.threads_for(cost), int(length * cost / PART_WORK))
        parts = max(parts, 1) if X.shape[1] < 2**31 else 1
        row_work = cost * (length + ROW_WORK)
        capacity = parts * max(LEAST_ROWS * min(rows.outputs, 2), int(BATCH_WORK / row_work))
        overhead = 1.0 + BARRIER_WORK * (parts - 1) / row_work
        super().__init__(X, rows, parts, capacity, cost, overhead)

        self.sequential, self.split = parts == 1 and rows.outputs == 1, X.csr
        self.sampled, self.squared_means = np.empty(0, dtype=np.int64), np.empty(0)
        if self.sequential:
            return
        places = rng.integers(X.entries, size=min(SAMPLED_ENTRIES, X.entries))
        places = places[X.columns[places].argsort()]
        columns = X.columns[places]
        values = np.ones(len(places)) if X.values.dtype == bool else X.values[places]
        # The products of a column's different samples estimate the square of its mean.
        firsts = np.flatnonzero(np.append(True, columns[1:] != columns[:-1]))
        shares = values * np.float64(length / len(places))
        pairs = np.add.reduceat(shares, firsts) ** 2 - np.add.reduceat(shares**2, firsts)
        self.sampled, self.squared_means = columns[firsts], pairs
        cuts = np.array([0, *columns[np.arange(1, parts) * len(columns) // parts], X.shape[1]])
        if parts > 1:
            self.split = _split(X, cuts)

    @np.errstate(over="ignore", invalid="ignore")
    def overlap(self, step_sizes: FloatArray) -> float:
        """That along the mean row, which is the largest if the entries have one sign."""
        return max(float(self.squared_means @ step_sizes[self.sampled]), 0.0)

    def run(self, order: IntArray, ends: IntArray, table: FloatArray) -> None:
        if not self.sequential:
            super().run(order, ends, table)
            return
        for rows in self.X.slices(order):
            self.X.backend(kernels.sequential_pass)(self.split, self.rows, rows, len(rows), table)

    def call(self, batches: Batches, table: FloatArray) -> tuple[Any, ...]:
        return kernels.sparse_pass, self.split, self.rows, batches, table

    def row_range(self, rows: slice) -> SparseMatrix:
        X, starts = self.X, self.X.starts[rows.start : rows.stop + 1]
        own, shape = slice(starts[0], starts[-1]), (len(starts) - 1, X.shape[1])
        arrays = X.values[own], X.columns[own], starts - starts[0]
        return SparseMatrix(shape, X.backend, X.threads, *arrays)

    def products(
        self, X: SparseMatrix, parameters: FloatArray, residuals: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        both, csr, outputs = X.backend(kernels.both_products), X.csr, self.rows.outputs
        scores = np.empty_like(residuals)
        return scores, X.accumulate(
            lambda a, b, total: both(csr, a, b, outputs, parameters, residuals, scores, total),
            (X.shape[1], outputs),
            2 * block_cost(outputs),
        )


def _split(X: SparseMatrix, cuts: IntArray) -> Csr:
    """X with each row cut in parts at these columns. Only unsorted rows need a copy."""
    parts, csr = len(cuts) - 1, X.csr
    starts = np.empty(X.shape[0] * parts + 1, dtype=np.int64)
    starts[-1] = X.entries
    find, copy = X.backend(split_sorted_rows), X.backend(split_rows)
    if all(X.each_range(lambda first, last: find(csr, first, last, cuts, parts, starts))):
        return csr._replace(starts=starts)
    valued = X.values.dtype != bool
    values, columns = np.empty(X.entries * valued, np.float32), np.empty(X.entries, np.int32)
    X.each_range(lambda a, b: copy(csr, a, b, cuts, parts, starts, valued, values, columns), parts)
    return Csr(values if valued else X.values, columns, starts, X.shape[1])
