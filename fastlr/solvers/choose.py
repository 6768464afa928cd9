"""Choose the solvers for an objective, and run them until one meets the goal."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from fastlr.data.matrix import FloatArray
from fastlr.objectives.logistic import LogLoss
from fastlr.objectives.objective import Objective
from fastlr.solvers import costs
from fastlr.solvers.dual import dual_ascent
from fastlr.solvers.goal import Goal, Iterate
from fastlr.solvers.newton import newton_cg, newton_cholesky
from fastlr.solvers.proximal import proximal_newton
from fastlr.solvers.quasi_newton import quasi_newton

NAMES = ("dual", "quasi-newton", "cholesky", "cg", "proximal")
# Outer iterations when the user sets no limit. A fit that needs more has gone wrong.
MOST_ITERATIONS = 1000


@dataclass(frozen=True, eq=False)
class Solution:
    parameters: FloatArray
    gap: float
    converged: bool
    separable: bool
    # For each iteration: solver, seconds, objective and gap.
    history: list[dict[str, Any]]


def plan(objective: Objective, name: str = "auto") -> list[str]:
    """The solvers to try, in order. Each starts where the one before it stalled."""
    loss, penalty = objective.loss, objective.penalty
    if penalty.l1:
        suitable = finishers = ["proximal"]
    else:
        suitable = ["cholesky", "quasi-newton"] * costs.gram_fits(loss) + ["cg"]
        suitable += ["dual"] * (penalty.l2 > 0.0 and isinstance(loss, LogLoss))
        finishers = ["cholesky", "cg"] if costs.gram_fits(loss) else ["cg"]
    if name == "auto":
        name = min(suitable, key=_estimates(objective).__getitem__)
    elif name not in suitable:
        raise ValueError(
            f"solver={name!r} cannot fit this problem; use 'auto' or one of {suitable}"
        )
    return finishers[finishers.index(name) :] if name in finishers else [name, *finishers]


def _estimates(objective: Objective) -> dict[str, float]:
    """The cost of a typical fit by each solver."""
    loss = objective.loss
    gradient, hessian = costs.gradient(loss), costs.hessian(loss)
    sampled = costs.hessian(loss, costs.sampled_share(loss))
    proof = 0.0 if objective.penalty else 2 * (gradient + hessian)
    return {
        "proximal": 0.0,
        "cholesky": 0.0 if costs.is_small(loss) else 7 * (gradient + hessian),
        "quasi-newton": 14 * gradient + 3 * sampled + proof,
        "dual": 12 * (costs.dual_epoch(loss) + 10 * costs.CALL),
        "cg": (100 if objective.penalty else 1000) * gradient,
    }


def minimise(
    objective: Objective,
    start: FloatArray,
    goal: Goal,
    solver: str = "auto",
    max_iter: int | None = None,
    seed: int = 0,
    report: Callable[[dict[str, Any]], None] = lambda record: None,
) -> Solution:
    began, history = time.perf_counter(), []
    last = Iterate(start, np.inf, np.inf)

    def iterates() -> Iterator[tuple[str, Iterate]]:
        for name in plan(objective, solver):
            for iterate in _solver(name, seed)(objective, last.parameters.copy(), goal):
                yield name, iterate

    for name, last in islice(iterates(), MOST_ITERATIONS if max_iter is None else max_iter):
        seconds = time.perf_counter() - began
        history.append(
            {"solver": name, "seconds": seconds, "objective": last.value, "gap": last.gap}
        )
        report(history[-1])
        if last.converged or last.separable:
            break
    else:
        last = _judged(objective, last, goal)
        if history:
            history[-1].update(objective=last.value, gap=last.gap)
    return Solution(last.parameters, last.gap, last.converged, last.separable, history)


def _solver(name: str, seed: int) -> Callable[[Objective, FloatArray, Goal], Iterator[Iterate]]:
    solvers: dict[str, Callable[[Objective, FloatArray, Goal], Iterator[Iterate]]] = {
        "dual": partial(dual_ascent, seed=seed),
        "quasi-newton": quasi_newton,
        "cholesky": newton_cholesky,
        "cg": newton_cg,
        "proximal": partial(proximal_newton, seed=seed),
    }
    return solvers[name]


def _judged(objective: Objective, last: Iterate, goal: Goal) -> Iterate:
    """What can be proved of a point at which the solvers were stopped, or gave up."""
    gap = last.gap if last.prove is None else last.prove()
    point = objective.at(last.parameters.copy())
    gap = min(gap, objective.bound(point))
    return Iterate(point.parameters, point.value, gap, goal.met(objective, point, gap))
