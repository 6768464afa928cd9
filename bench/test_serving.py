"""Scoring with a fitted LogisticRegression: one row, and a data frame."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fastlr
from bench.tables import load_table

WIDTH = 2**18
RNG = np.random.default_rng(0)
ROW = sp.random(1, WIDTH, density=100 / WIDTH, format="csr", random_state=RNG)
ENTRIES = dict(zip(ROW.indices.tolist(), ROW.data.tolist(), strict=True))


def with_weights(model, classes):
    outputs = 1 if classes == 2 else classes
    model.coef_ = np.asfortranarray(RNG.normal(size=(outputs, WIDTH)))
    model.intercept_, model.classes_ = np.zeros(outputs), np.arange(classes)
    return model


@pytest.mark.parametrize("classes", [2, 10])
@pytest.mark.parametrize("contestant", ["fastlr", "scikit-learn"])
def test_one_sparse_row(measure, contestant, classes):
    library, target = (fastlr, 20) if contestant == "fastlr" else (linear_model, None)
    score = with_weights(library.LogisticRegression(), classes).predict_proba
    measure(f"predict_proba, one CSR row, {classes} classes", contestant, score, ROW, target=target)


@pytest.mark.parametrize("contestant", ["fastlr", "fastlr.load", "river"])
def test_one_dict(measure, contestant, tmp_path):
    model, target = with_weights(fastlr.LogisticRegression(), 2), 2
    if contestant == "fastlr.load":
        model.save(tmp_path / "model")
        model = fastlr.load(tmp_path / "model")
    elif contestant == "river":
        model, target = pytest.importorskip("river.linear_model").LogisticRegression(), None
        model.learn_one(ENTRIES, True)
    work = "predict_proba_one of LogisticRegression, dict of 100"
    measure(work, contestant, model.predict_proba_one, ENTRIES, target=target)


@pytest.mark.parametrize("name", ["adult", "synthetic"])
@pytest.mark.parametrize("contestant", ["fastlr", "scikit-learn"])
def test_a_frame(measure, contestant, name):
    (frame, y), model = load_table(name), fastlr.LogisticRegression()
    if contestant == "scikit-learn":
        words = OneHotEncoder(), list(frame.select_dtypes(exclude="number"))
        encoder = make_column_transformer(words, remainder="passthrough")
        model = make_pipeline(encoder, linear_model.LogisticRegression(solver="newton-cholesky"))
    measure(f"predict_proba, {name} frame", contestant, model.fit(frame, y).predict_proba, frame)
