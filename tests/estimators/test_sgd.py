import _thread
import pickle
import signal
import threading

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_validate
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastlr import LogisticRegression, SGDClassifier, SGDRegressor
from fastlr.sgd.learner import Learner

ONE_PASS = {"max_iter": 1, "tol": None, "shuffle": False}


def problem(classes, rows=60, width=8):
    """A regression, if there are no classes."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, width)) * (rng.random((rows, width)) < 0.4)
    scores = X @ rng.normal(size=(width, max(classes, 1))) + 0.5
    scores += rng.gumbel(size=scores.shape)
    return X, scores.argmax(axis=1) if classes else scores[:, 0]


def estimator(classes, **settings):
    return (SGDClassifier if classes else SGDRegressor)(random_state=0, **settings)


def parameters(model):
    return np.c_[np.atleast_2d(model.coef_), model.intercept_]


def as_dict(row):
    return {j: value for j, value in enumerate(row.tolist()) if value}


@parametrize_with_checks(
    [SGDClassifier(), SGDRegressor()],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{form}_data": "the steps differ, not the optimum"
        for form in ("dense", "sparse")
    },
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def eager(X, y, classes, weights, rate, l1, l2):
    """The parameters after each textbook step, with every weight penalised every time."""
    W = np.zeros((classes if classes > 2 else 1, X.shape[1] + 1))
    for t, (x, label, weight) in enumerate(zip(np.c_[X, np.ones(len(X))], y, weights, strict=True)):
        link = softmax if classes > 2 else expit if classes else np.asarray
        slopes = link(W @ x) - (np.eye(classes)[label] if classes > 2 else label)
        W[:, :-1] *= max(0, 1 - rate(t) * l2)
        W -= rate(t) * weight / weights.mean() * np.outer(slopes, x)
        W[:, :-1] -= np.clip(W[:, :-1], -rate(t) * l1, rate(t) * l1)
        yield W.copy()


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize(
    ("settings", "l1", "l2"),
    [
        ({"penalty": None}, 0, 0),
        ({"alpha": 0.1}, 0, 0.1),
        ({"alpha": 9.9}, 0, 9.9),
        ({"alpha": 20}, 0, 20),
        ({"alpha": 0.05, "penalty": "l1"}, 0.05, 0),
        ({"alpha": 0.1, "penalty": "elasticnet", "l1_ratio": 0.2}, 0.02, 0.08),
        ({"alpha": 5, "average": True}, 0, 5),
        ({"alpha": 0.1, "average": 25, "learning_rate": "invscaling", "power_t": 0.3}, 0, 0.1),
    ],
)
def test_lazy_steps_equal_eager_ones(backend, classes, settings, l1, l2):
    (X, y), weights = problem(classes), np.linspace(1, 3, 60)
    settings = {"learning_rate": "constant", "eta0": 0.1, **ONE_PASS, **settings}
    model = estimator(classes, backend=backend, **settings).fit(sp.csr_array(X), y, weights)
    power = settings.get("power_t", 0)
    path = list(eager(X, y, classes, weights, lambda t: 0.1 / (t + 1) ** power, l1, l2))
    expected = np.mean(path[settings.get("average", 0) - 1 :], axis=0)
    assert_allclose(parameters(model), expected, atol=1e-9)


@pytest.mark.parametrize("learning_rate", ["constant", "invscaling", "optimal"])
@pytest.mark.parametrize("loss", ["log_loss", "squared_error"])
def test_the_schedules_are_scikit_learns(learning_rate, loss):
    X, y = problem(2)
    settings = {
        "loss": loss,
        "learning_rate": learning_rate,
        "eta0": 0.05,
        "alpha": 0.5,
        **ONE_PASS,
    }
    theirs = linear_model.SGDClassifier(**settings).fit(X, y)
    assert_allclose(parameters(SGDClassifier(**settings).fit(X, y)), parameters(theirs))


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize(
    "settings",
    [{}, {"average": True}, {"penalty": "l1", "alpha": 0.01}, {"learning_rate": "constant"}],
)
def test_every_way_of_feeding_rows_gives_one_model(backend, classes, settings):
    X, y = problem(classes)
    expected = estimator(classes, **ONE_PASS, **settings).fit(X, y)
    model = estimator(classes, backend=backend, shuffle=False, **settings)
    stored_zeros = sp.csr_array(np.ones_like(X[:30]))
    stored_zeros.data[:] = X[:30].ravel()
    model.partial_fit(stored_zeros, y[:30], **{"classes": range(classes)} if classes else {})
    for row, label in zip(X[30:], y[30:], strict=True):
        assert_allclose(model.predict_one(as_dict(row)), model.predict([row])[0])
        model.learn_one(as_dict(row), label)
    assert_allclose(parameters(model), parameters(expected), atol=1e-12)
    if classes:
        assert_allclose(model.predict_proba_one(X[0]), expected.predict_proba(X[:1])[0])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_the_default_schedule_reaches_the_optimum_and_its_zeros(classes, l1_ratio):
    X, y = problem(classes, 200)
    exact = LogisticRegression(C=1 / 4, l1_ratio=l1_ratio, tol=1e-8)
    model = estimator(classes, penalty="elasticnet", alpha=0.02, l1_ratio=l1_ratio, tol=None)
    assert_allclose(model.fit(X, y).coef_, exact.fit(X, y).coef_, atol=0.02)
    assert np.mean((model.coef_ == 0) == (exact.coef_ == 0)) > 0.9


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_with_no_penalty_the_default_schedule_is_blind_to_units(classes):
    (X, y), units = problem(classes), 10.0 ** np.linspace(-90, 90, 8)
    plain, scaled = (estimator(classes, penalty=None).fit(Z, y) for Z in (X, X * units))
    assert_allclose(scaled.coef_ * units, plain.coef_)


def test_the_adaptive_average_is_the_mean_of_the_models_along_the_way():
    X, y = problem(3)
    model = SGDClassifier(alpha=1e-3).partial_fit(X[:1], y[:1], [0, 1, 2])
    path = [parameters(model)]
    path += [parameters(model.learn_one(*pair)) for pair in zip(X[1:], y[1:], strict=True)]
    averaged = SGDClassifier(alpha=1e-3, average=True, **ONE_PASS).fit(X, y)
    assert_allclose(parameters(averaged), np.mean(path, axis=0), atol=1e-4)


def test_weights_mean_repeats():
    X, y = np.array([[0, 0, 1, 1, 50.0]]).T, [0, 1, 0, 1, 0]
    model = estimator(2, alpha=1 / 80).fit(X, y, sample_weight=[30, 10, 10, 30, 0])
    assert_allclose(parameters(model), [[1.7536104, -0.8768052]], atol=0.02)
    with pytest.raises(ValueError, match="Negative"):
        model.fit(X, y, sample_weight=[1, 1, 1, 1, -1])


def test_class_weights_multiply_sample_weights():
    X, y = problem(2)
    expected = parameters(estimator(2).fit(X, y, np.where(y, 3.0, 1.0)))
    assert_allclose(parameters(estimator(2, class_weight={1: 3}).fit(X, y, 7.0)), expected)
    one, batch = (estimator(2, class_weight={1: 3}).fit(X, y) for _ in range(2))
    for row, label in zip(X, y, strict=True):
        one.learn_one(row, label)
        batch.partial_fit([row], [label])
    assert_allclose(parameters(one), parameters(batch))


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_the_intercept_takes_full_steps(form):
    model = SGDClassifier(learning_rate="constant", eta0=1.0, penalty=None)
    assert_array_equal(parameters(model.partial_fit(form([[1.0]]), [1], [0, 1])), [[0.5, 0.5]])


@pytest.mark.parametrize("eta0", [0.01, 8e-6])
def test_unscaled_regression_needs_no_tuning_and_divergence_leaves_the_model_whole(eta0):
    X = np.arange(0.0, 1000, 10)[:, None]
    model = estimator(0).fit(X, y := 2 * X[:, 0] + 1)
    assert model.score(X, y) > 0.999
    before = parameters(model)
    with pytest.raises(ValueError, match=f"diverged.*step size {eta0 * 1.5:g}"):
        model.set_params(learning_rate="constant", eta0=eta0 * 1.5, warm_start=True).fit(X, -y)
    assert_array_equal(parameters(model), before)


@pytest.mark.parametrize("settings", [{}, {"penalty": "l1", "alpha": 0.01}, {"average": True}])
@pytest.mark.parametrize("learning_rate", ["auto", "constant"])
def test_a_stream_grows_and_keeps_what_it_learnt(settings, learning_rate):
    X, y = problem(2, width=3)
    labels = np.array(["b", "d"])[y]
    model = estimator(2, grow=True, learning_rate=learning_rate, class_weight={"c": 1}, **settings)
    w = parameters(model.partial_fit(X, labels))[0]
    model.partial_fit(np.ones((1, 4)), ["c"], sample_weight=[0])
    assert model.classes_.tolist() == ["b", "c", "d"]
    assert_allclose(parameters(model), np.outer([-0.5, 0, 0.5], np.insert(w, 3, 0)), atol=1e-15)
    model.learn_one({0: 1.0}, "a").learn_one({9: 5.0}, "a")
    assert model.coef_.shape == (4, 10)
    assert model.coef_[0, 9] > 0
    assert_allclose(model.predict_proba_one({1: 1.0, 99: 1.0}), model.predict_proba([[0, 1]])[0])


@pytest.mark.parametrize("flip", [0, 1])
def test_a_stream_may_start_with_one_class(flip):
    X, y = problem(2)
    y ^= flip
    model = SGDClassifier(grow=True).learn_one(as_dict(X[0]), y[0])
    assert model.predict_one({}) == model.predict(X)[0] == y[0]
    assert model.predict_proba_one({}).tolist() == model.predict_proba(X)[0].tolist() == [1]
    model = pickle.loads(pickle.dumps(model))
    for row, label in zip(X[1:], y[1:], strict=True):
        model.learn_one(as_dict(row), label)
    assert_allclose(parameters(model), parameters(SGDClassifier(**ONE_PASS).fit(X, y)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.learn_one({0: 1.0}, 2), "unknown label 2"),
        (lambda m: m.learn_one({0: 1.0, 8: 1.0}, 1), "index 8"),
        (lambda m: m.learn_one({0: 1.0, 1: np.nan}, 1), "NaN"),
        (lambda m: m.learn_one({1: 1e200}, 1), "too large"),
        (lambda m: m.partial_fit(np.ones((1, 9)), [1]), "9 features"),
        (lambda m: m.partial_fit(np.ones((2, 8)), [1, 2]), "unknown label 2 in row 1"),
        (lambda m: m.partial_fit(np.ones((1, 8)), [1], [0, 1, 2]), "not the same"),
        (lambda m: m.set_params(grow=True).partial_fit(np.ones((1, 9)), ["a"]), "all strings"),
        (lambda m: m.set_params(loss="huber").learn_one({}, 1), "huber"),
        (lambda m: m.set_params(penalty="l1", average=True).fit(*problem(2)), "average"),
        (lambda m: m.set_params(loss="sigmoid_squared").fit(*problem(3)), "binary"),
        (lambda m: m.fit(np.eye(2), [1, 1]), "one class"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, message):
    model = estimator(2).fit(*problem(2)).learn_one({}, 1)
    before = parameters(model)
    with pytest.raises(ValueError, match=message):
        call(model)
    assert_array_equal(parameters(pickle.loads(pickle.dumps(model))), before)


def test_an_unfitted_model_names_the_remedy():
    with pytest.raises(NotFittedError, match="grow=True"):
        SGDRegressor().learn_one({0: 1.0}, 1.0)


@pytest.mark.parametrize("learning_rate", ["auto", "invscaling"])
def test_a_saved_model_goes_on_exactly_as_the_original(tmp_path, learning_rate):
    X, y = problem(3)
    model = SGDClassifier(learning_rate=learning_rate, average=True).partial_fit(X, y, [0, 1, 2])
    model.save(tmp_path / "model")
    copies = SGDClassifier.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))
    expected = parameters(model.partial_fit(X, y))
    for other in copies:
        assert_array_equal(parameters(other.partial_fit(X, y)), expected)


@pytest.mark.parametrize(
    "damage",
    [
        {"table": np.zeros((8, 2))},
        {"ledger": np.zeros((7, 4))},
        {"clock": np.zeros(5)},
        {"bias": np.full(5, np.nan)},
        {"classes": np.array([0, 1])},
        {"classes": np.array([2, 1, 0])},
        {"settings": {"loss": "huber"}},
    ],
)
def test_a_corrupt_state_is_refused(damage):
    state = SGDClassifier(average=True, **ONE_PASS).fit(*problem(3))._export_learner()
    with pytest.raises(ValueError, match=r"SGD's|loss"):
        Learner.restore(state | damage)


@pytest.mark.parametrize("learning_rate", ["auto", "constant"])
def test_warm_start_goes_on_from_the_model(learning_rate):
    X, y = problem(3)
    model = estimator(3, learning_rate=learning_rate, warm_start=True, **ONE_PASS).fit(X, y)
    twice = estimator(3, learning_rate=learning_rate, **ONE_PASS | {"max_iter": 2}).fit(X, y)
    assert_allclose(parameters(model.fit(X, y)), parameters(twice))
    model.coef_ = coef = np.arange(24.0).reshape(3, 8) * 1e9
    model.set_params(penalty=None).learn_one({0: 1e-12}, 0)
    assert_allclose(model.coef_[:, 1:], coef[:, 1:])


def test_early_stopping_watches_held_out_rows_and_max_iter_warns(capsys):
    X, y = problem(2, 300, 200)
    model = estimator(2, early_stopping=True, verbose=1).fit(X, y)
    assert model.t_ == 270 * model.n_iter_ + 1
    assert "validation_loss" in model.history_[-1]
    assert model.n_iter_ < estimator(2).fit(X, y).n_iter_
    assert "SGD" in capsys.readouterr().err
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        estimator(2, max_iter=2).fit(X, y)


@pytest.mark.parametrize(("loss", "classes"), [("squared_error", 3), ("sigmoid_squared", 2)])
def test_the_other_losses_classify(loss, classes):
    X, y = problem(classes, 300)
    model = estimator(classes, loss=loss).fit(X, y)
    assert model.score(X, y) > estimator(classes).fit(X, y).score(X, y) - 0.03
    assert hasattr(model, "predict_proba") == (loss != "squared_error")


def test_ctrl_c_leaves_no_half_fitted_model():
    model = estimator(2, max_iter=10**5, tol=None)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    threading.Timer(0.05, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(*problem(2))
    assert not hasattr(model, "coef_")


def test_frames_stream_by_batch_and_by_row():
    frame = pd.DataFrame({"size": [-1.0, 2, -3, 4], "colour": ["red", "blue", "red", "blue"]})
    y = [0, 1, 0, 1]
    model = SGDClassifier(shuffle=False).partial_fit(frame[:2], y[:2], [0, 1])
    model.learn_one(frame[2:3], 0).learn_one({"size": 4, "colour": "blue"}, 1)
    assert_allclose(parameters(model), parameters(SGDClassifier(**ONE_PASS).fit(frame, y)))
    assert model.predict_one({"size": 2, "colour": "blue"}) == 1


@pytest.mark.parametrize("by_hand", [False, True])
@pytest.mark.parametrize(
    "widen", [lambda m: m.partial_fit(np.ones((1, 3)), [0]), lambda m: m.learn_one({2: 1.0}, 0)]
)
def test_after_a_frame_only_the_classes_grow(widen, by_hand):
    frame = pd.DataFrame({"a": [1.0, 0], "b": [0, 1.0]})
    model = SGDClassifier(grow=True).fit(frame, [0, 1])
    if by_hand:
        model.coef_ = 2 * model.coef_
    for _ in range(2):
        with pytest.raises(ValueError, match="2 features"):
            widen(model)
        model.learn_one({"a": 1, "b": 1}, 2)
    assert model.predict_proba(frame).shape == (2, 3)


def test_coefficients_set_by_hand_go_on_from_named_cells():
    model = SGDRegressor().fit(pd.DataFrame({"colour": ["red", "blue"]}), [0, 1])
    model.coef_ = [0, 0]
    assert model.learn_one({"colour": "red"}, 9).coef_[1] > 0


@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize(("before", "after"), [(0.03, 1e-5), (1e-5, 0.03)])
def test_a_new_penalty_acts_only_on_later_steps(penalty, before, after):
    model = estimator(2, penalty=penalty, alpha=before).fit(*problem(2))
    coef = model.coef_
    assert_allclose(
        model.set_params(alpha=after).learn_one({}, 0).coef_, coef, rtol=0.05, atol=0.05
    )


def test_classes_may_be_a_set_and_one_is_too_few_to_save(tmp_path):
    assert SGDClassifier().partial_fit([[1]], ["b"], {"b", "a"}).classes_.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="second class"):
        SGDClassifier(grow=True).learn_one({0: 1}, "a").save(tmp_path / "model")


def test_sample_weight_is_routed():
    (X, y), weights, split = problem(0), np.arange(60.0), [(np.arange(40), np.arange(40, 60))]
    with sklearn.config_context(enable_metadata_routing=True):
        model = estimator(0).set_fit_request(sample_weight=True)
        model.set_score_request(sample_weight=False)
        result = cross_validate(
            model, X, y, cv=split, params={"sample_weight": weights}, return_estimator=True
        )
    assert_allclose(result["estimator"][0].coef_, model.fit(X[:40], y[:40], weights[:40]).coef_)


def read_reviews(path):
    lines = [line.split() for line in path.read_text().splitlines()]
    columns = [int(pair.partition(":")[0]) for line in lines for pair in line[1:]]
    starts = np.cumsum([0] + [len(line) - 1 for line in lines])
    X = sp.csr_array((np.ones(len(columns)), columns, starts), (len(lines), 39176))
    return X, [int(line[0]) for line in lines]


@pytest.mark.parametrize(("size", "epochs"), [("small", 30), ("large", 60)])
@pytest.mark.parametrize("features", ["model1", "model2"])
def test_the_cmu_reference_outputs(data_folder, size, epochs, features):
    folder = data_folder / "cmu10601" / size
    data = {p: read_reviews(folder / f"{features}_formatted_{p}.tsv") for p in ("train", "test")}
    for term, step in [("f18", 0.1), ("s21", 0.1 / len(data["train"][1]))]:
        settings = ONE_PASS | {"max_iter": epochs, "learning_rate": "constant", "eta0": step}
        model = SGDClassifier(penalty=None, **settings).fit(*data["train"])
        for part, (X, _) in data.items():
            expected = np.loadtxt(folder / f"ref_{term}" / f"{features}_{part}_out.labels")
            assert_array_equal(model.predict(X), expected)


def test_five_default_epochs_beat_scikit_learns_whole_fit():
    from bench.datasets import synthetic

    X, y = synthetic(3000, 2000, 30, 2)
    ours = estimator(2, max_iter=5, tol=None).fit(X[:2000], y[:2000])
    theirs = linear_model.SGDClassifier("log_loss", random_state=0).fit(X[:2000], y[:2000])
    assert log_loss(y[2000:], ours.predict_proba(X[2000:])) < log_loss(
        y[2000:], theirs.predict_proba(X[2000:])
    )


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
@pytest.mark.parametrize("offset", [3, 100, 1.7e9])
@pytest.mark.parametrize("settings", [{}, {"average": True}, {"penalty": "l1"}])
def test_a_columns_offset_changes_only_the_intercept(form, offset, settings):
    X = np.random.default_rng(0).normal(size=(300, 4))
    y, moved = X @ [1, 2, 3, 4], form(X + np.array([offset, -offset, offset, 0]))
    model = estimator(0, warm_start=True, **settings).fit(moved, y)
    assert_allclose(model.coef_, [1, 2, 3, 4], atol=0.1)
    assert model.score(moved, y) > 0.995
    assert model.fit(moved, y).score(moved, y) > 0.995
    assert model.partial_fit(moved, y).score(moved, y) > 0.995
    labels = np.digitize(y, [-2, 2])
    assert estimator(3, **settings).fit(moved, labels).score(moved, labels) > 0.9


def test_a_stream_that_has_learnt_nothing_follows_its_offset():
    model = SGDClassifier(grow=True)
    assert_allclose(model.predict_proba_one({"a": 1.0}, np.log(3)), [0.25, 0.75])
    assert_allclose(model.predict_proba([{"a": 1.0}] * 2, [0.0, np.log(3)])[:, 1], [0.5, 0.75])
