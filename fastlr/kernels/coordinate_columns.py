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
    """Append each entry to its column, whose next free place is in `places`. Slot 0 is the spare."""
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
