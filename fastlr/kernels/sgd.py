"""One SGD update under either rule, and a pass of them."""

from fastlr.kernels.intrinsics import index, prefetch, value_at
from fastlr.kernels.rows import PREFETCHED_ENTRIES, ROWS_AHEAD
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
from fastlr.kernels.sgd_visit import Visit
from fastlr.kernels.types import Csr, Indices, Ints, Reals, Values, entry

# A table of more numbers than this is taken to miss the cache, so its lines are loaded early.
CACHED_NUMBERS = 200_000
# That is done for the row this far ahead, whose columns must have arrived by then.
LINES_AHEAD = 2


def update(
    values: Values, columns: Indices, visit: Visit, mean_weight: float, rule: Rule, state: State
) -> tuple[bool, float]:
    """Learn from one row. Returns whether the step was finite, and so was taken, and the loss."""
    clock = state.clock
    if has_ledger(rule):
        for k in range(visit.start, visit.stop):
            if value_at(values, k) != 0.0:
                settle(rule, state, index(columns[k]))
    taken: bool = False
    if rule.adaptive:
        taken, loss = adaptive_step(values, columns, visit, rule, state)
    else:
        taken, loss = plain_step(values, columns, visit, rule, state)
    if taken:
        clock[STEPS] += 1.0
        clock[TOTAL_WEIGHT] += visit.weight * mean_weight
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
        later = later_stop = near = near_stop = index(0)
        if i + 2 * ROWS_AHEAD < count:
            prefetch(X.starts, places[i + 2 * ROWS_AHEAD])
            prefetch(X.starts, places[i + 2 * ROWS_AHEAD] + 1)
            later = X.starts[places[i + ROWS_AHEAD]]
            later_stop = min(X.starts[places[i + ROWS_AHEAD] + 1], later + PREFETCHED_ENTRIES)
            if state.features * length > CACHED_NUMBERS:
                near = X.starts[places[i + LINES_AHEAD]]
                near_stop = X.starts[places[i + LINES_AHEAD] + 1]
        start, stop = index(X.starts[places[i]]), index(X.starts[places[i] + 1])
        weight = weights[i] / mean_weight
        visit = Visit(start, stop, later, later_stop, near, near_stop, targets[i], weight)
        taken, loss = update(X.values, X.columns, visit, mean_weight, rule, state)
        if not taken:
            return i, total
        total += weights[i] * loss
    return count, total
