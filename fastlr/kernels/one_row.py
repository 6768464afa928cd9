"""The public calls on one row of `count` entries, and (features, outputs) weights."""

from fastlr.kernels.intrinsics import at, isfinite, square_sum
from fastlr.kernels.losses import sigmoid, softmax
from fastlr.kernels.rows import block_add, block_dot, row_add, row_dot
from fastlr.kernels.slopes import SQUARED_ERROR, row_slopes
from fastlr.kernels.types import Ints, Reals, Vector, entry


@entry
def multiply(
    values: Reals, columns: Ints, count: int, weights: Reals, outputs: int, scores: Vector
) -> None:
    if outputs == 1:
        scores[0] = row_dot(values, columns, 0, count, weights)
    else:
        for c in range(outputs):
            scores[c] = 0.0
        block_dot(values, columns, 0, count, weights, outputs, scores)


@entry
def add(
    values: Reals, columns: Ints, count: int, weights: Vector, scale: float, before: Vector
) -> bool:
    """Add `scale` times the row, if every sum is finite. `before` has room for `count` weights."""
    for k in range(count):
        before[k] = weights[columns[k]]
        total = before[k] + scale * values[k]
        if not isfinite(total):
            for done in range(k - 1, -1, -1):
                weights[columns[done]] = before[done]
            return False
        weights[columns[k]] = total
    return True


@entry
def step(
    values: Reals,
    columns: Ints,
    count: int,
    weights: Vector,
    outputs: int,
    kind: int,
    target: float,
    rate: float,
    room: Vector,
) -> bool:
    """One SGD step, if it is finite. `room`, of twice `outputs`, gets the prediction."""
    scores = at(room, outputs)
    multiply(values, columns, count, weights, outputs, scores)
    if outputs > 1:
        softmax(scores, outputs, room)
    else:
        room[0] = scores[0] if kind == SQUARED_ERROR else sigmoid(scores[0])
    unbounded = 0.0
    for c in range(outputs):
        unbounded += 0.0 * scores[c]
    loss, _, steepness = row_slopes(kind, target, scores, outputs)
    # A change whose square is finite is far too small to make any weight overflow.
    squares = square_sum(values, 0, count)
    if not isfinite(unbounded + loss + rate * rate * steepness * (1.0 + squares)):
        return False
    for c in range(outputs):
        scores[c] *= -rate
    if outputs == 1:
        row_add(values, columns, 0, count, weights, scores[0])
    else:
        block_add(values, columns, 0, count, weights, outputs, scores)
    return True
