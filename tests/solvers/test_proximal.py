"""Each form of the proximal solver's model, forced on problems that would get another."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from fastlr import ElasticNet, Lasso, LogisticRegression
from fastlr.backends import load_backend
from fastlr.kernels import coordinate_gram
from fastlr.kernels.coordinate import Coordinates
from fastlr.solvers.proximal import columns, newton
from fastlr.solvers.proximal.gram import GramModel
from fastlr.solvers.proximal.products import ProductModel
from fastlr.solvers.proximal.root import square_root
from fastlr.solvers.proximal.sweeps import SweptModel
from fastlr.solvers.proximal.working_set import WorkingSet
from tests.test_differential import draw, fault

FORMS = {
    "matrix": lambda state, indices: GramModel(WorkingSet(state, indices), 1.0),
    "sweeps": lambda state, indices: SweptModel(state, state.loss.local, indices),
    "threads": lambda state, indices: SweptModel(state, state.loss.local, indices),
    "products": lambda state, indices: ProductModel(WorkingSet(state, indices)),
}


def force(monkeypatch, form):
    monkeypatch.setattr(newton, "plain_steps", lambda *arguments: ())
    monkeypatch.setattr(
        newton, "model_of", lambda state, it: FORMS[form if len(it) else "matrix"](state, it)
    )
    if form == "threads":
        monkeypatch.setattr(columns, "THREAD_WORK", 5)
        monkeypatch.setattr(columns, "PART_ENTRIES", 0)


def words(rows, width, classes, copies=1):
    rng = np.random.default_rng(0)
    X = sp.csr_array(rng.random((rows, width)) < 0.6 / np.arange(1, width + 1) ** 0.6) * 1.0
    scores = X @ rng.normal(size=(width, classes)) + rng.gumbel(size=(rows, classes))
    return sp.hstack([X] * copies, format="csr"), scores.argmax(axis=1)


def value(model, X, y):
    losses = -model.predict_log_proba(X)[np.arange(len(y)), y]
    return model.C * losses.sum() + np.abs(model.coef_).sum()


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reaches_the_optimum_of_awkward_problems_and_its_gap_is_true(form, monkeypatch):
    force(monkeypatch, form)
    cases = [draw(seed) for seed in (*range(24), *range(26, 60 if form != "products" else 0))]
    rough = [
        case
        for case in cases
        if (case.objective.l1.any() or np.isfinite([case.objective.low, case.objective.high]).any())
        and "large" not in case.name
        and ", Array" not in case.name
    ]
    assert len(rough) > 5
    assert not [f"{found}: {case.name}" for case in rough if (found := fault(case))]


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("form", ["sweeps", "threads", "products"])
def test_a_rough_fit_is_no_further_from_the_optimum_than_it_says(form, classes, monkeypatch):
    X, y = words(400, 150, classes)
    best = value(LogisticRegression(C=5, l1_ratio=1, tol=1e-11).fit(X, y), X, y)
    force(monkeypatch, form)
    for tol in (1e-1, 1e-2, 1e-4):
        model = LogisticRegression(C=5, l1_ratio=1, tol=tol, n_jobs=3).fit(X, y)
        assert value(model, X, y) / best - 1 <= model.gap_ <= tol


@pytest.mark.parametrize("dense", [False, True])
def test_threaded_steps_on_copies_of_a_column_converge_and_repeat(dense, monkeypatch):
    X, y = words(200, 10, 2, copies=12)
    best = value(LogisticRegression(l1_ratio=1).fit(X[:, :10], y), X[:, :10], y)
    force(monkeypatch, "threads")
    X = X.toarray() if dense else X
    first, second = (LogisticRegression(l1_ratio=1, n_jobs=4).fit(X, y) for _ in range(2))
    assert value(first, X, y) == pytest.approx(best, rel=2e-6)
    assert first.n_iter_[0] < 15
    assert_array_equal(first.coef_, second.coef_)


@pytest.mark.parametrize("form", ["plain", "matrix", "threads"])
def test_every_form_runs_on_every_backend(form, backend, monkeypatch):
    X, y = words(40, 5, 3)
    expected = linear_model.LogisticRegression(l1_ratio=0.7, solver="saga", tol=1e-9, max_iter=9999)
    if getattr(expected, "penalty", None) == "l2":  # Before scikit-learn 1.8, it must be named.
        expected.set_params(penalty="elasticnet")
    if form != "plain":
        force(monkeypatch, form)
    model = LogisticRegression(l1_ratio=0.7, backend=backend, n_jobs=2).fit(X, y)
    assert_allclose(model.coef_, expected.fit(X.toarray(), y).coef_, atol=2e-3)


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("kind", [np.float32, np.float64, sp.csr_array])
def test_a_wide_lasso_is_scikit_learns(kind, positive):
    rng = np.random.default_rng(0)
    X = np.round(8 * rng.normal(size=(150, 600))) / 8
    y = X[:, :30] @ rng.normal(size=30) + rng.normal(size=150)
    expected = linear_model.Lasso(0.1, positive=positive, tol=1e-12, max_iter=9999).fit(X, y)
    model = Lasso(0.1, positive=positive, tol=1e-10).fit(kind(X), y)
    assert_allclose(model.coef_, expected.coef_, atol=1e-5)


def test_a_weak_penalty_on_more_columns_than_rows_takes_few_iterations():
    X, _ = words(100, 300, 2)
    model = ElasticNet(1e-6).fit(X, 1e3 * np.random.default_rng(0).normal(size=100))
    assert model.n_iter_ < 30
    assert model.gap_ <= 1e-6


def test_a_root_keeps_the_direction_that_the_hessian_has_lost():
    rng = np.random.default_rng(0)
    start = 1.7e9 + 1e7 * rng.normal(size=500)
    X = np.c_[start, start + rng.exponential(size=500), rng.normal(size=500), 2 * start]
    root, wait = square_root(X.T @ X, lambda v: X.T @ (X @ v)), np.array([-1.0, 1.0, 0.0, 0.0])
    assert np.linalg.norm(root @ wait) == pytest.approx(np.linalg.norm(X @ wait), rel=1e-3)


def test_newton_steps_on_a_face_gain_what_they_say_and_end_at_its_minimum():
    rng, size = np.random.default_rng(0), 12
    A = rng.normal(size=(20, size))
    start, slopes, l1 = rng.uniform(-1, 1, size), 6 * rng.normal(size=size), np.full(size, 2.0)
    zeros, ones, face = np.zeros(size), np.ones(size), np.arange(size)
    c, moves = Coordinates(start.copy(), slopes, l1, zeros, -ones, ones, zeros), zeros.copy()
    factor = np.linalg.cholesky(A.T @ A).T.copy()
    run = load_backend("python")(coordinate_gram.face_newton)
    gain, whole = run(size, face, factor, c, 100, np.empty(3 * size), moves)
    rise = slopes @ moves + np.sum((A @ moves) ** 2) / 2 + l1 @ (abs(c.weights) - abs(start))
    inside = (c.weights != 0) & (abs(c.weights) < 1)
    assert whole
    assert 0 < inside.sum() < size
    assert gain == pytest.approx(-rise)
    assert_allclose((slopes + A.T @ A @ moves + l1 * np.sign(c.weights))[inside], 0, atol=1e-10)


@pytest.mark.parametrize("form", [None, "sweeps"])
@pytest.mark.parametrize("wholly", [False, True])
def test_a_free_column_that_separates_the_classes_is_named(wholly, form, monkeypatch):
    rng = np.random.default_rng(0)
    y, settings = rng.random(120) < 0.5, {"l1_ratio": 1, "penalty_factor": [1, 1, 1, 1, 0]}
    X = np.c_[rng.normal(size=(120, 4)), y if wholly else np.arange(120) == 0]
    if form:
        force(monkeypatch, form)
    model = LogisticRegression(**({"C": np.inf, "bounds": (0, None)} if wholly else settings))
    with pytest.warns(ConvergenceWarning, match="separable"):
        model.fit(X, y)
    assert model.n_iter_[0] < 60
