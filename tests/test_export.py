import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastlr

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "size": RNG.normal(size=90),
        "job": RNG.choice(["cook", "clerk", "nurse"], 90),
        "note": [" ".join(RNG.choice(["red", "green", "blue", "grey"], 3)) for _ in range(90)],
    }
)
SCORE = FRAME["size"].to_numpy() + (FRAME["job"] == "cook").to_numpy() + RNG.normal(size=90)
THREE = np.array(["low", "mid", "top"])[np.digitize(SCORE, [0, 1])]
CASES = {
    "binary": ("LogisticRegression", {}, (SCORE > 0).astype(int)),
    "softmax": ("LogisticRegression", {}, THREE),
    "labels": ("LogisticRegression", {}, (SCORE[:, None] > [0, 0.5, 1]).astype(int)),
    "stream": ("SGDClassifier", {"random_state": 0}, THREE),
    "hinge": ("SGDClassifier", {"loss": "hinge", "random_state": 0}, THREE),
    "huber": ("SGDClassifier", {"loss": "modified_huber", "random_state": 0}, THREE),
    "ridge": ("Ridge", {}, SCORE),
    "targets": ("Ridge", {}, np.column_stack([SCORE, -SCORE])),
}


def fitted(case):
    name, settings, y = CASES[case]
    return getattr(fastlr, name)(features={"note": fastlr.Text()}, **settings).fit(FRAME, y)


@pytest.mark.parametrize("case", CASES)
def test_the_twin_predicts_the_same_from_the_encoded_rows(case, tmp_path):
    ours = fitted(case)
    ours.save(tmp_path / "model")
    for source in (ours, fastlr.load(tmp_path / "model")):
        twin, X = source.to_sklearn(), source.encode(FRAME)
        assert type(twin).__module__.startswith("sklearn.")
        assert X.shape == (90, len(ours.coef_names_))
        for method in ("predict", "predict_proba", "decision_function"):
            assert hasattr(twin, method) == hasattr(ours, method)
            if hasattr(ours, method):
                assert getattr(twin, method)(X) == pytest.approx(getattr(ours, method)(FRAME))


@pytest.mark.parametrize("case", ["binary", "softmax", "labels", "hinge", "ridge", "targets"])
def test_onnx_runs_the_twin(case):
    runtime = pytest.importorskip("onnxruntime")
    # skl2onnx 1.20 imports classes that scikit-learn 1.10 has removed.
    skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)
    ours = fitted(case)
    twin, X = ours.to_sklearn(), ours.encode(FRAME).toarray().astype(np.float32)
    options = {id(twin): {"zipmap": False}} if hasattr(twin, "classes_") else None
    graph = skl2onnx.to_onnx(twin, X[:1], options=options).SerializeToString()
    session = runtime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    predicted, *others = session.run(None, {"X": X})
    if hasattr(ours, "predict_proba"):
        assert_allclose(others[0], ours.predict_proba(FRAME), atol=1e-5)
    if others:
        assert_array_equal(predicted, ours.predict(FRAME))
    else:
        assert_allclose(predicted.squeeze(), ours.predict(FRAME), atol=1e-5)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("case", ["binary", "softmax", "ridge"])
def test_shap_values_of_the_twin_add_up_to_our_scores(case):
    shap, ours = pytest.importorskip("shap"), fitted(case)
    X = ours.encode(FRAME).toarray()
    explained = shap.LinearExplainer(ours.to_sklearn(), X)(X)
    scores = getattr(ours, "decision_function", ours.predict)(FRAME)
    assert_allclose(explained.values.sum(axis=1) + explained.base_values, scores, atol=1e-9)
