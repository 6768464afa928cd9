"""Warm-started fits along grids of penalties, on folds of data that is prepared once.

Each fit starts from the last, whose gradient also screens the columns under L1.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastlr.data.matrix import IntArray
from fastlr.fit import Options, Problem
from fastlr.model import Model
from fastlr.path.models import Packed
from fastlr.path.schedule import run_chains
from fastlr.problem.regularisation import Regularisation
from fastlr.progress import progress

# A fit makes at least this many passes over X, which is what a thread for a fold must repay.
LEAST_PASSES = 2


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
    grids: Sequence[Sequence[Regularisation]],
    options: Options,
) -> list[list[Path]]:
    """For each fold's training rows, or for all, the fits along each grid from its strongest.

    Paths run side by side, which keeps the threads busier than sharing each fit would.
    """
    paths = [[Path() for _ in grids] for _ in folds]
    places = list(np.ndindex(len(folds), len(grids)))
    assert problem.design.shards.local is not None
    X = problem.design.shards.local.X
    threads = min(X.threads_for(LEAST_PASSES), len(places))

    def chain(fold: int, grid: int, check: Callable[[Any], None]) -> Iterator[None]:
        path, last = paths[fold][grid], None
        own = _fold(problem, folds[fold], X.threads // threads, grids[grid][0])
        for penalty in grids[grid]:
            last = own.solve(penalty, options, last, check)
            path.models.append(Packed.of(last.model))
            path.iterations.append(max(last.iterations))
            path.warning = path.warning or last.warning
            yield advance()
        assert last is not None
        path.like = replace(last.model, weights=np.broadcast_to(0.0, last.model.weights.shape))

    with progress(options.verbose, "fit paths", len(folds) * sum(map(len, grids))) as advance:
        run_chains(lambda check: [chain(*place, check) for place in places], threads)
    return paths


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
