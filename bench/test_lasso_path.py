"""`LassoCV`: 100 alphas down to a thousandth of the largest, five folds, and the final fit.

All get the same grid and folds. We get `tol=1e-4`; adelie gets the loosest `tol` that is as near,
and the others their 1e-4, which is looser. adelie and celer fit their folds in two processes, from
copies that are not timed. adelie needs NumPy 1, so `ADELIE_PYTHON` names an interpreter that has
it. A peer that has not finished is stopped, and its time is then a lower bound. To keep the run
short, imdb has only adelie, the one peer that is built for paths, unless `EVERY_PEER` is set.
"""

import os

import numpy as np
import pytest

import fastlr
from bench.datasets import load
from bench.paths import correlated, measure_peer

# The seconds after which a peer is stopped.
LIMITS = {"imdb tf-idf": 16, "dense 5,000 x 1,000": 2.5}


@pytest.mark.parametrize("contestant", ["fastlr", "adelie", "celer", "scikit-learn"])
@pytest.mark.parametrize("name", LIMITS)
def test_lasso_path(measure, name, contestant, tmp_path):
    if (
        "imdb" in name
        and contestant in ("celer", "scikit-learn")
        and "EVERY_PEER" not in os.environ
    ):
        pytest.skip("EVERY_PEER is not set")
    X, y = load("imdb:tfidf") if name.startswith("imdb") else correlated(5000, 1000)
    grid = np.abs(X.T @ (y - y.mean())).max() / len(y) * np.geomspace(1, 1e-3, 100)
    label = f"lasso path with 5 folds, {name}"
    if contestant != "fastlr":
        measure_peer(measure, label, "lasso", contestant, X, 1.0 * y, grid, tmp_path, LIMITS[name])
        return
    model = fastlr.LassoCV(alphas=grid, tol=1e-4)
    measure.note(alpha=measure(label, contestant, model.fit, X, y, rounds=1, target=2).alpha_)
