"""The subproblem of proximal Newton, from products with the Hessian alone.

It is for rows on a cluster, where a large working set's Hessian would be too much to send. Each
weight keeps its sign, or takes the one that its slope asks for. The L1 term is then linear, and
what is left is a quadratic with bounds. A weight that stops at zero may cross it the next time.
"""

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from fastlr.data.design import EPSILON
from fastlr.data.matrix import FloatArray, IntArray
from fastlr.problem.objective import Objective, Point
from fastlr.solvers.newton import LOOSE, MOST_STEPS, TIGHT

if TYPE_CHECKING:
    from fastlr.problem.sharded import ShardedLoss


class OrthantQuadratic:
    """The variables are the moves of the chosen weights and the intercepts, centred and scaled."""

    def __init__(
        self, objective: Objective, point: Point, chosen: IntArray, damping: FloatArray
    ) -> None:
        self.point, self.chosen, self.loss = point, chosen, cast("ShardedLoss", objective.loss)
        side, self.outputs = objective.shape
        self.places = np.append(chosen, np.arange((side - 1) * self.outputs, side * self.outputs))
        self.classes, self.ridge = chosen % self.outputs, objective.penalty.l2 + damping
        sums, squares = (each.reshape(-1)[self.places] for each in objective.loss.moments())
        totals = np.maximum(sums[len(chosen) :], 1e-300)
        sums, squares = sums[: len(chosen)], squares[: len(chosen)]
        self.means = objective.intercept * sums / totals[self.classes]
        spreads = np.maximum(squares - self.means * sums, EPSILON * squares) + self.ridge
        self.weights, slopes = (a.reshape(-1)[chosen] for a in (point.parameters, point.gradient))
        signs = np.sign(np.where(self.weights == 0.0, -slopes, self.weights))
        self.slopes = np.append(slopes + objective.penalty.l1 * signs, point.gradient[-1])
        self.scales = np.append(signs / np.sqrt(spreads), objective.intercept / np.sqrt(totals))
        self.lowest = -self.weights / self.scales[: len(chosen)]
        self.variables = np.zeros(len(self.places))

    def minimise(self, allowed: float) -> float:
        """Return the model's decrease. One below `allowed` may end the fit, so it is made exact."""
        from scipy.optimize import Bounds, minimize  # Slow to import, and seldom needed.

        values = [0.0]

        def check(intermediate_result: Any) -> None:
            values.append(intermediate_result.fun)
            share = TIGHT if -values[-1] < allowed else LOOSE
            # One step's gain is erratic, so take the mean of three.
            if (
                len(values) > 3
                and len(values) * (values[-4] - values[-1]) < -3 * share * values[-1]
            ):
                raise StopIteration

        result = minimize(
            self._model,
            self.variables,
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(np.append(self.lowest, [-np.inf] * self.outputs)),
            callback=check,
            options={"maxfun": MOST_STEPS, "ftol": 0.0, "gtol": 0.0},
        )
        self.variables = result.x
        return -float(result.fun)

    def _moves(self, variables: FloatArray) -> FloatArray:
        moves, count = variables * self.scales, len(self.chosen)
        moves[count:] -= np.bincount(self.classes, self.means * moves[:count], self.outputs)
        return moves

    def _model(self, variables: FloatArray) -> tuple[float, FloatArray]:
        moves, count = self._moves(variables), len(self.chosen)
        bent = self.loss.hessian_among(self.places, moves) if moves.any() else np.zeros_like(moves)
        bent[:count] += self.ridge * moves[:count]
        slopes = self.slopes + bent
        slopes[:count] -= self.means * slopes[count:][self.classes]
        return float(moves @ (self.slopes + bent / 2.0)), slopes * self.scales

    def direction(self) -> FloatArray:
        moves, count = self._moves(self.variables), len(self.chosen)
        move = np.where(self.variables[:count] <= self.lowest, -self.weights, moves[:count])
        direction = np.zeros_like(self.point.parameters)
        direction.flat[self.places] = np.append(move, moves[count:])
        return direction
