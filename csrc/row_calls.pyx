"""The public calls on one vector. They adapt their arguments for fastlr/kernels/one_row.py."""

import numpy as np

from fastlr._row import SparseVector, as_vector
from fastlr.backends import load_backend
from fastlr.data.inputs import as_numbers, is_sparse
from fastlr.data.losses import as_target, loss_of, refuse_label, require_rate
from fastlr.data.weights import checked_weights, require_finite, require_lines, store
from fastlr.kernels import one_row, slopes
from fastlr.sgd.descent import Diverged

cimport cython
cimport numpy as cnp
from cpython.list cimport PyList_GET_ITEM, PyList_GET_SIZE
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_GetItem
from libc.math cimport floor, isfinite
from libc.stdint cimport int64_t

from fastlr._compiled cimport CompiledKernel, Function
from fastlr._row cimport (
    STACK_ENTRIES, Row, data_of, empty, is_vector, read_distinct_row, read_row, require_width
)
from fastlr.kernels.intrinsics cimport dense_dot
from fastlr.kernels.types cimport Slot

cnp.import_array()

cdef extern from "Python.h":
    bint is_float "PyFloat_CheckExact"(PyObject*)
    double float_of "PyFloat_AS_DOUBLE"(PyObject*)

cdef object PLACES = np.arange(STACK_ENTRIES, dtype=np.int64)
cdef Py_ssize_t LOG_LOSS = slopes.LOG_LOSS, SQUARED_ERROR = slopes.SQUARED_ERROR


# A row, and the weights that it meets: the caller's own if they are a plain float64 vector, or
# else a (count, outputs) copy of just those that the row touches.
cdef struct Operands:
    Row row
    Slot slots[9]  # A kernel's arguments. The first four are the row and the weights.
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


cdef object columns_of(Operands* o):
    cdef cnp.npy_intp count = o.row.count
    return cnp.PyArray_SimpleNewFromData(1, &count, cnp.NPY_INT64, <void*>o.row.columns).copy()


cdef object copy_of(const double* source, cnp.npy_intp count):
    return cnp.PyArray_SimpleNewFromData(1, &count, cnp.NPY_FLOAT64, <void*>source).copy()


cdef object read_operands(Operands* o, object x, object w, bint writes, bint compiled):
    """Fill in `o`. Returns what must be kept while it is used; for a copy, see `as_arrays`."""
    owner = read_row(x, &o.row)
    o.outputs, o.nested = 1, False
    o.copied = not (compiled and is_vector(w, cnp.NPY_FLOAT64)) or (
        writes and not cnp.PyArray_ISWRITEABLE(<cnp.ndarray>w)
    )
    if o.copied:
        if writes and not o.row.distinct:
            owner = read_distinct_row(x, &o.row)
        places = PLACES if o.row.count <= STACK_ENTRIES else np.arange(o.row.count, dtype=np.int64)
        o.slots[1].array = data_of(places)
        owner = owner, places, gather(o, w, writes, compiled)
    else:
        require_width(&o.row, cnp.PyArray_DIM(<cnp.ndarray>w, 0))
        o.slots[1].array, o.weights = <void*>o.row.columns, data_of(w)
    o.slots[0].array, o.slots[2].whole = <void*>o.row.values, o.row.count
    o.slots[3].array = o.weights
    return owner


cdef object gather(Operands* o, object w, bint writes, bint compiled):
    cdef Py_ssize_t c
    cdef list line
    if type(w) is not list or (len(<list>w) > 0 and cnp.PyArray_Check((<list>w)[0])):
        array = checked_weights(w, writes)
        require_width(&o.row, array.shape[array.ndim - 1])
        o.nested, o.outputs = array.ndim == 2, len(array) if array.ndim == 2 else 1
        copy = np.array(array.T[columns_of(o)], np.float64, order="C")
        o.weights = data_of(copy)
        return copy
    o.nested = len(<list>w) > 0 and type((<list>w)[0]) is list
    o.outputs = len(<list>w) if o.nested else 1
    if o.nested and writes:
        require_lines(w)
    copy = None
    if not compiled or o.row.count * o.outputs > STACK_ENTRIES:
        copy = empty(o.row.count * o.outputs)
    o.weights = &o.room[0] if copy is None else data_of(copy)
    for c in range(o.outputs):
        line = w[c] if o.nested else w
        require_width(&o.row, len(line))
        pick(line, o.row.columns, o.row.count, o.weights + c, o.outputs)
    return copy


cdef scatter(Operands* o, object w):
    cdef Py_ssize_t c, k
    if type(w) is not list:
        block = copy_of(o.weights, o.row.count * o.outputs)
        store(w, block.reshape(-1, o.outputs) if o.nested else block, columns_of(o))
        return
    for c in range(o.outputs):
        line = w[c] if o.nested else w
        for k in range(o.row.count):
            line[o.row.columns[k]] = o.weights[k * o.outputs + c]


cdef tuple as_arrays(Operands* o, tuple owner):
    """The first four arguments of a kernel, as the interpreter takes them."""
    return copy_of(o.row.values, o.row.count), owner[1], o.row.count, owner[2]


cdef inline Function compiled_form(object kernel) except? NULL:
    return (<CompiledKernel>kernel).function(0) if type(kernel) is CompiledKernel else NULL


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
    """The calls of one backend.

    A row `x` is an `{index: value}` dict, a SparseVector, or a sparse or dense row. `w` is a NumPy
    array or a list; a (K, M) matrix means softmax over K classes.
    """

    cdef object backend, multiply, add, step

    def __cinit__(self, backend):
        self.backend = backend or load_backend()
        kernels = one_row.multiply, one_row.add, one_row.step
        self.multiply, self.add, self.step = map(self.backend, kernels)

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
            product = dense_dot(data_of(left), 0, data_of(right), count)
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
        cdef Operands o
        cdef double score = 0.0, total = 0.0
        cdef Py_ssize_t c
        cdef Function multiply = compiled_form(self.multiply)
        owner = read_operands(&o, x, w, False, multiply != NULL)
        result = empty(o.outputs) if o.nested or not multiply else None
        cdef double* scores = &score if result is None else data_of(result)
        if multiply:
            o.slots[4].whole, o.slots[5].array = o.outputs, scores
            multiply(o.slots, NULL)
        else:
            self.multiply(*as_arrays(&o, owner), o.outputs, result)
        for c in range(o.outputs):
            total += scores[c]
        if not isfinite(total):
            require_finite(w, "w")
        return result if o.nested else total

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
        cdef Operands o
        cdef Slot finite
        cdef double before[STACK_ENTRIES]
        if not isfinite(scale):
            raise ValueError("scale is NaN or infinity; it must be finite")
        cdef Function add = compiled_form(self.add)
        owner = read_operands(&o, x, w, True, add != NULL)
        if o.nested:
            raise ValueError("w must be a vector; to change one row of a matrix, pass w[k]")
        room = empty(o.row.count) if o.row.count > STACK_ENTRIES or not add else None
        if add:
            o.slots[4].real, o.slots[5].array = scale, &before[0] if room is None else data_of(room)
            add(o.slots, &finite)
        else:
            finite.whole = self.add(*as_arrays(&o, owner), scale, room)
        if not finite.whole:
            require_finite(w, "w")
            raise ValueError("w + scale * x overflows, so w is left as it was")
        if o.copied:
            scatter(&o, w)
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
        cdef Operands o
        cdef Slot taken
        cdef double pair[2]
        cdef double target, factor = 1.0
        cdef Py_ssize_t loss = LOG_LOSS
        if not (learning_rate >= 0.0 and isfinite(learning_rate)):
            require_rate(learning_rate)
        is_number = isinstance(y, (int, float, cnp.integer, cnp.floating))
        target = y if is_number else as_target(y, w)
        cdef Function step = compiled_form(self.step)
        owner = read_operands(&o, x, w, True, step != NULL)
        if o.nested or kind != "log_loss":
            loss, factor = loss_of(kind, o.outputs if o.nested else None)
        if not (
            0 <= target < o.outputs and target == floor(target) if o.nested
            else isfinite(target) if loss == SQUARED_ERROR
            else target in (1.0, 0.0, -1.0)
        ):
            refuse_label(target, "", o.outputs if o.nested else None)
        if loss != SQUARED_ERROR:
            target = max(target, 0.0)
        room = empty(2 * o.outputs) if o.nested or not step else None
        cdef double* prediction = &pair[0] if room is None else data_of(room)
        cdef double rate = factor * learning_rate
        if step:
            o.slots[4].whole, o.slots[5].whole, o.slots[6].real = o.outputs, loss, target
            o.slots[7].real, o.slots[8].array = rate, prediction
            step(o.slots, &taken)
        else:
            taken.whole = self.step(*as_arrays(&o, owner), o.outputs, loss, target, rate, room)
        if not taken.whole:
            require_finite(w, "w")
            raise Diverged.at("on this row", learning_rate)
        if o.copied:
            scatter(&o, w)
        return room[: o.outputs] if o.nested else prediction[0]
