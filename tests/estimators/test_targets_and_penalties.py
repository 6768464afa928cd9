import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import lsq_linear
from sklearn import linear_model
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.multiclass import OneVsRestClassifier

import fastlr
from fastlr import ElasticNet, LinearRegression, LogisticRegression, Ridge
from tests.logistic_truth import sample

X, Y = sample(200, 4)
RNG = np.random.default_rng(0)
OFFSET, TRIALS = RNG.normal(size=200), RNG.integers(1, 9, 200)
SUCCESSES = RNG.binomial(TRIALS, 1 / (1 + np.exp(-X[:, 0] - OFFSET)))
LABELS = (X[:, :3] + RNG.logistic(size=(200, 3)) > 0).astype(int)
FRAME = pd.DataFrame({"age": X[:, 0], "town": np.array(list("abc"))[np.arange(200) % 3]})


@pytest.fixture(params=[np.asarray, sp.csr_array], ids=["dense", "sparse"])
def form(request):
    return request.param


@pytest.fixture(params=[0.0, 0.5, 1.0], ids=["l2", "elastic", "l1"])
def l1_ratio(request):
    return request.param


def parameters(model):
    return np.append(model.coef_, model.intercept_)


def test_offsets_and_grouped_counts_are_statsmodels(form):
    counts, family = np.c_[SUCCESSES, TRIALS - SUCCESSES], sm.families.Binomial()
    theirs = sm.GLM(counts, np.c_[X, np.ones(200)], family, offset=OFFSET).fit(tol=1e-13)
    ours = LogisticRegression(penalty=None, targets="probabilities")
    ours.fit(form(X), SUCCESSES / TRIALS, TRIALS, OFFSET)
    assert_allclose(parameters(ours), theirs.params, atol=1e-9)
    assert_allclose(ours.predict_proba(X, offset=OFFSET)[:, 1], theirs.fittedvalues)


@pytest.mark.parametrize("classes", [2, 3])
def test_shares_are_weighted_repeats(classes, l1_ratio, form):
    shares, settings = RNG.dirichlet(np.full(classes, 0.3), 200), {"class_weight": {0: 3.0}}
    soft = LogisticRegression(targets="probabilities", l1_ratio=l1_ratio, **settings)
    rows = X.repeat(classes, axis=0), np.tile(np.arange(classes), 200), shares.ravel()
    hard = LogisticRegression(l1_ratio=l1_ratio, **settings).fit(*rows)
    assert_allclose(soft.fit(form(X), shares).predict_proba(X), hard.predict_proba(X), atol=1e-5)


def test_a_softmax_offset_that_is_linear_moves_the_weights_by_as_much(form):
    (X, y), moves = sample(200, 4, 3), RNG.normal(size=(4, 3))
    plain = LogisticRegression(penalty=None).fit(X, y)
    moved = LogisticRegression(penalty=None).fit(form(X), y, offset=X @ moves)
    assert_allclose(moved.predict_proba(X, offset=X @ moves), plain.predict_proba(X), atol=1e-8)


def test_a_regressions_offset_moves_the_target(form):
    model = Ridge().fit(form(X), TRIALS, offset=OFFSET)
    assert_allclose(parameters(model), parameters(Ridge().fit(X, TRIALS - OFFSET)))


@pytest.mark.parametrize("labels", [np.asarray, sp.csr_array])
def test_many_labels_are_one_model_each(labels, l1_ratio, form):
    model = LogisticRegression(l1_ratio=l1_ratio).fit(form(X), labels(LABELS))
    each = OneVsRestClassifier(LogisticRegression(l1_ratio=l1_ratio)).fit(X, LABELS)
    assert_allclose(model.predict_proba(X), each.predict_proba(X), atol=1e-5)
    assert_array_equal(model.predict(X), each.predict(X))


def test_a_label_that_never_varies_is_predicted_as_it_is():
    model = LogisticRegression().fit(X, np.c_[0 * Y, Y, 1 + 0 * Y])
    expected = np.c_[0 * Y, LogisticRegression().fit(X, Y).predict_proba(X)[:, 1], 1 + 0 * Y]
    assert_allclose(model.predict_proba(X), expected, atol=1e-9)


@pytest.mark.parametrize(("classes", "left"), [(2, 0), (2, 1), (3, 1)])
def test_weights_that_leave_one_class_predict_it(classes, left):
    X, y = sample(classes=classes)
    assert (LogisticRegression().fit(X, y, y == left).predict_proba(X)[:, left] == 1).all()


def test_bagging_survives_a_rare_class():
    bagged = BaggingClassifier(LogisticRegression(), 20, random_state=0)
    assert not bagged.fit(X, np.arange(200) == 0).predict(X)[1:].any()


def test_a_factor_on_l1_or_l2_is_a_change_of_units(form):
    factors = np.array([0.25, 1.0, 4.0, 9.0])
    for ratio, units in (0.0, np.sqrt(factors)), (1.0, factors):
        model = LogisticRegression(l1_ratio=ratio, penalty_factor=factors).fit(form(X), Y)
        scaled = LogisticRegression(l1_ratio=ratio).fit(X / units, Y)
        assert_allclose(model.coef_, scaled.coef_ / units, atol=1e-6)


def test_factors_and_bounds_are_glums(l1_ratio, form):
    glum = pytest.importorskip("glum")
    factors, low, high = np.array([0, 1, 4, 0.5]), np.array([-9, 0, -0.1, -9]), np.full(4, 0.3)
    settings = {"l1_ratio": l1_ratio, "penalty_factor": factors, "bounds": (low, high)}
    for family, ours, y in (
        ("binomial", LogisticRegression(alpha=0.02, **settings), Y),
        ("normal", ElasticNet(0.02, **settings), Y + OFFSET),
    ):
        theirs = glum.GeneralizedLinearRegressor(
            family=family, alpha=0.02, l1_ratio=l1_ratio, P1=factors, P2=factors, gradient_tol=1e-9
        ).set_params(lower_bounds=low, upper_bounds=high)
        assert_allclose(parameters(ours.fit(form(X), y)), parameters(theirs.fit(X, y)), atol=1e-5)


def test_bounded_least_squares_is_scipys(form):
    bounds = np.array([-1, 0.2, -1, -np.inf]), np.array([0.1, 1, np.inf, -0.3])
    model = LinearRegression(bounds=bounds, fit_intercept=False).fit(form(X), Y)
    assert_allclose(model.coef_, lsq_linear(X, Y, bounds, "bvls").x, atol=1e-8)


def test_an_unused_column_keeps_within_its_bounds():
    wide = sp.hstack([sp.csr_array(X), sp.csr_array((200, 5000))], format="csr")
    assert (LogisticRegression(bounds=(0.1, None)).fit(wide, Y).coef_ >= 0.1).all()


def test_standardising_is_a_scaler_in_the_users_units(l1_ratio, form):
    raw = np.c_[X * [1e-3, 1, 1e6, 1] + [0, 1.7e9, 0, 0], np.full(200, 7.0)]
    spreads = np.append((raw - raw[0]).std(axis=0)[:4], 1.0)
    model = LogisticRegression(l1_ratio=l1_ratio, standardize=True).fit(form(raw), Y)
    scaled = LogisticRegression(l1_ratio=l1_ratio).fit((raw - raw[0]) / spreads, Y)
    assert_allclose(model.coef_ * spreads, scaled.coef_, atol=1e-6)


def test_a_frames_columns_are_named_and_the_settings_are_saved(tmp_path):
    settings = {"penalty_factor": {"age": 0}, "bounds": {"town": (0, None)}, "standardize": True}
    model = LogisticRegression(C=0.1, **settings).fit(FRAME, Y)
    by_place = {"penalty_factor": [0, 1, 1, 1], "bounds": ([None, 0, 0, 0], None)}
    same = LogisticRegression(C=0.1, standardize=True, **by_place).fit(model.encode(FRAME), Y)
    assert_allclose(parameters(model), parameters(same), atol=1e-7)
    model.save(tmp_path / "model")
    assert LogisticRegression.load(tmp_path / "model").get_params() == model.get_params()


def test_a_warm_start_matches_levels_by_name():
    model = LogisticRegression(warm_start=True, solver="cg").fit(FRAME, Y)
    grown = pd.concat([pd.DataFrame({"age": [0.0], "town": ["A"]}), FRAME])[["town", "age"]]
    cold = LogisticRegression(solver="cg").fit(grown, np.append(1, Y))
    model.fit(grown, np.append(1, Y))
    assert model.history_[0]["objective"] < cold.history_[0]["objective"]
    assert_allclose(parameters(model), parameters(cold), atol=2e-3)


def test_alpha_is_the_penalty_beside_the_mean_loss():
    theirs = linear_model.LogisticRegression(C=1 / (0.1 * 200), tol=1e-10).fit(X, Y)
    assert_allclose(LogisticRegression(alpha=0.1).fit(X, Y).coef_, theirs.coef_, atol=1e-6)


def test_the_warning_names_the_columns_that_separate():
    frame = FRAME.assign(rare=(np.arange(200) < 30) * Y)
    with pytest.warns(ConvergenceWarning, match="separable.*rare"):
        LogisticRegression(penalty=None).fit(frame, Y)


@pytest.mark.parametrize(
    ("settings", "data", "message"),
    [
        ({"targets": "probabilities"}, {"y": Y * 1.5}, r"share 1.5 in row \d+, outside"),
        ({"targets": "probabilities"}, {"y": np.c_[Y, Y]}, "must sum to 1"),
        ({}, {"y": 2 * LABELS}, "must be 0 or 1"),
        ({"class_weight": "balanced"}, {"y": LABELS}, "class_weight needs one label"),
        ({"bounds": ([0, 2, 0, 0], 1)}, {}, "no value for column 1"),
        ({"bounds": (np.nan, 1)}, {}, "no value for column 0"),
        ({"bounds": 3}, {}, r"give \(low, high\)"),
        ({"bounds": {"height": (0, 1)}}, {"X": FRAME}, "unknown column 'height'"),
        ({"penalty_factor": [1, 1, -1, 1]}, {}, "-1.0 for column 2"),
        ({"penalty_factor": [1, 1]}, {}, "X has 4 columns"),
        ({"penalty_factor": {4: 1}}, {}, "unknown column 4"),
        ({}, {"offset": OFFSET[1:]}, "offset has shape"),
        ({}, {"offset": np.c_[OFFSET, OFFSET]}, "offset has shape"),
        ({}, {"offset": np.where(Y, np.inf, 0)}, "offset contains infinity"),
        ({}, {"y": np.arange(200) % 3, "offset": OFFSET}, "each row has 3 score"),
        ({"multi_class": "ovr"}, {"y": np.arange(200) % 3}, "OneVsRestClassifier"),
        ({"alpha": 0.1, "C": 2.0}, {}, "only one of them"),
    ],
)
def test_bad_input_is_named_and_leaves_the_earlier_model(settings, data, message):
    model = LogisticRegression().fit(X, Y)
    before = parameters(model)
    with pytest.raises(ValueError, match=message):
        model.set_params(**settings).fit(**{"X": X, "y": Y} | data)
    assert_array_equal(parameters(model), before)


def test_rows_times_classes_is_checked_before_it_is_allocated():
    with pytest.raises(MemoryError, match="1,000,000 rows x 500,000 classes"):
        LogisticRegression().fit(np.ones((10**6, 1)), np.arange(10**6) // 2)


def test_the_default_limit_is_named(monkeypatch):
    monkeypatch.setattr(fastlr.solvers.driver, "MOST_ITERATIONS", 2)
    with pytest.warns(ConvergenceWarning, match="default limit"):
        LogisticRegression().fit(X, Y)


def test_bounds_hold_for_each_class_when_one_has_no_weight():
    X, y = sample(classes=3)
    model = LogisticRegression(bounds=(0.1, None))
    faint = model.fit(X, y, np.where(y == 1, 1e-9, 1)).predict_proba(X)
    assert_allclose(model.fit(X, y, y != 1).predict_proba(X), faint, atol=1e-4)
    assert (model.coef_ >= 0.1).all()


def test_a_loaded_lasso_can_be_fitted_again(tmp_path):
    model = fastlr.Lasso(0.01).fit(X, Y)
    model.save(tmp_path / "lasso")
    assert_allclose(fastlr.Lasso.load(tmp_path / "lasso").fit(X, Y).coef_, model.coef_)


@pytest.mark.parametrize("model", [LinearRegression(), LogisticRegression(standardize=True)])
def test_a_column_too_small_to_square_is_refused(model, form):
    with pytest.raises(ValueError, match="column 2 of X is too small"):
        model.fit(form(X * [1, 0, 1e-200, 1]), Y)


def test_bounds_leave_no_level_pinned_as_the_reference():
    y = X[:, 1] + 3 * (FRAME.town == "a")
    dummies = pd.get_dummies(FRAME, dtype=float)
    ours, plain = (
        LinearRegression(positive=True).fit(it, y).score(it, y) for it in (FRAME, dummies)
    )
    assert ours == pytest.approx(plain)


def test_a_huge_offset_on_a_rows_own_side_removes_it(l1_ratio):
    model, offset = LogisticRegression(l1_ratio=l1_ratio), np.zeros(200)
    offset[0] = 1e9 * (2 * Y[0] - 1)
    expected = parameters(model.fit(X[1:], Y[1:]))
    assert_allclose(parameters(model.fit(X, Y, offset=offset)), expected, atol=1e-5)


def test_a_series_of_factors_goes_by_name_or_else_by_position():
    forms = [9, 0], pd.Series([9, 0]), pd.Series({"town": 0, "age": 9})
    found = [Ridge(penalty_factor=it).fit(FRAME, Y).coef_ for it in forms]
    assert_allclose(found[1:], [found[0]] * 2)
