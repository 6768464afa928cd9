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
    add_one,
    at,
    dense_dot,
    fabs,
    index,
    isfinite,
    prefetch,
    sqrt,
    square_sum,
    value_at,
)
from fastlr.kernels.sgd_centres import LARGEST_VALUE, prior_precision, set_precision
from fastlr.kernels.sgd_state import (
    RESIDUAL,
    STEPS,
    TIME,
    Rule,
    State,
    damped_slopes,
    penalties,
    shrunk,
)
from fastlr.kernels.sgd_visit import Visit, load_columns, load_lines, load_values
from fastlr.kernels.slopes import HINGE, HUBER, LOG_LOSS, TINY, output_terms
from fastlr.kernels.types import Indices, Reals, Values, Vector

# More leaves less noise after one pass; less is quicker on correlated columns and sharp classes.
EVIDENCE = 0.7
# Two values agree on a feature's scale if their squares are within this factor.
AGREEMENT = 16.0
# The provisional precision of a weight that was set by hand. Its first value does not shrink it.
GIVEN = 1.0
# One step cannot mend the weights of many classes, so they follow at most this much of a rise in
# their precision, and shrink by the rest. For a value that dwarfs its row they follow a doubling:
# else each value in a long tail would halve them, and bring more such rows near a boundary.
MOST_FOLLOWED = 0.04
# But not if the row's loss is this large: the weights are then wrong, and must not be made firm.
CONTRADICTION = 10.0
# A row's curvature falls on a few classes, so beyond this many it counts for less of their H.
FEW_CLASSES = 10.0
# The rows over which the typical residual is averaged.
RESIDUAL_MEMORY = 32.0
LARGEST_SQUARE = 1e280


def check_scale(rule: Rule, state: State, column: int, value: float) -> None:
    """Confirm a provisional precision, or start again from this value."""
    outputs, size = state.outputs, max(fabs(value), 1.0 / LARGEST_VALUE)
    line = at(state.table, column * (outputs + 1))
    before, expected = -line[outputs], prior_precision(rule, state) * size * size
    if size > LARGEST_VALUE or not isfinite(line[0] / max(before, TINY) * expected):
        return  # The step will be refused.
    if before == GIVEN or before > AGREEMENT * expected:
        ridge, lasso = penalties(rule, state)
        set_precision(line, outputs, -expected, ridge, lasso)
    else:  # If the values before were too small, so the weights are too large, and this mends both.
        line[outputs] = -expected if AGREEMENT * before < expected else before


def checked_precision(
    line: Vector, outputs: int, column: int, value: float, rule: Rule, state: State
) -> float:
    """|H| for a line whose precision is provisional, once it has met this value."""
    expected, before = prior_precision(rule, state) * value * value, -line[outputs]
    # The common cases need no call: a first value, and a second that agrees with it.
    first: bool = before == 0.0 and 1.0 / LARGEST_VALUE < fabs(value) < LARGEST_VALUE
    if first or (
        before != GIVEN and expected < AGREEMENT * before < AGREEMENT * AGREEMENT * expected
    ):
        line[outputs] = -expected if first else before
    elif value != 0.0:
        check_scale(rule, state, column, value)
    return fabs(line[outputs])


def sparse_score(
    values: Values, columns: Indices, visit: Visit, rule: Rule, state: State, lasso: float
) -> tuple[float, float, float]:
    """The row's product with the weights, its leverage and its sum of squares.

    Keeps each entry's own leverage, or 0 if its precision is provisional and so must not grow.
    """
    table, leverages, start = state.table, state.leverages, visit.start
    ridge, ahead = penalties(rule, state)[0], visit.later - start
    score = leverage = squares = 0.0
    for k in range(start, visit.stop):
        prefetch(values, k + ahead)
        prefetch(columns, k + ahead)
        value, line = value_at(values, k), at(table, 2 * index(columns[k]))
        if line[1] > 0.0:
            step = value / (line[1] + ridge)
            leverages[k - start] = step * value
        else:
            step = value / (checked_precision(line, 1, columns[k], value, rule, state) + ridge)
            leverages[k - start] = step * value if line[1] > 0.0 else 0.0
        leverage += step * value
        squares += value * value
        score += step * shrunk(line[0], lasso)
    load_values(values, visit.stop + ahead, visit.later_stop + 7)
    load_columns(columns, visit.stop + ahead, visit.later_stop)
    return score, leverage, squares


def dense_score(count: int, rule: Rule, state: State, lasso: float) -> tuple[float, float, float]:
    """`sparse_score` for a dense row in the state's room, in loops that use SIMD."""
    values, table, leverages = state.values, state.table, state.leverages
    steps, ridge = at(leverages, count), penalties(rule, state)[0]
    for j in range(count):
        steps[j] = 1.0 if (table[2 * j + 1] <= 0.0) & (values[j] != 0.0) else 0.0
    for j in range(count if square_sum(steps, 0, count) > 0.0 else 0):
        if steps[j] > 0.0:
            checked_precision(at(table, 2 * j), 1, j, values[j], rule, state)
    for j in range(count):
        steps[j] = values[j] / (fabs(table[2 * j + 1]) + ridge)
        leverages[j] = shrunk(table[2 * j], lasso)
    score = dense_dot(steps, 0, leverages, count)
    for j in range(count):
        leverages[j] = steps[j] * values[j] * (1.0 if table[2 * j + 1] > 0.0 else 0.0)
    return score, dense_dot(steps, 0, values, count), square_sum(values, 0, count)


def huber_pace(rule: Rule, state: State, residual: float) -> float:
    """The factor that makes a typical row count as under squared error, whatever y's units."""
    clock, size = state.clock, fabs(residual)
    typical = clock[RESIDUAL] if clock[RESIDUAL] > 0.0 else size
    if clock[STEPS] > 0.0 and size < LARGEST_VALUE:  # The first residual is y's own offset.
        share = 1.0 / min(clock[STEPS], RESIDUAL_MEMORY)
        clock[RESIDUAL] = typical + share * (min(size, 4.0 * typical) - typical)
    return max(1.0, typical / rule.epsilon)


def evidence_of(rule: Rule, curvature: float, leverage: float, softmax: bool) -> float:
    """The factor on x^2 in a precision's rise, for a weighted curvature."""
    # These losses' parabolas are flatter than they are, to allow the overshoot.
    flat: bool = rule.loss == HINGE or (rule.loss == LOG_LOSS and not softmax)
    counted = 2.0 * curvature if flat else curvature
    return counted * min(1.0, EVIDENCE * counted * leverage)


def most_growth(leverages: Reals, count: int, leverage: float, surprise: float) -> float:
    """The share by which this row may raise a precision.

    Doubling is always allowed. More needs a row that contradicts firm weights, through a value
    that dwarfs its others. So a spike cannot freeze a column about which little is known.
    """
    if surprise <= 1.0:
        return 1.0
    top = 0.0
    for k in range(count):
        top = max(top, leverages[k])
    return max(1.0, min(surprise, top / (1.0 + max(leverage - top, 0.0))))


def move(line: Vector, change: float, growth: float, ridge: float, lasso: float) -> None:
    """Step a line with one output, and raise H + ridge by the share `growth`."""
    numerator, precision = line[0] - change, line[1]
    line[0] = numerator + growth * shrunk(numerator, lasso)
    line[1] = precision + growth * (precision + ridge)


def adaptive_step(
    values: Values, columns: Indices, visit: Visit, rule: Rule, state: State, lasso: float
) -> tuple[bool, float, float]:
    """For one output, where `lasso` is the L1 strength so far.

    Returns whether the step was finite, and so was taken; the loss; and the step's fall in it.
    """
    bias, table, leverages = state.bias, state.table, state.leverages
    start, count, bias_step = visit.start, visit.stop - visit.start, 1.0 / bias[1]
    if visit.dense:
        score, leverage, squares = dense_score(count, rule, state, lasso)
    else:
        score, leverage, squares = sparse_score(values, columns, visit, rule, state, lasso)
    score += bias[0] * bias_step + visit.offset
    leverage += bias_step if rule.fit_intercept else 0.0
    boost = huber_pace(rule, state, score - visit.target) if rule.loss == HUBER else 1.0
    loss, slope, curvature = output_terms(rule.loss, rule.epsilon, visit.target, score)
    weight = visit.weight * boost
    noise = visit.pace * weight * curvature * leverage
    change = visit.pace * weight * slope / (1.0 + noise)
    surprise = noise if rule.regression else change * change * leverage
    miss = score - visit.target  # Even where the loss is straight, a step may move this far.
    if not isfinite(loss + noise + surprise + miss * miss) or squares > LARGEST_SQUARE:
        return False, loss, 0.0
    curvature = min(boost * curvature, 1.0) if rule.loss == HUBER else curvature
    evidence = visit.pace * evidence_of(rule, visit.weight * curvature, leverage, False)
    most, ridge = most_growth(leverages, count, leverage, surprise), penalties(rule, state)[0]
    if visit.dense:
        for j in range(count):
            growth = min(evidence * leverages[j], most)
            move(at(table, 2 * j), state.values[j] * change, growth, ridge, lasso)
    else:
        nearer = visit.near_stop - visit.near
        for k in range(count):
            if k < nearer:
                prefetch(table, 2 * index(columns[visit.near + k]))
            line, growth = at(table, 2 * index(columns[start + k])), evidence * leverages[k]
            move(line, value_at(values, start + k) * change, min(growth, most), ridge, lasso)
        load_lines(columns, visit.near + count, visit.near_stop, table, 2)
    if rule.fit_intercept:
        move(bias, change, evidence * bias_step, 0.0, 0.0)
    state.clock[TIME] += visit.pace * boost
    return True, loss, slope * change * leverage


def adaptive_block_step(visit: Visit, rule: Rule, state: State) -> tuple[bool, float, float]:
    """`adaptive_step` for several outputs, and a row in the state's room."""
    outputs, scores, bias, leverages = state.outputs, state.scores, state.bias, state.leverages
    values, count, bias_step = state.values, visit.stop, 1.0 / bias[outputs]
    ridge, lasso = penalties(rule, state)
    leverage = bias_step if rule.fit_intercept else 0.0
    add_one(scores, outputs, bias_step, bias)
    for k in range(count):
        value, column, leverages[k] = values[k], state.columns[k], 0.0
        if value != 0.0:
            line = at(state.table, column * (outputs + 1))
            if line[outputs] <= 0.0:
                checked_precision(line, outputs, column, value, rule, state)
            step = value / (fabs(line[outputs]) + ridge)
            leverage += step * value
            leverages[k] = step * value if line[outputs] > 0.0 else 0.0
            if lasso > 0.0:
                for c in range(outputs):
                    scores[c] += step * shrunk(line[c], lasso)
            else:
                add_one(scores, outputs, step, line)
    weight = visit.pace * visit.weight
    loss, curvature, steepness = damped_slopes(rule, state, weight * leverage)
    noise, surprise = weight * curvature * leverage, weight * weight * steepness * leverage
    if not isfinite(loss + noise + surprise) or square_sum(values, 0, count) > LARGEST_SQUARE:
        return False, loss, 0.0
    shared = visit.weight * curvature * min(1.0, sqrt(FEW_CLASSES / outputs))
    evidence = visit.pace * evidence_of(rule, shared, leverage, not rule.separate)
    most = most_growth(leverages, count, leverage, surprise)
    for k in range(count):
        if values[k] != 0.0:
            line = at(state.table, state.columns[k] * (outputs + 1))
            growth, change = min(evidence * leverages[k], most), weight * values[k]
            tail: bool = 2.0 * leverages[k] > 1.0 + leverage and loss < CONTRADICTION
            followed = min(growth, 1.0 if tail else MOST_FOLLOWED)
            for c in range(outputs):
                numerator = line[c] - change * scores[c]
                line[c] = numerator + followed * shrunk(numerator, lasso)
            line[outputs] += growth * (line[outputs] + ridge)
    if rule.fit_intercept:
        for c in range(outputs):
            bias[c] = (bias[c] - weight * scores[c]) * (1.0 + evidence * bias_step)
        bias[outputs] += evidence
    state.clock[TIME] += visit.pace
    return True, loss, weight * steepness * leverage * (1.0 + noise)
