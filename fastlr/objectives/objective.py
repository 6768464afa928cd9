"""A loss plus a penalty, and the proof of how near a point is to their minimum."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastlr.data.matrix import FloatArray, IntArray
from fastlr.objectives.loss import Loss
from fastlr.objectives.penalty import Penalty, shrunk

# Gaps below this are rounding error, so none is reported smaller.
GAP_FLOOR = 1e-13
# The relative rounding error allowed for in a column's product with the residuals.
PRODUCT_ROUNDING = 1e-14
# A column may have been missed if its sampled curvature is below this share of a typical one.
MISSED = 0.05


@dataclass(frozen=True, eq=False)
class Point:
    """Parameters, with the objective there and the gradient of all but its L1 term."""

    parameters: FloatArray
    value: float
    gradient: FloatArray


@dataclass(frozen=True, eq=False)
class Objective:
    """Without `intercept`, the last row of every gradient is zero, and solvers keep it so."""

    loss: Loss
    penalty: Penalty
    intercept: bool

    @property
    def shape(self) -> tuple[int, int]:
        return self.loss.features + 1, self.loss.outputs

    def origin(self) -> FloatArray:
        """The best parameters that have no weights."""
        parameters = np.zeros(self.shape)
        if self.intercept:
            logs = np.log(self.loss.class_weights())
            parameters[-1] = logs - logs.mean() if len(logs) > 2 else logs[1] - logs[0]
        return parameters

    def beats_origin(self, parameters: FloatArray) -> bool:
        totals = self.loss.class_weights()
        shares = totals / totals.sum() if self.intercept else 1.0 / len(totals)
        return bool(self.at(parameters).value < -np.sum(totals * np.log(shares)))

    def at(self, parameters: FloatArray) -> Point:
        return self.point(parameters, *self.loss.move_to(parameters))

    def advance(self, point: Point, direction: FloatArray, step: float) -> Point:
        return self.point(point.parameters + step * direction, *self.loss.advance(direction, step))

    def point(self, parameters: FloatArray, loss: float, gradient: FloatArray) -> Point:
        value = loss + self.penalty.value(parameters[:-1])
        return Point(parameters, value, self._penalised(gradient, parameters))

    def hessian_times(self, direction: FloatArray) -> FloatArray:
        return self._penalised(self.loss.hessian_times(direction), direction)

    def loss_hessian(
        self, share: float, columns: IntArray | None = None, rough: bool = False
    ) -> FloatArray:
        """`Loss.hessian`, with the true diagonal where a sample has missed a column's rows."""
        hessian = self.loss.rough_hessian(share) if rough else self.loss.hessian(share, columns)
        kept = slice(None) if columns is None else np.append(columns, -1)
        entries = hessian.reshape(-1)[:: len(hessian) + 1]
        if share < 1.0:
            squares = np.append(self.loss.column_squares(), self.loss.class_weights().sum())[kept]
            typical = np.outer(squares / squares[-1], entries[-self.loss.outputs :]).reshape(-1)
            if (entries < MISSED * typical).any():
                exact = self.loss.moments()[1][kept].reshape(-1)
                np.copyto(entries, exact, where=entries < exact / 2.0)
        return hessian

    def _penalised(self, product: FloatArray, vector: FloatArray) -> FloatArray:
        if self.penalty.l2:
            product[:-1] += self.penalty.l2 * vector[:-1]
        if not self.intercept:
            product[-1] = 0.0
        return product

    def steepest(self, point: Point) -> FloatArray:
        """The smallest subgradient, which is zero at the minimum."""
        if not self.penalty.l1:
            return point.gradient
        weights = self.penalty.steepest(point.parameters[:-1], point.gradient[:-1])
        return np.concatenate([weights, point.gradient[-1:]])

    def gap(self, point: Point, limit: float) -> float:
        """A bound on the relative gap at the loss's current point, or infinity.

        The best bound costs a pass, so it is skipped when the gradient shows that it would exceed
        `limit`, or that the gap is within `limit` anyway.
        """
        if not self.penalty.l2:
            return np.inf
        slopes, allowed = self.steepest(point)[:-1], 4.0 * limit * point.value * self.penalty.l2
        if (squares := float(np.vdot(slopes, slopes))) > allowed:
            largest = max(slopes.max(), -slopes.min())
            if largest > self._rounding(point.value).max():
                return np.inf
        factors = self._factors()
        # Shrinking residuals by a share costs the dual at most that share of the loss, and moves
        # the gradient by at most that share of |X| |residuals|. Rounding is allowed for likewise.
        share = 1.0 - float(factors.min()) + PRODUCT_ROUNDING
        drift = share * np.sqrt(point.value * self.loss.column_squares().sum())
        gap = share * point.value + (np.sqrt(squares) + drift) ** 2 / (2.0 * self.penalty.l2)
        quick = relative(float(gap), point.value)
        return quick if quick <= limit else self.bound(point, factors)

    def bound(self, point: Point, factors: FloatArray | None = None) -> float:
        """The relative duality gap at the loss's current point. With pure L1 it is loose."""
        if not self.penalty:
            return np.inf
        factors = self._factors() if factors is None else factors
        entropy, products = self.loss.dual(factors)
        if self.penalty.l2:
            return self.duality_gap(point.parameters, point.value, entropy, products)
        # A dual point for pure L1 must have no product above l1.
        factors *= self.penalty.l1 / max(self.penalty.l1, np.abs(products).max())
        return relative(point.value - self.loss.dual(factors)[0], point.value)

    def _factors(self) -> FloatArray:
        return self.balance(self.loss.flows())

    def balance(self, flows: FloatArray) -> FloatArray:
        """Factors for each class's residuals that make them sum to zero, as a free intercept needs.

        `flows` is the generator of a Markov chain on the classes, and these are in proportion to
        its stationary distribution. Zero factors are always valid, if useless.
        """
        if not self.intercept:
            return np.ones(len(flows))
        if len(flows) == 2:
            factors = np.abs(flows[::-1, 0])
        else:
            factors = np.abs(np.linalg.svd(flows.T).Vh[-1])
        largest = factors.max()
        return factors / largest if largest > 0.0 else factors

    def duality_gap(
        self, parameters: FloatArray, value: float, entropy: float, products: FloatArray
    ) -> float:
        """How far `value` can be above the minimum, relative to it, given a balanced dual point.

        Needs l2 > 0.
        """
        gap = value - entropy + self.penalty.conjugate(products)
        if self._rounding_matters(value):
            weights = parameters[:-1]
            slopes = self.penalty.steepest(weights, products + self.penalty.l2 * weights)
            forgiven = slopes - shrunk(slopes, self._rounding(value))
            gap = value - entropy + self.penalty.conjugate(products - forgiven)
        return relative(gap, value)

    @cached_property
    def column_norms(self) -> FloatArray:
        return np.sqrt(self.loss.column_squares())[:, None]

    @cached_property
    def column_counts(self) -> FloatArray:
        return self.loss.column_counts()

    @cached_property
    def column_sizes(self) -> FloatArray:
        """The root mean square of each column's stored entries."""
        return np.sqrt(self.loss.column_squares() / np.maximum(self.column_counts, 1e-300))

    def _rounding(self, value: float) -> FloatArray:
        """The error in each column's gradient. The residuals' squared norm is below the loss."""
        return PRODUCT_ROUNDING * np.sqrt(value) * self.column_norms

    def _rounding_matters(self, value: float) -> bool:
        """It does for columns in huge units, and for a penalty that is almost none."""
        squares = self.loss.column_squares().sum()
        return bool(PRODUCT_ROUNDING**2 * squares > GAP_FLOOR * self.penalty.l2)

    def sure_gain(self, point: Point) -> float:
        """What the best step on one weight gains at least, whatever the rows' curvatures."""
        squares = np.append(self.loss.column_squares(), self.loss.class_weights().sum())
        slopes = self.steepest(point) / np.sqrt(squares + self.penalty.l2 + 1e-300)[:, None]
        return float(np.abs(slopes).max() ** 2 / 2.0)

    def largest_coordinate_step(self, point: Point) -> float:
        """The most that a Newton step on one weight alone would move its typical row's score."""
        sizes = np.append(self.column_sizes, 1.0)
        _, diagonal = self.loss.moments()
        diagonal += max(self.penalty.l2, 1e-300)
        return float((np.abs(self.steepest(point)) / diagonal * sizes[:, None]).max())


def relative(gap: float, value: float) -> float:
    """A gap below `value`, as a share of the lower bound that it gives."""
    return max(gap / (value - gap), GAP_FLOOR) if gap < value else np.inf
