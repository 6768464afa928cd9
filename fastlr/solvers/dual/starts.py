"""Where the dual solver starts: cold, from a model, or from its own duals along a path."""

import math

import numpy as np

from fastlr.data.matrix import FloatArray
from fastlr.problem.local import LocalLoss
from fastlr.problem.objective import Objective
from fastlr.solvers.dual.state import LEAST_CURVATURE, TINY, State

# The factors among which the residuals' is chosen when the penalty changes.
SHARES = np.geomspace(1e-6, 1.0, 200)
KEPT = "dual state"


def keep(loss: LocalLoss, state: State, solution: FloatArray) -> None:
    """Leave a solution's duals for the next penalty on a path."""
    loss.shard.cache[KEPT] = state, solution


def starting_state(objective: Objective, loss: LocalLoss, start: FloatArray, seed: int) -> State:
    state: State | None
    state, solution = loss.shard.cache.pop(KEPT, (None, None))
    if state and state.suits(objective) and np.array_equal(solution, start):
        _follow(state, objective, start)
        return state
    state = State(objective, loss, seed)
    if start[:-1].any():
        _resume(state, objective, loss, start)
    else:
        state.begin(objective, start, 0.0, 0.0)
    return state


def _follow(state: State, objective: Objective, start: FloatArray) -> None:
    """Shrink the residuals by the share s that is best for the dual under the new penalty.

    Shrinking adds about -log(s) to each margin, so s solves s new = old - loss log(s), where `old`
    is w' l2 w and `new` is the same for the weights that the residuals would now imply.
    """
    old = 2.0 * state.penalty_value
    new = old * np.asarray(state.ties.l2).max() / np.max(objective.penalty.l2)
    share = SHARES[np.abs(SHARES * new - old + state.loss_value * np.log(SHARES)).argmin()]
    if not objective.loss.family.quadratic:
        state.curvature *= math.sqrt(share)
    implied = state.implied()
    state.table[:] = 0.0
    state.begin(objective, start, share, implied)


def _resume(state: State, objective: Objective, loss: LocalLoss, start: FloatArray) -> None:
    """Take the start's own residuals as duals, shrunk so that they imply weights near it."""
    gradient = loss.move_to(start)[1]
    slopes, wanted = gradient[:-1].copy(), objective.penalty.l2 * start[:-1]
    slopes[objective.free] = 0.0
    share = -float(np.vdot(slopes, wanted)) / max(float(np.vdot(slopes, slopes)), TINY)
    state.duals[:] = loss.terms.scores
    curvature = float(loss.family.curvatures(loss.terms.hessians, loss.weights).sum())
    state.curvature = max(curvature / loss.weight / loss.outputs, LEAST_CURVATURE)
    state.begin(objective, start, min(max(share, 0.0), 1.0), state.passes.pack_gradient(-gradient))
