"""A whole proximal Newton iteration for log loss on a small table."""

from fastlr.kernels.coordinate import (
    HUGE,
    JITTER,
    LONGEST_CHANGE,
    PRODUCT_ROUNDING,
    Coordinates,
    Penalties,
    Stop,
    duality_gap,
    penalty_along,
)
from fastlr.kernels.coordinate_gram import face_newton, gram_sweeps, submatrix
from fastlr.kernels.curvature import largest_change, move_scores, rows_hessian_times
from fastlr.kernels.intrinsics import at, dense_dot, fabs, sqrt
from fastlr.kernels.newton import (
    TRIALS,
    VALUE_ROUNDING,
    Table,
    row_curvatures,
    table_gram,
    table_terms,
    table_times,
)
from fastlr.kernels.rows import add_scaled
from fastlr.kernels.types import Ints, IntVector, Reals, Vector, entry

# Sweeps between factorisations, and the most of those.
SWEEPS = 3
FACTORISATIONS = 5


@entry
def proximal_step(
    table: Table,
    parameters: Vector,
    loss: float,
    chosen: Ints,
    columns: Ints,
    penalties: Penalties,
    c: Coordinates,
    stop: Stop,
    state: Vector,
    work: Vector,
    face: IntVector,
) -> tuple[float, float, float, float]:
    """As `newton_step`. `c` has the parameters that move, by output, whose places are `chosen`.

    `work` has room for two Hessians and eleven times the parameters. Returns the loss, the
    penalty's rise, the most that the whole step moves a score, and a bound on the gap after it; or
    a negative loss if no step was taken.
    """
    outputs, free, cells = table.outputs, table.free, table.rows * table.outputs
    size, count = outputs * free, outputs * table.side
    scores, residuals, hessians = state, at(state, cells), at(state, 2 * cells)
    changes, trial, spare = at(state, 3 * cells), at(state, 4 * cells), at(state, 5 * cells)
    direction, start, weights = work, at(work, count), at(work, 2 * count)
    products, hessian = at(work, 3 * count), at(work, 4 * count)
    if loss < 0.0:
        table_times(table, parameters, spare, changes)
        add_scaled(scores, 1.0, changes, cells)
        loss = table_terms(table, scores, residuals, hessians)
    for a in range(outputs):
        for row in range(table.rows):
            spare[row] = residuals[row * outputs + a]
        for j in range(free):
            k = a * free + j
            start[k] = c.weights[k] = parameters[j * outputs + a]
            products[chosen[k]] = dense_dot(table.columns, j * table.rows, spare, table.rows)
            c.slopes[k] = products[chosen[k]] + c.ridges[k] * start[k]
        for b in range(a + 1):
            row_curvatures(table, hessians, a, b, spare)
            block = at(hessian, (a * size + b) * free)
            table_gram(table, spare, at(spare, table.rows), size, block)
    decrease = _minimise(size, hessian, loss, c, stop, at(hessian, size * size), face)
    for j in range(table.side):
        for a in range(outputs):
            move = c.weights[a * free + j] - start[a * free + j] if j < free else 0.0
            direction[j * outputs + a] = move
    table_times(table, direction, spare, changes)
    change = largest_change(0, table.rows, changes, hessians, table.weights, outputs, outputs > 1)
    step, gap = 1.0, HUGE
    if change <= LONGEST_CHANGE:
        rows = (
            0.5 * (1.0 + change) * _add_products(table, hessians, changes, trial, spare, products)
        )
        gap = duality_gap(
            size, chosen, columns, c, free, outputs, penalties, parameters, products, loss, rows
        )
        # What was forgiven may hide a shift of all classes, which only the penalty sees.
        for k in range(size):
            gap += c.tolerances[k] * max(fabs(start[k]), fabs(c.weights[k]))
    for _ in range(TRIALS):
        move_scores(0, cells, scores, changes, step, trial)
        tried = table_terms(table, trial, residuals, hessians)
        rise = penalty_along(size, columns, penalties, start, c.weights, step, weights)
        if tried + rise <= loss * (1.0 + VALUE_ROUNDING) - 0.1 * step * decrease:
            add_scaled(scores, step, changes, cells)
            for a in range(outputs):
                for j in range(free):
                    parameters[j * outputs + a] = weights[a * free + j]
            return tried, rise, change, gap - (loss - tried - rise)
        step *= 0.4
    return -1.0, 0.0, change, gap


def _add_products(
    table: Table, hessians: Reals, changes: Reals, duals: Vector, spare: Vector, products: Vector
) -> float:
    """Add [X 1]' D changes to `products`, and return changes' D changes."""
    outputs, cells = table.outputs, table.rows * table.outputs
    for k in range(cells):
        duals[k] = changes[k]
    rows_hessian_times(0, table.rows, hessians, table.weights, outputs, outputs > 1, duals)
    for a in range(outputs):
        for row in range(table.rows):
            spare[row] = duals[row * outputs + a]
        for j in range(table.free):
            products[j * outputs + a] += dense_dot(table.columns, j * table.rows, spare, table.rows)
    return fabs(dense_dot(changes, 0, duals, cells))


def _minimise(
    size: int,
    hessian: Vector,
    loss: float,
    c: Coordinates,
    stop: Stop,
    work: Vector,
    face: IntVector,
) -> float:
    """Given the Hessian's lower triangle."""
    jitter, added, moves, factor = work, at(work, size), at(work, 2 * size), at(work, 6 * size)
    for j in range(size):
        for k in range(j):
            hessian[k * size + j] = hessian[j * size + k]
        jitter[j] = JITTER * hessian[j * size + j] + 1e-300
        added[j], c.tolerances[j] = (
            jitter[j] + c.ridges[j],
            PRODUCT_ROUNDING * sqrt(hessian[j * size + j] * loss),
        )
    total = 0.0
    for _ in range(FACTORISATIONS):
        gain, met, changes, count = gram_sweeps(size, hessian, jitter, c, stop, SWEEPS, face, moves)
        total += gain
        if met or count == 0 or (changes == 0 and gain < JITTER * total):
            break
        submatrix(count, face, hessian, size, added, factor)
        if not _factorised(count, factor):
            break
        for j in range(size):
            moves[j] = 0.0
        total += face_newton(count, face, factor, c, size, at(work, 3 * size), moves)[0]
        for j in range(size):
            c.slopes[j] += dense_dot(hessian, j * size, moves, size) + c.ridges[j] * moves[j]
    return total


def _factorised(size: int, matrix: Vector) -> bool:
    """Cholesky's method, in place on the upper triangle."""
    for a in range(size):
        line = at(matrix, a * size)
        for b in range(a):
            above = at(matrix, b * size + a)
            add_scaled(at(line, a), -above[0], above, size - a)
        if not line[a] > 0.0:
            return False
        scale = 1.0 / sqrt(line[a])
        for b in range(a, size):
            line[b] *= scale
    return True
