"""The normal equations, solved by a factorisation and refined where that is not accurate.

Each refinement solves again for the gradient at the current weights, which is summed from the
rows in twice the working precision. With a factor from QR this is Bjorck's method of corrected
seminormal equations (1987). It stops when a step no longer changes the weights, or no longer
shrinks.
"""

import numpy as np

from fastlr.data.matrix import FloatArray
from fastlr.objectives.squares import Squares
from fastlr.solvers.squares.factor import EPSILON, Design, Factor
from fastlr.solvers.squares.fit import DEFAULT_GAP, Fit, Settings, relative_gap

# The relative error in the weights that is not worth another pass over the rows.
ACCEPTED_ERROR = 1e-10
# Under this many entries a pass costs next to nothing, so refinement goes to the last digit.
FEW_ENTRIES = 100_000
# A step gains at least three digits, and usually ten.
MOST_STEPS = 10


def solve_directly(design: Design, alphas: FloatArray, settings: Settings) -> list[Fit]:
    """Fit every target. Those with the same alpha share a factor."""
    fits, width, rank = {}, design.width, None
    for alpha in np.unique(alphas):
        targets, factor = np.flatnonzero(alphas == alpha), design.factor(alpha)
        rank = design.rank(factor, alpha) if rank is None else rank
        if factor.method == "cholesky":
            right = design.scatter.products[:, width + targets]
            starts = factor.solve(right)
            explained = (starts * right).sum(0)
        else:
            starts, explained = np.zeros((width, len(targets))), np.zeros(len(targets))
        for target, start, gain in zip(targets.tolist(), starts.T, explained, strict=True):
            weights = np.append(start, design.scatter.mean[width + target] - design.mean @ start)
            fits[target] = _refine(design, factor, target, alpha, weights, gain, settings, rank)
    return [fits[target] for target in range(len(alphas))]


def _refine(
    design: Design,
    factor: Factor,
    target: int,
    alpha: float,
    weights: FloatArray,
    explained: float,
    settings: Settings,
    rank: int,
) -> Fit:
    initial = design.scatter.squares[design.width + target]
    few = design.rows.entries * (len(design.scatter.mean) - design.width) < FEW_ENTRIES
    accepted = EPSILON / 2 if few else ACCEPTED_ERROR
    steps, gap, previous = 0, np.inf, np.inf
    if factor.method == "cholesky":
        steps, objective = 1, max(initial - explained, 0.0)
        gap = relative_gap(factor.error**2 * explained, objective, initial)
        settings.report(objective, gap, factor.method)
        if factor.error <= accepted and gap <= (settings.tol or DEFAULT_GAP):
            return Fit(weights, steps, gap, True, rank)
    while steps < min(settings.max_iter or MOST_STEPS, MOST_STEPS):
        sums = design.rows.total(Squares.exact_residual_sums, target, weights).rounded()
        descent = design.centred(sums) - alpha * weights[:-1]
        step = factor.solve(descent)
        shift = sums[-2] / design.scatter.weight * design.fit_intercept - design.mean @ step
        weights = weights + np.append(step, shift)
        decrease = descent @ step + sums[-2] ** 2 / design.scatter.weight * design.fit_intercept
        penalty = alpha * (weights[:-1] - step) @ (weights[:-1] - step)
        objective = max(sums[-1] + penalty - decrease, 0.0)
        steps, gap = (
            steps + 1,
            relative_gap(float(descent @ step) * factor.error**2, objective, initial),
        )
        settings.report(objective, gap, factor.method)
        size, whole = (float(np.linalg.norm(design.lengths * it)) for it in (step, weights[:-1]))
        # QR's first step can be all error, in directions that hardly change the fit.
        if size * factor.error <= accepted * whole or (steps > 2 and size > previous / 2):
            return Fit(weights, steps, gap, True, rank)
        previous = size
    return Fit(weights, steps, gap, gap <= (settings.tol or DEFAULT_GAP), rank)
