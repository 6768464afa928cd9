"""Choose a least-squares solver from the shape of the data, and hand over if it does badly."""

from dataclasses import replace

import numpy as np

from fastlr.data.dense import BLAS_COST, DenseMatrix
from fastlr.data.matrix import FloatArray, IntArray
from fastlr.objectives.squares import Rows, Squares
from fastlr.objectives.sums import Scatter
from fastlr.solvers.squares.direct import solve_directly
from fastlr.solvers.squares.dual import solve_dual
from fastlr.solvers.squares.factor import Design
from fastlr.solvers.squares.fit import Fit, Settings
from fastlr.solvers.squares.iterative import solve_iteratively

# The most elements in a matrix that is factored: 200 MB, and some seconds.
LARGEST_FACTOR = 25_000_000
# Multiply-adds that are spent on a factorisation without trying to iterate. With no penalty it
# is worth more, because it gives the rank.
CHEAP_WORK = {"ridge": 3e6, "plain": 2e8}
# Conjugate gradients seldom finish in fewer steps.
FEWEST_STEPS = 30
# A column is moved to its mean when centring by algebra would leave less of its squares.
SMALLEST_SPREAD = 1e-4


def solve(rows: Rows, alphas: FloatArray, settings: Settings) -> list[Fit]:
    """A fit for each target, which has its own alpha."""
    count, width = rows.shape
    fits = None
    if isinstance(rows, Squares) and isinstance(rows.X, DenseMatrix):
        if count < width and count**2 <= LARGEST_FACTOR:
            fits = solve_dual(rows, rows.X, alphas, settings)
        elif width**2 <= LARGEST_FACTOR:
            scatter = _scatter(rows, True, settings.fit_intercept)
            design = Design(rows, scatter, settings.fit_intercept, np.zeros(width))
            fits = solve_directly(design, alphas, settings)
    if fits:
        return fits
    design, columns = prepared(rows, settings.fit_intercept)
    fits = _solve_design(design, alphas, settings)
    return [replace(fit, weights=_restored(fit.weights, design, columns, width)) for fit in fits]


def prepared(rows: Rows, fit_intercept: bool) -> tuple[Design, IntArray]:
    """The design without products, and which columns it has.

    The rows are copied only if most columns are empty, or if some lie far from zero for their
    spread. Those are stored in nearly every row, so moving them does not fill a sparse matrix.
    """
    width, scatter = rows.shape[1], _scatter(rows, False, fit_intercept)
    squares, bulk = scatter.squares[:width], scatter.bulk[:width]
    origin = np.where(squares < SMALLEST_SPREAD * bulk, scatter.mean[:width], 0.0)
    columns = np.arange(width)
    if origin.any() or 0 < np.count_nonzero(bulk) < width / 2:
        columns = np.flatnonzero(bulk)
        rows = rows.mapped(Squares.reduced, columns, origin[columns])
        scatter = _scatter(rows, False, fit_intercept)
    return Design(rows, scatter, fit_intercept, origin[columns]), columns


def with_products(design: Design) -> Design:
    return replace(design, scatter=_scatter(design.rows, True, design.fit_intercept))


def _scatter(rows: Rows, products: bool, fit_intercept: bool) -> Scatter:
    scatter = rows.total(Squares.scatter, products)
    return scatter if fit_intercept else scatter.about_zero()


def _solve_design(design: Design, alphas: FloatArray, settings: Settings) -> list[Fit]:
    """Iterate for as long as a factorisation would take, and then factor."""
    (count, width), entries = design.rows.shape, design.rows.entries
    # With no penalty, QR of a few rows needs no matrix as large as the columns' scatter.
    by_rows = count < width and not alphas.any()
    side = count if by_rows else width
    work = BLAS_COST * side**2 * width * (10 if by_rows else 1)
    is_dense = entries == count * width
    work += 0 if by_rows else entries**2 / count / 2 * (BLAS_COST if is_dense else 1)
    budget = int(work / (2 * entries + 10 * width) / len(alphas))
    if side * width > LARGEST_FACTOR:
        return [solve_iteratively(design, *each, settings) for each in enumerate(alphas)]
    if budget > FEWEST_STEPS and work > CHEAP_WORK["ridge" if alphas.all() else "plain"]:
        capped = settings.max_iter is not None and settings.max_iter <= budget
        trial, fits = settings if capped else replace(settings, max_iter=budget), []
        for target, alpha in enumerate(alphas):
            fits.append(solve_iteratively(design, target, alpha, trial))
            if not (fits[-1].converged or capped):
                break
        else:
            return fits
    return solve_directly(design if by_rows else with_products(design), alphas, settings)


def _restored(weights: FloatArray, design: Design, columns: IntArray, width: int) -> FloatArray:
    """Weights for the design's columns, as weights for the caller's."""
    whole = np.zeros(width + 1)
    whole[columns], whole[width] = weights[:-1], weights[-1] - design.origin @ weights[:-1]
    return whole
