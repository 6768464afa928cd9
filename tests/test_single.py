import pickle
from collections import Counter
from types import MappingProxyType

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

from fastlr import _single
from fastlr._row import SparseVector


def as_dict(a, key=int, value=float):
    return {key(j): value(a[j]) for j in np.flatnonzero(a)[::-1]}


def with_repeats(a):
    j = np.tile(np.flatnonzero(a), 2)
    return sp.csr_array((a[j] / 2, j, [0, len(j)]), (1, len(a)))


FORMS = {
    "dict": as_dict,
    "dict of ints": lambda a: as_dict(a, np.int32, int),
    "dict of NumPy scalars": lambda a: as_dict(a, np.int64, np.float64),
    "dict of narrow scalars": lambda a: as_dict(a, np.uint16, np.float32),
    "counter": lambda a: Counter(as_dict(a)),
    "mapping": lambda a: MappingProxyType(as_dict(a)),
    "vector": SparseVector.from_dense,
    "array": np.asarray,
    "one-row array": lambda a: a[None].astype(np.int8),
    "list": list,
    "csr matrix": lambda a: sp.csr_matrix(a, dtype=np.float32),
    "csr repeats": with_repeats,
    "1-d csr": sp.csr_array,
    "1-d coo": sp.coo_array,
    "1-d dok": sp.dok_array,
    "csc": lambda a: sp.csc_array(a[None]),
    "dok": lambda a: sp.dok_array(a[None]),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("width", "share"), [(9, 0.5), (9, 0.0), (2000, 0.5)])
def test_every_form_of_row_scores_as_numpy_does(form, width, share):
    rng = np.random.default_rng(0)
    a = rng.integers(1, 5, width) * (rng.random(width) < share).astype(float)
    x, W, b = FORMS[form](a), rng.normal(size=(width, 3)) / width, rng.normal(size=3)
    assert_allclose(_single.scores(x, W, b), a @ W + b)
    assert_allclose(_single.probabilities(x, W, b), softmax(a @ W + b))
    assert _single.best_class(x, W, b) == np.argmax(a @ W + b)
    w, score = W[:, 0].copy(), a @ W[:, 0] + b[0]
    assert_allclose(_single.probabilities(x, w, b[:1]), expit([-score, score]))
    assert _single.best_class(x, w, b[:1]) == (score > 0)


def corrupt(**arrays):
    x = sp.csr_array([[1.0, 0, 2]])
    vars(x).update({name: np.array(array) for name, array in arrays.items()})
    return x


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ({3: 1.0}, "index 3, which is out of range for 3"),
        ({-1: 1.0}, "index -1.*negative"),
        ({2**63 - 1: 1.0}, "out of range"),
        ({2**70: 1.0}, "out of range"),
        ({"a": 1.0}, "index 'a'.*integers"),
        ({0.5: 1.0}, "integers"),
        ({0: "a"}, "must hold numbers"),
        ({0: 1.0, 1: np.nan}, "NaN at index 1"),
        ([0, np.inf, 0], "infinity at index 1"),
        ([1, 2], "2 features.*expecting 3"),
        (np.eye(3), "one row"),
        (sp.eye_array(3), "one row"),
        (corrupt(indices=[0, 3]), "index 3"),
        (corrupt(indices=[0]), "one value for each index"),
        (corrupt(indptr=[0, 5]), "malformed"),
    ],
)
def test_a_bad_row_is_refused_by_name(x, message):
    with pytest.raises((ValueError, TypeError), match=message):
        _single.scores(x, np.ones(3), np.zeros(1))


@pytest.mark.parametrize(
    ("weights", "offsets"),
    [
        (np.ones(3, np.float32), np.zeros(1)),
        (np.ones(3, ">f8"), np.zeros(1)),
        (np.ones((2, 3)).T, np.zeros(2)),
        (np.ones((3, 3)), np.zeros(2)),
        (np.ones((3, 0)), np.zeros(0)),
        (None, np.zeros(1)),
    ],
)
def test_a_malformed_model_is_refused(weights, offsets):
    with pytest.raises((ValueError, TypeError), match=r"weights|outputs"):
        _single.probabilities({2: 1.0}, weights, offsets)


def test_sparse_vectors_behave_as_their_dense_forms():
    a, b = np.array([1.0, 0, 2, 0, 3, 0]), np.array([0, 5.0, 2, 0, -1, 0])
    x, y = SparseVector.from_dense(a), SparseVector([4, 1, 2, 1], [-1, 2, 2, 3])
    assert_array_equal((x + y).to_dense(), a + b)
    assert_array_equal((x - y).to_dense(), a - b)
    assert x @ y == a @ b
    assert len(x - x) == 0
    assert pickle.loads(pickle.dumps(x)) == x == SparseVector.from_dict({4: 3, 0: 1, 2: 2})
    with pytest.raises(ValueError, match="index 4"):
        x.to_dense(4)


def test_a_sparse_vector_cannot_be_changed():
    indices = np.array([0, 1])
    x = SparseVector(indices, [1.0, 2.0])
    indices[0] = 10**9
    assert x.indices.tolist() == [0, 1]
    with pytest.raises(ValueError, match="WRITEABLE"):
        x.indices.setflags(write=True)
