"""LogisticRegression beside scikit-learn's. bench/race.py has the race to equal accuracy."""

import warnings

import numpy as np
import pytest
from sklearn import linear_model

import fastlr
from bench.datasets import load, synthetic
from bench.race import NEAR, PUBLIC, SYNTHETIC, Problem
from bench.race_peers import shared
from bench.test_vectors import NUMBA

LIBRARIES = {"fastlr": fastlr, "scikit-learn": linear_model}
both = pytest.mark.parametrize("contestant", LIBRARIES)


@pytest.fixture(autouse=True)
def quiet():
    with warnings.catch_warnings(action="ignore"):
        yield


def goal(contestant, target):
    return {"target": target} if contestant == "fastlr" else {}


@both
@pytest.mark.parametrize(
    "problem", [p for p in [SYNTHETIC[0], *PUBLIC] if p.intercept and not p.l1_ratio], ids=str
)
def test_default_settings(measure, problem, contestant):
    X, y = load(problem.data)
    model = LIBRARIES[contestant].LogisticRegression(**shared(problem))
    rounds = 10 if X.size < 10**6 else 2 if contestant == "fastlr" else 1
    measure(
        f"defaults, {problem}", contestant, model.fit, X, y, rounds=rounds, **goal(contestant, 3)
    )
    measure.note(objective=f"{problem.objective(X, y, model.coef_, model.intercept_):.7g}")
    if contestant == "fastlr":
        measure.note(X_MB=X.size * (8 if isinstance(X, np.ndarray) else 12) / 1e6)
        measure.note_peak_memory(model.fit, X, y)


@both
def test_a_tiny_problem(measure, contestant):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 5))
    y = X.sum(axis=1) + rng.logistic(size=100) > 0
    fit = LIBRARIES[contestant].LogisticRegression().fit
    measure("defaults, 100 x 5", contestant, fit, X, y, **goal(contestant, 1))


@pytest.mark.parametrize("backend", ["cython", "numba"])
@pytest.mark.parametrize("problem", SYNTHETIC, ids=str)
def test_backends(measure, problem, backend):
    X, y = load(problem.data)
    fit = fastlr.LogisticRegression(tol=NEAR, backend=backend, **shared(problem)).fit
    measure(str(problem), backend, fit, X, y, rounds=3, **(NUMBA if backend == "numba" else {}))


@pytest.mark.parametrize("rows", [20_000, 200_000])
def test_the_time_of_a_pass_follows_the_rows(measure, rows):
    X, y = synthetic(rows, 100_000, 60, 2)
    model = fastlr.LogisticRegression(C=0.1, tol=NEAR)
    measure(f"{rows:,} rows of 60 words", "fastlr", model.fit, X, y, rounds=2)
    measure.note(ms_an_iteration=1e3 * model.history_[-1]["seconds"] / len(model.history_))


@both
def test_softmax_with_l1(measure, contestant):
    """saga is stopped early, at the objective shown, so the true ratio is larger."""
    problem = Problem("20news:tfidf", 10, l1_ratio=1)
    X, y = load(problem.data)
    options = {"tol": NEAR} if contestant == "fastlr" else {"solver": "saga", "max_iter": 50}
    model = LIBRARIES[contestant].LogisticRegression(**options, **shared(problem))
    measure(str(problem), contestant, model.fit, X, y, rounds=1, **goal(contestant, 10))
    measure.note(objective=f"{problem.objective(X, y, model.coef_, model.intercept_):.7g}")


@both
def test_cross_validation(measure, contestant):
    X, y = load("imdb:tfidf")
    model = LIBRARIES[contestant].LogisticRegressionCV(
        Cs=10, cv=5, scoring="neg_log_loss", n_jobs=2
    )
    measure(
        "10 values of C, 5 folds, imdb tfidf",
        contestant,
        model.fit,
        X,
        y,
        rounds=1,
        **goal(contestant, 5),
    )
    measure.note(C=float(np.ravel(model.C_)[0]))


@both
@pytest.mark.parametrize("name", ["large:tfidf", "imdb:tfidf", "20news:tfidf"])
def test_predict_proba(measure, name, contestant):
    X, y = load(name)
    model = LIBRARIES[contestant].LogisticRegression(max_iter=2).fit(X[:2000], y[:2000])
    measure(f"predict_proba, {name}", contestant, model.predict_proba, X, **goal(contestant, 2))
