"""The estimators inside scikit-learn's own tools."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context, linear_model
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.ensemble import BaggingClassifier, StackingClassifier
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.metrics import get_scorer, log_loss
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from sklearn.utils.estimator_checks import (
    parametrize_with_checks,
)

import fastlr
from fastlr import LogisticRegression, LogisticRegressionCV

X, Y = make_classification(150, 8, n_informative=4, n_redundant=0, n_classes=3, random_state=0)
WEIGHTS = np.random.default_rng(0).integers(1, 5, len(Y)).astype(float)
THEIRS = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10)
OURS = [
    LogisticRegression(),
    LogisticRegressionCV(Cs=2, cv=2),
    fastlr.SGDClassifier(random_state=0),
    fastlr.SGDRegressor(random_state=0),
    fastlr.LinearRegression(),
    fastlr.Ridge(),
]


# The other four are checked in their own files.
@parametrize_with_checks([LogisticRegression(), LogisticRegressionCV(Cs=2, cv=3)])
def test_logistic_regression_passes_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("wrap", "method"),
    [
        (lambda inner: make_pipeline(MaxAbsScaler(), inner), "predict_proba"),
        (lambda inner: GridSearchCV(inner, {"C": [1e-3, 1]}, cv=2), "predict_proba"),
        (lambda inner: CalibratedClassifierCV(inner, cv=2), "predict_proba"),
        (lambda inner: BaggingClassifier(inner, 3, random_state=0), "predict_proba"),
        (lambda inner: StackingClassifier([("a", inner)], inner, cv=2), "predict_proba"),
        (OneVsRestClassifier, "predict_proba"),
        (OneVsOneClassifier, "decision_function"),
        (SelectFromModel, "transform"),
        (RFE, "transform"),
    ],
)
def test_a_meta_estimator_gives_what_it_gives_around_scikit_learns_class(wrap, method):
    rows = sp.csr_array(X)
    ours = pickle.loads(pickle.dumps(wrap(LogisticRegression()).fit(rows, Y)))
    found, expected = (getattr(fitted, method)(X) for fitted in (ours, wrap(THEIRS).fit(rows, Y)))
    assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("estimator", OURS, ids=lambda estimator: type(estimator).__name__)
def test_a_search_in_processes_scores_as_one_in_this_process(estimator):
    grid = {"fit_intercept": [True, False]}
    here, there = (GridSearchCV(estimator, grid, cv=2, n_jobs=n).fit(X, Y) for n in (1, 2))
    assert_allclose(there.cv_results_["mean_test_score"], here.cv_results_["mean_test_score"])


@pytest.mark.parametrize("estimator", OURS, ids=lambda estimator: type(estimator).__name__)
def test_weights_are_routed_through_a_pipeline(estimator):
    expected = clone(estimator).fit(X, Y, sample_weight=WEIGHTS).coef_
    with config_context(enable_metadata_routing=True):
        inner = clone(estimator).set_fit_request(sample_weight=True)
        if isinstance(inner, LogisticRegressionCV):
            inner.scoring = get_scorer("neg_log_loss").set_score_request(sample_weight=True)
        make_pipeline(inner).fit(X, Y, sample_weight=WEIGHTS)
        assert clone(inner).get_metadata_routing().consumes("fit", ["sample_weight"])
    assert_array_equal(inner.coef_, expected)


def test_groups_reach_the_splitter_and_weights_the_scorer():
    groups, splitter = np.arange(len(Y)) % 5, GroupKFold(2)
    with config_context(enable_metadata_routing=True):
        scorer = get_scorer("neg_log_loss").set_score_request(sample_weight=True)
        ours = LogisticRegressionCV(Cs=[1.0], cv=splitter, scoring=scorer, tol=1e-12)
        ours.fit(X, Y, sample_weight=WEIGHTS, groups=groups)
    for score, (train, test) in zip(ours.scores_.flat, splitter.split(X, Y, groups), strict=True):
        fold = clone(THEIRS).fit(X[train], Y[train], WEIGHTS[train])
        loss = log_loss(Y[test], fold.predict_proba(X[test]), sample_weight=WEIGHTS[test])
        assert score == pytest.approx(-loss, rel=1e-5)


def test_weighted_cross_validation_works_with_routing_on_and_the_default_scorer():
    expected = LogisticRegressionCV(Cs=2, cv=2).fit(X, Y, WEIGHTS)
    with config_context(enable_metadata_routing=True):
        found = LogisticRegressionCV(Cs=2, cv=2).fit(X, Y, WEIGHTS)
        assert found.score(X, Y, WEIGHTS) == expected.score(X, Y, WEIGHTS)
    assert_array_equal(found.scores_, expected.scores_)


@pytest.mark.parametrize(
    "settings", [{"penalty": None, "C": 4.0}, {"penalty": "l2", "l1_ratio": 0.5}]
)
def test_a_parameter_that_the_penalty_overrides_is_reported(settings):
    with pytest.warns(UserWarning, match=f"penalty={settings['penalty']}"):
        found = LogisticRegression(**settings).fit(X, Y)
    assert_array_equal(found.coef_, LogisticRegression(settings["penalty"]).fit(X, Y).coef_)


def test_a_tight_tolerance_gives_no_fewer_digits_than_the_default():
    found = LogisticRegression(tol=1e-7).fit(X, Y).coef_
    assert_allclose(found, clone(THEIRS).fit(X, Y).coef_, atol=1e-8)


def test_a_value_that_passed_does_not_excuse_an_equal_one_of_another_type():
    LogisticRegression(max_iter=50).fit(X, Y)
    for _ in range(2):
        with pytest.raises(ValueError, match="'max_iter' parameter of LogisticRegression"):
            LogisticRegression(max_iter=50.0).fit(X, Y)


def test_the_coefficients_of_a_sparsified_model_may_be_taken_over():
    theirs, ours = clone(THEIRS).fit(X, Y).sparsify(), LogisticRegression()
    ours.coef_, ours.intercept_, ours.classes_ = theirs.coef_, theirs.intercept_, theirs.classes_
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))


def test_weights_that_the_scorer_declines_are_not_dropped_in_silence():
    with config_context(enable_metadata_routing=True):
        scorer = get_scorer("accuracy").set_score_request(sample_weight=False)
        fitted = LogisticRegressionCV(Cs=2, cv=2, scoring=scorer).fit(X, Y, WEIGHTS)
        with pytest.raises(TypeError, match="not routed"):
            fitted.score(X, Y, WEIGHTS)


def test_a_fold_of_one_class_is_blamed_on_the_splitter():
    with pytest.raises(ValueError, match="use stratified"):
        LogisticRegressionCV(cv=KFold(2)).fit(X[:4], ["a", "a", "b", "b"])
