import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import config_context, linear_model
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fastlr

RNG = np.random.default_rng(0)
CELLS = {
    "size": RNG.normal(size=200).tolist(),
    "job": RNG.choice(["cook", "clerk", None], 200).tolist(),
    "town": RNG.choice(list("abcd"), 200).tolist(),
}
FRAME = pd.DataFrame(CELLS)
Y = (FRAME["size"] + (FRAME["job"] == "cook") + RNG.normal(size=200) > 0).to_numpy(int)
ESTIMATORS = {
    "LogisticRegression": {"class_weight": {0: 2.0}},
    "LogisticRegressionCV": {"Cs": np.array([0.1, 1.0]), "cv": 2},
    "SGDClassifier": {"random_state": 0},
    "SGDRegressor": {"random_state": 0},
    "LinearRegression": {},
    "Ridge": {"alpha": 3},
}


@pytest.fixture(params=ESTIMATORS)
def estimator(request):
    return getattr(fastlr, request.param)(**ESTIMATORS[request.param])


def public(estimator):
    names = [name for name in vars(estimator) if not name.startswith("_")]
    return {name: vars(estimator)[name] for name in names if name not in estimator._unsaved}


def test_a_file_and_a_pickle_give_the_estimator_again(estimator, tmp_path):
    estimator.fit(FRAME, Y).save(tmp_path / "model")
    twins = type(estimator).load(tmp_path / "model"), pickle.loads(pickle.dumps(estimator))
    for twin in twins:
        np.testing.assert_equal(public(twin), public(estimator))
    for twin in (*twins, fastlr.load(tmp_path / "model")):
        assert twin.feature_names_in_.tolist() == list(CELLS)
        turned = pl.DataFrame(CELLS).select(reversed(CELLS))
        np.testing.assert_array_equal(twin.predict(turned), estimator.predict(FRAME), strict=True)


def test_an_unfitted_estimator_pickles_but_does_not_save(estimator, tmp_path):
    estimator.note = {1}
    twin = copy.deepcopy(estimator)
    np.testing.assert_equal(vars(twin), vars(estimator))
    with pytest.raises(NotFittedError):
        twin.save(tmp_path / "model")


def test_a_refit_on_an_array_forgets_the_frame(estimator):
    estimator.fit(FRAME, Y)
    assert (estimator.n_features_in_, len(estimator.coef_names_)) == (3, 8)
    with pytest.raises(ValueError, match="now missing:\n- job"):
        estimator.predict(FRAME.drop(columns="job"))
    assert not hasattr(estimator.fit(FRAME[["size"]].to_numpy(), Y), "feature_names_in_")


def test_one_row_may_name_its_cells(estimator):
    estimator.fit(FRAME, Y)
    rows = FRAME[:9].to_dict("records")
    assert [estimator.predict_one(row) for row in rows] == pytest.approx(
        estimator.predict(FRAME[:9])
    )
    if is_classifier(estimator):
        found = [estimator.predict_proba_one(row) for row in rows]
        np.testing.assert_allclose(found, estimator.predict_proba(FRAME[:9]))


def test_a_reloaded_sgd_goes_on_as_the_original_does(tmp_path):
    original = fastlr.SGDClassifier(penalty="elasticnet").partial_fit(FRAME, Y, classes=[0, 1])
    original.save(tmp_path / "model")
    twins = fastlr.SGDClassifier.load(tmp_path / "model"), pickle.loads(pickle.dumps(original))
    original.partial_fit(FRAME, Y)
    for twin in twins:
        np.testing.assert_array_equal(twin.partial_fit(FRAME, Y).coef_, original.coef_)


def test_a_parameter_that_is_code_is_pickled_but_saved_as_text(tmp_path):
    seeded = np.random.RandomState(5)
    estimator = fastlr.LogisticRegressionCV(Cs=2, cv=KFold(2), random_state=seeded).fit(FRAME, Y)
    assert pickle.loads(pickle.dumps(estimator)).cv.n_splits == 2
    estimator.save(tmp_path / "model")
    loaded = fastlr.LogisticRegressionCV.load(tmp_path / "model")
    assert loaded.random_state.rand() == seeded.rand()
    with pytest.raises(ValueError, match=r"KFold\(n_splits=2.*set this parameter again"):
        clone(loaded).fit(FRAME, Y)
    assert loaded.set_params(cv=KFold(2)).fit(FRAME, Y).C_ == estimator.C_


def test_the_wrong_class_names_the_right_one(tmp_path):
    fastlr.LogisticRegression().fit(FRAME, Y).save(tmp_path / "model")
    with pytest.raises(ValueError, match=r"use LogisticRegression\.load"):
        fastlr.SGDClassifier.load(tmp_path / "model")


def test_a_newer_pickle_says_so():
    estimator = fastlr.LogisticRegression()
    with pytest.raises(ValueError, match="version 3"):
        estimator.__setstate__(estimator.__getstate__() | {"version": 3})


@pytest.mark.parametrize("name", ["LogisticRegression", "SGDClassifier"])
def test_coefficients_may_be_set_by_hand(name):
    estimator = getattr(fastlr, name)()
    estimator.coef_, estimator.intercept_, estimator.n_features_in_ = np.eye(3, 2), 0.0, 2
    estimator.classes_ = ["a", "b"]
    for call, x in [(estimator.predict, [[1, 0]]), (estimator.predict_one, {0: 1})]:
        with pytest.raises(ValueError, match=r"classes_ needs shape \(3,\)"):
            call(x)
    estimator.classes_ = ["a", "b", "c"]
    assert estimator.predict([[1, 0], [0, 1], [-1, -1]]).tolist() == ["a", "b", "c"]


def test_with_no_penalty_the_first_level_is_the_reference():
    fitted = fastlr.LinearRegression().fit(FRAME[["town"]], Y)
    means = pd.Series(Y).groupby(FRAME["town"]).mean().to_numpy()
    np.testing.assert_allclose(fitted.coef_, means - means[0])
    fitted = fastlr.LogisticRegression(C=np.inf).fit(FRAME[["town"]], Y)
    odds = np.log(means / (1 - means))
    np.testing.assert_allclose(fitted.coef_[0], odds - odds[0], rtol=1e-4)


@pytest.mark.parametrize(
    ("file", "options", "target"),
    [
        ("titanic.csv", {}, "Survived"),
        ("bank.csv", {"sep": ";"}, "y"),
        ("adult-train.csv", {"names": list("abcdefghijklmno")}, "o"),
    ],
)
def test_public_tables_fit_as_a_pipeline_does(data_folder, file, options, target):
    X = pd.read_csv(data_folder / "tables" / file, **options).fillna({"Age": 28})
    X = X.drop(columns=["Name", "Ticket"], errors="ignore")
    y, words = X.pop(target), list(X.select_dtypes(exclude="number"))
    pipeline = make_pipeline(
        make_column_transformer((OneHotEncoder(), words), remainder="passthrough"),
        linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10),
    )
    found = fastlr.LogisticRegression().fit(X, y).predict_proba(X)
    np.testing.assert_allclose(found, pipeline.fit(X, y).predict_proba(X), atol=1e-3)


def test_a_subclass_with_its_own_parameters_is_saved(tmp_path):
    class Scaled(fastlr.Ridge):
        def __init__(self, scale=1):
            super().__init__(alpha=10 * scale)
            self.scale = scale

    Scaled(2).fit(FRAME, Y).save(tmp_path / "model")
    again = Scaled.load(tmp_path / "model").fit(FRAME, Y)
    assert (again.scale, again.alpha) == (2, 20)


@pytest.mark.parametrize("name", ["LogisticRegression", "SGDClassifier"])
def test_a_missing_label_in_a_list_of_strings_is_not_a_class(name):
    with pytest.raises(ValueError, match="nan in row 1"):
        getattr(fastlr, name)().fit(np.eye(3), ["a", np.nan, "b"])


@pytest.mark.parametrize("name", ["LogisticRegression", "Ridge", "SGDClassifier", "SGDRegressor"])
def test_masked_targets_are_refused(name):
    with pytest.raises(ValueError, match="y has masked values"):
        getattr(fastlr, name)().fit(np.eye(3), np.ma.masked_equal([0, 1, 2], 2))


def test_a_target_in_another_order_than_the_frame_is_refused(estimator):
    y, turned = pd.Series(Y), FRAME[::-1]
    with pytest.raises(ValueError, match="index in another order"):
        estimator.fit(turned, y)
    estimator.fit(turned, y[::-1]).fit(FRAME, y.set_axis(range(5, 205)))
    with pytest.raises(ValueError, match="index in another order"):
        estimator.score(turned, y)


def test_an_offset_is_routed_to_fit_predict_and_score():
    X, offset = FRAME[["size"]], np.linspace(-2, 2, 200)
    expected = fastlr.LogisticRegression().fit(X, Y, offset=offset)
    with config_context(enable_metadata_routing=True):
        inner = fastlr.LogisticRegression().set_fit_request(offset=True)
        inner.set_predict_proba_request(offset=True).set_score_request(offset=True)
        pipeline = make_pipeline(inner).fit(X, Y, offset=offset)
        found = pipeline.predict_proba(X, offset=offset)
        assert pipeline.score(X, Y, offset=offset) == np.mean(found.argmax(axis=1) == Y)
    np.testing.assert_array_equal(found, expected.predict_proba(X, offset))


def test_parameters_that_name_columns_are_saved_whole(tmp_path):
    settings = {
        "features": {("job", "town"): fastlr.Category(min_frequency=2), "town": "drop"},
        "bounds": {"size": (None, 0.5), "job": (-np.inf, 1)},
        "penalty_factor": {"size": 0},
    }
    original = fastlr.LogisticRegression(**settings).fit(FRAME, Y)
    original.save(tmp_path / "model")
    loaded = fastlr.LogisticRegression.load(tmp_path / "model")
    assert loaded.get_params() == original.get_params()
    np.testing.assert_array_equal(loaded.fit(FRAME, Y).coef_, original.coef_)
