"""The dual solver's variables: the rows' duals, the centres, and the weights that they imply."""

from collections.abc import Callable

import numpy as np

from fastlr.data.matrix import FloatArray
from fastlr.data.memory import aligned_zeros
from fastlr.families.family import Family
from fastlr.kernels import dual_damping, dual_rows
from fastlr.kernels.dual_damping import Ties
from fastlr.kernels.dual_steps import BINOMIAL, GAUSSIAN, MULTINOMIAL, RECORD, DualRows
from fastlr.problem.local import LocalLoss
from fastlr.problem.objective import Objective
from fastlr.problem.penalty import Each
from fastlr.solvers.dual.dense import DensePass
from fastlr.solvers.dual.passes import Pass
from fastlr.solvers.dual.sparse import SparsePass
from fastlr.solvers.dual.visits import Visits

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
SLOW, MOST_PULLS = 0.6, 16
# The most that a batch's steps may undo of an error that its rows share. From 2 on they diverge.
LOOP_GAIN = 1.2
# An error in one class's scores moves only some rows: at worst, one in so many.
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

    def __init__(self, objective: Objective, loss: LocalLoss, seed: int) -> None:
        rng = np.random.default_rng(seed)
        code, y, offsets = family_code(loss.family), loss.shard.y, loss.shard.offsets
        assert code is not None
        self.X, self.weights, self.outputs = loss.X, loss.weights, loss.outputs
        self.total, self.counted = loss.weight, np.count_nonzero(loss.weights)
        self.coupled = loss.outputs if loss.family.coupled else 1
        self.records = aligned_zeros(loss.rows, RECORD)
        self.duals = np.empty((loss.rows, self.outputs))
        labels, targets = (y, NO_REALS) if y.ndim == 1 else (NO_LABELS, y)
        self.rows = DualRows(
            code,
            self.outputs,
            self.records,
            self.duals,
            y.ndim == 1,
            labels,
            targets,
            offsets is not None,
            NO_REALS if offsets is None else offsets,
        )
        self.passes: Pass = (DensePass if loss.dense else SparsePass)(
            objective, loss, self.rows, rng
        )
        self.visits = Visits(self.X, self.records, rng)
        self.table = aligned_zeros(len(self.passes.squares) + 1, self.outputs + 1)
        self.free = np.append(objective.free, -1) if objective.intercept else objective.free
        self.free_columns, self.penalty_shape = objective.free, np.shape(objective.penalty.l2)
        self.strength, self.pulls, self.stiffness = FIRST_STRENGTH, 1, 0.0
        self.curvature = 1.0 if code == GAUSSIAN else FIRST_CURVATURE / self.coupled
        self.least_slack = 4.0 if code == BINOMIAL else 1.0  # 1 / the largest curvature
        self.loss_value = self.penalty_value = 0.0

    def suits(self, objective: Objective) -> bool:
        """Whether another penalty on the same rows needs the same columns."""
        same = np.array_equal(objective.free, self.free_columns)
        return same and np.shape(objective.penalty.l2) == self.penalty_shape

    def begin(self, objective: Objective, start: FloatArray, share: float, implied: Each) -> None:
        """Multiply the residuals, whose product with -X' is `implied`, by `share`.

        The table must hold zeros.
        """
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
        self.damping = self.free_damping = 0.0
        self.free_gradient = np.zeros((len(self.free), self.outputs))
        self.rate: float | None = None
        self._set_damping(0.0, 0.0)
        if share:
            self.table[:, :-1] += share * implied * self.table[:, -1:]

    def implied(self) -> FloatArray:
        """-X' residuals, from the weights and with no pass."""
        dampings = np.append(self.damping * np.asarray(self.ties.squares), 0.0)
        dampings[self.free] = self.free_damping * self.free_squares
        step_sizes = np.maximum(self.table[:, -1:], TINY)
        return self.table[:, :-1] / step_sizes - dampings[:, None] * self.centres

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
                lines, centres = self.table[self.free], self.centres[self.free]
                self._tie_free(lines, centres, self.free_damping, FREE_PULL)
            self.passes.run(order[first:last], ends - first, self.table)
        totals, lag = self.X.backend(dual_rows.totals), self.X.backend(dual_damping.lag)
        room, rows = dual_rows.GROUP * self.outputs, len(self.records)
        gap, roots, curvature, self.loss_value = self._sums(
            lambda a, b: totals(self.rows, a, b, np.empty(room)), rows, 2 * RECORD + self.outputs
        )
        self.rate = self.counted / roots if roots > TINY else None
        self.curvature = max(curvature / self.total / self.outputs, LEAST_CURVATURE)
        lags, squares = self._sums(
            lambda first, last: lag(self.ties, first, last), len(self.table) - 1, self.outputs + 1
        )
        self.penalty_value = squares / 2.0
        value = self.loss_value + gap + self.penalty_value
        return value, gap, self.damping * self.damping * lags / 2.0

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
            self.pulls = max(self.pulls // 2, 1)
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
        overlap = self.passes.overlap(self.table[:, -1])
        overlap += step if len(free) and self.coupled == 1 else 0.0
        size = LOOP_GAIN * min(self.coupled, SHARING_CLASSES) * slack / (overlap + TINY)
        self.passes.limit_batches(size, self.table[-1, -1])

    def _tie_free(
        self, lines: FloatArray, centres: FloatArray, damping: float, pull: float
    ) -> None:
        """Recentre copies of the free lines, and put them back."""
        ties = Ties(self.outputs, lines, centres, self.free_squares, self.free_l2, 1)
        self.X.backend(dual_damping.recentre)(ties, 0, len(lines), self.free_damping, damping, pull)
        self.table[self.free], self.centres[self.free], self.free_damping = lines, centres, damping
