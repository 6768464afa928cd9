"""A cheap inverse of the Hessian at the loss's current point, for conjugate gradients."""

import numpy as np

from fastlr.data.design import EPSILON, NO_COLUMNS
from fastlr.data.matrix import FloatArray, IntArray
from fastlr.problem import certificate
from fastlr.problem.inverse import HessianInverse, Operator, centred
from fastlr.problem.objective import Objective

# The weight of the loss's diagonal beside the penalty's. The whole diagonal would spread out the
# many eigenvalues that sit together at the penalty when there are more columns than rows.
DIAGONAL_SHARE = 0.1
# With no penalty, a column whose rows are all fitted counts as having this share of the usual
# curvature. Its true one would make its step overflow.
FLATTEST = 1e-6
# For the shortest solution, only columns whose squares exceed the median by this factor are scaled
# down. That moves the solution by its inverse; a larger factor costs iterations.
HEAVY_COLUMN = 1e7
# With no proof to be had, this many of the commonest weights and of the largest get an exact block.
LEADING = 64


def diagonal(objective: Objective, shortest: bool = False) -> Operator:
    """The diagonal, after centring the columns so that they are uncoupled from the intercept.

    A few columns get their exact block. With `shortest`, columns are not scaled, so that the
    steps stay the shortest in the user's units.
    """
    loss, free = objective.loss, NO_COLUMNS if shortest else _block(objective)
    sums, squares = loss.moments()
    totals = np.maximum(sums[-1], 1e-300)
    means = sums[:-1] / totals if objective.intercept else np.zeros_like(sums[:-1])
    spreads = np.maximum(squares[:-1] - means * sums[:-1], EPSILON * squares[:-1])
    if objective.unpenalised:
        np.maximum(
            spreads, FLATTEST * totals / loss.weight * objective.column_norms**2, out=spreads
        )
    if shortest and spreads.any():
        np.maximum(spreads, HEAVY_COLUMN * np.median(spreads[spreads > 0.0]), out=spreads)
        totals = totals * HEAVY_COLUMN
    scales = DIAGONAL_SHARE * spreads + objective.penalty.l2
    np.divide(1.0, scales, out=scales, where=scales > 0.0)
    scales[free], rows = 0.0, np.append(free, -1)
    block = HessianInverse(objective, free) if len(free) else lambda target: target / totals

    def solve(residual: FloatArray) -> FloatArray:
        result = np.empty_like(residual)
        np.multiply(residual[:-1] - means * residual[-1], scales, out=result[:-1])
        result[-1] = -np.einsum("jk,jk->k", means, result[:-1])
        result[rows] += block(residual[rows]) / DIAGONAL_SHARE
        return centred(result) if loss.family.coupled else result

    return solve


def _block(objective: Objective) -> IntArray:
    """The columns among which a short combination could pass for the end of the descent."""
    loss = objective.loss
    if certificate.provable(objective):
        return objective.free
    count = max(2, LEADING // loss.outputs)
    leading = (
        np.argsort(-it, kind="stable")[:count] for it in (loss.column_counts, loss.design.squares)
    )
    return np.union1d(*leading)
