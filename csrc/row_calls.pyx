"""The public calls on one vector. They adapt their arguments for fastlr/kernels/one_row.py."""

import numpy as np

from fastlr._row import SparseVector, as_vector
from fastlr.data.inputs import as_numbers, is_sparse
from fastlr.data.weights import (
    checked_weights, loss_of, refuse_label, require_finite, require_lines, require_rate, store
)
from fastlr.kernels import one_row
from fastlr.kernels.types import Csr
from fastlr.solvers.sgd import Diverged

cimport cython
cimport numpy as cnp
from cpython.list cimport PyList_GET_ITEM, PyList_GET_SIZE
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_GetItem
from libc.math cimport floor, isfinite
from libc.stdint cimport int64_t

from fastlr._row cimport (
    STACK_ENTRIES, Row, data_of, empty, is_vector, read_distinct_row, read_row, require_width
)
from fastlr.kernels.one_row cimport add, multiply, step
from fastlr.kernels.rows cimport row_dot
from fastlr.kernels.slopes cimport LOG_LOSS, SQUARED_ERROR
from fastlr.kernels.types cimport Csr_float64_int64

cnp.import_array()

cdef extern from "Python.h":
    bint is_float "PyFloat_CheckExact"(PyObject*)
    double float_of "PyFloat_AS_DOUBLE"(PyObject*)

cdef object PLACES = np.arange(STACK_ENTRIES, dtype=np.int64)


# A row, and the weights that it meets: the caller's own if they are a plain float64 vector, or
# else a (count, outputs) copy of just those that the row touches.
cdef struct Meeting:
    Row row
    Csr_float64_int64 csr
    int64_t starts[2]
    double* weights
    Py_ssize_t outputs
    bint copied, nested
    double room[STACK_ENTRIES]


cdef inline int pick(
    list line, const int64_t* places, Py_ssize_t count, double* out, Py_ssize_t stride
) except -1:
    """Convert the list's elements at `places`, or with NULL its first `count`."""
    cdef Py_ssize_t k, place
    for k in range(count):
        place = places[k] if places else k
        # Converting any other type can run Python code, which could shorten the list.
        if place < PyList_GET_SIZE(line) and is_float(PyList_GET_ITEM(line, place)):
            out[k * stride] = float_of(PyList_GET_ITEM(line, place))
        else:
            out[k * stride] = PySequence_GetItem(line, place)
    return 0


cdef object columns_of(Meeting* m):
    cdef cnp.npy_intp count = m.row.count
    return cnp.PyArray_SimpleNewFromData(1, &count, cnp.NPY_INT64, <void*>m.row.columns).copy()


cdef object copy_of(const double* source, cnp.npy_intp count):
    return cnp.PyArray_SimpleNewFromData(1, &count, cnp.NPY_FLOAT64, <void*>source).copy()


cdef object meet(Meeting* m, object x, object w, bint writes, bint compiled):
    """Fill in `m`. Returns what must be kept while it is used; for a copy, see `operands`."""
    owner = read_row(x, &m.row)
    m.outputs, m.nested = 1, False
    m.copied = not (compiled and is_vector(w, cnp.NPY_FLOAT64)) or (
        writes and not cnp.PyArray_ISWRITEABLE(<cnp.ndarray>w)
    )
    if m.copied:
        if writes and not m.row.distinct:
            owner = read_distinct_row(x, &m.row)
        places = PLACES if m.row.count <= STACK_ENTRIES else np.arange(m.row.count, dtype=np.int64)
        m.csr.columns = <int64_t*>data_of(places)
        owner = owner, places, gather(m, w, writes, compiled)
    else:
        require_width(&m.row, cnp.PyArray_DIM(<cnp.ndarray>w, 0))
        m.csr.columns, m.weights = m.row.columns, data_of(w)
    m.starts[0], m.starts[1] = 0, m.row.count
    m.csr.values, m.csr.starts = m.row.values, m.starts
    return owner


cdef object gather(Meeting* m, object w, bint writes, bint compiled):
    cdef Py_ssize_t c
    cdef list line
    if type(w) is not list or (len(<list>w) > 0 and cnp.PyArray_Check((<list>w)[0])):
        array = checked_weights(w, writes)
        require_width(&m.row, array.shape[array.ndim - 1])
        m.nested, m.outputs = array.ndim == 2, len(array) if array.ndim == 2 else 1
        copy = np.array(array.T[columns_of(m)], np.float64, order="C")
        m.weights = data_of(copy)
        return copy
    m.nested = len(<list>w) > 0 and type((<list>w)[0]) is list
    m.outputs = len(<list>w) if m.nested else 1
    if m.nested and writes:
        require_lines(w)
    copy = None
    if not compiled or m.row.count * m.outputs > STACK_ENTRIES:
        copy = empty(m.row.count * m.outputs)
    m.weights = &m.room[0] if copy is None else data_of(copy)
    for c in range(m.outputs):
        line = w[c] if m.nested else w
        require_width(&m.row, len(line))
        pick(line, m.row.columns, m.row.count, m.weights + c, m.outputs)
    return copy


cdef scatter(Meeting* m, object w):
    cdef Py_ssize_t c, k
    if type(w) is not list:
        block = copy_of(m.weights, m.row.count * m.outputs)
        store(w, block.reshape(-1, m.outputs) if m.nested else block, columns_of(m))
        return
    for c in range(m.outputs):
        line = w[c] if m.nested else w
        for k in range(m.row.count):
            line[m.row.columns[k]] = m.weights[k * m.outputs + c]


cdef tuple operands(Meeting* m, tuple owner):
    """The row and the copied weights, as another backend takes them."""
    count = m.row.count
    csr = Csr(copy_of(m.row.values, count), owner[1], np.array([0, count], np.int64), count)
    return csr, owner[2]


cdef cnp.ndarray dense(object source, str name):
    if type(source) is list and not (source and type(source[0]) is list):
        array = empty(len(source))
        pick(<list>source, NULL, len(array), data_of(array), 1)
        return array
    if is_vector(source, cnp.NPY_FLOAT64):
        return source
    return np.array(as_numbers(source, name), np.float64)


cdef inline bint is_sparse_vector(object x) except -1:
    return not cnp.PyArray_Check(x) and (isinstance(x, (dict, SparseVector)) or is_sparse(x))


@cython.final
cdef class RowCalls:
    """`backend` runs the kernels; with None they are compiled into these calls.

    A row `x` is an `{index: value}` dict, a SparseVector, or a sparse or dense row. `w` is a NumPy
    array or a list; a (K, M) matrix means softmax over K classes.
    """

    cdef object backend

    def __cinit__(self, backend):
        self.backend = backend

    def __reduce__(self):
        return RowCalls, (self.backend,)

    def dot(self, a, b):
        """The inner product of two vectors, as a float.

        Examples
        --------
        >>> import fastlr
        >>> fastlr.dot([1, 0, 2, 0, 1], [0, 1, 2, 3, 4])
        8.0
        """
        if is_sparse_vector(a) and is_sparse_vector(b):
            return as_vector(a) @ as_vector(b)
        if is_sparse_vector(a) or is_sparse_vector(b):
            return self.sparse_dot(a, b) if is_sparse_vector(a) else self.sparse_dot(b, a)
        left, right = dense(a, "a"), dense(b, "b")
        if cnp.PyArray_NDIM(left) != 1 or not cnp.PyArray_SAMESHAPE(left, right):
            raise ValueError(
                f"a and b must be vectors of one length, not {np.shape(left)} and {np.shape(right)}"
            )
        cdef Py_ssize_t count = cnp.PyArray_SIZE(left)
        cdef double product
        if count <= STACK_ENTRIES:  # Too short to repay a call to BLAS.
            product = row_dot(data_of(left), <int64_t*>data_of(PLACES), 0, count, data_of(right))
        else:
            product = np.vdot(left, right)
        if not isfinite(product):
            require_finite(left, "a")
            require_finite(right, "b")
        return product

    def sparse_dot(self, x, w):
        """The inner product of a sparse row and dense weights: a float, or one for each class.

        Examples
        --------
        >>> import fastlr
        >>> fastlr.sparse_dot({0: 1, 2: 2, 4: 1}, [0, 1, 2, 3, 4])
        8.0
        """
        cdef Meeting m
        cdef double score = 0.0, total = 0.0
        cdef Py_ssize_t c
        owner = meet(&m, x, w, False, self.backend is None)
        result = empty(m.outputs) if m.nested or self.backend is not None else None
        cdef double* scores = &score if result is None else data_of(result)
        if self.backend is None:
            multiply(m.csr, m.weights, m.outputs, scores)
        else:
            self.backend(one_row.multiply)(*operands(&m, owner), m.outputs, result)
        for c in range(m.outputs):
            total += scores[c]
        if not isfinite(total):
            require_finite(w, "w")
        return result if m.nested else total

    def sparse_add(self, x, w, double scale=1.0):
        """Add `scale` times a sparse row to the vector `w`, in place, and return `w`.

        Examples
        --------
        >>> import fastlr
        >>> fastlr.sparse_add({0: 1, 2: 2}, [1.0, 1.0, 1.0], scale=10)
        [11.0, 1.0, 21.0]
        """
        return self.added(x, w, scale)

    def sparse_sub(self, x, w, double scale=1.0):
        """Subtract `scale` times a sparse row from the vector `w`, in place, and return `w`.

        Examples
        --------
        >>> import fastlr
        >>> fastlr.sparse_sub({0: 1, 2: 2}, [1.0, 1.0, 1.0])
        [0.0, 1.0, -1.0]
        """
        return self.added(x, w, -scale)

    cdef object added(self, object x, object w, double scale):
        cdef Meeting m
        if not isfinite(scale):
            raise ValueError("scale is NaN or infinity; it must be finite")
        owner = meet(&m, x, w, True, self.backend is None)
        if m.nested:
            raise ValueError("w must be a vector; to change one row of a matrix, pass w[k]")
        if self.backend is None:
            add(m.csr, m.weights, scale)
        else:
            self.backend(one_row.add)(*operands(&m, owner), scale)
        if m.copied:
            scatter(&m, w)
        return w

    def sgd_step(self, x, y, w, double learning_rate, kind="log_loss"):
        """Update `w` in place by one row, and return the prediction made before the update.

        That is the probability of class 1, the probability of each class for softmax, or the score
        for squared error. See `loss` for `y` and `kind`.

        Examples
        --------
        >>> import fastlr
        >>> w = [0.0, 0.0]
        >>> fastlr.sgd_step({1: 2.0}, 1, w, learning_rate=1.0), w
        (0.5, [0.0, 1.0])
        """
        cdef Meeting m
        cdef double target, factor = 1.0
        cdef Py_ssize_t loss = LOG_LOSS
        try:
            target = y
        except TypeError:
            raise ValueError(f"y is the unknown label {y!r}; labels here are numbers") from None
        if not (learning_rate >= 0.0 and isfinite(learning_rate)):
            require_rate(learning_rate)
        owner = meet(&m, x, w, True, self.backend is None)
        if m.nested or kind != "log_loss":
            loss, factor = loss_of(kind, m.outputs if m.nested else None)
        if not (
            0 <= target < m.outputs and target == floor(target) if m.nested
            else isfinite(target) if loss == SQUARED_ERROR
            else target in (1.0, 0.0, -1.0)
        ):
            refuse_label(y, "", m.outputs if m.nested else None)
        if loss != SQUARED_ERROR:
            target = max(target, 0.0)
        room, rate = empty(2 * m.outputs), factor * learning_rate
        if self.backend is None:
            taken = step(m.csr, m.weights, m.outputs, loss, target, rate, data_of(room))
        else:
            run = self.backend(one_row.step)
            taken = run(*operands(&m, owner), m.outputs, loss, target, rate, room)
        if not taken:
            require_finite(w, "w")
            raise Diverged.at("on this row", learning_rate)
        if m.copied:
            scatter(&m, w)
        return room[: m.outputs] if m.nested else data_of(room)[0]
