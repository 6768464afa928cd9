"""Columns that are offset, huge or nearly dependent reach the optimum of their tame twins."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from fastlr import LinearRegression, LogisticRegression, Ridge
from tests.logistic_truth import sample, words


def log_loss(model, X, y):
    return -model.predict_log_proba(X)[np.arange(len(y)), 1 * y].sum()


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("missing", [0, 5, 300])
@pytest.mark.parametrize("intercept", [True, False])
def test_start_and_end_times_give_the_duration(form, missing, intercept):
    rng = np.random.default_rng(0)
    start = 1.7e9 + rng.uniform(0, 3e7, 1000)
    end = start + rng.exponential(0.2, 1000)
    y = 10 * (end - start - 0.2) + rng.logistic(size=1000) > 0
    start[:missing] = end[:missing] = 0.0
    raw, tame = np.c_[start, end], np.c_[start / 1e9, end - start]
    model = LogisticRegression(penalty=None, fit_intercept=intercept)
    least = log_loss(model.fit(tame, y), tame, y)
    assert log_loss(model.fit(form(raw), y), raw, y) == pytest.approx(least, rel=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_cubic_in_the_year_is_one_in_the_centred_year(classes):
    X, y = sample(500, 1, classes)
    year = 2020 + np.round(2 * X)
    raw, tame = (it ** [1, 2, 3] for it in (year, year - 2020))
    least = log_loss(LogisticRegression(penalty=None).fit(tame, y), tame, y)
    assert log_loss(LogisticRegression(penalty=None).fit(raw, y), raw, y) == pytest.approx(least)


@pytest.mark.parametrize("cell", [1e12, 1e17, 3e38])
@pytest.mark.parametrize("settings", [{}, {"tol": 1e-4}, {"penalty": None}, {"solver": "cg"}])
@pytest.mark.parametrize("agrees", [True, False])
def test_one_huge_cell_only_fixes_its_columns_sign(cell, settings, agrees):
    X, y = sample(200, 3)
    rest, row = LogisticRegression(**settings).fit(X[1:], y[1:]), X[0].copy()
    row[0] = cell * np.sign(rest.coef_[0, 0]) * (1 if y[0] == agrees else -1)
    expected = rest.coef_[0]
    if not agrees:
        expected = np.append(0, LogisticRegression(**settings).fit(X[1:, 1:], y[1:]).coef_)
    model = LogisticRegression(**settings).fit(np.vstack([row, X[1:]]), y)
    assert_allclose(model.coef_[0], expected, atol=0.02)


def test_ridge_finds_a_duration_beside_thousands_of_ids():
    rng = np.random.default_rng(0)
    start, duration = 1.7e9 + rng.uniform(0, 3e7, 12_000), rng.exponential(1, 12_000)
    ids = sp.csr_array((np.ones(12_000), rng.integers(6000, size=12_000), np.arange(12_001)))
    X, y = sp.hstack([ids, np.c_[start, start + duration]]), duration + rng.normal(0, 0.3, 12_000)
    assert_allclose(Ridge().fit(X, y).coef_[-2:], [-1, 1], atol=0.02)


def test_two_timestamps_cost_a_wide_fit_few_iterations():
    (X, y), rng = words(classes=4), np.random.default_rng(0)
    start = 1.7e9 + np.round(1e6 * rng.normal(size=len(y)))
    timed = sp.hstack([X, np.c_[start, start + rng.integers(3600, size=len(y))]], format="csr")
    assert LogisticRegression().fit(timed, y).n_iter_ <= 2 * LogisticRegression().fit(X, y).n_iter_


def test_shifting_float32_columns_takes_one_copy_of_their_type():
    X, y = sample(20_000, 100)
    X = (X + 30).astype(np.float32)
    tracemalloc.start()
    LogisticRegression().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.6 * X.nbytes


@pytest.mark.parametrize("estimator", [LinearRegression(), LogisticRegression(penalty=None)])
def test_no_penalty_and_too_many_columns_to_factor_still_finds_a_short_combination(estimator):
    rng, rows = np.random.default_rng(0), 5100 * 25
    ids = sp.csr_array((np.ones(rows), np.arange(rows) % 5100, np.arange(rows + 1)))
    a, b = rng.normal(size=(2, rows)) * (rng.random(rows) < 0.2)
    y = b + rng.logistic(size=rows) > 0
    raw, tame = (sp.hstack([ids, np.c_[a, it]], format="csr") for it in (a + 1e-7 * b, b))
    expected = estimator.fit(tame, y).coef_.flat[-1]
    assert 1e-7 * estimator.fit(raw, y).coef_.flat[-1] == pytest.approx(expected, rel=1e-2)
