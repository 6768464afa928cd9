import warnings
from functools import cache
from itertools import islice

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from fastlr import LogisticRegression
from fastlr.solvers import driver
from fastlr.solvers.conjugate import conjugate_gradients
from tests.logistic_truth import Truth, sample, words

SMOOTH = ["dual", "quasi-newton", "cholesky", "cg"]
# The rounding floor, below which gap_ promises nothing.
FLOOR = 1e-13


@cache
def solved(shape, classes, intercept, C=1.0, l1_ratio=0.0):
    """Weighted data, its Truth, and a model that is checked to be its optimum."""
    X, y = words(400, 3100, classes) if shape == "wide" else sample(300, 8, classes)
    weights = np.random.default_rng(1).integers(0, 4, len(y)) / 2
    truth = Truth(X, y, C, l1_ratio, intercept, weights)
    best = fit(truth, tol=1e-13)
    assert truth.violation(best) < 1e-5
    return truth, best


def fit(truth, form=lambda X: X, **settings):
    settings |= {"C": truth.C, "l1_ratio": truth.l1_ratio, "fit_intercept": truth.fit_intercept}
    return LogisticRegression(**settings).fit(form(truth.X), truth.y, truth.weights)


def true_gap(truth, best, model):
    return float(truth.value(model) / truth.value(best) - 1)


@pytest.fixture(params=[2, 4], ids=["binary", "softmax"])
def classes(request):
    return request.param


@pytest.fixture(params=[True, False], ids=["intercept", "origin"])
def intercept(request):
    return request.param


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    ("solver", "C"), [(name, 1.0) for name in SMOOTH] + [(name, np.inf) for name in SMOOTH[1:]]
)
def test_all_solvers_agree(solver, C, form, classes, intercept):
    truth, best = solved("tall", classes, intercept, C)
    model = fit(truth, form, solver=solver, tol=1e-11)
    assert model.solver_.startswith(solver)
    assert_allclose(model.coef_, best.coef_, atol=1e-4)
    assert_allclose(model.intercept_, best.intercept_, atol=1e-4)


def test_the_proximal_solver_agrees_as_the_l1_part_vanishes(classes, intercept):
    truth, _ = solved("wide", classes, intercept, l1_ratio=1e-9)
    model = fit(truth, solver="proximal", tol=1e-10)
    assert_allclose(model.coef_, solved("wide", classes, intercept)[1].coef_, atol=1e-3)


@pytest.mark.parametrize("backend", ["python", "numba"])
@pytest.mark.parametrize(("solver", "l1_ratio"), [("dual", 0.0), ("cg", 0.0), ("proximal", 1.0)])
def test_the_solvers_for_wide_data_run_on_every_backend(solver, l1_ratio, classes, backend):
    truth = Truth(*words(60, 3100, classes, length=55), C=0.2, l1_ratio=l1_ratio)
    model = fit(truth, solver=solver, backend=backend, tol=1e-4)
    assert true_gap(truth, fit(truth), model) <= 1e-4


@pytest.mark.parametrize(
    ("shape", "solver", "C", "l1_ratio"),
    [
        *[("tall", name, 1.0, 0.0) for name in SMOOTH],
        *[("tall", name, np.inf, 0.0) for name in SMOOTH[1:]],
        *[("wide", name, C, 0.0) for name in ("dual", "cg") for C in (0.01, 10.0)],
        *[(shape, "proximal", 1.0, ratio) for shape in ("tall", "wide") for ratio in (0.5, 1.0)],
    ],
)
def test_the_gap_is_never_below_the_true_gap(shape, solver, C, l1_ratio, classes, intercept):
    truth, best = solved(shape, classes, intercept, C, l1_ratio)
    for tol in (1e-2, 1e-4, None, 1e-10):
        model = fit(truth, solver=solver, tol=tol)
        assert true_gap(truth, best, model) <= model.gap_ + FLOOR
        assert FLOOR <= model.gap_ <= (tol or 1e-6)
    for limit in (1, 3):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = fit(truth, solver=solver, max_iter=limit)
        assert true_gap(truth, best, model) <= model.gap_ + FLOOR


@pytest.mark.parametrize("solver", SMOOTH)
def test_every_solver_takes_a_warm_start(solver, classes, intercept):
    truth, best = solved("tall", classes, intercept)
    model = LogisticRegression(C=0.5, fit_intercept=intercept, solver=solver, warm_start=True)
    model.fit(truth.X, truth.y).set_params(C=1.0).fit(truth.X, truth.y, truth.weights)
    assert true_gap(truth, best, model) <= model.gap_ + FLOOR


def test_a_solver_that_gives_up_hands_over_warm(monkeypatch):
    ascend, (truth, best) = driver.SOLVERS["dual"], solved("wide", 2, True)
    cold = fit(truth, solver="cg")
    monkeypatch.setitem(driver.SOLVERS, "dual", lambda *a, **k: islice(ascend(*a, **k), 6))
    model = fit(truth, solver="dual")
    assert model.solver_ == "dual+cg"
    assert model.history_[6]["objective"] < cold.history_[0]["objective"]
    assert true_gap(truth, best, model) <= 1e-6


@pytest.mark.parametrize("solver", SMOOTH)
def test_every_solver_gets_through_stiff_data(solver, classes):
    X, y = sample(300, 8, classes)
    truth = Truth(X * np.logspace(-2, 4, 8), y, C=100.0)
    assert true_gap(truth, fit(truth, tol=1e-12), fit(truth, solver=solver)) <= 1e-6


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_a_sampled_hessian_does_not_miss_a_rare_column(l1_ratio, classes):
    X, y = sample(20_000, 20, classes)
    X[:, 0] = np.isin(np.arange(len(y)), np.r_[np.flatnonzero(y == 1)[:9], 0])
    truth = Truth(X, y, C=10.0, l1_ratio=l1_ratio)
    assert truth.violation(fit(truth, solver="proximal" if l1_ratio else "quasi-newton")) < 1e-2


def test_conjugate_gradients_solve_in_as_many_steps_as_unknowns():
    rng = np.random.default_rng(0)
    root, target = rng.normal(size=(20, 6)), rng.normal(size=6)
    matrix = root.T @ root
    steps = conjugate_gradients(matrix.dot, target, lambda r: r / matrix.diagonal())
    *_, last = islice(steps, 6)
    assert_allclose(last.solution, np.linalg.solve(matrix, target))
    assert last.decrease == pytest.approx(target @ last.solution / 2)
