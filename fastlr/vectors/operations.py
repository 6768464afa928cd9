"""The public functions of one backend."""

import math
import operator
from collections.abc import Set
from typing import Any, TypeVar

import numpy as np

from fastlr._row_calls import RowCalls
from fastlr._small_products import small_product
from fastlr.backends import Backend
from fastlr.data.inputs import as_matrix, require_data
from fastlr.data.matrix import FloatArray, IntArray, Matrix, outputs_of
from fastlr.data.products import direct_product
from fastlr.data.targets import as_labels, as_reals, codes_among, encode_labels
from fastlr.data.weights import (
    as_table,
    as_targets,
    loss_of,
    require_finite,
    require_rate,
    updating,
)
from fastlr.kernels.sgd_state import Rule
from fastlr.solvers.sgd import Descent, Diverged, take_slopes

Weights = TypeVar("Weights")


class Operations:
    """`X` is a SciPy sparse or dense matrix. `w` is an array or a list, with no separate bias."""

    def __init__(self, backend: Backend) -> None:
        self.name = backend.name
        calls = RowCalls(None if backend.name == "cython" else backend)
        self.dot, self.sparse_dot, self.sgd_step = calls.dot, calls.sparse_dot, calls.sgd_step
        self.sparse_add, self.sparse_sub = calls.sparse_add, calls.sparse_sub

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
        if (product := self._shortcut(X, w, False)) is not None:
            return product
        matrix = as_matrix(X, self.name)
        return _scores(matrix, as_table(w, matrix.shape[1]))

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

    def _shortcut(self, X: Any, vector: Any, transposed: bool) -> FloatArray | None:
        if self.name == "cython" and (product := small_product(X, vector, transposed)) is not None:
            return product
        if not transposed and type(vector) is np.ndarray:
            vector = vector.T
        return direct_product(X, vector, transposed, self.name)

    def loss(self, X: Any, y: Any, w: Any, kind: str = "log_loss") -> float:
        """The mean loss over the rows.

        Parameters
        ----------
        X : sparse matrix or array-like of shape (N, M)
        y : array-like of shape (N,)
            Labels 0 and 1, or -1 and 1; row numbers of `w` for softmax; any numbers for squared
            error.
        w : array-like of shape (M,), or (K, M) for softmax
        kind : {"log_loss", "squared_error", "sigmoid_squared"}
            The last two are (y - f)^2, where f is the score or its sigmoid.

        Examples
        --------
        >>> import fastlr
        >>> round(fastlr.loss([[1, 2, 1], [1, 1, -1], [1, -2, 1]], [1, 1, 0], [-2, 2, 1]), 7)
        0.4561881
        """
        matrix = as_matrix(X, self.name)
        table = as_table(w, matrix.shape[1])
        code, factor, targets = _problem(matrix, y, table, kind)
        return factor * float(take_slopes(matrix, code, _scores(matrix, table), targets).mean())

    def gradient(self, X: Any, y: Any, w: Any, kind: str = "log_loss") -> FloatArray:
        """The gradient of `loss`, in the shape of `w`.

        Examples
        --------
        >>> import fastlr
        >>> fastlr.gradient([[1, 2]], [1], [0, 0])
        array([-0.5, -1. ])
        """
        matrix = as_matrix(X, self.name)
        table = as_table(w, matrix.shape[1])
        return _gradient(matrix, table, *_problem(matrix, y, table, kind)).T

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
        rows = _as_order(order, matrix.shape[0])
        with updating(w, matrix.shape[1]) as table:
            code, factor, targets = _problem(matrix, y, table, kind)
            rule = Rule(code, rate=learning_rate)
            descent = Descent(rule, len(table), outputs_of(table), table)
            descent.run(matrix, rows, targets, mean_weight=1 / factor)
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
        with updating(w, matrix.shape[1]) as table, np.errstate(over="ignore", invalid="ignore"):
            problem = _problem(matrix, y, table, kind)
            for step in range(1, steps + 1):
                change = _gradient(matrix, table, *problem, learning_rate)
                if not math.isfinite(np.einsum("i,i", change.ravel(), change.ravel())):
                    raise Diverged.at(f"at step {step}", learning_rate)
                table -= change
        return w

    @staticmethod
    def one_hot(labels: Any, classes: Any = None) -> FloatArray:
        """A row for each label, with a 1 in its column among `classes` or the sorted labels.

        Examples
        --------
        >>> import fastlr
        >>> fastlr.one_hot([1, 3], classes=[1, 2, 3])
        array([[1., 0., 0.],
               [0., 0., 1.]])
        """
        given = as_labels(labels, len(labels))
        if classes is None:
            columns, codes = encode_labels(given)
        else:
            columns = as_labels(
                sorted(classes) if isinstance(classes, Set) else classes, len(classes)
            )
            if len(set(columns.tolist())) < len(columns):
                raise ValueError(f"classes is {columns.tolist()}, which names a class twice")
            codes = codes_among(given, columns)
        table = np.zeros((len(given), len(columns)))
        table[np.arange(len(given)), codes] = 1.0
        return table


def _problem(X: Matrix, y: Any, table: FloatArray, kind: str) -> tuple[int, float, FloatArray]:
    """The kernels' loss, the factor on it, and the targets."""
    require_data(X)
    classes = table.shape[1] if table.ndim == 2 else None
    code, factor = loss_of(kind, classes)
    return code, factor, as_targets(y, X.shape[0], code, classes)


def _scores(X: Matrix, table: FloatArray) -> FloatArray:
    scores = X.times(table)
    if not np.isfinite(scores).all():
        require_finite(table.T, "w")
    return scores


def _gradient(
    X: Matrix, table: FloatArray, code: int, factor: float, targets: FloatArray, scale: float = 1.0
) -> FloatArray:
    slopes = _scores(X, table)
    take_slopes(X, code, slopes, targets)
    slopes *= scale * factor / len(targets)
    return X.transposed_times(slopes)


def _as_order(order: Any, rows: int) -> IntArray:
    places = np.arange(rows) if order is None else np.array(order)
    if places.ndim != 1 or (len(places) and places.dtype.kind not in "iu"):
        raise ValueError(f"order must list row numbers, but it is {places.dtype} {places.shape}")
    if (outside := (places < 0) | (places >= rows)).any():
        raise ValueError(f"order has the row {places[outside][0]}, out of range for {rows} rows")
    return places.astype(np.int64, copy=False)
