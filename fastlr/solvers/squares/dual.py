"""For dense rows with more columns than rows: w = X' a, where (X X' + alpha I) a = y.

That w lies in the span of the rows, so with no penalty it is the shortest solution. The matrix
depends on the columns' units, so the method declines when it would not be accurate.
"""

import numpy as np

from fastlr.backends.threads import run_parts
from fastlr.data.dense import DenseMatrix
from fastlr.data.matrix import FloatArray
from fastlr.objectives.squares import Squares
from fastlr.solvers.squares.factor import inverse_error, pivoted_cholesky, triangle_inverse
from fastlr.solvers.squares.fit import Fit, Settings, relative_gap

# The largest estimate of the relative error in `a` that is accepted; real errors are less.
LARGEST_ERROR = 1e-8
# Columns that a thread multiplies at a time: enough for BLAS, few enough for Ctrl-C.
BLOCK_COLUMNS = 512
# Rows centred at a time: enough to repay adding to all the weights, few enough for the cache.
BLOCK_ROWS = 16


@np.errstate(over="ignore", invalid="ignore")
def solve_dual(
    rows: Squares, X: DenseMatrix, alphas: FloatArray, settings: Settings
) -> list[Fit] | None:
    kept = np.flatnonzero(rows.row_weights)
    roots = np.sqrt(rows.row_weights)[:, None]
    shares = rows.row_weights / rows.row_weights.sum() * settings.fit_intercept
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
    for some, block in X.blocks(0, X.shape[0], BLOCK_ROWS):
        weights += (block - mean).T @ scales[some]
    weights = np.r_[weights, [level - mean @ weights]]
    rank = len(upper if not alpha else pivoted_cholesky(products, np.sqrt(products.diagonal()))[0])
    known = len(kept) - settings.fit_intercept if rank == len(kept) else None
    fits = []
    for target, alpha in enumerate(alphas):
        objective, initial = alpha * duals[kept, target] @ y[:, target], y[:, target] @ y[:, target]
        gap = relative_gap(errors[target] ** 2 * initial, objective, initial)
        settings.report(objective, gap, "dual")
        fits.append(Fit(weights[:, target], 1, gap, True, known))
    return fits


def _row_products(X: DenseMatrix, mean: FloatArray, roots: FloatArray) -> FloatArray:
    @np.errstate(over="ignore", invalid="ignore")
    def multiply(first: int) -> FloatArray:
        block = X.array[:, first : first + BLOCK_COLUMNS] - mean[first : first + BLOCK_COLUMNS]
        return block @ block.T

    total, firsts = np.zeros((X.shape[0],) * 2), range(0, X.shape[1], BLOCK_COLUMNS)
    for turn in range(0, len(firsts), X.threads):
        for part in run_parts(multiply, firsts[turn : turn + X.threads]):
            total += part
    return total * roots * roots.T
