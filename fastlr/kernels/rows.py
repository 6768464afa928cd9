"""Sparse algebra on one row: against a vector, and against a (features, outputs) block."""

from fastlr.kernels.intrinsics import add_four, add_one, at, index, prefetch, value_at
from fastlr.kernels.types import Csr, Indices, Ints, Reals, Values, Vector

# How many rows ahead a shuffled pass loads: far enough to hide memory's latency, near enough
# that the rows are still in the cache when their turn comes.
ROWS_AHEAD = 5
# The hardware takes over a long row once its first entries have been asked for.
PREFETCHED_ENTRIES = 512
# How many entries ahead a pass in storage order loads.
STREAM_AHEAD = 1536
# So many weights stay in the cache by themselves, and asking for them would only take time.
CACHED_WEIGHTS = 100_000
# Nor is it worth asking for so many of a matrix's first entries.
CACHED_ENTRIES = 131072


def row_dot(values: Values, columns: Indices, start: int, stop: int, weights: Reals) -> float:
    """Inner product of one CSR row with a dense vector."""
    # Four sums, so that an addition need not wait for the one before it.
    a = b = c = d = 0.0
    k = start
    while k + 4 <= stop:
        a += value_at(values, k) * weights[columns[k]]
        b += value_at(values, k + 1) * weights[columns[k + 1]]
        c += value_at(values, k + 2) * weights[columns[k + 2]]
        d += value_at(values, k + 3) * weights[columns[k + 3]]
        k += 4
    while k < stop:
        a += value_at(values, k) * weights[columns[k]]
        k += 1
    return (a + b) + (c + d)


def row_add(
    values: Values, columns: Indices, start: int, stop: int, weights: Vector, scale: float
) -> None:
    """Add `scale` times one CSR row to a dense vector."""
    for k in range(start, stop):
        weights[columns[k]] += scale * value_at(values, k)


def block_dot(
    values: Values,
    columns: Indices,
    start: int,
    stop: int,
    weights: Reals,
    outputs: int,
    scores: Vector,
) -> None:
    """Add one CSR row's product with a (features, outputs) matrix to `scores`."""
    k = start
    # Four features at a time, so that `scores` is read and written a quarter as often.
    while k + 4 <= stop:
        a, first = value_at(values, k), at(weights, index(columns[k]) * outputs)
        b, second = value_at(values, k + 1), at(weights, index(columns[k + 1]) * outputs)
        c, third = value_at(values, k + 2), at(weights, index(columns[k + 2]) * outputs)
        d, fourth = value_at(values, k + 3), at(weights, index(columns[k + 3]) * outputs)
        add_four(scores, outputs, a, first, b, second, c, third, d, fourth)
        k += 4
    while k < stop:
        add_scaled(scores, value_at(values, k), at(weights, index(columns[k]) * outputs), outputs)
        k += 1


def block_add(
    values: Values,
    columns: Indices,
    start: int,
    stop: int,
    weights: Vector,
    outputs: int,
    scales: Reals,
) -> None:
    """Add the outer product of one CSR row and `scales` to a (features, outputs) matrix."""
    for k in range(start, stop):
        add_scaled(at(weights, index(columns[k]) * outputs), value_at(values, k), scales, outputs)


def add_scaled(target: Vector, scale: float, source: Reals, count: int) -> None:
    add_one(target, count, scale, source)


def prefetch_entries(X: Csr, start: int, stop: int) -> None:
    for k in range(start, stop, 8):
        prefetch(X.values, k)
        prefetch(X.columns, k)


def prefetch_stream(X: Csr, start: int, stop: int) -> None:
    """For a pass in storage order, now at these entries. The hardware alone looks too near."""
    if start > CACHED_ENTRIES:
        end = min(stop, start + PREFETCHED_ENTRIES)
        prefetch_entries(X, start + STREAM_AHEAD, end + STREAM_AHEAD)


def prefetch_weights(
    X: Csr, order: Ints, position: int, count: int, weights: Reals, stride: int
) -> None:
    """Start loading the `stride` weights of each feature in a row that is nearly due."""
    if position + 2 < count and X.width * stride > CACHED_WEIGHTS:
        row = order[position + (2 if stride <= 8 else 1)]
        if stride <= 2:
            for k in range(X.starts[row], X.starts[row + 1]):
                prefetch(weights, index(X.columns[k]) * stride)
        else:
            for k in range(X.starts[row], X.starts[row + 1]):
                for j in range(0, stride + 7, 8):
                    prefetch(weights, index(X.columns[k]) * stride + min(j, stride - 1))
