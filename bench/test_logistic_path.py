"""A logistic L1 path on imdb tf-idf: 100 values of C, from the one that zeroes every weight to
1,000 times that.

We get `tol=1e-4`. adelie needs NumPy 1, so `ADELIE_PYTHON` names an interpreter that has it. A peer
that has not finished in 21 s is stopped, and its time is then a lower bound. To keep the run short,
glum runs only if `EVERY_PEER` is set.
"""

import os

import numpy as np
import pytest

import fastlr
from bench.datasets import load
from bench.path_peers import last_objective
from bench.paths import measure_peer

LABEL = "logistic L1 path, imdb tf-idf"


@pytest.mark.parametrize("contestant", ["fastlr", "adelie", "glum", "LIBLINEAR"])
def test_logistic_path(measure, contestant, tmp_path):
    if contestant == "glum" and "EVERY_PEER" not in os.environ:
        pytest.skip("EVERY_PEER is not set")
    X, y = load("imdb:tfidf")
    Cs = np.geomspace(1, 1e3, 100) / np.abs(X.T @ (y - y.mean())).max()
    if contestant != "fastlr":
        measure_peer(measure, LABEL, "logistic", contestant, X, 1.0 * y, Cs, tmp_path, limit=21)
        return
    model = fastlr.LogisticRegressionCV(Cs=Cs, l1_ratios=[1], tol=1e-4)
    last = measure(LABEL, contestant, model.fit_path, X, y, rounds=1, target=3)[-1]
    measure.note(**last_objective(X, y, Cs[-1], last.coef_[0], last.intercept_))
