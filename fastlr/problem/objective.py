"""A loss plus a penalty."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastlr.data.design import NO_COLUMNS
from fastlr.data.matrix import FloatArray, IntArray
from fastlr.problem.loss import Loss
from fastlr.problem.penalty import Each, Penalty

# Gaps below this are rounding error, so none is reported smaller.
GAP_FLOOR = 1e-13
# A least-squares minimum may be zero. So its gap is relative to at least these shares of the
# objective with no weights, and of that with no intercept either.
EXACT_FIT, RESOLVED_FIT = 1e-9, 1e-20
# A column may have been missed if its sampled curvature is below this share of a typical one.
MISSED = 0.05
# A column whose squares are this many times its L2 penalty is as good as unpenalised: rounding
# alone would keep its gradient from being small beside the penalty.
STIFF = 1e10
# The most parameters in the free block, whose Hessian each proof needs.
MOST_FREE = 1000


@dataclass(frozen=True, eq=False)
class Point:
    """Parameters, with the objective there and the gradient of the loss and the L2 term."""

    parameters: FloatArray
    value: float
    gradient: FloatArray


@dataclass(frozen=True, eq=False)
class Objective:
    """Without an intercept, the last row of every gradient is zero, and solvers keep it so."""

    loss: Loss
    penalty: Penalty

    @property
    def intercept(self) -> bool:
        return self.loss.design.intercept

    @property
    def shape(self) -> tuple[int, int]:
        return self.loss.features + 1, self.loss.outputs

    def origin(self) -> FloatArray:
        """The null fit: weights as near zero as their bounds allow, and intercepts to suit."""
        parameters = np.zeros(self.shape)
        if self.penalty.bounded:
            parameters[:-1] = np.clip(0.0, self.penalty.lower, self.penalty.upper)
        if self.intercept:
            parameters[-1] = self.loss.null_scores
        return parameters

    @cached_property
    def null_value(self) -> float:
        origin = self.origin()
        return self.loss.value_at(origin) + self.penalty.value(origin[:-1])

    def at(self, parameters: FloatArray) -> Point:
        return self.point(parameters, *self.loss.move_to(parameters))

    def advance(self, point: Point, direction: FloatArray, step: float) -> Point:
        return self.point(point.parameters + step * direction, *self.loss.advance(direction, step))

    def point(self, parameters: FloatArray, loss: float, gradient: FloatArray) -> Point:
        value = loss + self.penalty.value(parameters[:-1])
        return Point(parameters, value, self._penalised(gradient, parameters))

    def hessian_times(self, direction: FloatArray) -> FloatArray:
        return self._penalised(self.loss.hessian_times(direction), direction)

    def _penalised(self, product: FloatArray, vector: FloatArray) -> FloatArray:
        if self.penalty.has_l2:
            product[:-1] += self.penalty.l2 * vector[:-1]
        if not self.intercept:
            product[-1] = 0.0
        return product

    def loss_hessian(
        self, share: float = 1.0, columns: IntArray | None = None, rough: bool = False
    ) -> FloatArray:
        """`Loss.hessian`, with the true diagonal where a sample has missed a column's rows."""
        loss, hessian = self.loss, self.loss.hessian(share, columns, rough)
        if share < 1.0:
            kept = slice(None) if columns is None else np.append(columns, -1)
            entries = np.einsum("bii->bi", hessian)
            entries = entries.reshape(-1, loss.outputs) if loss.family.coupled else entries.T
            squares = np.append(loss.design.squares, loss.weight)[kept]
            if (entries < MISSED * np.outer(squares / loss.weight, entries[-1])).any():
                exact = loss.moments()[1][kept]
                np.copyto(entries, exact, where=entries < exact / 2.0)
        return hessian

    def subgradient(self, point: Point) -> FloatArray:
        """The smallest subgradient, which is zero at the minimum."""
        if self.penalty.smooth:
            return point.gradient
        weights = self.penalty.subgradient(point.parameters[:-1], point.gradient[:-1])
        return np.concatenate([weights, point.gradient[-1:]])

    @cached_property
    def least_l2(self) -> Each:
        """The L2 penalty of each column, or of all."""
        l2 = self.penalty.l2
        if not isinstance(l2, np.ndarray):
            return l2
        return l2.min(axis=1) if len(l2) > 1 else float(l2.min())

    @cached_property
    def column_l2(self) -> FloatArray:
        return np.full(self.loss.features, self.least_l2)

    @cached_property
    def free(self) -> IntArray:
        """The few columns that, like the intercept, have no penalty to speak of."""
        if not self.penalty.smooth:
            return NO_COLUMNS
        most = max(MOST_FREE // (self.loss.outputs if self.loss.family.coupled else 1), 2)
        if len(stiff := self.loss.design.beyond(STIFF, self.least_l2)) <= most:
            return stiff
        unpenalised = stiff[self.column_l2[stiff] == 0.0]
        return unpenalised if len(unpenalised) <= most else NO_COLUMNS

    @cached_property
    def unpenalised(self) -> int:
        """How many columns have entries and no L2 penalty."""
        if not isinstance(self.penalty.l2, np.ndarray) and self.penalty.l2:
            return 0
        return int(np.count_nonzero((self.column_l2 == 0.0) & (self.loss.design.squares > 0.0)))

    @cached_property
    def nullities(self) -> list[int]:
        """How many null directions each exact Hessian so far has had."""
        return []

    @cached_property
    def column_norms(self) -> FloatArray:
        return np.sqrt(self.loss.design.squares)[:, None]

    @cached_property
    def column_sizes(self) -> FloatArray:
        """The root mean square of each column's stored entries."""
        return np.sqrt(self.loss.design.squares / np.maximum(self.loss.column_counts, 1e-300))

    @cached_property
    def floor(self) -> float:
        """The least that a gap is relative to."""
        if not self.loss.family.quadratic:
            return 0.0
        whole = self.loss.value_at(np.zeros(self.shape))
        return max(EXACT_FIT * self.null_value, RESOLVED_FIT * whole, 1e-300)

    def relative(self, gap: float, value: float) -> float:
        """A gap as a share of the lower bound that it gives. No objective is below zero."""
        gap = min(gap, value) if gap == gap else value
        lower = max(value - gap, self.floor)
        return max(gap / lower, GAP_FLOOR) if lower > 0.0 else np.inf

    def score_unit(self, value: float) -> float:
        """A large change in a score: one in log odds, or a typical residual in least squares."""
        if not self.loss.family.quadratic:
            return 1.0
        return float(np.sqrt(2.0 * max(value, self.floor) / self.loss.weight))

    def largest_coordinate_step(self, point: Point) -> float:
        """The most that a Newton step on one weight alone would move its typical row's score."""
        loss, (_, diagonal) = self.loss, self.loss.moments()
        # A huge cell says nothing of a typical score once its row has no curvature.
        huge = loss.design.beyond(STIFF, self.least_l2 + np.max(self.penalty.l1) ** 2)
        typical = np.outer(loss.column_counts[huge] / loss.weight, diagonal[-1])
        sizes = np.append(self.column_sizes, 1.0)
        caps = (
            1e3
            * np.sqrt(diagonal[huge] / np.maximum(typical, 1e-300))
            / sizes[huge, None].clip(1e-300)
        )
        diagonal[:-1] += self.penalty.l2
        steps = np.divide(
            self.subgradient(point), diagonal.clip(1e-300, out=diagonal), out=diagonal
        )
        steps[huge] *= np.minimum(caps, 1.0)
        steps *= sizes[:, None]
        return float(max(steps.max(), -steps.min())) / self.score_unit(point.value)
