"""How far to go along a direction. Trial steps reuse the rows' scores, so they are cheap."""

from typing import NamedTuple

import numpy as np

from fastlr.data.matrix import FloatArray
from fastlr.objectives.objective import Objective, Point

# A step is near enough the minimum when the slope has shrunk to this share of its first size.
FLATNESS = 0.15
# The share of the predicted decrease that a step must achieve.
SUFFICIENT = 1e-3
# Objective values closer than this, relatively, cannot be told apart.
VALUE_ROUNDING = 1e-14
# The most that one trial lengthens the step, and the longest step.
GROWTH = 4.0
LONGEST = 16.0
TRIALS = 60
# Steps in a row with no measurable gain, after which rounding has won.
STALLS = 4


class Step(NamedTuple):
    point: Point
    length: float
    # The most that the whole direction moves any row's log odds.
    change: float


class Stalls:
    """True once steps have stopped lowering the objective."""

    def __init__(self) -> None:
        self.count = 0

    def note(self, before: Point, after: Point) -> None:
        stalled = before.value - after.value <= VALUE_ROUNDING * after.value
        self.count = self.count + 1 if stalled else 0

    def __bool__(self) -> bool:
        return self.count >= STALLS


def line_search(objective: Objective, point: Point, direction: FloatArray) -> Step | None:
    """Bracketed Newton's method on the step. None if no step lowers the objective.

    With L1, a direction that ends on kinks is only ever shortened.
    """
    penalty, weights, moves = objective.penalty, point.parameters[:-1], direction[:-1]
    start = float(np.vdot(point.gradient, direction))
    kinked = False
    if penalty.l1:
        support = np.flatnonzero((weights != 0.0) | (moves != 0.0))
        weights, moves = weights.reshape(-1)[support], moves.reshape(-1)[support]
        # The growth of |weights|, in a form that does not round a tiny move away.
        along = np.where(weights < 0.0, -moves, moves)
        start += penalty.l1 * float(np.maximum(along, -along - 2.0 * np.abs(weights)).sum())
        kinked = bool((weights == -moves).any())
    if not start < 0.0:
        return None
    squares = [penalty.l2 * float(np.vdot(a, b)) for a, b in ((weights, moves), (moves, moves))]
    rounding = VALUE_ROUNDING * point.value
    step, low, high = 1.0, 0.0, np.inf
    for trial in range(TRIALS):
        probe = objective.loss.probe(direction, step)
        value = probe.value + penalty.value(weights + step * moves)
        lower = value <= point.value + SUFFICIENT * step * start + rounding
        slope = probe.slope + squares[0] + step * squares[1]
        if penalty.l1:
            slope += penalty.l1 * float(np.vdot(np.sign(weights + step * moves), moves))
        flat = abs(slope) <= -FLATNESS * start or (step == LONGEST and slope < 0.0)
        # Lengthening pays only once with L1, whose slope jumps.
        settled = penalty.l1 and (kinked or trial or slope > 0.0)
        if lower and (settled or flat or -start < rounding or trial > TRIALS // 4):
            return Step(objective.advance(point, direction, step), step, probe.change)
        if lower and slope < 0.0:
            low = step
        else:
            high = step
        guess = step - slope / max(probe.curvature + squares[1], 1e-300)
        guess = min(guess, GROWTH * step, LONGEST)
        if (penalty.l1 and not lower) or not low < guess < high:
            guess = (low + high) / 2.0 if low or lower else high / (2.0 + trial)
        step = guess
    return None
