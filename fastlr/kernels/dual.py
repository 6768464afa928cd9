"""Dual coordinate ascent for log loss. fastlr/solvers/dual.py gives the method.

`table` has a line for each feature and a last one for the intercept: the weight of each output,
then the reach, which is how far a unit change in a residual moves those weights.

A pass visits X's rows `order`, whose numbers in the other arrays are `rows`. It leaves each row's
`scores` as they were before its step, and its `gains`: an estimate of its part in the duality gap.
"""

from fastlr.kernels.intrinsics import at, fabs, four_dots, index, log, log1p, prefetch, value_at
from fastlr.kernels.losses import sigmoid, softmax
from fastlr.kernels.rows import (
    PREFETCHED_ENTRIES,
    ROWS_AHEAD,
    add_scaled,
    prefetch_entries,
    prefetch_rows,
    prefetch_weights,
)
from fastlr.kernels.types import Csr, Ints, Reals, Values, Vector, entry

# A row's line in `duals` holds its weight, its label, its dual probabilities and then their
# logarithms. Two classes need one of each: the wrong class's probability, and its logit.
WEIGHT = 0
LABEL = 1
CHANCES = 2
# A row's Newton iteration ends when its error, or its step, in the logits is below this.
SETTLED = 0.3
NEWTON_STEPS = 50
# Each step takes a row to be this share as stiff as it is, and so overshoots a little.
OVERRELAXATION = 0.8


@entry
def binary_pass(
    X: Csr,
    order: Ints,
    rows: Ints,
    count: int,
    duals: Vector,
    table: Vector,
    scores: Vector,
    gains: Vector,
) -> None:
    intercept, intercept_reach = table[2 * X.width], table[2 * X.width + 1]
    for position in range(count):
        prefetch(X.starts, order[min(position + 2 * ROWS_AHEAD, count - 1)])
        prefetch_weights(X, order, position, count, table, 2)
        row, soon = rows[position], rows[min(position + ROWS_AHEAD, count - 1)]
        prefetch(duals, 4 * soon)
        prefetch(scores, soon)
        prefetch(gains, soon)
        start, stop = X.starts[order[position]], X.starts[order[position] + 1]
        score, reach = _score_and_reach(X, start, stop, table)
        scores[row] = score + intercept
        fall, gain = _binary_step(at(duals, 4 * row), score + intercept, reach + intercept_reach)
        gains[row] = gain
        _move_weights(X, start, stop, table, fall, order[min(position + ROWS_AHEAD, count - 1)])
        intercept += fall * intercept_reach
    table[2 * X.width] = intercept


def _move_weights(X: Csr, start: int, stop: int, table: Vector, fall: float, later: int) -> None:
    """The row `later` loads meanwhile, a little at a time, as few misses can be in flight."""
    k, wanted = start, index(X.starts[later])
    end = min(index(X.starts[later + 1]), wanted + PREFETCHED_ENTRIES)
    while k + 4 <= stop:
        prefetch(X.values, min(wanted, end))
        prefetch(X.columns, min(wanted, end))
        for j in range(4):
            _move_weight(X, k + j, table, fall)
        k, wanted = k + 4, wanted + 8
    for j in range(k, stop):
        _move_weight(X, j, table, fall)
    prefetch_entries(X, wanted, end + 7)


def _move_weight(X: Csr, k: int, table: Vector, fall: float) -> None:
    line = at(table, 2 * index(X.columns[k]))
    line[0] += fall * value_at(X.values, k) * line[1]


def _score_and_reach(X: Csr, start: int, stop: int, table: Reals) -> tuple[float, float]:
    """A row's score, and how far a unit change in its residual moves it."""
    score = reach = other_score = other_reach = 0.0
    k = start
    while k + 2 <= stop:
        a, first = value_at(X.values, k), at(table, 2 * index(X.columns[k]))
        b, second = value_at(X.values, k + 1), at(table, 2 * index(X.columns[k + 1]))
        score += a * first[0]
        reach += a * a * first[1]
        other_score += b * second[0]
        other_reach += b * b * second[1]
        k += 2
    if k < stop:
        a, first = value_at(X.values, k), at(table, 2 * index(X.columns[k]))
        score += a * first[0]
        reach += a * a * first[1]
    return score + other_score, reach + other_reach


def _binary_step(dual: Vector, score: float, reach: float) -> tuple[float, float]:
    """Solve logit(a) + margin + stiffness (a - old) = 0 by bracketed Newton steps in the logit.

    Returns the fall in the row's residual, and its gain.
    """
    sign = 2.0 * dual[LABEL] - 1.0
    margin, stiffness = sign * score, OVERRELAXATION * dual[WEIGHT] * reach
    old, logit = dual[CHANCES], dual[CHANCES + 1]
    low, high = -margin - stiffness * (1.0 - old), -margin + stiffness * old
    miss, slack = logit + margin, 1.0 + stiffness * old * (1.0 - old)
    logit = min(max(logit - miss / slack, low), high)
    wrong = sigmoid(logit)
    for steps in range(NEWTON_STEPS):
        error = logit + margin + stiffness * (wrong - old)
        if fabs(error) <= SETTLED * min(fabs(miss), 1.0) + 1e-12:
            break
        high, low = (logit if error > 0.0 else high), (low if error > 0.0 else logit)
        slack = 1.0 + stiffness * wrong * (1.0 - wrong)
        logit -= error / slack
        # Newton's steps can circle around the sigmoid's bend, so late ones alternate with halving.
        if logit < low or logit > high or (steps > 2 and steps % 2 == 0):
            logit = 0.5 * (low + high)
        wrong = sigmoid(logit)
    dual[CHANCES], dual[CHANCES + 1] = wrong, logit
    change = dual[WEIGHT] * (wrong - old)
    return sign * change, 0.5 * fabs(change * miss) * slack


@entry
def softmax_pass(
    X: Csr,
    order: Ints,
    rows: Ints,
    count: int,
    duals: Vector,
    table: Vector,
    scores: Vector,
    gains: Vector,
    classes: int,
    scratch: Vector,
) -> None:
    """`scratch` has room for three times `classes`."""
    stride, length = classes + 1, CHANCES + 2 * classes
    intercepts = at(table, stride * X.width)
    for position in range(count):
        prefetch_rows(X, order, position, count)
        prefetch_weights(X, order, position, count, table, stride)
        row, soon = rows[position], rows[min(position + 2, count - 1)]
        for k in range(0, length + 7, 8):
            prefetch(duals, length * soon + k)
        for k in range(0, classes + 7, 8):
            prefetch(scores, classes * soon + k)
        start, stop = X.starts[order[position]], X.starts[order[position] + 1]
        own = at(scores, classes * row)
        for c in range(classes):
            own[c] = intercepts[c]
        reach = intercepts[classes] + _scores_and_reach(X, start, stop, table, classes, own)
        gains[row] = _softmax_step(at(duals, length * row), own, reach, classes, scratch)
        for k in range(start, stop):
            line = at(table, stride * index(X.columns[k]))
            add_scaled(line, value_at(X.values, k) * line[classes], scratch, classes)
        add_scaled(intercepts, intercepts[classes], scratch, classes)


def _scores_and_reach(
    X: Csr, start: int, stop: int, table: Reals, classes: int, scores: Vector
) -> float:
    reach, stride = 0.0, classes + 1
    k = start
    while k + 4 <= stop:
        a, first = value_at(X.values, k), at(table, index(X.columns[k]) * stride)
        b, second = value_at(X.values, k + 1), at(table, index(X.columns[k + 1]) * stride)
        c, third = value_at(X.values, k + 2), at(table, index(X.columns[k + 2]) * stride)
        d, fourth = value_at(X.values, k + 3), at(table, index(X.columns[k + 3]) * stride)
        for j in range(classes):
            scores[j] += a * first[j] + b * second[j] + c * third[j] + d * fourth[j]
        reach += (a * a * first[classes] + b * b * second[classes]) + (
            c * c * third[classes] + d * d * fourth[classes]
        )
        k += 4
    while k < stop:
        a, first = value_at(X.values, k), at(table, index(X.columns[k]) * stride)
        add_scaled(scores, a, first, classes)
        reach += a * a * first[classes]
        k += 1
    return reach


def _softmax_step(
    dual: Vector, scores: Reals, reach: float, classes: int, scratch: Vector
) -> float:
    """Solve p = softmax(scores - stiffness (p - old)) by Newton's method in log p.

    The Jacobian is diagonal plus rank one. Leaves the fall in the row's residuals in `scratch`,
    and returns its gain.
    """
    chances, logs = at(dual, CHANCES), at(dual, CHANCES + classes)
    old, steps, eases = scratch, at(scratch, classes), at(scratch, 2 * classes)
    stiffness = OVERRELAXATION * dual[WEIGHT] * reach
    # Below this log probability a class hardly feels the stiffness, so it may move freely.
    # Above it Newton's steps overshoot on the way up, so they are cut short.
    soft = -log(max(stiffness, 1.0))
    for c in range(classes):
        old[c] = chances[c]
    for _ in range(NEWTON_STEPS):
        for c in range(classes):
            eases[c] = 1.0 / (1.0 + stiffness * chances[c])
            steps[c] = (scores[c] - logs[c] - stiffness * (chances[c] - old[c])) * eases[c]
        moved = eased = 0.0
        for c in range(classes):
            moved += chances[c] * steps[c]
            eased += chances[c] * eases[c]
        shift = moved / eased
        unsettled = index(0)
        for c in range(classes):
            before = logs[c]
            after = min(before + steps[c] - shift * eases[c], max(before, soft) + 1.0)
            distance = fabs(after - before) if max(before, after) > soft - 2.0 else 0.0
            unsettled += 1 if distance > SETTLED else 0
            logs[c] = after
        highest, others = softmax(logs, classes, chances)
        normaliser = highest + log1p(others)
        for c in range(classes):
            logs[c] -= normaliser
        if unsettled == 0:
            break
    for c in range(classes):
        fall, larger = old[c] - chances[c], max(old[c], chances[c]) + 1e-300
        slack = 1.0 + stiffness * larger * (1.0 - larger)
        steps[c] = fall * fall / larger * slack * slack
        old[c] = dual[WEIGHT] * fall
    gain = 0.0
    for c in range(classes):
        gain += steps[c]
    return 0.5 * dual[WEIGHT] * gain


@entry
def dense_pass(
    X: Values,
    width: int,
    order: Ints,
    count: int,
    duals: Vector,
    lines: Vector,
    stride: int,
    scores: Vector,
    gains: Vector,
    outputs: int,
    scratch: Vector,
) -> None:
    """A pass over dense rows, for any number of outputs.

    `lines`, `stride` apart, are each output's weights, four spares, the reaches and one more spare.
    `scratch` has room for four times `outputs`, and four more.
    """
    # The row times the reaches goes in the line after the weights, to share their dot products.
    moves, reaches = at(lines, outputs * stride), at(lines, (outputs + 4) * stride)
    copy, sums = at(lines, (outputs + 5) * stride), at(scratch, 3 * outputs)
    length = CHANCES + 2 * outputs
    copy[width], moves[width] = 1.0, reaches[width]
    for position in range(count):
        row, soon = order[position], order[min(position + 2, count - 1)]
        for j in range(0, min(width, PREFETCHED_ENTRIES) + 7, 8):
            prefetch(X, soon * width + j)
        prefetch(duals, length * soon)
        for j in range(width):
            value = value_at(X, row * width + j)
            copy[j], moves[j] = value, value * reaches[j]
        for c in range(0, outputs + 1, 4):
            four_dots(lines, c * stride, stride, copy, width + 1, at(sums, c), 1)
        for c in range(outputs):
            scores[row * outputs + c] = sums[c]
        dual = at(duals, length * row)
        if outputs == 1:
            scratch[0], gains[row] = _binary_step(dual, sums[0], sums[1])
        else:
            gains[row] = _softmax_step(dual, sums, sums[outputs], outputs, scratch)
        for c in range(outputs):
            add_scaled(at(lines, c * stride), scratch[c], moves, width + 1)


@entry
def lag(
    first: int, last: int, table: Reals, centres: Reals, sizes: Reals, outputs: int
) -> tuple[float, float]:
    """The sums of (size (weight - centre))^2 and of weight^2, over these features."""
    lags = squares = 0.0
    for j in range(first, last):
        line, centre = at(table, j * (outputs + 1)), at(centres, j * outputs)
        distance, length = (line[0] - centre[0]) * (line[0] - centre[0]), line[0] * line[0]
        for c in range(1, outputs):
            distance += (line[c] - centre[c]) * (line[c] - centre[c])
            length += line[c] * line[c]
        lags += sizes[j] * sizes[j] * distance
        squares += length
    return lags, squares


@entry
def recentre(
    first: int,
    last: int,
    table: Vector,
    centres: Vector,
    sizes: Reals,
    outputs: int,
    l2: float,
    before: float,
    after: float,
    pull: float,
) -> None:
    """Pull the centres toward the weights, and change the damping from `before` to `after`."""
    if outputs == 1:  # With this known to be 1, the compiler unrolls the inner loop.
        _recentre(first, last, table, centres, sizes, 1, l2, before, after, pull)
    else:
        _recentre(first, last, table, centres, sizes, outputs, l2, before, after, pull)


def _recentre(
    first: int,
    last: int,
    table: Vector,
    centres: Vector,
    sizes: Reals,
    outputs: int,
    l2: float,
    before: float,
    after: float,
    pull: float,
) -> None:
    for j in range(first, last):
        line, centre = at(table, j * (outputs + 1)), at(centres, j * outputs)
        old, new = before * sizes[j], after * sizes[j]
        reach = 1.0 / (l2 + new)
        for c in range(outputs):
            # The duals do not change, so neither does this, which is -X' residuals.
            implied = (l2 + old) * line[c] - old * centre[c]
            centre[c] += pull * (line[c] - centre[c])
            line[c] = (implied + new * centre[c]) * reach
        line[outputs] = reach
