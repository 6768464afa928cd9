"""Each built-in family's loss on a range of rows, and its derivatives in their scores.

Each kernel returns the weighted loss, and writes `residuals`: weight x (mean - target).
"""

from fastlr.kernels.elementary import decay, log1p_unit
from fastlr.kernels.intrinsics import at, fabs, index, log1p
from fastlr.kernels.losses import softmax
from fastlr.kernels.types import Ints, Reals, Vector, entry

# Rows in a partial sum. Short sums keep the rounding error small, and their rows in the cache.
SUMMED_ROWS = 256


@entry
def binomial_terms(
    first: int,
    last: int,
    scores: Reals,
    shares: Reals,
    weights: Reals,
    residuals: Vector,
    curvatures: Vector,
) -> float:
    """One loop would be a chain too long for the processor to overlap rows, so there are three.

    The outputs hold what passes between them.
    """
    total = 0.0
    for part in range((last - first + SUMMED_ROWS - 1) // SUMMED_ROWS):
        start = first + part * SUMMED_ROWS
        stop = min(start + SUMMED_ROWS, last)
        for row in range(start, stop):
            curvatures[row] = decay(fabs(scores[row]))
        for row in range(start, stop):
            # The share of the class that the score is against.
            against = 1.0 - shares[row] if scores[row] > 0.0 else shares[row]
            nats = against * fabs(scores[row]) + log1p_unit(curvatures[row])
            residuals[row] = weights[row] * nats
        total += _sum(residuals, start, stop)
        for row in range(start, stop):
            likelier = 1.0 / (1.0 + curvatures[row])
            rarer, share = curvatures[row] * likelier, shares[row]
            miss = (1.0 - share) - rarer if scores[row] > 0.0 else rarer - share
            residuals[row] = weights[row] * miss
            curvatures[row] = weights[row] * rarer * likelier
    return total


def _sum(terms: Reals, start: int, stop: int) -> float:
    even = odd = 0.0
    for k in range(start, stop - 1, 2):
        even += terms[k]
        odd += terms[k + 1]
    return even + odd + (terms[stop - 1] if (stop - start) & 1 else 0.0)


@entry
def multinomial_terms(
    first: int,
    last: int,
    scores: Reals,
    soft: bool,
    labels: Ints,
    shares: Reals,
    weights: Reals,
    classes: int,
    residuals: Vector,
    probabilities: Vector,
) -> float:
    """The targets are `shares` if `soft`, else `labels`."""
    total = recent = 0.0
    for row in range(first, last):
        if row % SUMMED_ROWS == 0:
            total, recent = total + recent, 0.0
        score, mean = at(scores, row * classes), at(probabilities, row * classes)
        weight, residual = weights[row], at(residuals, row * classes)
        highest, others = softmax(score, classes, mean)
        if soft:
            shortfall = _share_residuals(
                score, highest, mean, at(shares, row * classes), weight, classes, residual
            )
        else:
            label = labels[row]
            shortfall = highest - score[label]
            for c in range(classes):
                residual[c] = weight * mean[c]
            # 1 - p is found from the other classes when p is near 1.
            miss = others / (1.0 + others) if shortfall == 0.0 else 1.0 - mean[label]
            residual[label] = -weight * miss
        recent += weight * (shortfall + log1p(others))
    return total + recent


def _share_residuals(
    scores: Reals,
    highest: float,
    probabilities: Reals,
    shares: Reals,
    weight: float,
    classes: int,
    residuals: Vector,
) -> float:
    """Returns the shares' mean distance below the highest score."""
    shortfall = rest = 0.0
    best = index(0)
    for c in range(classes):
        best = c if scores[c] == highest else best
        shortfall += shares[c] * (highest - scores[c])
        residuals[c] = weight * (probabilities[c] - shares[c])
    residuals[best] = 0.0
    for c in range(classes):
        rest += residuals[c]
    residuals[best] = -rest
    return shortfall


@entry
def gaussian_terms(
    first: int,
    last: int,
    scores: Reals,
    targets: Reals,
    weights: Reals,
    outputs: int,
    residuals: Vector,
    curvatures: Vector,
) -> float:
    total = recent = 0.0
    for row in range(first, last):
        if row % SUMMED_ROWS == 0:
            total, recent = total + recent, 0.0
        for k in range(row * outputs, (row + 1) * outputs):
            miss = scores[k] - targets[k]
            residuals[k], curvatures[k] = weights[row] * miss, weights[row]
            recent += weights[row] * miss * miss
    return 0.5 * (total + recent)
