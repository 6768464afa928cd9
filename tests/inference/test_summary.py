import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit, logit, softmax
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from fastlr import LinearRegression, LogisticRegression, LogisticRegressionCV, Ridge
from tests import nist

Z = 1.959963984540054


@pytest.fixture(params=[np.asarray, sp.csr_array], ids=["dense", "sparse"])
def form(request):
    return request.param


def sample(classes=None, rows=200):
    rng = np.random.default_rng(0)
    X = rng.normal(2, 1, (rows, 4))
    if classes is None:
        return X, X @ [1, 0, -2, 0.1] + rng.normal(size=rows)
    scores = (X - 2) @ rng.normal(size=(4, classes)) / 2
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def summary(model, X, y, *weights):
    return model.fit(X, y, *weights).summary(X, y, *weights)


def ones(X):
    return np.c_[X, np.ones(len(X))]


def assert_agrees(table, theirs, rtol):
    assert_allclose(table.coef, theirs.params.T, rtol=rtol, atol=1e-6)
    assert_allclose(table.std_err, theirs.bse.T, rtol=rtol)
    assert_allclose(table.statistic, theirs.tvalues.T, rtol=rtol, atol=rtol)
    assert_allclose(table.p_value, theirs.pvalues.T, atol=rtol)
    assert_allclose(table.conf_int(0.1), theirs.conf_int(0.1), rtol=rtol, atol=rtol)
    assert table.log_likelihood == pytest.approx(theirs.llf)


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
    assert_agrees(summary(LogisticRegression(penalty=None), X, y), theirs, 1e-4)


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
    assert "counts repeats" in LinearRegression().fit(X, y, shares).summary(X, y, shares).method


@pytest.mark.parametrize("classes", [2, 3])
def test_a_separating_column_gets_a_huge_error(classes):
    X, y = sample(classes)
    X[:, 0] = (y == 1) & (np.arange(200) < 20)
    with pytest.warns(ConvergenceWarning, match="separable"):
        table = summary(LogisticRegression(penalty=None), X, y)
    assert table.std_err.flat[0] > 100 > table.std_err.flat[1]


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
