"""Cut each sparse row into parts, one for each range of columns."""

from fastlr.kernels.intrinsics import index, value_at
from fastlr.kernels.types import Csr, Float32Vector, Int32Vector, Ints, IntVector, entry


@entry
def split_sorted_rows(
    X: Csr, first: int, last: int, cuts: Ints, parts: int, starts: IntVector
) -> bool:
    """Find where each row reaches the columns `cuts`. False if a row turns out not to be sorted."""
    for row in range(first, last):
        start, stop = index(X.starts[row]), index(X.starts[row + 1])
        descents = index(0)
        for k in range(start + 1, stop):
            descents |= X.columns[k] - X.columns[k - 1]
        if descents < 0:
            return False
        starts[row * parts] = start
        for part in range(1, parts):
            length = stop - start
            while length > 1:  # A binary search with no branch on the data.
                half = length >> 1
                start += half if X.columns[start + half - 1] < cuts[part] else 0
                length -= half
            start += 1 if length and X.columns[start] < cuts[part] else 0
            starts[row * parts + part] = start
    return True


@entry
def split_rows(
    X: Csr,
    first: int,
    last: int,
    cuts: Ints,
    parts: int,
    starts: IntVector,
    valued: bool,
    values: Float32Vector,
    columns: Int32Vector,
) -> None:
    """Copy each row with its entries grouped by the ranges of columns between `cuts`."""
    for row in range(first, last):
        place, stop = index(X.starts[row]), index(X.starts[row + 1])
        for part in range(parts):
            starts[row * parts + part] = place
            k, low, high = index(X.starts[row]), cuts[part], cuts[part + 1]
            while k < stop and place < stop:
                # Writing every entry, and keeping some, saves a branch that cannot be predicted.
                column = index(X.columns[k])
                columns[place] = column
                if valued:
                    values[place] = value_at(X.values, k)
                place += index(column >= low) & index(column < high)
                k += 1
