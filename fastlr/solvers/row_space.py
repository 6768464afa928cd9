"""For dense rows with more columns than rows: w = X' a, where (X X' + alpha I) a = y.

That w lies in the span of the rows, so with no penalty it is the shortest solution. The matrix
depends on the columns' units, so the method declines when it would not be accurate.
"""

import numpy as np

from fastlr.backends.threads import run_parts
from fastlr.data.matrix import FloatArray, Matrix
from fastlr.problem.objective import EXACT_FIT, GAP_FLOOR, RESOLVED_FIT, Objective
from fastlr.solvers import costs
from fastlr.solvers.factor import inverse_error, pivoted_cholesky, triangle_inverse
from fastlr.solvers.goal import Iterate

# The largest estimate of the relative error in `a` that is accepted; real errors are less.
LARGEST_ERROR = 1e-8
LARGEST_GAP = 1e-12
# Columns that a thread multiplies at a time: enough for BLAS, few enough for Ctrl-C.
BLOCK_COLUMNS = 512
# Rows centred at a time: enough to repay adding to all the weights, few enough for the cache.
BLOCK_ROWS = 16


@np.errstate(over="ignore", invalid="ignore")
def solve_in_row_space(objective: Objective) -> Iterate | None:
    rows, intercept = objective.loss.design.shards.local, objective.intercept
    if rows is None or not costs.row_space_fits(objective):
        return None
    X, kept, roots = rows.X, np.flatnonzero(rows.weights), np.sqrt(rows.weights)[:, None]
    alphas = np.broadcast_to(objective.penalty.l2, (1, objective.loss.outputs))[0]
    shares = rows.weights / rows.weights.sum() * intercept
    mean, level = X.transposed_times(shares), shares @ rows.y
    y = (roots * (rows.y - level))[kept]
    products = _row_products(X, mean, roots)[np.ix_(kept, kept)]
    # Centring makes the rows dependent. y has no part in that direction, so it can be filled in.
    filled = np.sqrt(shares[kept] * products.diagonal().mean())
    products += np.outer(filled, filled)
    if not (np.isfinite(products).all() and products.diagonal().all()):
        return None
    duals, errors = np.zeros_like(rows.y), np.zeros(len(alphas))
    for alpha in np.unique(alphas):
        targets, sizes = np.flatnonzero(alphas == alpha), products.diagonal() + alpha
        upper, order = pivoted_cholesky(products + alpha * np.eye(len(kept)), np.sqrt(sizes))
        if len(upper) < len(kept):
            return None
        root = triangle_inverse(upper)
        errors[targets] = inverse_error(root, sizes[order])
        duals[np.ix_(kept[order], targets)] = root @ (root.T @ y[np.ix_(order, targets)])
    if errors.max() > LARGEST_ERROR:
        return None
    weights, scales = np.zeros((X.shape[1], len(alphas))), roots * duals
    for first in range(0, X.shape[0], BLOCK_ROWS):
        some = slice(first, first + BLOCK_ROWS)
        weights += (X.cells(some) - mean).T @ scales[some]
    rank = len(upper if not alpha else pivoted_cholesky(products, np.sqrt(products.diagonal()))[0])
    parameters = np.vstack([weights, level - mean @ weights])
    # At the optimum the residuals are alpha a. Their distance from that is the duality gap.
    residuals = roots * (rows.y - X.times(weights, parameters[-1]))
    excess = np.square(residuals - alphas * duals).sum(axis=0)
    squares = np.square(residuals).sum(axis=0) + alphas * np.square(weights).sum(axis=0)
    floors = EXACT_FIT * np.square(y).sum(axis=0) + RESOLVED_FIT * rows.weights.sum() * level**2
    gap = max(float((excess / np.maximum(squares - excess, floors + 1e-300)).max()), GAP_FLOOR)
    if gap > LARGEST_GAP:
        return None
    known = len(kept) - intercept if rank == len(kept) else None
    return Iterate(parameters, float(squares.sum()) / 2.0, gap, True, method="dual", rank=known)


def _row_products(X: Matrix, mean: FloatArray, roots: FloatArray) -> FloatArray:
    @np.errstate(over="ignore", invalid="ignore")
    def multiply(first: int) -> FloatArray:
        columns = np.arange(first, min(first + BLOCK_COLUMNS, X.shape[1]))
        block = X.cells(slice(None), columns) - mean[columns]
        return block @ block.T

    total, firsts = np.zeros((X.shape[0],) * 2), range(0, X.shape[1], BLOCK_COLUMNS)
    for turn in range(0, len(firsts), X.threads):
        for part in run_parts(multiply, firsts[turn : turn + X.threads]):
            total += part
    return total * roots * roots.T
