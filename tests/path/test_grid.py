import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from fastlr import LassoCV, LogisticRegression, LogisticRegressionCV, RidgeCV
from tests.logistic_truth import sample

OFFSET = np.sin(np.arange(120))


@pytest.mark.parametrize(
    ("classes", "settings", "offset"),
    [
        (2, {}, None),
        (3, {"fit_intercept": False}, None),
        (2, {"standardize": True, "class_weight": "balanced"}, OFFSET),
        (3, {"penalty_factor": {0: 0, 1: 4}}, None),
        (2, {"bounds": (0, None)}, None),
        (2, {"bounds": (None, 0)}, None),
    ],
)
def test_a_count_starts_at_the_penalty_that_just_zeroes_every_weight(classes, settings, offset):
    X, y = sample(classes=classes)
    model = LogisticRegressionCV(Cs=3, eps=0.1, l1_ratios=[0.5], tol=1e-10, **settings)
    path, first = model.fit_path(X, y, offset=offset), int("penalty_factor" in settings)
    assert np.abs(path[0].coef_[:, first:]).max() < 1e-7
    alone = LogisticRegression(l1_ratio=0.5, tol=1e-12, **settings)
    assert (
        alone.set_params(C=1.01 * path.penalties[0]).fit(X, y, None, offset).coef_[:, first:].any()
    )
    alone.set_params(C=path.penalties[-1]).fit(X, y, None, offset)
    assert_allclose(path[-1].predict_proba(X), alone.predict_proba(X), atol=1e-5)


def test_a_column_in_large_units_does_not_cut_the_grid_short():
    X, y = sample()
    noise = 1e6 * np.random.default_rng(1).normal(size=120)
    model = LogisticRegressionCV(Cs=2, l1_ratios=[1])
    plain, wide = (model.fit_path(each, y).penalties for each in (X, np.c_[X, noise]))
    assert wide[0] < 1e-4 * plain[0]
    assert wide[-1] == pytest.approx(plain[-1])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LogisticRegressionCV(Cs=[1e-4, 1e-3, 1e-2]), "C=0.01, is at the edge.*larger values"),
        (LogisticRegressionCV(Cs=3, l1_ratios=[1], eps=0.5), "weaker one may be better: lower eps"),
        (RidgeCV([1e3, 1e4, 1e5]), r"alpha=1e\+03, is at the edge.*smaller values"),
    ],
)
def test_a_best_penalty_at_the_edge_is_reported(model, message):
    with pytest.warns(UserWarning, match=message):
        model.fit(*sample())


def test_a_paths_memory_follows_its_non_zeros():
    X, y = sample()
    wide = sp.hstack([X, sp.csr_array((120, 100_000))], format="csr")
    tracemalloc.start()
    path = LassoCV(alphas=20).fit_path(wide, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.5 * len(path) * path[0].coef_.nbytes
