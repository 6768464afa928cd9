"""What the rest of the package knows about a matrix, whatever its storage."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastlr.backends import Backend
from fastlr.backends.threads import run_parts
from fastlr.kernels.types import Csr

FloatArray: TypeAlias = NDArray[np.float64]
IntArray: TypeAlias = NDArray[np.int64]
Result = TypeVar("Result")

# Multiply-adds that a thread must have to repay waking it, which takes about 50 microseconds.
THREAD_WORK = 150_000
# Multiply-adds between chances for Ctrl-C: some tens of milliseconds at worst.
SLICE_WORK = 1 << 23
# An exponential and the arithmetic around it, in multiply-adds.
EXP_WORK = 12


class RowHessians(NamedTuple):
    """Each row's Hessian in its scores, as the kernels of curvature.py take it."""

    hessians: FloatArray
    weights: FloatArray
    outputs: int
    coupled: bool


@dataclass(frozen=True, eq=False)
class Matrix(ABC):
    """A read-only view of the user's rows, with the backend and threads that work on them.

    `times` and `transposed_times` are safe on any instance, and raise if the data is bad. Every
    other method needs one that came from `checked`.

    Dense operands are C-order float64, with a row for each feature or each row of the matrix.
    They may be vectors, or have a column for each output.
    """

    shape: tuple[int, int]
    backend: Backend
    threads: int
    # Whether every cell is stored, which makes a product cheaper and lets `scatter` centre.
    dense: ClassVar[bool]

    @property
    @abstractmethod
    def entries(self) -> int:
        """How many values are stored."""

    @abstractmethod
    def checked(self) -> Self:
        """The same matrix with finite values, valid columns and no repeats; or a ValueError."""

    @abstractmethod
    def times(self, weights: FloatArray, offset: FloatArray | float = 0.0) -> FloatArray:
        """X weights + offset."""

    @abstractmethod
    def transposed_times(self, scales: FloatArray) -> FloatArray:
        """X' scales."""

    @abstractmethod
    def moments(self, scales: FloatArray) -> tuple[FloatArray, FloatArray]:
        """X' scales, and the same for the squares of X's entries."""

    @abstractmethod
    def squares(self, scales: FloatArray) -> FloatArray:
        """Each column's sum of squares, with a vector of row weights."""

    @abstractmethod
    def counts(self, scales: FloatArray) -> FloatArray:
        """The total weight of the rows that store each column."""

    @abstractmethod
    def gram(self, scales: FloatArray) -> FloatArray:
        """[X 1]' diag(scales) [X 1], for a vector of scales that are not negative."""

    def rough_gram(self, scales: FloatArray) -> FloatArray:
        """`gram` to about five digits, and no smaller than it. For preconditioners."""
        return self.gram(scales)

    @abstractmethod
    def hessian_times(self, rows: RowHessians, direction: FloatArray) -> FloatArray:
        """[X 1]' D [X 1] direction."""

    @abstractmethod
    def scatter(
        self, weights: FloatArray, y: FloatArray, rough: bool = False
    ) -> tuple[FloatArray, FloatArray]:
        """An origin, and Z' diag(weights) [Z 1 y] for Z = X - origin. It keeps X sparse.

        If `rough`, it may be in single precision.
        """

    @abstractmethod
    def cells(self, rows: IntArray | slice, columns: IntArray | slice | None = None) -> FloatArray:
        """These rows of these sorted columns, or of all, as a new array."""

    @abstractmethod
    def csr_blocks(self, first: int, last: int) -> Iterator[tuple[slice, Csr]]:
        """These rows in order, for kernels that take only a Csr. Each counts its rows from 0."""

    @abstractmethod
    def statistics(self, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
        """`moments` for a vector. The sums may be a lone 0, if no column can be far from zero."""

    @abstractmethod
    def with_columns(self, columns: IntArray, change: Callable[[FloatArray], FloatArray]) -> Self:
        """A copy with other values in these sorted columns. `change` maps rows of their cells."""

    @abstractmethod
    def used_columns(self) -> IntArray:
        """The columns that some row stores, at a cost that follows the entries."""

    @abstractmethod
    def narrowed(self, columns: IntArray) -> Self:
        """Only these sorted columns, which include all that are used."""

    @abstractmethod
    def take_rows(self, rows: IntArray) -> Self:
        """A copy of these rows."""

    @abstractmethod
    def take_columns(self, columns: IntArray) -> Self:
        """A copy of these distinct columns."""

    @abstractmethod
    def in_order(self, order: IntArray, cost: int = 1) -> Iterator[tuple[Csr, IntArray, IntArray]]:
        """Visit the rows `order` in slices that are short enough for Ctrl-C.

        Yields a Csr, which of its rows to visit, and their numbers in this matrix. `cost` is
        the work for each entry.
        """

    @abstractmethod
    def _cuts(self, first: int, last: int, pieces: int) -> list[int]:
        """Bounds that split these rows into `pieces` ranges of about equal work."""

    def _slice_work(self) -> int:
        return SLICE_WORK // (64 if self.backend.name == "python" else 1)

    def slices(self, order: IntArray, cost: float = 1) -> Iterator[IntArray]:
        """Cut a list of rows into parts that are short enough for Ctrl-C."""
        row_work = cost * (10 + self.entries // max(1, self.shape[0]))
        step = max(1, int(self._slice_work() / row_work))
        return (order[first : first + step] for first in range(0, len(order), step))

    def threads_for(self, cost: float, private: int = 0) -> int:
        """The threads worth using, if each needs a private array of `private` elements."""
        work = int((self.entries + self.shape[0]) * cost)
        return max(1, min(self.threads, work // (THREAD_WORK + 2 * private)))

    def _schedule(self, cost: float, private: int) -> list[list[int]]:
        """The slice bounds of each thread."""
        work = int((self.entries + self.shape[0]) * cost)
        threads = self.threads_for(cost, private)
        slices = 1 + work // threads // self._slice_work()
        shares = pairwise(self._cuts(0, self.shape[0], threads))
        return [self._cuts(first, last, slices) for first, last in shares]

    def each_range(self, work: Callable[[int, int], Result], cost: float = 1) -> list[Result]:
        """Run `work(first, last)` on ranges that cover the rows, on the threads."""
        if (self.entries + self.shape[0]) * cost < THREAD_WORK:
            return [work(0, self.shape[0])]
        return _run(work, self._schedule(cost, 0))

    def each_row_range(self, work: Callable[[int, int], Result], outputs: int) -> list[Result]:
        """For work that reads no entries: an exponential or so for each row and output."""
        return self.each_item_range(work, self.shape[0], EXP_WORK * outputs * self.shape[0])

    def each_item_range(
        self, work: Callable[[int, int], Result], items: int, cost: float
    ) -> list[Result]:
        """Run `work(first, last)` on even shares of any items, which have this cost in all."""
        threads = max(1, min(self.threads, int(cost) // THREAD_WORK))
        if cost < 2 * THREAD_WORK:
            return [work(0, items)]
        slices = 1 + int(cost) // threads // self._slice_work()
        cuts = [items * part // (threads * slices) for part in range(threads * slices + 1)]
        return _run(work, [cuts[k * slices : (k + 1) * slices + 1] for k in range(threads)])

    def accumulate(
        self, work: Callable[[int, int, FloatArray], Any], shape: tuple[int, ...], cost: float = 1
    ) -> FloatArray:
        """Sum over the rows: `work(first, last, total)` adds to its thread's own `total`."""

        if (self.entries + self.shape[0]) * cost < THREAD_WORK:
            work(0, self.shape[0], total := np.zeros(shape))
            return total

        def share(cuts: list[int]) -> FloatArray:
            total = np.zeros(shape)
            for first, last in pairwise(cuts):
                work(first, last, total)
            return total

        total, *others = run_parts(share, self._schedule(cost, math.prod(shape)))
        with np.errstate(invalid="ignore", over="ignore"):  # The caller names a bad value.
            for other in others:
                total += other
        return total

    def _verified(self, product: FloatArray) -> FloatArray:
        """A NaN or infinity in X shows in its products; only then is X searched for one."""
        if not np.isfinite(product).all():
            self.checked()
        return product


def _run(work: Callable[[int, int], Result], schedule: list[list[int]]) -> list[Result]:
    if len(schedule) == 1:
        return [work(first, last) for first, last in pairwise(schedule[0])]
    parts = run_parts(lambda cuts: _run(work, [cuts]), schedule)
    return [result for part in parts for result in part]


def outputs_of(operand: FloatArray) -> int:
    return operand.shape[1] if operand.ndim == 2 else 1


def not_finite(value: float, row: int, column: int | str) -> ValueError:
    name = "NaN" if np.isnan(value) else "infinity"
    return ValueError(
        f"Input X contains {name} in row {row}, column {column}; remove or impute that value"
    )
