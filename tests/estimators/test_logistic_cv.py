import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, TimeSeriesSplit

from fastlr import LogisticRegression, LogisticRegressionCV
from tests.logistic_truth import Truth, sample, words

CS = [1.0, 0.02, 30.0, 0.2]


def search(X, y, ratios=(0.0,), scoring="neg_log_loss", cv=3, groups=None, **settings):
    """Separate cold fits on copies of each fold, and their scores as (folds, ratios, Cs)."""
    grid = [{"l1_ratio": [ratio], "C": CS} for ratio in ratios]
    found = GridSearchCV(LogisticRegression(**settings), grid, scoring=scoring, cv=cv)
    found.fit(X, y, groups=groups)
    scores = [found.cv_results_[f"split{k}_test_score"] for k in range(found.n_splits_)]
    return found.best_estimator_, np.reshape(scores, (-1, len(ratios), len(CS)))


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, pd.DataFrame])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_path_scores_and_chooses_as_a_grid_search_does(classes, form, intercept):
    (X, y), ratios = sample(classes=classes), [0.0, 0.5, 1.0]
    model = LogisticRegressionCV(Cs=CS, l1_ratios=ratios, cv=3, tol=1e-11, fit_intercept=intercept)
    model.fit(form(X), y)
    best, scores = search(X, y, ratios, fit_intercept=intercept)
    assert_allclose(model.scores_, scores, atol=1e-5)
    assert (model.C_, model.l1_ratio_) == (best.C, best.l1_ratio)
    assert_allclose(model.coef_, best.coef_, atol=1e-5)
    assert model.coefs_paths_.shape == (3, 3, 4, len(best.coef_), X.shape[1] + intercept)


def test_default_fold_tolerance_chooses_an_equally_good_c_on_text():
    X, y = words()
    model, (_, scores) = LogisticRegressionCV(Cs=CS, cv=3).fit(X, y), search(X, y)
    means = scores.mean(axis=0)[0]
    assert means[CS.index(model.C_)] > means.max() - 1e-3
    assert Truth(X, y, C=model.C_).violation(model) < 1e-2
    assert model.gap_ <= 1e-6


def test_the_default_grid_fits_offset_columns_without_a_warning():
    X, y = sample()
    model, moved = (LogisticRegressionCV().fit(X + offset, y) for offset in (0.0, 1.7e9))
    assert_allclose(model.Cs_, np.logspace(-4, 4, 10))
    assert type(model.C_) is float
    assert_allclose(moved.scores_, model.scores_, atol=1e-4)


@pytest.mark.parametrize(
    ("scoring", "cv"),
    [
        ("accuracy", KFold(3, shuffle=True, random_state=0)),
        ("roc_auc", TimeSeriesSplit(2)),
        (lambda model, X, y: -np.abs(model.decision_function(X)).mean(), 2),
        ("neg_brier_score", [(np.arange(80).repeat(2), np.arange(80, 120))]),
    ],
)
def test_any_splitter_and_scorer_serve(scoring, cv):
    X, y = sample()
    model = LogisticRegressionCV(Cs=CS, cv=cv, scoring=scoring, tol=1e-12).fit(X, y)
    assert_allclose(model.scores_, search(X, y, scoring=scoring, cv=cv)[1], atol=1e-6)


def test_groups_are_routed_to_the_splitter():
    (X, y), cv, groups = sample(), GroupKFold(3), np.arange(120) % 7
    model = LogisticRegressionCV(Cs=CS, cv=cv, tol=1e-12)
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        model.fit(X, y, groups=groups)
    with config_context(enable_metadata_routing=True):
        model.fit(X, y, groups=groups)
    assert_allclose(model.scores_, search(X, y, cv=cv, groups=groups)[1], atol=1e-6)


def test_weights_equal_repeats_in_the_fits_and_in_the_scores():
    X, y = sample(classes=3)
    counts, fold = np.random.default_rng(0).integers(0, 4, len(y)), np.arange(len(y)) % 3

    def fitted(rows, weights):
        cv = [(fold[rows] != k, fold[rows] == k) for k in range(3)]
        return LogisticRegressionCV(Cs=CS, cv=cv, tol=1e-12).fit(X[rows], y[rows], weights)

    weighted, repeated = fitted(slice(None), counts), fitted(np.arange(120).repeat(counts), None)
    assert_allclose(weighted.scores_, repeated.scores_, atol=1e-6)
    assert_allclose(weighted.coef_, repeated.coef_, atol=1e-6)


def test_without_refit_the_folds_best_models_are_averaged():
    X, y = sample()
    model = LogisticRegressionCV(Cs=CS, cv=3, refit=False).fit(X, y)
    best = model.scores_[:, 0].argmax(axis=1)
    expected = model.coefs_paths_[range(3), 0, best].mean(axis=0)
    assert_allclose(np.c_[model.coef_, model.intercept_], expected)
    assert pytest.approx(np.take(CS, best).mean()) == model.C_
    assert model.score(X, y) == pytest.approx(-log_loss(y, model.predict_proba(X)))


def test_a_fold_may_lack_a_class():
    X, y = sample()
    y[0] = 2
    model = LogisticRegressionCV(Cs=CS, cv=KFold(3)).fit(X, y)
    assert np.isfinite(model.scores_).all()
    assert Truth(X, y, C=model.C_).violation(model) < 1e-6


def test_threads_change_no_fold():
    X, y = words(classes=3)
    one, two = (LogisticRegressionCV(Cs=CS[:2], cv=3, n_jobs=n).fit(X, y) for n in (1, 2))
    assert_array_equal(one.coefs_paths_, two.coefs_paths_)


def test_a_fold_that_stops_short_warns():
    with pytest.warns(ConvergenceWarning, match="On a fold.*max_iter=1"):
        LogisticRegressionCV(Cs=[10.0], max_iter=1, refit=False).fit(*sample())


def interrupt(model, X, y):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"Cs": 0}, ValueError, "Cs"),
        ({"Cs": []}, ValueError, "Cs"),
        ({"Cs": [1.0, -1.0]}, ValueError, "Cs"),
        ({"l1_ratios": [2.0]}, ValueError, "l1_ratios"),
        ({"penalty": "elasticnet"}, ValueError, "l1_ratio"),
        ({"scoring": "best"}, ValueError, "scoring"),
        ({"cv": []}, ValueError, "no folds"),
        ({"cv": [([0], [1, 2])]}, ValueError, "only one class"),
        ({"solver": "dual", "l1_ratios": [0.0, 1.0]}, ValueError, "solver"),
        ({"scoring": interrupt}, KeyboardInterrupt, None),
    ],
)
def test_a_failed_fit_names_its_cause_and_leaves_the_earlier_model(settings, error, message):
    model = LogisticRegressionCV(Cs=2, cv=2).fit(*sample())
    before = dict(vars(model))
    with pytest.raises(error, match=message):
        model.set_params(**settings).fit(*sample(seed=1))
    assert all(vars(model)[name] is before[name] for name in before.keys() - settings.keys())
