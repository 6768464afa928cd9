"""Losses, offsets, shares and many labels, against scikit-learn and the exact solvers."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn import linear_model

from fastlr import LogisticRegression, Ridge, SGDClassifier, SGDRegressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 4))
SCORES, OFFSETS = X @ RNG.normal(size=(4, 3)), RNG.normal(size=(400, 3))
NOISY = SCORES + RNG.gumbel(size=SCORES.shape)
LONG = {"alpha": 1 / 400, "max_iter": 150, "tol": None, "random_state": 0}


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "modified_huber"])
def test_margin_losses_are_scikit_learns(loss, classes):
    y = NOISY[:, :classes].argmax(axis=1)
    plain = {
        "learning_rate": "constant",
        "eta0": 0.02,
        "shuffle": False,
        "max_iter": 2,
        "tol": None,
    }
    theirs = linear_model.SGDClassifier(loss, alpha=0.01, **plain).fit(X, y)
    ours = SGDClassifier(loss, alpha=0.01, **plain).fit(X, y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-9)
    assert hasattr(ours, "predict_proba") == (loss == "modified_huber")
    if loss == "modified_huber":
        assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)
        assert_allclose(ours.predict_proba_one(X[0]), theirs.predict_proba(X[:1])[0], atol=1e-9)
    slow = {"alpha": 0.1, "max_iter": 200, "tol": None, "random_state": 0}
    optimum = linear_model.SGDClassifier(loss, learning_rate="invscaling", eta0=0.05, **slow)
    assert_allclose(SGDClassifier(loss, **slow).fit(X, y).coef_, optimum.fit(X, y).coef_, atol=0.03)


def test_huber_is_scikit_learns_and_ignores_wild_targets():
    y = np.where(np.arange(400) % 20, X @ [1, 2, 3, 4], 1e4)
    plain = {"learning_rate": "invscaling", "shuffle": False, "max_iter": 2, "tol": None}
    theirs = linear_model.SGDRegressor("huber", epsilon=2, alpha=0.01, **plain).fit(X, y)
    ours = SGDRegressor("huber", epsilon=2, alpha=0.01, **plain).fit(X, y)
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert_allclose(SGDRegressor("huber", random_state=0).fit(X, y).coef_, [1, 2, 3, 4], atol=0.05)


@pytest.mark.parametrize(
    ("y", "settings", "offset"),
    [
        (NOISY[:, 0] > 0, {}, OFFSETS[:, 0]),
        (NOISY.argmax(axis=1), {}, OFFSETS),
        (expit(NOISY[:, 0]), {"targets": "probabilities"}, None),
        (softmax(NOISY, axis=1), {"targets": "probabilities", "class_weight": {0: 2}}, OFFSETS),
        (NOISY > 0, {}, OFFSETS[:, 0]),
        (sp.csr_array(NOISY > 0), {}, None),
    ],
)
def test_every_kind_of_target_leads_to_the_exact_model(y, settings, offset):
    exact = LogisticRegression(**settings).fit(X, y, offset=offset)
    model = SGDClassifier(**LONG, **settings).fit(X, y, offset=offset)
    assert_allclose(model.predict_proba(X, offset), exact.predict_proba(X, offset), atol=0.04)
    first = None if offset is None else offset[0]
    assert_allclose(model.predict_proba_one(X[0], first), model.predict_proba(X, offset)[0])
    assert_array_equal(model.predict_one(X[0], first), model.predict(X, offset)[0])
    if not sp.issparse(y):
        twin = SGDClassifier(**LONG, **settings).fit(X, y, offset=offset)
        twin.partial_fit(X[:1], y[:1], offset=None if offset is None else offset[:1])
        assert_allclose(model.learn_one(X[0], y[0], first).coef_, twin.coef_)


def test_a_regressions_offset_is_taken_from_its_target():
    y, offset = NOISY[:, 0], OFFSETS[:, 0]
    model = SGDRegressor(**LONG).fit(X, y, offset=offset)
    assert_allclose(model.coef_, SGDRegressor(**LONG).fit(X, y - offset).coef_)
    assert_allclose(model.coef_, Ridge().fit(X, y - offset).coef_, atol=0.03)
    assert_allclose(model.predict_one(X[0], 2.0), model.predict(X[:1])[0] + 2)


def test_labels_grow_and_are_saved(tmp_path):
    model = SGDClassifier(grow=True, shuffle=False).partial_fit(X, NOISY[:, :2] > 0)
    model.partial_fit(X, NOISY > 0).save(tmp_path / "model")
    loaded = SGDClassifier.load(tmp_path / "model").partial_fit(X, NOISY > 0)
    assert_array_equal(loaded.coef_, model.partial_fit(X, NOISY > 0).coef_)
    assert (loaded.predict(X) == (SCORES > -0.5)).mean() > 0.9


@pytest.mark.parametrize(
    ("settings", "y", "offset", "message"),
    [
        ({}, NOISY[:, 0] > 0, np.zeros(3), "offset"),
        ({}, NOISY[:, 0] > 0, np.full(400, np.inf), "offset contains infinity"),
        ({}, NOISY[:, 0] > 0, OFFSETS, "offset has shape"),
        ({"targets": "probabilities"}, NOISY[:, 0], None, r"outside \[0, 1\]"),
        ({"targets": "probabilities", "loss": "hinge"}, np.ones(400), None, "log_loss"),
        ({"class_weight": {0: 2}}, NOISY > 0, None, "class_weight"),
        ({}, NOISY, None, "0 or 1"),
    ],
)
def test_bad_targets_are_named_and_change_nothing(settings, y, offset, message):
    model = SGDClassifier(random_state=0).fit(X, NOISY[:, 0] > 0)
    before = model.coef_
    with pytest.raises(ValueError, match=message):
        model.set_params(**settings).fit(X, y, offset=offset)
    assert_array_equal(model.coef_, before)
