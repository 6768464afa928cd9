"""Scans that make a matrix safe for the other kernels."""

from fastlr.kernels.intrinsics import index, value_at
from fastlr.kernels.types import Csr, Indices, IntVector, entry

# What `scan` can find, as bits.
BAD_COLUMN = 1
NOT_FINITE = 2
UNSORTED = 4
NOT_ALL_ONES = 8
# Entries checked at a time: enough for SIMD to pay, few enough to stay in the nearest cache.
CHECKED_ENTRIES = 256


def columns_fit(columns: Indices, start: int, stop: int, width: int) -> bool:
    """Whether these columns all lie in [0, width)."""
    if start >= stop:
        return True
    lowest = highest = columns[start]
    for k in range(start, stop):
        lowest = min(lowest, columns[k])
        highest = max(highest, columns[k])
    return lowest >= 0 and highest < width


@entry
def scan(X: Csr, first: int, last: int) -> int:
    """Look once at every entry of these rows. `X.starts` must be valid."""
    found = index(0)
    descents = index(0)
    begin, end = X.starts[first], X.starts[last]
    row = first + 1
    start = index(begin)
    while start < end:
        stop = min(start + CHECKED_ENTRIES, end)
        if not columns_fit(X.columns, start, stop, X.width):
            found |= BAD_COLUMN
        for k in range(start, stop):
            value = value_at(X.values, k)
            found |= (NOT_FINITE if value - value != 0.0 else 0) | (
                NOT_ALL_ONES if value != 1.0 else 0
            )
        for k in range(max(start, begin + 1), stop):
            descents += 1 if X.columns[k] <= X.columns[k - 1] else 0
        # A descent from one row's last entry to the next row's first is in order.
        while X.starts[row] < stop:
            k = X.starts[row]
            if k > X.starts[row - 1] and X.columns[k] <= X.columns[k - 1]:
                descents -= 1
            row += 1
        start = stop
    return found | (UNSORTED if descents > 0 else 0)


@entry
def has_repeats(X: Csr, first: int, last: int, seen: IntVector) -> bool:
    """Whether a row names a column twice. `seen` has an entry a column and starts at zero."""
    for row in range(first, last):
        for k in range(X.starts[row], X.starts[row + 1]):
            if seen[X.columns[k]] == row + 1:
                return True
            seen[X.columns[k]] = row + 1
    return False
