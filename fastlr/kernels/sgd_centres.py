"""Find the columns that lie far from zero for their spread, such as a year, and centre them.

Rows are sampled ever more thinly, in rounds of 16. A round watches the centred columns and those
of its first row, and takes the range of each without its two lowest and two highest values. So
outliers do not count, and a column that is constant or has more than two zeros is left as it is.
When a centre moves, the intercept makes up for it and no score changes.
"""

from fastlr.kernels.intrinsics import at, fabs, index, power, sqrt, value_at, whole
from fastlr.kernels.sgd_state import (
    CENTRE,
    CENTRED,
    COLUMN,
    HIGHEST,
    LATEST,
    LOWEST,
    ROW_LENGTH,
    SAMPLES,
    WAIT,
    WATCH_PLACES,
    WATCHED,
    Rule,
    State,
    line_of,
    penalties,
    settle,
    shrunk,
)
from fastlr.kernels.sgd_visit import load_line
from fastlr.kernels.types import Indices, Values, Vector

ROUND = 16
# The first two rounds take every row. Then each gap is this many times the one before.
THINNING = 1.03125
# A centre moves when it is this many half-ranges from the middle of the range.
OFF_CENTRE = 2.5
# A precision is lowered only if it is this many times too large.
SLACK = 4.0
# That is done after each of this many rounds, or about 600 rows: the first may all be unusual.
EARLY_ROUNDS = 8
# Values are held below this, so that their squares are finite.
LARGEST_VALUE = 1e140


def prior_precision(rule: Rule, state: State) -> float:
    """A new feature's precision, over its value squared. A new row's score varies alike always."""
    return rule.prior * (1.0 + state.clock[ROW_LENGTH])


def set_precision(line: Vector, outputs: int, precision: float, ridge: float, lasso: float) -> None:
    """Change a feature's precision, and leave its weights."""
    before = fabs(line[outputs]) + ridge
    for c in range(outputs):
        excess = shrunk(line[c], lasso)
        line[c] = (line[c] - excess) + excess / before * (fabs(precision) + ridge)
    line[outputs] = precision


def move_centre(rule: Rule, state: State, watched: Vector, centre: float) -> None:
    outputs, column, shift = state.outputs, whole(watched[COLUMN]), centre - watched[CENTRE]
    line, bias = line_of(rule, state, column), state.bias
    ridge, lasso = penalties(rule, state)
    precision = fabs(line[outputs])
    if rule.average > 0:
        settle(rule, state, column)
    for c in range(outputs):
        bias[c] += shift * (shrunk(line[c], lasso) / (precision + ridge)) * bias[outputs]
        if rule.average > 0:
            state.bias_sums[c] += shift * state.ledger[column * (outputs + 1) + 1 + c]
    watched[CENTRE] = centre


def limit_precision(rule: Rule, state: State, column: int, size: float) -> None:
    """Undo what an offset or an early spike did to the precision of a column of about this size."""
    line = line_of(rule, state, column)
    suited = max(prior_precision(rule, state), state.bias[state.outputs]) * size * size
    if 0.0 < SLACK * suited < fabs(line[state.outputs]):
        ridge, lasso = penalties(rule, state)
        set_precision(line, state.outputs, suited, ridge, lasso)


def end_round(rule: Rule, state: State) -> None:
    """Move the centres that need it, and stop watching the columns that have none."""
    count, kept, full = whole(state.clock[WATCHED]), index(0), 1.0
    for slot in range(count):
        watched = at(state.watch, slot * WATCH_PLACES)
        full += 1.0 if watched[LOWEST + 2] != 0.0 and watched[HIGHEST + 2] != 0.0 else 0.0
    # Centring slows a whole sparse row, so the few full columns of a long one must be further out.
    limit = OFF_CENTRE * max(1.0, sqrt(state.clock[ROW_LENGTH] / full))
    for slot in range(count):
        watched = at(state.watch, slot * WATCH_PLACES)
        low, high, centre = watched[LOWEST + 2], -watched[HIGHEST + 2], watched[CENTRE]
        middle, spread = 0.5 * (low + high), 0.5 * (high - low)
        spread = spread if spread > 0.0 else 0.5 * (-watched[HIGHEST] - watched[LOWEST])
        if centre == 0.0:
            if fabs(middle) > limit * spread > 0.0:
                move_centre(rule, state, watched, middle)
        elif low <= 0.0 <= high:
            move_centre(rule, state, watched, 0.0)
        elif fabs(middle - centre) > OFF_CENTRE * spread:
            move_centre(rule, state, watched, middle)
        young: bool = (
            state.clock[SAMPLES] <= EARLY_ROUNDS * ROUND or centre == 0.0 != watched[CENTRE]
        )
        column, centre = whole(watched[COLUMN]), watched[CENTRE]
        if young:
            limit_precision(rule, state, column, fabs(middle - centre) + spread)
        state.slots[column] = 0
        if centre != 0.0:
            watch(state, kept, column, centre)
            kept += 1
    state.clock[WATCHED] = state.clock[CENTRED] = kept


def watch(state: State, slot: int, column: int, centre: float) -> None:
    watched = at(state.watch, slot * WATCH_PLACES)
    watched[COLUMN], watched[CENTRE], watched[LATEST] = column, centre, 0.0
    for place in range(LOWEST, WATCH_PLACES):
        watched[place] = LARGEST_VALUE
    state.slots[column] = slot + 1


def keep_lowest(lowest: Vector, value: float) -> None:
    for place in range(3):
        lowest[place], value = min(lowest[place], value), max(lowest[place], value)


def sample(
    values: Values, columns: Indices, start: int, stop: int, rule: Rule, state: State
) -> bool:
    """Take note of a row, unless it has a value that is too large."""
    clock, length = state.clock, 0.0
    for k in range(start, stop):
        if fabs(value_at(values, k)) > LARGEST_VALUE:
            return False
        length += 1.0 if value_at(values, k) != 0.0 else 0.0
    clock[SAMPLES] += 1.0
    clock[ROW_LENGTH] += (length - clock[ROW_LENGTH]) / clock[SAMPLES]
    clock[WAIT] = power(THINNING, clock[SAMPLES] - 2 * ROUND)
    if not rule.fit_intercept:
        return True
    turn, count = whole(clock[SAMPLES]) % ROUND, whole(clock[WATCHED])
    for k in range(start, stop):
        column, value = index(columns[k]), value_at(values, k)
        if turn == 1 and value != 0.0 and state.slots[column] == 0:
            watch(state, count, column, 0.0)
            count += 1
        if state.slots[column] > 0:
            state.watch[(index(state.slots[column]) - 1) * WATCH_PLACES + LATEST] = value
    clock[WATCHED] = count
    for slot in range(count):
        watched = at(state.watch, slot * WATCH_PLACES)
        keep_lowest(at(watched, LOWEST), watched[LATEST])
        keep_lowest(at(watched, HIGHEST), -watched[LATEST])
        watched[LATEST] = 0.0
    if turn == 0:
        end_round(rule, state)
    return True


def gather(values: Values, columns: Indices, start: int, stop: int, state: State, line: int) -> int:
    """Copy a sparse row less the centres to the state's room. Returns its number of entries."""
    centred = count = whole(state.clock[CENTRED])
    room, places, slots, watch_lines = state.values, state.columns, state.slots, state.watch
    for slot in range(centred):
        room[slot] = -watch_lines[slot * WATCH_PLACES + CENTRE]
        places[slot] = whole(watch_lines[slot * WATCH_PLACES + COLUMN])
    for k in range(start, stop):
        column = index(columns[k])
        load_line(state.table, column, line)
        if centred > 0 and 0 < slots[column] <= centred:
            room[slots[column] - 1] += value_at(values, k)
        else:
            room[count], places[count] = value_at(values, k), column
            count += 1
    return count


def centre_dense_row(state: State) -> None:
    for slot in range(whole(state.clock[CENTRED])):
        watched = at(state.watch, slot * WATCH_PLACES)
        state.values[whole(watched[COLUMN])] -= watched[CENTRE]
