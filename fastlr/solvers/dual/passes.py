"""A pass of the dual solver over rows in a given order, with the columns shared among threads."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastlr.backends.threads import run_team
from fastlr.data.matrix import FloatArray, IntArray, Matrix
from fastlr.kernels.dual_batches import (
    CEILING,
    OVERHEAD,
    PADDING,
    PROBE,
    SHARED,
    SIZE,
    Batches,
    scratch_size,
)
from fastlr.kernels.dual_steps import DualRows

# Multiply-adds that a thread needs in each batch to repay the two barriers.
MEMBER_WORK = 200
# The most that the parts together may undo of an error in all scores.
TEAM_GAIN = 1.5


class Pass(ABC):
    """It may work on other columns than X's, by an exact change of variables.

    `squares` are its own columns' weighted sums of squares. They are cut into `parts` ranges. A
    batch has at most `capacity` rows, and `cost` is the work for each of their entries.
    Its fixed cost is that of `overhead` rows.
    """

    squares: FloatArray

    def __init__(
        self, X: Matrix, rows: DualRows, parts: int, capacity: int, cost: float, overhead: float
    ) -> None:
        self.X, self.rows = X, rows
        self.parts, self.capacity, self.cost = parts, capacity, cost
        self.control = np.zeros(PROBE + 2 * rows.outputs + PADDING)
        self.control[[SIZE, CEILING, OVERHEAD]] = capacity, capacity, overhead
        line = rows.outputs + 1
        self.space = (
            np.empty(parts * ((capacity + 1) * line + PADDING)),
            np.empty(capacity * line),
            np.empty(parts * (scratch_size(rows.family, rows.outputs, capacity // parts + 1))),
        )

    def limit_batches(self, size: float, shared: float) -> None:
        """Move the batches' ceiling, and their size with it.

        A change in a row moves all scores by `shared` times as much. Each part sees only its own
        rows, so it must allow for the others', or together they would overshoot.
        """
        self.control[SHARED] = shared * max(1.0, self.parts / TEAM_GAIN)
        ceiling = min(size, self.capacity) if size > 1.0 else 1.0
        self.control[SIZE] = max(self.control[SIZE] / self.control[CEILING] * ceiling, 1.0)
        self.control[CEILING] = ceiling

    def run(self, order: IntArray, ends: IntArray, table: FloatArray) -> None:
        """Step on the rows `order`, which come in rounds that stop at `ends`."""
        first, row_work = 0, self.cost * self.X.entries / self.X.shape[0]
        for piece in self.X.slices(order, self.cost / self.parts):
            size, last = int(self.control[SIZE]), first + len(piece)
            stop = min(first + size, last, int(ends[ends > first][0]))
            layout = self.parts, self.capacity, np.array([first, stop, stop, first]), self.control
            kernel, *arguments = self.call(Batches(order, ends, last, *layout, *self.space), table)
            members = min(self.parts, 1 + int(size * row_work / MEMBER_WORK))
            run_team(self.X.backend(kernel), self.parts, *arguments, members=members)
            first = last

    @abstractmethod
    def call(self, batches: Batches, table: FloatArray) -> tuple[Any, ...]:
        """The team's kernel for a slice of the pass, and its arguments."""

    @abstractmethod
    def overlap(self, step_sizes: FloatArray) -> float:
        """About the largest eigenvalue of the mean over rows of x x' diag(step sizes)."""

    @abstractmethod
    def row_range(self, rows: slice) -> Matrix:
        """A view of these rows."""

    @abstractmethod
    def products(
        self, X: Any, parameters: FloatArray, residuals: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """The scores of a `row_range`, and X' residuals, from one pass in float64."""

    def slopes_and_curvatures(
        self, X: Any, residuals: FloatArray, curvatures: FloatArray
    ) -> Sequence[FloatArray]:
        """X' residuals, and (X^2)' curvatures, for a `row_range`. Some digits are enough."""
        return X.transposed_times(residuals), X.moments(curvatures)[1]

    def pack_gradient(self, gradient: FloatArray) -> FloatArray:
        """A gradient for X's columns, as one for these."""
        return gradient

    def pack(self, parameters: FloatArray) -> FloatArray:
        """Parameters for X's columns, as a new array for these."""
        return self.copied(parameters)

    def copied(self, parameters: FloatArray) -> FloatArray:
        """A contiguous copy, made on the threads."""
        copy = np.empty(parameters.shape)
        self.X.each_item_range(
            lambda a, b: np.copyto(copy[a:b], parameters[a:b]), len(copy), 2 * copy.size
        )
        return copy

    def unpack(self, parameters: FloatArray) -> FloatArray:
        """The reverse of `pack`. It may return its argument."""
        return parameters
