"""Logistic regression from a frame of strings and numbers, and its standard errors."""

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fastlr
from bench.tables import load_table

pytestmark = [
    pytest.mark.parametrize("name", ["adult", "synthetic"]),
    pytest.mark.filterwarnings("ignore"),
]


def categorical(frame):
    return list(frame.select_dtypes(exclude="number"))


def note_objective(measure, y, chances, coef):
    measure.note(objective=f"{log_loss(y, chances, normalize=False) + np.sum(coef**2) / 2:.8g}")


def test_fit(measure, name):
    frame, y = load_table(name)
    model = fastlr.LogisticRegression()
    measure(f"LogisticRegression, {name} frame", "fastlr", model.fit, frame, y, target=2)
    note_objective(measure, y, model.predict_proba(frame), model.coef_)


def test_fit_by_pipeline(measure, name):
    frame, y = load_table(name)
    encoder = make_column_transformer(
        (OneHotEncoder(), categorical(frame)), remainder="passthrough"
    )
    model = make_pipeline(encoder, linear_model.LogisticRegression(solver="newton-cholesky"))
    measure(f"LogisticRegression, {name} frame", "scikit-learn", model.fit, frame, y)
    note_objective(measure, y, model.predict_proba(frame), model[-1].coef_)


def test_fit_by_glum(measure, name):
    glum = pytest.importorskip("glum")
    frame, y = load_table(name)
    # Not timed, though the others start from strings.
    frame = frame.astype(dict.fromkeys(categorical(frame), "category"))
    model = glum.GeneralizedLinearRegressor(family="binomial", alpha=1 / len(y), l1_ratio=0)
    measure(f"LogisticRegression, {name} frame", "glum", model.fit, frame, y)
    note_objective(measure, y, model.predict(frame), model.coef_)


def test_summary(measure, name):
    frame, y = load_table(name)

    def summarise():
        table = fastlr.LogisticRegression(penalty=None).fit(frame, y).summary(frame, y)
        return table.log_likelihood, table.p_value

    likelihood, _ = measure(f"fit and summary, {name} frame", "fastlr", summarise, target=5)
    measure.note(log_likelihood=f"{likelihood:.8g}")


def test_summary_by_statsmodels(measure, name):
    sm = pytest.importorskip("statsmodels.api")
    frame, y = load_table(name)

    def encoded():
        return sm.add_constant(pd.get_dummies(frame, drop_first=True, dtype=float))

    # Logit needs independent columns, which Adult's are not. Finding some is not timed.
    X = encoded().to_numpy()
    triangle, order = scipy.linalg.qr(X / np.linalg.norm(X, axis=0), mode="r", pivoting=True)
    kept = np.sort(order[np.abs(triangle.diagonal()) > 1e-10])

    def summarise():
        result = sm.Logit(y, encoded().iloc[:, kept]).fit(disp=False)
        return result.llf, result.pvalues

    likelihood, _ = measure(f"fit and summary, {name} frame", "statsmodels", summarise, rounds=1)
    measure.note(log_likelihood=f"{likelihood:.8g}")
