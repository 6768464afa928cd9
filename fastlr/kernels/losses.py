"""One row's loss, in forms that keep their precision in the tails."""

from fastlr.kernels.intrinsics import exp, fabs, log1p
from fastlr.kernels.types import Reals, Vector


def sigmoid(score: float) -> float:
    small = exp(-fabs(score))
    return (1.0 if score >= 0.0 else small) / (1.0 + small)


def softplus(score: float) -> float:
    """log(1 + exp(score)): the log loss of a row whose margin is -score."""
    return max(score, 0.0) + log1p(exp(-fabs(score)))


def softmax(scores: Reals, classes: int, probabilities: Vector) -> tuple[float, float]:
    """Write the probabilities, which may replace the scores.

    Returns the highest score, and the sum of exp(score - highest) over the other classes. The
    log of the normaliser is highest + log1p(others).
    """
    best = 0
    for c in range(1, classes):
        if scores[c] > scores[best]:
            best = c
    highest = scores[best]
    others = 0.0
    for c in range(classes):
        probabilities[c] = exp(scores[c] - highest)
        others += 0.0 if c == best else probabilities[c]
    share = 1.0 / (1.0 + others)
    for c in range(classes):
        probabilities[c] *= share
    return highest, others
