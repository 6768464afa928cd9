"""The SGD estimators, against scikit-learn's, river and Vowpal Wabbit.

- Constant epochs use a step of 0.01 and alpha=1e-4, on the whole set.
- "Default settings" gives neither side `max_iter` or `tol`. It trains on a set's training rows, or
  on 2,000 of them, and scores the test rows. The test log loss may be no more than scikit-learn's,
  and no more than 3% above that of fastlr 0.1.0. scikit-learn takes many seconds on the dense sets,
  the counts of 20news and flights_cross2, so those race only with `FASTLR_LONG=1`.
- The flights race is one pass in file order, with every pair of eight columns crossed. We read CSV.
  Vowpal Wabbit reads its own text format, with `--loss_function logistic -b 22` and the same
  pairs. The loss is the mean of each row's before its step.
"""

import json
import os
from contextlib import redirect_stdout
from functools import cache
from io import StringIO
from itertools import combinations

import numpy as np
import pytest
from sklearn import linear_model
from sklearn.metrics import log_loss

import fastlr
from bench.datasets import data_folder, load, split
from bench.test_vectors import ENTRIES, NUMBA
from fastlr.cli import main

CONSTANT = {"learning_rate": "constant", "eta0": 0.01, "alpha": 1e-4, "max_iter": 5, "tol": None}
EPOCH_SETS = ["imdb:tfidf", "amazon_access_cross3", "a9a", "sms_spam"]
# The test log loss of 0.1.0's default fit, on the whole training set and on its sample.
EARLIER_LOSSES = {
    "imdb": (0.3115, 0.3919),
    "imdb:tfidf": (0.3139, 0.3718),
    "20news": (0.8793, 1.435),
    "20news:tfidf": (0.9749, 1.3774),
    "amazon_access_cross3": (0.1568, 0.2307),
    "amazon_access_cross3:tfidf": (0.1702, 0.2134),
    "flights_cross2": (0.4355, 0.6643),
    "flights_cross2:tfidf": (0.4758, 0.5597),
    "sms_spam": (0.0481, 0.0556),
    "sms_spam:tfidf": (0.0694, 0.0752),
    "a9a": (0.3243, 0.3453),
    "a9a:tfidf": (0.3247, 0.3449),
    "fashion15k": (0.4371, 0.5092),
    "clinc150_minilm": (0.3794, 0.6023),
}
LONG = {"20news", "flights_cross2", "fashion15k", "clinc150_minilm"}
FLIGHT_COLUMNS = ["date", "weekday", "hour", "carrier", "flight", "tailnum", "origin", "dest"]


def estimator(contestant, regression=False, **settings):
    if contestant != "scikit-learn":
        kind = fastlr.SGDRegressor if regression else fastlr.SGDClassifier
        return kind(backend=contestant, random_state=0, **settings)
    if regression:
        return linear_model.SGDRegressor(random_state=0, **settings)
    return linear_model.SGDClassifier("log_loss", n_jobs=2, random_state=0, **settings)


@cache
def dense_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100_000, 100))
    return X, X @ rng.normal(size=100) + 3 * rng.normal(size=100_000)


@pytest.mark.parametrize("contestant", ["cython", "numba", "scikit-learn"])
@pytest.mark.parametrize("name", [*EPOCH_SETS, "dense 100,000 x 100"])
def test_constant_epochs(measure, name, contestant):
    if contestant == "numba" and name in ("amazon_access_cross3", "a9a"):
        pytest.skip("matrices of ones would take Numba one more compilation")
    X, y = load(name) if name in EPOCH_SETS else (dense_rows()[0], dense_rows()[1] > 0)
    model, target = estimator(contestant, **CONSTANT), 2.5 if name in EPOCH_SETS else 4
    if contestant == "numba":
        model.fit(X, y)
    goal = {"cython": {"target": target}, "numba": NUMBA}.get(contestant, {})
    measure(f"5 constant epochs, {name}", contestant, model.fit, X, y, rounds=3, **goal)


@pytest.mark.parametrize("contestant", ["cython", "scikit-learn"])
@pytest.mark.parametrize("name", EPOCH_SETS)
def test_one_default_epoch(measure, name, contestant):
    fit, target = estimator(contestant, max_iter=1, tol=None).fit, {"cython": 2}.get(contestant)
    measure(f"one default epoch, {name}", contestant, fit, *load(name), rounds=3, target=target)


@cache
def rows_of(name, sampled):
    if not sampled:
        return split(name)
    X, y, X_test, y_test = split(name)
    rng = np.random.default_rng(0)
    rows, held = rng.permutation(len(y))[:2000], rng.permutation(len(y_test))[:5000]
    return X[rows], y[rows], X_test[held], y_test[held]


@pytest.fixture(scope="module")
def results():
    return {}


@pytest.mark.parametrize("contestant", ["scikit-learn", "cython"])
@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize("name", EARLIER_LOSSES)
def test_default_settings(measure, results, name, sampled, contestant):
    is_long = name in LONG and (not sampled or name == "fashion15k")
    if is_long and contestant == "scikit-learn" and not os.environ.get("FASTLR_LONG"):
        pytest.skip("FASTLR_LONG is not set")
    (X, y, X_test, y_test), model = rows_of(name, sampled), estimator(contestant)
    work, peer = f"default settings, {name}{', 2,000 rows' * sampled}", results.get((name, sampled))
    rounds = 3 if np.unique(y).size == 2 and X.size < 2e6 else 1
    measure(work, contestant, model.fit, X, y, rounds=rounds, target=2 if peer else None)
    loss = log_loss(y_test, np.nan_to_num(model.predict_proba(X_test)), labels=np.unique(y))
    measure.note(epochs=model.n_iter_)
    if contestant == "scikit-learn":
        results[name, sampled] = loss, measure.seconds
        measure.note(test_log_loss=loss)
        return
    most = min(1.03 * EARLIER_LOSSES[name][sampled], peer[0] if peer else np.inf)
    measure.limit("test log loss", loss, most)
    if peer:
        results.setdefault("shares", []).append(measure.seconds / peer[1])
    if (name, sampled) == (list(EARLIER_LOSSES)[-1], True) and "shares" in results:
        mean = np.exp(np.log(results["shares"]).mean())
        measure.limit("geometric mean of our time over scikit-learn's, all sets", mean, 1 / 4)


@pytest.mark.parametrize("contestant", ["cython", "scikit-learn"])
@pytest.mark.parametrize("name", ["dense 100,000 x 100", "imdb:tfidf, 2,000 rows"])
def test_default_regression(measure, name, contestant):
    X, y = dense_rows() if name.startswith("dense") else rows_of("imdb:tfidf", True)[:2]
    model, target = estimator(contestant, regression=True), {"cython": 2}.get(contestant)
    measure(f"default regression, {name}", contestant, model.fit, X, y, rounds=2, target=target)
    measure.note(epochs=model.n_iter_, r_squared=model.score(X, y))


@pytest.mark.parametrize("contestant", ["cython", "river"])
@pytest.mark.parametrize(("call", "target"), [("learn_one", 9), ("predict_proba_one", 2)])
def test_one_row(measure, call, target, contestant):
    if contestant == "river":
        model, target = pytest.importorskip("river.linear_model").LogisticRegression(), None
    else:
        model = fastlr.SGDClassifier(grow=True)
    for label in (False, True):
        model.learn_one(ENTRIES, label)
    arguments = (ENTRIES, True) if call == "learn_one" else (ENTRIES,)
    measure(f"{call}, dict of 100", contestant, getattr(model, call), *arguments, target=target)


@pytest.fixture(scope="module")
def flights(tmp_path_factory):
    """The same rows as CSV and in Vowpal Wabbit's format, with a namespace for each column."""
    import pandas as pd

    table = pd.read_csv(data_folder() / "raw" / "flights.csv.gz").dropna(subset="arr_delay")
    days = pd.to_datetime(table[["year", "month", "day"]]).dt
    table = table.assign(date=days.dayofyear, weekday=days.weekday, late=table.arr_delay >= 15)
    folder, lines = tmp_path_factory.mktemp("flights"), table.late.map({True: "1", False: "-1"})
    table.astype({"late": int})[["late", *FLIGHT_COLUMNS]].to_csv(folder / "rows.csv", index=False)
    for space, column in zip("abcdefgh", FLIGHT_COLUMNS, strict=True):
        lines = lines + f" |{space} v" + table[column].astype(str)
    (folder / "rows.vw").write_text("\n".join(lines) + "\n")
    return folder


def vowpal_wabbit_pass(folder):
    pairs = "".join(f" -q {a}{b}" for a, b in combinations("abcdefgh", 2))
    options = f"-d {folder}/rows.vw -f {folder}/model.vw --loss_function logistic -b 22 --quiet"
    workspace = pytest.importorskip("vowpalwabbit").Workspace(options + pairs)
    workspace.run_parser()
    loss = workspace.get_sum_loss() / workspace.get_weighted_examples()
    workspace.finish()
    return loss


def command_pass(folder):
    crosses = [f"--cross={a},{b}" for a, b in combinations(FLIGHT_COLUMNS, 2)]
    options = ["--target=late", f"--category={','.join(FLIGHT_COLUMNS)}", "--online", "--json"]
    with redirect_stdout(StringIO()) as printed:
        main(["train", f"{folder}/rows.csv", f"--output={folder}/model", *options, *crosses])
    return json.loads(printed.getvalue())["running_loss"]


@pytest.mark.parametrize("contestant", ["Vowpal Wabbit", "fastlr train --online"])
def test_a_pass_over_flights(measure, results, flights, contestant):
    work = "one online pass over flights, with all pairs"
    if contestant == "Vowpal Wabbit":
        results[work] = measure(work, contestant, vowpal_wabbit_pass, flights, rounds=2)
        measure.note(progressive_loss=results[work])
    else:
        loss = measure(work, contestant, command_pass, flights, rounds=2, target=2)
        measure.limit("progressive loss", loss, results.get(work, np.inf))
