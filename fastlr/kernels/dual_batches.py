"""What the dual solver's sparse and dense passes share: the batches, and the steps on one.

Each part of a team owns a range of columns, and the last owns the intercept too. Batch t has
two phases. In phase 2t, a part applies the changes of batch t - 1 to its weights, and writes its
share of the products of batch t. In phase 2t + 1, it takes the steps on its share of the rows.

The rows of a batch do not see each other's steps, so a large batch overshoots. To measure that,
the first row of batch t - 1, the probe, is scored again with batch t. The size of later batches
follows the share of the ascent that is lost.
"""

from typing import NamedTuple

from fastlr.kernels.dual_steps import (
    BINOMIAL,
    GAUSSIAN,
    SCRATCH,
    DualRows,
    binomial_steps,
    gaussian_step,
    multinomial_step,
    prefetch_dual,
)
from fastlr.kernels.intrinsics import at, index, prefetch, whole
from fastlr.kernels.rows import add_scaled
from fastlr.kernels.types import Ints, IntVector, Vector

# Batches may lose this much of the ascent for each share of their time that is overhead. The size
# follows the measure at this rate.
LOST = 0.4
RESPONSE = 0.06
# The fields of `control`: the size of a batch, its ceiling, and its fixed cost in rows; how far a
# row's change is taken to move every row's scores; the running mean of a row's ascent; and from
# PROBE on the probe's changes, and then the scores that its own step led to.
SIZE = 0
CEILING = 1
OVERHEAD = 2
SHARED = 3
ASCENT = 4
PROBE = 5
# Numbers between the parts' arrays, so that they share no cache line.
PADDING = 16


class Batches(NamedTuple):
    """A pass over `order[cuts[0]:last]`. No batch spans one of `ends`, so none repeats a row.

    Batch t is `order[cuts[t & 3]:cuts[(t + 1) & 3]]`. A part's `products` have a line for each of
    its rows and one more for the probe. `changes` is (rows of a batch, outputs).
    """

    order: Ints
    ends: Ints
    last: int
    parts: int
    capacity: int
    cuts: IntVector
    control: Vector
    products: Vector
    changes: Vector
    scratch: Vector


def spans(batches: Batches, phase: int) -> tuple[int, int, int]:
    """Where the batch before this phase's starts in `order`, and where its own starts and stops."""
    cuts, t = batches.cuts, phase >> 1
    prefetch(batches.changes, 0)  # It too was written by the first part.
    return index(cuts[(t + 3) & 3]), index(cuts[t & 3]), index(cuts[(t + 1) & 3])


def products_of(batches: Batches, part: int, outputs: int) -> Vector:
    return at(batches.products, part * ((batches.capacity + 1) * (outputs + 1) + PADDING))


def scratch_size(family: int, outputs: int, size: int) -> int:
    """A part's space for the summed products of `size` rows, and for the steps on them."""
    together = size if family == BINOMIAL else 1
    return size * (outputs + 1) + SCRATCH * together * outputs + PADDING


def _share(batches: Batches, part: int, start: int, stop: int) -> tuple[int, int]:
    """The positions in `order` that this part steps on. The first part's are never empty."""
    size, parts = stop - start, batches.parts
    return stop - size * (parts - part) // parts, stop - size * (parts - part - 1) // parts


def prefetch_duals(rows: DualRows, batches: Batches, part: int, start: int, stop: int) -> None:
    first, last = _share(batches, part, start, stop)
    for position in range(first, last):
        row = batches.order[position]
        prefetch_dual(rows, row)
        if rows.family == BINOMIAL and rows.outputs > 1:  # Softmax steps load a row ahead.
            for c in range(7, rows.outputs + 7, 8):
                prefetch(rows.duals, rows.outputs * row + c)


def take_steps(rows: DualRows, batches: Batches, phase: int, part: int) -> None:
    before, start, stop = spans(batches, phase)
    first, last = _share(batches, part, start, stop)
    outputs, order, count = rows.outputs, batches.order, last - first
    most = batches.capacity // batches.parts + 1
    sums = at(batches.scratch, part * scratch_size(rows.family, outputs, most))
    scratch, changes = (
        at(sums, most * (outputs + 1)),
        at(batches.changes, (first - start) * outputs),
    )
    if part == 0 and before < start:
        _add_parts(rows, batches, stop - start, 1, sums)
        _add_offsets(rows, order[before], sums)
        _resize(batches, outputs, sums)
    _add_parts(rows, batches, first - start, count, sums)
    for slot in range(count if rows.has_offsets else 0):
        _add_offsets(rows, order[first + slot], at(sums, slot * (outputs + 1)))
    ascent = 0.0
    if rows.family == BINOMIAL and outputs == 1:  # Known to be 1, it unrolls the inner loops.
        ascent = binomial_steps(rows, order, first, count, 1, sums, changes, scratch)
    elif rows.family == BINOMIAL:
        ascent = binomial_steps(rows, order, first, count, outputs, sums, changes, scratch)
    elif rows.family == GAUSSIAN:
        for slot in range(count):
            row, score = order[first + slot], sums[2 * slot]
            miss = rows.duals[row] - score
            changes[slot] = gaussian_step(rows, row, score, sums[2 * slot + 1])
            ascent += changes[slot] * miss
    else:
        ascent = _multinomial_steps(rows, batches, first, count, sums, changes, scratch)
    if part == 0:
        control = batches.control
        control[ASCENT] += 0.5 * (ascent / count - control[ASCENT])
        for c in range(outputs):
            control[PROBE + c] = changes[c]
            control[PROBE + outputs + c] = sums[c] + sums[outputs] * changes[c]
        batches.cuts[((phase >> 1) + 2) & 3] = _next_cut(batches, stop)


def _multinomial_steps(
    rows: DualRows,
    batches: Batches,
    first: int,
    count: int,
    sums: Vector,
    changes: Vector,
    scratch: Vector,
) -> float:
    """Each row sees what those before it have done to the scores that all rows share.

    Otherwise one class's rise would make every row of the batch push it down at once.
    """
    classes, shifts, ascent = rows.outputs, scratch, 0.0
    for c in range(classes):
        shifts[c] = 0.0
    for slot in range(count):
        line, change = at(sums, slot * (classes + 1)), at(changes, slot * classes)
        for c in range(0, classes + 7, 8):
            prefetch(rows.duals, classes * batches.order[first + min(slot + 1, count - 1)] + c)
        add_scaled(line, batches.control[SHARED], shifts, classes)
        ascent += multinomial_step(
            rows, batches.order[first + slot], line, change, at(scratch, classes)
        )
        add_scaled(shifts, 1.0, change, classes)
    return ascent


def _add_parts(rows: DualRows, batches: Batches, slot: int, count: int, sums: Vector) -> None:
    """Add up the parts' products for `count` rows of the batch."""
    length = rows.outputs + 1
    products = at(batches.products, slot * length)
    for k in range(count * length):
        sums[k] = products[k]
    for part in range(1, batches.parts):
        products = at(products_of(batches, part, rows.outputs), slot * length)
        add_scaled(sums, 1.0, products, count * length)


def _add_offsets(rows: DualRows, row: int, scores: Vector) -> None:
    if rows.has_offsets:
        add_scaled(scores, 1.0, at(rows.offsets, row * rows.outputs), rows.outputs)


def _resize(batches: Batches, outputs: int, scores: Vector) -> None:
    """Given the probe's new scores, move the size toward one that loses what is allowed."""
    control, lost = batches.control, 0.0
    for c in range(outputs):
        lost += control[PROBE + c] * (scores[c] - control[PROBE + outputs + c])
    share = lost / control[ASCENT] if control[ASCENT] > 0.0 else 0.0
    # Comparisons, as min and max would pass a NaN on in some backends.
    share = (share if share > -2.0 else -2.0) if share < 6.0 else 6.0
    allowed = LOST * control[OVERHEAD] / (control[OVERHEAD] + control[SIZE])
    size = control[SIZE] * (1.0 + RESPONSE * (allowed - share))
    control[SIZE] = min(max(size, 1.0), control[CEILING])


def _next_cut(batches: Batches, start: int) -> int:
    stop, k = min(start + whole(batches.control[SIZE]), batches.last), index(0)
    while batches.ends[k] <= start and batches.ends[k] < stop:
        k += 1
    return min(stop, index(batches.ends[k]))
