"""The textbook versions, on dicts and lists: slow, plain, and independent of the kernels.

A row `x` is an `{index: value}` dict and `X` is a list of them. `w` is a list of weights, or for
softmax a list of such lists, one for each class. Nothing is checked.

>>> w = [-2.0, 2.0, 1.0]
>>> round(sgd_step({0: 1, 1: 1, 2: -1}, 1, w, 1.0), 4), [round(weight, 4) for weight in w]
(0.2689, [-1.2689, 2.7311, 0.2689])
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

Row: TypeAlias = Mapping[int, float]
Weights: TypeAlias = list[Any]


def dot(a: Iterable[float], b: Iterable[float]) -> float:
    product = 0.0
    for left, right in zip(a, b, strict=True):
        product += left * right
    return product


def sparse_dot(x: Row, w: Sequence[float]) -> float:
    product = 0.0
    for i, value in x.items():
        product += w[i] * value
    return product


def sparse_add(x: Row, w: list[float], scale: float = 1.0) -> list[float]:
    for i, value in x.items():
        w[i] += scale * value
    return w


def sparse_sub(x: Row, w: list[float], scale: float = 1.0) -> list[float]:
    return sparse_add(x, w, -scale)


def matvec(X: Sequence[Row], w: Sequence[float]) -> list[float]:
    return [sparse_dot(x, w) for x in X]


def rmatvec(X: Sequence[Row], r: Sequence[float], width: int) -> list[float]:
    total = [0.0] * width
    for x, scale in zip(X, r, strict=True):
        sparse_add(x, total, scale)
    return total


def one_hot(labels: Sequence[Any], classes: Sequence[Any] | None = None) -> list[list[float]]:
    columns = sorted(set(labels)) if classes is None else classes
    return [[float(label == column) for column in columns] for label in labels]


def sigmoid(score: float) -> float:
    return 1 / (1 + math.exp(-score)) if score >= 0 else math.exp(score) / (1 + math.exp(score))


def softmax(scores: Sequence[float]) -> list[float]:
    log_total = _log_sum_exp(scores)
    return [math.exp(score - log_total) for score in scores]


def loss(X: Sequence[Row], y: Sequence[float], w: Weights, kind: str = "log_loss") -> float:
    """The mean over rows."""
    return sum(_evaluate(x, label, w, kind)[1] for x, label in zip(X, y, strict=True)) / len(X)


def gradient(X: Sequence[Row], y: Sequence[float], w: Weights, kind: str = "log_loss") -> Weights:
    """The gradient of `loss`, in the shape of `w`."""
    total = [[0.0] * len(line) for line in _lines(w)]
    for x, label in zip(X, y, strict=True):
        for line, slope in zip(total, _evaluate(x, label, w, kind)[2], strict=True):
            sparse_add(x, line, slope / len(X))
    return total if _is_softmax(w) else total[0]


def sgd_step(x: Row, y: float, w: Weights, learning_rate: float, kind: str = "log_loss") -> Any:
    """One update in place. Returns the prediction made before it."""
    prediction, _, slopes = _evaluate(x, y, w, kind)
    for line, slope in zip(_lines(w), slopes, strict=True):
        sparse_sub(x, line, learning_rate * slope)
    return prediction


def sgd_epoch(
    X: Sequence[Row],
    y: Sequence[float],
    w: Weights,
    learning_rate: float,
    kind: str = "log_loss",
    order: Iterable[int] | None = None,
) -> Weights:
    for row in range(len(X)) if order is None else order:
        sgd_step(X[row], y[row], w, learning_rate, kind)
    return w


def gradient_descent(
    X: Sequence[Row],
    y: Sequence[float],
    w: Weights,
    learning_rate: float,
    steps: int,
    kind: str = "log_loss",
) -> Weights:
    for _ in range(steps):
        for line, slopes in zip(_lines(w), _lines(gradient(X, y, w, kind)), strict=True):
            sparse_sub(dict(enumerate(slopes)), line, learning_rate)
    return w


def _is_softmax(w: Weights) -> bool:
    return hasattr(w[0], "__len__")


def _lines(w: Weights) -> Weights:
    return w if _is_softmax(w) else [w]


def _log_sum_exp(scores: Sequence[float]) -> float:
    highest = max(scores)
    return highest + math.log(sum(math.exp(score - highest) for score in scores))


def _evaluate(x: Row, y: float, w: Weights, kind: str) -> tuple[Any, float, list[float]]:
    """One row's prediction, its loss, and the loss's derivative by each score."""
    if _is_softmax(w):
        scores = [sparse_dot(x, line) for line in w]
        probabilities = softmax(scores)
        slopes = [p - (c == y) for c, p in enumerate(probabilities)]
        return probabilities, _log_sum_exp(scores) - scores[int(y)], slopes
    score = sparse_dot(x, w)
    if kind == "squared_error":
        return score, (y - score) ** 2, [2 * (score - y)]
    p, label = sigmoid(score), float(y > 0)
    if kind == "sigmoid_squared":
        return p, (label - p) ** 2, [2 * (p - label) * p * (1 - p)]
    if kind == "log_loss":
        return p, _log_sum_exp([0.0, score]) - label * score, [p - label]
    raise ValueError(f"there is no loss of the kind {kind!r}")
