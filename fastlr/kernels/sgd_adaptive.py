"""The default step: an implicit one, under a precision for each feature that grows with evidence.

A weight is w = shrunk(z, l1 t) / (H + l2 t), as in FTRL-Proximal (McMahan and others, 2013), so the
penalty needs no catching up. H is the feature's precision: the inverse of its step size. With the
row's slope g, curvature c and leverage R = sum(x^2 / (H + l2 t)), a step is

    z -= x g / (1 + c R)
    H += x^2 c min(1, EVIDENCE c R), with z following so that w stays

The first line moves the score no further than the loss asks, whatever x holds. A whole x^2 c in the
second would be the posterior's precision, and steps of 1/t, which crawl on correlated columns. So
it is counted in full only while the steps are noisy, and later they fall as 1/sqrt(t).

H starts in proportion to the square of a feature's first value, so that units do not matter, and
is provisional until two values in a row agree on the scale. Several outputs share one H.
"""

from fastlr.kernels.intrinsics import (
    at,
    copysign,
    dense_dot,
    fabs,
    index,
    isfinite,
    prefetch,
    square_sum,
    value_at,
)
from fastlr.kernels.sgd_centres import LARGEST_VALUE, prior_precision, set_precision
from fastlr.kernels.sgd_state import (
    CENTRED,
    RESIDUAL,
    STEPS,
    TIME,
    Rule,
    State,
    damped_slopes,
    penalties,
    shrunk,
)
from fastlr.kernels.sgd_visit import Visit, load_beside, load_columns, load_values
from fastlr.kernels.slopes import HINGE, HUBER, LOG_LOSS, SQUARED_ERROR
from fastlr.kernels.types import Indices, Values, Vector

# More leaves less noise after one pass; less is quicker on correlated columns and sharp classes.
EVIDENCE = 0.7
# Two values agree on a feature's scale if their squares are within this factor.
AGREEMENT = 16.0
# The provisional precision of a weight that was set by hand. Its first value does not shrink it.
GIVEN = 1.0
# One step cannot mend the weights of many classes, so they follow at most this much of a rise in
# their precision, and shrink by the rest.
MOST_FOLLOWED = 0.04
# The rows over which the typical residual is averaged.
RESIDUAL_MEMORY = 32.0


def check_scale(rule: Rule, state: State, column: int, value: float) -> bool:
    """Confirm a provisional precision, or start again from this value. False if it is too large."""
    outputs, size = state.outputs, max(fabs(value), 1.0 / LARGEST_VALUE)
    line = at(state.table, column * (outputs + 1))
    before, expected = -line[outputs], prior_precision(rule, state) * size * size
    if size > LARGEST_VALUE:
        return False
    if before == 0.0:
        line[outputs] = -expected
        return True
    centred: bool = state.clock[CENTRED] > 0.0 and 0 < state.slots[column] <= state.clock[CENTRED]
    if centred:  # It has been in every row, as the intercept has.
        expected = max(expected, state.bias[outputs] * size * size)
    if before == GIVEN or before > AGREEMENT * expected:
        for c in range(outputs):
            if not isfinite(line[c] / before * expected):
                return False
        ridge, lasso = penalties(rule, state)
        set_precision(line, outputs, -expected, ridge, lasso)
    else:  # If the values before were too small, so the weights are too large, and this mends both.
        line[outputs] = -expected if AGREEMENT * before < expected else before
    return True


def dense_scores(count: int, rule: Rule, state: State) -> tuple[float, float]:
    """`sparse_scores` for one output and a dense row in the state's room, with SIMD."""
    values, table, leverages = state.values, state.table, state.leverages
    terms, unchecked = at(leverages, count), 0.0
    for j in range(count):
        terms[j] = fabs(values[j]) if table[2 * j + 1] <= 0.0 else 0.0
    unchecked = dense_dot(terms, 0, terms, count)
    for j in range(count if unchecked != 0.0 else 0):
        if terms[j] > 0.0 and not check_scale(rule, state, j, values[j]):
            return 0.0, LARGEST_VALUE * LARGEST_VALUE
    ridge, lasso = penalties(rule, state)
    for j in range(count):
        leverages[j] = values[j] / (fabs(table[2 * j + 1]) + ridge)
        terms[j] = shrunk(table[2 * j], lasso)
    state.scores[0] += dense_dot(leverages, 0, terms, count)
    return dense_dot(leverages, 0, values, count), square_sum(values, 0, count)


def sparse_scores(
    values: Values, columns: Indices, visit: Visit, rule: Rule, state: State, outputs: int
) -> tuple[float, float]:
    """Add to the scores, and keep each x / (H + l2 t). Returns the leverage and the sum of x^2."""
    ridge, lasso = penalties(rule, state)
    score = leverage = squares = 0.0
    for k in range(visit.start, visit.stop):
        prefetch(values, min(visit.later + 2 * (k - visit.start), visit.later_stop))
        value, line = value_at(values, k), at(state.table, index(columns[k]) * (outputs + 1))
        unchecked: bool = line[outputs] <= 0.0 and value != 0.0
        if unchecked and not check_scale(rule, state, index(columns[k]), value):
            return 0.0, LARGEST_VALUE * LARGEST_VALUE
        share = state.leverages[k - visit.start] = value / (fabs(line[outputs]) + ridge)
        leverage += share * value
        squares += value * value
        if outputs == 1:
            score += share * shrunk(line[0], lasso)
        elif value != 0.0:
            for c in range(outputs):
                state.scores[c] += share * shrunk(line[c], lasso)
    state.scores[0] += score
    load_values(values, visit.later + 2 * (visit.stop - visit.start), visit.later_stop + 7)
    load_columns(columns, visit.later, visit.later_stop)
    return leverage, squares


def huber_pace(rule: Rule, state: State) -> float:
    """The factor that makes a typical row count as under squared error, whatever y's units."""
    clock, size = state.clock, fabs(state.scores[0] - state.targets[0])
    typical = clock[RESIDUAL] if clock[RESIDUAL] > 0.0 else size
    share = 1.0 / min(clock[STEPS] + 1.0, RESIDUAL_MEMORY)
    if isfinite(size):
        clock[RESIDUAL] = typical + share * (min(size, 4.0 * typical) - typical)
    return max(1.0, typical / rule.epsilon)


def most_growth(
    values: Values, visit: Visit, state: State, leverage: float, surprise: float
) -> float:
    """The share by which this row may raise a precision.

    Doubling is always allowed. More needs a row that contradicts firm weights, through a value
    that dwarfs its others. So a spike cannot freeze a column about which little is known.
    """
    top = 0.0
    for k in range(visit.start, visit.stop if surprise > 1.0 else 0):
        top = max(top, state.leverages[k - visit.start] * value_at(values, k))
    return max(1.0, min(surprise, top / (1.0 + max(leverage - top, 0.0))))


def move(line: Vector, change: float, growth: float, ridge: float, lasso: float) -> None:
    """Step a line with one output, and raise H + ridge by the share `growth`."""
    numerator, precision = line[0] - change, line[1]
    line[0] = numerator + growth * shrunk(numerator, lasso)
    line[1] = precision + copysign(growth * (fabs(precision) + ridge), precision)


def adaptive_step(
    values: Values, columns: Indices, visit: Visit, rule: Rule, state: State
) -> tuple[bool, float, float]:
    """Returns whether the step was finite, and so was taken; the loss; and its fall on this row."""
    outputs, scores, bias, table = state.outputs, state.scores, state.bias, state.table
    start, stop, shares = visit.start, visit.stop, state.leverages
    bias_step = 1.0 / bias[outputs]
    for c in range(outputs):
        scores[c] += bias[c] * bias_step
    if outputs > 1:
        leverage, squares = sparse_scores(values, columns, visit, rule, state, outputs)
    elif visit.dense:
        leverage, squares = dense_scores(stop, rule, state)
    else:
        leverage, squares = sparse_scores(values, columns, visit, rule, state, 1)
    leverage += bias_step if rule.fit_intercept else 0.0
    pace = visit.pace * (huber_pace(rule, state) if rule.loss == HUBER else 1.0)
    weight = visit.weight * pace
    loss, curvature, steepness = damped_slopes(rule, state, weight * leverage)
    noise, surprise = weight * curvature * leverage, weight * weight * steepness * leverage
    if not (isfinite(loss + noise + surprise) and squares < LARGEST_VALUE * LARGEST_VALUE):
        return False, loss, 0.0

    fall, evidence = surprise * (1.0 + noise) / weight, weight * curvature
    if rule.loss == SQUARED_ERROR or rule.loss == HUBER:
        surprise = noise
    elif rule.loss == HINGE or (rule.loss == LOG_LOSS and (outputs == 1 or rule.separate)):
        evidence *= 2.0  # Their parabolas are flatter than the loss, to allow the overshoot.
    evidence *= min(1.0, EVIDENCE * evidence * leverage / visit.pace)
    most = most_growth(values, visit, state, leverage, surprise)
    ridge, lasso = penalties(rule, state)
    for c in range(outputs):
        scores[c] *= weight
    slope = scores[0]
    if outputs > 1:
        for k in range(start, stop):
            load_beside(columns, visit, k, table, outputs + 1)
            value, line = value_at(values, k), at(table, index(columns[k]) * (outputs + 1))
            if value != 0.0:
                growth = min(evidence * shares[k - start] * value, most)
                followed = min(growth, MOST_FOLLOWED)
                for c in range(outputs):
                    numerator = line[c] - value * scores[c]
                    line[c] = numerator + followed * shrunk(numerator, lasso)
                line[outputs] += copysign(growth * (fabs(line[outputs]) + ridge), line[outputs])
    elif visit.dense:
        for j in range(stop):
            growth = min(evidence * shares[j] * state.values[j], most)
            move(at(table, 2 * j), state.values[j] * slope, growth, ridge, lasso)
    else:
        for k in range(start, stop):
            load_beside(columns, visit, k, table, 2)
            value = value_at(values, k)
            growth = min(evidence * shares[k - start] * value, most)
            move(at(table, 2 * index(columns[k])), value * slope, growth, ridge, lasso)
    if rule.fit_intercept:
        for c in range(outputs):
            bias[c] = (bias[c] - scores[c]) * (1.0 + evidence * bias_step)
        bias[outputs] += evidence
    state.clock[TIME] += pace
    return True, loss, fall
