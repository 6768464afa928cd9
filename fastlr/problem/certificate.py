"""Proofs of how far the objective is above its minimum, by Fenchel duality.

Let z be the rows' scores, r the loss's gradient in them and D its Hessian. For a change d within
the family's radius, u = r + D d is a dual point, and the gap is at most

    d'D d + (penalty(w) + penalty*(-X'u) + w'X'u).

The first part is the chi-square bound on a Kullback-Leibler divergence, so a family needs no
conjugate. The second is infinite unless X'u is zero for the intercept and for columns with no
penalty, so d is the Newton step on that free block. If the block is every column, the sum is the
squared Newton decrement. Neither part subtracts two large numbers.
"""

import numpy as np

from fastlr.data.design import EPSILON
from fastlr.data.matrix import FloatArray
from fastlr.problem.inverse import HessianInverse, centred
from fastlr.problem.loss import Correction
from fastlr.problem.objective import Objective, Point
from fastlr.problem.penalty import weighted_dot

# A change of this share of the radius leaves a margin for the rounding of the step.
SHORT = 0.5
# The relative rounding error allowed for in a column's product with the residuals.
PRODUCT_ROUNDING = 1e-14


def provable(objective: Objective) -> bool:
    """Whether `bound` can succeed: every column with no L2 penalty is in the free block."""
    return objective.unpenalised <= len(objective.free)


def gap(objective: Objective, point: Point, limit: float) -> float:
    """`bound`, which costs a pass; or infinity, if the gradient shows that it exceeds `limit`."""
    if not provable(objective):
        return np.inf
    slopes = objective.subgradient(point)[:-1]
    if len(objective.free) or objective.unpenalised:
        slopes = slopes.copy()
        slopes[objective.free] = 0.0
    estimate = 0.5 * weighted_dot(1.0 / np.maximum(objective.penalty.l2, 1e-300), slopes, slopes)
    near = estimate <= 2.0 * limit * max(point.value, objective.floor)
    return bound(objective, point) if near else np.inf


def bound(objective: Objective, point: Point) -> float:
    """The relative gap at the loss's current point, or infinity if nothing can be proved."""
    if not provable(objective):
        return objective.relative(np.inf, point.value)
    step, rounding = free_step(objective, point.gradient[np.append(objective.free, -1)])
    correction = objective.loss.corrected(objective.free, step)
    excess = rounding * point.value
    return duality_gap(objective, point.parameters, point.value, step, correction, excess)


def sampled_bound(objective: Objective, point: Point, stride: int) -> float:
    """The Newton decrement for the curvature of one row in `stride`, or infinity.

    It is the bound above with d = 0 in the other rows: `stride` times looser, and as much cheaper.
    """
    sample = Objective(objective.loss.every(stride), objective.penalty)
    inverse, loss = HessianInverse(sample), sample.loss
    if not (inverse.regular and inverse.reaches(point.gradient)):
        return np.inf
    step = inverse(-point.gradient)
    if not loss.corrected(np.arange(loss.features), step).change <= SHORT * loss.family.radius:
        return np.inf
    return objective.relative(abs(float(np.vdot(point.gradient, step))), point.value)


def free_step(objective: Objective, gradient: FloatArray) -> tuple[FloatArray, float]:
    """The Newton step on the free block, from its gradient; and `HessianInverse.rounding`."""
    if not (objective.intercept or len(objective.free)):
        return np.zeros_like(gradient), 0.0
    inverse = HessianInverse(objective, objective.free)
    step = inverse(-gradient)
    # A score that has no curvature left cannot balance its residual.
    return step, inverse.rounding + (0.0 if inverse.reaches(gradient) else np.inf)


def duality_gap(
    objective: Objective,
    parameters: FloatArray,
    value: float,
    step: FloatArray,
    correction: Correction,
    excess: float = 0.0,
) -> float:
    """The relative gap from the dual point that `step` on the free block gave.

    `excess` is any more of the rows' part, as when the dual point began at other scores than z. The
    correction's products are used up.
    """
    loss, penalty, weights = objective.loss, objective.penalty, parameters[:-1]
    if not correction.change <= SHORT * loss.family.radius:
        return objective.relative(np.inf, value)
    total, products, squares = (
        excess + correction.curvature,
        correction.products,
        loss.design.squares,
    )
    if len(free := objective.free) or objective.unpenalised or not np.all(penalty.l2):
        balanced = weights[free] + step[:-1]
        balanced = centred(balanced) if loss.family.coupled else balanced
        total += 0.5 * weighted_dot(penalty.take(free).l2, *[balanced - weights[free]] * 2)
        rest = np.setdiff1d(np.flatnonzero(objective.column_l2), free, assume_unique=True)
        penalty, weights, products = penalty.take(rest), weights[rest], products[rest]
        squares = squares[rest]
    if not len(weights):
        return objective.relative(total, value)
    # The residuals' squared norm is at most twice the loss.
    alike = not isinstance(penalty.l2, np.ndarray)
    stiffness = squares.sum() / penalty.l2 if alike else np.sum(squares[:, None] / penalty.l2)
    rounding = PRODUCT_ROUNDING**2 * value * stiffness
    if alike and penalty.smooth:  # `Penalty.gap` in place, as the model may be large.
        products /= penalty.l2
        products += weights
        columns = 0.5 * weighted_dot(penalty.l2, products, products)
    else:
        columns = max(penalty.gap(weights, products), 0.0)
    columns = np.sqrt(columns) + np.sqrt(rounding)
    return objective.relative(total + float(columns**2), value)


def rounded(
    objective: Objective,
    parameters: FloatArray,
    value: float,
    gap: float,
    errors: FloatArray | None,
    epsilon: float = EPSILON,
) -> float:
    """The gap of the parameters as float64 holds them, after a change of variables made `errors`.

    Scores that move by e add about (sqrt(gap) + sqrt(e'D e / 2))^2 - gap.
    """
    loss, squares = objective.loss, epsilon**2 * np.vdot(parameters, parameters)
    squares += 0.0 if errors is None else np.vdot(errors, errors)
    if squares * (loss.design.total_squares + loss.weight) <= 1e-6 * gap * value:
        return gap
    lower = max(value, objective.floor, 1e-300)
    moves = 0.5 * epsilon * np.abs(parameters) + (0.0 if errors is None else np.abs(errors))
    lengths = np.sqrt(np.append(loss.design.squares, loss.weight))
    added = np.square(lengths @ moves).sum() / (2.0 * lower)
    if added > 1e-6 * gap and not loss.family.quadratic:
        loss.move_to(parameters)
        added = np.square((np.sqrt(loss.moments()[1]) * moves).sum(axis=0)).sum() / (2.0 * lower)
    return gap if added <= 1e-6 * gap else float((np.sqrt(gap) + np.sqrt(added)) ** 2)


def forgiven(objective: Objective, parameters: FloatArray, value: float, gap: float) -> float:
    """The gap, with an estimate of what slopes that the L1 proof takes for rounding may hide.

    It matters only where large terms cancel in the scores, as two timestamps with no intercept do.
    """
    return rounded(objective, parameters, value, gap, None, 4.0 * PRODUCT_ROUNDING)
