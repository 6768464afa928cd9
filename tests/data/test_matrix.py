import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from fastlr.data import matrix
from fastlr.data.inputs import as_matrix


def with_int64(A):
    X = sp.csr_array(A)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def with_repeats(A):
    X = sp.csr_array(A)
    return sp.csr_array((np.repeat(X.data / 2, 2), np.repeat(X.indices, 2), 2 * X.indptr), A.shape)


FORMS = {
    "dense": np.asarray,
    "fortran": np.asfortranarray,
    "dense int8": lambda A: A.astype(np.int8),
    "csr": sp.csr_array,
    "csr float32": lambda A: sp.csr_matrix(A, dtype=np.float32),
    "csr int64": with_int64,
    "csr repeats": with_repeats,
    "csc": sp.csc_array,
    "coo": sp.coo_array,
}


@pytest.fixture
def small_slices(monkeypatch):
    monkeypatch.setattr(matrix, "THREAD_WORK", 1)
    monkeypatch.setattr(matrix, "SLICE_WORK", 128)


@pytest.mark.usefixtures("small_slices")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("highest", [1, 5])
def test_every_form_gives_numpys_products(form, highest, backend):
    rng = np.random.default_rng(0)
    A = (rng.integers(1, highest + 1, (60, 11)) * (rng.random((60, 11)) < 0.5)).astype(float)
    A[[0, 17, 18, 59]] = 0
    X = as_matrix(FORMS[form](A), backend, n_jobs=3).checked()
    for tail in [(), (5,)]:
        w, r = rng.normal(size=(11, *tail)), rng.normal(size=(60, *tail))
        assert_allclose(X.times(w, 2.0), A @ w + 2, atol=1e-12)
        assert_allclose(X.transposed_times(r), A.T @ r, atol=1e-12)
        assert_allclose(X.moments(r), (A.T @ r, (A * A).T @ r), atol=1e-11)
    scales, padded = rng.random(60), np.c_[A, np.ones(60)]
    assert_allclose(X.gram(scales), padded.T * scales @ padded)


@pytest.mark.parametrize("column", [-1, 3, 2**31 - 1])
def test_a_column_out_of_range_is_named(column, backend):
    X = sp.csr_array(np.eye(3))
    X.indices[2] = column
    M = as_matrix(X, backend)
    for call in (M.checked, lambda: M.times(np.ones(3)), lambda: M.transposed_times(np.ones(3))):
        with pytest.raises(ValueError, match=f"index {column} in row 2"):
            call()


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_value_that_is_not_finite_is_named_even_under_a_zero_weight(form, value, name):
    A = np.eye(3)
    A[1, 2] = value
    M = as_matrix(form(A))
    for call in (M.checked, lambda: M.times(np.zeros(3)), lambda: M.transposed_times(np.zeros(3))):
        with pytest.raises(ValueError, match=f"{name} in row 1, column 2"):
            call()


@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("indptr", [[1, 1, 2, 3], [0, 2, 1, 3], [0, 1, 2, 9], [0, 1, 3]])
def test_bad_row_pointers_are_refused(form, indptr):
    X = form(np.eye(3))
    X.indptr = np.array(indptr)
    with pytest.raises(ValueError, match="malformed"):
        as_matrix(X)
