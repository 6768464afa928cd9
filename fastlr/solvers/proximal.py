"""Proximal Newton with working sets, for L1 and the elastic net.

Each iteration takes the weights that are not zero and those that most want to leave zero,
minimises a quadratic model over them, and searches the line (Yuan, Ho and Lin, 2012). Softmax
uses the true Hessian between classes.

Frequent columns that depend on each other, as one-hot groups do, leave directions in which only
the penalty changes. Coordinate descent creeps along those too slowly even to notice, so near the
end each of its steps is followed by a Newton step on the most frequent columns.

Stopping: with an L2 part, the duality gap. With pure L1 that bound is far too loose, so the gap is
estimated, once the working set leaves out no weight that wants to move. The estimate is the
model's decrease in the last iteration, plus what further sweeps would gain if they slowed no more
than as 1 / sweeps^1.5.
"""

from collections.abc import Iterator

import numpy as np

from fastlr.data.matrix import FloatArray, IntArray
from fastlr.problem import certificate
from fastlr.problem.objective import GAP_FLOOR, Objective, Point
from fastlr.solvers import costs
from fastlr.solvers.damping import Damping
from fastlr.solvers.goal import Goal, Iterate
from fastlr.solvers.line_search import Stalls, Step, line_search
from fastlr.solvers.newton import MARGIN
from fastlr.solvers.orthant import OrthantQuadratic
from fastlr.solvers.quadratics import ColumnQuadratic, GramQuadratic, Quadratic

# The working set takes on this many new weights, or as many as it has, whichever is more.
NEWCOMERS = 2000
# A model is minimised until rounds x the last gain is below this share of the whole gain.
ROUGHNESS = 0.15
MOST_ROUNDS = 200
# The steps on frequent columns begin when an iteration gains less than the goal; or than this many
# times the goal, while they gain more than the sweeps do.
NEAR = 30.0
# They also begin after this many sweeps on one model, and grow with them.
SLOW = 40
# Newton steps on a Hessian should each gain less than this share of the last. Where they do not,
# many more may follow, so the estimate is multiplied. A lengthened step casts doubt too.
BRISK, DOUBT = 0.2, 10.0
# The estimate of the gap counts only if the damping held back less than this share of it.
HELD_BACK = 0.15


def proximal_newton(objective: Objective, start: FloatArray, goal: Goal) -> Iterator[Iterate]:
    loss, point, stalls = objective.loss, objective.at(start), Stalls()
    rng, sweeps, sampled, creeping = np.random.default_rng(goal.seed), 0, True, False
    target, estimate, damping = goal.gap, np.inf, Damping(objective)
    while not stalls:
        chosen, complete = _working_set(objective, point)
        before, earlier, allowed, doubt = point, estimate, target * point.value, 1.0
        if loss.local and not costs.prefers_gram(loss, chosen):
            quadratic = ColumnQuadratic(objective, point, chosen, damping.at(point, chosen), rng)
            enough = 0.0 if objective.penalty.l2 else allowed
            decrease, last, rounds = _sweep(quadratic, sweeps, enough)
            sweeps += rounds
            step, gain = _take(objective, point, quadratic)
            estimate = decrease + gain + 2.0 * sweeps * last
            if decrease < (NEAR if creeping else 1.0) * allowed or rounds > SLOW:
                support = np.flatnonzero(step.point.parameters[:-1])
                frequent = costs.most_frequent(objective, support, max(4.0, rounds / 4.0))
                step, gain = _gram_step(objective, step.point, frequent, damping, sampled)
                estimate, creeping = estimate + gain, gain > 2.0 * decrease
        elif not loss.local and not costs.gram_travels(loss, chosen):
            step, estimate = _orthant_step(objective, point, chosen, damping, NEAR * allowed)
        else:
            step, estimate = _gram_step(objective, point, chosen, damping, sampled)
            # A sampled Hessian serves until it slows the last steps.
            slow = estimate > BRISK * earlier
            sampled &= not (slow and estimate < 1e-3 * point.value)
            doubt = max(step.length**2, DOUBT if slow else 1.0)
        held = damping.after(point, chosen, step)
        point = step.point
        stalls.note(before, step)
        gap = certificate.gap(objective, point, goal.gap)
        free = held <= HELD_BACK * max(estimate, GAP_FLOOR * point.value)
        if complete and free and not objective.penalty.l2:
            gap = objective.relative(float(doubt * estimate), point.value)
        change = step.change if costs.is_small(loss) else None
        yield Iterate(point.parameters, point.value, gap, goal.met(objective, point, gap, change))
        target = min(target, gap / 10.0) if gap <= goal.gap else target


def _sweep(quadratic: ColumnQuadratic, sweeps: int, allowed: float) -> tuple[float, float, int]:
    """Return the model's decrease, the recent gain of a round, and the rounds taken."""
    decrease, last = quadratic.head_start, 0.0
    for rounds in range(1, MOST_ROUNDS + 1):
        gain = quadratic.improve()
        decrease, last = decrease + gain, max(gain, last / 2.0)
        if rounds * gain <= ROUGHNESS * decrease:
            break
        if rounds > 2 and 8.0 * (sweeps + rounds) * last < allowed:
            break
    return decrease, gain if rounds < 3 else last, rounds


def _gram_step(
    objective: Objective, point: Point, chosen: IntArray, damping: Damping, sampled: bool
) -> tuple[Step, float]:
    """The step, and an estimate of what could be gained on these weights before it."""
    quadratic = GramQuadratic(objective, point, chosen, damping.at(point, chosen), sampled)
    decrease = quadratic.head_start
    for rounds in range(1, MOST_ROUNDS + 1):
        last = quadratic.improve()
        decrease += last
        if last * (1 if quadratic.solved else rounds * rounds) <= ROUGHNESS * decrease:
            break
    step, gain = _take(objective, point, quadratic)
    return step, 2.0 * (decrease + gain)


def _orthant_step(
    objective: Objective, point: Point, chosen: IntArray, damping: Damping, allowed: float
) -> tuple[Step, float]:
    quadratic = OrthantQuadratic(objective, point, chosen, damping.at(point, chosen))
    decrease = quadratic.minimise(allowed)
    step, gain = _take(objective, point, quadratic)
    return step, MARGIN * (decrease + gain)


def _take(
    objective: Objective, point: Point, quadratic: Quadratic | OrthantQuadratic
) -> tuple[Step, float]:
    """Search along the model's minimum. Also return what shifting classes alike adds to it."""
    direction, gain = quadratic.direction(), 0.0
    if objective.loss.outputs > 1:
        features = np.unique(quadratic.chosen // objective.loss.outputs)
        weights = point.parameters[features] + direction[features]
        shifted = weights - objective.penalty.best_shifts(weights)
        gain = objective.penalty.value(weights) - objective.penalty.value(shifted)
        direction[features] = shifted - point.parameters[features]
    return line_search(objective, point, direction), gain


def _working_set(objective: Objective, point: Point) -> tuple[IntArray, bool]:
    """Flat indices of the weights to work on, and whether all that want to move are there."""
    weights, slopes = point.parameters[:-1].reshape(-1), point.gradient[:-1].reshape(-1)
    chosen = weights != 0.0
    room = max(NEWCOMERS, int(np.count_nonzero(chosen)))
    eager = np.flatnonzero((np.abs(slopes) > objective.penalty.l1) & ~chosen)
    complete = len(eager) <= room
    if not complete:
        norms = objective.column_norms[eager // objective.loss.outputs, 0]
        urges = (np.abs(slopes[eager]) - objective.penalty.l1) / norms
        eager = eager[np.argpartition(urges, -room)[-room:]]
    chosen[eager] = True
    return np.flatnonzero(chosen), complete
