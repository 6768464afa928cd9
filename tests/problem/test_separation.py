import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import linprog

from fastlr.data.inputs import as_matrix
from fastlr.problem.separation import _strictly_positive, separating_columns
from tests.inference.samples import ones, plain, sample, summary

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
FIRST = np.arange(200) < 30


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("together", [False, True])
def test_separating_columns_get_no_p_value_and_the_others_keep_theirs(together, form):
    X, y = sample(2)
    marked = FIRST & (y == 1)
    noise = np.arange(200) % 7
    extra = np.c_[noise + marked, noise] if together else marked
    table = summary(plain(2), form(np.c_[X, extra]), y)
    assert table.separating == ["x4", "x5"][: 1 + together]
    assert np.isnan(table.p_value[4:-1]).all()
    rest = ones(np.c_[X, noise] if together else X)
    theirs = sm.Logit(y[~marked], rest[~marked]).fit(disp=False)
    assert_allclose(table.std_err[[0, 1, 2, 3, -1]], theirs.bse[[0, 1, 2, 3, -1]], rtol=1e-6)
    assert "separated by: x4" in str(table)
    assert "at the maximum" not in str(table)
    assert table.dependent == []
    effects = table.marginal_effects().std_err
    assert np.isnan(effects).tolist() == [False] * 4 + [True] * (1 + together)


@pytest.mark.parametrize(("direction", "names"), [([1, 0], ["x0"]), ([1, -1], ["x0", "x1"])])
def test_complete_separation_leaves_no_p_value(direction, names):
    X = sample(2)[0][:, :2]
    y = X @ direction > np.median(X @ direction)
    table = summary(plain(2), X, y)
    assert table.separating == names
    assert np.isnan(table.p_value).all()
    with pytest.raises(ValueError, match="not the optimum"):
        plain(2).fit(X, y).summary(X, ~y)


def test_a_reference_level_that_separates_takes_its_column_with_it():
    X, y = sample(2)
    levels = np.where(FIRST & (y == 0), "a", np.where(np.arange(200) % 2, "b", "c"))
    table = summary(plain(2), pd.DataFrame({"x": X[:, 0], "g": levels}), y)
    assert table.separating == ["g=b", "g=c"]
    assert np.isnan(table.p_value).tolist() == [False, True, True, True, True]


def test_a_class_that_a_level_lacks_leaves_the_other_classes_their_errors():
    X, y = sample(3)
    table = summary(plain(3), np.c_[X, FIRST & (y != 2)], y)
    assert table.separating == ["x4"]
    assert np.argwhere(np.isnan(table.p_value)).tolist() == [[1, 4]]


def test_separation_is_found_just_when_a_linear_programme_finds_it():
    found = []
    for seed in range(40):
        rng, classes = np.random.default_rng(seed), 2 + seed % 2
        X = rng.integers(-1, 2, (12 * classes, 4)).astype(float)
        y = (X @ rng.normal(size=(4, classes)) + rng.gumbel(size=(len(X), classes))).argmax(axis=1)
        y[:classes] = range(classes)
        unit = np.eye(classes)
        margins = np.array(
            [np.kron(x, unit[k] - e) for x, k in zip(ones(X), y, strict=True) for e in unit]
        )
        best = linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=(-1, 1))
        found.append(bool(summary(plain(classes), X, y).separating))
        assert found[-1] == (best.fun < -1e-6), seed
    assert 5 < sum(found) < 35


def test_degenerate_margins_are_judged_as_a_linear_programme_judges_them():
    """The nnls of SciPy 1.15 errs on seed 454."""
    for seed in range(400, 500, 2):
        rng = np.random.default_rng(seed)
        columns, rows = rng.integers(1, 12), rng.integers(2, 120)
        X = rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < 0.5)
        scores = X @ rng.normal(size=columns) * rng.choice([1, 5, 30]) + rng.logistic(size=rows)
        margins = X * np.sign(scores)[:, None]
        best = linprog(-margins.sum(axis=0), -margins, np.zeros(rows), bounds=(-1, 1))
        assert _strictly_positive(margins).any() == (best.fun < -1e-6), seed


def test_among_many_columns_those_that_separate_alone_are_named():
    y = np.arange(200) % 2
    X = sp.hstack([np.ones((200, 1)), sp.csr_array((200, 3000)), (FIRST & (y == 1))[:, None] * 1.0])
    matrix, free = as_matrix(X).checked(), np.ones(3003, dtype=bool)
    assert separating_columns(matrix, y, np.ones(200), np.zeros(200), free).tolist() == [3001]
