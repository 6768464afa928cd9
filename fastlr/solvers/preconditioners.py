"""Inverses of the Hessian at the loss's current point, from rough and cheap to exact."""

import numpy as np
from scipy.linalg import lapack

from fastlr.data.matrix import FloatArray
from fastlr.objectives.objective import Objective
from fastlr.solvers.conjugate import Operator

# The weight of the loss's diagonal beside the penalty's. The whole diagonal would spread out the
# many eigenvalues that sit together at the penalty when there are more columns than rows.
DIAGONAL_SHARE = 0.1
# With no penalty, a column whose rows are all fitted counts as having this share of the usual
# curvature. Its true one would make its step overflow.
FLATTEST = 1e-6
# Below this squared pivot, an equilibrated Cholesky factor is mostly rounding error.
SMALLEST_PIVOT = 1e-11
EPSILON = float(np.finfo(np.float64).eps)


def diagonal(objective: Objective) -> Operator:
    """The diagonal, after centring the columns so that they are uncoupled from the intercept."""
    sums, squares = objective.loss.moments()
    totals = np.maximum(sums[-1], 1e-300)
    means = sums[:-1] / totals if objective.intercept else np.zeros_like(sums[:-1])
    spreads = np.maximum(squares[:-1] - means * sums[:-1], EPSILON * squares[:-1])
    if not objective.penalty:
        typical = totals / objective.loss.class_weights().sum()
        np.maximum(spreads, FLATTEST * typical * objective.column_norms**2, out=spreads)
    scales = DIAGONAL_SHARE * spreads + objective.penalty.l2
    np.divide(1.0, scales, out=scales, where=scales > 0.0)

    def solve(residual: FloatArray) -> FloatArray:
        result = np.empty_like(residual)
        np.multiply(residual[:-1] - means * residual[-1], scales, out=result[:-1])
        shifts = np.einsum("jk,jk->k", means, result[:-1])
        result[-1] = residual[-1] / (DIAGONAL_SHARE * totals) - shifts
        return _balanced(result)

    return solve


def full(objective: Objective, share: float = 1.0, rough: bool = False) -> Operator:
    """The whole Hessian, or its estimate from a share of the rows."""
    hessian, (side, outputs) = objective.loss_hessian(share, rough=rough), objective.shape
    entries = hessian.reshape(-1)[:: len(hessian) + 1]
    entries[:-outputs] += objective.penalty.l2
    if outputs > 1:
        # The loss ignores a shift of all classes alike. No step takes one, so stiffen it.
        blocks = np.einsum("jajb->jab", hessian.reshape(side, outputs, side, outputs))
        blocks += entries.reshape(side, outputs).mean(axis=1)[:, None, None] / outputs
    free = len(hessian) - (0 if objective.intercept else outputs)
    inverse = _inverse(hessian[:free, :free])

    def solve(residual: FloatArray) -> FloatArray:
        result = np.zeros_like(residual)
        result.reshape(-1)[:free] = inverse(residual.reshape(-1)[:free])
        return _balanced(result)

    return solve


def _balanced(step: FloatArray) -> FloatArray:
    """Remove any shift of all classes alike: a minimum has none."""
    outputs = step.shape[1]
    if outputs > 1:
        step -= step @ np.full((outputs, 1), 1.0 / outputs)
    return step


def _inverse(matrix: FloatArray) -> Operator:
    """Cholesky's, or the pseudo-inverse if the columns depend on each other; blind to units."""
    entries = matrix.diagonal()
    empty = entries <= 0.0
    scales = 1.0 / np.sqrt(entries + empty)
    matrix *= scales
    matrix *= scales[:, None]
    np.fill_diagonal(matrix, 1.0)
    scales *= ~empty
    factor, failed = lapack.dpotrf(matrix.T, clean=False)
    if not failed and factor.diagonal().min() ** 2 > SMALLEST_PIVOT:
        return lambda target: scales * lapack.dpotrs(factor, scales * target)[0]
    sizes, axes = np.linalg.eigh(matrix)
    kept = sizes > 16 * EPSILON * sizes[-1]
    axes = axes[:, kept] * scales[:, None]
    return lambda target: axes @ (target @ axes / sizes[kept])
