"""A dense matrix of any type and order. It is converted, where it must be, a block at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastlr.data.matrix import (
    SLICE_WORK,
    FloatArray,
    IntArray,
    Matrix,
    RowHessians,
    not_finite,
    outputs_of,
)
from fastlr.kernels import curvature, dense, layouts
from fastlr.kernels.types import Csr

# Entries in a block: it should stay in the second-level cache between its uses, yet be large
# enough to hide the interpreter's time.
BLOCK_ENTRIES = 1 << 16
# A Gram product adds a whole matrix for each block, so its blocks have at least this many rows.
GRAM_ROWS = 1024
# The time of one of BLAS's multiply-adds, against a sparse kernel's.
BLAS_COST = 0.1
# With more outputs than this, BLAS's products are quicker than the kernels'.
KERNEL_OUTPUTS = 24
# Added to a single-precision Gram matrix's diagonal, relatively, to outweigh its rounding errors.
ROUGH_MARGIN = 1e-5
# With more targets than this, their products with each other are not worth making.
FEW_TARGETS = 8
# A copy with changed columns keeps X's narrow type, and rounds to it, beyond this many entries.
SMALL_COPY = 500_000
NO_TARGETS, NO_SINGLES = np.empty((0, 0)), np.empty(0, dtype=np.float32)


@dataclass(frozen=True, eq=False)
class DenseMatrix(Matrix):
    array: NDArray[Any]
    dense = True

    @property
    def entries(self) -> int:
        return self.array.size

    def _block_rows(self) -> int:
        return max(1, BLOCK_ENTRIES // max(1, self.shape[1]))

    def blocks(self, first: int, last: int, least: int = 1) -> Iterator[tuple[slice, FloatArray]]:
        """These rows, in float64 blocks of at least `least` rows."""
        step = max(least, self._block_rows())
        for start in range(first, last, step):
            rows = slice(start, min(start + step, last))
            yield rows, np.require(self.array[rows], np.float64, ["ALIGNED"])

    @property
    def row_major(self) -> bool:
        """Whether the kernels can read the array as it is."""
        flags = self.array.flags
        return flags.c_contiguous and flags.aligned and self.array.dtype in ("f8", "f4")

    def kernel_blocks(self, first: int, last: int) -> Iterator[tuple[slice, NDArray[Any]]]:
        """These rows, in blocks that the kernels can read."""
        if self.row_major:
            yield slice(first, last), self.array[first:last]
        else:
            for rows, block in self.blocks(first, last):
                yield rows, np.require(block, requirements=["C", "A"])

    def checked(self) -> Self:
        def search(first: int, last: int) -> None:
            for rows, block in self.blocks(first, last):
                if not np.isfinite(block).all():
                    row, column = np.argwhere(~np.isfinite(block))[0]
                    raise not_finite(block[row, column], rows.start + row, column)

        # A bad value shows in the columns' statistics, which a fit needs anyway.
        if self.array.dtype.kind == "f" and not np.isfinite(self._plain_moments[1]).all():
            self.each_range(search, 3 * BLAS_COST)
        return self

    def times(self, weights: FloatArray, offset: FloatArray | float = 0.0) -> FloatArray:
        scores, outputs = np.empty((self.shape[0], *weights.shape[1:])), outputs_of(weights)

        def by_kernel(first: int, last: int) -> None:
            block, spare = self.array[first:last], np.empty(4 * outputs)
            self.backend(dense.times)(
                block, len(block), self.shape[1], lines, outputs, scores[first:last], spare
            )

        def by_blas(first: int, last: int) -> None:
            with np.errstate(invalid="ignore", over="ignore"):
                for rows, block in self._blas_blocks(first, last):
                    np.matmul(block, weights, out=scores[rows])

        kernel = self.row_major and outputs <= KERNEL_OUTPUTS
        lines = np.ascontiguousarray(weights.T) if kernel else weights
        self.each_range(by_kernel if kernel else by_blas, blas_cost(outputs))
        scores += offset
        return self._verified(scores)

    def _blas_blocks(self, first: int, last: int) -> Iterator[tuple[slice, FloatArray]]:
        return self.blocks(first, last, last - first if self.array.dtype == np.float64 else 1)

    def _sums(self, scales: FloatArray, moments: bool = False) -> FloatArray:
        """X' scales, stacked on the same for the squares of X's entries if `moments` is set."""
        outputs = outputs_of(scales)

        def by_kernel(first: int, last: int, total: FloatArray) -> None:
            block, add = self.array[first:last], self.backend(dense.transposed_times)
            add(block, len(block), self.shape[1], scales[first:last], outputs, moments, total)

        def by_blas(first: int, last: int, total: FloatArray) -> None:
            with np.errstate(invalid="ignore", over="ignore"):
                for rows, block in (self.blocks if moments else self._blas_blocks)(first, last):
                    total[0] += scales[rows].T @ block
                    if moments:
                        total[1] += scales[rows].T @ np.square(block)

        add = by_kernel if self.row_major and outputs <= KERNEL_OUTPUTS else by_blas
        shape = (1 + moments, *scales.shape[1:], self.shape[1])
        total = self.accumulate(add, shape, shape[0] * blas_cost(outputs))
        return np.ascontiguousarray(total.swapaxes(1, -1))

    def transposed_times(self, scales: FloatArray) -> FloatArray:
        return self._verified(self._sums(scales)[0])

    def moments(self, scales: FloatArray) -> tuple[FloatArray, FloatArray]:
        sums, squares = self._sums(scales, moments=True)
        return sums, squares

    def squares(self, scales: FloatArray) -> FloatArray:
        return self.moments(scales)[1]

    def counts(self, scales: FloatArray) -> FloatArray:
        return np.full(self.shape[1], scales.sum())

    def gram(self, scales: FloatArray) -> FloatArray:
        return self._products(scales, np.zeros(self.shape[1]), NO_TARGETS, False)

    def rough_gram(self, scales: FloatArray) -> FloatArray:
        gram = self._products(scales, np.zeros(self.shape[1]), NO_TARGETS, True)
        gram.reshape(-1)[:: len(gram) + 1] *= 1.0 + ROUGH_MARGIN
        return gram

    def scatter(
        self, weights: FloatArray, y: FloatArray, rough: bool = False
    ) -> tuple[FloatArray, FloatArray]:
        sums, _ = self.statistics(weights)
        origin = sums / (weights.sum() or 1.0)
        return origin, self._products(weights, origin, y, rough)[:-1]

    def _products(
        self, scales: FloatArray, origin: FloatArray, y: FloatArray, rough: bool
    ) -> FloatArray:
        """[Z 1]' diag(scales) [Z 1 y], for Z = X - origin.

        If `rough` it is in single precision, at half the time, unless that lacks the range.
        """
        (rows, width), targets = self.shape, y.shape[1]
        side, kept = width + 1, int(np.count_nonzero(scales))
        room, copy = (
            min(kept + 1, max(GRAM_ROWS, self._block_rows())),
            self.backend(dense.scaled_rows),
        )

        def add(first: int, last: int, total: FloatArray) -> None:
            scaled: NDArray[Any] = np.empty((room, side + targets), "f4" if rough else "f8")
            output = (True, scaled, NO_TARGETS) if rough else (False, NO_SINGLES, scaled)
            for some, block in self.kernel_blocks(first, last):
                row, own = 0, (width, origin, y[some], targets, scales[some], room)
                while row < len(block):
                    count, row = copy(block, row, len(block), *own, *output)
                    part = scaled[:count, : side if targets > FEW_TARGETS else None]
                    with np.errstate(all="ignore"):
                        total[:, : part.shape[1]] += (part.T @ part)[:side]
                        if targets > FEW_TARGETS:
                            total[:, side:] += part.T @ scaled[:count, side:]

        share = max(kept / max(rows, 1), 0.01)
        cost = blas_cost((width // 2 + targets) // (1 + rough)) * share
        # Every slice adds a whole matrix, so it must not be short.
        cost = min(cost, SLICE_WORK * share / GRAM_ROWS / side + BLAS_COST)
        total = self.accumulate(add, (side, side + targets), cost)
        sizes = total.diagonal()
        if rough and not (total.max() < 1e30 and sizes.min(where=sizes > 0, initial=1) > 1e-25):
            return self._products(scales, origin, y, False)
        return total

    def hessian_times(self, rows: RowHessians, direction: FloatArray) -> FloatArray:
        outputs, width = rows.outputs, self.shape[1]
        if outputs > KERNEL_OUTPUTS:
            changes = self.times(direction[:-1], direction[-1])
            times = self.backend(curvature.rows_hessian_times)
            self.each_row_range(lambda first, last: times(first, last, *rows, changes), outputs)
            return np.vstack([self.transposed_times(changes), changes.sum(axis=0)])
        fused, lines = self.backend(curvature.dense_hessian_times), direction[:-1].T
        lines = np.append(lines, direction[-1])

        def add(first: int, last: int, total: FloatArray) -> None:
            for some, block in self.kernel_blocks(first, last):
                own = rows.hessians[some], rows.weights[some], outputs, rows.coupled
                fused(block, len(block), width, *own, lines, total, np.empty(4 * outputs))

        total = self.accumulate(add, lines.shape, 2 * blas_cost(outputs))
        return np.vstack([total[:-outputs].reshape(outputs, -1).T, total[-outputs:]]).copy("C")

    def cells(self, rows: IntArray | slice, columns: IntArray | slice | None = None) -> FloatArray:
        block = self.array[rows]
        if isinstance(columns, np.ndarray):
            return block.take(columns, axis=1).astype(np.float64, copy=False)
        return block[:, columns or slice(None)].astype(np.float64)

    def csr_blocks(self, first: int, last: int) -> Iterator[tuple[slice, Csr]]:
        width, columns = self.shape[1], np.empty(0, dtype=np.int32)
        for rows, block in self.blocks(first, last):
            if len(columns) < block.size:
                columns = np.tile(np.arange(width, dtype=np.int32), len(block))
            starts = np.arange(len(block) + 1, dtype=np.int64) * width
            yield rows, Csr(np.ascontiguousarray(block), columns, starts, width)

    def statistics(self, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
        return self._plain_moments if (weights == 1.0).all() else self.moments(weights)

    @cached_property
    def _plain_moments(self) -> tuple[FloatArray, FloatArray]:
        return self.moments(np.ones(self.shape[0]))

    def with_columns(self, columns: IntArray, change: Callable[[FloatArray], FloatArray]) -> Self:
        narrow = np.can_cast(self.array.dtype, "f4") and self.entries > SMALL_COPY
        array = np.empty(self.shape, np.float32 if narrow else np.float64)
        whole = len(columns) == self.shape[1]

        def copy(first: int, last: int) -> None:
            for rows, block in self.blocks(first, last):
                array[rows] = change(block) if whole else block
                if not whole:
                    array[rows, columns] = change(block.take(columns, axis=1))

        self.each_range(copy)
        return replace(self, array=array)

    def used_columns(self) -> IntArray:
        return np.arange(self.shape[1])

    def narrowed(self, columns: IntArray) -> Self:
        return self.take_columns(columns)

    def take_rows(self, rows: IntArray) -> Self:
        return replace(self, shape=(len(rows), self.shape[1]), array=self.array[rows])

    def take_columns(self, columns: IntArray) -> Self:
        array = self.array.take(columns, axis=1)
        return replace(self, shape=array.shape, array=array)

    def in_order(self, order: IntArray, cost: int = 1) -> Iterator[tuple[Csr, IntArray, IntArray]]:
        """Each slice is copied without its zeros, so dense and sparse input give the same steps."""
        width, compress = self.shape[1], self.backend(layouts.compress)
        step = max(1, min(len(order), self._block_rows(), self._slice_work() // (cost * width + 1)))
        values, columns = np.empty(step * width), np.empty(step * width, dtype=np.int32)
        starts, places = np.empty(step + 1, dtype=np.int64), np.arange(step, dtype=np.int64)
        for first in range(0, len(order), step):
            rows = order[first : first + step]
            block = np.ascontiguousarray(self.array[rows], dtype=np.float64)
            compress(block, len(rows), width, values, columns, starts)
            yield Csr(values, columns, starts, width), places[: len(rows)], rows

    def _cuts(self, first: int, last: int, pieces: int) -> list[int]:
        return [first + (last - first) * piece // pieces for piece in range(pieces + 1)]


def blas_cost(outputs: int) -> float:
    """The work for one entry against `outputs` weights. Loading it costs as much as a few."""
    return BLAS_COST * (2 + outputs / 2)
