"""`LogisticRegressionCV` with log loss, and otherwise at both sides' defaults.

On imdb that is 10 values of C and five folds. To keep the run short, clinc150 has a quarter of its
rows and two folds. scikit-learn stops each fit at 100 iterations or at its own looser tolerance.
"""

import warnings

import numpy as np
import pytest
from sklearn import linear_model

import fastlr
from bench.datasets import load


@pytest.mark.parametrize("contestant", ["fastlr", "scikit-learn"])
@pytest.mark.parametrize(
    ("name", "step", "folds"), [("imdb:tfidf", 1, 5), ("clinc150_minilm:float32", 4, 2)]
)
def test_cross_validation(measure, name, step, folds, contestant):
    X, y = (each[::step].copy() for each in load(name))
    library, goal = (fastlr, 6) if contestant == "fastlr" else (linear_model, None)
    model = library.LogisticRegressionCV(cv=folds, scoring="neg_log_loss", n_jobs=2)
    work = f"{name.partition(':')[0]}, {len(y):,} rows, {folds} folds"
    with warnings.catch_warnings(action="ignore"):
        measure(work, contestant, model.fit, X, y, rounds=1, target=goal)
    measure.note(C=float(np.ravel(model.C_)[0]))
