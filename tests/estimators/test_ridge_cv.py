import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastlr import Ridge, RidgeCV

pytestmark = pytest.mark.filterwarnings("ignore:The best penalty")
ALPHAS = [3.0, 0.01, 300.0, 0.3, 30.0]


def sample(columns, targets=()):
    rng = np.random.default_rng(0)
    X = rng.normal(1, 1, (25, columns)) * (rng.random((25, columns)) < 0.7)
    y = X[:, :3] @ rng.normal(size=(3, *targets)) + rng.normal(size=(25, *targets))
    return X, y, rng.uniform(0.5, 2, 25)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("columns", [6, 40])
@pytest.mark.parametrize(
    ("targets", "settings"),
    [
        ((), {"store_cv_results": True}),
        ((), {"fit_intercept": False, "scoring": "neg_mean_absolute_error"}),
        ((3,), {"store_cv_results": True, "scoring": "r2"}),
        ((3,), {"alpha_per_target": True}),
        ((3,), {"cv": 3}),
    ],
)
def test_the_choice_is_scikit_learns(targets, settings, columns, form):
    X, y, weights = sample(columns, targets)
    weights = None if "cv" in settings else weights
    ours = RidgeCV(ALPHAS, **settings).fit(form(X), y, weights)
    theirs = linear_model.RidgeCV(ALPHAS, **settings).fit(X, y, weights)
    for name in ["alpha_", "best_score_", "coef_"] + ["cv_results_"] * ours.store_cv_results:
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("columns", [6, 40])
def test_errors_are_those_of_fits_without_each_row(columns):
    X, y, offset = sample(columns)
    X[:, 1] = 1.7e9 + np.round(1e6 * X[:, 1]) if columns == 6 else X[:, 1] + 2020
    X[:, 2] += X[:, 1]
    weights, settings = 1.0 * (np.arange(25) != 3), {"penalty_factor": {0: 0, 4: 5}}
    model = RidgeCV([0.1, 10], store_cv_results=True, **settings).fit(X, y, weights, offset)
    for row, k in np.ndindex(5, 2):
        alone = Ridge(model.alphas[k], **settings)
        alone.fit(X, y, weights * (np.arange(25) != row), offset)
        expected = weights[row] * (y - alone.predict(X, offset))[row] ** 2
        assert model.cv_results_[row, k] == pytest.approx(expected, rel=1e-5)
    assert_allclose(model.score_errors_, model.cv_results_.std(axis=0, ddof=1) / 5)
    alone = Ridge(model.alpha_, **settings).fit(X, y, weights, offset)
    assert_allclose(model.summary(X, y, weights, offset).coef[:-1], alone.coef_, atol=1e-6)


def test_small_leverages_keep_their_digits_beside_a_large_one():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30_000, 4)), rng.normal(size=30_000)
    X[0] *= 1e3
    ours, theirs = (it(store_cv_results=True).fit(X, y) for it in (RidgeCV, linear_model.RidgeCV))
    assert_allclose(ours.cv_results_, theirs.cv_results_, rtol=1e-7, atol=1e-12)


def test_bounds_take_folds_in_place_of_leave_one_out():
    X, y, _ = sample(6)
    model = RidgeCV(ALPHAS, positive=True).fit(X, y)
    assert model.scores_.shape == (5, 1, 5)
    assert_allclose(model.coef_, Ridge(model.alpha_, positive=True).fit(X, y).coef_, atol=1e-3)
    with pytest.raises(ValueError, match="need leave-one-out"):
        model.set_params(store_cv_results=True).fit(X, y)


@parametrize_with_checks([RidgeCV()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)
