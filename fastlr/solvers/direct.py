"""Least squares by a factorisation, refined where that is not accurate.

Each refinement solves again for the gradient at the current weights, which is summed from the
rows in twice the working precision. With a factor from QR this is Bjorck's method of corrected
seminormal equations (1987). It stops when a step no longer changes the weights, or no longer
shrinks. The gap is the last step's decrease, times the square of the factor's error.
"""

from collections.abc import Iterator

import numpy as np

from fastlr.data.design import EPSILON
from fastlr.data.matrix import FloatArray
from fastlr.data.sums import residual_sums
from fastlr.problem.objective import EXACT_FIT, GAP_FLOOR, RESOLVED_FIT, Objective
from fastlr.solvers import costs
from fastlr.solvers.factor import Columns, Factor
from fastlr.solvers.goal import Goal, Iterate
from fastlr.solvers.row_space import solve_in_row_space

# The relative error in the weights that is not worth another pass over the rows.
ACCEPTED_ERROR = 1e-10
# Under this many entries a pass costs next to nothing, so refinement goes to the last digit.
FEW_ENTRIES = 20_000
# Unless so few are missing.
LAST_DIGITS = 1e-14
# A step gains at least three digits, and usually ten.
MOST_STEPS = 10


def solve_directly(objective: Objective, start: FloatArray, goal: Goal) -> Iterator[Iterate]:
    """All targets at once. Those with the same penalty share a factor."""
    loss = objective.loss
    if loss.rows < loss.features and (wide := solve_in_row_space(objective)):
        yield wide
        return
    if costs.factor_size(objective) > costs.LARGEST_FACTOR:
        return
    l2 = np.full((loss.features, loss.outputs), objective.penalty.l2)
    rough = Columns.rough(loss.design, l2[:, 0]) if costs.refining_pays(loss) else None
    columns = rough[0] if rough else Columns.of(loss.design, not costs.factors_rows(objective))
    strengths, targets, rank = l2.max(axis=0), [], None
    for strength in sorted(set(strengths.tolist())):
        numbers = np.flatnonzero(strengths == strength)
        factor = rough[1] if rough else columns.factor(l2[:, numbers[0]])
        rank = columns.rank(factor, l2[:, numbers[0]]) if rank is None else rank
        right = np.zeros((loss.features, len(numbers)))
        if factor.method == "cholesky":
            right = columns.scatter.products[:, loss.features + numbers]
        weights = factor.solve(right)
        for number, own, gain in zip(numbers, weights.T, (weights * right).sum(0), strict=True):
            targets.append(_Target(columns, factor, int(number), l2[:, number], own, gain))
    targets.sort(key=lambda target: target.number)
    accepted = EPSILON / 2 if loss.entries * loss.outputs < FEW_ENTRIES else ACCEPTED_ERROR
    for target in targets:
        target.done = target.factor.error <= max(accepted, LAST_DIGITS) and target.gap <= goal.gap
    for _ in range(MOST_STEPS):
        for target in targets:
            target.done = target.done or target.refine(accepted, plain=bool(rough))
        done, gap = all(it.done for it in targets), max(it.gap for it in targets)
        parameters = np.column_stack([it.parameters for it in targets])
        value, method = sum(it.squares for it in targets) / 2.0, targets[0].factor.method
        converged = done and gap <= max(goal.gap, ACCEPTED_ERROR)
        yield Iterate(parameters, value, gap, converged, method=method, rank=rank)
        if done:
            return


class _Target:
    """One column of y. `squares` is twice its objective."""

    def __init__(
        self,
        columns: Columns,
        factor: Factor,
        number: int,
        l2: FloatArray,
        weights: FloatArray,
        explained: float,
    ) -> None:
        self.columns, self.factor, self.number, self.l2 = columns, factor, number, l2
        scatter, place = columns.scatter, len(weights) + number
        level, initial = scatter.mean[place], scatter.squares[place]
        self.floor = max(EXACT_FIT * initial, RESOLVED_FIT * scatter.weight * level**2, 1e-300)
        self.parameters = np.append(weights, level - columns.mean @ weights)
        self.steps, self.last_size, self.done = 0, np.inf, False
        self._judge(initial - explained, explained if factor.method == "cholesky" else np.inf)

    def _judge(self, squares: float, decrease: float) -> None:
        self.squares = max(float(squares), 0.0)
        excess = self.factor.error**2 * decrease
        self.gap = max(float(excess) / max(self.squares, self.floor), GAP_FLOOR)

    def refine(self, accepted: float, plain: bool) -> bool:
        """Take a step, and say whether it was the last that is worth taking."""
        columns, design, weights = self.columns, self.columns.design, self.parameters[:-1]
        sums = design.shards.total(residual_sums, self.number, self.parameters, plain).rounded()
        descent = columns.centred(sums) - self.l2 * weights
        step, shift = self.factor.solve(descent), sums[-2] / design.weight * design.intercept
        decrease = float(descent @ step)
        self._judge(sums[-1] + self.l2 @ weights**2 - decrease - shift * sums[-2], decrease)
        self.parameters = self.parameters + np.append(step, shift - columns.mean @ step)
        size, whole = (np.linalg.norm(columns.lengths * it) for it in (step, self.parameters[:-1]))
        # QR's first step can be all error, in directions that hardly change the fit.
        stuck = self.steps > 1 and size > self.last_size / 2
        self.steps, self.last_size = self.steps + 1, float(size)
        return bool(stuck or size * self.factor.error <= accepted * whole)
