import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from fastlr import LinearRegression, LogisticRegression

THEIRS = {None: sm.OLS, 2: sm.Logit, 3: sm.MNLogit}


def plain(classes, **settings):
    return LogisticRegression(penalty=None, **settings) if classes else LinearRegression(**settings)


def titanic(data_folder):
    frame = pd.read_csv(data_folder / "tables" / "titanic.csv").dropna(subset=["Age", "Embarked"])
    return frame[["Sex", "Age", "Fare", "Embarked"]], frame


def dummies(frame, table):
    """The frame's columns as statsmodels takes them, and which of the table's names they are."""
    encoded = pd.get_dummies(frame, prefix_sep="=", drop_first=True).assign(intercept=1)
    return encoded.to_numpy(float), [table.names.index(name) for name in encoded]


def sample(classes=None, rows=200):
    rng = np.random.default_rng(0)
    X = rng.normal(2, 1, (rows, 4))
    if classes is None:
        return X, X @ [1, 0, -2, 0.1] + rng.normal(size=rows)
    scores = (X - 2) @ rng.normal(size=(4, classes)) / 2
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def summary(model, X, y, *given, **options):
    return model.fit(X, y, *given).summary(X, y, *given, **options)


def ones(X):
    return np.c_[X, np.ones(len(X))]


def assert_agrees(table, theirs, rtol):
    assert_allclose(table.coef, theirs.params.T, rtol=rtol, atol=1e-9)
    assert_allclose(table.std_err, theirs.bse.T, rtol=rtol)
    assert_allclose(table.statistic, theirs.tvalues.T, rtol=rtol, atol=rtol)
    assert_allclose(table.p_value, theirs.pvalues.T, atol=rtol)
    assert_allclose(table.conf_int(0.1), theirs.conf_int(0.1), rtol=rtol, atol=rtol)
    assert table.log_likelihood == pytest.approx(theirs.llf)
