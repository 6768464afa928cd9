"""The public functions of one backend."""

import math
import operator
from collections.abc import Callable, Mapping, Set
from functools import cached_property
from numbers import Integral
from typing import Any, TypeVar

import numpy as np

from fastlr._row import SparseVector, as_vector
from fastlr._row_calls import RowCalls
from fastlr._small_products import small_product, small_slopes
from fastlr.backends import Backend, load_backend
from fastlr.data.inputs import as_matrix, as_numbers, contiguous, is_sparse, require_shape
from fastlr.data.losses import as_target, as_targets, loss_of, require_rate
from fastlr.data.matrix import EXP_WORK, THREAD_WORK, FloatArray, IntArray, Matrix, outputs_of
from fastlr.data.products import direct_product
from fastlr.data.targets import as_labels, as_reals, codes_among, encode_labels
from fastlr.data.weights import as_table, require_finite, updating
from fastlr.kernels import links
from fastlr.kernels.labels import scaled_slopes
from fastlr.kernels.sgd_state import Rule
from fastlr.sgd.descent import Descent, Diverged, Targets

Weights = TypeVar("Weights")


class Operations:
    """`X` is a SciPy sparse or dense matrix. `w` is an array or a list, with no separate bias."""

    def __init__(self, backend: Backend) -> None:
        self.name = backend.name
        calls = RowCalls(backend)
        self.dot, self.sparse_dot, self.sgd_step = calls.dot, calls.sparse_dot, calls.sgd_step
        self.sparse_add, self.sparse_sub = calls.sparse_add, calls.sparse_sub

    @cached_property
    def _backend(self) -> Backend:
        return load_backend(self.name)

    def __repr__(self) -> str:
        return f"get_backend({self.name!r})"

    def matvec(self, X: Any, w: Any) -> FloatArray:
        """X w, on threads. A (K, M) matrix for `w` gives K scores a row.

        Examples
        --------
        >>> import fastlr
        >>> fastlr.matvec([[1, 2], [0, 1]], [10, 1])
        array([12.,  1.])
        """
        return self._scores(X, w)[1]

    def rmatvec(self, X: Any, r: Any) -> FloatArray:
        """X' r, on threads. `r` has an entry, or a row of them, for each row of X.

        Examples
        --------
        >>> import fastlr
        >>> fastlr.rmatvec([[1, 2], [0, 1]], [10, 1])
        array([10., 21.])
        """
        if (product := self._shortcut(X, r, True)) is not None:
            return product
        matrix = as_matrix(X, self.name)
        scales = as_reals(r, "r", matrix.shape[0])
        if scales.ndim > 2:
            raise ValueError(f"r must be a vector or a matrix, but it has shape {scales.shape}")
        return matrix.transposed_times(scales)

    def sigmoid(self, z: Any) -> Any:
        """1 / (1 + exp(-z)), for a number or each element of an array. It never overflows.

        Examples
        --------
        >>> import fastlr
        >>> fastlr.sigmoid(0), fastlr.sigmoid([-1000, 1000])
        (0.5, array([0., 1.]))
        """
        if isinstance(z, float | int) and z == z:
            return self._backend(links.one_sigmoid)(z)
        scores = _as_scores(z)
        result, run = np.empty(scores.shape), self._backend(links.sigmoids)
        self._each_range(run, (scores, result), scores.size, 1)
        if np.isnan(result).any():
            raise ValueError(f"z contains NaN at {np.argwhere(np.isnan(scores))[0].tolist()}")
        return result if result.ndim else float(result)

    def softmax(self, z: Any) -> FloatArray:
        """exp(z) / sum(exp(z)) along the last axis: for a vector, or for each row of a matrix.

        It never overflows, and a score of minus infinity has the probability 0.

        Examples
        --------
        >>> import fastlr
        >>> fastlr.softmax([[1000, 1000], [0, -1000]])
        array([[0.5, 0.5],
               [1. , 0. ]])
        """
        scores = _as_scores(z)
        if scores.ndim == 0 or (classes := scores.shape[-1]) == 0:
            raise ValueError(f"z needs a score for each class, but it has shape {scores.shape}")
        result, run = np.empty(scores.shape), self._backend(links.softmaxes)
        self._each_range(run, (scores, classes, result), scores.size // classes, classes)
        if np.isnan(result).any():
            require_finite(np.where(np.isnan(result), scores, 0.0), "z")
        return result

    def loss(self, X: Any, y: Any, w: Any, kind: str = "log_loss") -> float:
        """The mean loss over the rows, or the loss of one row.

        Parameters
        ----------
        X : sparse matrix or array-like of shape (N, M), or one row as `sgd_step` takes it
        y : array-like of shape (N,), or one row's label
            Labels 0 and 1, or -1 and 1; any numbers for squared error. For softmax, row numbers
            of `w`, or their one-hot matrix.
        w : array-like of shape (M,), or (K, M) for softmax
        kind : {"log_loss", "squared_error", "sigmoid_squared"}
            The last two are (y - f)^2, where f is the score or its sigmoid.

        Examples
        --------
        >>> import fastlr
        >>> round(fastlr.loss([[1, 2, 1], [1, 1, -1], [1, -2, 1]], [1, 1, 0], [-2, 2, 1]), 7)
        0.4561881
        >>> round(fastlr.loss({0: 1, 1: 1, 2: -1}, 1, [-2, 2, 1]), 7)
        1.3132617
        """
        return self._evaluate(X, y, w, kind)[1]

    def gradient(self, X: Any, y: Any, w: Any, kind: str = "log_loss") -> FloatArray:
        """The gradient of `loss`, in the shape of `w`.

        Examples
        --------
        >>> import fastlr
        >>> fastlr.gradient([[1, 2]], [1], [0, 0])
        array([-0.5, -1. ])
        """
        rows, _, derivatives = self._evaluate(X, y, w, kind)
        if (total := small_product(rows, derivatives, True, self._backend)) is not None:
            return total.T
        if isinstance(rows, SparseVector):
            width = len(w[0] if derivatives.ndim == 2 else w)
            total = np.zeros((*derivatives.shape[1:], width))
            total[..., rows.indices] = derivatives.T * rows.values
            return total
        if isinstance(rows, Matrix):
            return rows.transposed_times(derivatives).T
        return self.rmatvec(rows, derivatives).T

    def sgd_epoch(
        self,
        X: Any,
        y: Any,
        w: Weights,
        learning_rate: float,
        kind: str = "log_loss",
        order: Any = None,
    ) -> Weights:
        """Make one `sgd_step` on each row, or on the rows `order`, in place. Returns `w`.

        If a step would not be finite this raises, with `w` as the step before it left it.

        Examples
        --------
        >>> import fastlr
        >>> fastlr.sgd_epoch([[1, 0], [0, 2]], [1, -1], [0.0, 0.0], learning_rate=1.0)
        [0.5, -1.0]
        """
        require_rate(learning_rate)
        matrix = as_matrix(X, self.name).checked()
        require_shape(matrix.shape)
        rows = _as_order(order, matrix.shape[0])
        with updating(w, matrix.shape[1]) as table:
            code, factor, targets = self._problem(y, matrix.shape[0], table, kind)
            rule = Rule(code, rate=learning_rate)
            descent = Descent(rule, len(table), outputs_of(table), table)
            descent.run(matrix, rows, Targets(targets), mean_weight=1 / factor)
        return w

    def gradient_descent(
        self, X: Any, y: Any, w: Weights, learning_rate: float, steps: int, kind: str = "log_loss"
    ) -> Weights:
        """Subtract `learning_rate` times `gradient` from `w`, `steps` times, in place. Returns `w`.

        If a step would not be finite this raises, with `w` as the step before it left it.

        Examples
        --------
        >>> import fastlr
        >>> fastlr.gradient_descent([[1], [1]], [2, 4], [0.0], 0.25, steps=2, kind="squared_error")
        [2.25]
        """
        require_rate(learning_rate)
        if operator.index(steps) < 0:
            raise ValueError(f"steps is {steps}; it cannot be negative")
        matrix = as_matrix(X, self.name).checked()
        require_shape(matrix.shape)
        with updating(w, matrix.shape[1]) as table, np.errstate(over="ignore", invalid="ignore"):
            code, factor, targets = self._problem(y, matrix.shape[0], table, kind)
            for step in range(1, steps + 1):
                scores = matrix.times(table)
                self._take_slopes(code, targets, scores, learning_rate * factor)
                change = matrix.transposed_times(scores)
                if not math.isfinite(np.einsum("i,i", change.ravel(), change.ravel())):
                    raise Diverged.at(f"at step {step}", learning_rate)
                table -= change
        return w

    @staticmethod
    def one_hot(labels: Any, classes: Any = None) -> FloatArray:
        """A row for each label, with a 1 in its column among `classes` or the sorted labels.

        One label gives one vector. A count for `classes` stands for the labels 0, 1, 2 and so on.

        Examples
        --------
        >>> import fastlr
        >>> fastlr.one_hot([1, 3], classes=[1, 2, 3])
        array([[1., 0., 0.],
               [0., 0., 1.]])
        >>> fastlr.one_hot(2, classes=4)
        array([0., 0., 1., 0.])
        """
        if isinstance(labels, str | bytes) or np.ndim(labels) == 0:
            if classes is None:
                raise ValueError(f"the one label {labels!r} needs classes: their list or count")
            return Operations.one_hot([labels], classes)[0]
        given = as_labels(labels, len(labels))
        if classes is None:
            columns, codes = encode_labels(given)
        else:
            if isinstance(classes, Integral):
                classes = np.arange(int(classes))
            columns = as_labels(
                sorted(classes) if isinstance(classes, Set) else classes, len(classes)
            )
            if len(set(columns.tolist())) < len(columns):
                raise ValueError(f"classes is {columns.tolist()}, which names a class twice")
            codes = codes_among(given, columns)
        table = np.zeros((len(given), len(columns)))
        table[np.arange(len(given)), codes] = 1.0
        return table

    def _shortcut(self, X: Any, operand: Any, transposed: bool) -> FloatArray | None:
        if type(operand) is not np.ndarray:
            return None
        operand = operand if transposed else operand.T
        if (product := small_product(X, operand, transposed, self._backend)) is not None:
            return product
        return direct_product(X, operand, transposed, self.name)

    def _scores(self, X: Any, w: Any) -> tuple[Any, FloatArray]:
        """X, as a Matrix if one had to be made, and X w."""
        if (scores := self._shortcut(X, w, False)) is not None:
            return X, scores
        matrix = as_matrix(X, self.name)
        scores = matrix.times(as_table(w, matrix.shape[1]))
        if not np.isfinite(scores).all():
            require_finite(w, "w")
        return matrix, scores

    def _evaluate(self, X: Any, y: Any, w: Any, kind: str) -> tuple[Any, float, FloatArray]:
        """X as it was read, the mean loss, and its derivative by each score."""
        if type(w) is np.ndarray:
            code, factor = loss_of(kind, len(w) if w.ndim == 2 else None)
            if found := small_slopes(X, y, w, code, factor, self._backend):
                return X, *found
        if _is_one_row(X, y):
            scores = np.array([self.sparse_dot(X, w)])
            X, y = as_vector(X), [as_target(y, w)]
        else:
            X, scores = self._scores(X, w)
            require_shape(X.shape)
        code, factor, targets = self._problem(y, len(scores), scores, kind)
        loss = factor * self._take_slopes(code, targets, scores, factor)
        if not math.isfinite(loss) and not (loss > 0 and np.isfinite(scores).all()):
            raise ValueError("the scores overflow: X or w has values that are too large")
        return X, loss, scores

    def _problem(
        self, y: Any, rows: int, like: FloatArray, kind: str
    ) -> tuple[int, float, FloatArray]:
        """The kernels' loss, the factor on it, and the targets. `like` has a column a class."""
        classes = like.shape[1] if like.ndim == 2 else None
        code, factor = loss_of(kind, classes)
        return code, factor, as_targets(y, rows, code, classes, self._backend)

    def _take_slopes(
        self, code: int, targets: FloatArray, scores: FloatArray, scale: float
    ) -> float:
        """Replace the scores by `scale` times the mean loss's derivatives, and return that loss."""
        run, outputs, rows = self._backend(scaled_slopes), outputs_of(scores), len(scores)
        arguments = code, targets, scores, outputs, scale / rows, np.empty(rows)
        return sum(self._each_range(run, arguments, rows, outputs)) / rows

    def _each_range(
        self, run: Callable[..., Any], arguments: tuple[Any, ...], rows: int, outputs: int
    ) -> list[Any]:
        """Run a kernel that takes an exponential for each row and output, on threads if large."""
        if EXP_WORK * rows * outputs < THREAD_WORK:
            return [run(0, rows, *arguments)]
        blank = as_matrix(np.empty((rows, 0)), self.name)
        return blank.each_row_range(lambda first, last: run(first, last, *arguments), outputs)


def _is_one_row(X: Any, y: Any) -> bool:
    if (shape := getattr(X, "shape", None)) is not None:
        return len(shape) == 1 or (shape[:-1] == (1,) and np.ndim(y) == 0)
    if isinstance(X, list | tuple):
        return len(X) > 0 and np.ndim(X[0]) == 0 and not isinstance(X[0], Mapping | SparseVector)
    return isinstance(X, Mapping | SparseVector)


def _as_scores(z: Any) -> FloatArray:
    if is_sparse(z):
        raise TypeError("z is sparse; pass z.toarray()")
    return contiguous(as_numbers(z, "z").astype(np.float64, copy=False))


def _as_order(order: Any, rows: int) -> IntArray:
    places = np.arange(rows) if order is None else np.array(order)
    if places.ndim != 1 or (len(places) and places.dtype.kind not in "iu"):
        raise ValueError(f"order must list row numbers, but it is {places.dtype} {places.shape}")
    if (outside := (places < 0) | (places >= rows)).any():
        raise ValueError(f"order has the row {places[outside][0]}, out of range for {rows} rows")
    return places.astype(np.int64, copy=False)
