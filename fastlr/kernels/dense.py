"""Products with a C-order block of dense rows.

Rows are taken four at a time, so that a weight is loaded once for all four. The last few go one
at a time, as a group whose stride is 0. Model-sized operands are (outputs, width).
"""

from fastlr.kernels.intrinsics import at, four_dots, index, sqrt, value_at
from fastlr.kernels.types import Float32Vector, Reals, Values, Vector, entry


def group_at(row: int, rows: int, width: int) -> tuple[int, int]:
    """The size and the stride of the group that starts at this row."""
    whole_group: bool = row + 4 <= rows
    return index(4 if whole_group else 1), index(width if whole_group else 0)


def group_times(
    block: Values, start: int, stride: int, width: int, weights: Reals, outputs: int, scores: Vector
) -> None:
    """Write a group's scores, (4, outputs)."""
    for c in range(outputs):
        four_dots(block, start, stride, at(weights, c * width), width, at(scores, c), outputs)


def group_add(
    block: Values,
    start: int,
    stride: int,
    width: int,
    scales: Reals,
    outputs: int,
    squared: bool,
    total: Vector,
) -> None:
    """total += group' scales, or the same for the squares of the group's entries."""
    for output in range(outputs):
        line, a = at(total, output * width), scales[output]
        b = c = d = 0.0
        if stride:
            b, c, d = (
                scales[outputs + output],
                scales[2 * outputs + output],
                scales[3 * outputs + output],
            )
        for j in range(width):
            p, q = value_at(block, start + j), value_at(block, start + stride + j)
            r, s = value_at(block, start + 2 * stride + j), value_at(block, start + 3 * stride + j)
            if squared:
                line[j] += a * p * p + b * q * q + c * r * r + d * s * s
            else:
                line[j] = line[j] + a * p + b * q + c * r + d * s


@entry
def times(
    block: Values,
    rows: int,
    width: int,
    weights: Reals,
    outputs: int,
    scores: Vector,
    spare: Vector,
) -> None:
    """scores = block weights'. `spare` has room for one group's scores."""
    row = index(0)
    while row < rows:
        size, stride = group_at(row, rows, width)
        own = at(scores, row * outputs)
        group_times(block, row * width, stride, width, weights, outputs, own if stride else spare)
        for c in range(0 if stride else outputs):
            own[c] = spare[c]
        row += size


@entry
def transposed_times(
    block: Values, rows: int, width: int, scales: Reals, outputs: int, moments: bool, total: Vector
) -> None:
    """total += scales' block. With `moments`, the same for its squares follows in `total`."""
    row = index(0)
    while row < rows:
        size, stride = group_at(row, rows, width)
        own = at(scales, row * outputs)
        group_add(block, row * width, stride, width, own, outputs, False, total)
        if moments:
            group_add(
                block, row * width, stride, width, own, outputs, True, at(total, outputs * width)
            )
        row += size


@entry
def scaled_rows(
    block: Values,
    first: int,
    rows: int,
    width: int,
    origin: Reals,
    y: Reals,
    targets: int,
    scales: Reals,
    room: int,
    single: bool,
    singles: Float32Vector,
    doubles: Vector,
) -> tuple[int, int]:
    """Copy up to `room` rows of [block - origin, 1, y] that have a scale, times its root.

    They go to `singles` if `single`, else to `doubles`. Returns their count, and the next row.
    """
    count, row = index(0), first
    while row < rows and count < room:
        if scales[row] != 0.0:
            root, place = sqrt(scales[row]), count * (width + 1 + targets)
            if single:
                for j in range(width):
                    singles[place + j] = root * (value_at(block, row * width + j) - origin[j])
                for j in range(targets + 1):
                    singles[place + width + j] = root * (y[row * targets + j - 1] if j else 1.0)
            else:
                for j in range(width):
                    doubles[place + j] = root * (value_at(block, row * width + j) - origin[j])
                for j in range(targets + 1):
                    doubles[place + width + j] = root * (y[row * targets + j - 1] if j else 1.0)
            count += 1
        row += 1
    return count, row
