"""The other public calls at three sizes, on synthetic text unless they say otherwise. Cells and
peers are as in [the sweep](sweep.md), but `loss` and `gradient` stand beside the plain NumPy
expression. The command's times are those of a whole process.
"""

import pickle
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from scipy.special import expit
from sklearn import datasets, preprocessing

import fastlr
from bench.race_problems import NEAR
from bench.report import best_time, duration, markdown, write_page
from bench.sweep import EPOCHS, LARGE, SIZES, SMALL, USUAL, cell, pair
from bench.sweep_inputs import INPUTS, text


def other_calls(X, y, folder):
    targets, w, fitted = y.astype(float), np.zeros(X.shape[1]), (X[:100], y[:100])
    for method in ("predict", "decision_function", "predict_log_proba"):
        yield method, *pair("LogisticRegression", method, X, fitted=fitted)
    yield "score", *pair("LogisticRegression", "score", X, y, fitted=fitted)
    yield "LogisticRegression.fit, defaults", *pair("LogisticRegression", "fit", X, y)
    if len(y) < LARGE:
        yield (
            "LogisticRegressionCV.fit",
            *pair("LogisticRegressionCV", "fit", X, y, Cs=[0.1, 1, 10], cv=3),
        )
    yield "partial_fit", *pair("SGDClassifier", "partial_fit", X, y, [0, 1], loss="log_loss")
    yield "SGDRegressor.fit", *pair("SGDRegressor", "fit", X, targets, **EPOCHS)
    table, outcomes = INPUTS["dense"][0](len(y))
    yield "LinearRegression.fit, dense", *pair("LinearRegression", "fit", table, outcomes)
    yield (
        "summary, dense",
        partial(fastlr.Ridge().fit(table, outcomes).summary, table, outcomes),
        None,
    )
    signs = 1 - 2 * targets
    yield "loss", partial(fastlr.loss, X, y, w), lambda: np.logaddexp(0, signs * (X @ w)).mean()
    yield "gradient", partial(fastlr.gradient, X, y, w), lambda: X.T @ (expit(X @ w) - y) / len(y)
    yield "sgd_epoch", partial(fastlr.sgd_epoch, X, y, w, 0.1), None
    yield "gradient_descent, 5 steps", partial(fastlr.gradient_descent, X, y, w, 0.1, 5), None
    labels = np.arange(len(y)) % 10
    binarise = partial(preprocessing.label_binarize, labels, classes=range(10))
    yield "one_hot", partial(fastlr.one_hot, labels), binarise

    data, saved = str(folder / "data.svm"), str(folder / "model.fastlr")
    dump = partial(datasets.dump_svmlight_file, X, y, str(folder / "peer.svm"))
    yield "dump_svmlight", partial(fastlr.dump_svmlight, X, y, data), dump
    yield (
        "load_svmlight",
        partial(fastlr.load_svmlight, data),
        partial(datasets.load_svmlight_file, data),
    )
    yield "iter_svmlight", lambda: sum(1 for _ in fastlr.iter_svmlight(data)), None
    model = fastlr.LogisticRegression().fit(X, y)
    yield "save", partial(model.save, saved), None
    yield "load", partial(fastlr.load, saved), None
    yield "pickle and unpickle", lambda: pickle.loads(pickle.dumps(model)), None


def other_backends(X, y):
    """Each beside the same call on the Cython backend."""
    for backend in ["numba"] + ["python"] * (len(y) == SMALL):
        for name, settings in [
            ("LogisticRegression", {"tol": NEAR}),
            ("SGDClassifier", EPOCHS),
            ("Ridge", {}),
        ]:
            fits = [getattr(fastlr, name)(backend=b, **settings).fit for b in (backend, "cython")]
            fits[0](X, y)
            yield f"{name}.fit, {backend} against cython", *(partial(fit, X, y) for fit in fits)


def command_times(folder):
    data, model = folder / "data.svm", folder / "model.fastlr"
    for name, arguments in {
        "train": [data, "-o", model],
        "train --online": [data, "-o", model],
        "predict": [model, data],
        "evaluate": [model, data],
        "inspect": [model],
    }.items():
        command = [sys.executable, "-m", "fastlr", *name.split(), *arguments]
        seconds = best_time(partial(subprocess.run, command, check=True, capture_output=True))
        yield f"fastlr {name}", duration(seconds)


def main():
    warnings.simplefilter("ignore")
    lines, timings = {}, []
    for rows in SIZES:
        X, y = text(rows)
        with tempfile.TemporaryDirectory() as folder:
            calls = chain(other_calls(X, y, Path(folder)), other_backends(X, y))
            cells = {work: cell(f"{work}, {rows:,} rows", *it, timings) for work, *it in calls}
            cells.update(command_times(Path(folder)) if rows == USUAL else ())
        for work, figures in cells.items():
            lines.setdefault(work, {"Call": work})[f"{rows:,} rows"] = figures
    print(table := markdown(list(lines.values())))
    write_page("sweep_calls", __doc__, table, timings, chart=False)


if __name__ == "__main__":
    main()
