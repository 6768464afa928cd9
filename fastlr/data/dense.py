"""A dense matrix of any type and order, worked on by BLAS one cache-sized block at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastlr.data.matrix import FloatArray, IntArray, Matrix, not_finite, outputs_of
from fastlr.kernels import layouts, products
from fastlr.kernels.types import Csr

# Entries in a block: it should stay in the second-level cache between its uses, yet be large
# enough to hide the interpreter's time.
BLOCK_ENTRIES = 1 << 16
# A Gram product adds a whole matrix for each block, so its blocks have at least this many rows.
GRAM_ROWS = 1024
# The time of one of BLAS's multiply-adds, against a sparse kernel's.
BLAS_COST = 0.1


@dataclass(frozen=True, eq=False)
class DenseMatrix(Matrix):
    array: NDArray[Any]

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

    def checked(self) -> Self:
        def check(first: int, last: int) -> None:
            for rows, block in self.blocks(first, last):
                if not np.isfinite(block).all():
                    row, column = np.argwhere(~np.isfinite(block))[0]
                    raise not_finite(block[row, column], rows.start + row, column)

        if self.array.dtype.kind == "f":
            self.each_range(check, 3 * BLAS_COST)
        return self

    def times(self, weights: FloatArray, offset: FloatArray | float = 0.0) -> FloatArray:
        scores = np.empty((self.shape[0], *weights.shape[1:]))

        @np.errstate(invalid="ignore", over="ignore")
        def multiply(first: int, last: int) -> None:
            for rows, block in self.blocks(first, last):
                np.dot(block, weights, out=scores[rows])

        self.each_range(multiply, blas_cost(outputs_of(weights)))
        scores += offset
        return self._verified(scores)

    def transposed_times(self, scales: FloatArray) -> FloatArray:
        @np.errstate(invalid="ignore", over="ignore")
        def multiply(first: int, last: int, total: FloatArray) -> None:
            for rows, block in self.blocks(first, last):
                total += block.T @ scales[rows]

        shape = (self.shape[1], *scales.shape[1:])
        return self._verified(self.accumulate(multiply, shape, blas_cost(outputs_of(scales))))

    def moments(self, scales: FloatArray) -> tuple[FloatArray, FloatArray]:
        outputs, moments = outputs_of(scales), self.backend(products.dense_moments)

        @np.errstate(over="ignore", invalid="ignore")
        def add(first: int, last: int, total: FloatArray) -> None:
            for rows, block in self.blocks(first, last):
                if outputs == 1 and block.flags.c_contiguous and block.flags.aligned:
                    moments(block, len(block), self.shape[1], scales[rows], total)
                else:
                    total[0] += block.T @ scales[rows]
                    total[1] += np.square(block).T @ scales[rows]

        shape = (2, self.shape[1], *scales.shape[1:])
        sums, squares = self.accumulate(add, shape, 2 * blas_cost(outputs))
        return sums, squares

    def squares(self, scales: FloatArray) -> FloatArray:
        return self.moments(scales)[1]

    def counts(self, scales: FloatArray) -> FloatArray:
        return np.full(self.shape[1], scales.sum())

    def gram(self, scales: FloatArray) -> FloatArray:
        if 2 * np.count_nonzero(scales) < len(scales):
            kept = np.flatnonzero(scales)
            return self.take_rows(kept).gram(scales[kept])
        roots, side = np.sqrt(scales), self.shape[1] + 1

        def add(first: int, last: int, total: FloatArray) -> None:
            for rows, block in self.blocks(first, last, GRAM_ROWS):
                scaled = np.empty((len(block), side))
                np.multiply(block, roots[rows, None], out=scaled[:, :-1])
                scaled[:, -1] = roots[rows]
                total += scaled.T @ scaled

        return self.accumulate(add, (side, side), blas_cost(side // 2))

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
