"""A start for tall data on a cluster: each block fits a sample of its rows, and they are averaged.

It takes one round, and saves the several that Newton's method spends far from the minimum.
"""

import numpy as np

from fastlr.data.blocks import Blocks
from fastlr.data.matrix import FloatArray
from fastlr.objectives.blocks import Block
from fastlr.objectives.logistic import log_loss
from fastlr.objectives.objective import Objective
from fastlr.objectives.penalty import Penalty
from fastlr.solvers.choose import minimise
from fastlr.solvers.goal import Goal

# One row in so many is sampled, so that the fits together cost about one pass. A prime is seldom
# in step with a pattern in the rows.
STRIDE = 23
# Sampled rows that a block needs for each parameter. With fewer its fit is mostly noise.
ROWS_PER_PARAMETER = 20
ROUGH, MOST_ITERATIONS = Goal(1e-3), 12


def averaged_fits(blocks: Blocks, objective: Objective) -> FloatArray:
    """The average, if it is better than `objective.origin()`. Blocks that differ may spoil it."""
    origin, totals = objective.origin(), objective.loss.class_weights()
    # The average of sparse fits is not sparse, and would swell the working set.
    if objective.penalty.l1 or not _is_tall(objective.loss.rows, origin.size):
        return origin
    l2 = objective.penalty.l2 / totals.sum()
    weight, summed = blocks.total(_weighted_fit, l2, objective.intercept)
    if weight and objective.beats_origin(summed / weight):
        return np.asarray(summed / weight)
    return origin


def _is_tall(rows: int, parameters: int) -> bool:
    return rows >= STRIDE * ROWS_PER_PARAMETER * parameters


def _weighted_fit(block: Block, l2: float, intercept: bool) -> tuple[float, FloatArray | float]:
    """The sample's weight, and its fit times that. `l2` is for a unit of weight."""
    whole = block.loss
    if not _is_tall(whole.rows, (whole.features + 1) * whole.outputs):
        return 0.0, 0.0
    rows = np.arange(0, whole.rows, STRIDE)
    loss = log_loss(whole.X.take_rows(rows), whole.labels[rows], whole.weights[rows], whole.classes)
    if not loss.class_weights().all():
        return 0.0, 0.0
    weight = loss.class_weights().sum()
    objective = Objective(loss, Penalty(0.0, float(l2 * weight)), intercept)
    fit = minimise(objective, objective.origin(), ROUGH, max_iter=MOST_ITERATIONS)
    return (weight, weight * fit.parameters) if fit.converged else (0.0, 0.0)
