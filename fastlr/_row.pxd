# What csrc/row.pyx shares with the other single-row modules.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t

cdef enum:
    # Rows up to this length are read onto the stack; longer ones pay for an allocation.
    STACK_ENTRIES = 512


# A private or immutable copy of a row, with finite values and no negative column.
cdef struct Row:
    const double* values
    const int64_t* columns
    Py_ssize_t count
    Py_ssize_t span  # Every column is below this.
    bint sized  # Whether `span` is the row's own width, as an array has and a dict has not.
    bint distinct  # Whether it is known that no column repeats.
    double value_room[STACK_ENTRIES]
    int64_t column_room[STACK_ENTRIES]


@cython.final
cdef class SparseVector:
    cdef bytes _columns, _values
    cdef Py_ssize_t _span, _size


# Each returns an object that must be kept for as long as `row` is used.
cdef object read_row(object x, Row* row)
cdef object read_distinct_row(object x, Row* row)

cdef int refuse_width(const Row* row, Py_ssize_t width) except -1


cdef inline int require_width(const Row* row, Py_ssize_t width) except -1:
    if row.span > width or (row.sized and row.span != width):
        refuse_width(row, width)
    return 0


cdef inline bint is_plain(object array, int element) noexcept:
    """Whether this is an array of that type, which C can read as it lies."""
    return (
        cnp.PyArray_Check(array)
        and cnp.PyArray_TYPE(<cnp.ndarray>array) == element
        and cnp.PyArray_ISCARRAY_RO(<cnp.ndarray>array)
    )


cdef inline bint is_vector(object array, int element) noexcept:
    return (
        cnp.PyArray_CheckExact(array)
        and is_plain(array, element)
        and cnp.PyArray_NDIM(<cnp.ndarray>array) == 1
    )


cdef inline double* data_of(object array) noexcept:
    return <double*>cnp.PyArray_DATA(<cnp.ndarray>array)


cdef inline cnp.ndarray empty(cnp.npy_intp length):
    return cnp.PyArray_EMPTY(1, &length, cnp.NPY_FLOAT64, False)
