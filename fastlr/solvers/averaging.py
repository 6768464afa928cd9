"""A start for tall data on a cluster: each block fits a sample of its rows, and they are averaged.

It takes one round, and saves the several that Newton's method spends far from the minimum.
"""

import numpy as np

from fastlr.data.design import Design
from fastlr.data.matrix import FloatArray
from fastlr.data.shards import Shard
from fastlr.families.family import Family
from fastlr.problem.local import LocalLoss
from fastlr.problem.objective import Objective
from fastlr.problem.penalty import Each, Penalty
from fastlr.solvers.driver import minimise, plan
from fastlr.solvers.goal import Goal

# One row in so many is sampled, so that the fits together cost about one pass. A prime is seldom
# in step with a pattern in the rows.
STRIDE = 23
# Sampled rows that a block needs for each parameter. With fewer its fit is mostly noise.
ROWS_PER_PARAMETER = 20
ROUGH, MOST_ITERATIONS = Goal(1e-3), 12


def averaged_fits(objective: Objective) -> FloatArray:
    """The average, if it beats the samples' null fits. Shards that differ may spoil it."""
    loss, penalty = objective.loss, objective.penalty
    tall = _is_tall(loss.rows, (loss.features + 1) * loss.outputs)
    # The average of sparse fits is not sparse, and would swell the working set.
    if tall and penalty.smooth and not loss.family.quadratic:
        settings = loss.family, penalty.l2 / loss.weight, objective.intercept
        weight, summed, null = loss.design.shards.total(_weighted_fit, *settings)
        mean = np.asarray(summed) / (weight or 1.0)
        if weight and objective.at(mean).value / loss.weight < null / weight:
            return mean
    return objective.origin()


def _is_tall(rows: int, parameters: int) -> bool:
    return rows >= STRIDE * ROWS_PER_PARAMETER * parameters


def _weighted_fit(
    shard: Shard, family: Family, l2: Each, intercept: bool
) -> tuple[float, FloatArray | float, float]:
    """The sample's weight, its fit times that, and its null value. `l2` is for a unit of weight."""
    rows, width = shard.shape
    if not _is_tall(rows, (width + 1) * family.outputs):
        return 0.0, 0.0, 0.0
    loss = LocalLoss(Design(shard.take_rows(np.arange(0, rows, STRIDE)), intercept, width), family)
    with np.errstate(all="ignore"):
        if not (np.abs(loss.null_scores) < np.log(rows)).all():  # The sample lacks a class.
            return 0.0, 0.0, 0.0
    objective = Objective(loss, Penalty(0.0, l2 * loss.weight))
    solvers = plan(objective, ROUGH)
    fit = minimise(objective, objective.origin(), ROUGH, solvers, MOST_ITERATIONS).last
    if not fit.converged:
        return 0.0, 0.0, 0.0
    return loss.weight, loss.weight * fit.parameters, objective.null_value
