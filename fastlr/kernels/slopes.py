"""Each loss's derivative by the scores: all that a gradient step needs to know about it."""

from fastlr.kernels.intrinsics import at, log1p, whole
from fastlr.kernels.losses import sigmoid, softmax, softplus
from fastlr.kernels.types import Reals, Vector, entry

LOG_LOSS = 0
# Half of (score - target)^2.
SQUARED_ERROR = 1
# (sigmoid(score) - target)^2, with no half.
SIGMOID_SQUARED = 2


def row_slopes(
    kind: int, target: float, scores: Vector, outputs: int
) -> tuple[float, float, float]:
    """Replace one row's scores by the loss's derivatives.

    With several outputs `target` is the number of the right one; with one it is 0 or 1, or any
    number for squared error. Returns the loss, a measure of its curvature that does not depend on
    the target, and the square of the largest derivative.
    """
    if outputs > 1:
        if kind == LOG_LOSS:
            return softmax_slopes(whole(target), scores, outputs)
        squares = largest = 0.0
        for c in range(outputs):
            scores[c] -= 1.0 if c == target else -1.0
            squares += scores[c] * scores[c]
            largest = max(largest, scores[c] * scores[c])
        return 0.5 * squares, 1.0, largest
    if kind == SQUARED_ERROR:
        scores[0] -= target
        return 0.5 * scores[0] * scores[0], 1.0, scores[0] * scores[0]
    sign = 1.0 - 2.0 * target
    against = sign * scores[0]
    miss = sigmoid(against)
    spread = miss * (1.0 - miss)
    if kind == LOG_LOSS:
        scores[0] = sign * miss
        return softplus(against), spread, miss * miss
    scores[0] = 2.0 * sign * miss * spread
    return miss * miss, 2.0 * spread * spread, scores[0] * scores[0]


def softmax_slopes(label: int, scores: Vector, classes: int) -> tuple[float, float, float]:
    own = scores[label]
    highest, others = softmax(scores, classes, scores)
    agreement = 0.0
    for c in range(classes):
        agreement += scores[c] * scores[c]
    scores[label] -= 1.0
    return (highest - own) + log1p(others), 0.5 * (1.0 - agreement), scores[label] * scores[label]


@entry
def slopes(
    first: int, last: int, kind: int, targets: Reals, scores: Vector, outputs: int, losses: Vector
) -> None:
    if kind == LOG_LOSS and outputs == 1:  # With these known, the loop uses SIMD.
        for row in range(first, last):
            losses[row] = row_slopes(LOG_LOSS, targets[row], at(scores, row), 1)[0]
    else:
        for row in range(first, last):
            losses[row] = row_slopes(kind, targets[row], at(scores, row * outputs), outputs)[0]
