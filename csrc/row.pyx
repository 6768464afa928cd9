"""SparseVector, and the reader that turns any form of one row into pointers."""

from collections.abc import Mapping

import numpy as np

from fastlr.data.inputs import as_matrix, as_numbers, is_sparse

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.dict cimport PyDict_Next
from cpython.object cimport PyObject
from libc.math cimport isfinite
from libc.stdint cimport int32_t, int64_t

from fastlr.kernels.types cimport float32_t

cnp.import_array()

# Exact types, whose conversion runs no Python code and so cannot change the dict being read.
cdef extern from "numpy/arrayscalars.h":
    """
    #define fastlr_is(object, kind) Py_IS_TYPE(object, &Py##kind##_Type)
    #if PY_VERSION_HEX >= 0x030C0000
    #define fastlr_is_small(object) PyUnstable_Long_IsCompact((PyLongObject*)object)
    #define fastlr_small_int(object) PyUnstable_Long_CompactValue((PyLongObject*)object)
    #else
    #define fastlr_is_small(object) ((size_t)(Py_SIZE(object) + 1) <= 2)
    #define fastlr_small_int(object) (Py_SIZE(object) * ((PyLongObject*)object)->ob_digit[0])
    #endif
    #define fastlr_is_small_int(object) (fastlr_is(object, Long) && fastlr_is_small(object))
    #define fastlr_is_float(object) (fastlr_is(object, Float) || fastlr_is(object, DoubleArrType))
    #define fastlr_is_int32(object) fastlr_is(object, IntArrType)
    #define fastlr_is_int64(object) fastlr_is(object, LongArrType)
    #define fastlr_int32(object) PyArrayScalar_VAL(object, Int)
    #define fastlr_int64(object) PyArrayScalar_VAL(object, Long)
    """
    bint is_small_int "fastlr_is_small_int"(PyObject*)
    int64_t small_int_of "fastlr_small_int"(PyObject*)
    bint is_float "fastlr_is_float"(PyObject*)
    bint is_int32 "fastlr_is_int32"(PyObject*)
    bint is_int64 "fastlr_is_int64"(PyObject*)
    int64_t int32_of "fastlr_int32"(PyObject*)
    int64_t int64_of "fastlr_int64"(PyObject*)
    double float_of "PyFloat_AS_DOUBLE"(PyObject*)

# No array is this long, and sums of such indices cannot overflow.
cdef int64_t INDEX_LIMIT = 1LL << 60


@cython.final
cdef class SparseVector:
    """An immutable sparse vector, checked once so that calls on it need not check it again.

    Parameters
    ----------
    indices : array-like of int
        Not negative, in any order. The values of a repeated index are summed.
    values : array-like of float
    size : int, optional
        The length that `to_dense` gives by default; else just enough for the last index.

    Examples
    --------
    >>> x = SparseVector([4, 0, 2], [1.0, 1.0, 2.0])
    >>> x
    SparseVector([0, 2, 4], [1.0, 2.0, 1.0])
    >>> (x + x) @ SparseVector.from_dict({2: 10})
    40.0
    """

    def __cinit__(self, indices, values, size=None):
        cdef Row row
        _owner = read_arrays(np.asarray(indices), as_numbers(values, "values"), -1, &row)
        self._size = row.span if size is None else size
        require_width(&row, self._size)
        if not row.distinct:
            columns, places = np.unique(indices, return_inverse=True)
            sums = np.bincount(places, as_numbers(values, "values").astype(np.float64))
            _owner = read_arrays(columns, sums, -1, &row)
        self._columns = PyBytes_FromStringAndSize(<const char*>row.columns, 8 * row.count)
        self._values = PyBytes_FromStringAndSize(<const char*>row.values, 8 * row.count)
        self._span = row.span

    @staticmethod
    def from_dict(entries):
        """The vector of an `{index: value}` mapping."""
        return as_vector(dict(entries))

    @staticmethod
    def from_dense(array):
        """The non-zeros of a list or a one-dimensional array."""
        return as_vector(np.asarray(array))

    def to_dense(self, size=None):
        """The vector as a NumPy array of `size` elements."""
        cdef Row row
        read_row(self, &row)
        size = self._size if size is None else size
        require_width(&row, size)
        dense = np.zeros(size)
        dense[self.indices] = self.values
        return dense

    @property
    def indices(self):
        """The sorted indices, read-only."""
        return np.frombuffer(self._columns, np.int64)

    @property
    def values(self):
        """The value at each of `indices`, read-only."""
        return np.frombuffer(self._values, np.float64)

    @property
    def size(self):
        """The length that `to_dense` gives by default."""
        return self._size

    def items(self):
        """The (index, value) pairs, as a dict gives them."""
        return zip(self.indices.tolist(), self.values.tolist())

    def __len__(self):
        return len(self._values) // 8

    def __add__(self, other):
        return combined(self, other, 1.0) if type(other) is SparseVector else NotImplemented

    def __sub__(self, other):
        return combined(self, other, -1.0) if type(other) is SparseVector else NotImplemented

    def __matmul__(self, other):
        cdef Row a, b
        cdef Py_ssize_t i = 0, j = 0
        cdef double total = 0.0
        if type(other) is not SparseVector:
            return NotImplemented
        read_row(self, &a)
        read_row(other, &b)
        while i < a.count and j < b.count:
            left, right = a.columns[i], b.columns[j]
            if left == right:
                total += a.values[i] * b.values[j]
            i += left <= right
            j += right <= left
        return total

    def __eq__(self, other):
        if type(other) is not SparseVector:
            return NotImplemented
        return list(self.items()) == list(other.items())

    def __hash__(self):
        return hash(self._columns)

    def __reduce__(self):
        return SparseVector, (self.indices, self.values, self._size)

    def __repr__(self):
        return f"SparseVector({self.indices.tolist()}, {self.values.tolist()})"


cdef SparseVector combined(SparseVector a, SparseVector b, double sign):
    both = SparseVector(
        np.concatenate([a.indices, b.indices]), np.concatenate([a.values, sign * b.values])
    )
    kept = both.values != 0
    return SparseVector(both.indices[kept], both.values[kept], max(a._size, b._size))


def as_vector(x, width=None):
    """Any form of one row as a SparseVector; checked against `width`, if that is given."""
    cdef Row row
    _owner = read_row(x, &row)
    if width is not None:
        require_width(&row, width)
    return x if type(x) is SparseVector else vector_of(&row)


cdef SparseVector vector_of(const Row* row):
    return SparseVector(
        np.frombuffer(PyBytes_FromStringAndSize(<const char*>row.columns, 8 * row.count), np.int64),
        np.frombuffer(PyBytes_FromStringAndSize(<const char*>row.values, 8 * row.count)),
        row.span,
    )


cdef object read_row(object x, Row* row):
    if type(x) is SparseVector:
        vector = <SparseVector>x
        row.columns = <const int64_t*>PyBytes_AS_STRING(vector._columns)
        row.values = <const double*>PyBytes_AS_STRING(vector._values)
        row.count, row.span = len(vector._values) // 8, vector._span
        row.sized, row.distinct = False, True
        return vector
    if type(x) is dict:
        return read_dict(<dict>x, row)
    if cnp.PyArray_CheckExact(x):
        return read_dense(x, row)
    if is_sparse(x):  # Before Mapping, which a DOK array also is.
        return read_scipy(x, row)
    return read_dict(dict(x), row) if isinstance(x, Mapping) else read_dense(x, row)


cdef object read_distinct_row(object x, Row* row):
    owner = read_row(x, row)
    if not row.distinct:
        span, sized = row.span, row.sized
        owner = read_row(vector_of(row), row)
        row.span, row.sized = span, sized
    return owner


cdef object make_room(Row* row, Py_ssize_t count):
    row.count = count
    if count <= STACK_ENTRIES:
        row.values, row.columns = row.value_room, row.column_room
        return None
    room = PyBytes_FromStringAndSize(NULL, 16 * count)
    row.values = <const double*>PyBytes_AS_STRING(room)
    row.columns = <const int64_t*>(row.values + count)
    return room


cdef object read_dict(dict entries, Row* row):
    cdef PyObject* key
    cdef PyObject* value
    cdef Py_ssize_t position = 0, k = 0, count = len(entries)
    cdef int64_t column
    cdef size_t highest = 0
    cdef double number
    owner = make_room(row, count)
    cdef double* values = <double*>row.values
    cdef int64_t* columns = <int64_t*>row.columns
    while k < count and PyDict_Next(entries, &position, &key, &value):
        if is_small_int(key):
            column = small_int_of(key)
        elif is_int32(key):
            column = int32_of(key)
        elif is_int64(key):
            column = int64_of(key)
        else:
            break
        if is_float(value):
            number = float_of(value)
        elif is_small_int(value):
            number = small_int_of(value)
        else:
            break
        if not isfinite(number):
            break
        columns[k], values[k] = column, number
        highest = max(highest, <size_t>column)
        k += 1
    if k < count or highest >= <size_t>INDEX_LIMIT:
        # Other types, and integers beyond 2^30, take the general path, which words every error.
        data = as_numbers(list(entries.values()), "x")
        return read_arrays(np.array(list(entries)), data, -1, row)
    row.span, row.sized, row.distinct = highest + 1 if count else 0, False, True
    return owner


cdef object read_dense(object x, Row* row):
    array = as_numbers(x, "x")
    if array.ndim == 2 and len(array) == 1:
        array = array[0]
    if array.ndim != 1:
        raise ValueError(f"x must be one row, but it has shape {array.shape}")
    columns = (array != 0).nonzero()[0]
    return read_arrays(columns, array[columns], len(array), row)


cdef object read_scipy(object x, Row* row):
    shape, form = x.shape, x.format
    if len(shape) != 1 and (len(shape) != 2 or shape[0] != 1):
        raise ValueError(f"x must be one row, but it has shape {shape}")
    width = shape[len(shape) - 1]
    if form == "csr" and x.indptr.tolist() == [0, len(x.data)]:
        return read_arrays(x.indices, x.data, width, row)
    if form == "coo":
        return read_arrays(x.col, x.data, width, row)
    if len(shape) == 1 and form == "dok":
        return read_scipy(x.tocoo(), row)
    checked = as_matrix(x).checked().to_scipy()
    return read_arrays(checked.indices, checked.data, width, row)


cdef object read_arrays(cnp.ndarray indices, cnp.ndarray data, Py_ssize_t width, Row* row):
    """Copy and check a row. `width` is -1 if it has none of its own."""
    if indices is None or data is None:
        raise TypeError("x is a malformed sparse row: it lacks its indices or its values")
    cdef Py_ssize_t k, count = cnp.PyArray_SIZE(data)
    cdef int64_t last = -1, highest = -1
    if cnp.PyArray_NDIM(indices) != 1 or not cnp.PyArray_SAMESHAPE(indices, data):
        raise ValueError(
            "a row needs one value for each index, but the indices have shape "
            f"{np.shape(indices)} and the values {np.shape(data)}"
        )
    if not is_plain(indices, cnp.NPY_INT32) and not is_plain(indices, cnp.NPY_INT64):
        indices = as_indices(indices)
    if not is_plain(data, cnp.NPY_FLOAT64) and not is_plain(data, cnp.NPY_FLOAT32):
        data = np.array(as_numbers(data, "x"), np.float64)
    owner = make_room(row, count)
    cdef double* values = <double*>row.values
    cdef int64_t* columns = <int64_t*>row.columns
    cdef void* index_data = cnp.PyArray_DATA(indices)
    cdef void* value_data = cnp.PyArray_DATA(data)
    cdef bint short = cnp.PyArray_ITEMSIZE(indices) == 4, single = cnp.PyArray_ITEMSIZE(data) == 4
    cdef bint ascending = True
    cdef int64_t limit = INDEX_LIMIT if width < 0 else width
    for k in range(count):
        columns[k] = (<int32_t*>index_data)[k] if short else (<int64_t*>index_data)[k]
        values[k] = (<float32_t*>value_data)[k] if single else (<double*>value_data)[k]
        if not 0 <= columns[k] < limit:
            cause = "negative" if columns[k] < 0 else "too large"
            raise ValueError(f"x has the index {columns[k]}, which is out of range: it is {cause}")
        if not isfinite(values[k]):
            name = "NaN" if values[k] != values[k] else "infinity"
            raise ValueError(f"x contains {name} at index {columns[k]}; remove or impute it")
        ascending &= columns[k] > last
        last = columns[k]
        highest = max(highest, last)
    row.span, row.sized, row.distinct = highest + 1 if width < 0 else width, width >= 0, ascending
    return owner


cdef cnp.ndarray as_indices(object indices):
    if indices.dtype.kind != "i":
        for index in indices.tolist():
            if type(index) is not int:
                raise TypeError(f"x has the index {index!r}; indices must be integers")
            if abs(index) >= INDEX_LIMIT:
                raise ValueError(f"x has the index {index}, which is out of range")
    return np.array(indices, np.int64)


cdef int refuse_width(const Row* row, Py_ssize_t width) except -1:
    if row.sized:
        raise ValueError(
            f"X has {row.span} features, but the model is expecting {width} features as input. "
            f"If X comes from load_svmlight, pass n_features={width} to it."
        )
    raise ValueError(f"x has the index {row.span - 1}, which is out of range for {width} features")
