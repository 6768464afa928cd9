"""The dual solver's work on the model between passes, on the `table` of dual_sparse.py.

Feature j is tied to its centre by damping * squares[j] * (weight - centre)^2 / 2. Its penalty is
`l2[j * stride]`, so a stride of 0 gives one value to all.
"""

from typing import NamedTuple

from fastlr.kernels.intrinsics import at
from fastlr.kernels.types import Reals, Vector, entry

TINY = 1e-300


class Ties(NamedTuple):
    outputs: int
    table: Vector
    centres: Vector
    squares: Reals
    l2: Reals
    stride: int


@entry
def lag(ties: Ties, first: int, last: int) -> tuple[float, float]:
    """The sums of (squares (weight - centre))^2 / l2 and of l2 weight^2, over these features."""
    if ties.outputs == 1:  # With this known to be 1, the compiler unrolls the inner loop.
        return _lag(ties, first, last, 1)
    return _lag(ties, first, last, ties.outputs)


def _lag(ties: Ties, first: int, last: int, outputs: int) -> tuple[float, float]:
    lags = penalty = 0.0
    for j in range(first, last):
        line, centre = at(ties.table, j * (outputs + 1)), at(ties.centres, j * outputs)
        distance, length = (line[0] - centre[0]) * (line[0] - centre[0]), line[0] * line[0]
        for c in range(1, outputs):
            distance += (line[c] - centre[c]) * (line[c] - centre[c])
            length += line[c] * line[c]
        l2, square = ties.l2[j * ties.stride], ties.squares[j]
        lags += square * distance * square / (l2 + TINY)
        penalty += l2 * length
    return lags, penalty


@entry
def recentre(ties: Ties, first: int, last: int, before: float, after: float, pull: float) -> float:
    """Pull the centres toward the weights, and change the damping from `before` to `after`.

    Returns the sum of squares * step size.
    """
    if ties.outputs == 1:
        return _recentre(ties, first, last, 1, before, after, pull)
    return _recentre(ties, first, last, ties.outputs, before, after, pull)


def _recentre(
    ties: Ties, first: int, last: int, outputs: int, before: float, after: float, pull: float
) -> float:
    total = 0.0
    for j in range(first, last):
        line, centre = at(ties.table, j * (outputs + 1)), at(ties.centres, j * outputs)
        l2, square = ties.l2[j * ties.stride], ties.squares[j]
        old, new = before * square, after * square
        step_size = 1.0 / (l2 + new + TINY)
        for c in range(outputs):
            # The duals do not change, so neither does this, which is -X' residuals.
            implied = (l2 + old) * line[c] - old * centre[c]
            centre[c] += pull * (line[c] - centre[c])
            line[c] = (implied + new * centre[c]) * step_size
        line[outputs] = step_size
        total += square * step_size
    return total
