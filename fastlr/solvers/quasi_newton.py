"""L-BFGS (Nocedal, 1980) on top of a sampled Hessian, for an L2 penalty and few columns.

A Hessian from a sample of the rows costs about as much as a gradient. The last few steps correct
its error and its age, so nearly Newton steps come at nearly a gradient's price.

Stopping: the duality gap. With no penalty there is none, so it stops near the minimum and leaves
the proof to Newton's method.
"""

from collections import deque
from collections.abc import Iterator

import numpy as np

from fastlr.data.matrix import FloatArray
from fastlr.objectives.objective import Objective
from fastlr.solvers import costs, preconditioners
from fastlr.solvers.conjugate import Operator
from fastlr.solvers.goal import Goal, Iterate
from fastlr.solvers.line_search import VALUE_ROUNDING, line_search

# Steps remembered. They are small beside the Gram matrix.
MEMORY = 20
# The Hessian is rebuilt when the objective has fallen by this share since it was built.
STALE = 0.1
# Steps before Newton's method takes over.
PATIENCE = 60

Pairs = deque[tuple[FloatArray, FloatArray, float]]


def quasi_newton(objective: Objective, start: FloatArray, goal: Goal) -> Iterator[Iterate]:
    point, share = objective.at(start), costs.sampled_share(objective.loss)
    # A rebuild should take no longer than the steps since the last one.
    interval = costs.hessian(objective.loss, share) / costs.gradient(objective.loss)
    pairs: Pairs = deque(maxlen=MEMORY)
    solve, built_at, age = preconditioners.full(objective, share), point.value, 0
    for _ in range(PATIENCE):
        stale = point.value < (1.0 - STALE) * built_at or age >= MEMORY
        if stale and age >= interval / 2:
            solve, built_at, age = preconditioners.full(objective, share), point.value, 0
            pairs.clear()
        direction = _two_loops(pairs, solve, -point.gradient)
        step = line_search(objective, point, direction)
        if step is None:
            return
        move, turn = step.length * direction, step.point.gradient - point.gradient
        gain, point, age = point.value - step.point.value, step.point, age + 1
        if (curvature := float(np.vdot(move, turn))) > 0.0:
            pairs.append((move, turn, curvature))
        gap = objective.gap(point, goal.gap)
        yield Iterate(point.parameters, point.value, gap, goal.met(objective, point, gap))
        if gain < point.value * (VALUE_ROUNDING if objective.penalty else goal.gap / 10.0):
            return


def _two_loops(pairs: Pairs, solve: Operator, target: FloatArray) -> FloatArray:
    """Apply `solve`, updated so that it maps each change of gradient to its move."""
    shares = []
    for move, turn, curvature in reversed(pairs):
        shares.append(np.vdot(move, target) / curvature)
        target -= shares[-1] * turn
    direction = solve(target)
    if pairs:
        _, turn, curvature = pairs[-1]
        direction *= curvature / np.vdot(turn, solve(turn))
    for (move, turn, curvature), share in zip(pairs, reversed(shares), strict=True):
        direction += (share - np.vdot(turn, direction) / curvature) * move
    return direction
