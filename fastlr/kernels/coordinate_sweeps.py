"""Coordinate descent on a quadratic model of the loss, by the columns of X.

The rows are cut into parts, and line `j * parts + part` of `X` is one part of column j. A round is
a list of batches. Each part takes the products of a batch's columns with its own rows; after a
barrier, every part works out the same steps from their sums and updates its own rows. With one
part a batch is one weight, and the steps are exact. An empty batch passes to another output.
"""

from typing import NamedTuple

from fastlr.kernels.coordinate import Coordinates, best_weight, descent_rate, gap_share, step_gain
from fastlr.kernels.intrinsics import at, dense_dot, index, sqrt, value_at
from fastlr.kernels.rows import prefetch_entries, row_dot
from fastlr.kernels.team import finish_task, next_task
from fastlr.kernels.types import Csr, Ints, IntVector, Reals, Vector, entry

# The most weights in a batch, and the entries for each part that make one worth a barrier.
BATCH = 32
BATCH_ENTRIES = 3000
# Starting on a column costs as much as this many entries.
VISIT_COST = 15
# In a round a weight is visited at most this often, and at least this often on average.
MOST_VISITS = 8
FEWEST_VISITS = 0.1
# One batch in so many is audited.
AUDIT = 8


class Rows(NamedTuple):
    """The arrays are (outputs, rows). `products` is `curvatures` times the change in the scores.

    The intercepts' change is left out of it. For coupled outputs, a row's Hessian is its mass times
    diag(p) - p p', `curvatures` is the diagonal of that, and `means` is p . change.
    """

    parts: int
    cuts: Ints
    dense: bool
    curvatures: Reals
    products: Vector
    coupled: bool
    probabilities: Reals
    masses: Reals
    means: Vector


class Intercepts(NamedTuple):
    """Each follows its output's weights to its best value. Every part keeps a copy of `moves`."""

    slopes: Reals
    inverses: Reals
    moves: Vector
    stride: int


class Visits(NamedTuple):
    """For each weight: its column, its Hessian entries, and how its last visits went."""

    columns: Ints
    curvatures: Reals
    with_intercept: Reals
    costs: Reals
    gains: Vector
    gaps: Vector
    credits: Vector


class Round(NamedTuple):
    """Batch b is `order[bounds[b]:bounds[b + 1]]`, all of `outputs[b]`.

    `exchange` carries the products and the weights over a barrier. `gains` holds the gain of all
    batches, then that of the audited ones. `losses` holds, `BATCH` apart, what each part found
    that the audited steps lost by ignoring each other.
    """

    order: IntVector
    bounds: IntVector
    outputs: IntVector
    exchange: Vector
    gains: Vector
    losses: Vector


@entry
def column_moments(
    X: Csr,
    rows: Rows,
    columns: Ints,
    outputs: Ints,
    first: int,
    last: int,
    sums: Vector,
    squares: Vector,
) -> None:
    """Each weight's sums of curvature times x and times x^2."""
    for j in range(first, last):
        own = at(rows.curvatures, outputs[j] * X.width)
        start, stop = X.starts[columns[j] * rows.parts], X.starts[(columns[j] + 1) * rows.parts]
        total = square = 0.0
        for k in range(start, stop):
            term = own[k - start if rows.dense else index(X.columns[k])] * value_at(X.values, k)
            total += term
            square += term * value_at(X.values, k)
        sums[j], squares[j] = total, square


@entry
def plan_round(
    count: int,
    outputs: int,
    groups: Ints,
    visits: Visits,
    everyone: bool,
    batch: int,
    entries: int,
    plan: Round,
) -> int:
    """Visit each weight once, or in proportion to the root of its gain over its cost.

    Either way a round costs about the same. The order is cyclic, which over-relaxation needs.
    Output c has the weights `groups[c]` to `groups[c + 1]`. Returns the number of batches.
    """
    work = urgent = 0.0
    for j in range(count):
        work += visits.costs[j]
        urgent += sqrt(visits.gains[j] * visits.costs[j])
    passes = 1 if everyone or not urgent > 0.0 else MOST_VISITS
    rates = at(visits.credits, count)
    for j in range(count):
        rate = sqrt(visits.gains[j] / visits.costs[j]) * work / urgent if passes > 1 else 1.0
        rates[j] = min(max(rate, FEWEST_VISITS) / passes, 1.0)
    batches = planned = index(0)
    plan.bounds[0] = 0
    for output in range(outputs + 1):
        plan.outputs[batches], plan.bounds[batches + 1] = (
            output if output < outputs else -1,
            planned,
        )
        batches += 1
        for _ in range(passes if output < outputs else 0):
            begun, load = planned, 0.0
            for j in range(groups[output], groups[output + 1]):
                credit = visits.credits[j] + rates[j]
                due = index(1) if credit >= 1.0 else index(0)
                visits.credits[j], plan.order[planned] = credit - due, j
                planned += due
            for position in range(begun, planned):
                load += visits.costs[plan.order[position]]
                full: bool = position + 1 - plan.bounds[batches] >= batch or load >= entries
                if full or position + 1 == planned:
                    plan.outputs[batches], plan.bounds[batches + 1] = output, position + 1
                    batches, load = batches + 1, 0.0
    return batches


@entry
def sweep(
    team: IntVector,
    member: int,
    X: Csr,
    rows: Rows,
    intercepts: Intercepts,
    c: Coordinates,
    visits: Visits,
    plan: Round,
    relaxation: float,
    first: int,
    last: int,
) -> None:
    """Start the batches `first` to `last`, each once the one before it is finished."""
    phase = part = index(0)
    if rows.parts > 1:
        phase, part = next_task(team, member)
    while part >= 0 and first + phase < last:
        batch = first + phase
        if batch > 0 and plan.bounds[batch - 1] == plan.bounds[batch]:
            _move_intercept(rows, intercepts, plan, batch - 1, part)
        elif batch > 0:
            _take_steps(X, rows, intercepts, c, visits, plan, relaxation, batch - 1, part)
        if plan.bounds[batch] == plan.bounds[batch + 1]:
            _change_output(X.width, rows, intercepts, plan, batch, part)
        else:
            _find_products(X, rows, c, visits, plan, batch, part)
        if rows.parts == 1:
            phase += 1
        else:
            finish_task(team, phase, part)
            phase, part = next_task(team, member)


def _line(parts: int, batch: int, part: int) -> int:
    """Where a part's products are in the exchange. After the last part's come the weights."""
    return ((batch & 1) * (parts + 1) + part) * BATCH


def _product(X: Csr, rows: Rows, column: int, part: int, products: Reals) -> float:
    start, stop = X.starts[column * rows.parts + part], X.starts[column * rows.parts + part + 1]
    if rows.dense:
        return dense_dot(X.values, start, at(products, rows.cuts[part]), stop - start)
    return row_dot(X.values, X.columns, start, stop, products)


def _add_column(
    X: Csr, rows: Rows, column: int, part: int, move: float, curvatures: Reals, products: Vector
) -> None:
    start, stop = X.starts[column * rows.parts + part], X.starts[column * rows.parts + part + 1]
    if rows.dense:
        own, scales = at(products, rows.cuts[part]), at(curvatures, rows.cuts[part])
        for k in range(stop - start):
            own[k] += move * value_at(X.values, start + k) * scales[k]
    else:
        for k in range(start, stop):
            row = index(X.columns[k])
            products[row] += move * value_at(X.values, k) * curvatures[row]


def _find_products(
    X: Csr, rows: Rows, c: Coordinates, visits: Visits, plan: Round, batch: int, part: int
) -> None:
    products, first = at(rows.products, plan.outputs[batch] * X.width), plan.bounds[batch]
    found = at(plan.exchange, _line(rows.parts, batch, part))
    for position in range(first, plan.bounds[batch + 1]):
        j = plan.order[position]
        ahead = X.starts[visits.columns[plan.order[position + 2]] * rows.parts + part]
        prefetch_entries(X, ahead, ahead + 32)
        total = _product(X, rows, visits.columns[j], part, products)
        if part == 0:
            total += c.slopes[j]
            plan.exchange[_line(rows.parts, batch, rows.parts) + position - first] = c.weights[j]
        found[position - first] = total


def _take_steps(
    X: Csr,
    rows: Rows,
    intercepts: Intercepts,
    c: Coordinates,
    visits: Visits,
    plan: Round,
    relaxation: float,
    batch: int,
    part: int,
) -> None:
    output, first = plan.outputs[batch], plan.bounds[batch]
    products, curvatures = (
        at(rows.products, output * X.width),
        at(rows.curvatures, output * X.width),
    )
    intercept, gained = intercepts.moves[part * intercepts.stride + output], 0.0
    audited: bool = rows.parts > 1 and batch % AUDIT == 2
    for position in range(first, plan.bounds[batch + 1]):
        j, found = (
            plan.order[position],
            at(plan.exchange, _line(rows.parts, batch, 0) + position - first),
        )
        slope, weight = visits.with_intercept[j] * intercept, found[rows.parts * BATCH]
        for other in range(rows.parts):
            slope += found[other * BATCH]
        rate, gain, gap = descent_rate(weight, slope, c.l1[j], c.lower[j], c.upper[j]), 0.0, 0.0
        if rate > c.tolerances[j]:
            best = best_weight(c, j, weight, slope, relaxation / visits.curvatures[j])
            move = best - weight
            if audited:
                now = _product(X, rows, visits.columns[j], part, products)
                now += c.slopes[j] if part == 0 else 0.0
                plan.losses[part * BATCH] += move * (now - found[part * BATCH])
            intercept -= move * visits.with_intercept[j] * intercepts.inverses[output]
            _add_column(X, rows, visits.columns[j], part, move, curvatures, products)
            if part == 0:
                gain = max(step_gain(c.l1[j], weight, best, slope, visits.curvatures[j]), 0.0)
                gap = gap_share(rate, weight, best, c.ridges[j])
                c.weights[j], c.slopes[j] = best, c.slopes[j] + c.ridges[j] * move
                gained += gain
        if part == 0:
            visits.gains[j], visits.gaps[j] = 0.5 * (visits.gains[j] + gain), gap
    intercepts.moves[part * intercepts.stride + output] = intercept
    if part == 0:
        plan.gains[0] += gained
        plan.gains[1] += gained if audited else 0.0


def _change_output(
    count: int, rows: Rows, intercepts: Intercepts, plan: Round, batch: int, part: int
) -> None:
    """While an output is swept, its products hold the other outputs' effect on it too."""
    first, last, output = rows.cuts[part], rows.cuts[part + 1], plan.outputs[batch]
    moves = at(intercepts.moves, part * intercepts.stride)
    if rows.coupled and batch > 0:
        left = plan.outputs[batch - 1]
        products, shares = at(rows.products, left * count), at(rows.probabilities, left * count)
        curvatures, move = at(rows.curvatures, left * count), moves[left]
        for i in range(first, last):
            products[i] += rows.masses[i] * shares[i] * rows.means[i]
            rows.means[i] += shares[i] * (products[i] / curvatures[i] + move)
    if output >= 0:
        products = at(rows.products, output * count)
        if rows.coupled:
            shares, move = at(rows.probabilities, output * count), moves[output]
            curvatures = at(rows.curvatures, output * count)
            for i in range(first, last):
                rows.means[i] -= shares[i] * (products[i] / curvatures[i] + move)
                products[i] -= rows.masses[i] * shares[i] * rows.means[i]
        even = odd = 0.0
        for i in range(first, last - 1, 2):
            even += products[i]
            odd += products[i + 1]
        odd += products[last - 1] if (last - first) & 1 else 0.0
        plan.exchange[_line(rows.parts, batch, part)] = even + odd


def _move_intercept(rows: Rows, intercepts: Intercepts, plan: Round, batch: int, part: int) -> None:
    output = plan.outputs[batch]
    slope, inverse = intercepts.slopes[output], intercepts.inverses[output]
    for other in range(rows.parts):
        slope += plan.exchange[_line(rows.parts, batch, other)]
    move = -slope * inverse - intercepts.moves[part * intercepts.stride + output]
    intercepts.moves[part * intercepts.stride + output] += move
    if part == 0 and inverse > 0.0:
        plan.gains[0] += 0.5 * move * move / inverse
