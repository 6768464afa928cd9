"""The SGD estimators: epochs, single rows, and the quality of the default settings."""

import numpy as np
import pytest
from sklearn import linear_model
from sklearn.metrics import log_loss

import fastlr
from bench.datasets import load, split
from bench.test_vectors import ENTRIES, NUMBA

CONSTANT = {"learning_rate": "constant", "eta0": 0.01, "alpha": 1e-4, "max_iter": 5, "tol": None}
# Each data set, and its target against scikit-learn.
EPOCH_TARGETS = {
    "small": None,
    "large:tfidf": 2,
    "classes:tfidf": None,
    "imdb:tfidf": 2,
    "amazon_access_cross3": 2,
    "flights_cross2": 2,
    "20news:tfidf": 4,
}
SPARSE_SETS = [
    "large",
    "imdb",
    "20news",
    "amazon_access_cross3",
    "flights_cross2",
    "sms_spam",
    "a9a",
]


def time_fit(measure, work, contestant, model, X, y, target):
    goal = {"cython": {"target": target}, "numba": NUMBA if target else {}}.get(contestant, {})
    if contestant == "numba":
        model.fit(X, y)
    measure(work, contestant, model.fit, X, y, rounds=3, **goal)


@pytest.mark.parametrize(
    ("name", "contestant"),
    [("small", "python")]
    + [(name, each) for name in EPOCH_TARGETS for each in ("cython", "numba", "scikit-learn")],
)
def test_constant_epochs(measure, name, contestant):
    X, y = load(name)
    if contestant == "scikit-learn":
        model = linear_model.SGDClassifier("log_loss", n_jobs=2, **CONSTANT)
    else:
        model = fastlr.SGDClassifier(backend=contestant, **CONSTANT)
    time_fit(measure, f"5 constant epochs, {name}", contestant, model, X, y, EPOCH_TARGETS[name])
    if contestant == "cython":
        measure.note_peak_memory(model.fit, X, y)


@pytest.mark.parametrize("contestant", ["cython", "numba", "scikit-learn"])
@pytest.mark.parametrize("name", ["small", "large:tfidf"])
def test_regression_epochs(measure, name, contestant):
    X, y = load(name)
    if contestant == "scikit-learn":
        model = linear_model.SGDRegressor(**CONSTANT)
    else:
        model = fastlr.SGDRegressor(backend=contestant, **CONSTANT)
    time_fit(measure, f"5 constant epochs of regression, {name}", contestant, model, X, y, None)


@pytest.mark.parametrize("contestant", ["cython", "river"])
@pytest.mark.parametrize(("call", "target"), [("learn_one", 6), ("predict_proba_one", 2)])
def test_one_row(measure, call, target, contestant):
    if contestant == "river":
        model, target = pytest.importorskip("river.linear_model").LogisticRegression(), None
    else:
        model = fastlr.SGDClassifier(grow=True)
    for label in (False, True):
        model.learn_one(ENTRIES, label)
    arguments = (ENTRIES, True) if call == "learn_one" else (ENTRIES,)
    measure(f"{call}, dict of 100", contestant, getattr(model, call), *arguments, target=target)


@pytest.fixture(scope="module")
def peer_losses():
    return {}


@pytest.mark.parametrize("contestant", ["scikit-learn", "cython"])
@pytest.mark.parametrize("name", [name + form for name in SPARSE_SETS for form in ("", ":tfidf")])
def test_default_settings(measure, peer_losses, name, contestant):
    """Five of our epochs should predict no worse than scikit-learn's whole fit."""
    X, y, X_test, y_test = split(name)
    if contestant == "scikit-learn":
        model = linear_model.SGDClassifier("log_loss", n_jobs=2, random_state=0)
    else:
        model = fastlr.SGDClassifier(max_iter=5, tol=None, random_state=0)
    measure(f"default settings, {name}", contestant, model.fit, X, y, rounds=1)
    loss = log_loss(y_test, model.predict_proba(X_test), labels=np.unique(y))
    measure.note(epochs=model.n_iter_, test_log_loss=f"{loss:.4f}")
    if contestant == "scikit-learn":
        peer_losses[name] = loss
    elif name in peer_losses:
        measure.note(**{"no worse:": "met" if loss <= peer_losses[name] else "**missed**"})
