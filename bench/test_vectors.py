"""The vector functions on single rows, on 100 rows and on whole matrices.

The peers are the plain NumPy or SciPy expressions, which check nothing. Numba is warm. The rows
with appended zeros show that a sparse product costs its non-zeros, and a dense one its length.
"""

from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import expit

import fastlr
from bench.datasets import load
from fastlr import SparseVector, reference
from fastlr.backends import NAMES

RNG = np.random.default_rng(0)
INDICES, VALUES = np.sort(RNG.choice(100_000, 100, replace=False)), RNG.random(100)
ENTRIES = dict(zip(INDICES.tolist(), VALUES.tolist(), strict=True))
# Numba should be within 15% of Cython on whole matrices.
NUMBA = {"target": 1 / 1.15, "against": "cython"}


def numpy_dot(w):
    return w[INDICES] @ VALUES


def numpy_add(w):
    w[INDICES] += VALUES


def numpy_step(w):
    w[INDICES] += 0.1 * (1 - expit(w[INDICES] @ VALUES)) * VALUES


ROW_CALLS = {
    "sparse_dot": (numpy_dot, lambda x, w: (x, w)),
    "sparse_add": (numpy_add, lambda x, w: (x, w)),
    "sgd_step": (numpy_step, lambda x, w: (x, 1, w, 0.1)),
}


@pytest.mark.parametrize("contestant", [*NAMES, "NumPy"])
@pytest.mark.parametrize("call", ROW_CALLS)
def test_sparse_vector(measure, call, contestant):
    work, (peer, arguments), w = f"{call}, SparseVector of 100", ROW_CALLS[call], np.ones(100_000)
    if contestant == "NumPy":
        measure(work, contestant, peer, w)
    else:
        function = getattr(fastlr.get_backend(contestant), call)
        function(*arguments(SparseVector(INDICES, VALUES), w))
        target = {"cython": 1 if call == "sgd_step" else 4, "numba": 1}.get(contestant)
        measure(
            work, contestant, function, *arguments(SparseVector(INDICES, VALUES), w), target=target
        )


@pytest.mark.parametrize("contestant", ["cython", "reference"])
@pytest.mark.parametrize("form", ["list", "array"])
@pytest.mark.parametrize("call", ROW_CALLS)
def test_dict(measure, call, form, contestant):
    work, w = f"{call}, dict of 100 and {form}", RNG.normal(size=100_000)
    arguments = ROW_CALLS[call][1](ENTRIES, w.tolist() if form == "list" else w)
    if contestant == "reference":
        measure(work, contestant, getattr(reference, call), *arguments)
    else:
        goal = {"target": 4 if call == "sparse_dot" else None, "against": "reference"}
        measure(work, contestant, getattr(fastlr, call), *arguments, **goal)


@pytest.mark.parametrize("contestant", ["fastlr sparse_dot", "fastlr dot", "Python loop", "NumPy"])
@pytest.mark.parametrize("zeros", [0, 100, 10_000, 1_000_000])
def test_appended_zeros(measure, zeros, contestant):
    x, w = np.pad([1.0, 0, 2, 0, 1], (0, zeros)), np.pad([0.0, 1, 2, 3, 4], (0, zeros))
    call = {
        "fastlr sparse_dot": (fastlr.sparse_dot, {0: 1.0, 2: 2.0, 4: 1.0}, w),
        "fastlr dot": (fastlr.dot, x, w),
        "Python loop": (reference.dot, x.tolist(), w.tolist()),
        "NumPy": (np.dot, x, w),
    }
    assert (
        measure(f"dot of 3 non-zeros, {zeros:,} zeros appended", contestant, *call[contestant]) == 8
    )


def scipy_gradient(X, y, w):
    return X.T @ (expit(X @ w) - y) / len(y)


def scipy_loss(X, y, w):
    scores = X @ w
    return np.mean(np.logaddexp(0, scores) - y * scores)


@pytest.mark.parametrize("contestant", ["cython", "numba", "SciPy"])
@pytest.mark.parametrize("name", ["a9a", "imdb:tfidf"])
@pytest.mark.parametrize(("call", "peer"), [("loss", scipy_loss), ("gradient", scipy_gradient)])
def test_few_rows(measure, call, peer, name, contestant):
    X, y = (part[:100] for part in load(name))
    work, arguments = f"{call}, 100 rows of {name}", (X, 1.0 * (y > 0), RNG.normal(size=X.shape[1]))
    if contestant == "SciPy":
        measure(work, contestant, peer, *arguments)
    else:
        function = getattr(fastlr.get_backend(contestant), call)
        np.testing.assert_allclose(function(*arguments), peer(*arguments), atol=1e-12)
        measure(work, contestant, function, *arguments, target=1, against="SciPy")


# Each call's arguments, its peer, and its target.
MATRIX_CALLS = {
    "matvec": (lambda X, y, w: (X, w), lambda X, w: X @ w, 2),
    "rmatvec": (lambda X, y, w: (X, y), lambda X, r: X.T @ r, 1.5),
    "gradient": (lambda X, y, w: (X, y, w), scipy_gradient, None),
    "sgd_epoch": (lambda X, y, w: (X, y, w, 0.01), None, None),
}


@cache
def as_dicts(name):
    rows = sp.lil_array(load(name)[0])
    return [dict(zip(*row, strict=True)) for row in zip(rows.rows, rows.data, strict=True)]


@pytest.mark.parametrize(
    ("name", "call", "contestant"),
    [
        (name, call, contestant)
        for name in ("small", "large", "imdb:tfidf")
        for call, (_, peer, _) in MATRIX_CALLS.items()
        for contestant in ["cython", "numba"]
        + ["python", "reference"] * (name == "small")
        + ["SciPy"] * bool(peer)
    ],
)
def test_matrix(measure, name, call, contestant):
    X, y = load(name)
    arrange, peer, target = MATRIX_CALLS[call]
    work, y, w = f"{call}, {name}", 1.0 * (y > 0), RNG.normal(size=X.shape[1]) / 100
    if contestant == "SciPy":
        measure(work, contestant, peer, *arrange(X, y, w))
    elif contestant == "reference":
        arguments = arrange(as_dicts(name), y.tolist(), w.tolist()) + (len(w),) * (
            call == "rmatvec"
        )
        measure(work, contestant, getattr(reference, call), *arguments)
    else:
        function = getattr(fastlr.get_backend(contestant), call)
        function(*arrange(X, y, w))
        goal = {} if name == "small" else NUMBA if contestant == "numba" else {"target": target}
        measure(work, contestant, function, *arrange(X, y, w), **goal)
