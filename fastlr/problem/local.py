"""The loss of rows in memory, for any family."""

from dataclasses import replace
from itertools import combinations
from typing import Self

import numpy as np

from fastlr.data.design import Design
from fastlr.data.matrix import FloatArray, IntArray, Matrix, RowHessians
from fastlr.families.family import Family, Terms
from fastlr.kernels import curvature
from fastlr.problem.loss import Correction, Loss, Probe

# Up to this many columns, the Hessian between classes is one matrix product, not one a pair.
FEW_COLUMNS = 12
# Entries in a block of that product.
BLOCK_ENTRIES = 1 << 20


class LocalLoss(Loss):
    terms: Terms

    def __init__(self, design: Design, family: Family) -> None:
        super().__init__(design, family)
        assert design.shards.local is not None
        self.shard = design.shards.local
        self.X, self.weights = self.shard.X, self.shard.weights
        self._line: tuple[FloatArray, FloatArray, float] | None = None
        # The last probe's terms, or arrays for the next. New memory is slow to touch.
        self._trial: Terms | None = None
        self._start: tuple[FloatArray, FloatArray] | None = None
        self._block: tuple[IntArray, Matrix] | None = None

    @property
    def local(self) -> Self:  # type: ignore[override]
        return self

    @property
    def row_hessians(self) -> RowHessians:
        return RowHessians(self.terms.hessians, self.weights, self.outputs, self.family.coupled)

    def target_sums(self) -> tuple[FloatArray, FloatArray | float]:
        offsets = self.shard.offsets
        return self.family.target_sums(
            self.shard
        ), 0.0 if offsets is None else self.weights @ offsets

    def for_output(self, output: int) -> Self:
        design = replace(self.design, shards=self.shard.for_output(output))
        return type(self)(design, self.family.for_output())

    def every(self, stride: int) -> Self:
        rows = np.arange(0, self.rows, stride)
        loss = type(self)(replace(self.design, shards=self.shard.take_rows(rows)), self.family)
        loss.terms = Terms(0.0, *(each[rows] for each in self.terms[1:]))
        return loss

    def changes(self, direction: FloatArray, X: Matrix | None = None) -> FloatArray:
        """[X 1] direction."""
        if direction[:-1].any():
            return (X or self.X).times(direction[:-1], direction[-1])
        return direction[-1:].repeat(self.rows, axis=0)

    def scores(self, parameters: FloatArray) -> FloatArray:
        scores = self.changes(parameters)
        if self.shard.offsets is not None:
            scores += self.shard.offsets
        return scores

    def terms_at(self, scores: FloatArray) -> Terms:
        terms = Terms(0.0, scores, np.empty_like(scores), np.empty_like(scores))
        fill, shard = self.family.fill, self.shard
        losses = self.X.each_row_range(lambda a, b: fill(shard, a, b, terms), self.outputs)
        return Terms(sum(losses), *terms[1:])

    def value_at(self, parameters: FloatArray) -> float:
        return self.terms_at(self.scores(parameters)).value

    def move_to(self, parameters: FloatArray) -> tuple[float, FloatArray]:
        # A warm start is first judged and then begun from, which need not take a second pass.
        if self._start is not None and np.array_equal(self._start[0], parameters):
            (_, gradient), self._start = self._start, None
            return self.terms.value, gradient
        value, gradient = self.settle(self.terms_at(self.scores(parameters)))
        self._start = parameters.copy(), gradient.copy()
        return value, gradient

    def set_line(self, direction: FloatArray, changes: FloatArray) -> None:
        """Tell `probe` the changes in the scores along this array."""
        self._line = direction, changes, self.largest_change(changes)

    def largest_change(self, changes: FloatArray) -> float:
        """The `change` of a Probe."""
        largest, rows = self.backend(curvature.largest_change), self.row_hessians
        return max(self.X.each_row_range(lambda a, b: largest(a, b, changes, *rows), self.outputs))

    def probe(self, direction: FloatArray, step: float) -> Probe:
        if self._line is None or self._line[0] is not direction:
            self.set_line(direction, self.changes(direction))
        assert self._line is not None
        _, changes, change = self._line
        trial, outputs = self._trial or Terms(0.0, *np.empty((3, *changes.shape))), self.outputs
        move, along = self.backend(curvature.move_scores), self.backend(curvature.along)
        rows = trial.residuals, trial.hessians, self.weights, outputs, self.family.coupled

        def look(first: int, last: int) -> tuple[float, float, float]:
            move(first * outputs, last * outputs, self.terms.scores, changes, step, trial.scores)
            value = self.family.fill(self.shard, first, last, trial)
            return value, *along(first, last, changes, *rows)

        value, slope, bend = map(sum, zip(*self.X.each_row_range(look, outputs), strict=True))
        self._trial = Terms(value, *trial[1:])
        return Probe(value, slope, bend, change)

    def advance(self, direction: FloatArray, step: float) -> tuple[float, FloatArray]:
        assert self._trial is not None
        spare, settled = self.terms, self.settle(self._trial)
        self._trial = spare
        return settled

    def settle(self, terms: Terms) -> tuple[float, FloatArray]:
        """Make these terms the current point's. Return the value and the gradient."""
        self.terms, self._line, self._trial, self._start = terms, None, None, None
        gradient = self.X.transposed_times(terms.residuals)
        return terms.value, with_intercept(gradient, terms.residuals)

    def moments(self) -> tuple[FloatArray, FloatArray]:
        curvatures = self.family.curvatures(self.terms.hessians, self.weights)
        sums, squares = self.X.moments(curvatures)
        return with_intercept(sums, curvatures), with_intercept(squares, curvatures)

    def hessian_times(self, direction: FloatArray) -> FloatArray:
        return self.X.hessian_times(self.row_hessians, direction)

    def columns(self, columns: IntArray | None) -> Matrix:
        """A copy of these columns, which is kept until others are asked for."""
        if columns is None or len(columns) == self.features:
            return self.X
        if self._block is None or not np.array_equal(self._block[0], columns):
            self._block = columns, self.X.take_columns(columns)
        return self._block[1]

    def hessian(
        self, share: float = 1.0, columns: IntArray | None = None, rough: bool = False
    ) -> FloatArray:
        X, hessians = self.columns(columns), np.ascontiguousarray(self.terms.hessians.T)

        def gram(scales: FloatArray) -> FloatArray:
            scales = self._thinned(scales, share)
            return X.rough_gram(scales) if rough else X.gram(scales)

        if not self.family.coupled:
            return (
                gram(hessians[0])[None] if self.outputs == 1 else np.stack([*map(gram, hessians)])
            )
        # diag(p) - p p' is a sum over pairs of classes, of p_a p_b (e_a - e_b) (e_a - e_b)'.
        # That form has no cancellation, and each pair can sample the rows that matter to it.
        side, classes = X.shape[1] + 1, np.arange(self.outputs)
        if side <= FEW_COLUMNS + 1:
            hessian = -self._class_products(X).reshape(side, self.outputs, side, self.outputs)
            hessian[:, classes, :, classes] = 0.0
        else:
            hessian = np.zeros((side, self.outputs, side, self.outputs))
            for a, b in combinations(classes, 2):
                between = -gram(self.weights * hessians[a] * hessians[b])
                hessian[:, a, :, b] = hessian[:, b, :, a] = between
        hessian[:, classes, :, classes] = -hessian.sum(axis=3).transpose(1, 0, 2)
        return hessian.reshape(1, side * self.outputs, -1)

    def _class_products(self, X: Matrix) -> FloatArray:
        """The Gram matrix of the rows' outer products of [x 1] and their probabilities."""
        size, roots = (X.shape[1] + 1) * self.outputs, np.sqrt(self.weights)[:, None]
        step = max(BLOCK_ENTRIES // size, size // 4)

        def add(first: int, last: int, total: FloatArray) -> None:
            for start in range(first, last, step):
                rows = slice(start, min(start + step, last))
                cells = np.column_stack([X.cells(rows) * roots[rows], roots[rows]])
                block = (cells[:, :, None] * self.terms.hessians[rows, None]).reshape(-1, size)
                total += block.T @ block

        return X.accumulate(add, (size, size), min(size, 2**23 / step / size * self.outputs))

    def _thinned(self, scales: FloatArray, share: float) -> FloatArray:
        """Keep about `share` of the rows, each with a chance in proportion to its scale.

        The rows are taken at even steps along the running total, so no random numbers are needed.
        """
        if share >= 1.0:
            return scales
        kept, stride = np.empty(self.rows), scales.sum() / max(1.0, share * self.rows)
        self.backend(curvature.thin)(self.rows, scales, stride, kept)
        return kept

    def duals(self, columns: IntArray, step: FloatArray) -> tuple[float, float, FloatArray]:
        """A `Correction`, with the dual point itself in place of its products."""
        changes = self.changes(step, self.columns(columns))
        duals, times = changes.copy(), self.backend(curvature.rows_hessian_times)
        self.X.each_row_range(lambda a, b: times(a, b, *self.row_hessians, duals), self.outputs)
        bend = float(np.vdot(changes, duals))
        duals += self.terms.residuals
        return self.largest_change(changes), bend, duals

    def corrected(self, columns: IntArray, step: FloatArray) -> Correction:
        change, bend, duals = self.duals(columns, step)
        return Correction(change, bend, self.X.transposed_times(duals))

    def unsaturated(self, least: float) -> tuple[FloatArray, FloatArray]:
        curvatures = self.family.curvatures(self.terms.hessians, self.weights)
        counts = np.maximum(curvatures, np.abs(self.terms.residuals)) >= least
        gradient = self.X.transposed_times(self.terms.residuals * counts)
        return gradient, self.X.moments(curvatures * counts)[1]


def with_intercept(products: FloatArray, scales: FloatArray) -> FloatArray:
    """Append to X' scales the product with a column of ones."""
    return np.concatenate([products, np.einsum("ik->k", scales)[None]])
