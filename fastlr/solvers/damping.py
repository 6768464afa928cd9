"""Extra curvature for proximal Newton's models, which vanishes at the minimum."""

from fastlr.data.matrix import FloatArray, IntArray
from fastlr.problem.objective import Objective, Point
from fastlr.solvers.line_search import Step
from fastlr.solvers.quadratics import JITTER

# The most that one weight's step should move a typical score. Less is safer, and slower.
LONGEST_MOVE = 2.0
# The factor by which a step changes the caution, and the least that there may be.
EASING, LEAST_CAUTION = 10.0, 1e-12


class Damping:
    """Where a weight's rows have almost no curvature, its Newton step would be absurdly long.

    With full caution it moves a typical score by no more than LONGEST_MOVE. That also holds back
    correlated weights whose moves would cancel, so the caution eases while whole steps stay short.
    """

    def __init__(self, objective: Objective) -> None:
        self.objective, self.caution = objective, 1.0

    def at(self, point: Point, chosen: IntArray) -> FloatArray:
        weights, slopes = point.parameters.reshape(-1)[chosen], point.gradient.reshape(-1)[chosen]
        urges = abs(self.objective.penalty.subgradient(weights, slopes))
        sizes = self.objective.column_sizes[chosen // self.objective.loss.outputs]
        return urges * sizes * (self.caution / LONGEST_MOVE)

    def after(self, point: Point, chosen: IntArray, step: Step) -> float:
        """Adapt to a step from `point`. Return what damping and jitter add to the model there."""
        moves = step.point.parameters.reshape(-1)[chosen] - point.parameters.reshape(-1)[chosen]
        loss = self.objective.loss
        curvature = min(point.value / loss.weight, 0.25)
        jitter = JITTER * curvature * loss.design.squares[chosen // loss.outputs]
        held = 0.5 * float((self.at(point, chosen) + jitter) @ moves**2)
        short = step.length >= 1.0 and step.change < LONGEST_MOVE
        eased = self.caution / EASING if short else self.caution * EASING
        self.caution = min(max(eased, LEAST_CAUTION), 1.0)
        return held
