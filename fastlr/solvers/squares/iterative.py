"""Preconditioned conjugate gradients on the normal equations, with centring done by algebra.

They start where dual coordinate descent stops. The gap is at most the distance to its dual
objective, and at most |g|^2 / alpha, for g half the gradient. Those can say nothing, so it is
also estimated from the latest decreases, with a margin (Hestenes and Stiefel, 1952). Convergence
is confirmed on a gradient summed afresh from the rows.

With no penalty, the iterates stay the shortest in the norm of the preconditioner. So that is the
identity at first, and Jacobi's only if the fit is still unfinished after many steps.
"""

import numpy as np

from fastlr.data.matrix import FloatArray
from fastlr.objectives.squares import Squares
from fastlr.solvers.conjugate import conjugate_gradients
from fastlr.solvers.squares.coordinate import Start, descend_dual
from fastlr.solvers.squares.factor import EPSILON, Design
from fastlr.solvers.squares.fit import DEFAULT_GAP, Fit, Settings, relative_gap

# The share of the data's diagonal in a penalised preconditioner. All of it would scatter the
# many eigenvalues that lie near alpha; none would leave the columns' units in the matrix.
DIAGONAL_SHARE = 0.1
# With no penalty, columns whose squares exceed the median by this factor are scaled down. That
# moves the solution from the shortest by its inverse; a larger factor costs iterations.
HEAVY_COLUMN = 1e7
# Steps spent on the shortest solution before any solution will do.
SHORTEST_STEPS = 3000
MOST_STEPS = 20_000
# The estimated gap is MARGIN times the decrease in the last fifth of the steps, or last WINDOW.
MARGIN = 10.0
WINDOW = 10
# What `tol=None` aims for. Digits are cheap on a small problem, and with no penalty the weights
# can be far off at a small gap.
SMALL_PROBLEM_ENTRIES = 20_000
PENALISED_GAP = 1e-7
SMALL_PROBLEM_GAP = 1e-18
UNPENALISED_GAP = 1e-10
# A change in the fitted values under this share of y is lost in rounding.
RESOLUTION = 64 * EPSILON
# The relative rounding error allowed for in the dual objective.
BOUND_ROUNDING = 1e-11


def solve_iteratively(design: Design, target: int, alpha: float, settings: Settings) -> Fit:
    goal, limit = settings.tol, settings.max_iter or MOST_STEPS
    if goal is None:
        small = design.rows.entries < SMALL_PROBLEM_ENTRIES
        goal = SMALL_PROBLEM_GAP if small else PENALISED_GAP if alpha else UNPENALISED_GAP
    start = descend_dual(design, target, alpha, goal, limit, settings)
    descent = _Descent(design, target, alpha, goal, settings, start)
    squares, limit = design.lengths**2, limit - start.epochs
    if len(design.varying) and not alpha:
        heavy = HEAVY_COLUMN * np.median(squares[design.varying])
        descent.run(np.maximum(squares, heavy), min(limit, SHORTEST_STEPS))
    descent.run(alpha + DIAGONAL_SHARE * squares, limit)
    steps = start.epochs + len(descent.decreases)
    if not steps:
        settings.report(descent.objective, descent.gap, "cg")
    return Fit(descent.whole_weights(), max(1, steps), descent.gap, descent.converged, None)


class _Descent:
    descent: FloatArray
    objective: float
    gap: float
    converged: bool

    def __init__(
        self,
        design: Design,
        target: int,
        alpha: float,
        goal: float,
        settings: Settings,
        start: Start,
    ) -> None:
        self.design, self.target, self.alpha, self.goal = design, target, alpha, goal
        self.settings, self.lower_bound = settings, start.lower_bound
        self.weights, self.decreases = np.zeros(design.width), list[float]()
        self.weights[design.varying] = start.weights[design.varying]
        self.inverse_diagonal = self._inverse(alpha + design.lengths**2)
        self.initial = design.scatter.squares[design.width + target]
        self._refresh()

    def run(self, diagonal: FloatArray, limit: int) -> None:
        """Iterate with this preconditioner until converged, or `limit` steps in all."""
        inverse = self._inverse(diagonal)
        while not self.converged and len(self.decreases) < limit:
            steps = conjugate_gradients(self._times, self.descent, lambda it: inverse * it)
            before, moved = self.objective, np.zeros_like(inverse)
            for step in steps:
                moved, self.descent = step.solution, step.residual
                self.objective = max(before - 2 * step.decrease, 0.0)
                self.decreases.append(2 * step.last_decrease)
                self._judge()
                self.settings.report(self.objective, self.gap, "cg")
                if self.converged or len(self.decreases) == limit:
                    break
            self.weights += moved
            self._refresh()
            # Rounding in the gradient can forbid the last digits; then a restart gains nothing.
            if len(self.decreases) < limit and before - self.objective <= EPSILON * before:
                self.converged = True

    def _times(self, direction: FloatArray) -> FloatArray:
        product = self.design.times(direction)
        product += self.alpha * direction
        return product

    def _refresh(self) -> None:
        sums = self.design.rows.total(Squares.residual_sums, self.target, self.whole_weights())
        self.descent = self.design.centred(sums) - self.alpha * self.weights
        self.objective = sums[-1] + self.alpha * self.weights @ self.weights
        self._judge()

    def _judge(self) -> None:
        squares, steps, bound = self.descent**2, len(self.decreases), self.lower_bound
        gains = squares * self.inverse_diagonal  # What each weight could gain on its own.
        gain, floor = gains.max(), RESOLUTION**2 * self.initial
        excess = squares.sum() / self.alpha if self.alpha else np.inf
        excess = min(excess, abs(self.objective - bound) + BOUND_ROUNDING * abs(bound))
        if steps >= WINDOW or gain <= floor:
            recent = sum(self.decreases[-max(WINDOW, steps // 5) :]) if gain > floor else 0.0
            excess = min(excess, MARGIN * max(recent, gains.sum()))
        self.gap = relative_gap(excess, self.objective, self.initial)
        each = self.settings.tol is not None or (
            gain * self.design.rows.shape[0] <= DEFAULT_GAP * self.objective
        )
        self.converged = gain <= floor or (self.gap <= self.goal and each)

    def _inverse(self, diagonal: FloatArray) -> FloatArray:
        inverse = np.zeros(self.design.width)
        inverse[self.design.varying] = 1 / diagonal[self.design.varying]
        return inverse

    def whole_weights(self) -> FloatArray:
        level = self.design.scatter.mean[self.design.width + self.target]
        return np.append(self.weights, level - self.design.mean @ self.weights)
