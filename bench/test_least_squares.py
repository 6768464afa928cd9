"""LinearRegression and Ridge beside scikit-learn's, all with default settings."""

from functools import cache

import numpy as np
import pytest
from sklearn import linear_model

import fastlr
from bench.datasets import load

# Estimator, data, target.
WORK = [
    ("LinearRegression", "dense 200,000 x 100", 5),
    ("Ridge", "dense 200,000 x 100", 1.5),
    ("Ridge", "imdb:tfidf", 3),
    ("Ridge", "large:tfidf", None),
    ("Ridge", "amazon_access_cross3", None),
    ("Ridge", "a9a", None),
    ("LinearRegression", "a9a", None),
    ("Ridge", "dense 100 x 5", None),
    ("Ridge", "dense 5,000 x 2,000", None),
    ("Ridge", "dense 300 x 20,000", None),
]


@cache
def data(name):
    if not name.startswith("dense"):
        return load(name)
    rng = np.random.default_rng(0)
    X = rng.normal(size=[int(size.replace(",", "")) for size in name.split()[1::2]])
    return X, X @ rng.normal(size=X.shape[1]) + rng.normal(size=len(X))


@pytest.mark.parametrize("contestant", ["fastlr", "scikit-learn"])
@pytest.mark.parametrize(("estimator", "name", "target"), WORK)
def test_fit(measure, estimator, name, target, contestant):
    X, y = data(name)
    ours = contestant == "fastlr"
    model = getattr(fastlr if ours else linear_model, estimator)()
    measure(f"{estimator}, {name}", contestant, model.fit, X, y, target=target if ours else None)
    penalty = getattr(model, "alpha", 0.0) * model.coef_ @ model.coef_
    measure.note(objective=f"{np.sum((y - model.predict(X)) ** 2) + penalty:.11g}")
