"""Choose the solvers for an objective, and run them until one meets the goal."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from fastlr.data.matrix import FloatArray
from fastlr.data.memory import require_scores_fit
from fastlr.problem import certificate
from fastlr.problem.inverse import centred
from fastlr.problem.objective import Objective
from fastlr.solvers import costs
from fastlr.solvers.direct import solve_directly
from fastlr.solvers.dual import ascent as dual
from fastlr.solvers.goal import Goal, Iterate
from fastlr.solvers.newton import newton_cg, newton_cholesky
from fastlr.solvers.proximal import proximal_newton
from fastlr.solvers.quasi_newton import quasi_newton

# For each iteration: solver, seconds, objective and gap.
History = list[dict[str, Any]]
Report = Callable[[dict[str, Any]], None]

SOLVERS: dict[str, Callable[[Objective, FloatArray, Goal], Iterator[Iterate]]] = {
    "dual": dual.dual_ascent,
    "quasi-newton": quasi_newton,
    "cholesky": newton_cholesky,
    "cg": newton_cg,
    "proximal": proximal_newton,
    "direct": solve_directly,
}
# Outer iterations when the user sets no limit. A fit that needs more has gone wrong.
MOST_ITERATIONS = 1000
# Arrays of rows x outputs that a solver with a line search holds at once.
SCORE_COPIES = 7
# The solvers that factor the whole Hessian; and the others' time at `tol=None`, over that at 1e-4.
EXACT, PRECISE = ("cholesky", "direct"), 1.5


class Solution(NamedTuple):
    last: Iterate
    history: History
    # Whether the limit on iterations ended the fit.
    limited: bool = False


def estimates(objective: Objective, precise: bool = False, every: bool = True) -> dict[str, float]:
    """The cost of a typical fit by each solver that suits the objective.

    Unless `every` is set, a solver that costs too little to matter is given alone.
    """
    loss, penalty = objective.loss, objective.penalty
    if not penalty.smooth:
        return {"proximal": 0.0}
    found = {}
    if loss.family.quadratic:
        if (cost := costs.direct_fit(objective)) < np.inf:
            found["direct"] = cost
    elif costs.gram_fits(loss):
        if not every and (costs.fits_one_kernel(loss) or costs.is_small(loss, precise)):
            return {"cholesky": 0.0}
        found = {name: costs.fit(name, objective) for name in ("cholesky", "quasi-newton")}
        if not certificate.provable(objective) or len(objective.free) == loss.features:
            found["quasi-newton"] += costs.step("cholesky", loss)
    if every or found.get("direct") != 0.0:
        found["cg"] = costs.fit("cg", objective)
        if dual.suits(objective):
            found["dual"] = costs.fit("dual", objective)
    # More digits cost exact Newton steps little, and the others in proportion.
    return {
        it: cost * (PRECISE if precise and it not in EXACT else 1) for it, cost in found.items()
    }


def plan(objective: Objective, goal: Goal, name: str = "auto") -> list[tuple[str, float]]:
    """The solvers to try, with their budgets. Each starts where the one before it stalled."""
    found = estimates(objective, goal.coordinate_step is not None, every=name != "auto")
    ranked = sorted(found, key=found.__getitem__)
    if name != "auto" and name not in found:
        raise ValueError(f"solver={name!r} cannot fit this problem; use 'auto' or one of {ranked}")
    names = [ranked[0] if name == "auto" else name]
    # A factorisation is the surest, so nothing follows it.
    for other in ranked:
        if other not in names and names[-1] not in EXACT:
            names.append(other)
    if names[-1] == "dual":  # It may stall, so it is never the last.
        names.append("cg")
    following = [found[other] for other in names[1:]]
    if name != "auto":
        following[:1] = [costs.PATIENT * cost for cost in following[:1]]
    return list(zip(names, [*following, np.inf], strict=True))


def minimise(
    objective: Objective,
    start: FloatArray,
    goal: Goal,
    solvers: list[tuple[str, float]],
    max_iter: int | None = None,
    report: Report | None = None,
) -> Solution:
    began, history, loss = time.perf_counter(), [], objective.loss
    last, limit = Iterate(start, np.inf, np.inf), MOST_ITERATIONS if max_iter is None else max_iter

    def iterates() -> Iterator[tuple[str, Iterate]]:
        for name, budget in solvers:
            if name not in ("dual", "direct"):
                require_scores_fit(loss.design.shards.local, loss.outputs, SCORE_COPIES)
            first = start if last.parameters is start else last.parameters.copy()
            # Only the dual solver can end above where it began.
            if last.prove and not objective.at(first).value < objective.at(start).value:
                first = start
            if last.prove and loss.family.coupled:  # Its rounding may shift all classes.
                first = centred(first)
            own = goal if budget == np.inf else replace(goal, budget=budget)
            for iterate in SOLVERS[name](objective, first, own):
                yield iterate.method or name, iterate

    for name, last in islice(iterates(), limit):
        seconds = time.perf_counter() - began
        history.append(
            {"solver": name, "seconds": seconds, "objective": last.value, "gap": last.gap}
        )
        if report:
            report(history[-1])
        if last.converged or last.separable:
            return Solution(last, history)
    return Solution(_judged(objective, last, goal), history, len(history) == limit)


def _judged(objective: Objective, last: Iterate, goal: Goal) -> Iterate:
    """What can be proved of a point at which the solvers were stopped, or gave up."""
    if last.method:
        return last._replace(converged=last.gap <= goal.gap)
    gap = last.gap if last.prove is None else last.prove()
    point = objective.at(last.parameters.copy())
    gap = min(gap, certificate.bound(objective, point))
    return Iterate(point.parameters, point.value, gap, goal.met(objective, point, gap))
