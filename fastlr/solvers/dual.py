"""Damped dual coordinate ascent, for an L2 penalty on rows in memory.

Each row has a dual variable, its class probabilities a, and the weights follow from them:
w = -X' (a - y) / l2. A visit to a row solves for its a (Shalev-Shwartz and Zhang, 2013). That is
quick unless frequent or large columns make the rows stiff, and it cannot leave the intercept free.

So each weight is also tied to a centre, by a term damping * size * (w - centre)^2 / 2, where size
is its column's sum of squares. After each epoch the centres move toward the weights, as in the
proximal point method, and the damping shrinks as far as the progress allows. At the solution the
term is zero. The intercept is one more weight, with a tie and no penalty.

A row is visited the more often, the more it gained last time, so settled rows cost little.

Stopping: the duality gap of the undamped problem, computed when running estimates of its two
parts, the rows' and the centres' lag, say that it will pass.
"""

from collections.abc import Iterator

import numpy as np

from fastlr.data.dense import DenseMatrix
from fastlr.data.matrix import FloatArray, Matrix
from fastlr.data.memory import aligned_zeros
from fastlr.data.sparse import block_cost
from fastlr.kernels import dual as kernels
from fastlr.kernels.dual import CHANCES, LABEL, WEIGHT
from fastlr.problem import certificate
from fastlr.problem.local import with_intercept
from fastlr.problem.loss import Correction
from fastlr.problem.objective import Objective
from fastlr.solvers.goal import Goal, Iterate
from fastlr.solvers.visits import Visits

# The first damping, as a share of each column's curvature, and the most that it may grow to.
FIRST_STRENGTH, GREATEST_STRENGTH = 0.03, 1.0
# The least and most by which an epoch multiplies it. More damping eases the rows, and less lets
# the centres catch up, so it follows the ratio of the two parts of the gap.
FASTEST_DECAY, FASTEST_GROWTH = 0.3, 1.5
# The intercept's reach: this share of a typical row's, and enough to settle many times an epoch.
# A longer one makes every row stiffer, and a shorter one leaves the intercept behind.
INTERCEPT_SHARE, INTERCEPT_SETTLINGS = 0.03, 60.0
# How far the intercept's centre moves toward it. A whole step overshoots.
INTERCEPT_PULL = 0.8
# The solver gives up when this many epochs have not cut the gap to a third.
PATIENCE = 20
# Or at once, when the objective is this large for each unit of weight.
DIVERGED = 1e6
TINY = 1e-300


def suits(objective: Objective) -> bool:
    shard, family = objective.loss.design.shards.local, objective.loss.family
    if shard is None or shard.offsets is not None or family.link != "logit":
        return False
    hard = shard.y.ndim == 1 or (not family.coupled and bool((shard.y == shard.y.round()).all()))
    return hard and np.ndim(objective.penalty.l2) == 0 and objective.penalty.has_l2


def dual_ascent(objective: Objective, start: FloatArray, goal: Goal) -> Iterator[Iterate]:
    state = _State(objective, start, np.random.default_rng(goal.seed))
    estimates: list[float] = []
    trigger, earlier = goal.gap, np.inf
    while len(estimates) <= PATIENCE or min(estimates[-PATIENCE:]) < min(estimates[:-PATIENCE]) / 3:
        value, rows_gap, lag_gap = state.epoch()
        if not value < DIVERGED * state.total:
            return
        # The rows' part was measured during the epoch, and has shrunk since at the recent rate.
        estimate = rows_gap * min(max(1.3 * rows_gap / earlier, 0.3), 1.0) + lag_gap + TINY
        estimates.append(estimate)
        earlier = rows_gap + TINY
        if estimate > trigger:
            yield Iterate(state.parameters, value, estimate, prove=lambda: state.prove(goal)[0].gap)
        else:
            iterate, shortfall = state.prove(goal)
            yield iterate
            trigger = estimate / min(shortfall, 100.0)
        # The lag shrinks quickly when asked, so it may run ahead of the rows until near the end.
        excess = lag_gap / (0.3 * earlier * max(rows_gap / goal.gap, 1.0) ** 0.5) + TINY
        may_grow = state.stiffness > 1.0 and state.strength < GREATEST_STRENGTH
        factor = max(0.6 * excess**-0.3, FASTEST_DECAY)
        state.strength *= min(factor, FASTEST_GROWTH if may_grow else 1.0)
        state.recentre(1.0, INTERCEPT_PULL)


class _State:
    """The duals, and the weights that follow from them."""

    def __init__(self, objective: Objective, start: FloatArray, rng: np.random.Generator) -> None:
        loss = objective.loss.local
        assert loss is not None
        self.objective, self.loss = objective, loss
        self.labels = loss.shard.y.reshape(-1).astype(np.int64)
        self.l2, outputs, self.run = objective.penalty.l2, loss.outputs, loss.backend
        self.total, self.sizes = float(loss.weights.sum()), loss.design.squares
        self.centres, self.table = start.copy(), aligned_zeros(loss.features + 1, outputs + 1)
        self.parameters = self.table[:, :-1]

        self.duals = aligned_zeros(loss.rows, CHANCES + 2 * outputs)
        self.duals[:, WEIGHT], self.duals[:, LABEL] = loss.weights, self.labels
        self.chances = self.duals[:, CHANCES : CHANCES + outputs]
        self.logs = self.duals[:, CHANCES + outputs :]
        self.logs[:] = -30.0
        if outputs > 1:
            own = np.arange(loss.rows), self.labels
            self.chances[own], self.logs[own] = 1.0, 0.0
        self.scores = np.zeros((loss.rows, outputs))

        self.visits = Visits(np.flatnonzero(loss.weights), loss.rows, self.run, rng)

        self.curvature, self.strength = 0.1 / outputs, FIRST_STRENGTH
        self.damping = self.intercept_damping = 0.0
        imbalance = self._resume(start) if start[:-1].any() else 0.0
        self.recentre(0.0, 0.0)
        self.parameters[-1] -= imbalance * self.table[-1, -1]

    def _resume(self, start: FloatArray) -> FloatArray:
        """Take the start's own residuals as duals, shrunk so that they imply weights near it.

        Returns their sum.
        """
        loss = self.loss
        slopes = loss.move_to(start)[1][:-1]
        share = -self.l2 * np.vdot(slopes, start[:-1]) / max(np.vdot(slopes, slopes), TINY)
        share = min(max(share, 0.0), 1.0)
        self.parameters[:-1] = slopes * (-share / self.l2)
        if loss.outputs == 1:
            wrong = np.abs(loss.terms.residuals) / np.maximum(loss.weights, TINY)[:, None]
            self.chances[:] = np.minimum(share * wrong, 1.0)
            self.logs[:] = np.log((self.chances + TINY) / (1.0 - self.chances + 1e-16))
        else:
            self.chances += share * (loss.terms.hessians - self.chances)
            self.logs[:] = np.log(self.chances + TINY)
        self._note_curvature(loss.terms.hessians)
        return share * loss.terms.residuals.sum(axis=0)

    def _note_curvature(self, bends: FloatArray) -> None:
        total = float(self.loss.family.curvatures(bends, self.loss.weights).sum())
        self.curvature = max(total / self.total / self.loss.outputs, 1e-12)

    def epoch(self) -> tuple[float, float, float]:
        """Visit the rows. Return running estimates of the value, and of the gap's two parts."""
        loss, outputs = self.loss, self.loss.outputs
        if isinstance(loss.X, DenseMatrix) and loss.X.row_major:
            self._visit_dense(loss.X)
        else:
            self._visit_sparse(loss.X)
        terms, lag = loss.terms_at(self.scores), self.run(kernels.lag)
        self._note_curvature(terms.hessians)
        parts = loss.X.each_item_range(
            lambda a, b: lag(a, b, self.table, self.centres, self.sizes, outputs),
            loss.features,
            self.table.size,
        )
        lags, squares = map(sum, zip(*parts, strict=True))
        value = terms.value + 0.5 * self.l2 * squares
        lag_gap = self.damping**2 * lags / (2.0 * self.l2)
        return value, float(self.visits.gains.sum()) / value, lag_gap / value

    def _visit_sparse(self, X: Matrix) -> None:
        outputs, state = self.loss.outputs, (self.duals, self.table, self.scores, self.visits.gains)
        for csr, order, numbers in X.in_order(self.visits.draw(), round(block_cost(outputs))):
            visit = csr, order, numbers, len(order), *state
            if outputs == 1:
                self.run(kernels.binary_pass)(*visit)
            else:
                self.run(kernels.softmax_pass)(*visit, outputs, np.empty(3 * outputs))

    def _visit_dense(self, X: DenseMatrix) -> None:
        outputs, (side, _) = self.loss.outputs, self.table.shape
        # Whole cache lines, an odd number of them so that the lines do not share cache sets.
        stride = 8 * (-(-side // 8) | 1)
        lines, scratch = aligned_zeros(outputs + 6, stride), np.empty(4 * outputs + 4)
        lines[:outputs, :side], lines[-2, :side] = self.parameters.T, self.table[:, -1]
        state = self.duals, lines, stride, self.scores, self.visits.gains, outputs, scratch
        for order in X.slices(self.visits.draw(), outputs / 4):
            self.run(kernels.dense_pass)(X.array, X.shape[1], order, len(order), *state)
        self.parameters[:] = lines[:outputs, :side].T

    def recentre(self, pull: float, intercept_pull: float) -> None:
        outputs, recentre = self.loss.outputs, self.run(kernels.recentre)
        dampings = _, self.damping = self.damping, self.strength * self.curvature
        arrays = self.table, self.centres, self.sizes
        self.loss.X.each_item_range(
            lambda a, b: recentre(a, b, *arrays, outputs, self.l2, *dampings, pull),
            self.loss.features,
            self.table.size,
        )
        typical = float(self.sizes @ self.table[:-1, -1]) / self.total
        self.stiffness = typical * self.curvature * outputs * self.total / len(self.visits.items)
        if self.objective.intercept:
            reach = max(
                INTERCEPT_SHARE * typical, INTERCEPT_SETTLINGS / (self.total * self.curvature)
            )
            dampings = _, self.intercept_damping = self.intercept_damping, 1.0 / reach
            arrays = self.table[-1], self.centres[-1], np.ones(1)
            recentre(0, 1, *arrays, outputs, 0.0, *dampings, intercept_pull)

    def prove(self, goal: Goal) -> tuple[Iterate, float]:
        """The true value and gap, and the factor by which the gap must still shrink."""
        objective, loss, free = self.objective, self.loss, self.objective.free
        parameters = self.parameters.copy()
        terms = loss.terms_at(loss.scores(parameters))
        value = terms.value + objective.penalty.value(parameters[:-1])
        signs = 1.0 if loss.outputs > 1 else 1.0 - 2.0 * loss.shard.y
        own = loss.terms = loss.terms_at(self.logs * signs)
        gradient = with_intercept(loss.columns(free).transposed_times(own.residuals), own.residuals)
        gradient[:-1] += self.l2 * parameters[free]
        gradient[-1] *= objective.intercept
        step, rounding = certificate.free_step(objective, gradient)
        change, curvature, duals = loss.duals(free, step)
        excess = terms.value - own.value - np.vdot(duals, terms.scores - own.scores)
        correction = Correction(change, curvature, loss.X.transposed_times(duals))
        excess += (rounding + 1e-15) * value
        gap = certificate.duality_gap(objective, parameters, value, step, correction, excess)
        shortfall = gap / goal.gap
        if shortfall <= 1.0 and goal.coordinate_step is not None:
            step = objective.largest_coordinate_step(
                objective.point(parameters, *loss.settle(terms))
            )
            shortfall = (step / goal.coordinate_step) ** 2
        return Iterate(parameters, value, gap, shortfall <= 1.0), shortfall
