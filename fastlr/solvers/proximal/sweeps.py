"""The model as columns of X, for large working sets of rows in memory.

Coordinate descent keeps the change in each row's scores (Yuan, Ho and Lin, 2012). It is
over-relaxed, and visits each weight as often as its gains repay its column's length. Rows that are
fitted so well that they have next to no curvature are left out of the model.
"""

from copy import copy
from functools import cached_property

import numpy as np

from fastlr.backends.threads import run_team
from fastlr.data.column_major import ColumnMajor, column_major
from fastlr.data.matrix import SLICE_WORK, THREAD_WORK, FloatArray, IntArray
from fastlr.kernels import coordinate_sweeps as kernels
from fastlr.kernels import curvature
from fastlr.kernels.coordinate import Coordinates, Stop
from fastlr.kernels.coordinate_sweeps import BATCH, BATCH_ENTRIES, MOST_VISITS, VISIT_COST
from fastlr.problem.local import LocalLoss, with_intercept
from fastlr.problem.objective import Objective
from fastlr.solvers import costs
from fastlr.solvers.proximal.iterative import BURST, IterativeModel
from fastlr.solvers.proximal.model import EXACT, JITTER, DualStep
from fastlr.solvers.proximal.state import State
from fastlr.solvers.proximal.working_set import WorkingSet, candidates

# Steps go this much further than their own minimum.
RELAXATION = 1.5
# While steps are long, a row's curvature is at least this share of its residual over the radius.
# A row that is far on the wrong side would otherwise ask for a step without end.
LEAST_CURVATURE = 0.3
# Columns are copied if a weight of theirs has a slope within this share of l1 from moving it.
COPIED_MARGIN = 0.5
# They are copied anew once that would leave out this share of their rows.
WORTH_DROPPING = 0.3
# The entries of a typical visit that repay one more thread.
PART_ENTRIES = 30


def _held(state: State, loss: LocalLoss, columns: IntArray) -> tuple[ColumnMajor, IntArray]:
    """A copy that has these columns and the rows that matter; and each column's place in it, or -1.

    It stays with the rows, for later iterations and for other penalties.
    """
    terms, cache = loss.terms, loss.shard.cache
    matters, sizes, total = loss.weights > 0.0, loss.weights, 0.0
    if state.dropped and loss.entries > THREAD_WORK:
        diagonal = loss.family.curvatures(terms.hessians, loss.weights)
        sizes = np.maximum(np.abs(terms.residuals), diagonal) @ np.ones(loss.outputs)
        least = 16.0 * state.dropped * (total := sizes.sum()) / loss.rows
        while sizes @ (sizes < least) > state.dropped * total:
            least /= 1.5
        matters &= sizes >= least
    count = np.count_nonzero(matters)
    if "columns" in cache:
        held, places = cache["columns"]
        lost = total - sizes[held.rows].sum()
        enough = lost <= 2.0 * state.dropped * total if total else len(held.rows) >= count
        if (
            enough
            and count > (1.0 - WORTH_DROPPING) * len(held.rows)
            and (places[columns] >= 0).all()
        ):
            return held, places
        del cache["columns"], held
    wanted = np.zeros(loss.features, dtype=bool)
    wanted[columns] = wanted[candidates(state, COPIED_MARGIN, 4)[0] // loss.outputs] = True
    chosen = np.flatnonzero(wanted)
    # Neighbours tend to be alike, which slows a cyclic order, so they are spread by the golden ratio.
    chosen = chosen[np.argsort(chosen * 0.6180339887498949 % 1.0)]
    entries = float(loss.column_counts[columns].sum()) / loss.weight * count
    parts = min(
        loss.X.threads, entries // THREAD_WORK, entries // (PART_ENTRIES * len(columns) + 1)
    )
    places = np.full(loss.features, -1, dtype=np.int32)
    places[chosen] = np.arange(len(chosen))
    held = column_major(loss.X, np.flatnonzero(matters), chosen, max(1, int(parts)))
    cache["columns"] = held, places
    return held, places


class SweptModel(IterativeModel):
    def __init__(self, state: State, loss: LocalLoss, indices: IntArray) -> None:
        columns, classes = np.divmod(indices, loss.outputs)
        self.loss, (self.held, places) = loss, _held(state, loss, columns)
        # By output, so that a sweep has one output's rows in the cache at a time.
        order = np.argsort(classes * loss.features + places[columns])
        super().__init__(WorkingSet(state, indices[order]))
        numbers, classes = places[columns[order]].astype(np.int64), classes[order]
        self.groups = np.searchsorted(classes, np.arange(loss.outputs + 1))
        self.complete_rows = len(self.held.rows) == np.count_nonzero(loss.weights)
        self.provable, self.inexactness = not state.far, 0.0 if self.complete_rows else 0.1
        self.balanced = not (loss.family.coupled and state.objective.intercept)
        self.rows, parts = self._rows(), len(self.held.cuts) - 1
        totals = np.sum(self.rows.curvatures, axis=1)
        totals = np.maximum(totals, np.abs(state.gradient[-1]) * state.caution + 1e-300)
        inverses, moves = state.objective.intercept / totals, np.zeros((parts, loss.outputs + 16))
        self._intercepts = kernels.Intercepts(state.gradient[-1], inverses, moves, moves.shape[1])
        self.visits = self._visits(numbers, classes, inverses)
        self.round_cost = 2.0 * self.entries + 4 * loss.rows * loss.outputs + costs.CALL
        room = MOST_VISITS * len(indices) + loss.outputs + 3
        exchange, gains, losses = (
            np.zeros(2 * (parts + 1) * BATCH),
            np.zeros(2),
            np.zeros(parts * BATCH),
        )
        self.plan = kernels.Round(*np.zeros((3, room), dtype=np.int64), exchange, gains, losses)

    def _rows(self) -> kernels.Rows:
        loss, held, coupled = self.loss, self.held, self.loss.family.coupled
        hessians = loss.terms.hessians.take(held.rows, 0)
        if coupled:
            hessians *= loss.weights[held.rows, None]
        if self.state.far:
            residuals = np.abs(loss.terms.residuals.take(held.rows, 0))
            np.maximum(hessians, residuals * (LEAST_CURVATURE / self.state.radius), out=hessians)
        curvatures = probabilities = np.ascontiguousarray(hessians.T)
        masses = means = np.zeros(len(held.rows) * coupled)
        if coupled:
            masses = probabilities.sum(axis=0)
            probabilities /= masses
            curvatures = np.maximum(1.0 - probabilities, 1e-14) * probabilities * masses
        np.maximum(curvatures, 1e-200, out=curvatures)
        layout, products = (len(held.cuts) - 1, held.cuts, held.dense), np.zeros(curvatures.shape)
        return kernels.Rows(*layout, curvatures, products, coupled, probabilities, masses, means)

    def _visits(self, numbers: IntArray, classes: IntArray, inverses: FloatArray) -> kernels.Visits:
        csr, size, starts = self.held.csr, len(numbers), self.held.csr.starts[:: self.rows.parts]
        lengths = (starts[numbers + 1] - starts[numbers]) * (0.3 if self.held.dense else 1.0)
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
        credits = np.arange(2 * size) * 0.6180339887498949 % 1.0
        return kernels.Visits(numbers, curvatures, sums, lengths + VISIT_COST, gains, gaps, credits)

    @property
    def intercepts(self) -> FloatArray:
        return self._intercepts.moves[0, : self.loss.outputs].copy()

    def descend(
        self, c: Coordinates, stop: Stop, earlier: tuple[int, float]
    ) -> tuple[float, int, bool]:
        before, total, met, everyone = c.weights.copy(), 0.0, False, not earlier[0] or stop is EXACT
        for rounds in range(1, BURST + 1):
            gain = self._round(c, everyone, RELAXATION if self.rounds or rounds > 1 else 1.0)
            total += gain
            settled = self.visits.gaps.sum() <= stop.gap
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
            batch,
            BATCH_ENTRIES * parts,
            plan,
        )
        plan.gains[:] = 0.0
        arguments = self.held.csr, self.rows, self._intercepts, c, self.visits, plan, relaxation
        step = 1 + int(batches * min(1.0, 2 * SLICE_WORK * parts / self.round_cost))
        for first in range(0, batches, step):
            last = min(first + step, batches)
            if parts == 1:
                run(kernels.sweep)(plan.order, 0, *arguments, first, last)
            else:
                run_team(run(kernels.sweep), parts, *arguments, first, last, phases=last - first)
        if parts > 1:
            lost, plan.losses[:] = plan.losses.sum(), 0.0
            state.batch = min(1.0, state.batch * (0.5 if lost > 0.4 * plan.gains[1] else 1.1))
        return float(plan.gains[0])

    def _changes(self) -> FloatArray:
        """In the scores, as (rows, outputs). Rows that are left out have none."""
        kept = (self.rows.products / self.rows.curvatures).T + self.intercepts
        if len(kept) == self.loss.rows:
            return np.ascontiguousarray(kept)
        changes = np.zeros((self.loss.rows, self.loss.outputs))
        changes[self.held.rows] = kept
        return changes

    def score_changes(self) -> FloatArray | None:
        changes = self._changes()
        self._largest = self.loss.largest_change(changes)
        return changes if self.complete_rows else None

    def largest_change(self, of_all_rows: float) -> float:
        return self._largest

    def dual_step(self) -> DualStep:
        changes = self._changes()
        duals = _times_hessians(self.loss, changes.copy())
        products = with_intercept(self.loss.X.transposed_times(duals), duals)
        return DualStep(self.loss.largest_change(changes), float(np.vdot(changes, duals)), products)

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
            loss.weights = np.bincount(self.held.rows, rows.masses, loss.rows)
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
        if rows.coupled:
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
