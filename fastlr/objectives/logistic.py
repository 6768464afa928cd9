"""The log loss of rows in memory, for two classes and for softmax."""

from abc import abstractmethod
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fastlr.data.dense import KERNEL_OUTPUTS, DenseMatrix, blas_cost
from fastlr.data.layouts import transposed
from fastlr.data.matrix import FloatArray, IntArray, Matrix
from fastlr.data.sparse import SparseMatrix, block_cost, indicator
from fastlr.data.targets import class_totals
from fastlr.kernels import logistic
from fastlr.objectives.loss import Loss, Probe


class Terms(NamedTuple):
    """Each row's part in the loss at one point. The arrays are (rows, outputs)."""

    value: float
    scores: FloatArray
    residuals: FloatArray
    # Two classes: the loss's second derivative in the score. Softmax: the probabilities.
    bends: FloatArray


def log_loss(X: Matrix, labels: IntArray, weights: FloatArray, classes: int) -> "LogLoss":
    """The loss of a checked matrix, whose labels count from 0. It may lack some classes."""
    return (BinaryLoss if classes == 2 else SoftmaxLoss)(X, labels, weights, classes)


class LogLoss(Loss):
    terms: Terms

    def __init__(self, X: Matrix, labels: IntArray, weights: FloatArray, classes: int) -> None:
        self.X, self.labels, self.weights, self.classes = X, labels, weights, classes
        self.backend = X.backend
        self.rows, self.features = X.shape
        self.outputs = 1 if classes == 2 else classes
        self.entries, self.dense = X.entries, isinstance(X, DenseMatrix)
        self.lightest = float(weights.min(where=weights > 0.0, initial=np.inf))
        self._class_weights = class_totals(labels, weights, classes)
        self._line: tuple[FloatArray, FloatArray, float] | None = None
        # The last probe's terms, or arrays for the next. New memory is slow to touch.
        self._trial: Terms | None = None
        self._start: tuple[FloatArray, FloatArray] | None = None

    @abstractmethod
    def _fill(self, first: int, last: int, terms: Terms) -> float:
        """Write these rows' residuals and bends from their scores, and return their loss."""

    @abstractmethod
    def curvatures(self, bends: FloatArray) -> FloatArray:
        """The diagonal of each row's Hessian in its scores."""

    @abstractmethod
    def _sparse_hessian_times(
        self, X: SparseMatrix, first: int, last: int, direction: FloatArray, total: FloatArray
    ) -> None: ...

    @abstractmethod
    def _hessian(self, share: float, columns: IntArray | None, rough: bool) -> FloatArray: ...

    @abstractmethod
    def _range(self, changes: FloatArray) -> float:
        """The most that these changes in the scores move any row's log odds."""

    def terms_at(self, scores: FloatArray) -> Terms:
        terms = Terms(0.0, scores, np.empty_like(scores), np.empty_like(scores))
        losses = self.X.each_row_range(lambda a, b: self._fill(a, b, terms), self.outputs)
        return Terms(sum(losses), *terms[1:])

    def scores(self, parameters: FloatArray) -> FloatArray:
        if parameters[:-1].any():
            return self.X.times(parameters[:-1], parameters[-1])
        return np.tile(parameters[-1], (self.rows, 1))

    def class_weights(self) -> FloatArray:
        return self._class_weights

    @cached_property
    def _squares(self) -> FloatArray:
        return self.X.squares(self.weights)

    @cached_property
    def transposed(self) -> SparseMatrix:
        return transposed(self.X)

    def column_squares(self) -> FloatArray:
        return self._squares

    def column_counts(self) -> FloatArray:
        return self.X.counts(self.weights)

    def move_to(self, parameters: FloatArray) -> tuple[float, FloatArray]:
        # A warm start is first judged and then begun from, which need not take a second pass.
        if self._start is not None and np.array_equal(self._start[0], parameters):
            (_, gradient), self._start = self._start, None
            return self.terms.value, gradient
        value, gradient = self.settle(self.terms_at(self.scores(parameters)))
        self._start = parameters.copy(), gradient.copy()
        return value, gradient

    def probe(self, direction: FloatArray, step: float) -> Probe:
        if self._line is None or self._line[0] is not direction:
            changes = self.scores(direction)
            changes[self._weightless] = 0.0
            self._line = direction, changes, self._range(changes)
        _, changes, change = self._line
        trial, outputs = self._trial or Terms(0.0, *np.empty((3, *changes.shape))), self.outputs
        move, along = self.backend(logistic.move_scores), self.backend(logistic.along)

        def look(first: int, last: int) -> tuple[float, float, float]:
            move(first * outputs, last * outputs, self.terms.scores, changes, step, trial.scores)
            value = self._fill(first, last, trial)
            return value, *along(first, last, changes, outputs, *trial[2:], self.weights)

        value, slope, curvature = map(sum, zip(*self.X.each_row_range(look, outputs), strict=True))
        self._trial = Terms(value, *trial[1:])
        return Probe(value, slope, curvature, change)

    @cached_property
    def _weightless(self) -> IntArray:
        return np.flatnonzero(self.weights == 0.0)

    def advance(self, direction: FloatArray, step: float) -> tuple[float, FloatArray]:
        assert self._trial is not None
        spare, settled = self.terms, self.settle(self._trial)
        self._trial = spare
        return settled

    def settle(self, terms: Terms) -> tuple[float, FloatArray]:
        self.terms, self._line, self._trial, self._start = terms, None, None, None
        gradient = self.X.transposed_times(terms.residuals)
        return terms.value, _with_intercept(gradient, terms.residuals)

    def moments(self) -> tuple[FloatArray, FloatArray]:
        curvatures = self.curvatures(self.terms.bends)
        sums, squares = self.X.moments(curvatures)
        return _with_intercept(sums, curvatures), _with_intercept(squares, curvatures)

    def hessian_times(self, direction: FloatArray) -> FloatArray:
        X, outputs = self.X, self.outputs
        if isinstance(X, SparseMatrix):
            return X.accumulate(
                lambda first, last, total: self._sparse_hessian_times(
                    X, first, last, direction, total
                ),
                direction.shape,
                2 * block_cost(outputs),
            )
        assert isinstance(X, DenseMatrix)
        if outputs > KERNEL_OUTPUTS:
            bent = self.scores(direction)
            X.backend(logistic.bend_rows)(self.rows, self.terms.bends, self.weights, outputs, bent)
            return _with_intercept(X.transposed_times(bent), bent)
        times = X.backend(logistic.dense_hessian_times)
        lines = np.append(direction[:-1].T, direction[-1])

        def add(first: int, last: int, total: FloatArray) -> None:
            for rows, block in X.kernel_blocks(first, last):
                own = self.terms.bends[rows], self.weights[rows]
                times(
                    block,
                    len(block),
                    self.features,
                    *own,
                    outputs,
                    lines,
                    total,
                    np.empty(4 * outputs),
                )

        total = X.accumulate(add, lines.shape, 2 * blas_cost(outputs))
        product = np.empty_like(direction)
        product[:-1], product[-1] = total[:-outputs].reshape(outputs, -1).T, total[-outputs:]
        return product

    def hessian(self, share: float = 1.0, columns: IntArray | None = None) -> FloatArray:
        return self._hessian(share, columns, rough=False)

    def rough_hessian(self, share: float) -> FloatArray:
        return self._hessian(share, None, rough=True)

    def _thinned(self, scales: FloatArray, share: float) -> FloatArray:
        """Keep about `share` of the rows, each with a chance in proportion to its scale.

        The rows are taken at even steps along the running total, so no random numbers are needed.
        """
        if share >= 1.0:
            return scales
        kept, stride = np.empty(self.rows), scales.sum() / max(1.0, share * self.rows)
        self.backend(logistic.thin)(self.rows, scales, stride, kept)
        return kept

    def flows(self, residuals: FloatArray | None = None) -> FloatArray:
        classes = indicator(self.labels, self.classes, self.X)
        return classes.transposed_times(self.terms.residuals if residuals is None else residuals)

    def dual(
        self, factors: FloatArray, residuals: FloatArray | None = None
    ) -> tuple[float, FloatArray]:
        chosen = self.terms.residuals if residuals is None else residuals
        scaled, entropy = chosen * factors[self.labels][:, None], self.X.backend(logistic.entropy)
        parts = self.X.each_row_range(
            lambda a, b: entropy(a, b, scaled, self.outputs, self.labels, self.weights),
            3 * self.outputs,
        )
        return sum(parts), self.X.transposed_times(scaled)


class BinaryLoss(LogLoss):
    @cached_property
    def signed_weights(self) -> FloatArray:
        signs = np.array([-1.0, 1.0]).take(self.labels)
        signs *= self.weights
        return signs

    def _fill(self, first: int, last: int, terms: Terms) -> float:
        fill = self.X.backend(logistic.binary_terms)
        return fill(first, last, terms.scores, self.signed_weights, terms.residuals, terms.bends)

    def curvatures(self, bends: FloatArray) -> FloatArray:
        return bends

    def _sparse_hessian_times(
        self, X: SparseMatrix, first: int, last: int, direction: FloatArray, total: FloatArray
    ) -> None:
        times = X.backend(logistic.binary_hessian_times)
        times(X.csr, first, last, self.terms.bends, direction, total)

    def _range(self, changes: FloatArray) -> float:
        return float(max(changes.max(initial=0.0), -changes.min(initial=0.0)))

    def _hessian(self, share: float, columns: IntArray | None, rough: bool) -> FloatArray:
        X, scales = self.X, self._thinned(self.terms.bends[:, 0], share)
        if columns is not None and share < 1.0:
            rows = np.flatnonzero(scales)
            X, scales = X.take_rows(rows), scales[rows]
        X = X if columns is None else X.take_columns(columns)
        return X.rough_gram(scales) if rough else X.gram(scales)


class SoftmaxLoss(LogLoss):
    def _fill(self, first: int, last: int, terms: Terms) -> float:
        fill, rows = self.X.backend(logistic.softmax_terms), (self.labels, self.weights)
        return fill(first, last, terms.scores, self.classes, *rows, terms.residuals, terms.bends)

    def curvatures(self, bends: FloatArray) -> FloatArray:
        return bends * (1.0 - bends) * self.weights[:, None]

    def _sparse_hessian_times(
        self, X: SparseMatrix, first: int, last: int, direction: FloatArray, total: FloatArray
    ) -> None:
        times, rows = X.backend(logistic.softmax_hessian_times), (self.terms.bends, self.weights)
        times(X.csr, first, last, *rows, self.classes, direction, total, np.empty(self.classes))

    def _range(self, changes: FloatArray) -> float:
        return float(changes.max(initial=0.0) - changes.min(initial=0.0))

    def _hessian(self, share: float, columns: IntArray | None, rough: bool) -> FloatArray:
        # diag(p) - p p' is a sum over pairs of classes, of p_a p_b (e_a - e_b) (e_a - e_b)'.
        # That form has no cancellation, and each pair can sample the rows that matter to it.
        X = self.X if columns is None else self.X.take_columns(columns)
        side, chances = X.shape[1] + 1, np.ascontiguousarray(self.terms.bends.T)
        hessian = np.zeros((side, self.classes, side, self.classes))
        for a, b in combinations(range(self.classes), 2):
            scales = self._thinned(self.weights * chances[a] * chances[b], share)
            gram = X.rough_gram(scales) if rough else X.gram(scales)
            hessian[:, a, :, a] += gram
            hessian[:, b, :, b] += gram
            hessian[:, a, :, b] = hessian[:, b, :, a] = -gram
        return hessian.reshape(side * self.classes, -1)


def _with_intercept(products: FloatArray, scales: FloatArray) -> FloatArray:
    """Append to X' scales the product with a column of ones."""
    return np.concatenate([products, np.einsum("ik->k", scales)[None]])
