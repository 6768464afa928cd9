"""Products of a small matrix, where the general path's set-up would cost more than the work."""

from fastlr.data.inputs import is_sparse
from fastlr.data.matrix import THREAD_WORK

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from fastlr._row cimport data_of, is_plain, is_vector
from fastlr.kernels cimport dense
from fastlr.kernels.products cimport times, transposed_times
from fastlr.kernels.types cimport Csr_float64_int32

cnp.import_array()

# Larger matrices are worth threads and the best instruction set.
cdef Py_ssize_t LARGEST = THREAD_WORK // 4


def small_product(X, vector, bint transposed):
    """X vector, or X' vector. None if anything is large, unusual or wrong."""
    cdef bint is_array = cnp.PyArray_CheckExact(X)
    if not (is_plain(X, cnp.NPY_FLOAT64) if is_array else is_sparse(X) and X.format == "csr"):
        return None
    if len(shape := X.shape) != 2 or not is_vector(vector, cnp.NPY_FLOAT64):
        return None
    cdef cnp.npy_intp rows = shape[0], width = shape[1], length = width if transposed else rows
    if len(vector) != (rows if transposed else width) or not 0 < rows <= LARGEST:
        return None
    if (rows * width if is_array else len(X.data)) > LARGEST - rows:
        return None
    result = cnp.PyArray_ZEROS(1, &length, cnp.NPY_FLOAT64, False)
    cdef double* total = data_of(result)
    cdef double spare[4]
    if not is_array:
        if not sparse_product(X, rows, width, data_of(vector), transposed, total):
            return None
    elif transposed:
        dense.transposed_times(<const double*>data_of(X), rows, width, data_of(vector), 1, 0, total)
    else:
        dense.times(<const double*>data_of(X), rows, width, data_of(vector), 1, total, spare)
    if all_finite(total, length) and (not transposed or all_finite(data_of(vector), rows)):
        return result
    return None


cdef bint sparse_product(
    X, Py_ssize_t rows, Py_ssize_t width, const double* vector, bint transposed, double* total
) except -1:
    data, indices, indptr = X.data, X.indices, X.indptr
    if not (
        is_vector(data, cnp.NPY_FLOAT64)
        and is_vector(indices, cnp.NPY_INT32)
        and is_vector(indptr, cnp.NPY_INT32)
        and len(indptr) == rows + 1
        and len(data) == len(indices)
    ):
        return False
    wide_starts = cnp.PyArray_Cast(<cnp.ndarray>indptr, cnp.NPY_INT64)
    cdef const int64_t* starts = <int64_t*>data_of(wide_starts)
    cdef bint valid = starts[0] == 0 and starts[rows] <= len(data)
    cdef Py_ssize_t k
    for k in range(rows):
        valid &= starts[k] <= starts[k + 1]
    csr = Csr_float64_int32(data_of(data), <int32_t*>data_of(indices), starts, width)
    if transposed:
        return valid and transposed_times(csr, 0, rows, vector, 1, total)
    return valid and times(csr, 0, rows, vector, 1, total)


cdef bint all_finite(const double* values, Py_ssize_t count) noexcept:
    """By their exponents' bits, which SIMD can test."""
    cdef uint64_t bits = 0, carries = 0
    cdef Py_ssize_t k
    for k in range(count):
        memcpy(&bits, values + k, 8)
        carries |= (bits & 0x7FF0000000000000ULL) + 0x0010000000000000ULL
    return carries >> 63 == 0
