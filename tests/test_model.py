import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.special import softmax

import fastlr
from fastlr.data.features import training_matrix
from fastlr.model import Model

RNG = np.random.default_rng(0)
X = sp.random_array((20, 6), density=0.6, format="csr", random_state=RNG)
MODELS = {
    "binary": Model(RNG.normal(size=(6, 1)), np.array([-0.2]), np.array(["no", "yes"]), True),
    "softmax": Model(RNG.normal(size=(6, 3)), RNG.normal(size=3), np.array([2, 5, 7]), True),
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


def test_a_row_may_name_its_cells():
    frame = pd.DataFrame({"age": [3.0, 4.0], "job": ["a", "b"]})
    model = Model(np.array([1.0, 10.0, 100.0]), np.zeros(1), encoding=training_matrix(frame)[1])
    for x in ({"job": "b", "age": 4}, frame.iloc[1], frame[1:], {0: 4.0, 2: 1.0}):
        assert model.predict_one(x) == 104.0
    assert model.predict_one({"job": "unseen", "age": 4}) == 4.0
    with pytest.raises(ValueError, match="missing:\n- age"):
        model.predict_one({"job": "b"})
    with pytest.raises(ValueError, match="'age' is None"):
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
