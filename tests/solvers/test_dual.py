"""The dual solver alone, against SciPy's minimum of the written-out objective."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit, logsumexp, softmax

from fastlr import LogisticRegression, Ridge
from fastlr.backends import threads
from fastlr.data import matrix
from fastlr.families.classes import Logistic
from fastlr.fit import Data, Options, prepared
from fastlr.problem.regularisation import Regularisation
from fastlr.solvers import driver
from fastlr.solvers.dual import dense, proof

ROWS, COLUMNS = 240, 40
KINDS = ["binary", "shares", "labels", "softmax", "soft", "gaussian"]


def problem(kind, rows=ROWS, columns=COLUMNS):
    """X, the y to fit, and the targets as (rows, outputs)."""
    rng = np.random.default_rng(0)
    X = (rng.random((rows, columns)) < 0.3) * rng.gamma(2.0, 0.5, (rows, columns))
    scores = (X - X.mean(axis=0)) @ rng.normal(size=(columns, 3)) / 2 + rng.gumbel(size=(rows, 3))
    if kind == "softmax":
        return X, scores.argmax(axis=1), np.eye(3)[scores.argmax(axis=1)]
    y = {
        "binary": (scores[:, 0] > 1).astype(int),
        "shares": expit(scores[:, 0]).round(1),
        "labels": (scores > 1).astype(int),
        "soft": softmax(scores, axis=1),
        "gaussian": 50 + scores[:, 0],
    }[kind]
    return X, y, y.reshape(rows, -1)


def objective(kind, X, targets, weights, offsets, factors, parameters):
    """The value and gradient at C = 1, or of half of Ridge's at alpha = 1."""
    coef, scores = parameters[:-1], X @ parameters[:-1] + parameters[-1] + offsets
    if kind == "gaussian":
        losses, means = ((scores - targets) ** 2).sum(axis=1) / 2, scores
    elif kind in ("softmax", "soft"):
        losses, means = logsumexp(scores, axis=1) - (targets * scores).sum(1), softmax(scores, 1)
    else:
        losses, means = (np.logaddexp(0, scores) - targets * scores).sum(axis=1), expit(scores)
    residuals, pull = weights[:, None] * (means - targets), factors[:, None] * coef
    gradient = np.vstack([X.T @ residuals + pull, residuals.sum(axis=0)])
    return weights @ losses + np.vdot(pull, coef) / 2, gradient


def assert_optimal(model, kind, X, targets, weights=None, offsets=0.0, factors=None):
    weights = np.ones(len(X)) if weights is None else weights
    data = kind, X, targets, weights, offsets, np.ones(X.shape[1]) if factors is None else factors
    found = np.vstack([np.atleast_2d(model.coef_).T, np.atleast_1d(model.intercept_)])

    def flat(parameters):
        value, gradient = objective(*data, parameters.reshape(found.shape))
        return value, gradient.ravel()

    best = minimize(flat, found.ravel(), jac=True, method="L-BFGS-B", tol=1e-15).fun
    assert model.solver_ == "dual"
    assert objective(*data, found)[0] / best - 1 <= model.gap_ <= model.tol


class DualRidge(Ridge):
    def _options(self):
        return super()._options()._replace(solver="dual")


def estimator(kind, **settings):
    settings = {"tol": 1e-6} | settings
    if kind == "gaussian":
        return DualRidge(**settings)
    targets = "probabilities" if kind in ("shares", "soft") else "labels"
    return LogisticRegression(solver="dual", targets=targets, **settings)


@pytest.fixture(autouse=True)
def no_budget(monkeypatch):
    monkeypatch.setattr(driver, "replace", lambda goal, budget: goal)


@pytest.fixture
def small_parts(monkeypatch):
    """Threads, several blocks in a proof and several slices of a pass, on a few rows."""
    monkeypatch.setattr(matrix, "THREAD_WORK", 100)
    monkeypatch.setattr(matrix, "SLICE_WORK", 1 << 10)
    monkeypatch.setattr(proof, "BLOCK_SCORES", 100)


@pytest.mark.parametrize("form", [sp.csr_array, np.array])
@pytest.mark.parametrize("kind", KINDS)
def test_every_family_reaches_its_optimum_with_weights_offsets_and_factors(kind, form, small_parts):
    X, y, targets = problem(kind)
    assert_optimal(estimator(kind, n_jobs=1).fit(form(X), y), kind, X, targets)
    rng = np.random.default_rng(1)
    weights, factors = rng.integers(4, size=ROWS) * 0.7, rng.choice([0.0, 0.5, 1, 2, 4], COLUMNS)
    offsets = rng.normal(size=targets.shape)
    model = estimator(kind, penalty_factor=factors, n_jobs=3)
    model.fit(form(X), y, sample_weight=weights, offset=offsets.squeeze())
    assert_optimal(model, kind, X, targets, weights, offsets, factors)


@pytest.mark.parametrize("form", [sp.csr_array, np.array])
@pytest.mark.parametrize("kind", ["binary", "labels", "softmax", "gaussian"])
def test_the_interpreter_finds_no_access_out_of_bounds(kind, form, monkeypatch):
    monkeypatch.setattr(matrix, "THREAD_WORK", 10)
    monkeypatch.setattr(dense, "PART_COLUMNS", 4)
    monkeypatch.setattr(threads, "run_parts", lambda work, parts: [*map(work, parts)])
    X, y, targets = problem(kind, 20, 16)
    X = X + (np.arange(16) < 4)
    model = estimator(kind, backend="python", n_jobs=2, tol=1e-2).fit(form(X), y)
    assert_optimal(model, kind, X, targets)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("factor", [0.0, 1.0])
def test_a_column_that_outweighs_the_rest_costs_few_epochs(factor):
    X, y, _ = problem("softmax", columns=400)
    factors, plain = np.append(factor, np.ones(399)), estimator("softmax").fit(sp.csr_array(X), y)
    X[:, 0] = np.random.default_rng(1).normal(0, 3000, ROWS)
    model = estimator("softmax", penalty_factor=factors).fit(sp.csr_array(X), y)
    assert model.solver_ == "dual"
    assert len(model.history_) <= 2 * len(plain.history_)


def unsorted(X):
    X = sp.csr_array(X[:, ::-1])
    return sp.csr_array((X.data, X.shape[1] - 1 - X.indices, X.indptr), X.shape)


@pytest.mark.parametrize("form", [sp.csr_array, unsorted, np.array, np.float32, np.float16])
@pytest.mark.parametrize("kind", ["binary", "softmax"])
def test_one_thread_that_runs_every_part_gives_the_bits_of_a_team(kind, form, monkeypatch):
    monkeypatch.setattr(matrix, "THREAD_WORK", 100)
    X, y, targets = problem(kind)
    X = np.float16(X).astype(float)
    together = estimator(kind, n_jobs=4).fit(form(X), y)
    assert_optimal(together, kind, X, targets)
    monkeypatch.setattr(threads, "run_parts", lambda work, parts: [*map(work, parts)])
    assert_array_equal(estimator(kind, n_jobs=4).fit(form(X), y).coef_, together.coef_)


@pytest.mark.parametrize("form", [sp.csr_array, np.array])
def test_copies_of_a_few_stiff_rows_shrink_the_batches(form):
    X, y, targets = problem("softmax", 6)
    X, y, targets = np.tile(3 * X, (200, 1)), np.tile(y, 200), np.tile(targets, (200, 1))
    assert_optimal(estimator("softmax", tol=1e-3).fit(form(X), y), "softmax", X, targets)


def test_a_mean_and_leading_directions_cost_dense_rows_few_epochs():
    rng = np.random.default_rng(0)
    y, turn = rng.integers(20, size=3000), np.linalg.qr(rng.normal(size=(96, 96))).Q
    X = (rng.normal(size=(3000, 96)) + rng.normal(size=(20, 96))[y] / 2) / np.arange(1, 97) ** 0.5
    model = estimator("softmax", tol=1e-4).fit(np.float32(2 * X @ turn + 1.5), y)
    assert model.solver_ == "dual"
    assert len(model.history_) <= 10


@pytest.mark.parametrize("form", [sp.csr_array, np.array])
@pytest.mark.parametrize("kind", ["binary", "softmax"])
def test_a_warm_start_from_a_model_saves_epochs(kind, form):
    X, y, targets = problem(kind)
    model = estimator(kind, warm_start=True)
    cold = len(model.fit(form(X), y).history_)
    assert len(model.fit(form(X), y).history_) <= 0.8 * cold
    assert_optimal(model, kind, X, targets)


@pytest.mark.parametrize("form", [sp.csr_array, np.array])
@pytest.mark.parametrize("kind", ["binary", "softmax"])
def test_a_path_keeps_its_duals(kind, form, monkeypatch):
    X, y, _ = problem(kind)
    options, penalty = Options(solver="dual", tol=1e-6), Regularisation(0.0, 1.0, 1.0)
    with prepared(Data(form(X), y), Logistic(), penalty, options) as data:
        cold = data.solve(penalty, options)
        earlier = data.solve(Regularisation(0.0, 1.02, 1.0), options)
        monkeypatch.setattr(type(data.loss), "move_to", None)
        warm = data.solve(penalty, options, earlier)
    assert warm.solver == "dual"
    assert len(warm.history) < 0.7 * len(cold.history)
    assert warm.history[-1]["objective"] == pytest.approx(cold.history[-1]["objective"], rel=1e-6)


def test_many_classes_need_little_more_memory_than_their_duals(monkeypatch):
    monkeypatch.setattr(proof, "BLOCK_SCORES", 1 << 14)
    rng = np.random.default_rng(0)
    y = np.arange(6000) % 100
    X = np.float32(rng.normal(size=(100, 24))[y] + rng.normal(size=(6000, 24))) / 8
    tracemalloc.start()
    model = LogisticRegression(solver="dual").fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.solver_ == "dual"
    assert peak < 2 * 8 * len(y) * 100
