"""Copy some rows and columns of a sparse matrix by column.

`slots` gives each column's place among the counters, and a spare place for those left out, so that
no branch depends on the data.
"""

from fastlr.kernels.intrinsics import index, value_at
from fastlr.kernels.types import (
    Csr,
    Float32Vector,
    Int32s,
    Int32Vector,
    Ints,
    IntVector,
    Vector,
    entry,
)


@entry
def count_slots(
    X: Csr, rows: Ints, first: int, last: int, slots: Int32s, counts: IntVector
) -> None:
    for row in range(first, last):
        for k in range(X.starts[rows[row]], X.starts[rows[row] + 1]):
            counts[slots[X.columns[k]]] += 1


@entry
def fill_slots(
    X: Csr,
    rows: Ints,
    first: int,
    last: int,
    slots: Int32s,
    places: IntVector,
    itemsize: int,
    doubles: Vector,
    singles: Float32Vector,
    numbers: Int32Vector,
) -> None:
    """Append each entry to its column, at its next free place in `places`. Slot 0 is the spare."""
    for row in range(first, last):
        for k in range(X.starts[rows[row]], X.starts[rows[row] + 1]):
            slot = index(slots[X.columns[k]])
            place = places[slot]
            places[slot] = place + (1 if slot > 0 else 0)
            numbers[place] = row
            if itemsize == 8:
                doubles[place] = value_at(X.values, k)
            elif itemsize == 4:
                singles[place] = value_at(X.values, k)


@entry
def drop_rows(
    first: int,
    last: int,
    renumbered: Int32s,
    spans: IntVector,
    itemsize: int,
    doubles: Vector,
    singles: Float32Vector,
    numbers: Int32Vector,
) -> None:
    """Close up these lines over the entries whose rows have a negative new number."""
    for line in range(first, last):
        place = index(spans[2 * line])
        for k in range(spans[2 * line], spans[2 * line + 1]):
            number = renumbered[numbers[k]]
            numbers[place] = number
            if itemsize == 8:
                doubles[place] = doubles[k]
            elif itemsize == 4:
                singles[place] = singles[k]
            place += 1 if number >= 0 else 0
        spans[2 * line + 1] = place
