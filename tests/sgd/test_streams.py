"""Streams of raw rows, and models that several threads use."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import fastlr
from fastlr import Category, SGDClassifier, SGDRegressor, Text

RNG = np.random.default_rng(0)
ROWS = [{"user": f"u{k % 7}", "age": 20.0 + k % 50} for k in range(300)]
LABELS = [int(row["user"] < "u3") for row in ROWS]


def test_a_blank_stream_gives_even_odds():
    model = SGDClassifier(grow=True)
    assert model.predict_proba_one({"a": "b"}).tolist() == [0.5, 0.5]
    assert model.predict_proba(ROWS[:3]).tolist() == [[0.5, 0.5]] * 3
    assert model.predict_one({}) is None
    assert SGDRegressor(grow=True).predict_one({"a": 1}) == 0


@pytest.mark.parametrize("features", [None, {"user": Category(hash_bits=8), "age": "drop"}])
def test_named_rows_grow_alike_one_by_one_and_in_batches(features, tmp_path):
    one, batch = (SGDClassifier(grow=True, shuffle=False, features=features) for _ in range(2))
    for row, label in zip(ROWS, LABELS, strict=True):
        one.learn_one(row, label)
    batch.partial_fit(ROWS[:3], LABELS[:3]).partial_fit(pd.DataFrame(ROWS[3:]), LABELS[3:])
    assert_allclose(one.predict_proba(ROWS), batch.predict_proba(ROWS), atol=1e-9)
    assert one.score(ROWS, LABELS) == 1
    one.save(tmp_path / "model")
    again = SGDClassifier.load(tmp_path / "model")
    for _ in range(30):
        again.learn_one({"user": "new", "device": "phone"}, 0).learn_one({"user": "u0"}, 1)
    assert again.predict_proba_one({"user": "new", "device": "phone", "unseen": 3})[0] > 0.9
    assert "device=phone" in again.coef_names_


def test_a_stream_may_start_with_an_empty_row_and_go_on_with_narrower_ones():
    model = SGDRegressor(grow=True).learn_one({}, 1.0).learn_one({"colour": "red"}, 2.0)
    assert model.coef_names_ == ["colour=red"]
    X = RNG.normal(size=(40, 300)) + 9
    narrow, padded = (SGDRegressor(grow=True, shuffle=False).partial_fit(X, X[:, 0]) for _ in "ab")
    narrow.partial_fit(X[:, :1], X[:, 0])
    assert_allclose(narrow.coef_, padded.partial_fit(X * (np.arange(300) < 1), X[:, 0]).coef_)


def test_tokens_grow_from_the_first_text():
    model = SGDClassifier(grow=True, features=Text(use_idf=False))
    for text, label in [("free entry", "spam"), ("see you soon", "ham"), ("win cash", "spam")] * 9:
        model.learn_one(text, label)
    assert model.predict(["cash prize", "you again"]).tolist() == ["spam", "ham"]
    assert model.predict_one("free cash") == "spam"


def test_a_refused_row_adds_no_level():
    model = SGDRegressor(grow=True).learn_one({"colour": "red", "size": 1}, 1.0)
    for row, target in [({"colour": "blue"}, np.nan), ({"colour": "blue", "size": np.nan}, 1)]:
        with pytest.raises(ValueError, match=r"(?i)nan|missing"):
            model.learn_one(row, target)
    assert model.coef_names_ == ["colour=red", "size"]


@pytest.mark.parametrize("how", [{"warm_start": True}, {"warm_start": True, "grow": True}])
def test_a_warm_start_matches_weights_by_name_and_adds_new_levels(how):
    years = RNG.normal(2000, 5, 400)
    old = pd.DataFrame({"id": ["m", "z"] * 200, "year": years})
    new = pd.DataFrame({"year": years, "id": ["a", "b", "m", "z"] * 100})
    model = SGDClassifier(random_state=0, **how).fit(old, [1, 0] * 200)
    before = model.predict_proba(old)
    still = pickle.loads(pickle.dumps(model)).set_params(max_iter=1, tol=None)
    still.fit(new, [1, 0] * 200, sample_weight=np.arange(400) == 2)
    assert_allclose(still.predict_proba(old), before, atol=0.01)
    probabilities = model.fit(new, [1, 0] * 200).predict_proba(new[:4])[:, 1]
    assert_allclose(probabilities, [1, 0, 1, 0], atol=0.01)


def test_a_pickle_goes_on_with_the_same_bits():
    rows = [dict(zip(RNG.permutation(30)[:9].tolist(), RNG.normal(size=9), strict=True))] * 50
    model = SGDClassifier(grow=True).learn_one({29: 1.0}, 0).learn_one(rows[0], 1)
    for k, row in enumerate(rows):
        twin = pickle.loads(pickle.dumps(model, protocol=k % 6))
        twin.predict_one(row)
        assert_array_equal(twin.learn_one(row, k % 2).coef_, model.learn_one(row, k % 2).coef_)


@pytest.fixture
def busy():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(4) as pool:
        yield pool
    sys.setswitchinterval(interval)


def test_readers_see_whole_models_while_two_threads_learn_and_grow(busy, tmp_path):
    """Columns 0 and 1 always come together, so their weights differ only in a torn model."""
    model = SGDClassifier(grow=True).partial_fit(np.ones((2, 2)), [0, 1])
    X, y = sp.csr_array(np.repeat(RNG.normal(size=(2000, 1)), 2, axis=1)), np.arange(2000) % 2

    def rows():
        for k in range(3000):
            model.learn_one({0: 1.0, 2 + 20 * k: 1.0, 1: 1.0}, k % 2)

    learners = [
        busy.submit(rows),
        busy.submit(lambda: [model.partial_fit(X, y) for _ in range(20)]),
    ]
    while not all(learner.done() for learner in learners):
        model.save(tmp_path / "model")
        for seen in (fastlr.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)), model):
            first, second = seen.coef_[0, :2]
            assert first == pytest.approx(second, abs=1e-9)
        assert np.isfinite([*model.predict_proba(X[:2])[0], *model.predict_proba_one({0: 1})]).all()
    for learner in learners:
        learner.result()
    assert model.t_ == 1 + 2 + 3000 + 20 * 2000
    assert_array_equal(model.coef_, pickle.loads(pickle.dumps(model)).coef_)


@pytest.mark.parametrize("learning_rate", ["auto", "constant"])
def test_no_call_writes_an_infinity_or_returns_a_nan(learning_rate):
    model = SGDClassifier(learning_rate=learning_rate, eta0=9).fit(np.eye(3) / 2, [0, 1, 2])
    before = model.coef_
    with pytest.raises(ValueError, match="overflows"):
        model.predict_proba_one({0: 1e308})
    for call in (
        lambda: model.learn_one({0: 1e308}, 1),
        lambda: model.partial_fit([[1e308] * 3], [0]),
    ):
        with pytest.raises(ValueError, match="diverged"):
            call()
    assert_array_equal(model.coef_, before)


@pytest.mark.parametrize("weight", [1e307, 1e-320])
def test_weights_that_cannot_be_summed_are_refused(weight):
    with pytest.raises(ValueError, match="largest of sample_weight"):
        SGDRegressor().partial_fit(np.eye(30), np.ones(30), np.full(30, weight))


@pytest.mark.parametrize("loss", ["squared_error", "huber"])
def test_no_mix_of_magnitudes_writes_an_infinity(loss):
    rng = np.random.default_rng(0)
    for _ in range(30):
        model = SGDRegressor(loss, penalty=None, grow=True).learn_one([1.0, 1.0], 1.0)
        for _ in range(40):
            x = rng.normal(size=2) * 10.0 ** rng.choice([0, 0, -300, -139, -50, 50, 139], 2)
            with suppress(FloatingPointError):
                model.learn_one(x, rng.normal() * 10.0 ** rng.choice([0, 100, 150]))
        assert np.isfinite(model.coef_).all()
