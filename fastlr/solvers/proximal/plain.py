"""The iterations of a small fit, each of them one call of a kernel."""

from collections.abc import Iterator

import numpy as np

from fastlr.data.matrix import FloatArray
from fastlr.kernels.coordinate import Penalties
from fastlr.kernels.coordinate_newton import proximal_step
from fastlr.problem.local import LocalLoss
from fastlr.problem.objective import Objective
from fastlr.solvers.exact_steps import MOST_PLAIN_STEPS, tabled
from fastlr.solvers.goal import POLISHED_CHANGE, Goal, Iterate
from fastlr.solvers.line_search import FAR, VALUE_ROUNDING
from fastlr.solvers.proximal.model import EXACT
from fastlr.solvers.proximal.records import Coordinates

# A step this short that proves nothing needs the general code's care.
DOUBTFUL_CHANGE = 1e-3
# So does a column whose norm is this many times its penalty, beside which its rounding counts.
LARGE = 1e8


def plain_steps(
    objective: Objective, local: LocalLoss, parameters: FloatArray, goal: Goal
) -> Iterator[Iterate]:
    """Steps in place, for as long as nothing is unusual."""
    penalty = objective.penalty
    strengths = np.maximum(penalty.l1, penalty.l2)
    if np.any((objective.column_norms > LARGE * strengths) & (strengths > 0.0)):
        return
    table, state = tabled(objective, local)
    each = np.zeros((4, table.side, 1))
    each[0, :-1], each[1, :-1] = penalty.l1, penalty.l2
    each[2, :-1], each[3, :-1], each[2:, -1, 0] = penalty.lower, penalty.upper, (-np.inf, np.inf)
    chosen = np.arange(table.free * table.outputs).reshape(-1, table.outputs).T.reshape(-1).copy()
    columns = chosen // table.outputs
    weights, slopes, tolerances = np.empty((3, len(columns)))
    l1, l2, lower, upper = each.take(columns, 1)
    model = chosen, columns, Penalties(each[0], each[1], each[2], each[3], 1)
    c = Coordinates(weights, slopes, l1, l2, lower, upper, tolerances)
    room = state, np.empty(parameters.size * (2 * parameters.size + 11)), np.empty_like(columns)
    run, loss, rest = local.backend(proximal_step), -1.0, penalty.value(parameters[:-1])
    for _ in range(MOST_PLAIN_STEPS):
        loss, rise, change, gap = run(table, parameters, loss, *model, c, EXACT, *room)
        if loss < 0.0 or change > FAR:
            return
        value = loss + (rest := rest + rise)
        gap = objective.relative(gap + VALUE_ROUNDING * value, value)
        polished = change <= POLISHED_CHANGE
        yield Iterate(
            parameters, value, gap, gap <= goal.gap and (polished or not goal.coordinate_step)
        )
        if polished or (change <= DOUBTFUL_CHANGE and gap > goal.gap):
            return
