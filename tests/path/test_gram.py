import numpy as np
import pytest
from sklearn.linear_model import lasso_path

from fastlr import Lasso, LassoCV
from fastlr.fit import Problem

pytestmark = pytest.mark.filterwarnings("ignore:The best penalty")


def objective(X, y, alpha, coef, intercept):
    return np.mean((y - X @ coef - intercept) ** 2) / 2 + alpha * np.abs(coef).sum()


@pytest.mark.parametrize("shape", [(200, 20), (15, 30)])
def test_a_path_on_correlated_columns_is_within_tol_with_no_other_solver(shape, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) + 3 * rng.normal(size=(shape[0], 1))
    y = X[:, :4] @ [1, -1, 2, 1] + rng.normal(size=len(X))
    monkeypatch.delattr(Problem, "solve")
    path = LassoCV(alphas=30, fit_intercept=False, tol=1e-5).fit_path(X, y)
    exact = lasso_path(X, y, alphas=path.penalties, tol=1e-13, max_iter=10**6)[1].T
    for alpha, model, coef in zip(path.penalties, path, exact, strict=True):
        best = objective(X, y, alpha, coef, 0)
        assert objective(X, y, alpha, model.coef_, 0) <= best * (1 + 1e-5)


def test_a_constant_target_gets_no_weights():
    model = LassoCV(alphas=2, cv=2).fit(np.eye(6)[:, :2], np.full(6, 3.0))
    assert (model.coef_.any(), model.intercept_) == (False, 3.0)


def test_columns_that_the_matrix_cannot_resolve_still_reach_the_optimum():
    rng = np.random.default_rng(0)
    start, length = 1.7e9 + 1e8 * rng.random(100), rng.normal(size=100)
    X, y = np.c_[start, start + length], length + 0.1 * rng.normal(size=100)
    model = LassoCV(alphas=[0.1, 0.01], cv=2).fit(X, y)
    alone = Lasso(0.01).fit(X[50:], y[50:])
    assert model.mse_path_[1, 0] == pytest.approx(np.mean((y - alone.predict(X))[:50] ** 2), 1e-2)
    assert model.score(X, y) > 0.98
