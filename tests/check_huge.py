"""Row pointers past 2^31, on Linux. Slow, so only `make test-huge` runs this.

The matrix takes 26 GB of addresses but little memory: one tile of rows is mapped again and again,
and then another. So it must act as those two tiles do, with the first weighted by its count.
"""

import ctypes
import mmap
import os
import resource

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import fastlr

# The tile's size is no power of two, so that a pointer which wraps reads other entries.
ROWS, LENGTH, WIDTH = 3 * 1024, 512, 8192
REPEATS = 2**31 // (ROWS * LENGTH) + 1
MAP_FIXED = 0x10
RNG = np.random.default_rng(0)
COLUMNS = np.sort([RNG.choice(WIDTH, LENGTH, replace=False) for _ in range(2 * ROWS)]).ravel()
VALUES = (RNG.normal(size=len(COLUMNS)) / LENGTH**0.5).astype(np.float32)
TILES = sp.csr_array((VALUES.astype(float), COLUMNS, LENGTH * np.arange(2 * ROWS + 1)))
COUNTS = np.repeat([REPEATS, 1.0], ROWS)
Y, W = RNG.integers(2, size=2 * ROWS), RNG.normal(size=WIDTH)


def repeated(per_row):
    return np.r_[np.tile(per_row[:ROWS], REPEATS), per_row[ROWS:]]


def mapped(entries):
    size, file = entries.nbytes // 2, os.memfd_create("tiles")
    os.write(file, entries.tobytes())
    space = mmap.mmap(-1, size * (REPEATS + 1), mmap.MAP_PRIVATE, mmap.PROT_READ)
    array, place = np.frombuffer(space, entries.dtype), ctypes.CDLL(None).mmap
    place.argtypes, place.restype = [ctypes.c_long] * 6, ctypes.c_long
    for k in range(REPEATS + 1):
        at, offset = array.ctypes.data + k * size, size * (k == REPEATS)
        assert place(at, size, mmap.PROT_READ, mmap.MAP_SHARED | MAP_FIXED, file, offset) == at
    os.close(file)
    return array


@pytest.fixture(scope="module")
def X():
    # A copy of the matrix then raises MemoryError, where it would have exhausted the machine.
    resource.setrlimit(resource.RLIMIT_DATA, (6 * 2**30,) * 2)
    X = sp.csr_array((ROWS * (REPEATS + 1), WIDTH), dtype=np.float32)
    X.data, X.indices = mapped(VALUES), mapped(COLUMNS)
    X.indptr = LENGTH * np.arange(X.shape[0] + 1)
    assert X.indptr[-ROWS - 1] > 2**31
    return X


@pytest.mark.parametrize("name", ["cython", "numba"])
def test_products_reach_the_last_rows(X, name):
    backend = fastlr.get_backend(name)
    assert_allclose(backend.matvec(X, W), repeated(TILES @ W), atol=1e-12)
    assert_allclose(backend.rmatvec(X, repeated(Y / COUNTS)), TILES.T @ Y, atol=1e-8)


def test_sgd_learns_from_the_last_rows(X):
    model = fastlr.SGDClassifier(penalty=None, learning_rate="constant", eta0=0.1, shuffle=False)
    found = model.partial_fit(X, repeated(Y), [0, 1], repeated(COUNTS == 1)).coef_
    twin = type(model)(**model.get_params()).partial_fit(TILES, Y, [0, 1], COUNTS == 1)
    assert_allclose(found, twin.coef_, atol=1e-10)


@pytest.mark.parametrize(
    "model", [fastlr.LogisticRegression(C=0.01), fastlr.Ridge(alpha=1000)], ids=repr
)
def test_a_fit_weighs_every_row(X, model):
    expected = model.fit(TILES, Y).coef_
    found = model.fit(X, repeated(Y), repeated(1 / COUNTS)).coef_
    assert np.linalg.norm(found - expected) < 0.02 * np.linalg.norm(expected)
