"""The single-vector calls, on the first row of X and (features, outputs) weights."""

from fastlr.kernels.intrinsics import at, isfinite
from fastlr.kernels.losses import sigmoid, softmax
from fastlr.kernels.rows import block_add, block_dot, row_add, row_dot
from fastlr.kernels.sgd_plain import squared_norm
from fastlr.kernels.slopes import SQUARED_ERROR, row_slopes
from fastlr.kernels.types import Csr, Reals, Vector, entry


@entry
def multiply(X: Csr, weights: Reals, outputs: int, scores: Vector) -> None:
    if outputs == 1:
        scores[0] = row_dot(X.values, X.columns, 0, X.starts[1], weights)
    else:
        for c in range(outputs):
            scores[c] = 0.0
        block_dot(X.values, X.columns, 0, X.starts[1], weights, outputs, scores)


@entry
def add(X: Csr, weights: Vector, scale: float) -> None:
    row_add(X.values, X.columns, 0, X.starts[1], weights, scale)


@entry
def step(
    X: Csr, weights: Vector, outputs: int, kind: int, target: float, rate: float, room: Vector
) -> bool:
    """One SGD step, if it is finite. `room`, of twice `outputs`, gets the prediction."""
    scores = at(room, outputs)
    multiply(X, weights, outputs, scores)
    if outputs > 1:
        softmax(scores, outputs, room)
    else:
        room[0] = scores[0] if kind == SQUARED_ERROR else sigmoid(scores[0])
    unbounded = 0.0 * scores[0]
    loss, _, steepness = row_slopes(kind, target, scores, outputs)
    squares = squared_norm(X.values, 0, X.starts[1])
    if not isfinite(unbounded + loss + rate * rate * steepness * (1.0 + squares)):
        return False
    for c in range(outputs):
        scores[c] *= -rate
    if outputs == 1:
        add(X, weights, scores[0])
    else:
        block_add(X.values, X.columns, 0, X.starts[1], weights, outputs, scores)
    return True
