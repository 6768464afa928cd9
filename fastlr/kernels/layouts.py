"""Copies of a matrix in another layout."""

from fastlr.kernels.intrinsics import index, value_at
from fastlr.kernels.types import Csr, Int32s, Int32Vector, Ints, IntVector, Reals, Vector, entry


@entry
def compress(
    block: Reals, rows: int, width: int, values: Vector, columns: Int32Vector, starts: IntVector
) -> None:
    """Write the non-zeros of a dense block as CSR, into arrays with room for every entry."""
    k = index(0)
    starts[0] = 0
    for row in range(rows):
        for column in range(width):
            value = block[row * width + column]
            values[k] = value
            columns[k] = column
            k += 1 if value != 0.0 else 0
        starts[row + 1] = k


@entry
def renumber(X: Csr, first: int, last: int, numbers: Int32s, columns: Int32Vector) -> None:
    """Write the new number of each entry's column."""
    for k in range(X.starts[first], X.starts[last]):
        columns[k] = numbers[X.columns[k]]


@entry
def select_columns(
    X: Csr,
    first: int,
    last: int,
    numbers: Int32s,
    starts: Ints,
    valued: bool,
    values: Vector,
    columns: Int32Vector,
) -> None:
    """Copy the entries whose columns' new `numbers` are not negative. `starts` has counted them."""
    for row in range(first, last):
        k, place = index(X.starts[row]), index(starts[row])
        # Every entry is written, and the next overwrites it unless it is kept. So no branch.
        while place < starts[row + 1]:
            number = numbers[X.columns[k]]
            columns[place] = number
            if valued:
                values[place] = value_at(X.values, k)
            place += 1 if number >= 0 else 0
            k += 1


@entry
def merge_columns(
    X: Csr,
    first: int,
    last: int,
    kept: Reals,
    replaced: Ints,
    count: int,
    block: Reals,
    starts: Ints,
    values: Vector,
    columns: Int32Vector,
) -> None:
    """Copy the entries whose columns are `kept`, and `block`'s for the `replaced` columns.

    Sorted rows stay sorted.
    """
    for row in range(first, last):
        k, new = index(X.starts[row]), index(0)
        for place in range(starts[row], starts[row + 1]):
            while k < X.starts[row + 1] and kept[X.columns[k]] == 0.0:
                k += 1
            if k == X.starts[row + 1] or (new < count and replaced[new] < X.columns[k]):
                columns[place], values[place] = replaced[new], block[row * count + new]
                new += 1
            else:
                columns[place], values[place] = X.columns[k], value_at(X.values, k)
                k += 1
