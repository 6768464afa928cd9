"""The log loss of a range of rows, its derivatives, and its convex conjugate.

A row's residual is its weight times (probabilities - one-hot label): the loss's gradient in the
row's scores. With two classes there is one score, and `signs` holds -1 or +1 for the label.
"""

from fastlr.kernels.dense import group_add, group_at, group_times
from fastlr.kernels.elementary import decay, log1p_unit
from fastlr.kernels.intrinsics import at, fabs, index, log, log1p
from fastlr.kernels.losses import softmax
from fastlr.kernels.rows import add_scaled, block_add, block_dot, prefetch_stream, row_add, row_dot
from fastlr.kernels.types import Csr, Ints, Reals, Values, Vector, entry

# Rows in a partial sum. Short sums keep the rounding error small, and their rows in the cache.
SUMMED_ROWS = 256


@entry
def binary_terms(
    first: int,
    last: int,
    scores: Reals,
    signed_weights: Reals,
    residuals: Vector,
    curvatures: Vector,
) -> float:
    """Returns the loss. `signed_weights` is each row's weight, negated for the negative class.

    One loop would be a chain too long for the processor to overlap rows, so there are three. The
    outputs hold what passes between them.
    """
    total = 0.0
    for part in range((last - first + SUMMED_ROWS - 1) // SUMMED_ROWS):
        start = first + part * SUMMED_ROWS
        stop = min(start + SUMMED_ROWS, last)
        for row in range(start, stop):
            curvatures[row] = decay(fabs(scores[row]))
        for row in range(start, stop):
            against = -scores[row] if signed_weights[row] > 0.0 else scores[row]
            nats = max(against, 0.0) + log1p_unit(curvatures[row])
            residuals[row] = fabs(signed_weights[row]) * nats
        total += _sum(residuals, start, stop)
        for row in range(start, stop):
            signed, small = signed_weights[row], curvatures[row]
            margin, likelier = scores[row] if signed > 0.0 else -scores[row], 1.0 / (1.0 + small)
            residuals[row] = -signed * (small if margin > 0.0 else 1.0) * likelier
            curvatures[row] = fabs(signed) * small * likelier * likelier
    return total


def _sum(terms: Reals, start: int, stop: int) -> float:
    even = odd = 0.0
    for k in range(start, stop - 1, 2):
        even += terms[k]
        odd += terms[k + 1]
    return even + odd + (terms[stop - 1] if (stop - start) & 1 else 0.0)


@entry
def softmax_terms(
    first: int,
    last: int,
    scores: Reals,
    classes: int,
    labels: Ints,
    weights: Reals,
    residuals: Vector,
    probabilities: Vector,
) -> float:
    total = recent = 0.0
    for row in range(first, last):
        if row % SUMMED_ROWS == 0:
            total, recent = total + recent, 0.0
        score, chance = at(scores, row * classes), at(probabilities, row * classes)
        label, weight, residual = labels[row], weights[row], at(residuals, row * classes)
        highest, others = softmax(score, classes, chance)
        recent += weight * ((highest - score[label]) + log1p(others))
        for c in range(classes):
            residual[c] = weight * chance[c]
        # 1 - p is found from the other classes when p is near 1.
        wrong = others / (1.0 + others) if score[label] == highest else 1.0 - chance[label]
        residual[label] = -weight * wrong
    return total + recent


@entry
def move_scores(
    first: int, last: int, scores: Reals, changes: Reals, step: float, moved: Vector
) -> None:
    for k in range(first, last):
        moved[k] = scores[k] + step * changes[k]


@entry
def along(
    first: int,
    last: int,
    changes: Reals,
    outputs: int,
    residuals: Reals,
    bends: Reals,
    weights: Reals,
) -> tuple[float, float]:
    """The loss's slope and curvature, as the scores move by `changes`."""
    slope = curvature = 0.0
    if outputs == 1:
        for row in range(first, last):
            slope += changes[row] * residuals[row]
            curvature += changes[row] * changes[row] * bends[row]
        return slope, curvature
    for row in range(first, last):
        pull = mean = square = 0.0
        for k in range(row * outputs, (row + 1) * outputs):
            pull += changes[k] * residuals[k]
            mean += changes[k] * bends[k]
            square += changes[k] * changes[k] * bends[k]
        slope += pull
        curvature += weights[row] * max(square - mean * mean, 0.0)
    return slope, curvature


@entry
def binary_hessian_times(
    X: Csr, first: int, last: int, curvatures: Reals, direction: Reals, total: Vector
) -> None:
    """total += [X 1]' diag(curvatures) [X 1] direction, in one pass."""
    intercept = 0.0
    for row in range(first, last):
        if curvatures[row] != 0.0:
            start, stop = X.starts[row], X.starts[row + 1]
            prefetch_stream(X, start, stop)
            change = row_dot(X.values, X.columns, start, stop, direction) + direction[X.width]
            row_add(X.values, X.columns, start, stop, total, curvatures[row] * change)
            intercept += curvatures[row] * change
    total[X.width] += intercept


def bend(probabilities: Reals, weight: float, classes: int, change: Vector) -> None:
    """Multiply a change in one row's scores by the row's Hessian, weight (diag(p) - p p')."""
    mean = 0.0
    for c in range(classes):
        mean += probabilities[c] * change[c]
    for c in range(classes):
        change[c] = weight * probabilities[c] * (change[c] - mean)


@entry
def bend_rows(
    rows: int, probabilities: Reals, weights: Reals, classes: int, changes: Vector
) -> None:
    for row in range(rows):
        bend(at(probabilities, row * classes), weights[row], classes, at(changes, row * classes))


@entry
def softmax_hessian_times(
    X: Csr,
    first: int,
    last: int,
    probabilities: Reals,
    weights: Reals,
    classes: int,
    direction: Reals,
    total: Vector,
    change: Vector,
) -> None:
    """The same for softmax. `change` is scratch for one row's scores."""
    for row in range(first, last):
        if weights[row] != 0.0:
            start, stop = X.starts[row], X.starts[row + 1]
            for c in range(classes):
                change[c] = direction[X.width * classes + c]
            block_dot(X.values, X.columns, start, stop, direction, classes, change)
            bend(at(probabilities, row * classes), weights[row], classes, change)
            block_add(X.values, X.columns, start, stop, total, classes, change)
            for c in range(classes):
                total[X.width * classes + c] += change[c]


@entry
def dense_hessian_times(
    block: Values,
    rows: int,
    width: int,
    bends: Reals,
    weights: Reals,
    outputs: int,
    direction: Reals,
    total: Vector,
    changes: Vector,
) -> None:
    """The same for dense rows. `changes` is scratch for four rows' scores.

    `direction` and `total` are (outputs, width), followed by the intercepts.
    """
    row, intercepts = index(0), outputs * width
    while row < rows:
        size, stride = group_at(row, rows, width)
        group_times(block, row * width, stride, width, direction, outputs, changes)
        for r in range(size):
            change = at(changes, r * outputs)
            if outputs == 1:
                change[0] = bends[row + r] * (change[0] + direction[intercepts])
                total[intercepts] += change[0]
            else:
                add_scaled(change, 1.0, at(direction, intercepts), outputs)
                bend(at(bends, (row + r) * outputs), weights[row + r], outputs, change)
                add_scaled(at(total, intercepts), 1.0, change, outputs)
        group_add(block, row * width, stride, width, changes, outputs, False, total)
        row += size


@entry
def entropy(
    first: int, last: int, residuals: Reals, outputs: int, labels: Ints, weights: Reals
) -> float:
    """The weighted entropy of the probabilities that these residuals stand for."""
    total = recent = 0.0
    for row in range(first, last):
        if row % SUMMED_ROWS == 0:
            total, recent = total + recent, 0.0
        if weights[row] > 0.0:
            wrong = nats = 0.0
            for c in range(outputs):
                chance = fabs(residuals[row * outputs + c]) / weights[row]
                if chance > 0.0 and (outputs == 1 or c != labels[row]):
                    wrong += chance
                    nats -= chance * log(chance)
            if wrong < 1.0:
                nats -= (1.0 - wrong) * log1p(-wrong)
            recent += weights[row] * nats
    return total + recent


@entry
def thin(rows: int, scales: Reals, stride: float, kept: Vector) -> None:
    """Keep scales of `stride` or more. Of the others keep one for each `stride` of their sum."""
    credit = 0.5 * stride
    for row in range(rows):
        small: bool = scales[row] < stride
        credit += scales[row] if small else 0.0
        taken = stride if credit >= stride else 0.0
        credit -= taken
        kept[row] = taken if small else scales[row]
