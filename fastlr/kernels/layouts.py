"""Copies of a matrix in another layout."""

from fastlr.kernels.intrinsics import index
from fastlr.kernels.types import Int32Vector, IntVector, Reals, Vector, entry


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
