"""What SGD keeps, and how the weights are read from it.

A step touches only its row's features. What the others are owed, by the L1 penalty or to the
average, accrues on one clock, and a feature is settled when it is next touched.
"""

from typing import NamedTuple

from fastlr.kernels.intrinsics import at, fabs, whole
from fastlr.kernels.slopes import TINY, output_terms, softmax_terms
from fastlr.kernels.types import Int32Vector, IntVector, Vector, entry

# The places in `State.clock`.
STEPS = 0
TOTAL_WEIGHT = 1
SCALE = 2
ACCRUED = 3
AVERAGED_STEPS = 4
# Adaptive steps: the sum of their paces, for which the penalty is due; the typical residual;
TIME = 5
RESIDUAL = 6
# the rows sampled, their mean count of non-zeros, and the steps until the next;
SAMPLES = 7
ROW_LENGTH = 8
WAIT = 9
# and the lines of `State.watch` that are in use, of which the centred columns' come first.
WATCHED = 10
CENTRED = 11
CLOCK_PLACES = 12

# The places in a line of `State.watch`. Three values are kept at each extreme, the highest negated.
COLUMN = 0
CENTRE = 1
LATEST = 2
LOWEST = 3
HIGHEST = 6
WATCH_PLACES = 9


class Rule(NamedTuple):
    """A plain step's size is rate / (1 + decay * steps)^exponent. `average` is 0 for none."""

    loss: int
    adaptive: bool = False
    rate: float = 0.0
    decay: float = 0.0
    exponent: float = 1.0
    l1: float = 0.0
    l2: float = 0.0
    fit_intercept: bool = False
    average: int = 0
    # A new feature's precision, over its value squared and the length of a row.
    prior: float = 0.0
    epsilon: float = 0.0
    # Whether several outputs each have a loss of their own, in place of softmax.
    separate: bool = False
    regression: bool = False


class State(NamedTuple):
    """`table` has a line for each feature, and `bias` is one more such line.

    For plain steps a line holds the weights, over clock[SCALE]. For adaptive steps it holds their
    numerators and their shared precision, negated while it is provisional. With averaging, or L1
    under plain steps, `ledger` has a line for each feature too: clock[ACCRUED] as it was when last
    settled, then any sums for the average. `slots` counts each feature's line of `watch` from 1.
    The last five are room for one row.
    """

    features: int
    outputs: int
    table: Vector
    ledger: Vector
    bias: Vector
    bias_sums: Vector
    clock: Vector
    watch: Vector
    slots: Int32Vector
    targets: Vector
    scores: Vector
    values: Vector
    columns: IntVector
    leverages: Vector


def damped_slopes(rule: Rule, state: State, leverage: float) -> tuple[float, float, float]:
    """Replace several scores by slope / (1 + curvature leverage): implicit steps on parabolas.

    Returns the loss, the largest curvature, and the sum of the results' squares.
    """
    scores, total, most, squares = state.scores, 0.0, 0.0, 0.0
    if not rule.separate:
        total, most = softmax_terms(state.targets, scores, state.outputs)
        damping = 1.0 / (1.0 + most * leverage)
        for c in range(state.outputs):
            scores[c] *= damping
            squares += scores[c] * scores[c]
        return total, most, squares
    for c in range(state.outputs):
        score = scores[c]
        loss, slope, curvature = output_terms(rule.loss, rule.epsilon, state.targets[c], score)
        scores[c] = slope / (1.0 + curvature * leverage)
        total, most, squares = (
            total + loss + 0.0 * score,
            max(most, curvature),
            squares + scores[c] * scores[c],
        )
    return total, most, squares


def shrunk(value: float, threshold: float) -> float:
    """The soft threshold: `value`, moved toward zero."""
    return value - min(max(value, -threshold), threshold) if threshold > 0.0 else value


def penalties(rule: Rule, state: State) -> tuple[float, float]:
    """The L2 and L1 strengths that adaptive steps have accrued."""
    return rule.l2 * state.clock[TIME] + TINY, rule.l1 * state.clock[TIME]


def has_ledger(rule: Rule) -> bool:
    return rule.average > 0 or (rule.l1 > 0.0 and not rule.adaptive)


def line_length(rule: Rule, state: State) -> int:
    return state.outputs + 1 if rule.adaptive else state.outputs


def line_of(rule: Rule, state: State, column: int) -> Vector:
    return at(state.table, column * line_length(rule, state))


def unsettled_share(rule: Rule, state: State, column: int) -> float:
    """The multiple of a feature's line that its sums for the average still lack."""
    clock = state.clock
    accrued = clock[ACCRUED] - state.ledger[column * (state.outputs + 1)]
    if not rule.adaptive:
        return accrued
    # L2 raised the precision at each of those steps. This is the sum's series about the middle one.
    rise = rule.l2 * clock[TIME] / max(clock[STEPS], 1.0)
    middle = fabs(line_of(rule, state, column)[state.outputs])
    middle += rise * (clock[STEPS] - 0.5 * max(accrued - 1.0, 0.0))
    if middle <= 0.0:
        return 0.0
    relative = rise / middle
    return accrued / middle * (1.0 + relative * relative * (accrued * accrued - 1.0) / 12.0)


def settle(rule: Rule, state: State, column: int) -> None:
    """Bring one feature's ledger up to date."""
    line = line_of(rule, state, column)
    if rule.average > 0:
        share = unsettled_share(rule, state, column)
        account = at(state.ledger, column * (state.outputs + 1))
        for c in range(state.outputs):
            account[1 + c] += share * line[c]
        account[0] = state.clock[ACCRUED]
    else:
        owed = state.clock[ACCRUED] - state.ledger[column]
        for c in range(state.outputs):
            line[c] = shrunk(line[c], owed)
        state.ledger[column] = state.clock[ACCRUED]


def fold(rule: Rule, state: State) -> None:
    """Settle every feature, and multiply the scale into the table. For plain steps."""
    for column in range(state.features):
        if has_ledger(rule):
            settle(rule, state, column)
            state.ledger[column * (state.outputs + 1 if rule.average > 0 else 1)] = 0.0
        for c in range(state.outputs):
            state.table[column * state.outputs + c] *= state.clock[SCALE]
    state.clock[SCALE] = 1.0
    state.clock[ACCRUED] = 0.0


def current_bias(rule: Rule, state: State, output: int) -> float:
    """The score of a row that lies at the centres."""
    return state.bias[output] / (state.bias[state.outputs] if rule.adaptive else 1.0)


def weight_of(rule: Rule, state: State, column: int, output: int) -> float:
    """One of the model's weights, with all that it is owed. Nothing is changed."""
    line, clock = line_of(rule, state, column), state.clock
    if rule.average > 0 and clock[AVERAGED_STEPS] > 0.0:
        settled = state.ledger[column * (state.outputs + 1) + 1 + output]
        share = unsettled_share(rule, state, column)
        return (settled + share * line[output]) / clock[AVERAGED_STEPS]
    if rule.adaptive:
        ridge, lasso = penalties(rule, state)
        return shrunk(line[output], lasso) / (fabs(line[state.outputs]) + ridge)
    if rule.l1 > 0.0:
        return clock[SCALE] * shrunk(line[output], clock[ACCRUED] - state.ledger[column])
    return clock[SCALE] * line[output]


def intercept_of(rule: Rule, state: State, output: int) -> float:
    """The model's intercept: the average one, once averaging has begun."""
    total = current_bias(rule, state, output)
    if state.clock[AVERAGED_STEPS] > 0.0:
        total = state.bias_sums[output] / state.clock[AVERAGED_STEPS]
    for slot in range(whole(state.clock[CENTRED])):
        watched = at(state.watch, slot * WATCH_PLACES)
        total -= watched[CENTRE] * weight_of(rule, state, whole(watched[COLUMN]), output)
    return total


@entry
def read_out(rule: Rule, state: State, width: int, weights: Vector, offsets: Vector) -> None:
    """Write the model's (width, outputs) weights and its intercepts."""
    for c in range(state.outputs):
        offsets[c] = intercept_of(rule, state, c)
    if state.outputs == 1:
        for column in range(width):
            weights[column] = weight_of(rule, state, column, 0)
    else:
        for column in range(width):
            for c in range(state.outputs):
                weights[column * state.outputs + c] = weight_of(rule, state, column, c)
