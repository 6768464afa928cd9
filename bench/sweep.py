"""The public calls on many seeded, synthetic inputs (bench/sweep_inputs.py). A cell gives the speed
against a peer, our time, and the peak memory that the call allocates.

| Call | Peer |
|---|---|
| Logistic, L2 or L1 | The fastest of four of the race's peers, to 1e-4. ">4x" means that none finished in four times our time. Softmax with L1 has none |
| SGD | Five epochs of scikit-learn's default step, against five of ours |
| `matvec`, `rmatvec`, `loss`, `gradient` | The plain NumPy or SciPy expression, which checks nothing |
| The rest | scikit-learn's call of the same name, with its defaults |
"""  # noqa: E501

import argparse
import pickle
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from scipy.special import expit
from sklearn import datasets, linear_model, preprocessing

import fastlr
from bench import race_peers
from bench.apart import peak_megabytes
from bench.race import TOLERANCES
from bench.race_problems import NEAR, Problem
from bench.report import Timing, best_time, duration, markdown, write_page
from bench.sweep_inputs import INPUTS, text

SMALL, USUAL, LARGE = SIZES = 100, 5_000, 30_000
# A peer is not run again once it has taken this many times our time.
PATIENCE = 4.0
SPARSE_PEERS = "LIBLINEAR -s 0", "LIBLINEAR -s 6", "Snap ML dual", "scikit-learn newton-cg"
DENSE_PEERS = (
    "scikit-learn-intelex",
    "scikit-learn newton-cholesky",
    "scikit-learn lbfgs",
    "LIBLINEAR -s 6",
)
EPOCHS = {"max_iter": 5, "tol": None}


def fastest_peer(X, y, problem, ours):
    """The least time in which a peer reaches the optimum; or None if none does while we wait."""
    X = sp.csr_matrix(X, dtype=np.float64) if sp.issparse(X) else np.array(X, float, order="C")
    y = np.unique(y, return_inverse=True)[1]
    exact = fastlr.LogisticRegression(tol=NEAR / 20, **race_peers.shared(problem)).fit(X, y)
    enough = (1 + NEAR) * problem.objective(X, y, exact.coef_, exact.intercept_)
    times, limit = [], PATIENCE * ours
    for name in SPARSE_PEERS if sp.issparse(X) else DENSE_PEERS:
        try:
            run = race_peers.PEERS[name](X, y, problem)
        except ImportError:
            continue
        for tol in TOLERANCES[TOLERANCES < 0.2] if run else ():
            began = time.perf_counter()
            result = run(tol)
            seconds = time.perf_counter() - began
            if problem.objective(X, y, *result) <= enough:
                times.append(best_time(partial(run, tol)) if seconds < 2 * limit else seconds)
                break
            if seconds > min([limit, *times]) and tol < 0.05:
                break
    return min(times, default=None)


def cell(work, ours, theirs, timings):
    """Our time, our peak memory, and the speed against `theirs`: a call, or a race's arguments."""
    seconds = best_time(ours)
    figures = f"{duration(seconds)}, {peak_megabytes(ours):.2g} MB"
    if theirs is None:
        return figures
    try:
        peer = best_time(theirs) if callable(theirs) else fastest_peer(*theirs, seconds)
    except ValueError:
        return f"peer refuses; {figures}"
    rival = Timing(work, peer or PATIENCE * seconds, "peer")
    timings.append(Timing(work, seconds, "fastlr", None if "cython" in work else 1, rival=rival))
    if peer is None:
        return f">{PATIENCE:g}x; {figures}"
    speed = f"{peer / seconds:.1f}x"
    return f"{speed if peer >= seconds else f'**{speed}**'}; {figures}"


def pair(name, method, *arguments, fitted=None, **settings):
    """A method of our estimator, and of scikit-learn's."""
    models = [getattr(library, name)(**settings) for library in (fastlr, linear_model)]
    for model in models if fitted else ():
        model.fit(*fitted)
    return [partial(getattr(model, method), *arguments) for model in models]


def main_calls(X, y, C):
    codes = np.unique(y, return_inverse=True)[1]
    targets, w = codes.astype(float), np.linspace(-1, 1, X.shape[1])
    for ratio, name in enumerate(("L2", "L1")):
        fit = fastlr.LogisticRegression(C=C, l1_ratio=ratio, tol=NEAR).fit
        race = X, y, Problem("", C, l1_ratio=ratio)
        yield f"Logistic, {name}", partial(fit, X, y), None if ratio and codes.max() > 1 else race
    yield "SGD", *pair("SGDClassifier", "fit", X, y, loss="log_loss", n_jobs=2, **EPOCHS)
    yield "Ridge", *pair("Ridge", "fit", X, targets, alpha=1 / C)
    top = abs(X.T @ (targets - targets.mean())).max() / len(y)
    yield "Lasso", *pair("Lasso", "fit", X, targets, alpha=top / 20)
    yield (
        "predict_proba",
        *pair("LogisticRegression", "predict_proba", X, fitted=(X, y), max_iter=1),
    )
    X = X if sp.issparse(X) else np.asarray(X)
    yield "matvec", partial(fastlr.matvec, X, w), lambda: X @ w
    yield "rmatvec", partial(fastlr.rmatvec, X, targets), lambda: X.T @ targets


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


def by_input(only, timings):
    cases = [(name, USUAL) for name in INPUTS]
    cases += [(name, rows) for name in ("CSR", "dense") for rows in (SMALL, LARGE)]
    for name, rows in (case for case in cases if only in case[0]):
        make, C = INPUTS[name]
        X, y = make(rows)
        line = {"Input": f"{name}, {X.shape[0]:,} x {X.shape[1]:,}"}
        for work, *calls in main_calls(X, y, C):
            line[work] = cell(f"{work}, {line['Input']}", *calls, timings)
        print(line, flush=True)
        yield line


def by_size(only, timings):
    lines = {}
    for rows in SIZES if only in "calls" else ():
        X, y = text(rows)
        with tempfile.TemporaryDirectory() as folder:
            calls = chain(other_calls(X, y, Path(folder)), other_backends(X, y))
            cells = {work: cell(f"{work}, {rows:,} rows", *it, timings) for work, *it in calls}
            cells.update(command_times(Path(folder)) if rows == USUAL else ())
        for work, figures in cells.items():
            lines.setdefault(work, {"Call": work})[f"{rows:,} rows"] = figures
    return list(lines.values())


def main():
    parser = argparse.ArgumentParser(description="Time the public calls, each beside a peer.")
    parser.add_argument("--only", default="", help="inputs whose name has this text, or 'calls'")
    parser.add_argument("--dry", action="store_true", help="print the tables, and write nothing")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    timings = []
    tables = list(by_input(arguments.only, timings)), by_size(arguments.only, timings)
    print(page := "\n\n".join(markdown(lines) for lines in tables if lines))
    if not arguments.dry:
        write_page("sweep", __doc__, page, timings, chart=False)


if __name__ == "__main__":
    main()
