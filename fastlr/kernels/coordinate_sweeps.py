"""Coordinate descent on a quadratic model of the loss, by the columns of X.

`X` is the `csr` of a ColumnMajor, whose rows are cut into parts. A round is a list
of batches. Each part takes the products of a batch's columns with its own rows; after a
barrier, every part works out the same steps from their sums and updates its own rows. With one
part a batch is one weight, and the steps are exact. An empty batch passes to another output.
"""

from typing import NamedTuple

from fastlr.kernels.coordinate import Coordinates, coordinate_step, descent_rate, gap_share
from fastlr.kernels.intrinsics import at, dense_dot, index, prefetch, sqrt, value_at
from fastlr.kernels.rows import prefetch_entries, row_dot
from fastlr.kernels.team import finish_task, next_task
from fastlr.kernels.types import Csr, Ints, IntVector, Reals, Vector, entry

# The most weights in a batch, and the entries for each part that make one worth a barrier.
BATCH = 16
BATCH_ENTRIES = 3000
# Starting on a column costs as much as this many entries.
VISIT_COST = 15
# In a round a weight is visited at most this often, and at least this often on average.
MOST_VISITS = 8
FEWEST_VISITS = 0.1
# Columns' marks are below this.
MARKS = 4096
# How many visits ahead a column starts to load, and how many of its entries.
AHEAD = 3
PREFETCHED = 96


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
    """For each weight: its column, its Hessian entries, and how its last visits went.

    Columns with the same mark are likely to be alike, so they may not share a batch.
    """

    columns: Ints
    marks: Ints
    curvatures: Reals
    with_intercept: Reals
    costs: Reals
    gains: Vector
    gaps: Vector
    credits: Vector


class Round(NamedTuple):
    """Batch b is `order[bounds[b]:bounds[b + 1]]`, all of `outputs[b]`.

    `exchange` carries the products and the weights over a barrier. `gain` adds up what the steps
    would gain if each were alone in its batch. `marked` has the last batch to hold each mark.
    """

    order: IntVector
    bounds: IntVector
    outputs: IntVector
    marked: IntVector
    exchange: Vector
    gain: Vector


def _span(X: Csr, rows: Rows, column: int, part: int) -> tuple[int, int]:
    line = column * rows.parts + part
    return index(X.starts[2 * line]), index(X.starts[2 * line + 1])


def _prefetch_column(X: Csr, rows: Rows, column: int, part: int) -> None:
    start, stop = _span(X, rows, column, part)
    prefetch_entries(X, start, start + 24)
    if stop > start + 32:
        prefetch_entries(X, start + 24, min(stop, start + PREFETCHED))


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
        a = b = aa = bb = 0.0
        for part in range(rows.parts):
            start, stop = _span(X, rows, columns[j], part)
            if j + AHEAD < last:
                _prefetch_column(X, rows, columns[j + AHEAD], part)
            shift = rows.cuts[part] - start
            for k in range(start, stop, 2):
                x, following = value_at(X.values, k), min(k + 1, stop - 1)
                y = value_at(X.values, following) if following > k else 0.0
                one = x * own[k + shift if rows.dense else index(X.columns[k])]
                other = y * own[following + shift if rows.dense else index(X.columns[following])]
                a, b, aa, bb = a + one, b + other, aa + one * x, bb + other * y
        sums[j], squares[j] = a + b, aa + bb


@entry
def plan_round(
    count: int,
    outputs: int,
    groups: Ints,
    visits: Visits,
    everyone: bool,
    cycles: int,
    batch: int,
    entries: int,
    plan: Round,
) -> int:
    """Visit each weight once, or in proportion to the root of its gain over its cost.

    Either way a round costs about the same. The order is cyclic, which over-relaxation needs.
    Output c has the weights `groups[c]` to `groups[c + 1]`, and has `cycles` turns. Returns the
    number of batches.
    """
    work = urgent = 0.0
    for j in range(count):
        work += visits.costs[j]
        urgent += sqrt(visits.gains[j] * visits.costs[j])
    passes = 1 if everyone or not urgent > 0.0 else MOST_VISITS
    turns = outputs * min(cycles, passes)
    rates = at(visits.credits, count)
    for j in range(count):
        rate = sqrt(visits.gains[j] / visits.costs[j]) * work / urgent if passes > 1 else 1.0
        rates[j] = min(max(rate, FEWEST_VISITS) / passes, 1.0)
    batches = planned = index(0)
    plan.bounds[0] = 0
    for mark in range(MARKS if batch > 1 else 0):
        plan.marked[mark] = 0
    for turn in range(turns + 1):
        output = turn % outputs if turn < turns else index(-1)
        plan.outputs[batches], plan.bounds[batches + 1] = output, planned
        batches += 1
        for _ in range(passes * outputs // turns if turn < turns else 0):
            begun, load = planned, 0.0
            for j in range(groups[output], groups[output + 1]):
                credit = visits.credits[j] + rates[j]
                due = index(1) if credit >= 1.0 else index(0)
                visits.credits[j], plan.order[planned] = credit - due, j
                planned += due
            for position in range(begun, planned):
                load += visits.costs[plan.order[position]]
                full: bool = position + 1 == planned or position + 1 - plan.bounds[batches] >= batch
                if not full:
                    plan.marked[visits.marks[plan.order[position]]] = batches
                    full = plan.marked[visits.marks[plan.order[position + 1]]] == batches
                if full or load >= entries:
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
    start, stop = _span(X, rows, column, part)
    if rows.dense:
        return dense_dot(X.values, start, at(products, rows.cuts[part]), stop - start)
    return row_dot(X.values, X.columns, start, stop, products)


def _add_column(
    X: Csr, rows: Rows, column: int, part: int, move: float, curvatures: Reals, products: Vector
) -> None:
    start, stop = _span(X, rows, column, part)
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
        prefetch(X.starts, 2 * visits.columns[plan.order[position + 2 * AHEAD]] * rows.parts)
        _prefetch_column(X, rows, visits.columns[plan.order[position + AHEAD]], part)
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
            curvature = visits.curvatures[j]
            best, move, gain, _ = coordinate_step(c, j, weight, slope, curvature, relaxation)
            intercept -= move * visits.with_intercept[j] * intercepts.inverses[output]
            _add_column(X, rows, visits.columns[j], part, move, curvatures, products)
            if part == 0:
                gap = gap_share(rate, weight, best, c.ridges[j])
                c.weights[j], c.slopes[j] = best, c.slopes[j] + c.ridges[j] * move
                gained += gain
        if part == 0:
            visits.gains[j], visits.gaps[j] = 0.5 * (visits.gains[j] + gain), gap
    intercepts.moves[part * intercepts.stride + output] = intercept
    if part == 0:
        plan.gain[0] += gained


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
        plan.gain[0] += 0.5 * move * move / inverse


@entry
def rows_curvature(
    first: int, last: int, outputs: int, count: int, rows: Rows, intercepts: Reals
) -> float:
    """d' D d on these of the `count` rows, between rounds."""
    total = 0.0
    for output in range(outputs):
        for i in range(first, last):
            k = output * count + i
            change = rows.products[k] / rows.curvatures[k] + intercepts[output]
            if rows.coupled:
                change -= rows.means[i]
                total += rows.masses[i] * rows.probabilities[k] * change * change
            else:
                total += rows.curvatures[k] * change * change
    return total
