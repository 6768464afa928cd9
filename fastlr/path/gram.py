"""A lasso path from one Gram matrix, with no pass over X (Friedman, Hastie and Tibshirani, 2010).

With the intercept at its best, the loss is L(w) = L(0) + g'w + w'Hw / 2 exactly. The residuals
times t are a dual point, whose gap is (1 - t)^2 L(w) plus the penalty's own.
"""

from typing import Any, cast

import numpy as np

from fastlr.data.design import EPSILON
from fastlr.data.matrix import FloatArray, IntArray
from fastlr.data.shards import Shard
from fastlr.fit import DEFAULT_GAP, Fit, Options, Problem
from fastlr.kernels import coordinate
from fastlr.kernels.coordinate import Penalties, Stop
from fastlr.problem.objective import Objective
from fastlr.problem.regularisation import Regularisation
from fastlr.solvers import costs
from fastlr.solvers.proximal.gram import Block
from fastlr.solvers.proximal.records import Coordinates
from fastlr.solvers.proximal.state import State

# The most columns, so that a factorisation is short enough for Ctrl-C.
MOST_COLUMNS = 2000
# About how many passes over X a fit takes without the matrix.
PASSES = 10
# Attempts at a proof, each with a stricter stop, before the general solver takes the fit.
ATTEMPTS = 4
# The rounding of a product with the matrix, relative to the lengths of the columns in it.
ROUNDING = 8 * EPSILON


def suits(problem: Problem, grid: list[Regularisation], options: Options) -> bool:
    """For least squares, where a sweep of the matrix is no more work than a pass over X."""
    loss, penalty = problem.loss, problem.objective(grid[0]).penalty
    if not (loss.family.quadratic and loss.outputs == 1 and np.all(penalty.l1 > 0.0)):
        return False
    narrow = loss.features <= MOST_COLUMNS and loss.features**2 <= loss.entries + costs.CALL
    repaid = costs.hessian(loss) <= PASSES * len(grid) * costs.gradient(loss)
    return narrow and repaid and options.max_iter is None


class Grams:
    """Each fold's matrix is that of all the rows, less that of the few that it holds out."""

    def __init__(self, shard: Shard) -> None:
        self.weights, self.whole = shard.weights, shard.X.gram(shard.weights)

    def of(self, fold: Shard) -> tuple[FloatArray, FloatArray]:
        """The matrix, and the lengths of the columns, with which its rounding goes."""
        held_out = self.weights - fold.weights
        if held_out.min() < 0.0 or 2 * np.count_nonzero(held_out) > len(held_out):
            gram = fold.X.gram(fold.weights)
            return gram, np.sqrt(gram.diagonal())
        gram = self.whole - fold.X.gram(held_out) if held_out.any() else self.whole
        return gram, np.sqrt(self.whole.diagonal())


class GramPath(Block):
    """The proximal solver's model on all columns, which serves every penalty."""

    def __init__(self, problem: Problem, grams: Grams, penalty: Regularisation) -> None:
        objective, width = problem.objective(penalty), problem.loss.features
        assert problem.design.shards.local is not None
        self.problem, self.origin = problem, objective.origin()
        self.gram, self.lengths = grams.of(problem.design.shards.local)
        state = State(objective, self.origin)
        super().__init__(state, objective, np.arange(width), 1.0)
        self.coordinates = cast(Any, Coordinates(*np.zeros((len(Coordinates._fields), width))))
        self.coordinates.slopes[:] = state.gradient[:-1, 0]
        self.centring, gain = self.centre(self.coordinates, state.gradient[-1])
        self.first_slopes, self.first_loss = self.coordinates.slopes.copy(), state.loss_value - gain

    def _hessian(self, objective: Objective, share: float) -> tuple[FloatArray, IntArray]:
        side = self.size + objective.intercept
        return self.gram[:side, :side], np.arange(int(objective.intercept))

    def solve(
        self, penalty: Regularisation, options: Options, start: FloatArray | None
    ) -> Fit | None:
        """None if the fit cannot be proved from the matrix."""
        objective, c = self.problem.objective(penalty), self.coordinates
        each, tol = objective.penalty, DEFAULT_GAP if options.tol is None else options.tol
        given = (
            (self.origin if start is None else start)[:-1],
            each.l1,
            each.l2,
            each.lower,
            each.upper,
        )
        for row, values in zip((c.weights, c.l1, c.ridges, c.lower, c.upper), given, strict=True):
            row[:, None] = values
        if not c.l1.all():
            return None
        for attempt in range(ATTEMPTS + 1):
            moves = c.weights - self.origin[:-1, 0]
            gap, value, rounding = self._gap(c, moves)
            if gap + rounding < tol * (value - gap):
                parameters = np.append(c.weights, self.intercepts(self.centring, moves))[:, None]
                parameters[-1] += self.origin[-1]
                whole = self.problem.design.to_user(parameters)[0]
                model = self.problem._model(whole, penalty, options)
                return Fit(model, (gap + rounding) / (value - gap), [], None, parameters, [attempt])
            if not rounding < 0.1 * tol * value or attempt == ATTEMPTS:
                break
            self.minimise(c, Stop(0.0, tol * value / 8.0 ** (attempt + 1)), np.zeros(self.size))
        return None

    def _gap(self, c: Any, moves: FloatArray) -> tuple[float, float, float]:
        """The gap, the objective and their rounding. This also sets the slopes and tolerances."""
        moved = np.flatnonzero(moves)
        if 4 * len(moved) < self.size:
            products = self.first_slopes + moves[moved] @ self.hessian[moved]
        else:
            products = self.first_slopes + moves @ self.hessian
        loss = self.first_loss + float(moves @ (self.first_slopes + products)) / 2
        c.slopes[:] = products + c.ridges * c.weights
        value = loss + float((c.l1 * np.sign(c.weights) + c.ridges * c.weights / 2) @ c.weights)
        size = float(self.lengths[:-1] @ np.abs(moves)) + (2 * self.state.loss_value) ** 0.5
        c.tolerances[:] = ROUNDING * size * self.lengths[:-1]
        rounding = ROUNDING * size**2 + abs(value) * float((c.tolerances / c.l1).max())
        penalty_gap = self.loss.backend(coordinate.penalty_gap)
        point = self.size, 1, Penalties(c.l1, c.ridges, c.lower, c.upper, 1), c.weights, products
        whole, scale = penalty_gap(*point, 1.0)
        scaled = penalty_gap(*point, scale := scale * (1.0 - 1e-15))[0]
        gaps = whole, scaled + (1.0 - scale) ** 2 * loss if scaled >= 0.0 else scaled
        return min((gap for gap in gaps if gap >= 0.0), default=np.inf), value, rounding
