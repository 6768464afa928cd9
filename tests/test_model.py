import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import dask.array
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.special import expit, softmax

import fastlr
from fastlr.encoders.features import training_matrix
from fastlr.model import Model

RNG = np.random.default_rng(0)
X = sp.random_array((20, 6), density=0.6, format="csr", random_state=RNG)
MODELS = {
    "binary": Model(
        RNG.normal(size=(6, 1)), np.array([-0.2]), np.array(["no", "yes"]), link="logit"
    ),
    "softmax": Model(
        RNG.normal(size=(6, 3)), RNG.normal(size=3), np.array([2, 5, 7]), link="logit"
    ),
    "labels": Model(RNG.normal(size=(6, 3)), RNG.normal(size=3), np.arange(3), link="multilabel"),
    "huber": Model(RNG.normal(size=(6, 3)), np.zeros(3), np.arange(3), link="modified_huber"),
    "hinge": Model(RNG.normal(size=(6, 1)), np.zeros(1), np.arange(2)),
    "regression": Model(RNG.normal(size=6), np.array([3.0])),
    "targets": Model(RNG.normal(size=(6, 2)), RNG.normal(size=2)),
}


@pytest.fixture(params=MODELS)
def model(request):
    return MODELS[request.param]


def test_one_row_scores_as_it_does_in_a_matrix(model):
    methods = ["predict", "decision_function"] + ["predict_proba"] * model.probabilistic
    for method in methods:
        call = getattr(model, method)
        rows = np.concatenate([call(X[[row]]) for row in range(20)])
        assert (rows.shape, rows.dtype) == (call(X).shape, call(X).dtype)
        assert rows == pytest.approx(call(X))
    for row in range(20):
        cells = dict(zip(X[[row]].indices.tolist(), X[[row]].data, strict=True))
        for x in (cells, X[[row]], X.toarray()[row]):
            assert model.predict_one(x) == pytest.approx(model.predict(X)[row])


def test_probabilities_are_the_softmax_of_the_scores():
    model = MODELS["softmax"]
    expected = softmax(2 * model.weights[4] + model.offsets)
    np.testing.assert_allclose(model.predict_proba_one({4: 2.0}), expected)
    with pytest.raises(ValueError, match="no probabilities"):
        MODELS["regression"].predict_proba_one({4: 2.0})


def test_each_label_has_its_own_sigmoid():
    model = MODELS["labels"]
    scores = X @ model.weights + model.offsets
    np.testing.assert_allclose(model.predict_proba(X), expit(scores))
    np.testing.assert_allclose(np.exp(model.predict_log_proba(X)), expit(scores))
    np.testing.assert_allclose(model.predict_proba_one(X[[3]]), expit(scores[3]))
    np.testing.assert_array_equal(model.predict(X), scores > 0)


def test_an_offset_acts_as_columns_of_weight_one(model):
    outputs = len(model.offsets)
    offset = np.random.default_rng(1).normal(size=(20, outputs))
    extra = np.eye(outputs).reshape(outputs, *model.weights.shape[1:])
    wide, rows = (
        replace(model, weights=np.concatenate([model.weights, extra])),
        sp.hstack([X, offset]),
    )
    lazy = dask.array.from_array(X.toarray(), chunks=7)
    for method in ["predict", "decision_function"] + ["predict_proba"] * model.probabilistic:
        expected = getattr(wide, method)(rows)
        assert getattr(model, method)(X, offset.squeeze()) == pytest.approx(expected)
        assert getattr(model, method)(lazy, offset).compute() == pytest.approx(expected)
    assert model.predict_one(X[[2]], offset[2]) == pytest.approx(wide.predict(rows)[2])


@pytest.mark.parametrize(
    ("offset", "message"),
    [([1.0], "each of X's 20 rows"), (np.ones((20, 2)), "3 scores"), (np.nan, "must be finite")],
)
def test_a_bad_offset_is_named(offset, message):
    with pytest.raises(ValueError, match=message):
        MODELS["softmax"].predict(X, offset)


def test_scores_that_overflow_give_probabilities_or_an_error():
    model = Model(np.array([[9.0, 8.0, -1.0]]), np.zeros(3), np.arange(3), link="logit")
    assert model.predict_proba([[1.9e307]]).tolist() == [[1, 0, 0]]
    for call, x in [
        (model.predict_proba, [[1e308]]),
        (model.predict_log_proba, sp.csr_array([[1e308]])),
        (model.predict, sp.csc_array([[0], [1e308]])),
        (model.predict_proba_one, {0: 1e308}),
    ]:
        with pytest.raises(ValueError, match="overflows"):
            call(x)


def test_a_row_may_name_its_cells():
    frame = pd.DataFrame({"age": [3.0, 4.0], "job": ["a", "b"]})
    model = Model(np.array([1.0, 10.0, 100.0]), np.zeros(1), encoding=training_matrix(frame)[1])
    for x in ({"job": "b", "age": 4}, frame.iloc[1], frame[1:], {0: 4.0, 2: 1.0}):
        assert model.predict_one(x) == 104.0
    assert model.predict_one({"job": "unseen", "age": 4}) == 4.0
    with pytest.raises(ValueError, match="missing the column 'age'"):
        model.predict_one({"job": "b"})
    with pytest.raises(ValueError, match="NaN in row 0, column 'age'"):
        model.predict_one({"job": "b", "age": None})


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"offsets": np.zeros(2)}, "intercept_ needs"),
        ({"classes_": np.arange(2)}, "classes_ needs"),
        ({"classes_": None}, "classes_ is not set"),
        ({"weights": np.zeros((6, 3, 2))}, "a row for each output"),
        ({"weights": np.zeros((6, 0))}, "a row for each output"),
    ],
)
def test_parts_that_do_not_fit_are_refused(fields, message, tmp_path):
    model = replace(MODELS["softmax"], **fields)
    for call, argument in [
        (model.predict, X),
        (model.predict_proba, X[[0]]),
        (model.predict_one, {0: 1.0}),
        (model.predict_proba_one, {0: 1.0}),
        (model.save, tmp_path / "model"),
    ]:
        with pytest.raises(ValueError, match=message):
            call(argument)


@pytest.mark.parametrize("rows", [[0], [0, 1]])
def test_a_width_error_names_the_remedy(rows):
    with pytest.raises(ValueError, match="n_features=6"):
        MODELS["binary"].predict(X[rows][:, :5])


def test_a_saved_or_pickled_model_predicts_the_same(model, tmp_path):
    model.save(tmp_path / "model")
    for copy in (fastlr.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict(X), model.predict(X), strict=True)
        np.testing.assert_array_equal(copy.coef_, model.coef_, strict=True)


def test_threads_share_a_loaded_model(tmp_path):
    MODELS["softmax"].save(tmp_path / "model")
    model = fastlr.load(tmp_path / "model")
    assert not model.coef_.flags.writeable
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(lambda k: model.predict_proba_one(X[[k % 20]]), range(200)))
    np.testing.assert_allclose(rows, np.tile(model.predict_proba(X), (10, 1)))


def test_serving_imports_nothing_heavy(tmp_path):
    MODELS["binary"].save(tmp_path / "model")
    script = (
        "import sys, fastlr; fastlr.load(sys.argv[1]).predict_proba_one({0: 1.0});"
        "print(*{'sklearn', 'scipy', 'numba', 'narwhals', 'tqdm'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "model"])
    assert output.strip() == b""
