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
# About how long the dual solver runs when it cannot finish.
STALLING_EPOCHS = 30


@dataclass(frozen=True, eq=False)
class Solution:
    parameters: FloatArray
    gap: float
    converged: bool
    separable: bool
    # For each iteration: solver, seconds, objective and gap.
    history: list[dict[str, Any]]


def plan(objective: Objective, name: str = "auto", precise: bool = False) -> list[str]:
    """The solvers to try, in order. Each starts where the one before it stalled."""
    estimates = _estimates(objective, precise)
    if name == "auto":
        name = min(estimates, key=estimates.__getitem__)
    elif name not in estimates:
        raise ValueError(
            f"solver={name!r} cannot fit this problem; use 'auto' or one of {list(estimates)}"
        )
    names = [name]
    if name == "dual":
        del estimates[name]
        names.append(min(estimates, key=estimates.__getitem__))
    if names[-1] != "proximal":
        names += [last for last in ("cholesky", "cg") if last in estimates]
    return list(dict.fromkeys(names))


def _estimates(objective: Objective, precise: bool) -> dict[str, float]:
    """The cost of a typical fit by each solver that suits the objective."""
    loss, penalty = objective.loss, objective.penalty
    if penalty.l1:
        return {"proximal": 0.0}
    estimates = {"cg": costs.cg_fit(objective) * (1 if penalty else 10)}
    if costs.gram_fits(loss):
        step = costs.gradient(loss) + costs.hessian(loss)
        estimates["cholesky"] = 0.0 if costs.is_small(loss, precise) else 5 * step
        estimates["quasi-newton"] = costs.quasi_newton_fit(loss)[0] + (0 if penalty else 2 * step)
    if penalty and isinstance(loss, LogLoss):
        # If it stalls, it still halves the work of the solver that takes over.
        stalling = STALLING_EPOCHS * costs.dual_epoch(loss) + min(estimates.values()) / 2
        estimates["dual"] = min(costs.dual_fit(objective), stalling)
    return estimates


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
        for name in plan(objective, solver, goal.coordinate_step is not None):
            first = last.parameters.copy()
            # Only the dual solver can end above where it began.
            if last.prove and not objective.at(first).value < objective.at(start).value:
                first = start.copy()
            for iterate in _solver(name, seed)(objective, first, goal):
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
