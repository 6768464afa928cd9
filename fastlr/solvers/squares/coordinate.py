"""Dual coordinate descent for sparse rows in memory (Shalev-Shwartz and Zhang, 2013).

With no penalty it is Kaczmarz's method, which tends to the shortest exact fit if there is one.
It is much faster than conjugate gradients when rows have columns of their own, and much slower
when they do not. So it stops when its rate is poor, and conjugate gradients finish the fit.
"""

from typing import NamedTuple

import numpy as np

from fastlr.data.matrix import FloatArray, IntArray
from fastlr.data.sparse import SparseMatrix
from fastlr.kernels import kaczmarz
from fastlr.objectives.squares import Squares
from fastlr.solvers.squares.factor import Design
from fastlr.solvers.squares.fit import Settings, relative_gap

# It hands over when PATIENCE epochs leave more than this share of the gap.
POOR_RATE = 0.8
PATIENCE = 6
# Rows are shuffled in runs of neighbours, which memory delivers twice as fast. The rate suffers
# if the runs are longer than this, or fewer than this.
LONGEST_RUN = 32
FEWEST_RUNS = 1000


class Start(NamedTuple):
    """Weights without the intercept, and a number that the objective cannot go below."""

    weights: FloatArray
    lower_bound: float
    epochs: int


def descend_dual(
    design: Design, target: int, alpha: float, goal: float, limit: int, settings: Settings
) -> Start:
    rows, weights = design.rows, np.zeros(design.width)
    if not (isinstance(rows, Squares) and isinstance(rows.X, SparseMatrix)):
        return Start(weights, 0.0, 0)
    X, counted = rows.X, np.flatnonzero(rows.row_weights)
    initial = design.scatter.squares[design.width + target]
    if not initial or (not alpha and len(counted) > design.width):
        return Start(weights, 0.0, 0)
    records = np.zeros((X.shape[0], kaczmarz.FIELDS))
    targets, duals = records[:, kaczmarz.TARGET], records[:, kaczmarz.DUAL]
    softness = records[:, kaczmarz.SOFTNESS]
    targets[:] = rows.y[:, target] - design.scatter.mean[design.width + target]
    records[:, kaczmarz.WEIGHT] = rows.row_weights
    softness[counted] = alpha / rows.row_weights[counted]
    running = np.zeros(2)
    centre = kaczmarz.Centre(design.mean, float(design.mean @ design.mean), running)
    measure, epoch = X.backend(kaczmarz.measure_rows), X.backend(kaczmarz.dual_epoch)
    X.each_range(lambda first, last: measure(X.csr, first, last, centre, records))

    rng, gaps, bound = np.random.default_rng(0), list[float](), 0.0
    while len(gaps) < limit:
        slices = X.in_order(_shuffled(counted, rng), 2)
        gaps.append(sum(epoch(csr, it, len(it), centre, records, weights) for csr, it, _ in slices))
        if design.fit_intercept:
            # The duals sum to zero at the optimum. Centred rows hardly see that, so impose it.
            weights -= running[0] * design.mean
            duals -= running[0] / design.scatter.weight * rows.row_weights
            running[0] = 0.0
        if alpha:
            bound = alpha * float(duals @ (2 * targets - softness * duals) - weights @ weights)
        gap = relative_gap(gaps[-1], bound + gaps[-1], initial)
        settings.report(bound + gaps[-1], gap, "dual-cd")
        poor = len(gaps) > PATIENCE and gaps[-1] > POOR_RATE * gaps[-1 - PATIENCE]
        if poor or gap <= goal:
            break
    return Start(weights, bound, len(gaps))


def _shuffled(rows: IntArray, rng: np.random.Generator) -> IntArray:
    length = min(LONGEST_RUN, 1 + len(rows) // FEWEST_RUNS)
    rows, whole = np.roll(rows, rng.integers(len(rows))), len(rows) // length * length
    runs = rows[:whole].reshape(-1, length)
    return np.append(runs[rng.permutation(len(runs))], rows[whole:])
