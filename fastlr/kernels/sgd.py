"""One SGD update under either rule, and a pass of them."""

from fastlr.kernels.intrinsics import index, prefetch
from fastlr.kernels.rows import prefetch_rows
from fastlr.kernels.sgd_adaptive import adaptive_step
from fastlr.kernels.sgd_plain import plain_step
from fastlr.kernels.sgd_state import (
    ACCRUED,
    AVERAGED_STEPS,
    SCALE,
    STEPS,
    TOTAL_WEIGHT,
    Rule,
    State,
    current_intercept,
    has_ledger,
    line_length,
    settle,
)
from fastlr.kernels.types import Csr, Indices, Ints, Reals, Values, entry

# A table of more numbers than this is taken to miss the cache, so its lines are loaded early.
CACHED_NUMBERS = 400_000
# That is done for the row this far ahead, whose columns must have arrived by then.
LINES_AHEAD = 2


def prefetch_lines(X: Csr, row: int, table: Reals, length: int) -> None:
    if length == 1:
        for k in range(X.starts[row], X.starts[row + 1]):
            prefetch(table, X.columns[k])
    else:
        for k in range(X.starts[row], X.starts[row + 1]):
            first = index(X.columns[k]) * length
            prefetch(table, first)
            prefetch(table, first + length - 1)
            if length > 9:
                prefetch(table, first + 8)


def update(
    values: Values,
    columns: Indices,
    start: int,
    stop: int,
    target: float,
    weight: float,
    mean_weight: float,
    rule: Rule,
    state: State,
) -> tuple[bool, float]:
    """Learn from one row. Returns whether the step was finite, and so was taken, and the loss."""
    clock, share = state.clock, weight / mean_weight
    if has_ledger(rule):
        for k in range(start, stop):
            settle(rule, state, index(columns[k]))
    taken: bool = False
    if rule.adaptive:
        taken, loss = adaptive_step(values, columns, start, stop, target, share, rule, state)
    else:
        taken, loss = plain_step(values, columns, start, stop, target, share, rule, state)
    if taken:
        clock[STEPS] += 1.0
        clock[TOTAL_WEIGHT] += weight
        if rule.average > 0 and clock[STEPS] >= rule.average:
            clock[ACCRUED] += clock[SCALE]
            clock[AVERAGED_STEPS] += 1.0
            for c in range(state.outputs):
                state.bias_sums[c] += current_intercept(rule, state, c)
    return taken, loss


@entry
def run_rows(
    X: Csr,
    places: Ints,
    count: int,
    targets: Reals,
    weights: Reals,
    mean_weight: float,
    rule: Rule,
    state: State,
) -> tuple[int, float]:
    """Learn from the rows `places` of X, whose targets and weights are given in that order.

    Returns how many steps were taken before one would not be finite, and their weighted loss.
    """
    total, length = 0.0, line_length(rule, state)
    for i in range(count):
        prefetch_rows(X, places, i, count)
        if state.features * length > CACHED_NUMBERS and i + LINES_AHEAD < count:
            prefetch_lines(X, places[i + LINES_AHEAD], state.table, length)
        start, stop = X.starts[places[i]], X.starts[places[i] + 1]
        taken, loss = update(
            X.values, X.columns, start, stop, targets[i], weights[i], mean_weight, rule, state
        )
        if not taken:
            return i, total
        total += weights[i] * loss
    return count, total
