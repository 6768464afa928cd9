"""Whole-matrix products over a range of rows.

Dense operands have `outputs` columns. The products that return a bool check the matrix's column
indices as they go, and give False on a bad one, so they are safe on a matrix not yet scanned.
"""

from fastlr.kernels.checks import CHECKED_ENTRIES, columns_fit
from fastlr.kernels.intrinsics import at, index, value_at
from fastlr.kernels.rows import block_add, block_dot, prefetch_stream, row_add, row_dot
from fastlr.kernels.types import Csr, Reals, Vector, entry


def check_ahead(X: Csr, checked: int, needed: int, end: int) -> int:
    """Check the columns from `checked` to beyond `needed`. Return where that stopped, or -1."""
    stop = min(needed + CHECKED_ENTRIES, end)
    return stop if columns_fit(X.columns, checked, stop, X.width) else -1


@entry
def times(X: Csr, first: int, last: int, weights: Reals, outputs: int, scores: Vector) -> bool:
    """scores += X weights."""
    checked = index(X.starts[first])
    for row in range(first, last):
        start, stop = X.starts[row], X.starts[row + 1]
        prefetch_stream(X, start, stop)
        if stop > checked:
            checked = check_ahead(X, checked, stop, X.starts[last])
            if checked < 0:
                return False
        if outputs == 1:
            scores[row] += row_dot(X.values, X.columns, start, stop, weights)
        else:
            block_dot(X.values, X.columns, start, stop, weights, outputs, at(scores, row * outputs))
    return True


@entry
def transposed_times(
    X: Csr, first: int, last: int, scales: Reals, outputs: int, total: Vector
) -> bool:
    """total += X' scales."""
    checked = index(X.starts[first])
    for row in range(first, last):
        start, stop = X.starts[row], X.starts[row + 1]
        prefetch_stream(X, start, stop)
        if stop > checked:
            checked = check_ahead(X, checked, stop, X.starts[last])
            if checked < 0:
                return False
        if outputs == 1:
            row_add(X.values, X.columns, start, stop, total, scales[row])
        else:
            block_add(X.values, X.columns, start, stop, total, outputs, at(scales, row * outputs))
    return True


@entry
def moments(X: Csr, first: int, last: int, scales: Reals, outputs: int, total: Vector) -> None:
    """Add each column's weighted sum and sum of squares to `total`, (features, 2, outputs)."""
    for row in range(first, last):
        prefetch_stream(X, X.starts[row], X.starts[row + 1])
        if outputs == 1:
            scale = scales[row]
            for k in range(X.starts[row], X.starts[row + 1]):
                value, pair = value_at(X.values, k), at(total, 2 * index(X.columns[k]))
                pair[0] += scale * value
                pair[1] += scale * value * value
        else:
            shares = at(scales, row * outputs)
            for k in range(X.starts[row], X.starts[row + 1]):
                value, pair = value_at(X.values, k), at(total, 2 * outputs * index(X.columns[k]))
                for j in range(outputs):
                    pair[j] += shares[j] * value
                    pair[outputs + j] += shares[j] * value * value


@entry
def half_gram(X: Csr, first: int, last: int, scales: Reals, half: Vector) -> None:
    """Add to `half` a matrix G for which G + G' is [X 1]' diag(scales) [X 1]."""
    side = X.width + 1
    for row in range(first, last):
        scale = scales[row]
        if scale != 0.0:
            start, stop = X.starts[row], X.starts[row + 1]
            for k in range(start, stop):
                value, line = value_at(X.values, k), at(half, index(X.columns[k]) * side)
                row_add(X.values, X.columns, k + 1, stop, line, scale * value)
                line[X.columns[k]] += 0.5 * scale * value * value
                line[X.width] += scale * value
            half[side * side - 1] += 0.5 * scale


@entry
def squares(X: Csr, first: int, last: int, scales: Reals, total: Vector) -> None:
    """Add each column's weighted sum of squares to `total`."""
    for row in range(first, last):
        start, stop, scale = X.starts[row], X.starts[row + 1], scales[row]
        prefetch_stream(X, start, stop)
        for k in range(start, stop):
            total[X.columns[k]] += scale * value_at(X.values, k) * value_at(X.values, k)
