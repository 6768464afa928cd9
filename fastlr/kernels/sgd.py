"""One SGD update under either rule, and a pass of them over sparse or dense rows."""

from typing import NamedTuple

from fastlr.kernels.intrinsics import index, isfinite, prefetch, value_at, whole
from fastlr.kernels.links import row_probabilities
from fastlr.kernels.rows import PREFETCHED_ENTRIES, ROWS_AHEAD
from fastlr.kernels.sgd_adaptive import adaptive_step
from fastlr.kernels.sgd_centres import centre_dense_row, centred_row, sample
from fastlr.kernels.sgd_plain import plain_step
from fastlr.kernels.sgd_state import (
    ACCRUED,
    AVERAGED_STEPS,
    CENTRED,
    SCALE,
    STEPS,
    TOTAL_WEIGHT,
    WAIT,
    Rule,
    State,
    current_bias,
    has_ledger,
    intercept_of,
    line_length,
    settle,
    weight_of,
)
from fastlr.kernels.sgd_visit import Visit, load_columns, load_lines, load_values
from fastlr.kernels.slopes import SQUARED_ERROR
from fastlr.kernels.types import Csr, Indices, Ints, Reals, Values, Vector, entry

# A table of more numbers than this is taken to miss the cache, so its lines are loaded early.
CACHED_NUMBERS = 200_000
# That is done for the row this far ahead, whose columns must have arrived by then.
LINES_AHEAD = 2
# The most that one row adds to the sum of the falls, in classes' units: a spike must not fill it.
LARGEST_FALL = 10.0


class Examples(NamedTuple):
    """The rows `places`, and in that order their weights, their targets and any offsets.

    The last two have a number for each output, unless the targets are `labels` among several. The
    pace starts at `pace`, and falls by `slowing` a row.
    """

    count: int
    places: Ints
    weights: Reals
    targets: Reals
    offsets: Reals
    labels: bool
    has_offsets: bool
    pace: float
    slowing: float


def set_label(rule: Rule, state: State, label: float) -> None:
    """Set the targets from the number of a class; with one output, from the target itself."""
    if state.outputs == 1:
        state.targets[0] = label
    else:
        for c in range(state.outputs):
            state.targets[c] = -1.0 if rule.loss == SQUARED_ERROR else 0.0
        state.targets[whole(label)] = 1.0


def begin(examples: Examples, i: int, rule: Rule, state: State) -> None:
    """Set the targets, and start the scores at the offsets."""
    outputs = state.outputs
    if examples.labels:
        set_label(rule, state, examples.targets[i])
    for c in range(outputs):
        state.scores[c] = examples.offsets[i * outputs + c] if examples.has_offsets else 0.0
        if not examples.labels:
            state.targets[c] = examples.targets[i * outputs + c]


def update(
    values: Values, columns: Indices, visit: Visit, rule: Rule, state: State
) -> tuple[bool, float, float]:
    """Step on a centred row. Returns what `adaptive_step` does."""
    clock, fall = state.clock, 0.0
    if has_ledger(rule):
        for k in range(visit.start, visit.stop):
            if value_at(values, k) != 0.0:
                settle(rule, state, index(columns[k]))
    taken: bool = False
    if rule.adaptive:
        taken, loss, fall = adaptive_step(values, columns, visit, rule, state)
    else:
        taken, loss = plain_step(values, columns, visit, rule, state)
    if taken:
        clock[STEPS] += 1.0
        if rule.average > 0 and clock[STEPS] >= rule.average:
            clock[ACCRUED] += clock[SCALE]
            clock[AVERAGED_STEPS] += 1.0
            for c in range(state.outputs):
                state.bias_sums[c] += current_bias(rule, state, c)
    return taken, loss, fall if rule.regression else min(fall, LARGEST_FALL)


def sample_due(rule: Rule, state: State) -> bool:
    if rule.adaptive:
        state.clock[WAIT] -= 1.0
    return rule.adaptive and state.clock[WAIT] <= 0.0


def learn_sparse(
    values: Values, columns: Indices, visit: Visit, rule: Rule, state: State
) -> tuple[bool, float, float]:
    """Learn from one sparse row, whose targets and offsets are in the state."""
    start, stop = visit.start, visit.stop
    if sample_due(rule, state) and not sample(values, columns, start, stop, rule, state):
        return False, 0.0, 0.0
    if state.clock[CENTRED] == 0.0:
        return update(values, columns, visit, rule, state)
    load_values(values, visit.later, visit.later_stop + 7)
    count = centred_row(values, columns, start, stop, state)
    load_columns(columns, visit.later, visit.later_stop)
    load_lines(columns, visit.near, visit.near_stop, state.table, state.outputs + 1)
    centred = Visit(0, count, 0, 0, 0, 0, visit.weight, visit.pace, False)
    return update(state.values, state.columns, centred, rule, state)


@entry
def run_sparse(X: Csr, examples: Examples, rule: Rule, state: State) -> tuple[int, float, float]:
    """Returns how many steps were taken before one would not be finite, and two weighted sums.

    They are of the rows' losses, and of the amounts by which their own steps lowered them.
    """
    places, losses, falls = examples.places, 0.0, 0.0
    for i in range(examples.count):
        later = later_stop = near = near_stop = index(0)
        if i + 2 * ROWS_AHEAD < examples.count:
            prefetch(X.starts, places[i + 2 * ROWS_AHEAD])
            prefetch(X.starts, places[i + 2 * ROWS_AHEAD] + 1)
            later = X.starts[places[i + ROWS_AHEAD]]
            later_stop = min(X.starts[places[i + ROWS_AHEAD] + 1], later + PREFETCHED_ENTRIES)
            if state.features * line_length(rule, state) > CACHED_NUMBERS:
                near = X.starts[places[i + LINES_AHEAD]]
                near_stop = X.starts[places[i + LINES_AHEAD] + 1]
        start, stop = index(X.starts[places[i]]), index(X.starts[places[i] + 1])
        weight, pace = examples.weights[i], examples.pace - i * examples.slowing
        visit = Visit(start, stop, later, later_stop, near, near_stop, weight, pace, False)
        begin(examples, i, rule, state)
        taken, loss, fall = learn_sparse(X.values, X.columns, visit, rule, state)
        if not taken:
            return i, losses, falls
        losses, falls = losses + weight * loss, falls + weight * fall
    return examples.count, losses, falls


@entry
def run_dense(
    X: Values, width: int, examples: Examples, rule: Rule, state: State
) -> tuple[int, float, float]:
    """`run_sparse` for a dense matrix in C order."""
    values, columns, losses, falls = state.values, state.columns, 0.0, 0.0
    for j in range(width):
        columns[j] = j
    for i in range(examples.count):
        later = examples.places[min(i + LINES_AHEAD, examples.count - 1)] * width
        load_values(X, later, later + min(width, PREFETCHED_ENTRIES) + 7)
        start = examples.places[i] * width
        for j in range(width):
            values[j] = value_at(X, start + j)
        if sample_due(rule, state) and not sample(values, columns, 0, width, rule, state):
            return i, losses, falls
        centre_dense_row(state)
        weight, pace = examples.weights[i], examples.pace - i * examples.slowing
        begin(examples, i, rule, state)
        visit = Visit(0, width, 0, 0, 0, 0, weight, pace, True)
        taken, loss, fall = update(values, columns, visit, rule, state)
        if not taken:
            return i, losses, falls
        losses, falls = losses + weight * loss, falls + weight * fall
    return examples.count, losses, falls


@entry
def learn_row(
    values: Reals, columns: Ints, count: int, example: Reals, rule: Rule, state: State
) -> bool:
    """One step, if it is finite. `example` holds the row's label, weight and offset."""
    label, weight, offset, clock = example[0], example[1], example[2], state.clock
    set_label(rule, state, label)
    for c in range(state.outputs):
        state.scores[c] = offset
    mean_weight = (clock[TOTAL_WEIGHT] + weight) / (clock[STEPS] + 1.0)
    visit = Visit(0, count, 0, 0, 0, 0, weight / mean_weight, 1.0, False)
    taken: bool = learn_sparse(values, columns, visit, rule, state)[0]
    clock[TOTAL_WEIGHT] += weight if taken else 0.0
    return taken


@entry
def score_row(
    values: Reals, columns: Ints, count: int, scores: Vector, rule: Rule, state: State
) -> bool:
    """Write one row's scores, and say if they are finite. Columns beyond the table add nothing."""
    check = 0.0
    for c in range(state.outputs):
        total = intercept_of(rule, state, c)
        for k in range(count):
            if columns[k] < state.features:
                total += values[k] * weight_of(rule, state, columns[k], c)
        scores[c] = total
        check += 0.0 * total
    return isfinite(check)


@entry
def predict_row(
    values: Reals, columns: Ints, count: int, result: Vector, rule: Rule, state: State
) -> bool:
    """`score_row`, and then the probabilities of log loss in the scores' place."""
    finite: bool = score_row(values, columns, count, result, rule, state)
    row_probabilities(result, state.outputs, result)
    return finite
