"""Newton's method for a smooth objective, with steps by Cholesky or by conjugate gradients.

Stopping: with an L2 penalty, the duality gap. With none: if an exact Newton step s moves no row's
log odds by more than 1, then p + D X s is a valid dual point, which proves that a minimum exists
and that the gap is at most the squared Newton decrement -g's. So a decrement that vanishes while
the steps stay long means separable data. With conjugate gradients the decrement is an estimate.

The truncation of conjugate gradients follows Nash and Sofer (1990).
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from fastlr.data.matrix import FloatArray
from fastlr.objectives.objective import GAP_FLOOR, Objective, Point, relative
from fastlr.solvers import preconditioners
from fastlr.solvers.conjugate import conjugate_gradients
from fastlr.solvers.goal import POLISHED_CHANGE, Goal, Iterate
from fastlr.solvers.line_search import Stalls, Step, line_search

# Steps that move log odds by less than this prove that the minimum is finite (1 would do).
SHORT_CHANGE = 0.5
# Long steps that gain less than this share of the objective are running off to infinity.
RUNAWAY_GAIN = 1e-11
# Conjugate gradients stop when steps x the last gain is below a share of the whole gain: loosely
# while any direction will do, and tightly when the decrement must be trusted.
LOOSE, TIGHT = 0.3, 0.01
MOST_STEPS = 1000
# The safety factor on a decrement from conjugate gradients, which approach it from below.
MARGIN = 10.0


def newton_cholesky(objective: Objective, start: FloatArray, goal: Goal) -> Iterator[Iterate]:
    return _newton(objective, start, goal, exact=True)


def newton_cg(objective: Objective, start: FloatArray, goal: Goal) -> Iterator[Iterate]:
    return _newton(objective, start, goal, exact=False)


def _newton(objective: Objective, start: FloatArray, goal: Goal, exact: bool) -> Iterator[Iterate]:
    point, stalls, runaways = objective.at(start), Stalls(), 0
    while not stalls:
        if exact:
            direction = preconditioners.full(objective)(-point.gradient)
        else:
            direction = _truncated_step(objective, point, goal)
        decrement = -float(np.vdot(point.gradient, direction))
        step = line_search(objective, point, direction) or Step(point, 0.0, 0.0)
        stalls.note(point, step.point)
        point = step.point
        polishing = exact and goal.coordinate_step is not None
        if polishing and step.change > POLISHED_CHANGE and objective.penalty:
            gap = np.inf
        elif objective.penalty:
            gap = objective.gap(point, goal.gap)
        elif step.change < SHORT_CHANGE:
            # A step that failed, or that cannot see a direction, must not pass for a proof.
            decrement = max(decrement * (1.0 if exact else MARGIN), objective.sure_gain(point))
            gap, runaways = relative(decrement, point.value), 0
        else:
            limit = RUNAWAY_GAIN if exact else max(RUNAWAY_GAIN, goal.gap / MARGIN)
            gap, runaways = np.inf, runaways + 1 if decrement < limit * point.value else 0
            if runaways > 1 or _fits_every_row(objective, point):
                yield Iterate(point.parameters, point.value, gap, separable=True)
                return
        met = goal.met(objective, point, gap, step.change if exact else None)
        yield Iterate(point.parameters, point.value, gap, met)


def _fits_every_row(objective: Objective, point: Point) -> bool:
    """A row on the wrong side costs log(2) times its weight."""
    return point.value < objective.loss.lightest * np.log(2.0) * (1.0 - GAP_FLOOR)


def _truncated_step(objective: Objective, point: Point, goal: Goal) -> FloatArray:
    """The Newton direction, solved no better than it is worth."""
    steps = conjugate_gradients(
        objective.hessian_times, -point.gradient, preconditioners.diagonal(objective)
    )
    allowed = goal.gap * point.value
    # A residual this small would pass the duality test; with the coordinate test, aim lower.
    enough = min(allowed * objective.penalty.l2, np.vdot(point.gradient, point.gradient) / 100)
    direction = np.zeros_like(point.gradient)
    for count, partial in enumerate(islice(steps, MOST_STEPS), 1):
        direction, residual, decrease, last = partial
        # The objective cannot fall below zero, so the model has left the region where it holds.
        if decrease > point.value:
            break
        near = decrease < allowed * (1.0 if objective.penalty else MARGIN)
        if count * last <= (TIGHT if near else LOOSE) * decrease:
            break
        if np.vdot(residual, residual) < enough:
            break
    return direction
