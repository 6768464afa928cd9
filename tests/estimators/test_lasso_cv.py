import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastlr import ElasticNet, ElasticNetCV, Lasso, LassoCV

pytestmark = pytest.mark.filterwarnings("ignore:The best penalty")


def sample(rows=60, columns=12):
    rng = np.random.default_rng(0)
    X = rng.normal(1, 1, (rows, columns)) * (rng.random((rows, columns)) < 0.6)
    return X, X[:, :3] @ [2, -1, 1] + 2 * rng.normal(size=rows), rng.uniform(0.5, 2, rows)


@pytest.mark.parametrize(
    ("name", "form", "settings"),
    [
        ("LassoCV", np.asarray, {}),
        ("LassoCV", sp.csr_array, {"positive": True}),
        ("LassoCV", np.asarray, {"fit_intercept": False, "alphas": [0.1, 1.0, 0.3]}),
        ("ElasticNetCV", sp.csr_array, {"l1_ratio": [0.3, 1.0]}),
    ],
)
def test_the_grid_the_errors_and_the_choice_are_scikit_learns(name, form, settings):
    (X, y, weights), settings = sample(), {"alphas": 12, "cv": 3, "tol": 1e-12} | settings
    ours = globals()[name](**settings).fit(form(X), y, weights)
    theirs = getattr(linear_model, name)()
    if settings["alphas"] == 12 and theirs.alphas != 100:  # Older versions name the count so.
        settings["n_alphas"] = settings.pop("alphas")
    if settings.get("positive"):  # Older versions' grids ignore the signs.
        settings["alphas"] = ours.alphas_
    assert_allclose(ours.alphas_, theirs.set_params(**settings).fit(X, y, weights).alphas_)
    assert_allclose(ours.mse_path_, theirs.mse_path_, rtol=1e-6)
    assert ours.alpha_ == pytest.approx(theirs.alpha_)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)


def test_one_standard_error_takes_the_largest_alpha_that_is_nearly_best():
    X, y, _ = sample()
    model = LassoCV(alphas=20, select="1se").fit(X, y)
    means, errors = model.mse_path_.mean(axis=1), model.mse_path_.std(axis=1, ddof=1) / np.sqrt(5)
    assert model.alpha_ == model.alphas_[means <= means.min() + errors[means.argmin()]].max()
    assert model.alpha_ > model.alphas_[means.argmin()]
    assert_allclose(model.coef_, Lasso(model.alpha_).fit(X, y).coef_, atol=1e-3)
    with pytest.raises(ValueError, match="two folds"):
        model.set_params(cv=[(np.arange(40), np.arange(40, 60))]).fit(X, y)


def test_offsets_factors_bounds_and_standardising_act_as_in_separate_fits():
    X, y, offset = sample()
    X *= np.logspace(-2, 2, 12)
    settings = {"penalty_factor": {0: 0, 4: 3}, "bounds": {1: (0, None)}, "standardize": True}
    model = ElasticNetCV(alphas=4, cv=2, tol=1e-12, **settings).fit(X, y, offset=offset)
    for alpha, error in zip(model.alphas_, model.mse_path_[:, 0], strict=True):
        alone = ElasticNet(alpha, tol=1e-12, **settings).fit(X[30:], y[30:], offset=offset[30:])
        assert error == pytest.approx(np.mean((y - alone.predict(X, offset))[:30] ** 2), rel=1e-5)


def test_a_saved_model_loads_and_a_pickle_keeps_the_folds(tmp_path):
    X, y, _ = sample()
    model = LassoCV(alphas=4, cv=2).fit(X, y)
    model.save(tmp_path / "model")
    for twin in LassoCV.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_allclose(twin.mse_path_, model.mse_path_)
        assert_allclose(twin.fit(X, y).predict(X), model.predict(X))


def test_a_count_of_alphas_needs_some_l1():
    with pytest.raises(ValueError, match="give a list of alphas"):
        ElasticNetCV(l1_ratio=0).fit(*sample())


@parametrize_with_checks([ElasticNetCV(alphas=2, eps=0.01, cv=2)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)
