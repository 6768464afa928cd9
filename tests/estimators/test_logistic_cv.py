import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import f1_score, log_loss, make_scorer, recall_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, TimeSeriesSplit

from fastlr import LogisticRegression, LogisticRegressionCV, Text
from tests.logistic_truth import Truth, sample, words

pytestmark = pytest.mark.filterwarnings("ignore:The best penalty")
CS = [1.0, 0.02, 30.0, 0.2]


def search(X, y, ratios=(0.0,), scoring="neg_log_loss", cv=3, groups=None, **settings):
    """Separate cold fits on copies of each fold, and their scores as (folds, ratios, Cs)."""
    grid = [{"l1_ratio": [ratio], "C": CS} for ratio in ratios]
    found = GridSearchCV(LogisticRegression(**settings), grid, scoring=scoring, cv=cv)
    found.fit(X, y, groups=groups)
    scores = [found.cv_results_[f"split{k}_test_score"] for k in range(found.n_splits_)]
    return found.best_estimator_, np.reshape(scores, (-1, len(ratios), len(CS)))


@pytest.mark.parametrize(
    ("classes", "form", "intercept"),
    [(2, np.asarray, True), (2, sp.csr_array, False), (3, pd.DataFrame, True)],
)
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


@pytest.mark.parametrize("names", [[1, 2], ["no", "yes"]])
@pytest.mark.parametrize("scoring", ["recall", "f1", "average_precision", make_scorer(f1_score)])
def test_the_second_class_is_the_positive_one_whatever_its_name(scoring, names):
    X, y = sample()
    model = LogisticRegressionCV(Cs=CS[:2], cv=2, scoring=scoring)
    expected, score = model.fit(X, y).scores_, model.score(X, y)
    assert_array_equal(model.fit(X, np.take(names, y)).scores_, expected)
    assert model.score(X, np.take(names, y)) == score


def test_a_scorers_own_positive_class_stands():
    (X, y), scorer = sample(), make_scorer(recall_score, pos_label=0)
    ours = LogisticRegressionCV(Cs=CS, cv=2, scoring=scorer, tol=1e-10).fit(X, y)
    assert_allclose(ours.scores_, search(X, y, scoring=scorer, cv=2)[1])


@pytest.mark.parametrize(
    "scoring",
    [
        "neg_brier_score",
        "top_k_accuracy",
        make_scorer(log_loss, greater_is_better=False, response_method="predict_proba"),
    ],
)
def test_scorers_are_told_of_a_class_that_the_test_rows_lack(scoring):
    X, y = sample(classes=3)
    y[:2] = 3
    model = LogisticRegressionCV(Cs=CS[:2], cv=KFold(3), scoring=scoring).fit(X, y)
    assert np.isfinite(model.scores_).all()
    if not isinstance(scoring, str):
        assert_allclose(model.scores_, model.set_params(scoring="neg_log_loss").fit(X, y).scores_)


@pytest.mark.parametrize("scoring", ["neg_log_loss", "roc_auc", "accuracy", "neg_brier_score"])
def test_shares_with_offsets_score_as_their_trials_do(scoring):
    X, y = sample()
    trials, offset, fold = (
        np.c_[y, y, np.arange(120) % 2],
        np.sin(np.arange(120)),
        np.arange(120) % 3,
    )

    def scores(rows, *given, **settings):
        cv = [(fold[rows] != k, fold[rows] == k) for k in range(2)]
        model = LogisticRegressionCV(Cs=CS[:2], cv=cv, scoring=scoring, tol=1e-12, **settings)
        return model.fit(X[rows], *given, offset=offset[rows]).scores_

    shares = scores(slice(None), trials.mean(axis=1), np.full(120, 3), targets="probabilities")
    assert_allclose(shares, scores(np.arange(120).repeat(3), trials.ravel()), atol=1e-6)


def test_a_callable_sees_raw_rows_and_predictions_with_their_offsets():
    def scoring(model, texts, y):
        assert isinstance(texts[0], str)
        return -log_loss(y, model.predict_proba(texts))

    y, offset = np.arange(40) % 2, np.sin(np.arange(40))
    texts = [f"word{k % 6} other{k % 5}" for k in range(40)]
    own, named = (
        LogisticRegressionCV(Cs=CS, cv=2, scoring=each, features=Text()).fit(texts, y, None, offset)
        for each in (scoring, "neg_log_loss")
    )
    assert_allclose(own.scores_, named.scores_)
    assert own.score(texts, y, None, offset) == pytest.approx(named.score(texts, y, None, offset))


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_many_labels_score_as_the_mean_of_their_own_paths(form):
    X, y = sample(classes=3)
    Y, model = (
        np.c_[y == 0, y != 1].astype(int),
        LogisticRegressionCV(Cs=CS, cv=KFold(2), tol=1e-12),
    )
    alone = [model.fit(X, each).scores_ for each in Y.T]
    assert_allclose(model.fit(X, form(Y)).scores_, np.mean(alone, axis=0), atol=1e-6)
    assert model.set_params(scoring="f1_micro").fit(X, form(Y)).score(X, Y) == pytest.approx(
        f1_score(Y, model.predict(X), average="micro")
    )


def test_alphas_are_strengths_beside_the_mean_loss():
    X, y = sample()
    model = LogisticRegressionCV(alphas=[1.0, 0.01], cv=2, tol=1e-12).fit(X, y)
    assert_allclose(model.coef_, LogisticRegression(alpha=model.alpha_).fit(X, y).coef_, atol=1e-4)
    assert_allclose(model.Cs_, [1 / 120, 100 / 120])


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


@pytest.mark.parametrize("scoring", ["neg_mean_absolute_error", "r2"])
def test_a_regression_scorer_sees_the_labels_own_values(scoring):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 2))
    y = np.array([1, 2, 10])[np.digitize(X[:, 0] + rng.normal(size=90), [-0.5, 0.5])]
    model = LogisticRegressionCV(Cs=CS, cv=3, scoring=scoring, tol=1e-10).fit(X, y)
    assert_allclose(model.scores_, search(X, y, scoring=scoring, tol=1e-10)[1])
