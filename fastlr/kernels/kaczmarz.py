"""Coordinate descent on the dual of ridge regression, with the columns centred by algebra.

Each row has a dual a. The weights are X'a - mean sum(a), of which only X'a is stored.
"""

from typing import NamedTuple

from fastlr.kernels.intrinsics import at, prefetch, value_at
from fastlr.kernels.rows import ROWS_AHEAD, prefetch_rows, row_add, row_dot
from fastlr.kernels.types import Csr, Ints, Reals, Vector, entry

# A row's record, kept together so that a shuffled pass misses the cache once for it.
TARGET = 0  # y, centred
WEIGHT = 1
SOFTNESS = 2  # alpha / weight
DUAL = 3
ALONG = 4  # x . mean
REACH = 5  # 1 / (|x - mean|^2 + softness)
FIELDS = 6


class Centre(NamedTuple):
    """`running` holds sum(a), and then mean . weights."""

    mean: Reals
    square: float
    running: Vector


@entry
def measure_rows(X: Csr, first: int, last: int, centre: Centre, records: Vector) -> None:
    for row in range(first, last):
        start, stop, record = X.starts[row], X.starts[row + 1], at(records, row * FIELDS)
        square = 0.0
        for k in range(start, stop):
            square += value_at(X.values, k) * value_at(X.values, k)
        along = row_dot(X.values, X.columns, start, stop, centre.mean)
        size = max(square - 2.0 * along + centre.square, 1e-12 * square) + record[SOFTNESS]
        record[ALONG] = along
        record[REACH] = 1.0 / size if size > 0.0 else 0.0


@entry
def dual_epoch(
    X: Csr, order: Ints, count: int, centre: Centre, records: Vector, weights: Vector
) -> float:
    """Solve for each row's dual in turn. Return the duality gap as the rows met it."""
    gap, total, level = 0.0, centre.running[0], centre.running[1]
    for position in range(count):
        prefetch_rows(X, order, position, count)
        prefetch(records, FIELDS * order[min(position + ROWS_AHEAD, count - 1)] + DUAL)
        row = order[position]
        start, stop, record = X.starts[row], X.starts[row + 1], at(records, row * FIELDS)
        score = row_dot(X.values, X.columns, start, stop, weights) - record[ALONG] * total - level
        error = record[TARGET] - score - record[SOFTNESS] * record[DUAL]
        step = error * record[REACH]
        row_add(X.values, X.columns, start, stop, weights, step)
        record[DUAL] += step
        total += step
        level += step * (record[ALONG] - centre.square)
        gap += record[WEIGHT] * error * error
    centre.running[0] = total
    centre.running[1] = level
    return gap
