"""`LinearRegression` and `Ridge` beside scikit-learn's, all with default settings. A lower
objective is nearer the optimum. The dense rows are standard normal.
"""

from functools import lru_cache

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
    ("Ridge", "amazon_access_cross3", 5),
    ("Ridge", "a9a", None),
    ("LinearRegression", "a9a", None),
    ("Ridge", "dense 100 x 5", 1),
    ("Ridge", "dense 5,000 x 2,000", 1),
    ("Ridge", "dense 300 x 20,000", 1),
    ("Ridge", "dense 200,000 x 100, float32", 1),
    ("Ridge", "dense 20,000 x 768, float32", 1),
    ("Ridge", "dense 20,000 x 500, 100 targets", 1),
    ("Ridge", "dense 20,000 x 768, float32, 100 targets", 1),
]


@lru_cache(maxsize=1)
def data(name):
    if not name.startswith("dense"):
        return load(name)
    shape, *options = name.split(", ")
    rng = np.random.default_rng(0)
    X = rng.normal(size=[int(size.replace(",", "")) for size in shape.split()[1::2]])
    signal = X @ rng.normal(size=(X.shape[1], 100) if "100 targets" in options else X.shape[1])
    y, dtype = signal + rng.normal(size=signal.shape), "f4" if "float32" in options else "f8"
    return X.astype(dtype), y.astype(dtype)


@pytest.mark.parametrize("contestant", ["fastlr", "scikit-learn"])
@pytest.mark.parametrize(("estimator", "name", "target"), WORK)
def test_fit(measure, estimator, name, target, contestant):
    X, y = data(name)
    ours = contestant == "fastlr"
    model = getattr(fastlr if ours else linear_model, estimator)()
    work, rounds = f"{estimator}, {name}", 3 if X.size > 10_000 else 100
    measure(work, contestant, model.fit, X, y, target=target if ours else None, rounds=rounds)
    coef = model.coef_.astype(float)
    loss = np.sum((y - X @ coef.T - model.intercept_) ** 2)
    measure.note(objective=f"{loss + getattr(model, 'alpha', 0.0) * np.sum(coef**2):.11g}")
