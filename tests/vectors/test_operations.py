import copy
import doctest
import itertools
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from scipy.special import expit, softmax

import fastlr
from fastlr import SparseVector, _row, _row_calls, reference

RNG = np.random.default_rng(0)
A = RNG.normal(size=(20, 7)) * (RNG.random((20, 7)) < 0.7)
A[3] = 0
ROWS = [{j: value for j, value in enumerate(row.tolist()) if value} for row in A]
SIGNS = RNG.choice([-1, 1], 20)
PROBLEMS = {
    "0/1": ("log_loss", (SIGNS + 1) // 2, RNG.normal(size=7)),
    "-1/+1": ("log_loss", SIGNS, RNG.normal(size=7)),
    "squared": ("squared_error", RNG.normal(size=20), RNG.normal(size=7)),
    "sigmoid": ("sigmoid_squared", SIGNS, RNG.normal(size=7)),
    "softmax": ("log_loss", RNG.integers(0, 3, 20), RNG.normal(size=(3, 7))),
}
WEIGHTS = {
    "array": np.array,
    "fortran": lambda w: np.array(w, order="F"),
    "strided": lambda w: np.repeat(w, 2, axis=-1)[..., ::2],
    "float32": lambda w: w.astype(np.float32),
    "list": np.ndarray.tolist,
}


@pytest.fixture
def ops(backend):
    return fastlr.get_backend(backend)


def test_the_worked_example(ops):
    X, y, w = np.array([[1, 2, 1], [1, 1, -1], [1, -2, 1]]), [1, 1, 0], np.array([-2.0, 2, 1])
    assert ops.loss(X, y, w) == pytest.approx(0.4561881, abs=1e-7)
    assert_allclose(ops.gradient(X[:1], [1], w), [-0.0474259, -0.0948517, -0.0474259], atol=1e-7)
    assert ops.sgd_step({0: 1, 1: 1, 2: -1}, 1, w, 1.0) == pytest.approx(0.2689414, abs=1e-7)
    assert_allclose(w, [-1.2689414, 2.7310586, 0.2689414], atol=1e-7)
    assert ops.loss(X, y, w) == pytest.approx(0.0926328, abs=1e-7)
    assert ops.sigmoid(ops.dot([1, 3, 4], w)) == pytest.approx(0.9996646, abs=1e-7)


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize("form", WEIGHTS)
def test_losses_and_updates_match_the_reference(ops, problem, form):
    kind, y, start = PROBLEMS[problem]
    X, w = sp.csr_array(A), WEIGHTS[form](start)
    plain, close = np.array(w).tolist(), {"atol": 1e-5 if form == "float32" else 1e-12}
    assert_allclose(ops.loss(X, y, w, kind), reference.loss(ROWS, y, plain, kind))
    assert_allclose(ops.gradient(A, y, w, kind), reference.gradient(ROWS, y, plain, kind))
    for x, label in zip(ROWS[:5], y, strict=False):
        prediction = reference.sgd_step(x, label, plain, 0.05, kind)
        assert_allclose(ops.sgd_step(x, label, w, 0.05, kind), prediction, **close)
    for matrix, order in [(X, None), (A, [5, 2, 2, 19])]:
        assert ops.sgd_epoch(matrix, y, w, 0.05, kind, order) is w
        reference.sgd_epoch(ROWS, y, plain, 0.05, kind, order)
    assert ops.gradient_descent(X, y, w, 0.1, 3, kind) is w
    assert_allclose(w, reference.gradient_descent(ROWS, y, plain, 0.1, 3, kind), **close)


@pytest.mark.parametrize("problem", PROBLEMS)
def test_the_gradient_matches_finite_differences(problem):
    kind, y, w = PROBLEMS[problem]
    estimate = approx_fprime(w.ravel(), lambda v: fastlr.loss(A, y, v.reshape(w.shape), kind))
    assert_allclose(fastlr.gradient(A, y, w, kind).ravel(), estimate, atol=1e-6)


@pytest.mark.parametrize("form", WEIGHTS)
@pytest.mark.parametrize("count", [0, 9, 900])
def test_vector_algebra_sums_unsorted_and_repeated_indices(ops, form, count):
    rng = np.random.default_rng(1)
    columns, values = rng.integers(0, count + 1, count), rng.normal(size=count)
    x = sp.csr_array((values, columns, [0, count]), (1, count + 1))
    dense = np.bincount(columns, values, count + 1)
    for row in (x, SparseVector(columns, values), dict(enumerate(dense))):
        w = WEIGHTS[form](rng.normal(size=count + 1))
        before = np.array(w, dtype=float)
        products = ops.sparse_dot(row, w), ops.dot(w, row), ops.dot(dense.tolist(), w)
        assert_allclose(products, dense @ before)
        assert ops.sparse_sub(row, ops.sparse_add(row, w, 3.0)) is w
        assert_allclose(w, before + 2 * dense, atol=1e-5)


@pytest.mark.parametrize("values", [np.float32, np.float64, bool])
@pytest.mark.parametrize("indices", [np.int32, np.int64])
def test_every_layout_gives_the_same_products_and_steps(values, indices):
    X = sp.csr_array(A.astype(values))
    X.indices, X.indptr = X.indices.astype(indices), X.indptr.astype(indices)
    dense, W, python = (
        X.toarray().astype(float),
        PROBLEMS["softmax"][2],
        fastlr.get_backend("python"),
    )
    assert_allclose(fastlr.matvec(X, W), dense @ W.T)
    assert_allclose(fastlr.rmatvec(X, SIGNS), dense.T @ SIGNS)
    expected = python.sgd_epoch(dense, SIGNS, np.zeros(7), 0.1)
    assert_allclose(fastlr.sgd_epoch(X, SIGNS, np.zeros(7), 0.1), expected)


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sp.csc_array, sp.coo_array])
@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (6, 1), (7, 5), (900, 50)])
def test_products_in_every_layout_are_right_and_name_a_nan(form, shape):
    rng = np.random.default_rng(0)
    dense = rng.normal(size=shape)
    for tail in [(), (1,), (3,)]:
        w, r = rng.normal(size=(*tail, shape[1])), rng.normal(size=(shape[0], *tail))
        assert_allclose(fastlr.matvec(form(dense), w), dense @ w.T, strict=True)
        assert_allclose(fastlr.rmatvec(form(dense), r), dense.T @ r, strict=True)
    dense[-1, 0] = np.nan
    for product, length in [(fastlr.matvec, shape[1]), (fastlr.rmatvec, shape[0])]:
        with pytest.raises(ValueError, match=f"NaN in row {shape[0] - 1}, column 0"):
            product(form(dense), np.zeros(length))


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sp.csr_array, sp.csc_matrix])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16, bool, np.longdouble])
def test_small_and_large_matrices_give_the_same_loss_and_gradient(form, dtype):
    X = (3 * A).astype(dtype)
    rows = [dict(enumerate(row)) for row in X.astype(float).tolist()]
    for (kind, y, w), copies in itertools.product(PROBLEMS.values(), [1, 3000]):
        given, plain = (form(np.tile(X, (copies, 1))), np.tile(y, copies), w), (rows, y, w.tolist())
        assert fastlr.loss(*given, kind) == pytest.approx(reference.loss(*plain, kind))
        assert_allclose(fastlr.gradient(*given, kind), reference.gradient(*plain, kind), atol=1e-9)
        assert_array_equal(given[1][:20], y)


@pytest.mark.parametrize("index", [-1, 3, 2**31 - 1])
@pytest.mark.parametrize(("form", "rows"), [(sp.csc_array, "indices"), (sp.coo_array, "row")])
def test_a_row_out_of_range_is_named(form, rows, index):
    X, model = form(np.eye(3)), fastlr.Model(np.ones(3), np.zeros(1))
    getattr(X, rows)[2] = index
    for product in (fastlr.matvec, fastlr.rmatvec, lambda X, _: model.predict(X)):
        with pytest.raises(ValueError, match=f"row index {index}"):
            product(X, np.ones(3))


@pytest.mark.parametrize("transposed", [False, True])
def test_products_match_the_reference_and_name_what_is_wrong(ops, transposed):
    X, v = sp.csr_array(A), np.linspace(-1, 1, A.shape[not transposed])
    product = ops.rmatvec if transposed else ops.matvec
    expected = reference.rmatvec(ROWS, v, 7) if transposed else reference.matvec(ROWS, v)
    assert_allclose(product(X, v), expected)
    damages = [("indices", 7, "index 7"), ("indptr", 999, "malformed"), ("data", np.nan, "NaN")]
    for name, value, message in damages:
        damaged = X.copy()
        getattr(damaged, name)[2] = value
        with pytest.raises(ValueError, match=message):
            product(damaged, v)
    v[3] = np.inf
    with pytest.raises(ValueError, match=r"[wr] contains infinity"):
        product(X, v)


def test_one_hot_follows_the_classes_given():
    labels = [1, 3, 1, 4, 4]
    for classes in (None, [1, 2, 3, 4], [4, 3, 1]):
        assert_array_equal(fastlr.one_hot(labels, classes), reference.one_hot(labels, classes))
    with pytest.raises(ValueError, match="unknown label 4 in row 3"):
        fastlr.one_hot(labels, [1, 3])


def test_one_hot_takes_one_label_and_a_count():
    assert_array_equal(fastlr.one_hot(2, 4), [0.0, 0, 1, 0], strict=True)
    assert_array_equal(fastlr.one_hot("cat", ["dog", "cat"]), [0.0, 1], strict=True)
    assert_array_equal(fastlr.one_hot([2, 0], np.int64(3)), np.eye(3)[[2, 0]])
    for arguments, message in [((4, 4), "unknown label 4"), ((1,), "needs classes")]:
        with pytest.raises(ValueError, match=message):
            fastlr.one_hot(*arguments)


@pytest.mark.parametrize("shape", [(1,), (5,), (0, 2), (4, 1), (2, 3, 4), (3000, 5)])
def test_sigmoid_and_softmax_match_scipy(ops, shape):
    z = (np.random.default_rng(0).normal(size=shape[::-1]) * 100).T
    assert_allclose(ops.sigmoid(z), expit(z), rtol=1e-14, strict=True)
    expected = softmax(z, axis=-1)
    assert_allclose(ops.softmax(z), expected, rtol=1e-13, atol=1e-300, strict=True)


def test_sigmoid_and_softmax_give_probabilities_or_an_error(ops):
    assert [ops.sigmoid(z) for z in (0, np.float32(0), -np.inf, 1e308)] == [0.5, 0.5, 0, 1]
    assert ops.softmax([1e308, -1e308, -np.inf, 1e308]).tolist() == [0.5, 0, 0, 0.5]
    for function, z, message in [
        (ops.sigmoid, np.nan, "NaN"),
        (ops.sigmoid, [0, np.nan], r"NaN at \[1\]"),
        (ops.softmax, [[0, -np.inf], [0, np.nan]], r"NaN at \[1, 1\]"),
        (ops.softmax, [0, np.inf], "infinity"),
        (ops.softmax, [-np.inf, -np.inf], "infinity"),
        (ops.softmax, 1.0, "shape"),
    ]:
        with pytest.raises(ValueError, match=message):
            function(z)


@pytest.mark.parametrize("problem", PROBLEMS)
def test_loss_and_gradient_take_one_row_in_every_form(problem):
    kind, y, w = PROBLEMS[problem]
    plain = [ROWS[1]], y[1:2], w.tolist(), kind
    S = sp.csr_array(A)
    for x in (ROWS[1], SparseVector.from_dense(A[1]), A[1], A[1].tolist(), A[1:2], S[[1]]):
        for weights in (w, w.tolist()):
            assert fastlr.loss(x, y[1], weights, kind) == pytest.approx(reference.loss(*plain))
            assert_allclose(fastlr.gradient(x, y[1], weights, kind), reference.gradient(*plain))


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, sp.csr_array])
def test_a_one_hot_matrix_stands_for_its_labels(form):
    _, y, w = PROBLEMS["softmax"]
    T = np.eye(3)[y]
    for call in (
        lambda y: fastlr.loss(A, y, w),
        lambda y: fastlr.gradient(A, y, w),
        lambda y: fastlr.sgd_epoch(A, y, w.copy(), 0.1),
        lambda y: fastlr.gradient_descent(A, y, w.copy(), 0.1, 2),
    ):
        assert_array_equal(call(form(T)), call(y))
    assert fastlr.loss(ROWS[0], form(T[:1]), w) == fastlr.loss(ROWS[0], y[0], w)
    fastlr.sgd_step(ROWS[0], T[0], by_vector := w.copy(), 0.1)
    fastlr.sgd_step(ROWS[0], y[0], by_label := w.copy(), 0.1)
    assert_array_equal(by_vector, by_label)
    T[4] = [0.5, 0.5, 0]
    for wrong, message in [(T, "not one-hot in row 4"), (T[:, :2], "3 rows, not 2")]:
        with pytest.raises(ValueError, match=message):
            fastlr.loss(A, form(wrong), w)


@pytest.mark.parametrize("form", ["array", "list"])
@pytest.mark.parametrize("count", [3, 600])
def test_a_sum_that_overflows_leaves_the_weights_as_they_were(ops, form, count):
    w = WEIGHTS[form](np.append(np.arange(count - 1.0), 1e308))
    before, last = copy.copy(w), count - 1
    repeats = sp.csr_array(([1.0, 1.0, 5e307, 5e307], [0, 0, last, last], [0, 4]), (1, count))
    for x in (dict.fromkeys(range(count), 1e308), repeats):
        with pytest.raises(ValueError, match="overflows"):
            ops.sparse_add(x, w)
        assert_array_equal(w, before)
    assert ops.sparse_sub({last: 1e308}, w)[last] == 0
    w[1] = np.nan
    with pytest.raises(ValueError, match=r"w contains NaN at \[1\]"):
        ops.sparse_add({0: 1.0, 1: 1.0}, w)
    assert w[0] == 0


def test_softmax_scores_that_overflow_are_an_error(ops):
    w = np.array([[2.0], [-2.0], [3.0]])
    for call in (ops.loss, ops.gradient):
        with pytest.raises(ValueError, match="overflow"):
            call([[1e308]], [0], w)
    with pytest.raises(ValueError, match="diverged"):
        ops.sgd_step({0: 1e308}, 0, w, 0.1)
    assert w.ravel().tolist() == [2, -2, 3]


def test_the_functions_can_be_pickled(ops):
    assert pickle.loads(pickle.dumps(ops.sparse_dot))({0: 2.0}, [3.0]) == 6
    assert pickle.loads(pickle.dumps(ops.sigmoid))(0) == 0.5


EYE = sp.csr_array(np.eye(3))
BAD_CALLS = {
    "index 3": lambda w: fastlr.sparse_add({0: 1.0, 3: 1.0}, w),
    "negative": lambda w: fastlr.sgd_step({0: 1.0, -1: 1.0}, 1, w, 0.1),
    "NaN at index 1": lambda w: fastlr.sparse_sub({0: 1.0, 1: np.nan}, w),
    "scale": lambda w: fastlr.sparse_add({0: 1.0}, w, np.inf),
    "label 2;": lambda w: fastlr.sgd_step({0: 1.0}, 2, w, 0.1),
    "label 'a'": lambda w: fastlr.sgd_step({0: 1.0}, "a", w, 0.1),
    "label 0 in row 2": lambda w: fastlr.sgd_epoch(EYE, [1, -1, 0], w, 0.1),
    "inconsistent": lambda w: fastlr.sgd_epoch(EYE, [1, 0], w, 0.1),
    "order has the row 3": lambda w: fastlr.sgd_epoch(EYE, [1, 0, 1], w, 0.1, order=[0, 3]),
    "infinity in row 2": lambda w: fastlr.sgd_epoch(np.diag([1, 1, np.inf]), [1, 0, 1], w, 0.1),
    "4 features": lambda w: fastlr.gradient_descent(np.eye(4), [1, 0, 1, 0], w, 0.1, 1),
    "learning_rate is nan": lambda w: fastlr.sgd_step({0: 1.0}, 1, w, np.nan),
    "kind is 'hinge'": lambda w: fastlr.sgd_step({0: 1.0}, 1, w, 0.1, "hinge"),
    "diverged": lambda w: fastlr.sgd_step({0: 1e300}, 0, w, 1e10),
    "one length": lambda w: fastlr.dot([1.0], w),
}


@pytest.mark.parametrize("message", BAD_CALLS)
@pytest.mark.parametrize("form", ["array", "list"])
def test_bad_input_is_named_before_any_weight_is_written(message, form):
    w = WEIGHTS[form](np.ones(3))
    with pytest.raises(ValueError, match=message):
        BAD_CALLS[message](w)
    assert_array_equal(w, 1)


@pytest.mark.parametrize(
    ("w", "message"),
    [
        (np.frombuffer(bytes(24)), "read-only"),
        (np.zeros(3, int), "integer"),
        ((0.0, 0.0, 0.0), "tuple"),
        ([np.nan, 0, 0], r"w contains NaN at \[0\]"),
    ],
)
def test_weights_that_cannot_be_updated_are_refused(w, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fastlr.sgd_step({0: 1.0}, 1, w, 0.1)
    with pytest.raises((TypeError, ValueError), match=message):
        fastlr.sgd_epoch(EYE, [1, 0, 1], w, 0.1)


@pytest.mark.parametrize("form", ["array", "list"])
def test_a_diverging_call_stops_at_the_last_finite_row_and_names_it(ops, form):
    X, y, w = np.full((200, 1), 100.0), np.ones(200), WEIGHTS[form](np.zeros(1))
    with pytest.raises(ValueError, match=r"diverged at row \d+: the step size 1 ") as caught:
        ops.sgd_epoch(X, y, w, 1.0, "squared_error")
    row = int(str(caught.value).split()[4].rstrip(":"))
    assert_allclose(w, reference.sgd_epoch([{0: 100.0}] * row, y, [0.0], 1.0, "squared_error"))
    before = copy.copy(w)
    with pytest.raises(ValueError, match="diverged at step 1"):
        ops.gradient_descent(X, y, w, 1.0, 5, "squared_error")
    assert_array_equal(w, before)


def test_show_config_names_the_backend(capsys):
    fastlr.show_config()
    assert f"backend: {fastlr.get_backend().name}" in capsys.readouterr().out


@pytest.mark.parametrize("module", [_row, _row_calls])
def test_the_compiled_docstrings_examples_run(module):
    failed, tried = doctest.testmod(module)
    assert tried > failed == 0


@pytest.mark.parametrize(
    "update",
    [lambda w: fastlr.sgd_step({0: 1}, 1, w, 1.0), lambda w: fastlr.sgd_epoch([[1]], [1], w, 1.0)],
)
def test_a_list_of_rows_is_updated_or_refused_whole(update):
    update(w := [np.zeros(1), np.zeros(1)])
    assert_allclose(w, [[-0.5], [0.5]])
    for w, message in [
        ([[0.0]] * 2, "twice"),
        ([np.zeros(1), np.zeros(1, int)], "integer"),
        ([[0.0], (0.0,)], "tuple"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            update(w)
        assert not np.any(w)
