"""The default step and stop, against the exact optimum on columns that nobody has scaled."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.special import log_softmax
from sklearn import linear_model

from fastlr import SGDClassifier, SGDRegressor

SORTED_MISS = pytest.mark.xfail(
    reason="one pass misses the slope of the column that sorts the rows"
)


def log_loss(scores, y):
    scores = np.c_[np.zeros(len(y)), scores] if scores.ndim == 1 else scores
    return -log_softmax(scores, axis=1)[np.arange(len(y)), y].mean()


def optimum(Z, y):
    model = linear_model.LogisticRegression(C=1e4, solver="newton-cholesky").fit(Z, y)
    return log_loss(model.decision_function(Z), y)


def raw_columns(seed, rows=30_000):
    """(X, Z, y): X is the tame Z in wild units. Spikes agree with their rows' labels."""
    rng = np.random.default_rng(seed)
    width, classes = rng.integers(2, 9), rng.choice([2, 2, 3])
    draws = [
        lambda: rng.normal(size=rows),
        lambda: rng.uniform(-2, 2, rows).round(1),
        lambda: rng.standard_t(2, rows),
        lambda: rng.lognormal(0, rng.uniform(1, 2), rows),
        lambda: rng.lognormal(0, 1, rows) * (rng.random(rows) < 0.1),
    ]
    Z = np.column_stack([draws[kind]() for kind in rng.integers(len(draws), size=width)])
    order = rng.choice(["random", "drifting", "sorted"])
    if order != "random":
        time = np.linspace(-1.7, 1.7, rows)
        Z[:, -1] = time.round(1) if order == "sorted" else time + 0.3 * rng.normal(size=rows)
    weights = rng.uniform(0.3, 1, (width, 1)) * rng.choice([-1, 1], (width, 1)) * np.arange(classes)
    y = (Z @ weights + rng.gumbel(size=(rows, classes))).argmax(axis=1)
    for row in rng.choice([0, 1, 5, 100, rows // 2, rows - 1], rng.integers(3), replace=False):
        Z[row, 0], y[row] = np.sign(weights[0, 1]) * 10 ** rng.uniform(2, 6), classes - 1
    offsets = rng.choice([0, 0, 3, 400, -1e4, 1e8], width)
    return (Z + offsets) * 10 ** rng.uniform(-0.5, 6, width), Z, y


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", [*range(14), pytest.param(14, marks=SORTED_MISS), *range(15, 20)])
def test_offsets_scales_tails_spikes_and_orders_need_no_tuning(seed):
    X, Z, y = raw_columns(seed)
    least, given = optimum(Z, y), sp.csr_array(X) if seed % 2 else X
    fitted = SGDClassifier(random_state=seed).fit(given, y)
    streamed = SGDClassifier(shuffle=False).partial_fit(given, y, np.unique(y))
    assert log_loss(fitted.decision_function(X), y) < 1.02 * least
    assert log_loss(streamed.decision_function(X), y) < 1.05 * least
    assert fitted.n_iter_ <= 12


@pytest.mark.parametrize("label", [0, 1])
@pytest.mark.parametrize("cell", [0, 20_000])
def test_one_wrong_year_costs_no_more_than_it_costs_the_optimum(cell, label):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(20_000, 3))
    y = (Z @ [2, 1, 1] + rng.logistic(size=len(Z)) > 0).astype(int)
    Z[7, 0], y[7] = (cell - 2000) / 5, label
    X = Z * [5, 1, 1] + [2000, 0, 0]
    fitted = SGDClassifier(random_state=0).fit(X, y)
    assert log_loss(fitted.decision_function(X), y) < 1.02 * optimum(Z, y)


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("settings", [{}, {"average": True}, {"penalty": "elasticnet"}])
def test_centres_are_the_same_however_rows_come(backend, classes, settings):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(100, 3)) + np.array([2000, 0, -50])) * (rng.random((100, 3)) < 0.97)
    y, kind = rng.integers(classes or 9, size=100), SGDClassifier if classes else SGDRegressor
    first = {"classes": range(classes)} if classes else {}
    dense = kind(shuffle=False, **settings).partial_fit(X, y, **first)
    other = kind(shuffle=False, backend=backend, **settings)
    other.partial_fit(sp.csr_array(X[:40]), y[:40], **first)
    for row, label in zip(X[40:], y[40:], strict=True):
        other.learn_one(row, label)
    assert_allclose(other.coef_, dense.coef_, rtol=1e-6)
    assert_allclose(other.predict_one(X[0]), dense.predict(X[:1])[0], rtol=1e-6)


@pytest.mark.parametrize("settings", [{}, {"learning_rate": "invscaling"}])
def test_the_targets_units_change_neither_the_model_nor_the_epochs(settings):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    y = X @ [2, 1, 1] + rng.normal(size=2000)
    plain = SGDRegressor(random_state=0, **settings).fit(X, y)
    for unit in (1e-6, 1e9):
        scaled = SGDRegressor(random_state=0, **settings).fit(X, unit * y)
        assert scaled.n_iter_ == plain.n_iter_ < 12
        assert_allclose(scaled.coef_, unit * plain.coef_)


@pytest.mark.parametrize("loss", ["squared_error", "huber"])
@pytest.mark.parametrize("unit", [1, 1e5])
def test_one_pass_of_regression_suits_any_target(loss, unit):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(2000, 5, 10_000), rng.lognormal(0, 2, 10_000)]
    y = unit * (1e6 + X @ [0.4, 1] + rng.normal(size=10_000))
    model = SGDRegressor(loss, penalty=None, shuffle=False).partial_fit(X, y)
    assert np.mean(np.square(model.predict(X) - y)) < 1.1 * unit**2


def test_more_epochs_come_nearer_the_objective():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 10)) + rng.normal(size=(500, 1)) + 30
    y = X[:, 0] - X[:, 1] + rng.normal(size=500)

    def objective(model):
        return np.mean(np.square(model.predict(X) - y)) / 2 + 0.05 * np.abs(model.coef_).sum()

    least = objective(linear_model.Lasso(0.05, tol=1e-12).fit(X, y))
    settings = {"penalty": "l1", "alpha": 0.05, "tol": None, "random_state": 0}
    gaps = [objective(SGDRegressor(max_iter=n, **settings).fit(X, y)) - least for n in (3, 1000)]
    assert gaps[1] < min(gaps[0] / 5, 1e-3 * least)


@pytest.mark.parametrize("seed", range(8))
def test_a_long_tail_does_not_shrink_the_weights_of_several_classes(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(12_000, 5))
    X[:, :3] = np.exp(1.5 * X[:, :3])
    y = (X @ rng.normal(0, 0.7, (5, 5)) + rng.gumbel(size=X.shape)).argmax(axis=1)
    streamed = SGDClassifier(shuffle=False).partial_fit(X, y, range(5))
    assert log_loss(streamed.decision_function(X), y) < 1.05 * optimum(X, y)


@pytest.mark.parametrize(("centre", "spread", "missing"), [(0, 1, -999), (2010, 5, 0)])
def test_a_code_for_missing_cells_does_not_fix_wrong_weights(centre, spread, missing):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 5))
    y = (X @ rng.normal(0, 0.7, (5, 3)) + rng.gumbel(size=(len(X), 3))).argmax(axis=1)
    X[:, 0] = np.where(rng.random(len(X)) < 0.05, missing, centre + spread * X[:, 0])
    streamed = SGDClassifier(shuffle=False).partial_fit(X, y, range(3))
    assert log_loss(streamed.decision_function(X), y) < 1.05 * optimum(X, y)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("first", [10, 40, 200])
def test_a_run_of_large_cells_at_the_start_does_not_freeze_their_column(first, classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 3))
    X[:first, 0] *= 1000
    scores = np.outer(X @ [2, 1, 1], range(classes))
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    streamed = SGDClassifier(shuffle=False).partial_fit(X, y, range(classes))
    assert log_loss(streamed.decision_function(X), y) < 1.05 * optimum(X, y)


@pytest.mark.parametrize("change", [{"alpha": 1e-4}, {"penalty": "l1"}, {"penalty": None}])
def test_a_new_penalty_keeps_what_a_stream_knows_of_its_columns(change):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(5000, 3))
    X, y = Z + np.array([2000, 0, 0]), (Z @ [1, 2, 3] + rng.logistic(size=len(Z)) > 0).astype(int)
    model = SGDClassifier(random_state=0).fit(X, y)
    model.set_params(**change).partial_fit(X[:10], y[:10])
    assert log_loss(model.decision_function(X), y) < 1.02 * optimum(Z, y)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [0.0, 0.1, 5e6])
@pytest.mark.parametrize("schedule", ["auto", "invscaling"])
def test_a_constant_target_ends_soon(schedule, value):
    X = np.random.default_rng(0).normal(size=(2000, 3))
    model = SGDRegressor(learning_rate=schedule, random_state=0).fit(X, np.full(2000, value))
    assert model.n_iter_ < 12
    assert_allclose(model.predict(X), value, rtol=1e-2)


def test_rows_of_no_weight_do_not_move_the_stop():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(501, 3))
    y = np.r_[X[:500] @ [2, 1, 1], 1e9]
    model = SGDRegressor(learning_rate="invscaling", eta0=1e-3, random_state=0)
    expected = model.fit(X[:500], y[:500]).coef_
    assert_allclose(model.fit(X, y, np.arange(501) < 500).coef_, expected)
