"""Least squares on dense rows with more columns than rows: w = X' a, where (X X' + l2) a = y.

That w lies in the span of the rows, so with no penalty it is the shortest solution. At the optimum
the residuals are l2 a, and their distance from that is the duality gap. It is refined away, so
X X' may be in single precision. The matrix depends on the columns' units, so the method declines
when refinement is slow.
"""

import numpy as np
from scipy.linalg import lapack

from fastlr.backends.threads import in_order
from fastlr.data.matrix import FloatArray, Matrix
from fastlr.data.shards import Shard
from fastlr.problem.objective import EXACT_FIT, GAP_FLOOR, RESOLVED_FIT, Objective
from fastlr.solvers import costs
from fastlr.solvers.factor import pivoted_cholesky
from fastlr.solvers.goal import Iterate

# The relative error of a solve, as LAPACK estimates it, above which refinement is not tried.
LARGEST_ERROR = 1e-2
# The gap that is accepted, and the share of y that the residuals may then be from their optimum.
LARGEST_GAP, ACCEPTED_ERROR = 1e-12, 1e-10
MOST_STEPS = 5
# Columns that a thread multiplies at a time: enough for BLAS, few enough for Ctrl-C.
BLOCK_COLUMNS = 512


def solve_in_row_space(objective: Objective) -> Iterate | None:
    loss, rows = objective.loss, objective.loss.design.shards.local
    if rows is None or not costs.row_space_fits(objective):
        return None
    l2 = np.full((1, loss.outputs), objective.penalty.l2)[0]
    rough = loss.outputs == 1 and loss.rows > 200
    found = _solved(rows, l2, objective.intercept, np.float32) if rough else None
    return found or _solved(rows, l2, objective.intercept, np.float64)


@np.errstate(over="ignore", invalid="ignore")
def _solved(rows: Shard, l2: FloatArray, intercept: bool, precision: type) -> Iterate | None:
    X, kept, roots = rows.X, np.flatnonzero(rows.weights), np.sqrt(rows.weights)[:, None]
    shares = rows.weights / rows.weights.sum() * intercept
    mean, level = X.transposed_times(shares), shares @ rows.y
    products = _row_products(X, mean, precision) * roots * roots.T
    products = products if len(kept) == len(roots) else products[np.ix_(kept, kept)]
    # Centring makes the rows dependent. y has no part in that direction, so it can be filled in.
    filled = np.sqrt(shares[kept] * products.diagonal().mean())
    products += np.outer(filled, filled)
    factors = {each: _factor(products, each, float(np.finfo(precision).eps)) for each in set(l2)}
    if not all(factors.values()):
        return None
    misses = roots * (rows.y - level)
    initial, duals = np.square(misses).sum(axis=0), np.zeros_like(rows.y)
    floors = EXACT_FIT * initial + RESOLVED_FIT * rows.weights.sum() * level**2 + 1e-300
    weights = np.zeros((X.shape[1], len(l2)))
    for _ in range(MOST_STEPS):
        step = np.zeros_like(duals)
        for strength, (upper, scales, _) in factors.items():  # type: ignore[misc]
            places = np.ix_(kept, np.flatnonzero(l2 == strength))
            step[places] = scales * lapack.dpotrs(upper, scales * misses[places])[0]
        # The duals are to sum to zero, as the intercept is free.
        step -= roots * (intercept / rows.weights.sum()) * (roots * step).sum(axis=0)
        duals += step
        weights += X.transposed_times(roots * step) - np.outer(mean, (roots * step).sum(axis=0))
        scores = X.times(weights)
        intercepts = level - shares @ scores
        residuals = roots * (rows.y - scores - intercepts)
        misses = residuals - l2 * duals
        excess = np.square(misses).sum(axis=0)
        squares = np.square(residuals).sum(axis=0) + l2 * np.square(weights).sum(axis=0)
        gap = max(float((excess / np.maximum(squares - excess, floors)).max()), GAP_FLOOR)
        if gap <= LARGEST_GAP and (excess <= ACCEPTED_ERROR**2 * initial + 1e-9 * floors).all():
            full = any(it[2] > 2.0 * each for each, it in factors.items() if it)
            if not full and precision is np.float64:
                full = len(pivoted_cholesky(products, np.sqrt(products.diagonal()))[0]) == len(kept)
            rank, value = len(kept) - intercept if full else None, float(squares.sum()) / 2.0
            parameters = np.vstack([weights, intercepts])
            return Iterate(parameters, value, gap, True, method="rows", rank=rank)
    return None


def _factor(
    products: FloatArray, l2: float, epsilon: float
) -> tuple[FloatArray, FloatArray, float] | None:
    """Cholesky's factor at a unit diagonal, the scales that give that, and the least eigenvalue."""
    sizes = products.diagonal() + l2
    if not (np.isfinite(sizes).all() and products.diagonal().all()):
        return None
    scales = 1.0 / np.sqrt(sizes)[:, None]
    unit = products * scales
    unit *= scales.T
    np.fill_diagonal(unit, 1.0)
    upper, failed = lapack.dpotrf(unit.T, clean=False, overwrite_a=True)
    least = 0.0 if failed else lapack.dpocon(upper, 1.0)[0]
    return (upper, scales, least * sizes.min()) if epsilon < LARGEST_ERROR * least else None


def _row_products(X: Matrix, mean: FloatArray, precision: type) -> FloatArray:
    @np.errstate(over="ignore", invalid="ignore")
    def multiply(first: int) -> FloatArray:
        block = X.cells(slice(None), columns := slice(first, first + BLOCK_COLUMNS))
        block = np.subtract(block, mean[columns], out=np.empty(block.shape, precision))
        return block @ block.T

    total = np.zeros((X.shape[0],) * 2)
    for part in in_order(multiply, range(0, X.shape[1], BLOCK_COLUMNS), X.threads):
        total += part
    return total
