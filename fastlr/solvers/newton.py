"""Newton's method for a smooth objective, with steps by Cholesky or by conjugate gradients.

Stopping: an exact step s whose change in the scores, c, is within the family's radius proves that
a minimum exists, and that the gap is at most the squared Newton decrement -g's (certificate.py).
After the whole step it is at most c^2 times that. Inexact steps use the duality gap. With many
unpenalised columns they have none, and the decrement, with a margin, is an estimate.

A decrement that vanishes while the steps stay long means that some rows' loss is running off to
zero. That is separation, unless the other rows still have a slope, which one huge cell can hide.

The truncation of conjugate gradients follows Nash and Sofer (1990).
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from fastlr.data.matrix import FloatArray
from fastlr.problem import certificate
from fastlr.problem.objective import Objective, Point
from fastlr.solvers import costs
from fastlr.solvers.conjugate import conjugate_gradients
from fastlr.solvers.exact_steps import exact_steps
from fastlr.solvers.goal import POLISHED_CHANGE, Goal, Iterate
from fastlr.solvers.line_search import Stalls, line_search
from fastlr.solvers.preconditioners import diagonal

# The relative error allowed for in an exact step.
STEP_ERROR = 1e-4
# Long steps that gain less than this share of the objective are running off to infinity.
RUNAWAY_GAIN = 1e-11
# The rows that are running off have terms under this many times that gain. The others hide a gain
# if it is larger than that; after inexact steps, by this many times the root of the rows.
SATURATED, HIDDEN = 10.0, 30.0
# The others' share of a column's squares that shows a huge cell, and the steps that it then gets.
HUGE_CELL, PATIENCE = 1e-12, 10
# An objective that has fallen to this share of the null fit's may be on its way to zero.
VANISHED = 1e-6
# Conjugate gradients stop when steps x the last gain is below a share of the whole gain: loosely
# while any direction will do, and tightly when the decrement must be trusted.
LOOSE, TIGHT = 0.3, 0.01
MOST_STEPS = 1000
# A product with the Hessian reads X once, and so costs this share of a gradient.
CG_SHARE = 0.7
# The safety factor on a decrement from conjugate gradients, which approach it from below.
MARGIN = 10.0
# Steps spent on the shortest least-squares solution before any solution will do.
SHORTEST_STEPS = 3000


def newton_cholesky(objective: Objective, start: FloatArray, goal: Goal) -> Iterator[Iterate]:
    runaway, radius = Runaway(objective, RUNAWAY_GAIN), objective.loss.family.radius
    for parameters, value, decrement, change, length, doubt in exact_steps(objective, start):
        if change > certificate.SHORT * radius:
            yield Iterate(
                parameters, value, np.inf, False, runaway.after(parameters, value, decrement)
            )
        else:
            shrinking = (change / radius + STEP_ERROR) ** 2 if length == 1.0 else 1.0
            gap, runaway.count = objective.relative(shrinking * decrement + doubt * value, value), 0
            polished = goal.coordinate_step is None or change <= POLISHED_CHANGE
            yield Iterate(parameters, value, gap, polished and gap <= goal.gap)


def newton_cg(objective: Objective, start: FloatArray, goal: Goal) -> Iterator[Iterate]:
    point, stalls, loss = objective.at(start), Stalls(), objective.loss
    runaway = Runaway(objective, RUNAWAY_GAIN)
    if not certificate.provable(objective):  # Rough steps on many free columns gain slowly.
        runaway = Runaway(objective, max(RUNAWAY_GAIN, goal.gap / MARGIN), HIDDEN * loss.rows**0.5)
    affordable, steps, earlier = goal.budget / (CG_SHARE * costs.step("cg", loss)), 0, np.inf
    shortest = loss.family.quadratic and not objective.penalty
    while not stalls and steps < affordable:
        shortest &= steps < SHORTEST_STEPS
        most = min(SHORTEST_STEPS if loss.family.quadratic else MOST_STEPS, affordable - steps + 1)
        direction, count = _truncated_step(objective, point, goal, int(most), shortest)
        decrement, steps = -float(np.vdot(point.gradient, direction)), steps + count + 2
        step = line_search(objective, point, direction)
        stalls.note(point, step)
        point, gap = step.point, certificate.gap(objective, step.point, goal.gap)
        short = step.change <= certificate.SHORT * loss.family.radius
        if not certificate.provable(objective):
            # One small decrement may be a plateau, so the last two count.
            excess = MARGIN * abs(decrement) + earlier / MARGIN + _sure_gain(objective, point)
            gap, earlier = objective.relative(excess if short else np.inf, point.value), decrement
            if gap <= goal.gap and shortest and point.value > objective.floor:
                # Unscaled steps are the easiest to fool, so scaled ones must find nothing more.
                check = _truncated_step(objective, point, goal, MOST_STEPS, False)[0]
                excess += MARGIN * abs(float(np.vdot(point.gradient, check)))
                gap = objective.relative(excess, point.value)
                shortest = gap <= 2.0 * goal.gap
            if gap <= goal.gap and goal.budget < np.inf and point.value > objective.floor:
                yield Iterate(point.parameters, point.value, np.inf)
                return  # The next solver can give a proof.
        runaway.count *= not short
        separable = not short and runaway.after(point.parameters, point.value, decrement)
        yield Iterate(
            point.parameters, point.value, gap, goal.met(objective, point, gap), separable
        )


def _sure_gain(objective: Objective, point: Point) -> float:
    """What the best step on one weight gains at least, if no row's curvature exceeds its weight."""
    squares = objective.loss.design.squares + objective.column_l2
    slopes = point.gradient / np.sqrt(np.append(squares, objective.loss.weight) + 1e-300)[:, None]
    return float(np.abs(slopes).max() ** 2 / 2.0)


class Runaway:
    """Watches the long steps for a sign that no finite minimum exists."""

    def __init__(self, objective: Objective, least_gain: float, hidden: float = 1.0) -> None:
        self.objective, self.least_gain, self.hidden, self.count = objective, least_gain, hidden, 0

    def after(self, parameters: FloatArray, value: float, decrement: float) -> bool:
        objective, loss = self.objective, self.objective.loss
        if not objective.unpenalised:
            return False
        # A row on the wrong side costs log(2) times its weight.
        if value < loss.lightest * np.log(2.0) and value < VANISHED * objective.null_value:
            return True
        self.count = self.count + 1 if decrement < self.least_gain * value else 0
        if self.count < 2:
            return False
        least = SATURATED * self.least_gain * value
        gradient, diagonal = loss.unsaturated(least)
        gradient += objective.penalty.l2 * parameters[:-1]
        gradient = objective.penalty.subgradient(parameters[:-1], gradient)
        gains = gradient**2 / np.maximum(diagonal + objective.penalty.l2, 1e-300)
        # Where the rows that are running off hold nearly all of a column, the rest may stop them.
        dwarfed = (diagonal > 0.0) & (diagonal < HUGE_CELL * loss.design.squares[:, None])
        return bool(
            gains.max() < self.hidden * least and (self.count > PATIENCE or not dwarfed.any())
        )


def _truncated_step(
    objective: Objective, point: Point, goal: Goal, most: int, shortest: bool
) -> tuple[FloatArray, int]:
    """The Newton direction, solved no better than it is worth, and the steps that it took."""
    quadratic, provable = objective.loss.family.quadratic, certificate.provable(objective)
    solve = diagonal(objective, shortest)
    steps = conjugate_gradients(objective.hessian_times, -point.gradient, solve)
    steepness, least_l2 = np.vdot(point.gradient, point.gradient), objective.column_l2.min()
    direction, count = np.zeros_like(point.gradient), 0
    for count, partial in enumerate(islice(steps, most), 1):
        direction, residual, decrease, last = partial
        # The objective cannot fall below zero, so the model has left the region where it holds.
        if decrease > point.value:
            break
        value = max(point.value - decrease if quadratic else point.value, objective.floor)
        allowed = goal.gap * value
        # A residual this small would pass the duality test; with the coordinate test, aim lower.
        if np.vdot(residual, residual) < min(allowed * least_l2, steepness / 100):
            break
        near = decrease < allowed * (1.0 if provable else MARGIN)
        # A quadratic is its own model, so starting again would only forget what has been learnt.
        whole = min(decrease, allowed) if quadratic else decrease
        if count * last <= (TIGHT if near or quadratic else LOOSE) * whole:
            break
    return direction, count
