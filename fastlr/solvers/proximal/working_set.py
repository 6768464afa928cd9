"""The weights that one iteration works on: those that are moving, and those that most want to."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fastlr.data.matrix import FloatArray, IntArray
from fastlr.kernels import coordinate
from fastlr.kernels.coordinate import PRODUCT_ROUNDING
from fastlr.solvers import costs
from fastlr.solvers.proximal.records import Coordinates
from fastlr.solvers.proximal.state import State

# A working set has room for twice as many newcomers as it has moving weights, or for this many.
NEWCOMERS = 4000
# A weight whose slope is within this share of l1 from moving it may well move during the step.
MARGIN = 0.03
# Least squares takes all columns at once if their Hessian costs no more than so many gradients.
WHOLE = 5.0


def _candidates(state: State, margin: float) -> tuple[IntArray, bool]:
    """Sorted flat indices of weights, and whether all that want to move are among them."""
    loss, select = state.loss, state.loss.backend(coordinate.select)
    point = state.parameters, state.gradient, state.objective.column_norms, state.penalties

    def scan(first: int, last: int) -> tuple[IntArray, FloatArray, int, int, float]:
        size = (last - first) * loss.outputs
        chosen, priorities = np.empty(size, dtype=np.int64), np.empty(size)
        count, moving, violating, rates = select(
            first, last, loss.outputs, *point, margin, state.drift, chosen, priorities
        )
        return chosen[:count], priorities[:count], moving, violating, rates

    if loss.local is None:
        parts = [scan(0, loss.features)]
    else:
        parts = loss.local.X.each_item_range(scan, loss.features, state.gradient.size)
    indices, urgencies, *counts = zip(*parts, strict=True)
    chosen, (moving, violating, rates) = np.concatenate(indices), map(sum, counts)
    # A step changes other slopes by less than it corrects the moving weights', and steps shrink.
    state.drift = 0.0 if state.far else rates / max(moving, 1)
    room = max(min(NEWCOMERS, 20 + loss.rows * loss.outputs // 8), 2 * moving)
    if len(chosen) <= moving + room:
        return chosen, True
    best = np.argpartition(np.concatenate(urgencies), -moving - room)[-moving - room :]
    return np.sort(chosen[best]), violating <= room


def choose(state: State) -> tuple[IntArray, bool]:
    """With coupled outputs, a column that has half its classes gets them all, so it can shift."""
    margin, outputs = MARGIN, state.loss.outputs
    if state.loss.family.quadratic and costs.hessian(state.loss) < WHOLE * costs.gradient(
        state.loss
    ):
        return np.arange(state.loss.features * outputs), True
    if not state.steps and not state.cold and state.objective.penalty.has_l1:
        # On a path the penalty has just fallen, and other slopes change by about as much as the
        # moving weights' are off: the strong rule of Tibshirani and others (2012).
        moving = WorkingSet(state, np.flatnonzero(state.parameters[:-1])).coordinates
        errors = (
            np.abs(np.abs(moving.slopes) - moving.l1)[moving.l1 > 0.0] / moving.l1[moving.l1 > 0.0]
        )
        margin = min(max(float(np.median(errors)), margin), 0.5) if len(errors) else margin
    indices, complete = _candidates(state, margin)
    if state.loss.family.coupled:
        columns, counts = np.unique(indices // outputs, return_counts=True)
        whole = columns[2 * counts >= outputs, None] * outputs + np.arange(outputs)
        indices = np.union1d(indices, whole)
    return indices, complete


class WorkingSet:
    """`indices` are flat, in any order. The weights go from `start` to the model's minimum."""

    def __init__(self, state: State, indices: IntArray) -> None:
        self.state, self.indices, self.size = state, indices, len(indices)
        self.columns = indices if state.loss.outputs == 1 else indices // state.loss.outputs
        self.coordinates = Coordinates(*np.empty((len(Coordinates._fields), self.size)))
        state.loss.backend(coordinate.gather)(
            self.size,
            indices,
            self.columns,
            state.parameters,
            state.gradient,
            state.penalties,
            self.coordinates,
        )
        self.whole = self.size == state.loss.features * state.loss.outputs
        self.start = state.parameters.take(indices)

    def damp(self, diagonal: FloatArray) -> None:
        """Set the ridges and tolerances, given the diagonal of the loss's Hessian."""
        state, self.diagonal = self.state, diagonal
        sizes = state.objective.column_sizes if state.caution else state.objective.column_norms
        state.loss.backend(coordinate.damp)(
            self.size, self.columns, diagonal, sizes, state.caution, self.rounding, self.coordinates
        )

    @property
    def rounding(self) -> float:
        """The error in a slope, over the root of its curvature."""
        return PRODUCT_ROUNDING * self.state.scale**0.5

    @property
    def unpenalised(self) -> NDArray[np.bool_]:
        penalties = self.state.penalties
        l2 = np.take(np.asarray(penalties.l2), self.columns * penalties.stride)
        return np.equal(self.coordinates.l1 + l2, 0.0)

    @cached_property
    def _full_columns(self) -> IntArray:
        """The places of the weights of columns that have all their classes here, a column a row."""
        outputs, order = self.state.loss.outputs, np.argsort(self.indices)
        _, counts = np.unique(self.columns, return_counts=True)
        return order[np.repeat(counts == outputs, counts)].reshape(-1, outputs)

    def anchor_shifts(self) -> None:
        """Hold the most curved class of each column that has no penalty and no bounds.

        A shift of its classes alike changes nothing, and rounding could take it without limit.
        """
        if not self.state.loss.family.coupled or not len(whole := self._full_columns):
            return
        c = self.coordinates
        free = self.unpenalised & np.isinf(c.lower) & np.isinf(c.upper)
        whole = whole[free[whole].all(axis=1)]
        top = whole[np.arange(len(whole)), self.diagonal[whole].argmax(axis=1)]
        c.ridges[top] += self.diagonal[top]

    def shift_classes(self) -> float:
        """Move all of a column's classes alike, which only the penalty sees. Return the gain."""
        if not self.state.loss.family.coupled or not len(whole := self._full_columns):
            return 0.0
        c, penalty = self.coordinates, self.state.objective.penalty.take(self.columns[whole[:, 0]])
        weights = c.weights[whole]
        shifted = penalty.shifted(weights)
        c.slopes[whole] += c.ridges[whole] * (shifted - weights)
        c.weights[whole] = shifted
        return max(penalty.value(weights) - penalty.value(shifted), 0.0)
