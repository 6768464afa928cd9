"""`LogisticRegression` beside scikit-learn's. With defaults, neither side is given `max_iter` or
`tol`, and a lower objective is nearer the optimum. [The race](race.md) compares at equal accuracy.
"""

import numpy as np
import pytest
from sklearn import linear_model

import fastlr
from bench.datasets import load
from bench.race_peers import shared
from bench.race_problems import NEAR, SYNTHETIC, named

LIBRARIES = {"fastlr": fastlr, "scikit-learn": linear_model}
both = pytest.mark.parametrize("contestant", LIBRARIES)
pytestmark = pytest.mark.filterwarnings("ignore")


def goal(contestant, target):
    return {"target": target} if contestant == "fastlr" else {}


def at_defaults(measure, problem, X, y, contestant, target, rounds):
    """Time a fit, and give the model."""
    model = LIBRARIES[contestant].LogisticRegression(**shared(problem))
    work = f"defaults, {problem}"
    measure(work, contestant, model.fit, X, y, rounds=rounds, **goal(contestant, target))
    measure.note(objective=f"{problem.objective(X, y, model.coef_, model.intercept_):.7g}")
    return model


@both
@pytest.mark.parametrize(
    "problem",
    [
        SYNTHETIC[0],
        *named(
            "imdb tfidf, L2, C=10",
            "amazon_access_cross3, L2, C=1",
            "a9a, L2, C=1",
            "sms_spam, L2, C=1",
            "fashion15k standardised, L2, C=0.01",
        ),
    ],
    ids=str,
)
def test_default_settings(measure, problem, contestant):
    X, y = problem.load()
    model = at_defaults(measure, problem, X, y, contestant, 3, 10 if X.size < 10**6 else 2)
    if contestant == "fastlr":
        measure.note(X_MB=X.size * (8 if isinstance(X, np.ndarray) else 12) / 1e6)
        measure.note_peak_memory(model.fit, X, y)


@pytest.mark.parametrize("solver", ["fastlr", "lbfgs", "liblinear", "newton-cholesky"])
def test_a_tiny_problem(measure, solver):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 5))
    y = X.sum(axis=1) + rng.logistic(size=100) > 0
    ours = solver == "fastlr"
    model = fastlr.LogisticRegression() if ours else linear_model.LogisticRegression(solver=solver)
    contestant = solver if ours else f"scikit-learn {solver}"
    measure("defaults, 100 x 5", contestant, model.fit, X, y, rounds=200, **goal(solver, 4))


@pytest.mark.parametrize("backend", ["cython", "numba"])
@pytest.mark.parametrize("problem", SYNTHETIC, ids=str)
def test_backends(measure, problem, backend):
    X, y = problem.load()
    fit = fastlr.LogisticRegression(tol=NEAR, backend=backend, **shared(problem)).fit
    rival = {"target": 1 / 1.2, "against": "cython"} if backend == "numba" else {}
    measure(str(problem), backend, fit, X, y, rounds=3, **rival)


@both
@pytest.mark.parametrize("name", ["large:tfidf", "imdb:tfidf", "20news:tfidf"])
def test_predict_proba(measure, name, contestant):
    X, y = load(name)
    model = LIBRARIES[contestant].LogisticRegression(max_iter=2).fit(X[:2000], y[:2000])
    work = f"predict_proba, {name}"
    measure(work, contestant, model.predict_proba, X, rounds=10, **goal(contestant, 2))
