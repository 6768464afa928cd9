"""The model as columns of X, for large working sets of rows in memory.

Coordinate descent keeps the change in each row's scores (Yuan, Ho and Lin, 2012). It is
over-relaxed, and visits each weight as often as its gains repay its column's length. Rows that are
fitted so well that they have next to no curvature are left out of the model.
"""

from copy import copy
from functools import cached_property

import numpy as np

from fastlr.backends.threads import run_team
from fastlr.data.matrix import SLICE_WORK, FloatArray, IntArray
from fastlr.kernels import coordinate_sweeps as kernels
from fastlr.kernels import curvature
from fastlr.kernels.coordinate import JITTER, Stop
from fastlr.kernels.coordinate_sweeps import BATCH, BATCH_ENTRIES, MARKS, MOST_VISITS, VISIT_COST
from fastlr.problem.local import LocalLoss, with_intercept
from fastlr.problem.objective import Objective
from fastlr.solvers import costs
from fastlr.solvers.proximal.columns import SPREAD, held_columns
from fastlr.solvers.proximal.iterative import BURST, IterativeModel
from fastlr.solvers.proximal.model import EXACT, DualStep
from fastlr.solvers.proximal.records import Coordinates, Intercepts, Rows, Visits
from fastlr.solvers.proximal.state import State
from fastlr.solvers.proximal.working_set import WorkingSet

# Steps go this much further than their own minimum, once a round gains this share of the last.
CREEPING = 0.2
RELAXATION, COUPLED_RELAXATION = 1.45, 1.25
# The work of a dense entry, against a sparse one.
DENSE_COST = 0.3
# While steps are long, a row's curvature is at least this share of its residual over the radius.
# A row that is far on the wrong side would otherwise ask for a step without end.
LEAST_CURVATURE = 0.3


class SweptModel(IterativeModel):
    def __init__(self, state: State, loss: LocalLoss, indices: IntArray) -> None:
        columns, classes = np.divmod(indices, loss.outputs)
        self.loss, self.held = loss, held_columns(state, loss, columns)
        numbers = self.held.places[columns] - np.int64(1)
        # By output, so that a sweep has one output's rows in the cache at a time.
        order = np.argsort(classes * loss.features + numbers)
        super().__init__(WorkingSet(state, indices[order]))
        numbers, classes = numbers[order], classes[order]
        self.groups = np.searchsorted(classes, np.arange(loss.outputs + 1))
        self.complete_rows = len(self.held.rows) == np.count_nonzero(loss.weights)
        self.provable, self.inexactness = not state.far, 0.0 if self.complete_rows else 0.1
        self.balanced = not (loss.family.coupled and state.objective.intercept)
        state.batch = min(1.0, 1.5 * state.batch + 1.0 / BATCH)
        self.rows, parts = self._rows(), self.held.parts
        totals = np.sum(self.rows.curvatures, axis=1)
        totals = np.maximum(totals, np.abs(state.gradient[-1]) * state.caution + 1e-300)
        inverses, moves = state.objective.intercept / totals, np.zeros((parts, loss.outputs + 16))
        self._intercepts = Intercepts(state.gradient[-1], inverses, moves, moves.shape[1])
        self.visits = self._visits(numbers, classes, inverses)
        self.round_cost = 2.0 * self.entries + 4 * loss.rows * loss.outputs + costs.CALL
        # Coupled outputs take turns as often as the passes over the rows between turns allow.
        turns = loss.family.coupled * self.entries / self.rows.products.size
        self.cycles = 4 if turns > 8 else 2 if turns > 3 else 1
        self.relaxation = COUPLED_RELAXATION if loss.family.coupled else RELAXATION
        room = MOST_VISITS * (len(indices) + loss.outputs) + 2 + 2 * kernels.AHEAD
        marked, exchange = np.empty(MARKS, dtype=np.int64), np.empty(2 * (parts + 1) * BATCH)
        order, bounds, outputs = np.zeros((3, room), np.int64)
        self.plan = kernels.Round(order, bounds, outputs, marked, exchange, np.zeros(1))
        self._curvature: float | None = 0.0

    def _rows(self) -> Rows:
        loss, held, coupled = self.loss, self.held, self.loss.family.coupled
        hessians = loss.terms.hessians.take(held.rows, 0)
        if coupled:
            hessians *= loss.weights[held.rows, None]
        if self.state.far:
            residuals = np.abs(loss.terms.residuals.take(held.rows, 0))
            residuals += residuals.mean() * (self.state.levelling / LEAST_CURVATURE)
            np.maximum(hessians, residuals * (LEAST_CURVATURE / self.state.radius), out=hessians)
        curvatures = probabilities = np.ascontiguousarray(hessians.T)
        masses = means = np.zeros(len(held.rows) * coupled)
        if coupled:
            masses = probabilities.sum(axis=0)
            probabilities /= masses
            curvatures = np.maximum(1.0 - probabilities, 1e-14) * probabilities * masses
        np.maximum(curvatures, 1e-200, out=curvatures)
        layout, products = (held.parts, held.cuts, held.dense), np.zeros(curvatures.shape)
        return Rows(*layout, curvatures, products, coupled, probabilities, masses, means)

    def _visits(self, numbers: IntArray, classes: IntArray, inverses: FloatArray) -> Visits:
        csr, size = self.held.csr, len(numbers)
        lengths = self.held.lengths(numbers) * (DENSE_COST if self.held.dense else 1.0)
        sums, squares, gains, gaps = np.zeros((4, size))
        moments, self.entries = (
            self.loss.backend(kernels.column_moments),
            lengths.sum() + VISIT_COST * size,
        )
        self.loss.X.each_item_range(
            lambda a, b: moments(csr, self.rows, numbers, classes, a, b, sums, squares),
            size,
            self.entries,
        )
        self.working.damp(squares)
        curvatures = squares * (1.0 + JITTER) - sums * sums * inverses[classes]
        curvatures += self.working.coordinates.ridges + 1e-300
        credits = np.arange(2 * size) * SPREAD % 1.0
        # Two columns start on the same row about as often as they share rows: a min-hash.
        marks = numbers
        if self.held.parts > 1 and not self.held.dense:
            marks = self.held.numbers[self.held.spans[numbers, 0, 0]].astype(np.int64)
        return Visits(
            numbers, marks % MARKS, curvatures, sums, lengths + VISIT_COST, gains, gaps, credits
        )

    @property
    def intercepts(self) -> FloatArray:
        return self._intercepts.moves[0, : self.loss.outputs].copy()

    def descend(
        self, c: Coordinates, stop: Stop, earlier: tuple[int, float]
    ) -> tuple[float, int, bool]:
        before, total, last, met = c.weights.copy(), 0.0, np.inf, False
        everyone = not earlier[0] or stop is EXACT
        take_round = self._round if self.rows.parts == 1 else self._checked_round
        for rounds in range(1, BURST + 1):
            relaxed = self.state.creeping and self.rounds + rounds > 1
            gain = take_round(c, everyone, self.relaxation if relaxed else 1.0)
            self.state.creeping |= gain > CREEPING * last
            total, last, settled = total + gain, gain, self.visits.gaps.sum() <= stop.gap
            met = (earlier[0] + rounds) * gain < stop.forcing * (earlier[1] + total)
            if met := met or (settled and (everyone or stop is not EXACT)):
                break
            everyone = settled
        self.moves += c.weights - before
        return total, rounds, met

    def _round(self, c: Coordinates, everyone: bool, relaxation: float) -> float:
        run, plan, parts, state = self.loss.backend, self.plan, self.rows.parts, self.state
        batch = max(1, int(BATCH * state.batch)) if parts > 1 else 1
        batches = run(kernels.plan_round)(
            self.working.size,
            self.loss.outputs,
            self.groups,
            self.visits,
            everyone,
            self.cycles,
            batch,
            BATCH_ENTRIES * parts,
            plan,
        )
        plan.gain[0] = 0.0
        arguments = self.held.csr, self.rows, self._intercepts, c, self.visits, plan, relaxation
        step = 1 + int(batches * min(1.0, 2 * SLICE_WORK * parts / self.round_cost))
        for first in range(0, batches, step):
            last = min(first + step, batches)
            if parts == 1:
                run(kernels.sweep)(plan.order, 0, *arguments, first, last)
            else:
                run_team(run(kernels.sweep), parts, *arguments, first, last, phases=last - first)
        return float(plan.gain[0])

    def _checked_round(self, c: Coordinates, everyone: bool, relaxation: float) -> float:
        """A batch's steps ignore each other. If that costs much, batches shrink."""
        rows, intercepts, state = self.rows, self._intercepts, self.state
        arrays = c.weights, c.slopes, intercepts.moves, rows.products, rows.means, self.visits.gains
        earlier = self._rows_curvature() if self._curvature is None else self._curvature
        weights, slopes, moves, *_ = saved = [np.copy(array) for array in arrays]
        claimed = self._round(c, everyone, relaxation)
        self._curvature = self._rows_curvature()
        rise = 0.5 * (self._curvature - earlier + (c.weights - weights) @ (c.slopes + slopes))
        rise += c.l1 @ (np.abs(c.weights) - np.abs(weights))
        rise += intercepts.slopes @ (self.intercepts - moves[0, : self.loss.outputs])
        rounding = 1e-12 * (earlier + c.l1 @ np.abs(c.weights - weights))
        if -rise >= 0.6 * claimed - rounding or BATCH * state.batch < 2.0:
            return claimed
        state.batch /= 2.0
        if rise < 0.0:
            return claimed
        for array, old in zip(arrays, saved, strict=True):
            np.copyto(array, old)
        self._curvature = earlier
        return self._checked_round(c, everyone, relaxation)

    def _rows_curvature(self) -> float:
        """d' D d, for the change d in the scores so far."""
        find, rows, moves = self.loss.backend(kernels.rows_curvature), self.rows, self.intercepts
        outputs, count = len(moves), len(self.held.rows)
        parts = self.loss.X.each_item_range(
            lambda a, b: find(a, b, outputs, count, rows, moves), count, 2 * outputs * count
        )
        return sum(parts)

    def _changes(self) -> FloatArray:
        """In the scores, as (rows, outputs). Rows that are left out have none."""
        kept = (self.rows.products / self.rows.curvatures).T + self.intercepts
        if len(kept) == self.loss.rows:
            return np.ascontiguousarray(kept)
        changes = np.zeros((self.loss.rows, self.loss.outputs))
        changes[self.held.rows] = kept
        return changes

    def score_changes(self) -> tuple[FloatArray | None, float | None]:
        # An exact step may go far along a direction that the scores do not see, and leave rounding.
        changes, exact = self._changes(), self.complete_rows and not len(self.head)
        return changes if exact else None, self.loss.largest_change(changes)

    def shorten(self, limit: float) -> None:
        rows = self.rows
        changes = rows.products / rows.curvatures
        changes += self.intercepts[:, None] - (rows.means if rows.coupled else 0.0)
        if max(changes.max(initial=0.0), -changes.min(initial=0.0)) > limit:
            rows.products[:] += (np.clip(changes, -limit, limit) - changes) * rows.curvatures
            self._recentre()

    def dual_step(self) -> DualStep:
        changes = self._changes()
        duals = _times_hessians(self.loss, changes.copy())
        products = with_intercept(self.loss.X.transposed_times(duals), duals)
        if self.rows.coupled:
            changes -= np.einsum("ik,ik->i", changes, self.loss.terms.hessians)[:, None]
        bends, sizes = changes * duals, np.abs(changes) * (self.loss.terms.hessians > 0.0)
        rows = 0.5 * (bends.sum() + np.vdot(bends, sizes) / self.state.radius)
        return DualStep(float(sizes.max()), float(rows), products)

    @cached_property
    def _modelled(self) -> LocalLoss:
        """The loss, with the model's curvatures."""
        loss, rows, hessians = (
            copy(self.loss),
            self.rows,
            np.zeros((self.loss.rows, self.loss.outputs)),
        )
        hessians[self.held.rows] = (rows.probabilities if rows.coupled else rows.curvatures).T
        loss.terms = loss.terms._replace(hessians=hessians)
        if rows.coupled:
            loss.weights = np.zeros(loss.rows)
            loss.weights[self.held.rows] = rows.masses
        return loss

    def objective(self) -> Objective:
        return Objective(self._modelled, self.state.objective.penalty)

    def slopes(self, c: Coordinates, head: IntArray) -> tuple[FloatArray, FloatArray]:
        duals, slopes = _times_hessians(self._modelled, self._changes()), c.slopes[head]
        if len(head):
            columns, places = self._places(head)
            slopes += self._modelled.columns(columns).transposed_times(duals).take(places)
        return slopes, self.state.gradient[-1] + np.einsum("ik->k", duals)

    def move(self, head: IntArray, moves: FloatArray, intercepts: FloatArray) -> None:
        rows = self.rows
        if moves.any():
            columns, places = self._places(head)
            step = np.zeros((len(columns), self.loss.outputs))
            step.put(places, moves)
            changes = self._modelled.columns(columns).times(step)
            rows.products[:] += changes.take(self.held.rows, 0).T * rows.curvatures
        self._intercepts.moves[:, : len(intercepts)] += intercepts
        self._recentre()

    def _recentre(self) -> None:
        self._curvature = None
        if (rows := self.rows).coupled:
            changes = rows.products / rows.curvatures + self.intercepts[:, None]
            rows.means[:] = np.einsum("ki,ki->i", changes, rows.probabilities)

    def _places(self, head: IntArray) -> tuple[IntArray, IntArray]:
        """These weights' columns, and their flat places among those columns' weights."""
        columns, places = np.unique(self.working.columns[head], return_inverse=True)
        return columns, places * self.loss.outputs + self.working.indices[head] % self.loss.outputs


def _times_hessians(loss: LocalLoss, changes: FloatArray) -> FloatArray:
    """In place."""
    times, rows = loss.backend(curvature.rows_hessian_times), loss.row_hessians
    loss.X.each_row_range(lambda first, last: times(first, last, *rows, changes), loss.outputs)
    return changes
