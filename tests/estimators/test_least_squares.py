import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls
from sklearn import linear_model
from sklearn.utils.estimator_checks import check_estimator

from fastlr import ElasticNet, Lasso, LinearRegression, Ridge
from fastlr.solvers import costs
from tests import nist


@pytest.fixture(params=[np.asarray, sp.csr_array], ids=["dense", "sparse"])
def form(request):
    return request.param


@pytest.fixture
def iterative(monkeypatch):
    monkeypatch.setattr(costs, "LARGEST_FACTOR", 0)


def problem(rows, columns, targets=(), density=1.0):
    rng = np.random.default_rng(rows + columns)
    X = rng.normal(1, 1, (rows, columns)) * (rng.random((rows, columns)) < density)
    y = X @ rng.normal(size=(columns, *targets)) + rng.normal(size=(rows, *targets)) + 3
    return X, y, rng.integers(0, 4, rows)


def parameters(model):
    return np.append(model.coef_, model.intercept_)


def by_svd(X, y, alpha=0.0, intercept=True):
    mean, level = X.mean(0) * intercept, y.mean(0) * intercept
    left, sizes, right = np.linalg.svd(X - mean, full_matrices=False)
    kept = sizes > 1e-11 * sizes[0]
    coef = (right[kept].T * (sizes / (sizes**2 + alpha + ~kept))[kept]) @ left.T[kept] @ (y - level)
    return np.append(coef.T, level - mean @ coef)


def by_fractions(X, y, alpha=0):
    """The exact solution for independent columns and an intercept."""
    A = np.vectorize(Fraction)(np.c_[X, np.ones(len(X)), y])
    system = A[:, :-1].T @ A
    for k in range(X.shape[1]):
        system[k, k] += Fraction(alpha)
    for k in range(len(system)):
        pivot = system[k] / system[k, k]
        system -= np.outer(system[:, k], pivot)
        system[k] = pivot
    return system[:, -1].astype(float)


@pytest.mark.parametrize(
    "estimator", [LinearRegression(), Ridge(), Lasso(), ElasticNet()], ids=repr
)
def test_follows_scikit_learns_conventions(estimator):
    check_estimator(estimator, on_skip=None)


@pytest.mark.parametrize("name", nist.NAMES)
def test_has_seven_digits_of_every_nist_coefficient(name, form, data_folder):
    X, y, intercept, certified = nist.read(data_folder, name)
    model = LinearRegression(fit_intercept=intercept).fit(form(X), y)
    assert_allclose(parameters(model)[: len(certified)], certified[:, 0], rtol=1e-7)
    assert model.rank_ == X.shape[1]


@pytest.mark.parametrize("alpha", [0.0, 1e-9])
@pytest.mark.parametrize(("degree", "solver"), [(5, "cholesky"), (12, "qr")])
def test_refinement_reaches_the_exact_solution(degree, solver, alpha, form, backend):
    x = np.linspace(1, 3, 40)
    X, y = x[:, None] ** np.arange(1, degree + 1), np.random.default_rng(0).normal(size=40)
    model = Ridge(alpha, backend=backend).fit(form(X), y)
    assert_allclose(parameters(model), by_fractions(X, y, alpha), rtol=1e-9)
    assert model.solver_ == solver


@pytest.mark.parametrize("shape", [(60, 7), (12, 40)])
@pytest.mark.parametrize("alpha", [0.0, 2.0])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("factored", [True, False])
def test_weights_count_repeats_in_the_shortest_solution(
    shape, alpha, intercept, form, factored, request
):
    if not factored:
        request.getfixturevalue("iterative")
    X, y, repeats = problem(*shape, targets=(2,), density=0.6)
    X[:, 3], X[:, 4], X[:, 5] = X[:, 0] - 2 * X[:, 1], 0, 7
    model = Ridge(alpha, fit_intercept=intercept).fit(form(X), y, repeats)
    X, y = X.repeat(repeats, axis=0), y.repeat(repeats, axis=0)
    assert_allclose(
        parameters(model), by_svd(X, y, alpha, intercept), atol=1e-7 if factored else 3e-6
    )
    rank = np.linalg.matrix_rank(X - X.mean(0) * intercept)
    assert model.rank_ == (rank if factored else None)


@pytest.mark.parametrize("factored", [True, False])
def test_mixed_units(form, factored, request):
    if not factored:
        request.getfixturevalue("iterative")
    i = np.arange(200)
    X = np.c_[1.7e9 + 864000 * i, i % 2]
    y = X @ [1e-8, 5]
    plain, ridge = LinearRegression().fit(form(X), y), Ridge().fit(form(X), y)
    assert_allclose(plain.coef_, [1e-8, 5], rtol=1e-9)
    assert abs(plain.intercept_) < 1e-8
    assert_allclose(parameters(ridge), [1.0008511e-8, 4.9019536, 0.0338225], rtol=1e-5)


def test_rank_and_fit_ignore_units_and_offsets(form):
    X, y, _ = problem(300, 6)
    X[:, 5] = X[:, 0] + X[:, 1]
    moved = (X + np.array([0, 273.15, 1e8, 0, 0, 1e4])) * [1e-9, 1e-9, 1e9, 1e-40, 1e40, 1e-7]
    plain, model = LinearRegression().fit(X, y), LinearRegression().fit(form(moved), y)
    assert plain.rank_ == model.rank_ == 5
    assert_allclose(model.predict(moved), plain.predict(X), atol=1e-6)


def test_large_copies_share_their_weight_beside_a_tiny_column(form):
    X, y, _ = problem(100, 2)
    coef = LinearRegression().fit(X, y).coef_
    model = LinearRegression().fit(form(X[:, [0, 0, 1]] * [1e9, 2e9, 1e-9]), y)
    assert_allclose(model.coef_, coef[[0, 0, 1]] * [0.2e-9, 0.4e-9, 1e9], rtol=1e-9)


def test_nearly_equal_columns_stay_apart(form):
    X, y, _ = problem(50, 3)
    X[:, 2] = X[:, 1] + 1e-10 * X[:, 2]
    model = LinearRegression().fit(form(X), y)
    assert model.rank_ == 3
    assert_allclose(parameters(model), by_fractions(X, y), rtol=1e-9)


def test_one_hot_columns_need_no_qr():
    rng = np.random.default_rng(0)
    X = np.hstack([np.eye(levels)[rng.integers(levels, size=3000)] for levels in (2, 30, 70)])
    y = rng.normal(size=3000)
    model = LinearRegression().fit(sp.csr_array(X), y)
    assert (model.solver_, model.rank_) == ("cholesky", 99)
    assert_allclose(parameters(model), by_svd(X, y), atol=1e-12)


@pytest.mark.parametrize("X", [[[3.0, 0.0]], [[0.1, 0.0]] * 3, [[0.0] * 5] * 2])
def test_constant_columns_get_no_weight(X, form):
    y = np.arange(len(X)) + 1.0
    for model in LinearRegression(), Ridge():
        model.fit(form(X), y)
        assert_allclose(model.coef_, 0, atol=1e-15)
        assert model.intercept_ == pytest.approx(y.mean())


@pytest.mark.parametrize("alpha", [0.0, 1.0])
def test_wide_rows_with_a_timestamp(alpha, form, iterative):
    X, y, _ = problem(150, 1500, density=0.02)
    seconds = np.arange(150.0) * 1000
    X[:, 0], y = seconds, y + 1e-4 * seconds
    expected = by_svd(X, y, alpha)[:-1]
    X[:, 0] += 1.7e9
    model = Ridge(alpha).fit(form(X), y)
    assert set(model.solver_.split("+")) <= {"cg", "dual"}
    assert_allclose(model.coef_[0], expected[0], rtol=1e-5)
    assert_allclose(model.coef_, expected, atol=1e-3)


def test_the_gap_bounds_the_excess(iterative):
    X, y, _ = problem(200, 400, density=0.05)
    X *= np.geomspace(0.1, 10, 400)

    def objective(w):
        return np.sum((y - X @ w[:-1] - w[-1]) ** 2) + w[:-1] @ w[:-1]

    best, loose = objective(by_svd(X, y, 1.0)), Ridge(tol=1e-3).fit(sp.csr_array(X), y)
    assert 0 < 1 - best / objective(parameters(loose)) <= loose.gap_ <= 1e-3
    assert loose.history_[-1]["objective"] == pytest.approx(objective(parameters(loose)))


def test_slow_iterations_hand_over_to_a_factorisation(monkeypatch):
    monkeypatch.setattr(costs, "CHEAP_PLAIN", 0)
    monkeypatch.setattr(costs, "fit", lambda solver, objective: 0.0)
    X, y, _ = problem(210, 200, density=0.1)
    model = LinearRegression().fit(sp.csr_array(X), y)
    assert model.solver_ == "cg+cholesky"
    assert_allclose(parameters(model), by_svd(X, y), atol=1e-9)


@pytest.mark.parametrize("shape", [(40, 5), (5, 40)])
def test_each_target_may_have_its_own_alpha(shape, form):
    X, y, _ = problem(*shape, targets=(3,))
    alpha = np.array([5.0, 0.1, 5.0])
    expected = linear_model.Ridge(alpha).fit(X, y)
    assert_allclose(parameters(Ridge(alpha).fit(form(X), y)), parameters(expected), atol=1e-9)


@pytest.mark.parametrize("targets", [(), (1,), (2,)])
@pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])
def test_shapes_are_scikit_learns(name, targets):
    X, y, _ = problem(20, 3, targets)
    ours, theirs = globals()[name]().fit(X, y), getattr(linear_model, name)().fit(X, y)
    assert ours.coef_.shape == theirs.coef_.shape
    assert ours.predict(X).shape == theirs.predict(X).shape
    assert np.shape(ours.intercept_) == ours.coef_.shape[:-1]


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32])
def test_any_type_and_order_gives_the_same_model_on_threads(dtype, form):
    X, y, _ = problem(9000, 30, density=0.5)
    X = np.asfortranarray(np.abs(X).astype(dtype))
    X.setflags(write=False)
    model = Ridge(n_jobs=3).fit(form(X), y)
    assert_allclose(parameters(model), by_svd(X.astype(float), y, 1.0), atol=1e-9)
    assert_array_equal(model.coef_, Ridge(n_jobs=3).fit(form(X), y).coef_)


def test_a_wide_sparse_matrix_is_never_made_dense():
    X = sp.random_array(
        (3000, 200_000), density=1e-4, random_state=np.random.default_rng(0), format="csr"
    )
    y = np.arange(3000.0)
    tracemalloc.start()
    model = LinearRegression().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6
    assert_allclose(model.predict(X), y, atol=1e-6)


@pytest.mark.parametrize("shape", [(9, 3), (3, 9)])
@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.nan, "NaN in row 2, column 1"),
        (np.inf, "infinity in row 2"),
        (1e200, "column 1 .* over"),
    ],
)
def test_a_bad_value_is_named_and_the_model_kept(shape, value, message, form):
    X, y, _ = problem(*shape)
    model = Ridge().fit(X, y)
    before, X[2, 1] = parameters(model), value
    with pytest.raises(ValueError, match=message):
        model.fit(form(X), y)
    assert_array_equal(parameters(model), before)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"alpha": [1.0, 2.0]}, "alpha has 2 entries"),
        ({"alpha": [-1.0]}, "alpha is"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        Ridge(**settings).fit(*problem(9, 3))


@pytest.mark.parametrize("shape", [(30_000, 70), (250, 900)])
@pytest.mark.parametrize("alike", [0.0, 1e4])
@pytest.mark.parametrize("alpha", [0.0, 1.0])
def test_single_precision_products_lose_no_digit(shape, alike, alpha):
    X, y, _ = problem(*shape)
    X = (X + alike * X[:, :1] * (np.arange(shape[1]) < 3) + 50).astype(np.float32)
    model = Ridge(alpha).fit(X, y)
    assert_allclose(parameters(model), by_svd(X.astype(float), y, alpha), rtol=1e-7, atol=1e-8)


def test_one_huge_cell_does_not_spoil_an_exact_fit_of_wide_rows():
    X, y, _ = problem(12, 16)
    X[3, 0] = 1e15
    assert_allclose(LinearRegression(fit_intercept=False).fit(X, y).predict(X), y, atol=1e-7)


@pytest.mark.parametrize("name", ["Lasso", "ElasticNet"])
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("targets", [(), (1,), (2,)])
def test_the_lasso_is_scikit_learns(name, positive, targets, form):
    X, y, weights = problem(60, 20, targets, density=0.5)
    ours = globals()[name](0.1, positive=positive).fit(form(X), y, weights)
    theirs = getattr(linear_model, name)(0.1, positive=positive, tol=1e-12).fit(X, y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-4)
    assert_array_equal(ours.sparse_coef_.toarray() != 0, theirs.sparse_coef_.toarray() != 0)


def test_positive_least_squares_is_nnls(form):
    X, y, _ = problem(60, 10)
    model = LinearRegression(positive=True, fit_intercept=False).fit(form(X), y)
    assert_allclose(model.coef_, nnls(X, y)[0], atol=1e-6)
