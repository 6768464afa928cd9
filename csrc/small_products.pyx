"""Products of a small CSR matrix, where the general path's set-up would cost more than the work."""

from fastlr.data.inputs import is_sparse
from fastlr.data.matrix import THREAD_WORK

cimport numpy as cnp
from libc.math cimport isfinite
from libc.stdint cimport int32_t, int64_t

from fastlr._row cimport data_of, is_vector
from fastlr.kernels.products cimport times, transposed_times
from fastlr.kernels.types cimport Csr_float64_int32

cnp.import_array()

# Larger matrices are worth threads and the best instruction set.
cdef Py_ssize_t LARGEST = THREAD_WORK // 4


def small_product(X, vector, bint transposed):
    """X vector, or X' vector. None if anything is large, unusual or wrong."""
    if not (is_sparse(X) and X.format == "csr" and len(shape := X.shape) == 2):
        return None
    data, indices, indptr = X.data, X.indices, X.indptr
    cdef cnp.npy_intp k, rows = shape[0], width = shape[1]
    if not (
        is_vector(data, cnp.NPY_FLOAT64)
        and is_vector(indices, cnp.NPY_INT32)
        and is_vector(indptr, cnp.NPY_INT32)
        and is_vector(vector, cnp.NPY_FLOAT64)
        and len(indptr) == rows + 1 > 0
        and len(data) == len(indices) <= LARGEST - rows
        and len(vector) == (rows if transposed else width)
    ):
        return None
    wide_starts = cnp.PyArray_Cast(<cnp.ndarray>indptr, cnp.NPY_INT64)
    cdef const int64_t* starts = <int64_t*>data_of(wide_starts)
    cdef bint valid = starts[0] == 0 and starts[rows] <= len(data)
    for k in range(rows):
        valid &= starts[k] <= starts[k + 1]
        valid &= not transposed or isfinite(data_of(vector)[k])
    if not valid:
        return None
    cdef cnp.npy_intp length = width if transposed else rows
    result = cnp.PyArray_ZEROS(1, &length, cnp.NPY_FLOAT64, False)
    cdef double* total = data_of(result)
    csr = Csr_float64_int32(data_of(data), <int32_t*>data_of(indices), starts, width)
    if transposed:
        valid = transposed_times(csr, 0, rows, data_of(vector), 1, total)
    else:
        valid = times(csr, 0, rows, data_of(vector), 1, total)
    for k in range(length):
        valid &= total[k] - total[k] == 0.0
    return result if valid else None
