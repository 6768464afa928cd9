import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from fastlr import LinearRegression, Ridge
from tests.inference.samples import THEIRS, assert_agrees, dummies, ones, plain, sample, summary

GROUPS = np.random.default_rng(0).integers(0, 25, 200)


def options(kind):
    """Ours, and statsmodels'."""
    if kind == "cluster":
        return {"cluster": GROUPS}, {"cov_type": kind, "cov_kwds": {"groups": GROUPS}}
    return {"errors": kind}, {"cov_type": kind}


kinds = pytest.mark.parametrize("kind", ["HC0", "HC1", "HC3", "cluster"])


@kinds
@pytest.mark.parametrize("classes", [None, 2, 3])
def test_errors_agree_with_statsmodels(classes, kind, form):
    (X, y), (ours, theirs) = sample(classes), options(kind)
    table = summary(plain(classes), form(X), y, **ours)
    assert_agrees(table, THEIRS[classes](y, ones(X)).fit(disp=False, **theirs), 1e-6)


@kinds
def test_a_weighted_row_is_one_draw(kind):
    (X, y), (ours, theirs), weights = sample(), options(kind), np.linspace(0.1, 9, 200)
    table = summary(LinearRegression(), X, y, weights, **ours)
    assert_allclose(table.std_err, sm.WLS(y, ones(X), weights).fit(**theirs).bse)
    X, y = sample(2)
    once, scaled = (summary(plain(2), X, y, size * weights, **ours) for size in (1, 1000))
    assert_allclose(once.std_err, scaled.std_err, rtol=1e-6)


def test_rows_without_weight_count_for_nothing():
    (X, y), kept = sample(2), GROUPS > 3
    table = summary(plain(2), X, y, kept, cluster=GROUPS)
    assert_allclose(
        table.std_err, summary(plain(2), X[kept], y[kept], cluster=GROUPS[kept]).std_err
    )


@pytest.mark.parametrize("kind", ["HC3", "cluster"])
@pytest.mark.parametrize("classes", [None, 2, 3])
def test_close_timestamps_lose_no_digits(classes, kind, form):
    (X, y), (ours, _) = sample(classes), options(kind)
    X = np.round(X * 64)
    start = 1.7e9 + 1e5 * X[:, 0]
    table = summary(plain(classes), form(np.c_[start, start + X[:, 1], X[:, 2:]]), y, **ours)
    expected = summary(plain(classes), X, y, **ours).std_err[..., 1:4]
    assert_allclose(table.std_err[..., 1:4], expected, rtol=1e-5)


def test_a_penalty_is_in_the_bread():
    (X, y), model = sample(), Ridge(30.0)
    table, A = summary(model, X, y, errors="HC0"), ones(X)
    influence = (y - model.predict(X)) * np.linalg.solve(A.T @ A + np.diag([30] * 4 + [0]), A.T)
    assert_allclose(table.covariance, influence @ influence.T)


def test_hc3_gives_no_error_to_a_level_of_one_row():
    X, y = sample()
    table = summary(LinearRegression(), np.c_[X, np.arange(200) == 0], y, errors="HC3")
    others = summary(LinearRegression(), X[1:], y[1:], errors="HC3").std_err
    assert_allclose(table.std_err, np.insert(others, 4, np.nan))


def test_adult_agrees_with_statsmodels(data_folder):
    frame = pd.read_csv(data_folder / "tables" / "adult-train.csv", header=None, nrows=6000)
    X, y = frame[[0, 2, 4, 8, 9, 10, 12]].rename(columns=str), frame[14]
    table = summary(plain(2), X, y, cluster=frame[13])
    A, places = dummies(X, table)
    groups = {"groups": pd.factorize(frame[13])[0]}
    theirs = sm.Logit(y == " >50K", A).fit(disp=False, cov_type="cluster", cov_kwds=groups)
    assert_allclose(table.statistic[places], theirs.tvalues, rtol=1e-6)
    effects = table.marginal_effects().std_err[places[:-1]]
    assert_allclose(effects, theirs.get_margeff().margeff_se, rtol=1e-6)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"cluster": ["a"] * 200}, "only one group"),
        ({"cluster": GROUPS[1:]}, r"shape \(199,\), but X has 200 rows"),
        ({"cluster": np.c_[GROUPS, GROUPS]}, "one group for each row"),
        ({"cluster": "region"}, "one group for each row"),
        ({"cluster": ["a", "b"] * 99 + ["a", np.nan]}, "missing group in row 199"),
        ({"cluster": [1, None] * 100}, "missing group in row 1"),
        ({"cluster": pd.array(["a", "b", None, "c"] * 50, "string")}, "missing group in row 2"),
        ({"cluster": np.array([1, 2, 3, "NaT"] * 50, "M8[D]")}, "missing group in row 3"),
        ({"cluster": GROUPS, "errors": "HC3"}, "cannot go with cluster"),
        ({"errors": "robust"}, "errors is 'robust'"),
    ],
)
def test_bad_options_name_their_cause(given, message):
    with pytest.raises(ValueError, match=message):
        summary(LinearRegression(), *sample(), **given)


def test_a_joint_test_needs_more_clusters_than_coefficients():
    table = summary(LinearRegression(), *sample(), cluster=GROUPS % 3)
    assert "too short" in table.notes[1]
    assert table.wald_test([0, 1]).degrees_of_freedom == 2
    with pytest.raises(ValueError, match="more clusters than coefficients"):
        table.wald_test([0, 1, 2])
