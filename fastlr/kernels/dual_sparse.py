"""The dual solver's pass over sparse rows, in the batches of dual_batches.py.

`table` has a line for each feature and a last one for the intercept: the weight of each output,
then the step size, which is how far a unit change in a residual moves those weights.

X has a row for each part of each of the user's rows: number `row * parts + part`.
"""

from fastlr.kernels.dual_batches import Batches, prefetch_duals, products_of, spans, take_steps
from fastlr.kernels.dual_steps import (
    BINOMIAL,
    DualRows,
    binomial_step,
    gaussian_step,
    prefetch_dual,
)
from fastlr.kernels.intrinsics import add_four, at, index, prefetch, value_at
from fastlr.kernels.rows import (
    PREFETCHED_ENTRIES,
    ROWS_AHEAD,
    add_scaled,
    block_add,
    block_dot,
    prefetch_entries,
    prefetch_stream,
    prefetch_weights,
    row_add,
    row_dot,
)
from fastlr.kernels.team import end_after, finish_task, next_task
from fastlr.kernels.types import Csr, Ints, IntVector, Reals, Vector, entry

# Up to this many numbers for each part, the table is near enough that prefetching it only costs.
NEAR_WEIGHTS = 500_000


@entry
def sparse_pass(
    team: IntVector, member: int, X: Csr, rows: DualRows, batches: Batches, table: Vector
) -> None:
    phase, part = next_task(team, member)
    while part >= 0:
        before, start, stop = spans(batches, phase)
        if phase & 1:
            take_steps(rows, batches, phase, part)
        else:
            if rows.outputs == 1:  # With this known to be 1, the compiler drops the tests of it.
                _apply(X, batches, part, before, start, 1, table)
            else:
                _apply(X, batches, part, before, start, rows.outputs, table)
            prefetch_duals(rows, batches, part, start, stop)
            _score(X, batches, part, before, start, stop, rows.outputs, table)
            if start == stop:
                end_after(team, phase)
        finish_task(team, phase, part)
        phase, part = next_task(team, member)


@entry
def sequential_pass(X: Csr, rows: DualRows, order: Ints, count: int, table: Vector) -> None:
    """For one output on one thread. Row by row is then quicker, as weights are moved at once."""
    intercept, step_size = table[2 * X.width], table[2 * X.width + 1]
    for position in range(count):
        prefetch(X.starts, order[min(position + 2 * ROWS_AHEAD, count - 1)])
        prefetch_weights(X, order, position, count, table, 2)
        row, soon = order[position], order[min(position + ROWS_AHEAD, count - 1)]
        prefetch_dual(rows, soon)
        start, stop = index(X.starts[row]), index(X.starts[row + 1])
        score, square = _single_products(X, start, stop, table)
        score += intercept + (rows.offsets[row] if rows.has_offsets else 0.0)
        if rows.family == BINOMIAL:
            change = binomial_step(rows, row, score, square + step_size)
        else:
            change = gaussian_step(rows, row, score, square + step_size)
        _move_row(X, start, stop, X.starts[soon], X.starts[soon + 1], change, table, 1, table)
        intercept += change * step_size
    table[2 * X.width] = intercept


def _entries(X: Csr, batches: Batches, part: int, position: int) -> tuple[int, int]:
    row = batches.order[min(position, batches.last - 1)] * batches.parts + part
    return index(X.starts[row]), index(X.starts[row + 1])


def _apply(
    X: Csr, batches: Batches, part: int, first: int, last: int, outputs: int, table: Vector
) -> None:
    for slot in range(last - first):
        start, stop = _entries(X, batches, part, first + slot)
        wanted, end = _entries(X, batches, part, last + slot)
        changes = at(batches.changes, slot * outputs)
        _move_row(X, start, stop, wanted, end, changes[0], changes, outputs, table)
    if part == batches.parts - 1:
        line = at(table, (outputs + 1) * X.width)
        for c in range(outputs):
            total = 0.0
            for slot in range(last - first):
                total += batches.changes[slot * outputs + c]
            line[c] += line[outputs] * total


def _move_row(
    X: Csr,
    start: int,
    stop: int,
    wanted: int,
    end: int,
    change: float,
    changes: Reals,
    outputs: int,
    table: Vector,
) -> None:
    """Meanwhile the entries `wanted` to `end` load, a few at a time, as few misses can be open."""
    k, end = start, min(end, wanted + PREFETCHED_ENTRIES)
    while k + 4 <= stop:
        prefetch(X.values, min(wanted, end))
        prefetch(X.columns, min(wanted, end))
        for j in range(4):
            _move_weights(X, k + j, change, changes, outputs, table)
        k, wanted = k + 4, wanted + 8
    for j in range(k, stop):
        _move_weights(X, j, change, changes, outputs, table)
    prefetch_entries(X, wanted, end + 7)


def _move_weights(
    X: Csr, k: int, change: float, changes: Reals, outputs: int, table: Vector
) -> None:
    """One output has a `change`, and several have `changes`."""
    if outputs == 1:
        line = at(table, 2 * index(X.columns[k]))
        line[0] += change * value_at(X.values, k) * line[1]
    else:
        line = at(table, (outputs + 1) * index(X.columns[k]))
        add_scaled(line, value_at(X.values, k) * line[outputs], changes, outputs)


def _score(
    X: Csr,
    batches: Batches,
    part: int,
    probe: int,
    first: int,
    last: int,
    outputs: int,
    table: Reals,
) -> None:
    length, size = outputs + 1, last - first
    products, intercepts = products_of(batches, part, outputs), at(table, length * X.width)
    owns_intercepts: bool = part == batches.parts - 1
    far: bool = X.width * length > NEAR_WEIGHTS * batches.parts
    for slot in range(size + 1):
        prefetch(X.starts, batches.order[min(last + slot, batches.last - 1)] * batches.parts + part)
        wanted = end = index(0)
        if far:
            wanted, end = _entries(X, batches, part, first + slot + (2 if outputs == 1 else 1))
        start, stop = _entries(X, batches, part, first + slot if slot < size else probe)
        line = at(products, slot * length)
        if outputs == 1:
            for k in range(wanted, end):
                prefetch(table, 2 * index(X.columns[k]))
            score, square = _single_products(X, start, stop, table)
            if owns_intercepts:
                score, square = score + intercepts[0], square + intercepts[1]
            line[0], line[1] = score, square
        else:
            for c in range(length):
                line[c] = intercepts[c] if owns_intercepts else 0.0
            _add_products(X, start, stop, wanted, end, table, outputs, line)


def _single_products(X: Csr, start: int, stop: int, table: Reals) -> tuple[float, float]:
    """The sums of x weight and of x^2 step size, in two chains each."""
    score = square = other_score = other_square = 0.0
    k = start
    while k + 2 <= stop:
        a, first = value_at(X.values, k), at(table, 2 * index(X.columns[k]))
        b, second = value_at(X.values, k + 1), at(table, 2 * index(X.columns[k + 1]))
        score += a * first[0]
        square += a * a * first[1]
        other_score += b * second[0]
        other_square += b * b * second[1]
        k += 2
    if k < stop:
        a, first = value_at(X.values, k), at(table, 2 * index(X.columns[k]))
        score += a * first[0]
        square += a * a * first[1]
    return score + other_score, square + other_square


def _add_products(
    X: Csr, start: int, stop: int, wanted: int, end: int, table: Reals, outputs: int, sums: Vector
) -> None:
    """Four features at a time, while the lines for the entries `wanted` to `end` load."""
    square, stride, k = 0.0, outputs + 1, start
    while k + 4 <= stop:
        _prefetch_lines(X, wanted, min(wanted + 4, end), table, stride)
        a, first = value_at(X.values, k), at(table, index(X.columns[k]) * stride)
        b, second = value_at(X.values, k + 1), at(table, index(X.columns[k + 1]) * stride)
        c, third = value_at(X.values, k + 2), at(table, index(X.columns[k + 2]) * stride)
        d, fourth = value_at(X.values, k + 3), at(table, index(X.columns[k + 3]) * stride)
        add_four(sums, outputs, a, first, b, second, c, third, d, fourth)
        square += (a * a * first[outputs] + b * b * second[outputs]) + (
            c * c * third[outputs] + d * d * fourth[outputs]
        )
        k, wanted = k + 4, wanted + 4
    _prefetch_lines(X, wanted, end, table, stride)
    while k < stop:
        a, first = value_at(X.values, k), at(table, index(X.columns[k]) * stride)
        add_scaled(sums, a, first, outputs)
        square += a * a * first[outputs]
        k += 1
    sums[outputs] += square


def _prefetch_lines(X: Csr, start: int, stop: int, table: Reals, stride: int) -> None:
    for k in range(start, stop):
        line = at(table, index(X.columns[k]) * stride)
        for j in range(0, stride, 8):
            prefetch(line, j)
        prefetch(line, stride - 1)


@entry
def both_products(
    X: Csr,
    first: int,
    last: int,
    outputs: int,
    parameters: Reals,
    residuals: Reals,
    scores: Vector,
    total: Vector,
) -> None:
    """scores = [X 1] parameters, and total += X' residuals."""
    intercepts = at(parameters, X.width * outputs)
    for row in range(first, last):
        start, stop = X.starts[row], X.starts[row + 1]
        prefetch_stream(X, start, stop)
        if outputs == 1:
            scores[row] = intercepts[0] + row_dot(X.values, X.columns, start, stop, parameters)
            row_add(X.values, X.columns, start, stop, total, residuals[row])
        else:
            own = at(scores, row * outputs)
            for c in range(outputs):
                own[c] = intercepts[c]
            block_dot(X.values, X.columns, start, stop, parameters, outputs, own)
            block_add(
                X.values, X.columns, start, stop, total, outputs, at(residuals, row * outputs)
            )
