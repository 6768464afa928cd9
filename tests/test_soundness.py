"""Threads, processes, read-only memory and long runs."""

import gc
import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import joblib
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from threadpoolctl import threadpool_info

import fastlr
from fastlr.backends.threads import serial_blas, thread_count
from fastlr.data.matrix import THREAD_WORK

RNG = np.random.default_rng(0)
X = sp.random_array((12_000, 200), density=0.25, format="csr", random_state=RNG)
SCORES = X @ RNG.normal(size=200) + 3 * RNG.normal(size=X.shape[0])
TWO, THREE = (
    np.digitize(SCORES, [np.median(SCORES)]),
    np.digitize(SCORES, np.quantile(SCORES, [0.3, 0.6])),
)
FITS = [
    (fastlr.LogisticRegression(solver="dual", C=0.1), TWO),
    (fastlr.LogisticRegression(solver="cg", C=0.01), THREE),
    (fastlr.LogisticRegression(l1_ratio=1.0, C=0.02), TWO),
    (fastlr.LogisticRegressionCV(Cs=[0.01, 0.1], cv=2), TWO),
    (fastlr.SGDClassifier(max_iter=2, tol=None, random_state=0), THREE),
    (fastlr.SGDRegressor(max_iter=2, tol=None, random_state=0), SCORES),
    (fastlr.LinearRegression(), SCORES),
    (fastlr.Ridge(), SCORES),
]


def coefficients(fit):
    estimator, y = fit
    return clone(estimator).set_params(n_jobs=2).fit(X, y).coef_


@pytest.fixture(scope="module")
def expected():
    assert X.nnz >= 2 * THREAD_WORK, "X must be large enough to be split between threads"
    return [coefficients(fit) for fit in FITS]


def test_fits_from_many_threads_give_the_bits_of_fits_made_alone(expected):
    limits = [library["num_threads"] for library in threadpool_info()]
    with ThreadPoolExecutor(8) as pool:
        np.testing.assert_equal(list(pool.map(coefficients, FITS * 2)), expected * 2)
    assert [library["num_threads"] for library in threadpool_info()] == limits


def test_blas_is_serial_until_the_last_of_two_threads_leaves_its_fit():
    def limits():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    before, first, second = limits(), serial_blas(), serial_blas()
    with ThreadPoolExecutor(1) as other:
        with first:
            other.submit(second.__enter__).result()
        during = limits()
        other.submit(second.__exit__, None, None, None).result()
        assert (during, limits()) == ({1}, before)


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
def test_a_child_forked_after_a_fit_fits_to_the_same_bits(expected):
    def child():
        np.testing.assert_equal([coefficients(fit) for fit in FITS], expected)

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(120)
    process.kill()
    assert process.exitcode == 0


def test_the_baseline_instructions_fit_the_same_models(expected):
    code = (
        "import pickle, sys; from fastlr.backends import cython_backend\n"
        "assert cython_backend.INSTRUCTION_SET == 'baseline'\n"
        "X, fits = pickle.load(sys.stdin.buffer)\n"
        "pickle.dump([each.fit(X, y).coef_ for each, y in fits], sys.stdout.buffer)"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", code],
        input=pickle.dumps((X, FITS)),
        env=os.environ | {"FASTLR_ISA": "baseline"},
    )
    for found, coef in zip(pickle.loads(output), expected, strict=True):
        assert_allclose(found, coef, atol=2e-3)


@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_array, np.array, np.asfortranarray])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_read_only_memory_maps_fit_and_score_as_arrays_do(tmp_path, form, dtype):
    """A write to these pages would end the process."""
    rows = form(X[:300, :20].toarray().astype(dtype))
    for number, (estimator, y) in enumerate(FITS):
        arrays = rows, y[:300], np.linspace(1, 2, 300)
        joblib.dump(arrays, tmp_path / str(number))
        mapped = joblib.load(tmp_path / str(number), mmap_mode="r")
        fitted = clone(estimator).fit(*mapped)
        assert_array_equal(fitted.predict(mapped[0]), clone(estimator).fit(*arrays).predict(rows))


@pytest.mark.parametrize("estimator", [fastlr.LogisticRegression(), fastlr.SGDClassifier()])
def test_a_model_mapped_read_only_scores_and_trains_on(tmp_path, estimator):
    rows, y = X[:300], THREE[:300]
    estimator = clone(estimator).set_params(warm_start=True, random_state=0).fit(rows, y)
    joblib.dump(estimator, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    assert_array_equal(mapped.predict_proba_one({1: 2.0}), estimator.predict_proba_one({1: 2.0}))
    if hasattr(estimator, "learn_one"):
        assert_array_equal(
            mapped.learn_one({1: 2.0}, 0).coef_, estimator.learn_one({1: 2.0}, 0).coef_
        )
    assert_array_equal(mapped.fit(rows, y).coef_, estimator.fit(rows, y).coef_)


def test_joblibs_workers_share_the_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    shares = joblib.Parallel(2)(joblib.delayed(thread_count)() for _ in range(2))
    assert sum(shares) <= max(2, thread_count())


def single_row_calls():
    model = fastlr.SGDClassifier(random_state=0).partial_fit(X[:50], THREE[:50], [0, 1, 2])
    row, w = {3: 0.5, 150: 1.5}, np.zeros(200)
    vector, sparse_row = fastlr.SparseVector.from_dict(row), X[[0]]

    def refused():
        with suppress(ValueError):
            model.predict_one({3: 1.0, 999: 1.0})

    calls = [
        lambda: model.predict_one(row),
        lambda: model.predict_proba_one(vector),
        lambda: model.predict_proba_one(sparse_row),
        lambda: model.learn_one(row, 1),
        lambda: fastlr.sparse_dot(row, w),
        lambda: fastlr.sparse_add(vector, w, 1e-6),
        lambda: fastlr.sgd_step(row, 1, w, 0.01),
        lambda: fastlr.dot(vector, vector),
        lambda: fastlr.SparseVector.from_dict(row),
        refused,
    ]
    return calls, [model, row, row[3], w, vector, sparse_row, sparse_row.data]


def test_a_million_single_row_calls_keep_no_memory_and_no_references():
    calls, arguments = single_row_calls()

    def held_after(rounds):
        for _ in range(rounds):
            for call in calls:
                call()
        gc.collect()
        return tracemalloc.get_traced_memory()[0], list(map(sys.getrefcount, arguments))

    tracemalloc.start()
    try:
        before, after = held_after(100), held_after(1_000_000 // len(calls))
    finally:
        tracemalloc.stop()
    assert after[0] - before[0] < 50_000
    assert after[1] == before[1]


def test_numba_runs_from_an_install_that_it_cannot_write_to(tmp_path):
    package = shutil.copytree(
        Path(fastlr.__file__).parent,
        tmp_path / "fastlr",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    # Permissions do not stop root, but a file where a folder must go stops everyone.
    blocked = package / "backends" / "__pycache__"
    blocked.touch()
    code = "import fastlr; print(fastlr.__file__, fastlr.sparse_dot({0: 2.0}, [3.0]))"
    settings = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    settings |= {"FASTLR_BACKEND": "numba", "PYTHONPATH": str(tmp_path)}
    output = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | settings, text=True
    )
    assert output.strip() == f"{package / '__init__.py'} 6.0"
    assert not list(tmp_path.rglob("*.nbi"))
