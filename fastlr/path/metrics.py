"""The common scores of held-out rows, under scikit-learn's names. Higher is better.

A path has hundreds of models, and scikit-learn's checks of each would take longer than its fit.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from fastlr.data.inputs import is_sparse
from fastlr.data.matrix import FloatArray, IntArray
from fastlr.data.targets import as_labels, as_reals, as_shares, codes_among
from fastlr.model import Model

# As in scikit-learn, no probability counts as less than the rounding of 1.
LARGEST_LOG_LOSS = float(-np.log(np.finfo(np.float64).eps))


@dataclass(frozen=True, eq=False)
class Truth:
    """What some rows' scores, as (rows, outputs), are set against.

    `y` has a row of targets, of 0/1 labels or of the classes' shares; or it holds class numbers.
    """

    y: Any
    weights: FloatArray
    link: str | None
    # The classes, if they are numbers.
    classes: Any = None

    @classmethod
    def of(cls, y: Any, weights: FloatArray, model: Model, shares: bool = False) -> Self:
        rows = len(weights)
        if model.link != "logit":
            y = as_reals(y.toarray() if is_sparse(y) else y, "y", rows).reshape(rows, -1)
        elif shares:
            y = as_shares(y, rows)
        else:
            assert model.classes_ is not None
            y = codes_among(as_labels(y, rows), model.classes_)
        is_numeric = model.link == "logit" and np.asarray(model.classes_).dtype.kind in "iuf"
        return cls(y, weights, model.link, model.classes_ if is_numeric else None)

    def take(self, rows: IntArray) -> Self:
        return type(self)(self.y[rows], self.weights[rows], self.link, self.classes)

    def mean(self, values: FloatArray) -> float:
        """Over the rows, and over any outputs."""
        return float(np.mean(self.weights @ values) / self.weights.sum())

    def expected(self, values: FloatArray) -> float:
        """The mean of each row's value for its own class."""
        if self.y.ndim == 1:
            return self.mean(values[np.arange(len(values)), self.y])
        return self.mean(np.einsum("ik,ik->i", self.y, values))


def neg_loss(truth: Truth, scores: FloatArray) -> float:
    """Minus the family's own loss: the log loss, or the squared error."""
    if truth.link is None:
        return -truth.mean(np.square(truth.y - scores))
    if truth.link == "logit" and scores.shape[1] > 1:
        return truth.expected(np.maximum(special.log_softmax(scores, axis=1), -LARGEST_LOG_LOSS))
    y = truth.y if truth.link == "multilabel" else truth.y.reshape(len(scores), -1)[:, -1:]
    scores = np.clip(scores, -LARGEST_LOG_LOSS, LARGEST_LOG_LOSS)
    return -truth.mean(np.log1p(np.exp(-np.abs(scores))) + np.maximum(scores, 0) - y * scores)


def accuracy(truth: Truth, scores: FloatArray) -> float:
    if truth.link == "multilabel":
        return truth.mean(((scores > 0) == truth.y).all(axis=1))
    best = scores.argmax(axis=1) if scores.shape[1] > 1 else (scores[:, 0] > 0).astype(np.int64)
    return truth.mean(best == truth.y if truth.y.ndim == 1 else truth.y[np.arange(len(best)), best])


def neg_brier_score(truth: Truth, scores: FloatArray) -> float:
    if truth.link == "logit" and scores.shape[1] > 1:
        p = special.softmax(scores, axis=1)
        return truth.expected(2 * p) - 1 - truth.mean(np.square(p).sum(axis=1))
    y = truth.y if truth.link == "multilabel" else truth.y.reshape(len(scores), -1)[:, -1:]
    p = special.expit(scores)
    return -truth.mean(y * np.square(1 - p) + (1 - y) * np.square(p))


def r2(truth: Truth, scores: FloatArray) -> float:
    if len(scores) < 2:
        return np.nan
    errors = truth.weights @ np.square(truth.y - scores)
    spreads = truth.weights @ np.square(truth.y - np.average(truth.y, 0, truth.weights))
    return 1 - float(np.divide(errors, spreads, out=1.0 * (errors > 0), where=spreads > 0).mean())


Metric = Callable[[Truth, FloatArray], float]
CLASSIFIERS: dict[str, Metric] = {
    "neg_log_loss": neg_loss,
    "accuracy": accuracy,
    "neg_brier_score": neg_brier_score,
}
REGRESSORS: dict[str, Metric] = {"neg_mean_squared_error": neg_loss, "r2": r2}
