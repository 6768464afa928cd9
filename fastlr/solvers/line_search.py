"""How far to go on a smooth objective. Trial steps reuse the rows' scores, so they are cheap."""

from typing import NamedTuple

import numpy as np

from fastlr.data.matrix import FloatArray
from fastlr.kernels.newton import FLATNESS
from fastlr.kernels.newton import VALUE_ROUNDING as VALUE_ROUNDING
from fastlr.problem.objective import Objective, Point
from fastlr.problem.penalty import weighted_dot

# The share of the predicted decrease that a step must achieve.
SUFFICIENT = 1e-3
# A slope under this share of the objective is rounding too, so the whole step is taken on trust.
SLOPE_ROUNDING = 1e-24
# The most that one trial lengthens the step, and the longest step.
GROWTH = 4.0
LONGEST = 16.0
TRIALS = 60
# A long step that gains under this share of the objective follows an exponential tail, on which
# Newton's steps move a score by only one. So the line is searched further.
TAIL, TAIL_FLATNESS = 1e-4, 1e-3
# Steps in a row with no measurable gain, after which rounding has won.
STALLS = 4
# Scores are summed afresh after a step that moves one this far, which leaves rounding error.
FAR = 1e4


class Step(NamedTuple):
    point: Point
    length: float
    # The most that the whole direction moves any row's score.
    change: float
    # Whether the step itself moved a score by half the family's radius.
    far: bool = False


class Stalls:
    """True once steps have stopped lowering the objective."""

    def __init__(self) -> None:
        self.count = 0

    def note(self, before: Point, step: Step) -> None:
        """A step that moves a score far is progress, though that row's loss is lost in the sum."""
        stalled = before.value - step.point.value <= VALUE_ROUNDING * step.point.value
        self.count = self.count + 1 if stalled and not step.far else 0

    def __bool__(self) -> bool:
        return self.count >= STALLS


def line_search(objective: Objective, point: Point, direction: FloatArray) -> Step:
    """Bracketed Newton's method on the step. Its length is 0 if no step lowers the objective."""
    penalty, weights, moves = objective.penalty, point.parameters[:-1], direction[:-1]
    start = float(np.vdot(point.gradient, direction))
    if not start < 0.0:
        return Step(point, 0.0, objective.loss.probe(direction, 0.0).change)
    squares = [weighted_dot(penalty.l2, it, moves) for it in (weights, moves)]
    rounding, short = VALUE_ROUNDING * point.value, objective.loss.family.radius / 2.0
    step, low, high = 1.0, 0.0, np.inf
    for trial in range(TRIALS):
        probe = objective.loss.probe(direction, step)
        tail = probe.change > short and -start < TAIL * point.value
        value = probe.value + penalty.value(weights + step * moves)
        slope = probe.slope + squares[0] + step * squares[1]
        lower = value <= point.value + SUFFICIENT * step * start + rounding
        flat = abs(slope) <= -(TAIL_FLATNESS if tail else FLATNESS) * start or (
            step == LONGEST and slope < 0.0
        )
        lost = -start < (rounding if probe.change < short else SLOPE_ROUNDING * point.value)
        if lower and (flat or lost or trial > TRIALS // 4):
            after = objective.advance(point, direction, step)
            if step * probe.change > FAR * short:
                after = objective.at(after.parameters)
            return Step(after, step, probe.change, step * probe.change > short)
        if lower and slope < 0.0:
            low = step
        else:
            high = step
        guess = step - slope / max(probe.curvature + squares[1], 1e-300)
        guess = min(np.inf if tail and high == np.inf else guess, GROWTH * step, LONGEST)
        if not low < guess < high:
            guess = (low + high) / 2.0 if low or lower else high / (2.0 + trial)
        step = guess
    return Step(point, 0.0, probe.change)
