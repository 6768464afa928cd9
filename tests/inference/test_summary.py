import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit, logit, softmax
from sklearn.exceptions import NotFittedError

from fastlr import LinearRegression, LogisticRegression, LogisticRegressionCV, Ridge
from tests import nist
from tests.inference.samples import (
    THEIRS,
    assert_agrees,
    dummies,
    ones,
    plain,
    sample,
    summary,
    titanic,
)

Z = 1.959963984540054


def test_two_by_two_table(form):
    X, y = form([[0.0]] * 4 + [[1.0]] * 4), [0, 0, 0, 1, 0, 1, 1, 1]
    table = summary(LogisticRegression(C=np.inf), X, y)
    assert_allclose(table.coef, [2.1972246, -1.0986123], rtol=1e-6)
    assert_allclose(table.std_err, [1.6329932, 1.1547005], rtol=1e-6)
    assert_allclose(table.p_value, [0.1784574, 0.3413881], rtol=1e-5)


@pytest.mark.parametrize(
    ("file", "separator", "label", "terms"),
    [
        ("spector", r"\s+", "GRADE", ["GPA", "TUCE", "PSI"]),
        ("anes96", "\t", "PID", ["log(popul + 0.1)", "selfLR", "age", "educ", "income"]),
        ("ucla_binary", ",", "admit", ["gre", "gpa", "rank == 2", "rank == 3", "rank == 4"]),
        ("islr_default", ",", "default == 'Yes'", ["student == 'Yes'", "balance", "income"]),
        ("saheart", ",", "chd", ["sbp", "tobacco", "ldl", "famhist == 'Present'", "age"]),
    ],
)
def test_published_tables_agree_with_statsmodels(file, separator, label, terms, data_folder):
    frame = pd.read_csv(data_folder / "reference" / "logit" / f"{file}.csv", sep=separator)
    frame.columns = frame.columns.str.strip("'")
    X = np.column_stack([frame.eval(term) for term in terms]).astype(float)
    y = frame.eval(label).to_numpy(int)
    theirs = (sm.Logit if y.max() == 1 else sm.MNLogit)(y, ones(X)).fit(disp=False)
    assert_agrees(summary(LogisticRegression(penalty=None), X, y), theirs, 1e-6)


@pytest.mark.parametrize("name", nist.NAMES)
def test_nist_standard_errors(name, data_folder):
    X, y, intercept, certified = nist.read(data_folder, name)
    table = summary(LinearRegression(fit_intercept=intercept), X, y)
    assert_allclose(table.std_err, certified[:, 1], rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("classes", [None, 2, 3])
def test_weighted_rows_agree_with_statsmodels_on_repeated_ones(classes, intercept, form):
    (X, y), repeats = sample(classes), np.arange(200) % 3
    model = LogisticRegression(penalty=None, tol=1e-12) if classes else LinearRegression()
    table = summary(model.set_params(fit_intercept=intercept), form(X), y, repeats)
    kind = {None: sm.OLS, 2: sm.Logit, 3: sm.MNLogit}[classes]
    theirs = kind(y.repeat(repeats), (ones(X) if intercept else X).repeat(repeats, axis=0))
    assert_agrees(table, theirs.fit(disp=False), 1e-6)
    assert table.names == ["x0", "x1", "x2", "x3"] + ["intercept"] * intercept


def test_prediction_intervals_agree_with_statsmodels(form):
    X, y = sample()
    table, new = summary(LinearRegression(), X, y), 3 * X[:9]
    theirs = sm.OLS(y, ones(X)).fit().get_prediction(ones(new))
    assert_allclose(table.predict_interval(form(new)), theirs.conf_int(obs=True))
    assert_allclose(table.predict_interval(form(new), 0.2, noise=False), theirs.conf_int(alpha=0.2))
    X, y = sample(2)
    table = summary(LogisticRegression(penalty=None, tol=1e-12), X, y)
    theirs = sm.Logit(y, ones(X)).fit(disp=False).get_prediction(ones(new))
    assert_allclose(table.predict_interval(form(new)), theirs.conf_int(), rtol=1e-5)


def test_each_target_is_summarised_as_if_alone():
    X, y = sample()
    both = summary(LinearRegression(), X, np.c_[y, np.sin(y)])
    second = summary(LinearRegression(), X, np.sin(y))
    assert_allclose(both.conf_int()[1], second.conf_int())
    assert_allclose(both.predict_interval(X)[:, 1], second.predict_interval(X))
    assert both.log_likelihood[1] == pytest.approx(second.log_likelihood)
    assert "target 1" in str(both)


def awkward(X):
    return np.c_[X, X[:, 0] + X[:, 1], np.zeros(len(X)), np.full(len(X), 3.0)]


def test_ridge_gives_the_exact_posterior(form):
    X, y = sample(rows=30)
    A, model = ones(X := awkward(X)), Ridge(4.0)
    table = summary(model, form(X), y)
    inverse = np.linalg.inv(A.T @ A + np.diag([4.0] * 7 + [0.0]))
    variance = np.sum((y - model.predict(X)) ** 2) / (30 - np.trace(A @ inverse @ A.T))
    assert_allclose(table.std_err**2, variance * inverse.diagonal())
    reach = Z * np.sqrt(variance * (1 + np.diag(A @ inverse @ A.T)))
    assert_allclose(table.predict_interval(X)[:, 1], model.predict(X) + reach)
    assert "Gaussian posterior" in str(table)


@pytest.mark.parametrize("classes", [2, 4])
def test_logistic_regression_gives_the_laplace_posterior(classes, form):
    X, y = sample(classes)
    A, model = ones(X := awkward(X)), LogisticRegression(C=0.3, class_weight={0: 2.0})
    table = summary(model, form(X), y)
    outputs = len(model.coef_)
    # From the model's outputs to all classes' scores.
    lift = np.eye(classes)[:, -outputs:]
    bends = [lift.T @ (np.diag(p) - np.outer(p, p)) @ lift for p in model.predict_proba(X)]
    hessian = np.einsum("n,nab,ni,nj->aibj", 1.0 + (y == 0), bends, A, A).reshape(8 * outputs, -1)
    inverse = np.linalg.pinv(hessian + np.diag(([1 / 0.3] * 7 + [0]) * outputs), rtol=1e-11)
    contrasts = np.kron(lift[1:] - lift[0], np.eye(8))
    assert_allclose(table.std_err.ravel() ** 2, np.diag(contrasts @ inverse @ contrasts.T), 1e-6)
    assert "Laplace" in str(table)

    def log_odds(parameters):
        return logit(softmax(lift @ parameters.reshape(outputs, 8) @ A[0])[-1])

    best = np.c_[model.coef_, model.intercept_].ravel()
    slopes = np.array([log_odds(best + h) - log_odds(best - h) for h in 1e-5 * np.eye(len(best))])
    reach = Z * np.sqrt(slopes @ inverse @ slopes) / 2e-5
    interval = table.predict_interval(form(X))[0].reshape(-1, 2)[-1]
    assert_allclose(interval, expit(log_odds(best) + np.array([-reach, reach])), rtol=1e-6)


def test_cross_validation_is_summarised_at_its_choice():
    X, y = sample(2)
    table = summary(LogisticRegressionCV(Cs=[0.05], cv=2), X, y)
    assert_allclose(table.std_err, summary(LogisticRegression(C=0.05), X, y).std_err, rtol=1e-4)


@pytest.mark.parametrize("classes", [None, 2, 3])
def test_dependent_columns_are_named_and_the_others_keep_their_errors(classes, form):
    X, y = sample(classes)
    model = LogisticRegression(penalty=None, tol=1e-12) if classes else LinearRegression()
    plain, table = summary(model, X, y), summary(model, form(awkward(X)), y)
    assert table.dependent == [["x0", "x1", "x4"], ["x5"], ["x6", "intercept"]]
    assert "x0, x1, x4 depend on each other" in str(table)
    assert_allclose(table.std_err[..., 2:4], plain.std_err[..., 2:4], rtol=1e-5)
    assert np.isnan(table.p_value[..., [0, 1, 4, 5, 6, 7]]).all()
    new = awkward(X[:2] * 2)
    new[1, 4] += 1
    intervals = table.predict_interval(form(new))
    assert_allclose(intervals[0], plain.predict_interval(X[:1] * 2)[0], rtol=1e-5)
    assert (intervals[1] == ([0, 1] if classes else [-np.inf, np.inf])).all()


@pytest.mark.parametrize("classes", [None, 2, 3])
def test_errors_follow_units_and_ignore_offsets(classes, form):
    X, y = sample(classes)
    model = LogisticRegression(penalty=None, tol=1e-12) if classes else LinearRegression()
    units = np.array([1e-8, 1, 1e9, 1])
    moved = form((X + np.array([0, 1.7e9, 0, 2020])) * units)
    expected = summary(model, X, y).std_err[..., :4] / units
    assert_allclose(summary(model, moved, y).std_err[..., :4], expected, rtol=1e-5)


def test_reference_levels_keep_their_place_and_names_are_escaped():
    X, y = sample()
    frame = pd.DataFrame(
        {"<b>&": X[:, 0], "c": np.array(["a", "b\x1b", "<i>"])[np.arange(200) % 3]}
    )
    table = summary(LinearRegression(), frame, y)
    assert table.names == ["<b>&", "c=<i>", "c=a", "c=b\x1b", "intercept"]
    theirs = sm.OLS(y, ones(pd.get_dummies(frame, drop_first=True).to_numpy(float))).fit()
    assert_allclose(table.std_err, np.insert(theirs.bse, 1, np.nan))
    assert table.dependent == []
    assert np.isfinite(table.predict_interval(frame[["c", "<b>&"]])).all()
    page = table._repr_html_()
    assert "&lt;b&gt;&amp;" in page
    assert "<b>" not in page
    assert "<i>" not in page
    assert "\x1b" not in str(table)
    assert "Reference levels, held at 0: c=<i>." in str(table)


def test_no_spare_rows_give_no_errors():
    X, y = sample(rows=5)
    table = summary(LinearRegression(), X, y)
    assert np.isnan(table.conf_int()).all()
    assert "on 0 degrees of freedom" in str(table)


def test_weights_that_sum_to_one_are_explained():
    X, y = sample()
    shares = np.full(len(y), 1 / len(y))
    assert "counts repeats" in summary(LinearRegression(), X, y, shares).notes[1]


def test_refusals_say_why():
    X, y = sample(2)
    with pytest.raises(ValueError, match="L1 penalty"):
        summary(LogisticRegression(l1_ratio=0.5), X, y)
    with pytest.raises(ValueError, match="limit of 4,000 coefficients"):
        summary(Ridge(), sp.eye_array(200, 4001), y)
    with pytest.raises(NotFittedError):
        Ridge().summary(X, y)
    with pytest.raises(ValueError, match="has 3 features"):
        Ridge().fit(X, y).summary(X[:, :3], y)
    with pytest.raises(ValueError, match="unknown label 2"):
        LogisticRegression().fit(X, y).summary(X, y + 1)
    with pytest.raises(ValueError, match="alpha is 95"):
        summary(Ridge(), X, y).conf_int(95)


@pytest.mark.parametrize("classes", [None, 2, 3])
def test_the_covariance_the_figures_of_fit_and_the_frame_agree_with_statsmodels(classes):
    X, y = sample(classes)
    table, theirs = summary(plain(classes), X, y), THEIRS[classes](y, ones(X)).fit(disp=False)
    assert_allclose(table.covariance, theirs.cov_params(), rtol=1e-6, atol=1e-9)
    explained = theirs.prsquared if classes else theirs.rsquared
    assert_allclose(
        [table.aic, table.bic, table.r_squared], [theirs.aic, theirs.bic, explained], 1e-6
    )
    frame = table.to_frame(0.1)
    assert_allclose(frame[["low", "high"]], theirs.conf_int(0.1).reshape(-1, 2), atol=1e-6)
    row = frame.loc[("2 against 0", "x1") if classes == 3 else "x1"]
    assert row["std_err"] == pytest.approx(np.ravel(theirs.bse[1])[-1])


@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize(("target", "classes"), [("SibSp", None), ("Survived", 2), ("Pclass", 3)])
def test_joint_tests_and_marginal_effects_agree_with_statsmodels(
    target, classes, clustered, data_folder
):
    X, frame = titanic(data_folder)
    y, tickets = frame[target], frame["Ticket"] if clustered else None
    table = summary(plain(classes), X, y, cluster=tickets)
    A, places = dummies(X, table)
    robust = {"cov_type": "cluster", "cov_kwds": {"groups": pd.factorize(frame["Ticket"])[0]}}
    theirs = THEIRS[classes](y.to_numpy(), A).fit(disp=False, **robust if clustered else {})
    assert_allclose(table.std_err[..., places], theirs.bse.T, rtol=1e-6)
    restrictions = np.kron(np.eye(2 if classes == 3 else 1), np.eye(6)[3:5])
    test, joint = table.wald_test("Embarked"), theirs.wald_test(restrictions, scalar=True)
    assert_allclose(test, [joint.statistic, joint.pvalue, len(restrictions)], rtol=1e-6)
    assert table.wald_test(["Embarked=Q", "Embarked=S"]) == test
    effects = table.marginal_effects()
    if classes is None:
        assert_allclose(effects.conf_int(), table.conf_int()[:-1])
        return
    assert_allclose(effects.coef[..., places[:-1]], theirs.get_margeff().margeff.T, rtol=1e-6)
    assert_allclose(effects.std_err[..., places[:-1]], theirs.get_margeff().margeff_se.T, rtol=1e-6)
    odds = table.odds_ratios()
    assert_allclose(np.asarray(odds)[..., places], np.exp(theirs.params.T), rtol=1e-6)
    assert_allclose(odds.conf_int()[..., places, :], np.exp(theirs.conf_int()), rtol=1e-6)
    assert_allclose(odds.p_value, table.p_value)


@pytest.mark.parametrize("intercept", [True, False])
def test_penalised_levels_are_contrasts_with_the_first(intercept, data_folder):
    X, frame = titanic(data_folder)
    model = LogisticRegression(fit_intercept=intercept, tol=1e-12)
    table = summary(model, X, frame["Survived"])
    A = pd.get_dummies(X, prefix_sep="=").assign(intercept=1)[table.names].to_numpy(float)
    curvatures, is_weight = model.predict_proba(X).prod(axis=1), np.arange(A.shape[1]) < 7
    inverse = np.linalg.inv(A.T * curvatures @ A + np.diag(1.0 * is_weight))
    difference = np.eye(A.shape[1])[6] - np.eye(A.shape[1])[4]
    assert table.coef[6] == pytest.approx(model.coef_[0] @ difference[:7], rel=1e-5)
    assert table.std_err[6] ** 2 == pytest.approx(difference @ inverse @ difference, rel=1e-5)
    assert_allclose(A @ table.coef, model.decision_function(X), atol=1e-5)
    assert (table.coef[4], np.isnan(table.p_value[4])) == (0, True)
    assert table.p_value[1] < 1e-30 or not intercept
    assert "Survived = 1 against 0" in table.title
    assert "Embarked=C" in str(table).split("Reference levels")[1]


@pytest.mark.parametrize("penalised", [False, True])
@pytest.mark.parametrize("classes", [None, 2, 3])
def test_only_the_rows_of_the_fit_are_accepted(classes, penalised):
    (X, y), weights = sample(classes), 1 + np.arange(200) % 5
    model = (LogisticRegression() if classes else Ridge()) if penalised else plain(classes)
    model.fit(X, y, weights)
    for given in [
        (X, y),
        (X[:-2], y[:-2], weights[:-2]),
        (X, y[::-1], weights),
        (X[:, ::-1], y, weights),
        (X * 1e4, y[::-1], weights),
        (
            X,
            y,
            weights,
            np.linspace(0, 1, 200)[:, None] * np.arange(1, 1 + np.size(model.intercept_)),
        ),
    ]:
        with pytest.raises(ValueError, match="not the optimum of these rows"):
            model.summary(*given)
    order = np.random.default_rng(0).permutation(200)
    shuffled = model.summary(X[order], y[order], weights[order])
    assert_allclose(shuffled.std_err, model.summary(X, y, weights).std_err)


@pytest.mark.parametrize("classes", [None, 2])
def test_a_summary_can_be_pickled(classes):
    table = summary(plain(classes), *sample(classes))
    assert str(pickle.loads(pickle.dumps(table)).marginal_effects()) == str(
        table.marginal_effects()
    )


def test_a_loose_fit_gives_the_same_table():
    X, y = sample(3)
    loose, tight = (summary(plain(3, tol=tol), X, y) for tol in (1e-2, 1e-12))
    assert_allclose(loose.conf_int(), tight.conf_int(), atol=1e-7)


def test_plots_show_the_intervals_and_keep_names_as_text():
    from matplotlib import pyplot

    X, y = sample(3)
    frame = pd.DataFrame(X[:, :2], columns=["$\\nosuch$", "a\nb"])
    table = summary(plain(3), frame, np.array(["_a", "$\\b$", "c"])[y])
    for estimates in table, table.odds_ratios(), table.marginal_effects():
        figure = estimates.plot()
        figure.draw_without_rendering()
        axes = figure.axes[0]
        assert [it.get_text() for it in axes.get_yticklabels()] == ["$\\nosuch$", "a\\nb"]
        drawn = np.array([lines.get_segments() for lines in axes.collections])[..., 0]
        assert_allclose(drawn, estimates.conf_int()[:, :2])
        pyplot.close(figure)


@pytest.mark.parametrize("errors", ["model", "HC0"])
def test_shares_with_offsets_agree_with_statsmodels(errors):
    (X, y), rng = sample(2), np.random.default_rng(1)
    trials, offset = rng.integers(1, 9, 200), rng.normal(size=200)
    wins = rng.binomial(trials, 0.3 + 0.4 * y)
    table = summary(
        plain(2, targets="probabilities"), X, wins / trials, trials, offset, errors=errors
    )
    counts, given = np.c_[wins, trials - wins], {"family": sm.families.Binomial(), "offset": offset}
    kind = "nonrobust" if errors == "model" else errors
    theirs = sm.GLM(counts, ones(X), **given).fit(cov_type=kind, tol=1e-13)
    assert_allclose(table.conf_int(), theirs.conf_int(), rtol=1e-6)
    null = sm.GLM(counts, np.ones(200), **given).fit().llf - theirs.llf + table.log_likelihood
    assert table.r_squared == pytest.approx(1 - table.log_likelihood / null)
    expected = theirs.get_prediction(ones(X), offset=offset).conf_int()
    assert_allclose(table.predict_interval(X, offset=offset), expected, rtol=1e-6)


def test_each_label_is_summarised_as_if_alone():
    X, y = sample(3)
    labels = pd.DataFrame({"a": y == 0, "b": y != 1, "never": False}).astype(int)
    table, alone = (summary(LogisticRegression(), X, it) for it in (labels, labels["b"]))
    assert_allclose(table.to_frame().loc["b"], alone.to_frame(), rtol=1e-5)
    assert_allclose(table.marginal_effects().std_err[1], alone.marginal_effects().std_err, 1e-5)
    assert table.wald_test([0, 1]).p_value[1] == pytest.approx(alone.wald_test([0, 1]).p_value)
    assert np.isnan(table.std_err[2, -1])


def test_factors_and_standardising_set_each_columns_prior():
    X, y = sample()
    model = Ridge(9.0, penalty_factor=[0, 1, 2, 3], standardize=True)
    table, A = summary(model, X := X * [1, 10, 0.1, 5], y), ones(X)
    inverse = np.linalg.inv(A.T @ A + np.diag([*(9 * np.arange(4) * X.var(axis=0)), 0]))
    assert_allclose(table.covariance, table.noise_std**2 * inverse)


@pytest.mark.parametrize("classes", [None, 2, 3])
def test_a_coefficient_at_its_bound_is_taken_as_known(classes):
    X, y = sample(classes)
    side = (0, 0) if classes == 3 else np.sort([0, -1e9 * plain(classes).fit(X, y).coef_.flat[0]])
    table = summary(plain(classes, bounds={0: side, 1: (-99, 99)}), X, y)
    assert np.isnan(table.std_err[..., 0]).all()
    assert_allclose(table.std_err[..., 1:], summary(plain(classes), X[:, 1:], y).std_err, 1e-6)
    assert "Held at a bound, and taken as known: x0." in table.notes


@pytest.mark.filterwarnings("ignore:The classes are separable")
def test_a_separating_level_has_no_joint_test_or_marginal_effect():
    X, y = sample(2)
    frame = pd.DataFrame({"x": X[:, 0], "site": np.resize(["a", "b"], len(y))})
    frame.loc[np.flatnonzero(y)[:20], "site"] = "z"
    table = summary(plain(2), frame, y)
    assert np.isnan(table.wald_test("site").p_value)
    assert table.wald_test("site=b").p_value == pytest.approx(table.p_value[2])
    assert np.isnan(table.marginal_effects().coef).tolist() == [False, False, False, True]


def test_a_mean_over_the_folds_is_named_as_the_cause():
    with pytest.raises(ValueError, match="refit=False"):
        summary(LogisticRegressionCV(Cs=2, cv=2, refit=False), *sample(2))
