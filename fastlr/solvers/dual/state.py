"""The dual solver's variables: the rows' duals, the centres, and the weights that they imply."""

import math
from collections.abc import Callable
from typing import Self

import numpy as np

from fastlr.data.matrix import FloatArray
from fastlr.data.memory import aligned_zeros
from fastlr.families.family import Family
from fastlr.kernels import dual_damping, dual_rows
from fastlr.kernels.dual_damping import Ties
from fastlr.kernels.dual_steps import BINOMIAL, GAUSSIAN, MULTINOMIAL, RECORD, DualRows
from fastlr.problem.objective import Objective
from fastlr.solvers.dual.dense import DensePass
from fastlr.solvers.dual.sparse import SparsePass
from fastlr.solvers.dual.visits import Visits
from fastlr.solvers.goal import Iterate

# The first damping, as a share of each column's curvature, and the most that it may grow to.
FIRST_STRENGTH, GREATEST_STRENGTH = 0.03, 1.0
# Before the first epoch, a guess at the curvature of a row's log loss, summed over coupled outputs.
FIRST_CURVATURE, LEAST_CURVATURE = 0.1, 1e-12
# A free weight's step size is this share of a typical row's x' diag(step sizes) x, or enough to
# settle this many times in an epoch. A larger one makes every row stiffer.
FREE_SHARE, FREE_SETTLINGS = 0.01, 25.0
# How far a free weight's centre moves toward it. A whole step overshoots.
FREE_PULL = 0.8
# That is done twice as often, up to MOST_PULLS an epoch, when this share of their gradient stays.
SLOW, FEWEST_PULLS, MOST_PULLS = 0.6, 1, 16
# The most that a batch's steps may undo of an error that its rows share. From 2 on they diverge.
LOOP_GAIN = 1.2
# A class's error moves only some rows, but no fewer than one in so many may be counted on.
SHARING_CLASSES = 3
TINY = 1e-300
NO_REALS, NO_LABELS = np.empty(0), np.empty(0, dtype=np.int64)


def family_code(family: Family) -> int | None:
    """Which of the kernels' steps suits the family."""
    if family.link in ("logit", "multilabel"):
        return MULTINOMIAL if family.coupled else BINOMIAL
    return GAUSSIAN if family.quadratic else None


class State:
    """The damping is `strength` times the rows' mean `curvature`.

    The `free` lines of the table, the intercept's among them, have a damping of their own, since
    their gradient cannot be judged against a penalty.
    """

    def __init__(self, objective: Objective, seed: int) -> None:
        loss, rng = objective.loss.local, np.random.default_rng(seed)
        assert loss is not None
        code, y, offsets = family_code(loss.family), loss.shard.y, loss.shard.offsets
        assert code is not None
        self.X, self.weights, self.outputs = loss.X, loss.weights, loss.outputs
        self.total, self.counted = loss.weight, np.count_nonzero(loss.weights)
        self.coupled = loss.outputs if loss.family.coupled else 1
        self.records, self.duals = (
            aligned_zeros(loss.rows, RECORD),
            np.empty((loss.rows, self.outputs)),
        )
        targets = (True, y, NO_REALS) if y.ndim == 1 else (False, NO_LABELS, y)
        shifts = offsets is not None, NO_REALS if offsets is None else offsets
        self.rows = DualRows(code, self.outputs, self.records, self.duals, *targets, *shifts)
        self.passes = (DensePass if loss.dense else SparsePass)(objective, self.rows, rng)
        self.visits = Visits(self.X, self.records, rng)
        self.table = aligned_zeros(len(self.passes.squares) + 1, self.outputs + 1)
        self.free = (
            np.append(objective.free, len(self.table) - 1)
            if objective.intercept
            else objective.free
        )
        self.strength, self.pulls, self.stiffness = FIRST_STRENGTH, FEWEST_PULLS, 0.0
        self.curvature = 1.0 if code == GAUSSIAN else FIRST_CURVATURE / self.coupled
        self.least_slack = 4.0 if code == BINOMIAL else 1.0  # 1 / the largest curvature
        self.loss_value = self.penalty_value = 0.0
        self.cache, self.kept = loss.shard.cache, NO_REALS

    @classmethod
    def starting(cls, objective: Objective, start: FloatArray, seed: int) -> Self:
        """With the duals of the last solve on these rows, if `start` is its solution."""
        loss = objective.loss.local
        assert loss is not None
        self: Self | None = loss.shard.cache.pop("dual state", None)
        if self is not None and self._solved(objective, start):
            self._follow(objective, start)
        elif (self := cls(objective, seed)) and start[:-1].any():
            self._resume(objective, start)
        else:
            self._begin(objective, start, 0.0, NO_REALS)
        return self

    def keep(self, iterate: Iterate) -> None:
        """Leave a solution's duals for the next penalty on a path."""
        if iterate.converged:
            self.cache["dual state"], self.kept = self, iterate.parameters
            self.cache = {}  # No cycle may keep these arrays after the rows have gone.

    def _solved(self, objective: Objective, start: FloatArray) -> bool:
        same = np.array_equal(objective.free, self.free[: len(self.free) - objective.intercept])
        return (
            same
            and np.ndim(objective.penalty.l2) == 2 * self.ties.stride
            and np.array_equal(self.kept, start)
        )

    def _follow(self, objective: Objective, start: FloatArray) -> None:
        """Shrink the residuals by the share s that is best for the dual under the new penalty.

        Shrinking adds about -log(s) to each margin, so s solves s new = old - loss log(s), where
        `old` is w' l2 w and `new` is the same for the weights that the residuals would now imply.
        """
        assert objective.loss.local is not None
        self.cache, earlier = objective.loss.local.shard.cache, float(self.ties.l2.max())
        dampings = np.append(self.damping * self.ties.squares, 0.0)
        dampings[self.free] = self.free_damping * self.free_squares
        steps = np.maximum(self.table[:, -1:], TINY)
        implied = self.table[:, :-1] / steps - dampings[:, None] * self.centres
        old = 2.0 * self.penalty_value
        shares = np.geomspace(1e-6, 1.0, 200)
        misses = shares * old * earlier / np.max(objective.penalty.l2) - old
        share = shares[np.abs(misses + self.loss_value * np.log(shares)).argmin()]
        self.curvature *= 1.0 if self.rows.family == GAUSSIAN else math.sqrt(share)
        self._begin(objective, start, share, implied)

    def _resume(self, objective: Objective, start: FloatArray) -> None:
        """Take the start's own residuals as duals, shrunk so that they imply weights near it."""
        loss = objective.loss.local
        assert loss is not None
        gradient = loss.move_to(start)[1]
        slopes, wanted = gradient[:-1].copy(), objective.penalty.l2 * start[:-1]
        slopes[objective.free] = 0.0
        share = -np.vdot(slopes, wanted) / max(np.vdot(slopes, slopes), TINY)
        self.duals[:] = loss.terms.scores
        curvatures = loss.family.curvatures(loss.terms.hessians, self.weights)
        self.curvature = max(curvatures.sum() / self.total / self.outputs, LEAST_CURVATURE)
        self._begin(
            objective, start, min(max(share, 0.0), 1.0), self.passes.pack_gradient(-gradient)
        )

    def _begin(
        self, objective: Objective, start: FloatArray, share: float, implied: FloatArray
    ) -> None:
        """Multiply the residuals, whose product with -X' is `implied`, by `share`."""
        shrink = self.X.backend(dual_rows.shrink_residuals)
        self.X.each_row_range(
            lambda a, b: shrink(self.rows, a, b, self.weights, share), self.outputs
        )
        squares, free = self.passes.squares, objective.free
        self.free_squares = np.append(squares[free], self.total)[: len(self.free)]
        self.free_l2 = np.append(objective.column_l2[free], 0.0)[: len(self.free)]
        if len(free):
            squares = squares.copy()
            squares[free] = 0.0
        l2 = np.ascontiguousarray(objective.penalty.l2, dtype=np.float64)
        self.centres = self.passes.pack(start)
        self.ties = Ties(self.outputs, self.table, self.centres, squares, l2, int(l2.size > 1))
        if self.kept is not NO_REALS:
            self.table[:] = 0.0
        self.damping = self.free_damping = 0.0
        self.free_gradient = np.zeros((len(self.free), self.outputs))
        self.rate: float | None = None
        self._set_damping(0.0, 0.0)
        if share:
            self.table[:, :-1] += share * implied * self.table[:, -1:]

    @property
    def parameters(self) -> FloatArray:
        return self.passes.unpack(self.table[:, :-1])

    def solution(self) -> FloatArray:
        """`parameters`, in an array of their own."""
        parameters = self.parameters
        return parameters if parameters.base is None else self.passes.copied(parameters)

    def epoch(self) -> tuple[float, float, float]:
        """Visit the rows. Return running estimates of the value, and of the gap's two parts."""
        order, ends = self.visits.draw(self.rate)
        for piece in range(self.pulls):
            first, last = (len(order) * k // self.pulls for k in (piece, piece + 1))
            if piece:
                self._tie_free(
                    self.table[self.free], self.centres[self.free], self.free_damping, FREE_PULL
                )
            self.passes.run(order[first:last], ends - first, self.table)
        totals, lag = self.X.backend(dual_rows.totals), self.X.backend(dual_damping.lag)
        gap, roots, curvature, self.loss_value = self._sums(
            lambda first, last: totals(
                self.rows, first, last, np.empty(dual_rows.GROUP * self.outputs)
            ),
            len(self.records),
            2 * RECORD + self.outputs,
        )
        self.rate = self.counted / roots if roots > TINY else None
        self.curvature = max(curvature / self.total / self.outputs, LEAST_CURVATURE)
        lags, squares = self._sums(
            lambda first, last: lag(self.ties, first, last), len(self.table) - 1, self.outputs + 1
        )
        self.penalty_value = squares / 2.0
        return (
            self.loss_value + gap + self.penalty_value,
            gap,
            self.damping * self.damping * lags / 2.0,
        )

    def _sums(
        self, work: Callable[[int, int], tuple[float, ...]], items: int, cost: int
    ) -> list[float]:
        return [*map(sum, zip(*self.X.each_item_range(work, items, items * cost), strict=True))]

    def recentre(self, factor: float) -> None:
        """Move the centres, and multiply the strength. Only stiff rows are worth more of it."""
        may_grow = self.stiffness > 1.0 and self.strength < GREATEST_STRENGTH
        self.strength *= factor if may_grow else min(factor, 1.0)
        moves = self.table[self.free, :-1] - self.centres[self.free]
        earlier, gradient = self.free_gradient, moves * np.sqrt(self.free_squares)[:, None]
        self.free_gradient = gradient = gradient * self.free_damping
        left = np.vdot(gradient, earlier)
        if left > SLOW * np.vdot(earlier, earlier):
            self.pulls = min(2 * self.pulls, MOST_PULLS)
        elif left < 0.0:
            self.pulls = max(self.pulls // 2, FEWEST_PULLS)
        self._set_damping(1.0, FREE_PULL)

    def _set_damping(self, pull: float, free_pull: float) -> None:
        recentre, free = self.X.backend(dual_damping.recentre), self.free
        lines, centres = self.table[free], self.centres[free]
        dampings = _, self.damping = self.damping, self.strength * self.curvature
        (own,) = self._sums(
            lambda first, last: (recentre(self.ties, first, last, *dampings, pull),),
            len(self.table) - 1,
            self.outputs + 1,
        )
        self.stiffness = own * self.curvature * self.coupled / self.counted
        step = max(FREE_SHARE * own / max(len(free), 1), FREE_SETTLINGS / self.curvature)
        self._tie_free(lines, centres, 1.0 / step, free_pull)
        # If all scores of a batch are off by e, its steps move them by e * size * overlap / slack.
        weight, step = self.total / self.counted, step / self.total
        slack = self.least_slack / weight + own / self.total + step * len(free)
        # Steps on coupled outputs allow for the intercept's part of the overlap themselves.
        overlap = self.passes.overlap(self.table[:, -1]) + step * (
            self.coupled == 1 and len(free) > 0
        )
        size = LOOP_GAIN * min(self.coupled, SHARING_CLASSES) * slack / (overlap + TINY)
        self.passes.limit_batches(size, self.table[-1, -1])

    def _tie_free(
        self, lines: FloatArray, centres: FloatArray, damping: float, pull: float
    ) -> None:
        """Recentre copies of the free lines, and put them back."""
        ties = Ties(self.outputs, lines, centres, self.free_squares, self.free_l2, 1)
        self.X.backend(dual_damping.recentre)(ties, 0, len(lines), self.free_damping, damping, pull)
        self.table[self.free], self.centres[self.free], self.free_damping = lines, centres, damping
