"""The main calls on many seeded, synthetic inputs (bench/sweep_inputs.py). A cell gives the speed
against a peer, our time, and the peak memory that the call allocates.

| Call | Peer |
|---|---|
| Logistic, L2 or L1 | The fastest of four of the race's peers, to 1e-4. ">4x" means that none finished in four times our time. Softmax with L1 has none |
| SGD | Five epochs of scikit-learn's default step, against five of ours |
| `matvec`, `rmatvec` | The plain NumPy or SciPy expression, which checks nothing |
| The rest | scikit-learn's call of the same name, with defaults on both sides. Its `Ridge` and `Lasso` stop at a looser tolerance than ours |
"""  # noqa: E501

import argparse
import time
import warnings
from functools import partial

import numpy as np
import scipy.sparse as sp
from sklearn import linear_model

import fastlr
from bench import race_peers
from bench.apart import peak_megabytes
from bench.race import TOLERANCES
from bench.race_problems import NEAR, Problem
from bench.report import Timing, best_time, duration, markdown, write_page
from bench.sweep_inputs import INPUTS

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


def main():
    parser = argparse.ArgumentParser(description="Time the public calls, each beside a peer.")
    parser.add_argument("--only", default="", help="inputs whose name has this text")
    parser.add_argument("--dry", action="store_true", help="leave the docs as they are")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    timings = []
    lines = list(by_input(arguments.only, timings))
    if not arguments.dry:
        write_page("sweep", __doc__, markdown(lines), timings, chart=False)


if __name__ == "__main__":
    main()
