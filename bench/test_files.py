"""LIBSVM files, the command, and the start of a serving process.

Training from a file is timed as a whole process, beside LIBLINEAR's own `train` program (Debian's
`liblinear-train`) with its quickest solver here, the dual one. Both have their default tolerance.
svmloader is the quickest other reader that we know.
"""

import os
import shutil
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import log_loss

import fastlr
from bench.datasets import load
from fastlr.cli import main

# Long decimals, and short `index:1` pairs.
REAL = {"imdb tf-idf": "imdb:tfidf", "flights": "flights_cross2"}
SYNTHETIC = {"synthetic tf-idf": "large:tfidf", "synthetic ones": "large"}
SETS = REAL if os.environ.get("FASTLR_DATA") else SYNTHETIC
# The regularisation of the race on the same data.
C = {"imdb tf-idf": 10, "flights": 0.1, "synthetic tf-idf": 10, "synthetic ones": 0.1}
TEST_ROWS, WRITTEN_ROWS = 5000, 20_000


@cache
def split(name):
    X, y = load(SETS[name])
    X, y = X.sign() if name == "synthetic ones" else X, 2 * y.astype(int) - 1
    return X[TEST_ROWS:], y[TEST_ROWS:], X[:TEST_ROWS], y[:TEST_ROWS]


@pytest.fixture(scope="module", params=SETS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def path(name, tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "train.svm"
    fastlr.dump_svmlight(*split(name)[:2], path, zero_based=False)
    yield path
    path.unlink()


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs a new interpreter, with bytecode cached as it is after an ordinary install."""
    cache = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": tmp_path_factory.mktemp("pyc")}

    def run(*arguments):
        command = [sys.executable, *map(str, arguments)]
        subprocess.run(command, check=True, capture_output=True, env=os.environ | cache)

    tiny = tmp_path_factory.mktemp("tiny") / "train.svm"
    tiny.write_text("1 1:1\n-1 2:1\n")
    run("-m", "fastlr", "train", tiny, "-o", tiny.with_name("model"))
    run("-c", "import sklearn.linear_model")
    return run


def held_out_loss(name, weights, offset):
    """The test log loss of weights that are numbered as the file's indices are."""
    *_, X, y = split(name)
    padded = np.zeros(X.shape[1] + 1)
    padded[: len(weights)] = weights[: len(padded)]
    return log_loss(y, 1 / (1 + np.exp(-(X @ padded[1:] + offset))))


@pytest.mark.parametrize("contestant", ["fastlr", "svmloader"])
def test_read(measure, name, path, contestant):
    work = f"read a LIBSVM file, {name}"
    if contestant == "fastlr":
        X, _ = measure(work, contestant, fastlr.load_svmlight, path, target=4, rounds=2)
        measure.note(matrix_MB=12 * X.nnz / 1e6)
        measure.note_peak_memory(fastlr.load_svmlight, path)
    else:
        read = pytest.importorskip("svmloader").load_svmfile
        X, _ = measure(work, contestant, read, str(path), rounds=2)
    assert np.array_equal(X.data, split(name)[0].sorted_indices().data)


@pytest.mark.parametrize("contestant", ["fastlr", "scikit-learn"])
def test_write(measure, name, tmp_path, contestant):
    X, y = (part[:WRITTEN_ROWS] for part in split(name)[:2])
    work, arguments = f"write {len(y):,} rows, {name}", (X, y, str(tmp_path / "out"))
    if contestant == "fastlr":
        measure(work, contestant, fastlr.dump_svmlight, *arguments, target=10, rounds=2)
    else:
        measure(work, contestant, dump_svmlight_file, *arguments, rounds=2)
    (tmp_path / "out").unlink()


@pytest.mark.parametrize("contestant", ["fastlr", "Vowpal Wabbit"])
def test_online_pass(measure, name, path, tmp_path, contestant):
    work, model = f"one online pass from a file, {name}", tmp_path / "model"
    if contestant == "fastlr":
        command = ["train", str(path), "--online", "-o", str(model)]
        assert measure(work, contestant, main, command, target=2, rounds=2) == 0
        fitted = fastlr.load(model)
        measure.note(test_log_loss=held_out_loss(name, fitted.coef_[0], fitted.intercept_[0]))
        return
    workspace = pytest.importorskip("vowpalwabbit").Workspace
    data, bits = tmp_path / "train.vw", split(name)[0].shape[1].bit_length() + 1
    with path.open("rb") as lines, data.open("wb") as out:
        out.writelines(line.replace(b" ", b" | ", 1) for line in lines)
    options = f"--loss_function logistic -b {bits} --quiet"
    measure(
        work, contestant, lambda: workspace(f"-d {data} -f {model} {options}").finish(), rounds=2
    )
    data.unlink()
    fitted = workspace(f"-i {model} --quiet")
    weights = np.array([fitted.get_weight(k) for k in range(split(name)[0].shape[1] + 1)])
    offset = fitted.predict("|")
    measure.note(test_log_loss=held_out_loss(name, weights, offset))


@pytest.mark.parametrize("contestant", ["fastlr", "LIBLINEAR"])
def test_train_process(measure, python, name, path, tmp_path, contestant):
    work, model = f"train from a file, the whole process, {name}", tmp_path / "model"
    if contestant == "fastlr":
        command = "-m", "fastlr", "train", path, "-C", C[name], "-o", model
        measure(work, contestant, python, *command, target=4, rounds=1)
        fitted = fastlr.load(model)
        measure.note(test_log_loss=held_out_loss(name, fitted.coef_[0], fitted.intercept_[0]))
        return
    if not shutil.which("liblinear-train"):
        pytest.skip("liblinear-train is not installed")
    command = ["liblinear-train", *f"-s 7 -c {C[name]} -B 1 -q".split(), path, model]
    measure(work, contestant, subprocess.check_call, command, rounds=1)
    header, _, numbers = model.read_text().partition("\nw\n")
    *weights, offset = np.array(numbers.split(), float) * (1 if "label 1" in header else -1)
    measure.note(test_log_loss=held_out_loss(name, np.append(0, weights), offset))


@pytest.mark.parametrize("contestant", ["fastlr", "import sklearn.linear_model"])
def test_serving_start(measure, python, tmp_path, contestant):
    work, model = "start Python, load a model, score a row", tmp_path / "model"
    if contestant == "fastlr":
        fastlr.LogisticRegression().fit(*load("large:tfidf")).save(model)
        script = f"import fastlr; fastlr.load({str(model)!r}).predict_proba_one({{1: 1.0}})"
        measure(work, contestant, python, "-c", script, target=3, rounds=3)
    else:
        measure(work, contestant, python, "-c", contestant, rounds=3)
