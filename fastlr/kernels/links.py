"""From scores to probabilities, a range of rows at a time."""

from fastlr.kernels.elementary import decay
from fastlr.kernels.intrinsics import at, fabs, log1p
from fastlr.kernels.losses import sigmoid, softmax, softplus
from fastlr.kernels.types import Reals, Vector, entry


def row_probabilities(scores: Reals, outputs: int, result: Vector) -> None:
    """One row's class probabilities. One score stands for two classes."""
    if outputs == 1:
        score = scores[0]
        small = decay(fabs(score))
        likelier = 1.0 / (1.0 + small)
        result[0] = small * likelier if score >= 0.0 else likelier
        result[1] = likelier if score >= 0.0 else small * likelier
    else:
        softmax(scores, outputs, result)


@entry
def sigmoids(first: int, last: int, scores: Reals, result: Vector) -> None:
    for k in range(first, last):
        result[k] = sigmoid(scores[k])


@entry
def one_sigmoid(score: float) -> float:
    return sigmoid(score)


@entry
def softmaxes(first: int, last: int, scores: Reals, classes: int, result: Vector) -> None:
    for row in range(first, last):
        softmax(at(scores, row * classes), classes, at(result, row * classes))


@entry
def probabilities(first: int, last: int, scores: Reals, outputs: int, result: Vector) -> None:
    if outputs == 1:  # A loop of its own, so that it uses SIMD.
        for row in range(first, last):
            row_probabilities(at(scores, row), 1, at(result, 2 * row))
    else:
        softmaxes(first, last, scores, outputs, result)


@entry
def log_probabilities(first: int, last: int, scores: Reals, outputs: int, result: Vector) -> None:
    if outputs == 1:
        for row in range(first, last):
            score = scores[row]
            result[2 * row], result[2 * row + 1] = -softplus(score), -softplus(-score)
    else:
        for row in range(first, last):
            source, target = at(scores, row * outputs), at(result, row * outputs)
            highest, others = softmax(source, outputs, target)
            for c in range(outputs):
                target[c] = (source[c] - highest) - log1p(others)
