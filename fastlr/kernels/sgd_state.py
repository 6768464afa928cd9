"""What SGD keeps, and how the weights are read from it.

A step touches only its row's features. What the others are owed, by the L1 penalty or to the
average, accrues on one clock, and a feature is settled when it is next touched.
"""

from typing import NamedTuple

from fastlr.kernels.intrinsics import at, index, value_at
from fastlr.kernels.types import Indices, Values, Vector, entry

# The places in `State.clock`.
STEPS = 0
TOTAL_WEIGHT = 1
SCALE = 2
ACCRUED = 3
AVERAGED_STEPS = 4
CLOCK_PLACES = 5
# Keeps 0 / 0 out of a feature that has not been seen.
TINY = 1e-300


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
    # Adaptive steps: a factor on their length, and on a new feature's stiffness.
    stride: float = 1.0
    prior: float = 1.0


class State(NamedTuple):
    """`table` has a line for each feature, and `bias` is one more such line.

    For plain steps a line holds the weights, over clock[SCALE]. For adaptive steps it holds their
    numerators, their shared stiffness, and the largest value seen. With averaging, or L1 under
    plain steps, `ledger` has a line for each feature too: clock[ACCRUED] as it was when last
    settled, then any sums for the average. `scores` is room for one row's.
    """

    features: int
    outputs: int
    table: Vector
    ledger: Vector
    bias: Vector
    bias_sums: Vector
    clock: Vector
    scores: Vector


def shrunk(value: float, threshold: float) -> float:
    """The soft threshold: `value`, moved toward zero."""
    return value - min(max(value, -threshold), threshold)


def has_ledger(rule: Rule) -> bool:
    return rule.average > 0 or (rule.l1 > 0.0 and not rule.adaptive)


def line_length(rule: Rule, state: State) -> int:
    return state.outputs + 2 if rule.adaptive else state.outputs


def line_of(rule: Rule, state: State, column: int) -> Vector:
    return at(state.table, column * line_length(rule, state))


def unsettled_share(rule: Rule, state: State, column: int) -> float:
    """The multiple of a feature's line that its sums for the average still lack."""
    accrued = state.clock[ACCRUED] - state.ledger[column * (state.outputs + 1)]
    if not rule.adaptive:
        return accrued
    # L2 shrank the weights a little at each of those steps. The middle one stands for them all.
    middle = state.clock[STEPS] - 0.5 * max(accrued - 1.0, 0.0)
    stiffness = line_of(rule, state, column)[state.outputs] + rule.l2 * middle
    return accrued / stiffness if stiffness > 0.0 else 0.0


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


def current_intercept(rule: Rule, state: State, output: int) -> float:
    return state.bias[output] / (state.bias[state.outputs] if rule.adaptive else 1.0)


def intercept_of(rule: Rule, state: State, output: int) -> float:
    """The model's intercept: the average one, once averaging has begun."""
    if state.clock[AVERAGED_STEPS] > 0.0:
        return state.bias_sums[output] / state.clock[AVERAGED_STEPS]
    return current_intercept(rule, state, output)


def weight_of(rule: Rule, state: State, column: int, output: int) -> float:
    """One of the model's weights, with all that it is owed. Nothing is changed."""
    line, clock = line_of(rule, state, column), state.clock
    if rule.average > 0 and clock[AVERAGED_STEPS] > 0.0:
        settled = state.ledger[column * (state.outputs + 1) + 1 + output]
        share = unsettled_share(rule, state, column)
        return (settled + share * line[output]) / clock[AVERAGED_STEPS]
    if rule.adaptive:
        stiffness = line[state.outputs] + (rule.l2 * clock[STEPS] + TINY)
        return shrunk(line[output], rule.l1 * clock[STEPS]) / stiffness
    if rule.l1 > 0.0:
        return clock[SCALE] * shrunk(line[output], clock[ACCRUED] - state.ledger[column])
    return clock[SCALE] * line[output]


def score_row(
    values: Values, columns: Indices, count: int, rule: Rule, state: State, scores: Vector
) -> None:
    """The model's scores for one row. Columns beyond the table have no weight."""
    for c in range(state.outputs):
        total = intercept_of(rule, state, c)
        for k in range(count):
            if columns[k] < state.features:
                total += value_at(values, k) * weight_of(rule, state, index(columns[k]), c)
        scores[c] = total


@entry
def read_out(rule: Rule, state: State, weights: Vector, offsets: Vector) -> None:
    """Write the model's (features, outputs) weights and its intercepts."""
    for c in range(state.outputs):
        offsets[c] = intercept_of(rule, state, c)
    if state.outputs == 1:
        for column in range(state.features):
            weights[column] = weight_of(rule, state, column, 0)
    else:
        for column in range(state.features):
            for c in range(state.outputs):
                weights[column * state.outputs + c] = weight_of(rule, state, column, c)
