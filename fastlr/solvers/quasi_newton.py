"""L-BFGS (Nocedal, 1980) on top of a sampled Hessian, for an L2 penalty and few columns.

A Hessian from a sample of the rows costs about as much as a gradient. The last few steps correct
its error and its age, so nearly Newton steps come at nearly a gradient's price.

Stopping: the duality gap. With many free columns that is a Newton step, so it stops near the
minimum and leaves the proof to Newton's method, unless a sample of the rows can give it.
"""

from collections import deque
from collections.abc import Iterator

import numpy as np

from fastlr.data.matrix import FloatArray
from fastlr.kernels.newton import VALUE_ROUNDING
from fastlr.problem import certificate
from fastlr.problem.inverse import HessianInverse, Operator
from fastlr.problem.objective import Objective
from fastlr.solvers import costs
from fastlr.solvers.goal import Goal, Iterate
from fastlr.solvers.line_search import line_search

# Steps remembered. They are small beside the Gram matrix.
MEMORY = 20
# The Hessian is rebuilt when the objective has fallen by this share since it was built.
STALE = 0.1
# Or when a step gains more than this share of the one before, and then on a larger sample.
SLOW, GROWTH = 0.2, 4.0
# Steps before Newton's method takes over.
PATIENCE = 60
# A proof from some of the rows is tried when one in so many should do.
LEAST_STRIDE = 4

Pairs = deque[tuple[FloatArray, FloatArray, float]]


def quasi_newton(objective: Objective, start: FloatArray, goal: Goal) -> Iterator[Iterate]:
    loss, point = objective.loss, objective.at(start)
    share = costs.quasi_newton_fit(loss)[1]
    pairs: Pairs = deque(maxlen=MEMORY)
    solve, built_at, age = HessianInverse(objective, None, share, rough=True), point.value, 0
    gain = earlier = np.inf
    penalised = certificate.provable(objective) and 2 * len(objective.free) < loss.features
    sparsest = 1.0 / costs.sampled_share(loss)
    for _ in range(PATIENCE):
        # A rebuild should not take much longer than the steps since the last one.
        steps = age * costs.gradient(loss)
        slow = age > 2 and gain > SLOW * earlier
        larger = min(1.0, GROWTH * share) if slow else share
        if (slow and steps >= costs.rough_hessian(loss, larger)) or (
            point.value < (1.0 - STALE) * built_at and 2 * steps >= costs.rough_hessian(loss, share)
        ):
            share, built_at, age = larger, point.value, 0
            solve = HessianInverse(objective, None, share, rough=True)
            pairs.clear()
        direction = _two_loops(pairs, solve, -point.gradient)
        step = line_search(objective, point, direction)
        if not step.length:
            return
        move, turn = step.length * direction, step.point.gradient - point.gradient
        earlier, gain = gain, point.value - step.point.value
        point, age = step.point, age + 1
        if (curvature := float(np.vdot(move, turn))) > 0.0:
            pairs.append((move, turn, curvature))
        gap = certificate.gap(objective, point, goal.gap) if penalised else np.inf
        # In memory, the duality gap of a penalised fit comes as soon.
        wanted = gap > goal.gap and not (penalised and loss.local) and goal.coordinate_step is None
        if wanted and solve.regular:
            decrement = float(np.vdot(point.gradient, solve(point.gradient)))
            stride = min(goal.gap * point.value / (2.0 * decrement + 1e-300), sparsest)
            if stride >= LEAST_STRIDE:
                gap = certificate.sampled_bound(objective, point, int(stride))
        yield Iterate(point.parameters, point.value, gap, goal.met(objective, point, gap))
        if gain < point.value * (VALUE_ROUNDING if penalised else goal.gap / 10.0):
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
