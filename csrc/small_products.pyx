"""Products of a small matrix, where the general path's set-up would cost more than the work."""

from fastlr.data.inputs import is_sparse
from fastlr.data.matrix import THREAD_WORK
from fastlr.kernels import dense, products

cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from fastlr._row cimport data_of, empty, is_plain, is_vector

cnp.import_array()

# Larger products are worth threads.
cdef Py_ssize_t LARGEST = THREAD_WORK


def small_product(X, cnp.ndarray operand not None, bint transposed, backend):
    """X operand, or X' operand. None if anything is large, unusual or wrong."""
    cdef bint is_array = cnp.PyArray_CheckExact(X)
    if not (is_plain(X, cnp.NPY_FLOAT64) if is_array else is_sparse(X) and X.format == "csr"):
        return None
    cdef int axes = cnp.PyArray_NDIM(operand)
    if len(shape := X.shape) != 2 or not 1 <= axes <= (1 if is_array else 2):
        return None
    cdef Py_ssize_t rows = shape[0], width = shape[1]
    cdef Py_ssize_t outputs = cnp.PyArray_DIM(operand, 1) if axes == 2 else 1
    if len(operand) != (rows if transposed else width) or not (0 < rows <= LARGEST and outputs):
        return None
    if (rows * width if is_array else len(X.data)) > LARGEST // outputs - rows:
        return None
    if cnp.PyArray_TYPE(operand) != cnp.NPY_FLOAT64:
        return None
    if not is_plain(operand, cnp.NPY_FLOAT64):
        operand = operand.astype("float64", "C")
    cdef cnp.npy_intp[2] lengths = [width if transposed else rows, outputs]
    result = cnp.PyArray_ZEROS(axes, lengths, cnp.NPY_FLOAT64, False)
    if not is_array:
        kernel = backend(products.transposed_times if transposed else products.times)
        csr = csr_of(X, rows, width)
        if csr is None or not kernel(csr, 0, rows, operand, outputs, result):
            return None
    elif transposed:
        backend(dense.transposed_times)(X, rows, width, operand, 1, False, result)
    else:
        backend(dense.times)(X, rows, width, operand, 1, result, empty(4))
    return result if all_finite(result) and (not transposed or all_finite(operand)) else None


cdef tuple csr_of(X, Py_ssize_t rows, Py_ssize_t width):
    """The fields of a Csr, with checked row pointers; or None."""
    data, indices, indptr = X.data, X.indices, X.indptr
    if is_vector(data, cnp.NPY_INT64):
        data = cnp.PyArray_Cast(<cnp.ndarray>data, cnp.NPY_FLOAT64)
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
