"""One row's loss, in forms that keep their precision in the tails."""

from fastlr.kernels.elementary import decay, log1p_unit
from fastlr.kernels.intrinsics import fabs
from fastlr.kernels.types import Reals, Vector


def sigmoid(score: float) -> float:
    small = decay(fabs(score))
    return (1.0 if score >= 0.0 else small) / (1.0 + small)


def softplus(score: float) -> float:
    """log(1 + exp(score)): the log loss of a row whose margin is -score."""
    return max(score, 0.0) + log1p_unit(decay(fabs(score)))


def softmax(scores: Reals, classes: int, probabilities: Vector) -> tuple[float, float]:
    """Write the probabilities, which may replace the scores.

    Returns the highest score, and the sum of exp(score - highest) over the other classes. The
    log of the normaliser is highest + log1p(others).
    """
    highest = scores[0]
    for c in range(1, classes):
        highest = max(highest, scores[c])
    for c in range(classes):
        probabilities[c] = decay(highest - scores[c])
    # The ones are counted apart, so that they cannot round the small terms away.
    others, ones = 0.0, -1.0
    for c in range(classes):
        one = 1.0 if probabilities[c] == 1.0 else 0.0
        ones += one
        others += probabilities[c] - one
    others += ones
    share = 1.0 / (1.0 + others)
    for c in range(classes):
        probabilities[c] *= share
    return highest, others
