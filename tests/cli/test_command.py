import io
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import linear_model, metrics

import fastlr
from fastlr.io import streams

RNG = np.random.default_rng(0)
X = sp.random_array((3000, 40), density=0.2, format="csr", random_state=RNG)
SCORES = 3 * X @ RNG.normal(size=(40, 3))
TARGETS = {
    "binary": np.where(SCORES[:, 0] + RNG.logistic(size=3000) > SCORES[:, 0].mean(), 1, -1),
    "softmax": (SCORES + RNG.gumbel(size=SCORES.shape)).argmax(axis=1),
    "reals": 1e3 + SCORES[:, 0] + RNG.normal(size=3000),
}


@pytest.fixture(autouse=True)
def files(run):
    for name, y in TARGETS.items():
        fastlr.dump_svmlight(X, y, name)


def feed(monkeypatch, text):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text)))


@pytest.mark.parametrize("name", ["binary", "softmax"])
def test_a_classifier_is_scikit_learns_optimum(run, name):
    y, trained = TARGETS[name], run(f"train {name} -C 3 -o model --test {name} --json")
    peer = linear_model.LogisticRegression(C=3, solver="newton-cholesky", tol=1e-10).fit(X, y)
    probabilities = np.loadtxt(io.StringIO(run(f"predict model {name} --proba").out))
    np.testing.assert_allclose(probabilities, peer.predict_proba(X), atol=2e-3)
    estimator = fastlr.LogisticRegression.load("model")
    assert (estimator.C, estimator.gap_) == (3, trained["gap"])
    np.testing.assert_array_equal(probabilities, estimator.predict_proba(X))
    assert run(f"predict model {name}").out.split() == [f"{k:.0f}" for k in estimator.predict(X)]
    assert run(f"evaluate model {name} --json") == trained["test"]
    assert trained["test"] == {
        "rows": 3000,
        "accuracy": estimator.score(X, y),
        "log_loss": pytest.approx(metrics.log_loss(y, probabilities)),
        "unseen_features": 0,
    }


def test_a_regression_is_ridge(run):
    y, results = TARGETS["reals"], run("train reals --regression -C 2 -o m --test reals --json")
    expected = linear_model.Ridge(alpha=0.5).fit(X.toarray(), y).predict(X)
    np.testing.assert_allclose(np.loadtxt(io.StringIO(run("predict m reals").out)), expected)
    assert results["test"]["r2"] == pytest.approx(metrics.r2_score(y, expected))
    assert results["test"]["mse"] == pytest.approx(metrics.mean_squared_error(y, expected))
    assert results["test"]["mae"] == pytest.approx(metrics.mean_absolute_error(y, expected))
    assert fastlr.Ridge.load("m").alpha == 0.5
    assert "log loss" in run("predict m reals --proba", 1)


def test_cross_validation_chooses_the_penalty(run):
    chosen = run("train binary --cv 3 -o model --json")["C"]
    assert 0.1 < chosen == fastlr.LogisticRegressionCV.load("model").C_ < 1000
    chosen = run("train reals --regression --cv 3 -o model --json", quiet=False)["C"]
    assert 0.1 < chosen == 1 / fastlr.RidgeCV.load("model").alpha_
    command = "train reals --regression --l1-ratio 1 --cv 2 -o model --plot path.svg --json"
    chosen = run(command, quiet=False)["C"]
    assert chosen == pytest.approx(1 / (3000 * fastlr.LassoCV.load("model").alpha_))
    assert "<svg" in Path("path.svg").read_text()


def test_l1_gives_zeros(run):
    run("train binary --l1-ratio 1 -C 0.02 -o model")
    assert 0 < run("inspect model --json")["nonzero_weights"] < 30


@pytest.mark.parametrize("name", TARGETS)
def test_a_stream_is_sgd_in_file_order_and_can_go_on(run, name):
    kind = fastlr.SGDRegressor if name == "reals" else fastlr.SGDClassifier
    run(f"train {name} --online --epochs 2 --alpha 1e-5 -o m" + " --regression" * (name == "reals"))
    loaded, twin = kind.load("m"), kind(alpha=1e-5, shuffle=False, grow=True)
    twin.set_params(learning_rate=loaded.learning_rate)
    for estimator in (twin, twin, twin, loaded.set_params(shuffle=False)):
        estimator.partial_fit(X, TARGETS[name])
    np.testing.assert_allclose(loaded.coef_, twin.coef_, atol=1e-9)


@pytest.mark.parametrize("mode", ["", "--online"])
def test_several_files_and_standard_input_are_one_data_set(run, monkeypatch, mode):
    lines = Path("binary").read_bytes().splitlines(keepends=True)
    Path("head").write_bytes(b"".join(lines[:1000]))
    feed(monkeypatch, b"".join(lines[1000:]))
    run(f"train head - -o parts {mode}")
    run(f"train binary -o whole {mode}")
    np.testing.assert_allclose(fastlr.load("parts").coef_, fastlr.load("whole").coef_, atol=1e-9)


def test_a_longer_stream_takes_no_more_memory(run, monkeypatch):
    monkeypatch.setattr(streams, "LARGEST_BLOCK", streams.FIRST_BLOCK)
    peaks = []
    for copies in (1, 2, 20):
        Path("long").write_bytes(Path("binary").read_bytes() * copies)
        tracemalloc.start()
        run("train long --online --threads 1 -o model")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < Path("long").stat().st_size / 50


@pytest.mark.parametrize("mode", ["", "--online"])
def test_labels_keep_their_spelling_and_unseen_features_are_counted(run, mode):
    Path("train").write_text("+1 1:1\n-1.0 3:1\n" * 20)
    Path("test").write_text("1 1:1 2:5 99:5\n-1 3:1 2000000000:1\n7 1:1\n")
    run(f"train train -o model {mode}")
    output = run("predict model test", quiet=False)
    assert output.out == "+1\n-1.0\n+1\n"
    assert "ignored 3 " in output.err
    results = run("evaluate model test --json", quiet=False)
    assert [results[k] for k in ("accuracy", "unseen_features", "unseen_labels")] == [2 / 3, 3, 1]


def test_a_model_from_python_is_served_and_described(run):
    frame = pd.DataFrame({"job": ["cook", "clerk"] * 5})
    fastlr.LogisticRegression(penalty=None, tol=0.1).fit(frame[:4], list("abba")).save("flat")
    assert "job=clerk" not in run("inspect flat").out
    fastlr.LogisticRegression().fit(frame, ["yes", "no"] * 5).save("model")
    described = run("inspect model --json")
    assert described["classes"] == ["no", "yes"]
    assert described["largest_weights"]["job=cook"][0] > 0
    Path("rows").write_text("0 1:1\n0 2:1\n")
    assert run("predict model rows --one-based").out == "no\nyes\n"
    assert "words" in run("evaluate model rows", 1)


@pytest.mark.parametrize("mode", ["", "--online"])
def test_the_learning_curve_is_drawn(run, mode):
    run(f"train binary -o model --plot curve.png {mode}")
    assert Path("curve.png").read_bytes().startswith(b"\x89PNG")


def test_a_terminal_shows_the_running_loss(run, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setenv("LINES", "50")
    assert "loss=0." in run("train binary --online -o model", quiet=False).err


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("", 2, "COMMAND"),
        ("train binary", 2, "--output"),
        ("train binary -o model -C 0", 2, "-C"),
        ("train binary -o model -C nan", 2, "-C"),
        ("train binary -o model --online --cv 3", 2, "--cv"),
        ("train binary -o model --epochs 3", 2, "--online"),
        ("train - -o model --online --epochs 3", 2, "only once"),
        ("train binary -o link", 2, "write over"),
        ("train softmax --test binary -o model --plot binary", 2, "write over"),
        ("train binary -o model --plot curve.txt", 2, ".png"),
        ("train binary -o nowhere/model", 2, "cannot write"),
        ("train binary -o binary/", 2, "cannot write"),
        ("train binary -o nowhere/../binary", 2, "cannot write"),
        ("train binary -o model --online --l1-ratio 1", 2, "--alpha"),
        ("train binary -o model --test absent", 1, "absent: No such file"),
        ("train reals -o model", 1, "reals, line 1: the label"),
        ("train reals -o model --online", 1, "--regression"),
        ("train bad -o model --online", 1, "bad, line 2: '3:x'"),
        ("train wide -o model", 1, "wide, line 2: '999999999:1'"),
        ("train many -o model --online", 1, "3 classes is over the limit"),
        ("train lone -o model --online", 1, "only one class"),
        ("train empty -o model", 1, "no rows"),
        ("predict binary model", 1, "binary is not a fastlr model"),
    ],
)
def test_a_failure_is_one_line_and_changes_no_file(run, command, status, message):
    texts = {"model": "old", "bad": "1 1:1\n0 3:x", "wide": "1 1:1\n0 999999999:1", "empty": ""}
    for name, text in {**texts, "many": "1\n2\n3 100000000:1", "lone": "1 1:1"}.items():
        Path(name).write_text(text)
    os.link("binary", "link")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in run(command, status)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("command", "output"),
    [("inspect model", "model"), ("predict model binary", "binary"), ("train reals -o m", "reals")],
)
def test_results_are_not_appended_to_an_input(run, command, output):
    run("train binary -o model")
    with open(output, "ab") as file:
        arguments = [sys.executable, "-m", "fastlr", *command.split()]
        done = subprocess.run(arguments, stdout=file, stderr=subprocess.PIPE, check=False)
    assert (done.returncode, b"write over" in done.stderr) == (2, True)


def test_weights_after_the_labels_count_repeats(run):
    Path("weighted").write_text("+1:3 1:1\n-1:2 1:1 2:1\n-1 2:2\n")
    Path("repeated").write_text("+1 1:1\n" * 3 + "-1 1:1 2:1\n" * 2 + "-1 2:2\n")
    found, expected = (
        run(f"train {name} -o model --test {name} --json")["test"]["log_loss"]
        for name in ("weighted", "repeated")
    )
    assert found == pytest.approx(expected)
    Path("unlabelled").write_text("1:3 2:1\n2:1 3:1\n")
    assert "--weighted" in run("train unlabelled -o model", 1)


@pytest.mark.parametrize("mode", ["", "--online"])
def test_several_labels_a_row_are_learnt(run, mode):
    Path("rows").write_text("90 4 3\n" + "0,2 1:1\n1 2:1\n 3:1\n" * 30)
    assert run(f"train rows -o model --test rows {mode} --json")["test"]["accuracy"] == 1
    assert run("predict model rows").out == "0,2\n1\n\n" * 30


@pytest.mark.parametrize(
    ("rows", "scale", "mode"), [(300, 5e4, ""), (9000, 30, ""), (9000, 5e4, "--online")]
)
def test_prices_are_not_taken_for_classes(run, rows, scale, mode):
    sizes = np.random.default_rng(0).lognormal(size=(rows, 1))
    fastlr.dump_svmlight(sizes, np.round(scale * sizes), "prices")
    assert "--regression" in run(f"train prices -o model {mode}", 1)


@pytest.mark.parametrize(("first", "flag"), [(0, "--one-based"), (1, "--zero-based")])
def test_a_test_file_with_another_base_is_noticed(run, first, flag):
    for name, zero_based in (("train", first == 0), ("test", first == 1)):
        fastlr.dump_svmlight(X, TARGETS["binary"], name, zero_based)
    run("train train -o model")
    assert flag in run("predict model test", quiet=False).err
    assert run(f"predict model test {flag}").out == run("predict model train").out


def test_an_empty_file_among_the_inputs_is_named(run):
    Path("cut.gz").touch()
    Path("none").touch()
    assert "cut.gz cannot be decompressed: it is empty" in run("train binary cut.gz -o model", 1)
    assert "none is empty" in run("train binary none -o model", quiet=False).err


def test_json_holds_no_bare_infinity(run):
    Path("apart").write_text("0 0:-1\n1 0:1\n")
    assert run("train apart -o model -C inf --json", quiet=False)["gap"] == "inf"


def test_a_closed_pipe_ends_it_quietly(run):
    run("train binary -o model")
    command = [sys.executable, "-m", "fastlr", "predict", "model", "binary", "--proba"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_training_does_not_import_scikit_learn():
    script = (
        "import sys; from fastlr.cli import main\n"
        "for mode in '-C1', '--online', '--regression':\n"
        "    assert main(['train', 'binary', '-o', 'model', mode]) == 0\n"
        "assert 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
