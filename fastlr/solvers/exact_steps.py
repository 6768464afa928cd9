"""Newton steps on the whole Hessian, each followed by a search along its line."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastlr.data.matrix import FloatArray
from fastlr.kernels.newton import Table, newton_step
from fastlr.problem.inverse import HessianInverse
from fastlr.problem.local import LocalLoss
from fastlr.problem.objective import Objective
from fastlr.solvers import costs
from fastlr.solvers.line_search import FAR, Stalls, line_search

# Long steps that gain less than this share of the objective need the general code's care.
DOUBTFUL_GAIN = 1e-8
# Or steps that are still going on after this many.
MOST_PLAIN_STEPS = 30


class ExactStep(NamedTuple):
    parameters: FloatArray
    value: float
    # The squared Newton decrement, and the most that the whole direction moves a score.
    decrement: float
    change: float
    length: float
    # The share of the objective that the decrement may miss, by rounding or for want of curvature.
    doubt: float = 0.0


def exact_steps(objective: Objective, start: FloatArray) -> Iterator[ExactStep]:
    """They end when rounding stops them. Only the last one's parameters are kept."""
    if objective.loss.local is not None and costs.fits_one_kernel(objective.loss):
        yield from _plain_steps(objective, objective.loss.local, start := start.copy())
    point, stalls = objective.at(start), Stalls()
    while not stalls:
        inverse = HessianInverse(objective)
        direction = inverse(-point.gradient)
        decrement = abs(float(np.vdot(point.gradient, direction)))
        doubt = inverse.rounding if inverse.reaches(point.gradient) else np.inf
        step = line_search(objective, point, direction)
        stalls.note(point, step)
        point = step.point
        yield ExactStep(point.parameters, point.value, decrement, step.change, step.length, doubt)


def tabled(objective: Objective, local: LocalLoss) -> tuple[Table, FloatArray]:
    """The rows as the kernels of whole iterations take them, and their first `state`."""
    (side, outputs), shard, rows = objective.shape, local.shard, local.rows
    columns, l2 = np.ones((side + 3, rows)), np.zeros(side)
    columns[: side - 1], l2[:-1] = shard.X.cells(slice(None)).T, objective.least_l2
    sizes = rows, side, side - (not objective.intercept), outputs
    table = Table(columns, *sizes, *local.family.kernel_targets(shard), shard.weights, l2)
    state = np.zeros(7 * rows * outputs + 4)
    if shard.offsets is not None:
        state[: rows * outputs] = shard.offsets.reshape(-1)
    return table, state


def _plain_steps(
    objective: Objective, local: LocalLoss, parameters: FloatArray
) -> Iterator[ExactStep]:
    """Steps in place, one call of a kernel each, for as long as nothing is unusual."""
    table, state = tabled(objective, local)
    work = np.empty(parameters.size * (parameters.size + 5))
    run, loss = local.backend(newton_step), -1.0
    for _ in range(MOST_PLAIN_STEPS):
        loss, value, decrement, change, length = run(table, parameters, loss, state, work)
        if not length or (change > 0.1 and (decrement < DOUBTFUL_GAIN * value or change > FAR)):
            return
        yield ExactStep(parameters, value, decrement, change, length)
        if decrement < 1e-20 * value:
            return
