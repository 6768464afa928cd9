import _thread
import itertools
import json
import threading
import time
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from bench import datasets
from fastlr import LogisticRegression
from tests.logistic_truth import Truth, sample, words

X8, Y8 = np.array([[0.0]] * 4 + [[1.0]] * 4), [0, 0, 0, 1, 0, 1, 1, 1]
PENALTIES = {
    "l2": {"C": 0.5},
    "l1": {"C": 0.5, "l1_ratio": 1.0},
    "elastic": {"C": 0.5, "l1_ratio": 0.4},
    "none": {"C": np.inf},
}


@pytest.fixture(params=[np.asarray, sp.csr_array], ids=["dense", "sparse"])
def form(request):
    return request.param


@pytest.fixture(params=PENALTIES)
def penalty(request):
    return PENALTIES[request.param]


@pytest.fixture(params=[2, 3], ids=["binary", "softmax"])
def classes(request):
    return request.param


def fit(X, y, weights=None, **settings):
    return LogisticRegression(**settings).fit(X, y, weights)


def parameters(model):
    return np.c_[model.coef_, model.intercept_].ravel()


def assert_same_model(model, other, atol=1e-7):
    assert_allclose(parameters(model), parameters(other), rtol=0, atol=atol)


# Known answers


@pytest.mark.parametrize(
    ("X", "expected"),
    [(2020 + X8, [0.6687204, -1351.1496]), (1.7e9 + 86400 * X8, [2.543084e-5, -43233.527])],
)
def test_a_columns_offset_and_units_do_not_hide_it(X, expected, form):
    assert_allclose(parameters(fit(form(X), Y8)), expected, rtol=1e-6)


def test_a_rare_feature_gets_its_weight(form):
    X = np.r_[np.zeros(100_000), np.ones(10)][:, None]
    y = np.r_[np.arange(100_000) % 2, np.arange(10) > 0]
    assert_allclose(parameters(fit(form(X), y)), [1.2415597, 0.00005], rtol=1e-3, atol=1e-6)


def test_a_rare_feature_gets_its_weight_among_many_columns():
    X, y = words(rows=4000)
    rare = np.arange(len(y)) < 10
    X, y = sp.hstack([X, rare[:, None] * 1.0], format="csr"), y | rare
    weights = np.where(rare, 1.0, 300.0)
    model, tight = (fit(X, y, weights, C=0.01, tol=tol) for tol in (None, 1e-12))
    assert Truth(X, y, C=0.01, weights=weights).violation(tight) < 1e-4
    assert model.coef_[0, -1] == pytest.approx(tight.coef_[0, -1], abs=2e-3)


def test_indices_may_be_int64():
    X = sp.csr_array([[1.0, 0], [0, 2], [3, 0], [0, 4]])
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    assert_allclose(parameters(fit(X, [0, 1, 1, 0])), [0.3258371, -0.1460736, -0.1011232], 1e-6)


def test_the_intercept_is_not_penalised(form, penalty):
    model = fit(form(np.zeros((10, 1))), np.arange(10) > 0, **penalty)
    assert_allclose(parameters(model), [0, np.log(9)])


def test_a_row_of_no_weight_does_not_count(form):
    model = fit(form([[0.0], [0], [1], [1], [50]]), [0, 1, 0, 1, 0], [30, 10, 10, 30, 0])
    assert_allclose(parameters(model), [1.7536104, -0.8768052], rtol=1e-6)


def test_probabilities_are_accurate_in_the_tails(form):
    model = LogisticRegression()
    model.coef_, model.intercept_, model.classes_ = [[1.0]], [0.0], [0, 1]
    logs = model.predict_log_proba(form([[40.0], [-800.0]]))
    assert_allclose(logs, [[-40, -4.248354e-18], [0, -800]], rtol=1e-6)
    model.coef_, model.intercept_, model.classes_ = [[-800], [-810], [-820]], [0] * 3, [0, 1, 2]
    assert_allclose(model.predict_proba(form([[1.0]])), [[0.9999546, 4.5398e-5, 2.061e-9]], 1e-4)


@pytest.mark.parametrize(
    ("name", "separator", "label", "terms"),
    [
        ("spector", r"\s+", "GRADE", "GPA, TUCE, PSI"),
        ("anes96", "\t", "PID", "log(popul + 0.1), selfLR, age, educ, income"),
        ("ucla", ",", "admit", "gre, gpa, rank == 2, rank == 3, rank == 4"),
        ("islr_default", ",", "default", "student == 'Yes', balance / 1000, income / 1000"),
        ("saheart", ",", "chd", "sbp, tobacco, ldl, famhist == 'Present', obesity, alcohol, age"),
    ],
)
def test_published_coefficients(name, separator, label, terms, form, data_folder):
    folder = data_folder / "reference" / "logit"
    table = json.loads((folder / "coefficients.json").read_text())[name]
    frame = pd.read_csv(folder / table["file"], sep=separator)
    frame.columns = frame.columns.str.strip("'")
    X = np.column_stack([frame.eval(term) for term in terms.split(", ")]).astype(float)
    model = fit(form(X), frame[label], C=np.inf)
    found = np.c_[model.coef_, model.intercept_]
    found = found[0] if len(found) == 1 else found[1:] - found[0]
    # One table is printed to six decimal places.
    assert_allclose(found, table["published_coef"], rtol=1e-4, atol=5e-7)


@pytest.mark.parametrize(
    ("name", "settings", "optimum"),
    [
        ("sms_spam", {}, 205.3964),
        ("a9a", {}, 15777.35),
        ("a9a", {"l1_ratio": 1.0}, 15807.99),
        ("imdb:tfidf", {"C": 10}, 81505.61),
        ("imdb:tfidf", {"C": 10, "fit_intercept": False}, 81532.46),
        ("amazon_access_cross3", {}, 936.2947),
    ],
)
def test_defaults_reach_the_best_optimum_of_other_libraries(name, settings, optimum, data_folder):
    X, y = datasets.load.__wrapped__(name)
    value = Truth(X, y, **settings).value(fit(X, y, **settings)) * settings.get("C", 1)
    assert value == pytest.approx(optimum, rel=1.5e-6)


def test_the_objective_is_scikit_learns(classes):
    X, y = sample(classes=classes)
    settings = {"C": 0.3, "class_weight": "balanced"}
    theirs = linear_model.LogisticRegression(solver="newton-cg", tol=1e-10, **settings).fit(X, y)
    model = fit(X, y, **settings)
    assert_allclose(model.coef_, theirs.coef_, atol=1e-7)
    assert_allclose(model.predict_proba(X), theirs.predict_proba(X), atol=1e-7)


# Every combination


def check_optimal(X, y, intercept, weighted, warm, penalty, backend):
    weights = np.random.default_rng(1).integers(0, 4, len(y)) / 2 if weighted else 1.0
    settings = penalty | {"fit_intercept": intercept}
    model = LogisticRegression(warm_start=warm, backend=backend, **settings)
    if warm:
        model.set_params(C=0.1, fit_intercept=True).fit(X, y).set_params(**settings)
    model.fit(X, y, weights)
    assert Truth(X, y, weights=weights, **settings).violation(model) < 1e-5
    assert model.gap_ <= 1e-6


@pytest.mark.parametrize("backend", ["cython", "python"])
def test_every_combination_meets_the_optimality_conditions(classes, penalty, form, backend):
    X, y = sample(60, 3, classes)
    for intercept, weighted, warm in itertools.product([True, False], repeat=3):
        check_optimal(form(X), y, intercept, weighted, warm, penalty, backend)


def test_numba_meets_the_optimality_conditions(classes, penalty):
    X, y = sample(60, 3, classes)
    for flag in (True, False):
        check_optimal(sp.csr_array(X), y, flag, flag, flag, penalty, "numba")


def test_weights_equal_repeats(classes, penalty, form):
    X, y = sample(classes=classes)
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    settings = penalty | {"class_weight": "balanced"}
    repeated = fit(form(X.repeat(counts, axis=0)), y.repeat(counts), **settings)
    assert_same_model(fit(form(X), y, counts, **settings), repeated, atol=1e-5)


def test_class_weights_multiply_sample_weights():
    X, y = sample(classes=3)
    names, weights = np.array(["c", "a", "b"])[y], np.linspace(0.5, 2, len(y))
    model = fit(X, names, weights, class_weight={"a": 3.0})
    assert_same_model(model, fit(X, names, weights * np.where(names == "a", 3, 1)))
    assert model.classes_.tolist() == ["a", "b", "c"]


@pytest.mark.parametrize("count", [3, 4])
def test_a_class_of_no_weight_is_never_predicted(count):
    X, y = sample(classes=count)
    chances = fit(X, y, y != 1).predict_proba(X)
    assert not chances[:, 1].any()
    assert_allclose(np.delete(chances, 1, 1), fit(X[y != 1], y[y != 1]).predict_proba(X), 1e-7)


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"penalty": "l1", "solver": "liblinear"}, {"l1_ratio": 1.0}),
        ({"penalty": "l2", "solver": "lbfgs"}, {}),
        ({"penalty": "elasticnet", "l1_ratio": 0.5, "solver": "saga"}, {"l1_ratio": 0.5}),
        ({"penalty": None}, {"C": np.inf}),
    ],
)
def test_scikit_learns_penalties_and_solvers_are_understood(given, meant):
    assert_same_model(fit(*sample(), **given), fit(*sample(), **meant), atol=0)


@pytest.mark.parametrize(
    ("given", "meant"),
    [({"penalty": "l2", "l1_ratio": 0.5}, {}), ({"penalty": None, "C": 0.1}, {"C": np.inf})],
)
def test_penalty_wins_with_a_warning(given, meant):
    with pytest.warns(UserWarning, match="penalty"):
        assert_same_model(fit(*sample(), **given), fit(*sample(), **meant), atol=0)


def test_a_strong_l1_penalty_leaves_exact_zeros_and_the_base_rates(classes):
    X, y = sample(classes=classes)
    model = fit(X, y, C=1e-3, l1_ratio=1.0)
    assert not model.coef_.any()
    assert_allclose(model.predict_proba(X[:1])[0], np.bincount(y) / len(y))


def test_a_warm_start_saves_iterations_and_ignores_another_shape(penalty):
    X, y = sample()
    model = fit(X, y, warm_start=True, **penalty)
    cold = model.n_iter_[0]
    assert model.fit(X, y).n_iter_[0] < cold
    other = sample(columns=4, classes=3)
    assert_same_model(model.fit(*other), fit(*other, **penalty), atol=0)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
def test_a_warm_start_forgets_a_column_that_the_new_data_lacks(l1_ratio, classes):
    X, y = sample(classes=classes)
    model = LogisticRegression(l1_ratio=l1_ratio, warm_start=True).fit(X, y)
    X[:, np.argsort(np.abs(model.coef_).max(axis=0))[-3]] = 0.0
    assert Truth(X, y, l1_ratio=l1_ratio).violation(model.fit(X, y)) < 1e-6


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_the_same_seed_and_threads_give_the_same_bits(l1_ratio, classes):
    X, y = words(4000, classes=classes, length=100)
    settings = {"C": 0.02, "l1_ratio": l1_ratio, "tol": 1e-4, "n_jobs": 2, "random_state": 3}
    assert_same_model(fit(X, y, **settings), fit(X, y, **settings), atol=0)


def test_the_history_ends_at_the_objective_and_the_bar_is_only_shown_if_asked(penalty, capsys):
    X, y = sample()
    model = fit(X, y, **penalty)
    assert capsys.readouterr() == ("", "")
    value = Truth(X, y, **penalty).value(model) * min(penalty["C"], 1.0)
    assert model.history_[-1]["objective"] == pytest.approx(value, rel=1e-12)
    assert (model.history_[-1]["gap"], len(model.history_)) == (model.gap_, model.n_iter_[0])
    fit(X, y, verbose=1, **penalty)
    assert "fit" in capsys.readouterr().err


# Offsets and units


def test_with_no_penalty_offsets_and_units_change_no_probability(classes, form):
    X, y = sample(300, classes=classes)
    moved = (X + np.array([2020, 0, 1.7e9, 0, 0, -1e5])) * [1, 1e12, 1, 1e-9, 1, 86400]
    expected = fit(X, y, C=np.inf).predict_proba(X)
    assert_allclose(fit(form(moved), y, C=np.inf).predict_proba(moved), expected, atol=1e-5)


def test_an_offset_changes_only_the_intercept(classes, penalty, form):
    X, y = sample(classes=classes)
    moved = fit(form(X + np.array([2020, 0, 1.7e9, 0, 0, -1e5])), y, **penalty)
    assert_allclose(moved.coef_, fit(X, y, **penalty).coef_, atol=1e-6)


def test_a_column_in_huge_units_is_as_good_as_unpenalised(classes, penalty, form):
    X, y = sample(classes=classes)
    huge, large = (X * [units, 1, 1, 1, 1, 1] for units in (1e9, 1e5))
    expected = fit(large, y, **penalty).predict_proba(large)
    assert_allclose(fit(form(huge), y, **penalty).predict_proba(huge), expected, atol=1e-4)


@pytest.mark.parametrize("offset", [2020, 1.7e9])
def test_offsets_need_no_intercept(offset, classes, form):
    X, y = sample(classes=classes)
    X[:, :2] += offset
    # An L2 penalty is blind to a rotation, and this one leaves a single column with an offset.
    turned = np.c_[(X[:, 0] + X[:, 1]) / 2**0.5, (X[:, 0] - X[:, 1]) / 2**0.5, X[:, 2:]]
    truth = Truth(turned, y, fit_intercept=False)
    best = fit(turned, y, fit_intercept=False)
    assert truth.violation(best) < 1e-6
    model = fit(form(X), y, fit_intercept=False)
    assert Truth(X, y).value(model) == pytest.approx(truth.value(best), rel=1e-6)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_offsets_and_units_among_too_many_columns_for_a_gram_matrix(l1_ratio, intercept, classes):
    X, y = words(classes=classes)
    noise = np.random.default_rng(1).integers(0, 5, (2, len(y))) + (y == 1)
    X = sp.hstack([X, np.c_[1.7e9 + 86400 * noise[0], 1e8 * (noise[1] - 2)]], format="csr")
    settings = {"l1_ratio": l1_ratio, "fit_intercept": intercept}
    model, truth = fit(X, y, **settings), Truth(X, y, **settings)
    assert "cholesky" not in model.solver_
    assert truth.violation(model) < 1e-2
    assert truth.value(model) <= truth.value(fit(X, y, tol=1e-8, **settings)) * (1 + 1e-6)


def two_offset_columns(offset):
    X, y = sample(200, 3)
    counts = np.random.default_rng(0).integers(5, size=(200, 2))
    return np.c_[X, offset + counts + np.outer(y, [4, 0])], y


@pytest.mark.parametrize("l1_ratio", [0.5, 1.0])
def test_l1_with_no_intercept_gets_through_two_year_columns(l1_ratio):
    X, y = two_offset_columns(2020)
    settings = {"C": 100.0, "l1_ratio": l1_ratio, "fit_intercept": False}
    model = LogisticRegression(max_iter=100, **settings).fit(X, y)
    assert Truth(X, y, **settings).violation(model) < 1e-6


def test_l1_with_no_intercept_fits_two_timestamps_or_warns():
    X, y = two_offset_columns(1.7e9)
    truth, rival = Truth(X, y, l1_ratio=1.0), LogisticRegression(fit_intercept=False).fit(X, y)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = LogisticRegression(l1_ratio=1.0, fit_intercept=False, max_iter=100).fit(X, y)
    assert caught or truth.value(model) <= truth.value(rival)


def test_with_no_penalty_dependent_columns_are_harmless(classes, form):
    X, y = sample(classes=classes)
    padded = np.c_[X, X[:, 0], X[:, 1] + X[:, 2], np.ones(len(y)), np.zeros(len(y))]
    expected = fit(X, y, C=np.inf).predict_proba(X)
    assert_allclose(fit(form(padded), y, C=np.inf).predict_proba(padded), expected, atol=1e-7)


# Warnings


def separable(kind, classes):
    if kind == "wide":
        return words(classes=classes)
    X, y = sample(*{"short": (10, 30), "tall": (5000, 20)}.get(kind, (200, 4)), classes)
    if kind == "whole":
        return np.c_[X, y], y
    rare = np.isin(np.arange(len(y)), np.flatnonzero(y == 1)[:3])
    return np.c_[X, rare + 2020.0 * (kind == "offset")], y


@pytest.mark.parametrize("tol", [None, 1e-4])
@pytest.mark.parametrize("kind", ["whole", "part", "offset", "tall", "short", "wide"])
def test_separable_data_warns_promptly_with_no_penalty(kind, classes, tol):
    with pytest.warns(ConvergenceWarning, match="separable") as caught:
        model = fit(*separable(kind, classes), C=np.inf, tol=tol)
    assert len(caught) == 1
    assert model.n_iter_[0] < 60
    assert np.isfinite(parameters(model)).all()


def test_wide_data_that_is_separable_only_in_part_warns():
    X, y = words()
    X, y = sp.vstack([X, X[:50]], format="csr"), np.r_[y, 1 - y[:50]]
    with pytest.warns(ConvergenceWarning, match="separable"):
        fit(X, y, C=np.inf)


@pytest.mark.parametrize("seed", [2, 3])
def test_wide_separable_data_with_very_uneven_weights_warns(seed):
    X, y = words(1500, 1200, classes=3, seed=seed)
    weights = np.exp(3 * np.random.default_rng(seed).normal(size=len(y)))
    with pytest.warns(ConvergenceWarning, match="separable"):
        LogisticRegression(C=np.inf, tol=1e-2).fit(X, y, weights)


def test_the_smallest_separable_data_warns_and_still_classifies(form):
    X, y = form([[-2.0], [-1], [1], [2]]), [0, 0, 1, 1]
    with pytest.warns(ConvergenceWarning, match="separable.*no finite optimum"):
        assert fit(X, y, C=np.inf).predict(X).tolist() == y


@pytest.mark.parametrize("kind", ["whole", "part"])
def test_a_warm_start_still_warns_of_separable_data(kind, classes):
    model = LogisticRegression(C=np.inf, warm_start=True)
    for _ in range(4):
        with pytest.warns(ConvergenceWarning, match="separable"):
            model.fit(*separable(kind, classes))


def test_nearly_separable_data_does_not_warn():
    X, y = np.r_[-50:0, 1e-3, -1e-3, 1:51][:, None], np.arange(102) > 50
    assert Truth(X, y, C=np.inf).violation(fit(X, y, C=np.inf)) < 1e-9


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
def test_any_penalty_makes_separable_data_a_good_fit(l1_ratio, classes):
    X, y = separable("whole", classes)
    settings = {"C": 1e6, "l1_ratio": l1_ratio}
    assert Truth(X, y, **settings).violation(fit(X, y, **settings)) < 1e-7


@pytest.mark.parametrize("limit", [0, 1])
def test_stopping_short_warns_with_the_gap_reached(limit, penalty):
    with pytest.warns(ConvergenceWarning, match=f"max_iter={limit}") as caught:
        model = fit(*sample(), max_iter=limit, **penalty)
    assert f"gap of {model.gap_:.3g}" in str(caught[0].message)
    assert (caught[0].filename, model.n_iter_[0]) == (__file__, limit)


# Memory


def mapped(X, path):
    np.save(path / "X.npy", X)
    return np.load(path / "X.npy", mmap_mode="r")


@pytest.mark.parametrize(
    "convert",
    [
        lambda X, path: X.astype(bool),
        lambda X, path: X.astype(np.float32),
        lambda X, path: X.astype(np.int8),
        lambda X, path: np.asfortranarray(X),
        lambda X, path: X.repeat(2, axis=1)[:, ::2],
        mapped,
        lambda X, path: sp.csr_matrix(X, dtype=bool),
        lambda X, path: sp.csr_array(X, dtype=np.float32),
        lambda X, path: sp.csc_array(X),
        lambda X, path: sp.coo_array(X),
    ],
)
def test_every_storage_gives_the_same_model_and_is_left_alone(convert, penalty, tmp_path):
    X, y = sample()
    # The constant column is an offset, which the fit removes from its own copy.
    X, weights = np.c_[X > 0, np.ones(len(y))], np.linspace(1, 2, len(y))
    given = convert(X, tmp_path)
    for array in (given.data if sp.issparse(given) else given, y, weights):
        array.flags.writeable = False
    settings = penalty | {"class_weight": "balanced"}
    assert_same_model(fit(given, y, weights, **settings), fit(X, y, weights, **settings), 1e-6)
    assert_array_equal(sp.csr_array(given).toarray(), X)


def test_repeated_indices_are_summed_in_a_copy():
    X, y = sample()
    single = sp.csr_array(X)
    twice = sp.csr_array((single.data.repeat(2) / 2, single.indices.repeat(2), 2 * single.indptr))
    assert_same_model(fit(twice, y), fit(X, y))
    assert twice.nnz == 2 * single.nnz


def peak_bytes(action):
    action()
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_workspace_follows_the_columns_that_occur(penalty):
    X, y = sample()
    narrow, width = sp.csr_array(X), 2**21
    wide = sp.csr_array((narrow.data, narrow.indices * 1000, narrow.indptr), (len(y), width))
    assert peak_bytes(lambda: fit(wide, y, **penalty)) < 2.5 * 8 * width
    assert_allclose(fit(wide, y, **penalty).coef_[:, :6000:1000], fit(X, y, **penalty).coef_)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_fit_holds_at_most_one_copy_of_x(dtype, order):
    X, y = sample(30_000, 100)
    X = X.astype(dtype, order=order)
    assert peak_bytes(lambda: fit(X, y, n_jobs=2)) < X.nbytes + 20 * 8 * len(y)


def test_scoring_one_row_never_copies_the_model():
    model, width = LogisticRegression(), 2**18
    model.coef_, model.intercept_, model.classes_ = np.ones((10, width)), np.zeros(10), range(10)
    row = sp.csr_array(([1.0], [5], [0, 1]), (1, width))
    assert peak_bytes(lambda: (model.predict_proba(row), model.predict_one({5: 1.0}))) < 50_000


# Bad input

X, Y = sample()


def spoilt(array, value):
    array = np.array(array, dtype=float)
    array[3] = value
    return array


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": spoilt(X, np.nan)}, "NaN in row 3, column 0"),
        ({"X": sp.csr_array(spoilt(X, np.inf))}, "infinity in row 3, column 0"),
        ({"X": spoilt(X, 1e200)}, "too large"),
        ({"X": X[:, 0]}, "2D"),
        ({"X": X[:0], "y": Y[:0]}, "0 sample"),
        ({"X": X[:, :0]}, "0 feature"),
        ({"y": Y[1:]}, "inconsistent numbers"),
        ({"y": spoilt(Y, np.nan)}, "NaN in row 3"),
        ({"y": spoilt(Y, 0.5)}, "continuous"),
        ({"y": None}, "y is None"),
        ({"y": 0 * Y}, "only one class"),
        ({"sample_weight": spoilt(Y + 1, -1)}, "Negative.*row 3"),
        ({"sample_weight": spoilt(Y + 1, np.inf)}, "infinity in row 3"),
        ({"sample_weight": 0 * Y}, "zero for every row"),
        ({"sample_weight": [1, 2]}, "sample_weight"),
    ],
)
def test_bad_data_is_named_and_leaves_the_earlier_model(change, message):
    model = fit(X, Y, warm_start=True)
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": Y} | change)
    assert_same_model(model, fit(X, Y), atol=0)


@pytest.mark.parametrize(
    "settings",
    [
        {"C": 0},
        {"C": np.nan},
        {"l1_ratio": 1.5},
        {"l1_ratio": None, "penalty": "elasticnet"},
        {"penalty": "l3"},
        {"tol": -1.0},
        {"max_iter": -1},
        {"n_jobs": 0},
        {"backend": "fortran"},
        {"solver": "simplex"},
        {"solver": "dual", "C": np.inf},
        {"solver": "cg", "l1_ratio": 0.5},
        {"class_weight": {0: -1.0}},
        {"class_weight": {"zero": 2.0}},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        fit(X, Y, **settings)


def test_a_model_too_large_for_memory_is_refused_before_it_is_allocated():
    with pytest.raises(MemoryError, match="features"):
        fit(sp.csr_array(([1.0, 1.0], [0, 5], [0, 1, 2]), (2, 2**42)), [0, 1])


def test_a_warning_that_is_an_error_leaves_the_earlier_model():
    model = fit(X, Y)
    with pytest.raises(ConvergenceWarning):
        model.set_params(C=5.0, max_iter=1).fit(X, Y)
    assert_same_model(model, fit(X, Y), atol=0)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_ctrl_c_ends_a_long_fit_and_leaves_the_earlier_model(l1_ratio):
    model, long = fit(X, Y, l1_ratio=l1_ratio), words(20_000, 20_000, classes=20, length=40)
    before, timer = parameters(model), threading.Timer(0.2, _thread.interrupt_main)
    began = time.process_time()
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            model.set_params(C=1e4, tol=0.0, n_jobs=1).fit(*long)
    finally:
        timer.cancel()
    # Processor time, so that a busy machine cannot fail the test.
    assert time.process_time() - began < 1.0
    assert_array_equal(parameters(model), before)


@pytest.mark.parametrize("seed", range(4))
def test_l1_does_not_stop_while_softmax_gains_steadily(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1500, 40)) + 3 * rng.normal(size=(1500, 1))
    scores = X @ rng.normal(size=(40, 5))
    scores = 4 * scores / scores.std(axis=0) + 1.5 * np.arange(5)
    y, settings = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1), {"C": 150, "l1_ratio": 1}
    truth = Truth(X, y, **settings)
    best = truth.value(fit(X, y, **settings))
    for tol in (1e-2, 1e-3, 1e-4):
        assert truth.value(fit(X, y, tol=tol, **settings)) <= best * (1 + tol)
