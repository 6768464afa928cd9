"""Bounds on the work that a fit does, which catch a slowdown without a clock."""

import inspect

import numpy as np
import pytest
import scipy.sparse as sp

from fastlr import LogisticRegression, Ridge
from fastlr.backends import Backend
from fastlr.kernels.types import Csr


def entries_read(arguments, X):
    """About how many of X's entries a kernel reads, from its arguments by name."""
    for value in arguments.values():
        if isinstance(value, Csr):
            if {"first", "last"} <= arguments.keys() and len(value.starts) == X.shape[0] + 1:
                return int(value.starts[arguments["last"]] - value.starts[arguments["first"]])
            share = arguments["count"] / X.shape[0] if "order" in arguments else 1
            return share * min(len(value.columns), int(value.starts.max()))
        if isinstance(value, np.ndarray) and not sp.issparse(X) and np.may_share_memory(value, X):
            return value.size
    return 0


def passes(model, X, y):
    """Fit, and give the passes that the kernels made over X. Those of BLAS are not seen."""
    prepare, entries = Backend.__call__, []

    def counting(backend, kernel):
        def call(*values):
            names = inspect.signature(kernel).parameters
            entries.append(entries_read(dict(zip(names, values, strict=True)), X))
            return prepare(backend, kernel)(*values)

        return call

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Backend, "__call__", counting)
        model.fit(X, y)
    return sum(entries) / X.size


def words(rng, rows=4000, columns=8000, length=40):
    """Counts that follow Zipf's law."""
    drawn = (columns ** rng.random(rows * length)).astype(np.int32) - 1
    X = sp.csr_array((np.ones(len(drawn)), drawn, np.arange(rows + 1) * length), (rows, columns))
    X.sum_duplicates()
    return X


def unit_rows(rng):
    X = words(rng).sign()
    X = X @ sp.diags_array(np.log(X.shape[0] / (1 + X.sum(axis=0))) + 1)
    return sp.csr_array(sp.diags_array(X.power(2).sum(axis=1) ** -0.5) @ X).sorted_indices()


def levels(rng, rows=20_000, fields=10, size=12):
    drawn = (size ** rng.random((rows, fields))).astype(np.int32) + size * np.arange(fields)
    return sp.csr_array((np.ones(drawn.size), drawn.ravel(), np.arange(rows + 1) * fields))


def correlated(rng, rows=3000, columns=40):
    return rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))


def unscaled(rng):
    return (correlated(rng, 500, 20) + 10) * np.logspace(-2, 3, 20)


def problem(make, classes):
    rng = np.random.default_rng(0)
    X = make(rng)
    scores = X @ rng.normal(size=(X.shape[1], max(classes, 1)))
    scores = 2 * (scores - scores.mean(axis=0)) / scores.std(axis=0)
    noisy = scores + rng.gumbel(size=scores.shape)
    return X, noisy.argmax(axis=1) if classes else noisy[:, 0]


# Data, classes (0 for least squares), settings; the most iterations, and the most passes.
BOUNDS = [
    (unit_rows, 2, {"C": 10}, 10, 14),
    (unit_rows, 2, {"C": 10, "tol": None}, 18, 29),
    (unit_rows, 5, {"C": 10}, 9, 15),
    (unit_rows, 2, {"C": 10, "l1_ratio": 1}, 11, 94),
    (unit_rows, 5, {"C": 3, "l1_ratio": 1}, 8, 53),
    (words, 2, {"C": 1}, 15, 18),
    (words, 2, {"C": 1, "l1_ratio": 0.5}, 10, 61),
    (words, 0, {"alpha": 10}, 16, 19),
    (levels, 2, {"C": 1}, 6, 19),
    (levels, 2, {"C": 1, "l1_ratio": 1}, 8, 25),
    (correlated, 2, {"C": np.inf}, 5, 19),
    (correlated, 10, {"C": 1}, 13, 135),
    (unscaled, 2, {"C": 1}, 6, 3),
    (unscaled, 2, {"C": 1, "l1_ratio": 1}, 8, 3),
]


@pytest.mark.parametrize(("make", "classes", "settings", "iterations", "most"), BOUNDS)
def test_a_fit_takes_few_iterations_and_passes(make, classes, settings, iterations, most):
    X, y = problem(make, classes)
    estimator = LogisticRegression if classes else Ridge
    model = estimator(**{"tol": 1e-4, **settings}, n_jobs=1, backend="cython")
    counted = passes(model, X, y)
    assert np.max(model.n_iter_) <= iterations
    assert counted <= most
    assert counted >= 1 or not sp.issparse(X), "the kernels' passes are no longer seen"
