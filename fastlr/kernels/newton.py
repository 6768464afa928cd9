"""A whole Newton iteration for log loss with an L2 penalty. solvers/exact_steps.py calls it.

It takes only the plain case: a Hessian whose Cholesky factor has no small pivot, and a line that
is soon searched. Softmax's first class stays still, and the step is centred afterwards.
"""

from typing import NamedTuple

from fastlr.kernels.curvature import along, largest_change, move_scores
from fastlr.kernels.intrinsics import at, dense_dot, fabs, four_dots, index, sqrt
from fastlr.kernels.rows import add_scaled
from fastlr.kernels.terms import binomial_terms, multinomial_terms
from fastlr.kernels.types import Ints, Reals, Vector, entry

# The smallest squared pivot of the equilibrated Hessian that is trusted without pivoting.
PLAIN_PIVOT = 1e-8
# A step is near enough the line's minimum when its slope has shrunk to this share of the first.
FLATNESS = 0.15
TRIALS = 4
# Objective values closer than this, relatively, cannot be told apart.
VALUE_ROUNDING = 1e-14


class Table(NamedTuple):
    """`columns` is [X 1]', with room for three more lines. The first `free` of its `side` move."""

    columns: Reals
    rows: int
    side: int
    free: int
    outputs: int
    soft: bool
    labels: Ints
    shares: Reals
    weights: Reals
    l2: Reals


@entry
def newton_step(
    table: Table, parameters: Vector, loss: float, state: Vector, work: Vector
) -> tuple[float, float, float, float, float]:
    """Move `parameters`, and the rows' scores, residuals and hessians that `state` begins with.

    With a negative `loss`, the scores hold only the offsets so far. `state` has room for seven
    arrays of their size; `work` for the Hessian and five times the parameters.

    Returns the loss, the objective, the squared decrement, the most that the whole direction moves
    a score, and the step's length. That is 0 if nothing moved, and `state` is then spoilt.
    """
    cells, count = table.rows * table.outputs, table.side * table.outputs
    scores, residuals, hessians = state, at(state, cells), at(state, 2 * cells)
    changes, trial, spare = at(state, 3 * cells), at(state, 4 * cells), at(state, 5 * cells)
    direction = work
    coupled: bool = table.outputs > 1
    if loss < 0.0:
        table_times(table, parameters, spare, changes)
        add_scaled(scores, 1.0, changes, cells)
        loss = table_terms(table, scores, residuals, hessians)
    decrement = _direction(table, parameters, residuals, hessians, spare, work)
    if not decrement > 0.0:
        return loss, 0.0, 0.0, 0.0, 0.0
    table_times(table, direction, spare, changes)
    change = largest_change(0, table.rows, changes, hessians, table.weights, table.outputs, coupled)
    level = tilt = bend = 0.0
    for k in range(count):
        l2 = table.l2[k // table.outputs]
        level += 0.5 * l2 * parameters[k] * parameters[k]
        tilt += l2 * parameters[k] * direction[k]
        bend += l2 * direction[k] * direction[k]
    before, step = loss + level, 1.0
    for _ in range(TRIALS):
        move_scores(0, cells, scores, changes, step, trial)
        loss = table_terms(table, trial, residuals, hessians)
        value = loss + level + step * (tilt + 0.5 * step * bend)
        slope, curvature = along(
            0, table.rows, changes, residuals, hessians, table.weights, table.outputs, coupled
        )
        slope += tilt + step * bend
        flat: bool = fabs(slope) <= FLATNESS * decrement or decrement < VALUE_ROUNDING * value
        if flat and value <= before * (1.0 + VALUE_ROUNDING):
            add_scaled(parameters, step, direction, count)
            add_scaled(scores, step, changes, cells)
            return loss, value, decrement, change, step
        step = min(max(step - slope / (curvature + bend + 1e-300), 0.25 * step), 4.0 * step)
    return loss, 0.0, 0.0, 0.0, 0.0


def table_terms(table: Table, scores: Reals, residuals: Vector, hessians: Vector) -> float:
    rows, weights = table.rows, table.weights
    if table.outputs == 1:
        return binomial_terms(0, rows, scores, table.shares, weights, residuals, hessians)
    soft, labels, shares, classes = table.soft, table.labels, table.shares, table.outputs
    return multinomial_terms(
        0, rows, scores, soft, labels, shares, weights, classes, residuals, hessians
    )


def table_times(table: Table, parameters: Reals, spare: Vector, scores: Vector) -> None:
    for c in range(table.outputs):
        for row in range(table.rows):
            spare[row] = 0.0
        for j in range(table.side):
            column = at(table.columns, j * table.rows)
            add_scaled(spare, parameters[j * table.outputs + c], column, table.rows)
        for row in range(table.rows):
            scores[row * table.outputs + c] = spare[row]


def _direction(
    table: Table, parameters: Reals, residuals: Reals, hessians: Reals, spare: Vector, work: Vector
) -> float:
    """Write the Newton direction at the start of `work`. Return its squared decrement, or 0."""
    outputs, free, count = table.outputs, table.free, table.side * table.outputs
    still = index(1 if outputs > 1 else 0)
    size = (outputs - still) * free
    target, diagonal, hessian = at(work, count), at(work, 2 * count), at(work, 3 * count)
    for a in range(still, outputs):
        for row in range(table.rows):
            spare[row] = residuals[row * outputs + a]
        for j in range(free):
            slope = dense_dot(table.columns, j * table.rows, spare, table.rows)
            target[(a - still) * free + j] = -slope - table.l2[j] * parameters[j * outputs + a]
        for b in range(still, a + 1):
            row_curvatures(table, hessians, a, b, spare)
            block = at(hessian, ((a - still) * size + b - still) * free)
            table_gram(table, spare, at(spare, table.rows), size, block)
            for j in range(free):
                block[j * size + j] += table.l2[j] * ((1.0 if a == b else 0.0) - still / outputs)
    decrement = _solve(hessian, size, diagonal, target)
    for j in range(table.side):
        mean = 0.0
        for c in range(outputs):
            work[j * outputs + c] = (
                target[(c - still) * free + j] if c >= still and j < free else 0.0
            )
            mean += work[j * outputs + c] * (still / outputs)
        for c in range(outputs):
            work[j * outputs + c] -= mean
    return decrement


def row_curvatures(table: Table, hessians: Reals, a: int, b: int, curvatures: Vector) -> None:
    """Entry (a, b) of each row's Hessian."""
    for row in range(table.rows):
        own = at(hessians, row * table.outputs)
        other = -own[b]
        if a == b:
            other = 0.0
            for c in range(table.outputs):
                other += own[c] if c != a else 0.0
        curvatures[row] = own[0] if table.outputs == 1 else table.weights[row] * own[a] * other


def table_gram(table: Table, curvatures: Reals, scaled: Vector, stride: int, block: Vector) -> None:
    sums, rows = at(scaled, table.rows), table.rows
    for j in range(table.free):
        for row in range(rows):
            scaled[row] = curvatures[row] * table.columns[j * rows + row]
        for first in range(0, j + 1, 4):
            four_dots(table.columns, first * rows, rows, scaled, rows, sums, 1)
            for k in range(first, min(first + 4, j + 1)):
                block[j * stride + k] = block[k * stride + j] = sums[k - first]


def _solve(matrix: Vector, size: int, inverses: Vector, target: Vector) -> float:
    """Cholesky's method, in place on the lower triangle. Returns target' matrix^-1 target, or 0."""
    total = 0.0
    for i in range(size):
        line = at(matrix, i * size)
        for j in range(i):
            line[j] = (line[j] - dense_dot(matrix, j * size, line, j)) * inverses[j]
        pivot = line[i] - dense_dot(matrix, i * size, line, i)
        if not pivot > PLAIN_PIVOT * line[i] + 1e-300:
            return 0.0
        inverses[i] = 1.0 / sqrt(pivot)
        target[i] = (target[i] - dense_dot(matrix, i * size, target, i)) * inverses[i]
        total += target[i] * target[i]
    for back in range(size):
        i = size - 1 - back
        target[i] *= inverses[i]
        add_scaled(target, -target[i], at(matrix, i * size), i)
    return total
