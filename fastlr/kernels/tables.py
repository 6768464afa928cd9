"""From a table of numbers and category codes to CSR."""

from fastlr.kernels.intrinsics import index
from fastlr.kernels.types import Int32s, Int32Vector, Ints, IntVector, Reals, Vector, entry


@entry
def spread(
    numbers: Reals,
    codes: Int32s,
    places: Ints,
    count: int,
    rows: int,
    first: int,
    last: int,
    values: Vector,
    columns: Int32Vector,
    starts: IntVector,
) -> None:
    """Append these rows of a table to a CSR matrix that has room for every cell.

    Each of the table's `count` columns is the next `rows` entries of `numbers`, bound for the
    matrix column `places[j]`. Where that is negative it is the next `rows` entries of `codes`:
    the matrix column of each row's 1, or a negative number for none.
    """
    k = index(starts[first])
    for row in range(first, last):
        number = code = index(row)
        for j in range(count):
            if places[j] >= 0:
                values[k] = numbers[number]
                columns[k] = places[j]
                k += 1 if numbers[number] != 0.0 else 0
                number += rows
            else:
                values[k] = 1.0
                columns[k] = codes[code]
                k += 1 if codes[code] >= 0 else 0
                code += rows
        starts[row + 1] = k
