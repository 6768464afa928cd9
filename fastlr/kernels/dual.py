"""Dual coordinate ascent for log loss. fastlr/solvers/dual.py gives the method.

`table` has a line for each feature and a last one for the intercept: the weights of each output,
then the reach, by which a change in a residual is multiplied. `duals` has a line for each row.
"""

from fastlr.kernels.intrinsics import at, fabs, index, log, log1p, prefetch, value_at, whole
from fastlr.kernels.losses import sigmoid, softmax
from fastlr.kernels.rows import ROWS_AHEAD, add_scaled, prefetch_rows
from fastlr.kernels.types import Csr, Ints, IntVector, Reals, Vector, entry

# A line of `duals` holds these, then the row's scores when it was last visited, its dual
# probabilities, and their logarithms. Two classes need one of each: the wrong class's, and its logit.
WEIGHT = 0
LABEL = 1
GAIN = 2
SCORES = 3
# A row's Newton iteration ends after a step that moves its logits by less than this.
SETTLED = 0.3
NEWTON_STEPS = 50
# The most visits to one row in an epoch.
MOST_VISITS = 3
# Each step takes a row to be this share as stiff as it is, and so overshoots a little.
OVERRELAXATION = 0.8


@entry
def binary_pass(X: Csr, order: Ints, rows: Ints, count: int, duals: Vector, table: Vector) -> None:
    """Visit X's rows `order`, whose lines in `duals` are `rows`."""
    intercept, intercept_reach = table[2 * X.width], table[2 * X.width + 1]
    for position in range(count):
        prefetch_rows(X, order, position, count)
        prefetch(duals, 8 * rows[min(position + ROWS_AHEAD, count - 1)])
        start, stop = X.starts[order[position]], X.starts[order[position] + 1]
        score, reach = _score_and_reach(X, start, stop, table)
        change = _binary_step(
            at(duals, 8 * rows[position]), score + intercept, reach + intercept_reach
        )
        for k in range(start, stop):
            line = at(table, 2 * index(X.columns[k]))
            line[0] += change * value_at(X.values, k) * line[1]
        intercept += change * intercept_reach
    table[2 * X.width] = intercept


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


def _binary_step(dual: Vector, score: float, reach: float) -> float:
    """Solve logit(a) + margin + stiffness (a - old) = 0. Return the fall in the row's residual."""
    sign = 2.0 * dual[LABEL] - 1.0
    margin, stiffness = sign * score, OVERRELAXATION * dual[WEIGHT] * reach
    old, logit = dual[SCORES + 1], dual[SCORES + 2]
    low, high = -margin - stiffness * (1.0 - old), -margin + stiffness * old
    wrong, miss = old, logit + margin
    error = miss
    for _ in range(NEWTON_STEPS):
        high = min(high, logit) if error > 0.0 else high
        low = low if error > 0.0 else max(low, logit)
        step = error / (1.0 + stiffness * wrong * (1.0 - wrong))
        logit -= step
        if not low <= logit <= high:
            logit, step = 0.5 * (low + high), high - low
        wrong = sigmoid(logit)
        if fabs(step) < SETTLED:
            break
        error = logit + margin + stiffness * (wrong - old)
    slack = 1.0 + stiffness * wrong * (1.0 - wrong)
    dual[GAIN] = 0.5 * dual[WEIGHT] * fabs((wrong - old) * miss) * slack
    dual[SCORES], dual[SCORES + 1], dual[SCORES + 2] = score, wrong, logit
    return sign * dual[WEIGHT] * (wrong - old)


@entry
def softmax_pass(
    X: Csr,
    order: Ints,
    rows: Ints,
    count: int,
    duals: Vector,
    table: Vector,
    classes: int,
    scratch: Vector,
) -> None:
    """The same for softmax. `scratch` has room for three times `classes`."""
    stride, length = classes + 1, SCORES + 3 * classes
    intercepts = at(table, stride * X.width)
    for position in range(count):
        prefetch_rows(X, order, position, count)
        if position + 1 < count:
            _prefetch_next(
                X, order[position + 1], table, stride, duals, length * rows[position + 1], length
            )
        start, stop = X.starts[order[position]], X.starts[order[position] + 1]
        dual = at(duals, length * rows[position])
        scores = at(dual, SCORES)
        for c in range(classes):
            scores[c] = intercepts[c]
        reach = intercepts[classes] + _scores_and_reach(X, start, stop, table, classes, scores)
        _softmax_step(dual, reach, classes, scratch)
        for k in range(start, stop):
            line = at(table, stride * index(X.columns[k]))
            add_scaled(line, value_at(X.values, k) * line[classes], scratch, classes)
        add_scaled(intercepts, intercepts[classes], scratch, classes)


def _prefetch_next(
    X: Csr, row: int, table: Reals, stride: int, duals: Reals, place: int, length: int
) -> None:
    for k in range(0, length, 8):
        prefetch(duals, place + k)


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


def _softmax_step(dual: Vector, reach: float, classes: int, scratch: Vector) -> None:
    """Solve p = softmax(scores - stiffness (p - old)) by Newton's method in log p.

    The Jacobian is diagonal plus rank one. Leaves the fall in the row's residuals in `scratch`.
    """
    scores, chances, logs = (
        at(dual, SCORES),
        at(dual, SCORES + classes),
        at(dual, SCORES + 2 * classes),
    )
    old, steps, eases = scratch, at(scratch, classes), at(scratch, 2 * classes)
    stiffness = OVERRELAXATION * dual[WEIGHT] * reach
    # Below this log probability a class hardly feels the stiffness, so it may move freely.
    soft = -log(stiffness + 1e-300)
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
            after = min(before + steps[c] - shift * eases[c], max(before, min(soft, 0.0)) + 1.0)
            felt: bool = max(before, after) > min(soft, 0.0) - 2.0
            unsettled += 1 if felt and fabs(after - before) > SETTLED else 0
            logs[c] = after
        highest, others = softmax(logs, classes, chances)
        normaliser = highest + log1p(others)
        for c in range(classes):
            logs[c] -= normaliser
        if unsettled == 0:
            break
    gain = 0.0
    for c in range(classes):
        fall = old[c] - chances[c]
        typical = max(old[c], chances[c]) + 1e-300
        slack = 1.0 + stiffness * typical * (1.0 - typical)
        steps[c] = fall * fall / typical * slack * slack
        old[c] = dual[WEIGHT] * fall
    for c in range(classes):
        gain += steps[c]
    dual[GAIN] = 0.5 * dual[WEIGHT] * gain


@entry
def lag(
    first: int, last: int, table: Reals, centres: Reals, sizes: Reals, outputs: int
) -> tuple[float, float]:
    """The sums of (size (weight - centre))^2 and of weight^2, over these features."""
    lags = squares = 0.0
    for j in range(first, last):
        distance = length = 0.0
        for c in range(outputs):
            weight = table[j * (outputs + 1) + c]
            distance += (weight - centres[j * outputs + c]) * (weight - centres[j * outputs + c])
            length += weight * weight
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
    """Pull the centres toward the weights, and change the damping from `before` to `after`.

    The duals stay, and so does X' residuals = damping centre - (l2 + damping) weight.
    """
    for j in range(first, last):
        line, centre = at(table, j * (outputs + 1)), at(centres, j * outputs)
        old, new = before * sizes[j], after * sizes[j]
        reach = 1.0 / (l2 + new)
        for c in range(outputs):
            rest = (l2 + old) * line[c] - old * centre[c]
            centre[c] += pull * (line[c] - centre[c])
            line[c] = (rest + new * centre[c]) * reach
        line[outputs] = reach


@entry
def draw_visits(
    rows: int, rates: Reals, credits: Vector, uniforms: Reals, offset: int, order: IntVector
) -> int:
    """Shuffle into `order` each row as often as its credit, raised by its rate, allows.

    `uniforms` holds `rows` random numbers in [0, 1). Returns the number of visits.
    """
    count = index(0)
    for row in range(rows):
        credit = credits[row] + rates[row]
        visits = whole(credit)
        credits[row] = credit - visits
        # Always writing the most visits saves a branch that could not be predicted.
        for k in range(MOST_VISITS):
            order[count + k] = row
        count += visits
    for k in range(1, count):
        offset = offset + 1 if offset + 1 < rows else 0
        other = whole(uniforms[offset] * (k + 1))
        order[k], order[other] = order[other], order[k]
    return count
