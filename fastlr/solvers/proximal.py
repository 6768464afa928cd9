"""Proximal Newton with working sets, for L1 and the elastic net.

Each iteration takes the weights that are not zero and those that most want to leave zero,
minimises a quadratic model over them, and searches the line (Yuan, Ho and Lin, 2012). Softmax
uses the true Hessian between classes.

Stopping: with an L2 part, the duality gap. With pure L1 that bound is far too loose, so the gap is
estimated: a margin times the model's decrease, when the working set left out no weight that wants
to move and the model was minimised closely.
"""

from collections.abc import Iterator

import numpy as np

from fastlr.data.matrix import FloatArray, IntArray
from fastlr.objectives.logistic import LogLoss
from fastlr.objectives.objective import Objective, Point, relative
from fastlr.solvers import costs
from fastlr.solvers.goal import Goal, Iterate
from fastlr.solvers.line_search import Stalls, Step, line_search
from fastlr.solvers.quadratics import ColumnQuadratic, GramQuadratic

P = {"least": 300, "growth": 1.0, "loose": 0.3, "tight": 0.1, "v": 0, "margin": 3.0}
MOST_ROUNDS = 500


def proximal_newton(
    objective: Objective, start: FloatArray, goal: Goal, seed: int
) -> Iterator[Iterate]:
    loss, point, stalls = objective.loss, objective.at(start), Stalls()
    rng = np.random.default_rng(seed)
    while not stalls:
        chosen, complete = _working_set(objective, point)
        quadratic: GramQuadratic | ColumnQuadratic
        if isinstance(loss, LogLoss) and not costs.prefers_gram(loss, chosen):
            quadratic = ColumnQuadratic(objective, point, chosen, loss.transposed, rng)
        else:
            costs.require_gram_fits(loss, chosen)
            quadratic = GramQuadratic(objective, point, chosen, loss.backend)
        decrease, near = quadratic.head_start, goal.gap * point.value
        for rounds in range(1, MOST_ROUNDS + 1):
            last = quadratic.improve()
            decrease += last
            if rounds * last <= (P["tight"] if decrease < near else P["loose"]) * decrease:
                break
        step = line_search(objective, point, quadratic.direction()) or Step(point, 0.0, 0.0)
        stalls.note(point, step.point)
        point = step.point
        if P["v"]:
            print(
                type(quadratic).__name__,
                len(chosen),
                np.count_nonzero(point.parameters),
                "rounds",
                rounds,
                "dec %.1e" % (decrease / point.value),
                step.length,
                f"change {step.change:.1f}",
            )
        gap = objective.gap(point, goal.gap)
        if not objective.penalty.l2 and complete and rounds < MOST_ROUNDS:
            gap = relative(P["margin"] * decrease, point.value)
        yield Iterate(point.parameters, point.value, gap, goal.met(objective, point, gap))


def _working_set(objective: Objective, point: Point) -> tuple[IntArray, bool]:
    """Flat indices of the weights to work on, and whether all that want to move are there."""
    weights, slopes = point.parameters[:-1].reshape(-1), point.gradient[:-1].reshape(-1)
    chosen = weights != 0.0
    room = int(max(P["least"], P["growth"] * np.count_nonzero(chosen)))
    eager = np.flatnonzero((np.abs(slopes) > objective.penalty.l1) & ~chosen)
    complete = len(eager) <= room
    if not complete:
        norms = objective.column_norms[eager // objective.loss.outputs, 0]
        urges = (np.abs(slopes[eager]) - objective.penalty.l1) / norms
        eager = eager[np.argpartition(urges, -room)[-room:]]
    chosen[eager] = True
    return np.flatnonzero(chosen), complete
