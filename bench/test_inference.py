"""`RidgeCV` at its defaults, and an unpenalised fit with clustered errors, from a pandas frame.

Adult's rows are clustered by age. statsmodels needs independent columns, and finding those is not
timed. With all of Adult's columns, five levels separate the classes and it runs to its limit of 35
iterations; so the work is also timed on the columns that have no such level.
"""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from sklearn import linear_model

import fastlr
from bench.paths import correlated
from bench.tables import load_table


@pytest.fixture(autouse=True)
def quiet():
    with warnings.catch_warnings(action="ignore"):
        yield


@pytest.mark.parametrize("contestant", ["fastlr", "scikit-learn"])
def test_ridge_cv(measure, contestant):
    X, y = correlated(50_000, 200)
    library, goal = (fastlr, 3) if contestant == "fastlr" else (linear_model, None)
    fit = library.RidgeCV().fit
    model = measure("RidgeCV, dense 50,000 x 200", contestant, fit, X, y, rounds=5, target=goal)
    measure.note(best_score=f"{model.best_score_:.9g}")


@pytest.mark.parametrize("contestant", ["fastlr", "statsmodels"])
@pytest.mark.parametrize("separated", [True, False])
def test_clustered_summary(measure, separated, contestant):
    sm = pytest.importorskip("statsmodels.api")
    frame, y = load_table("adult")
    if not separated:
        frame = frame.drop(columns=["workclass", "education", "native_country"])
    ages = frame["age"].to_numpy()

    def ours():
        table = (
            fastlr.LogisticRegression(penalty=None).fit(frame, y).summary(frame, y, cluster=ages)
        )
        return table.std_err[table.names.index("hours_per_week")], table.p_value

    def encoded():
        return sm.add_constant(pd.get_dummies(frame, drop_first=True, dtype=float))

    X = encoded().to_numpy()
    triangle, order = scipy.linalg.qr(X / np.linalg.norm(X, axis=0), mode="r", pivoting=True)
    kept = np.sort(order[np.abs(triangle.diagonal()) > 1e-10])

    def theirs():
        model = sm.Logit(y, encoded().iloc[:, kept])
        result = model.fit(disp=False, cov_type="cluster", cov_kwds={"groups": ages})
        return result.bse["hours_per_week"], result.pvalues

    work = "fit and clustered summary, Adult" + ("" if separated else " without three columns")
    function, goal = (ours, 10 if separated else None) if contestant == "fastlr" else (theirs, None)
    error, _ = measure(work, contestant, function, rounds=3, target=goal)
    measure.note(error_of_hours=f"{error:.7g}")
