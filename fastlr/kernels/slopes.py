"""Each loss's derivatives by the scores: all that a gradient step needs to know about it."""

from fastlr.kernels.elementary import decay, log1p_unit
from fastlr.kernels.intrinsics import at, copysign, fabs, log1p, sqrt, whole
from fastlr.kernels.losses import sigmoid, softmax
from fastlr.kernels.types import Reals, Vector, entry

LOG_LOSS = 0
# Half of (score - target)^2.
SQUARED_ERROR = 1
# (sigmoid(score) - target)^2, with no half.
SIGMOID_SQUARED = 2
# These four are scikit-learn's.
HINGE = 3
SQUARED_HINGE = 4
MODIFIED_HUBER = 5
HUBER = 6

# How far past the margin of no loss an implicit step may go. Less leaves the model underconfident.
LOG_LOSS_OVERSHOOT = 3.0
HINGE_OVERSHOOT = 1.0
# Keeps 0 / 0 out of a row that is fitted exactly, or a feature that has not been seen.
TINY = 1e-300


def logistic_terms(share: float, score: float) -> tuple[float, float, float]:
    """`output_terms` for log loss, where a row may belong to the class in part."""
    # From the side of the likelier class, so that the tails keep their precision with no branch.
    size, side = fabs(score), copysign(1.0, score)
    small = decay(size)
    unlikely, against = small / (1.0 + small), 0.5 + side * (0.5 - share)
    loss, slope = log1p_unit(small) + against * size, side * (against - unlikely)
    rough = small + against * size  # Near the loss, and known sooner.
    secant = slope * slope / (rough + LOG_LOSS_OVERSHOOT * fabs(slope) + TINY)
    return loss, slope, secant + 4.0 * share * (1.0 - share) * unlikely * (1.0 - unlikely)


def other_terms(
    kind: int, epsilon: float, target: float, score: float
) -> tuple[float, float, float]:
    residual = score - target
    if kind == SQUARED_ERROR or (kind == HUBER and fabs(residual) <= epsilon):
        return 0.5 * residual * residual, residual, 1.0
    if kind == HUBER:
        size = fabs(residual)
        return epsilon * (size - 0.5 * epsilon), copysign(epsilon, residual), epsilon / size
    sign = 2.0 * target - 1.0
    if kind == SIGMOID_SQUARED:
        miss = sigmoid(-sign * score)
        spread = miss * (1.0 - miss)
        return miss * miss, -2.0 * sign * miss * spread, 2.0 * spread * spread
    shortfall = 1.0 - sign * score
    if shortfall < 0.0:
        return 0.0, 0.0, 0.0
    if kind == HINGE:
        return shortfall, -sign, 1.0 / (shortfall + HINGE_OVERSHOOT)
    if kind == MODIFIED_HUBER and shortfall > 2.0:
        return 4.0 * (shortfall - 1.0), -4.0 * sign, 4.0 / shortfall
    return shortfall * shortfall, -2.0 * sign * shortfall, 2.0


def output_terms(
    kind: int, epsilon: float, target: float, score: float
) -> tuple[float, float, float]:
    """One output's loss, its slope, and the curvature of a parabola that stands for the loss.

    For classes the target is 1, or else 0; -1 under squared error; and any share under log loss.
    Where the loss is nearly straight, the parabola has its lowest point near where the loss ends.
    """
    if kind == LOG_LOSS:
        return logistic_terms(target, score)
    return other_terms(kind, epsilon, target, score)


def softmax_terms(shares: Reals, scores: Vector, classes: int) -> tuple[float, float]:
    """Replace the scores by their slopes. Returns the loss and a curvature, as for one output."""
    own = doubt = squares = agreement = 0.0
    for c in range(classes):
        own += shares[c] * scores[c]
        doubt += shares[c] * (1.0 - shares[c])
    highest, others = softmax(scores, classes, scores)
    for c in range(classes):
        agreement += scores[c] * scores[c]
        scores[c] -= shares[c]
        squares += scores[c] * scores[c]
    loss = max(highest - own, 0.0) + log1p(others) + 0.0 * own
    secant = squares / (loss + LOG_LOSS_OVERSHOOT * sqrt(squares) + TINY)
    return loss, secant + doubt * max(1.0 - agreement, 0.0)


def row_slopes(
    kind: int, target: float, scores: Vector, outputs: int
) -> tuple[float, float, float]:
    """Replace one row's scores by their slopes. Several are softmax, and `target` is a label.

    Returns the loss, a curvature, and the square of the largest slope.
    """
    if outputs == 1:
        loss, scores[0], curvature = output_terms(kind, 0.0, target, scores[0])
        return loss, curvature, scores[0] * scores[0]
    label = whole(target)
    own = scores[label]
    highest, others = softmax(scores, outputs, scores)
    scores[label] -= 1.0
    return (highest - own) + log1p(others), 0.0, scores[label] * scores[label]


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
