"""`LogisticRegression` on two worker processes, beside dask-ml and our own fit in memory.

The blocks are on the workers before the clock starts. We get `tol=1e-6`. dask-ml gets its quickest
solver for the penalty, and the fewest iterations that reach that gap on a sample; its gap is shown.
"""

from bisect import bisect_left
from copy import copy
from functools import cache

import dask
import dask.array as da
import numpy as np
import pytest
from sklearn.preprocessing import normalize

from bench.clusters import in_blocks, local_cluster, rounds
from bench.datasets import synthetic
from fastlr import LogisticRegression

GAP, BLOCKS = 1e-6, 8
OURS, IN_MEMORY = "fastlr, 2 workers", "fastlr in memory, Newton"
# dask-ml penalises the intercept, so its L2 objective is ours only without one.
DENSE = {
    "L2": {"C": 1.0, "fit_intercept": False},
    "no penalty": {"C": np.inf, "fit_intercept": True},
}

pytestmark = pytest.mark.filterwarnings("ignore:Sending large graph")


@pytest.fixture(scope="module")
def client():
    with local_cluster() as client:
        yield client


@pytest.fixture(scope="module")
def dense(client):
    """Neighbouring columns have a correlation of 0.5."""
    rng = np.random.default_rng(0)
    lags = np.abs(np.subtract.outer(range(100), range(100)))
    X = rng.normal(size=(500_000, 100)) @ np.linalg.cholesky(0.5**lags).T
    y = (X @ rng.normal(0, 0.2, 100) + rng.logistic(size=len(X)) > 0).astype(np.int64)
    return X, y, on_workers(client, X, y), cache(lambda name: optimum(X, y, **DENSE[name]))


@pytest.fixture(scope="module")
def sparse(client):
    X, y = synthetic(200_000, 100_000, 125, 2)
    X = normalize(X, copy=False)
    return X, y, on_workers(client, X, y)


def on_workers(client, X, y):
    step = len(y) // BLOCKS
    with client.as_current():
        # Copies are aligned, as blocks that the workers read are. Those that are sent may not be.
        rows = in_blocks(X, range(step, len(y), step)).map_blocks(copy, meta=X[:0])
        held = client.persist([rows, da.from_array(y, step)])
        # This waits for the blocks, and has the workers import what they need.
        LogisticRegression(tol=0.5).fit(*held)
    return held


def objective(model, X, y, C):
    margins = (2 * y - 1) * (X @ np.ravel(model.coef_) + model.intercept_)
    return np.logaddexp(0, -margins).sum() + np.sum(model.coef_**2) / (2 * C)


def optimum(X, y, **settings):
    return objective(LogisticRegression(tol=1e-12, **settings).fit(X, y), X, y, settings["C"])


def peer(solver, iterations, C, fit_intercept):
    module = pytest.importorskip("dask_ml.linear_model")
    return module.LogisticRegression(
        solver=solver,
        max_iter=iterations,
        tol=0.0,
        C=C,
        fit_intercept=fit_intercept,
        # Standardising the columns would change the penalty, and costs it two more passes.
        solver_kwargs={"normalize": False},
    )


def fewest_iterations(solver, X, y, C, fit_intercept):
    """What dask-ml needs to reach GAP, so that it is not timed for going further.

    They are counted on a twentieth of the rows, with the penalty scaled to match.
    """
    X, y, C = X[::20].copy(), y[::20], 20 * C
    best = optimum(X, y, C=C, fit_intercept=fit_intercept)

    def reaches(iterations):
        model = peer(solver, iterations, C, fit_intercept).fit(X, y)
        return objective(model, X, y, C) <= best * (1 + GAP)

    with dask.config.set(scheduler="sync"):
        return 1 + bisect_left(range(1, 32), True, key=reaches)


@pytest.mark.parametrize(
    ("penalty", "contestant"),
    [
        ("L2", OURS),
        ("L2", "dask-ml lbfgs"),
        ("no penalty", OURS),
        ("no penalty", "dask-ml newton"),
    ],
)
def test_beside_dask_ml(measure, client, dense, penalty, contestant):
    X, y, held, best = dense
    settings, solver = DENSE[penalty], contestant.split()[-1]
    if contestant == OURS:
        model, target = LogisticRegression(tol=GAP, **settings), 5
    else:
        model, target = peer(solver, fewest_iterations(solver, X, y, **settings), **settings), None
    with client.as_current():
        work = f"dense 500,000 x 100, {penalty}"
        measure(work, contestant, model.fit, *held, target=target, rounds=2)
    gap = objective(model, X, y, settings["C"]) / best(penalty) - 1
    measure.note(gap=f"{gap:.1e}", iterations=int(model.n_iter_[0]) if target else model.max_iter)
    assert gap <= GAP or contestant != OURS


@pytest.mark.parametrize("contestant", [OURS, IN_MEMORY])
def test_beside_newton_in_memory(measure, client, sparse, contestant, monkeypatch):
    (X, y, held), record = sparse, rounds(monkeypatch)
    work = f"sparse 200,000 x 100,000, {X.nnz / 1e6:.0f} million entries"
    model = LogisticRegression(tol=GAP, solver="auto" if contestant == OURS else "cg")
    with client.as_current():
        if contestant == OURS:
            measure(work, OURS, model.fit, *held, target=0.5, against=IN_MEMORY, rounds=2)
            measure.note(rounds=len(record) // 2, MB_a_round=np.sum(record) / len(record) / 1e6)
        else:
            measure(work, IN_MEMORY, model.fit, X, y, rounds=2)
    measure.note(objective=f"{objective(model, X, y, 1.0):.9g}")
    assert model.gap_ <= GAP
