import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fastlr
from bench.tables import load_table

TIGHT = {
    "LogisticRegression": {"solver": "newton-cholesky", "tol": 1e-11},
    "Ridge": {"solver": "svd"},
}


# The peer's Hessian is ill-conditioned in these units, and it says so.
@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
@pytest.mark.parametrize("estimator", TIGHT)
@pytest.mark.parametrize("name", ["titanic", "bank", "adult"])
def test_a_frame_predicts_as_a_one_hot_pipeline_does(name, estimator, data_folder):
    frame, y = load_table(name)
    train = np.arange(len(y)) % 4 > 0
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), list(frame.select_dtypes(exclude="number"))),
        remainder="passthrough",
        sparse_threshold=0,
    )
    theirs = make_pipeline(encoder, getattr(linear_model, estimator)(**TIGHT[estimator]))
    theirs.fit(frame[train], y[train])
    ours = getattr(fastlr, estimator)().fit(frame[train], y[train])
    method = "predict" if estimator == "Ridge" else "predict_proba"
    expected = getattr(theirs, method)(frame[~train])
    assert_allclose(getattr(ours, method)(frame[~train]), expected, atol=1e-3)
    cells = frame[~train].astype(object).where(frame.notna(), None)
    reordered = pl.DataFrame({column: cells[column].tolist() for column in frame.columns[::-1]})
    assert_allclose(getattr(ours, method)(reordered), expected, atol=1e-3)


def test_adults_education_number_is_found_to_depend_on_its_levels(data_folder):
    frame, y = load_table("adult")
    table = fastlr.LinearRegression().fit(frame, y).summary(frame, y)
    education = next(names for names in table.dependent if "education_num" in names)
    assert all(name.startswith(("education", "intercept")) for name in education)
    assert np.isfinite(table.std_err[table.names.index("age")])
