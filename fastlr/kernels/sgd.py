"""One SGD update under either rule, and a pass of them over sparse or dense rows."""

from typing import NamedTuple

from fastlr.kernels.intrinsics import at, fabs, index, isfinite, prefetch, value_at, whole
from fastlr.kernels.links import row_probabilities
from fastlr.kernels.rows import PREFETCHED_ENTRIES, ROWS_AHEAD
from fastlr.kernels.sgd_adaptive import adaptive_block_step, adaptive_step
from fastlr.kernels.sgd_centres import centre_dense_row, gather, sample
from fastlr.kernels.sgd_plain import plain_block_step, plain_step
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
    penalties,
    settle,
    shrunk,
    weight_of,
)
from fastlr.kernels.sgd_visit import Visit, load_columns, load_values
from fastlr.kernels.slopes import SQUARED_ERROR
from fastlr.kernels.types import Csr, Indices, Ints, IntVector, Reals, Values, Vector, entry

# A table of more numbers than this is taken to miss the cache, so its lines are loaded early.
CACHED_NUMBERS = 400_000
# That is done for the row this far ahead, whose columns must have arrived by then.
LINES_AHEAD = 2
# A shorter dense row is quicker in the sparse loops.
SIMD_WIDTH = 24
# The most that one row adds to the sum of the falls, in classes' units: a spike must not fill it.
LARGEST_FALL = 10.0


class Examples(NamedTuple):
    """The rows `places`, and for every row of the matrix its targets, and any weight and offsets.

    Targets and offsets have a number for each output, unless the targets are `labels` of classes.
    A weight is multiplied by `scale`. The pace starts at `pace`, and falls by `slowing` a row.
    """

    length: int
    places: Ints
    targets: Reals
    weights: Reals
    offsets: Reals
    labels: bool
    has_weights: bool
    has_offsets: bool
    scale: float
    pace: float
    slowing: float


def set_label(rule: Rule, state: State, label: float) -> None:
    """Set several outputs' targets from the number of a class, and their scores to zero."""
    for c in range(state.outputs):
        state.targets[c], state.scores[c] = -1.0 if rule.loss == SQUARED_ERROR else 0.0, 0.0
    state.targets[whole(label)] = 1.0


def begin(
    examples: Examples, i: int, rule: Rule, state: State
) -> tuple[float, float, float, float]:
    """The target, offset, weight and pace of step i. Those of several outputs go in the state."""
    row, outputs = examples.places[i], state.outputs
    if outputs > 1 and examples.labels:
        set_label(rule, state, examples.targets[row])
    for c in range(outputs if outputs > 1 else 0):
        state.scores[c] = examples.offsets[row * outputs + c] if examples.has_offsets else 0.0
        if not examples.labels:
            state.targets[c] = examples.targets[row * outputs + c]
    offset = examples.offsets[row] if examples.has_offsets else 0.0
    weight = examples.scale * (examples.weights[row] if examples.has_weights else 1.0)
    return examples.targets[row], offset, weight, examples.pace - i * examples.slowing


def step_in_room(visit: Visit, rule: Rule, state: State) -> tuple[bool, float, float]:
    """Any step, on a centred row in the state's room. Returns what `adaptive_step` does."""
    values, columns, clock, fall = state.values, state.columns, state.clock, 0.0
    for k in range(visit.stop if has_ledger(rule) else 0):
        if values[k] != 0.0:
            settle(rule, state, columns[k])
    taken: bool = False
    if rule.adaptive and state.outputs > 1:
        taken, loss, fall = adaptive_block_step(visit, rule, state)
    elif rule.adaptive:
        lasso = penalties(rule, state)[1]
        taken, loss, fall = adaptive_step(values, columns, visit, rule, state, lasso)
    elif state.outputs > 1:
        taken, loss = plain_block_step(visit, rule, state)
    else:
        taken, loss = plain_step(values, columns, visit, rule, state)
    if taken and rule.average > 0 and clock[STEPS] + 1.0 >= rule.average:
        clock[ACCRUED] += clock[SCALE]
        clock[AVERAGED_STEPS] += 1.0
        for c in range(state.outputs):
            state.bias_sums[c] += current_bias(rule, state, c)
    return taken, loss, fall


def is_simple(rule: Rule, state: State) -> bool:
    """Whether a step can read its row where it lies, and needs no L1 threshold."""
    return state.outputs == 1 and rule.l1 == 0.0 and rule.average == 0


def sample_due(rule: Rule, state: State) -> bool:
    if rule.adaptive:
        state.clock[WAIT] -= 1.0
    return rule.adaptive and state.clock[WAIT] <= 0.0


def learn_sparse(
    values: Values, columns: Indices, visit: Visit, rule: Rule, state: State
) -> tuple[bool, float, float]:
    start, stop = visit.start, visit.stop
    if sample_due(rule, state) and not sample(values, columns, start, stop, rule, state):
        return False, 0.0, 0.0
    if not is_simple(rule, state) or state.clock[CENTRED] > 0.0:
        load_values(values, visit.later, visit.later_stop + 7)
        count = gather(values, columns, start, stop, state, line_length(rule, state))
        load_columns(columns, visit.later, visit.later_stop)
        numbers = visit.target, visit.offset, visit.weight, visit.pace
        return step_in_room(in_room(count, numbers, False), rule, state)
    if rule.adaptive:
        return adaptive_step(values, columns, visit, rule, state, 0.0)
    taken, loss = plain_step(values, columns, visit, rule, state)
    return taken, loss, 0.0


def in_room(count: int, numbers: tuple[float, float, float, float], dense: bool) -> Visit:
    return Visit(0, count, 0, 0, 0, 0, numbers[0], numbers[1], numbers[2], numbers[3], dense)


@entry
def run_sparse(X: Csr, examples: Examples, rule: Rule, state: State) -> tuple[int, float, float]:
    """Returns how many steps were taken before one would not be finite, and two weighted sums.

    They are of the rows' losses, and of the amounts by which their own steps lowered them.
    """
    places, starts, losses, falls = examples.places, X.starts, 0.0, 0.0
    uncached: bool = state.features * line_length(rule, state) > CACHED_NUMBERS
    for i in range(examples.length):
        later = later_stop = near = near_stop = index(0)
        if i + 2 * ROWS_AHEAD < examples.length:
            prefetch(starts, places[i + 2 * ROWS_AHEAD])
            prefetch(examples.targets, places[i + 2 * ROWS_AHEAD])
            later = starts[places[i + ROWS_AHEAD]]
            later_stop = min(starts[places[i + ROWS_AHEAD] + 1], later + PREFETCHED_ENTRIES)
            if uncached:
                near, near_stop = (
                    starts[places[i + LINES_AHEAD]],
                    starts[places[i + LINES_AHEAD] + 1],
                )
        start, stop = starts[places[i]], starts[places[i] + 1]
        target, offset, weight, pace = begin(examples, i, rule, state)
        visit = Visit(
            start, stop, later, later_stop, near, near_stop, target, offset, weight, pace, False
        )
        taken, loss, fall = learn_sparse(X.values, X.columns, visit, rule, state)
        if not taken:
            return i, losses, falls
        state.clock[STEPS] += 1.0
        losses, falls = losses + weight * loss, falls + weight * counted(rule, fall)
    return examples.length, losses, falls


@entry
def run_dense(
    X: Values, width: int, examples: Examples, rule: Rule, state: State
) -> tuple[int, float, float]:
    """`run_sparse` for a dense matrix in C order."""
    values, columns, losses, falls = state.values, state.columns, 0.0, 0.0
    for j in range(width):
        columns[j] = j
    for i in range(examples.length):
        later = examples.places[min(i + ROWS_AHEAD, examples.length - 1)]
        prefetch(examples.targets, later)
        load_values(X, later * width, later * width + min(width, PREFETCHED_ENTRIES) + 7)
        start, numbers, fall = examples.places[i] * width, begin(examples, i, rule, state), 0.0
        taken: bool = False
        if is_simple(rule, state) and not rule.adaptive:
            target, offset, weight, pace = numbers
            visit = Visit(start, start + width, 0, 0, 0, 0, target, offset, weight, pace, True)
            taken, loss = plain_step(X, columns, visit, rule, state)
        else:
            for j in range(width):
                values[j] = value_at(X, start + j)
            if sample_due(rule, state) and not sample(values, columns, 0, width, rule, state):
                return i, losses, falls
            centre_dense_row(state)
            taken, loss, fall = step_in_room(
                in_room(width, numbers, width >= SIMD_WIDTH), rule, state
            )
        if not taken:
            return i, losses, falls
        state.clock[STEPS] += 1.0
        losses, falls = losses + numbers[2] * loss, falls + numbers[2] * counted(rule, fall)
    return examples.length, losses, falls


def counted(rule: Rule, fall: float) -> float:
    return fall if rule.regression else min(fall, LARGEST_FALL)


@entry
def shuffle(rows: IntVector, count: int, uniforms: Reals) -> None:
    """Fisher and Yates's shuffle, from random numbers in [0, 1)."""
    for k in range(1, count):
        other = min(whole(uniforms[k] * (k + 1)), k)
        rows[k], rows[other] = rows[other], rows[k]


@entry
def learn_row(
    values: Reals, columns: Ints, count: int, example: Reals, rule: Rule, state: State
) -> bool:
    """One step, if it is finite. `example` holds the row's label, its weight, and one offset."""
    label, weight, clock = example[0], example[1], state.clock
    if state.outputs > 1:
        set_label(rule, state, label)
    relative = weight * ((clock[STEPS] + 1.0) / (clock[TOTAL_WEIGHT] + weight))
    visit = in_room(count, (label, example[2], relative, 1.0), False)
    if not learn_sparse(values, columns, visit, rule, state)[0]:
        return False
    clock[STEPS] += 1.0
    clock[TOTAL_WEIGHT] += weight
    return True


@entry
def score_row(
    values: Reals, columns: Ints, count: int, scores: Vector, rule: Rule, state: State
) -> bool:
    """Write one row's scores, and say if they are finite. Columns beyond the table add nothing."""
    ridge, lasso = penalties(rule, state)
    check = 0.0
    for c in range(state.outputs):
        total = intercept_of(rule, state, c)
        if rule.adaptive and rule.average == 0:  # `weight_of`, with its choices made once.
            for k in range(count):
                if columns[k] < state.features:
                    line = at(state.table, columns[k] * (state.outputs + 1))
                    weight = shrunk(line[c], lasso) / (fabs(line[state.outputs]) + ridge)
                    total += values[k] * weight
        else:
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
