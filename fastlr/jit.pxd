# The three row kernels, for `from fastlr.jit cimport ...`. jit.py describes them.

from cython cimport floating
from libc.stdint cimport int32_t, int64_t

from fastlr.kernels cimport rows, sgd_plain

# Cython tells these apart, though C does not.
ctypedef fused column_t:
    int
    long
    long long
    signed long long
    int32_t
    int64_t


cdef inline double row_dot(
    const floating* values, const column_t* columns, Py_ssize_t start, Py_ssize_t stop,
    const double* weights,
) noexcept nogil:
    if sizeof(column_t) == 4:
        return rows.row_dot(values, <const int32_t*>columns, start, stop, weights)
    return rows.row_dot(values, <const int64_t*>columns, start, stop, weights)


cdef inline void row_add(
    const floating* values, const column_t* columns, Py_ssize_t start, Py_ssize_t stop,
    double* weights, double scale,
) noexcept nogil:
    if sizeof(column_t) == 4:
        rows.row_add(values, <const int32_t*>columns, start, stop, weights, scale)
    else:
        rows.row_add(values, <const int64_t*>columns, start, stop, weights, scale)


cdef inline double row_sgd_step(
    const floating* values, const column_t* columns, Py_ssize_t start, Py_ssize_t stop,
    double* weights, double label, double rate,
) noexcept nogil:
    if sizeof(column_t) == 4:
        return sgd_plain.row_sgd_step(values, <int32_t*>columns, start, stop, weights, label, rate)
    return sgd_plain.row_sgd_step(values, <int64_t*>columns, start, stop, weights, label, rate)
