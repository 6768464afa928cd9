"""Damped dual coordinate ascent, for an L2 penalty on rows in memory.

Problem: the minimum over w of sum_i weight_i loss(x_i w, y_i) + sum_j l2_j w_j^2 / 2.

Method: each row has a dual variable, its predicted mean a, and the weights follow from them:
l2 w = -X' weight (a - y). A visit to a row solves for its a (Shalev-Shwartz and Zhang, 2013). That
is quick unless frequent or large columns make the rows stiff, and it cannot leave a weight
unpenalised. So each weight is also tied to a centre, by damping * squares_j (w_j - centre_j)^2 / 2.
After each epoch the centres move to the weights, as in the proximal point method, and the damping
shrinks as far as the progress allows. At the solution the term is zero.

Stopping: the duality gap of the undamped problem. It is proved when running estimates of its two
parts, the rows' and the centres' lag, say that it will pass.
"""

import math
from collections.abc import Iterator

import numpy as np

from fastlr.data.matrix import FloatArray
from fastlr.problem import certificate
from fastlr.problem.objective import MOST_FREE, Objective
from fastlr.solvers import costs
from fastlr.solvers.dual.proof import altered, prove
from fastlr.solvers.dual.starts import keep, starting_state
from fastlr.solvers.dual.state import TINY, family_code
from fastlr.solvers.goal import Goal, Iterate

# The rows' gap is measured during an epoch. At its end it is taken to be smaller by this many times
# the last epoch's ratio, but at least this share of what was measured.
RATIO_MARGIN, LEAST_SHARE = 1.3, 0.3
# After a proof fails, the estimate must fall by the factor that was missing, up to this.
LARGEST_SHORTFALL = 100.0
# The lag that is aimed for at the end, as a share of the rows' gap.
LAG_SHARE = 0.3
# An epoch multiplies the damping's strength by DECAY * (lag / its aim)^-RESPONSE, within limits.
DECAY, RESPONSE, FASTEST_DECAY, FASTEST_GROWTH = 0.6, 0.3, 0.3, 1.5
# The solver gives up when this many epochs have not cut the gap to a third.
PATIENCE = 20
# Or at once, when the objective is this many times that of the first epoch.
DIVERGED = 1e6
# Up to so many columns at a time are outsized, if they have this share of all squares over l2.
MOST_OUTSIZED, OUTSIZED = 16, 0.9


def suits(objective: Objective) -> bool:
    loss, penalty = objective.loss, objective.penalty
    if (
        loss.local is None
        or family_code(loss.family) is None
        or not penalty.has_l2
        or not loss.entries
    ):
        return False
    return np.shape(penalty.l2)[1:] in ((), (1,)) and certificate.provable(objective)


def dual_ascent(objective: Objective, start: FloatArray, goal: Goal) -> Iterator[Iterate]:
    objective, loss = _with_outsized_columns_free(objective), objective.loss.local
    assert loss is not None
    state = starting_state(objective, loss, start, goal.seed)
    estimates: list[float] = []
    trigger, earlier, limit = goal.gap, np.inf, np.inf
    while not _stalled(estimates, goal.gap, goal.budget / costs.dual_epoch(loss)):
        value, rows_gap, lag = state.epoch()
        if not value + lag < limit:
            return
        scale = max(value, objective.floor, TINY)
        limit = min(limit, DIVERGED * (scale + lag))
        rows_gap, lag = rows_gap / scale + TINY, lag / scale
        estimate = rows_gap * min(max(RATIO_MARGIN * rows_gap / earlier, LEAST_SHARE), 1.0) + lag
        estimates.append(estimate)
        if estimate > trigger:
            yield Iterate(
                state.parameters,
                value,
                estimate,
                prove=lambda: prove(objective, state, goal)[0].gap,
            )
        else:
            iterate, shortfall = prove(objective, state, goal)
            if iterate.converged:
                keep(loss, state, iterate.parameters)
            yield iterate
            trigger = estimate / min(shortfall, LARGEST_SHORTFALL)
        # The lag shrinks quickly when asked, so it may run ahead of the rows until near the end.
        aim, earlier = LAG_SHARE * rows_gap * math.sqrt(max(rows_gap / goal.gap, 1.0)), rows_gap
        factor = max(DECAY * (lag / aim + TINY) ** -RESPONSE, FASTEST_DECAY)
        state.recentre(min(factor, FASTEST_GROWTH))


@np.errstate(over="ignore")  # Where there is no penalty, and the column is free already.
def _with_outsized_columns_free(objective: Objective) -> Objective:
    """A few columns that outweigh all others, as a year does beside words, join the free block.

    Otherwise their lag alone would force the damping of every column down.
    """
    l2, free = objective.penalty.l2, objective.free
    ratios = objective.loss.design.squares / (np.reshape(l2, -1) + TINY if np.ndim(l2) else 1.0)
    most = min(MOST_FREE // objective.loss.outputs, len(ratios) // MOST_OUTSIZED)
    while True:
        ratios[free] = 0.0
        total = ratios.sum()
        large = np.flatnonzero(ratios > total / MOST_OUTSIZED)
        wider = np.union1d(free, large) if len(large) else free
        if not ratios[large].sum() > OUTSIZED * total or len(wider) > most:
            return objective if free is objective.free else altered(objective, free=free)
        free = wider


def _stalled(estimates: list[float], goal: float, affordable: float) -> bool:
    """Whether progress has ended, or both the epochs so far and those to come cost too much."""
    if len(estimates) <= PATIENCE // 2:
        return False
    best = np.minimum.accumulate(estimates)
    if len(best) > PATIENCE and not best[-1] < best[-1 - PATIENCE] / 3:
        return True
    rate = math.log(best[-1 - PATIENCE // 2] / best[-1]) / (PATIENCE // 2)
    return len(best) > affordable and math.log(best[-1] / goal) > rate * affordable
