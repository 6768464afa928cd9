"""Warm-started fits along grids of penalties, on folds of data that is prepared once.

Each fit starts from the last, whose gradient also screens the columns under L1.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fastlr.backends.threads import serial_blas
from fastlr.data.matrix import FloatArray, IntArray
from fastlr.fit import Fit, Options, Problem
from fastlr.model import Model
from fastlr.path import gram
from fastlr.path.models import Packed
from fastlr.path.schedule import run_chains
from fastlr.problem.regularisation import Regularisation
from fastlr.progress import progress
from fastlr.solvers.driver import Report

# A fit makes at least this many passes over X, which is what a thread for a fold must repay.
LEAST_PASSES = 2
# A line is followed only while l1 keeps this share of its size over two steps.
FINE = 0.5


@dataclass(eq=False)
class Path:
    """One fold's fits along one grid. `like` has all of a Model but its parameters."""

    like: Model = field(init=False)
    models: list[Packed] = field(default_factory=list)
    iterations: list[int] = field(default_factory=list)
    warning: str | None = None


def fit_paths(
    problem: Problem,
    folds: Sequence[IntArray | None],
    grids: Sequence[list[Regularisation]],
    options: Options,
) -> list[list[Path]]:
    """For each fold's training rows, or for all, the fits along each grid from its strongest.

    Paths run side by side, which keeps the threads busier than sharing each fit would.
    """
    paths = [[Path() for _ in grids] for _ in folds]
    places = list(np.ndindex(len(folds), len(grids)))
    assert problem.design.shards.local is not None
    X, suited = problem.design.shards.local.X, [gram.suits(problem, it, options) for it in grids]
    threads = min(X.threads_for(LEAST_PASSES), len(places))

    def chain(fold: int, grid: int, check: Report) -> Iterator[None]:
        path, penalties = paths[fold][grid], grids[grid]
        own = _fold(problem, folds[fold], X.threads // threads, penalties[0])
        matrix = gram.GramPath(own, grams, penalties[0]) if grams and suited[grid] else None
        for fit in _fits(own, penalties, options, matrix, check):
            path.models.append(Packed.of(fit.model))
            path.iterations.append(max(fit.iterations))
            path.warning = path.warning or fit.warning
            yield advance()
        path.like = replace(fit.model, weights=np.broadcast_to(0.0, fit.model.weights.shape))

    total = len(folds) * sum(map(len, grids))
    with serial_blas(), progress(options.verbose, "fit paths", total) as advance:
        grams = gram.Grams(problem.design.shards.local) if any(suited) else None
        run_chains(lambda check: [chain(fold, grid, check) for fold, grid in places], threads)
    return paths


def _fits(
    problem: Problem,
    grid: list[Regularisation],
    options: Options,
    matrix: gram.GramPath | None,
    check: Report,
) -> Iterator[Fit]:
    last, earlier = None, None
    for number, penalty in enumerate(grid):
        check({})
        start = last
        if last and earlier is not None:
            ahead = _extrapolated(problem, grid[number - 2 : number + 1], earlier, last.parameters)
            start = replace(last, parameters=ahead)
        fit = matrix and matrix.solve(penalty, options, start and start.parameters)
        earlier, last = (
            last and last.parameters,
            fit or problem.solve(penalty, options, start, check),
        )
        yield last


def _extrapolated(
    problem: Problem, penalties: list[Regularisation], earlier: FloatArray, last: FloatArray
) -> FloatArray:
    """Go on along the line through the last two fits; a weight that meets 0 stays there.

    The lasso's path is straight in l1 until a weight enters or leaves, and others nearly so.
    """
    a, b, c = (it.l1 / it.scale(problem.design.weight) for it in penalties)
    if not a > b > c > FINE * a:
        return last
    share = (b - c) / (a - b) if problem.family.quadratic else np.log(b / c) / np.log(a / b)
    ahead = last + min(share, 2.0) * (last - earlier)
    ahead[:-1] *= ahead[:-1] * last[:-1] > 0.0
    if problem.unit.bounded:
        ahead[:-1] = np.clip(ahead[:-1], problem.unit.lower, problem.unit.upper)
    return ahead


def _fold(
    problem: Problem, rows: IntArray | None, threads: int, penalty: Regularisation
) -> Problem:
    """The rows held out get no weight, so no fold copies X."""
    total = problem.design.shards.shape[0]
    counts = np.ones(total) if rows is None else np.bincount(rows, minlength=total).astype(float)
    fold, change = problem.reweighted(counts, threads), problem.design.change
    # Rotated columns have lost their own variances, and so keep those of all the rows.
    if penalty.standardize and (change is None or change.basis is None):
        return replace(fold, unit=penalty.unit_penalty(fold.design, fold.encoding))
    return fold
