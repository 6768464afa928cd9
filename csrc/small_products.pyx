"""Calls on a small matrix, where the general path's set-up would cost more than the work.

Each returns None if anything is large, unusual or wrong: the general path words the errors.
"""

from fastlr.data.inputs import is_sparse
from fastlr.data.matrix import EXP_WORK, THREAD_WORK
from fastlr.kernels import dense, labels, products, slopes

cimport numpy as cnp
from libc.math cimport isfinite
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from fastlr._row cimport data_of, empty, is_plain, is_vector

cnp.import_array()

# Larger products are worth two threads.
cdef Py_ssize_t LARGEST = 2 * THREAD_WORK, MOST_SCORES = LARGEST // EXP_WORK


def small_slopes(X, y, w, loss, double factor, backend):
    """The mean loss times `factor`, and its derivative by each score."""
    if not (cnp.PyArray_CheckExact(w) and is_numbers(y) and len(y) <= MOST_SCORES):
        return None
    cdef cnp.ndarray scores = small_product(X, w.T, False, backend)
    cdef Py_ssize_t rows = len(y)
    if scores is None or len(scores) != rows or not 0 < cnp.PyArray_SIZE(scores) <= MOST_SCORES:
        return None
    outputs, targets = cnp.PyArray_SIZE(scores) // rows, cnp.PyArray_Cast(y, cnp.NPY_FLOAT64)
    if loss != slopes.SQUARED_ERROR and backend(labels.read_labels)(targets, rows, outputs) >= 0:
        return None
    cdef double total = backend(labels.scaled_slopes)(
        0, rows, loss, targets, scores, outputs, factor / rows, empty(rows)
    )
    return (factor * (total / rows), scores) if isfinite(total) else None


cpdef object small_product(X, cnp.ndarray operand, bint transposed, backend):
    """X operand, or X' operand."""
    cdef bint by_columns, is_array = cnp.PyArray_CheckExact(X)
    if is_array:
        by_columns = not cnp.PyArray_IS_C_CONTIGUOUS(X)
    elif is_sparse(X) and (form := X.format) in ("csr", "csc"):
        by_columns = form == "csc"
    else:
        return None
    cdef int axes = cnp.PyArray_NDIM(operand)
    if len(shape := X.shape) != 2 or not 1 <= axes <= 2:
        return None
    # What is stored by columns is its transpose stored by rows.
    cdef Py_ssize_t rows = shape[by_columns], width = shape[not by_columns]
    cdef Py_ssize_t outputs = cnp.PyArray_DIM(operand, 1) if axes == 2 else 1
    transposed ^= by_columns
    if len(operand) != (rows if transposed else width) or not (rows and width and outputs):
        return None
    if (rows * width if is_array else len(X.data)) > LARGEST // outputs - rows:
        return None
    if cnp.PyArray_TYPE(operand) != cnp.NPY_FLOAT64:
        return None
    cdef cnp.npy_intp[2] lengths = [width if transposed else rows, outputs]
    # The dense kernels take what has a row for each feature in Fortran's order.
    result = cnp.PyArray_ZEROS(axes, lengths, cnp.NPY_FLOAT64, is_array and transposed)
    operand = plain(operand.T if is_array and not transposed else operand)
    X = X.T if is_array and by_columns else X
    if not is_array:
        kernel = backend(products.transposed_times if transposed else products.times)
        csr = csr_of(X, rows, width)
        if csr is None or not kernel(csr, 0, rows, operand, outputs, result):
            return None
    elif not (is_plain(X, cnp.NPY_FLOAT64) or is_plain(X, cnp.NPY_FLOAT32)):
        return None
    elif transposed:
        backend(dense.transposed_times)(X, rows, width, operand, outputs, False, result.T)
        result = plain(result)
    else:
        backend(dense.times)(X, rows, width, operand, outputs, result, empty(4 * outputs))
    # The user's `r` is checked whole, and `w` only where X touches it.
    if not all_finite(result) or (transposed != by_columns and not all_finite(operand)):
        return None
    return result


cdef inline cnp.ndarray plain(object array):
    return array if is_plain(array, cnp.NPY_FLOAT64) else array.astype("float64", "C")


cdef inline bint is_numbers(object array) noexcept:
    """Whether this is a vector of bools, integers, float32 or float64."""
    return (
        cnp.PyArray_CheckExact(array)
        and cnp.PyArray_NDIM(<cnp.ndarray>array) == 1
        and cnp.PyArray_TYPE(<cnp.ndarray>array) <= cnp.NPY_FLOAT64
    )


cdef tuple csr_of(X, Py_ssize_t rows, Py_ssize_t width):
    """The fields of a Csr, with checked row pointers; or None."""
    data, indices, indptr = X.data, X.indices, X.indptr
    if is_numbers(data) and not is_plain(data, cnp.NPY_FLOAT32):
        data = plain(data)
    if not (
        (is_vector(data, cnp.NPY_FLOAT64) or is_vector(data, cnp.NPY_FLOAT32))
        and (is_vector(indices, cnp.NPY_INT32) or is_vector(indices, cnp.NPY_INT64))
        and (is_vector(indptr, cnp.NPY_INT32) or is_vector(indptr, cnp.NPY_INT64))
        and len(indptr) == rows + 1
        and len(data) == len(indices)
    ):
        return None
    own_starts = cnp.PyArray_Cast(<cnp.ndarray>indptr, cnp.NPY_INT64)
    cdef const int64_t* starts = <int64_t*>data_of(own_starts)
    cdef bint valid = starts[0] == 0 and starts[rows] <= len(data)
    cdef Py_ssize_t k
    for k in range(rows):
        valid &= starts[k] <= starts[k + 1]
    return (data, indices, own_starts, width) if valid else None


cdef bint all_finite(cnp.ndarray array) noexcept:
    """By their exponents' bits, which SIMD can test."""
    cdef uint64_t bits = 0, carries = 0
    cdef const double* values = data_of(array)
    cdef Py_ssize_t k
    for k in range(cnp.PyArray_SIZE(array)):
        memcpy(&bits, values + k, 8)
        carries |= (bits & 0x7FF0000000000000ULL) + 0x0010000000000000ULL
    return carries >> 63 == 0
