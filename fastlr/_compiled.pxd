# How a compiled kernel is called, whichever compiler made it. Its arguments lie in a row of slots,
# a record's fields in its place, and it writes its results to another. A bool is 0 or 1 in `whole`.

cimport cython

from fastlr.kernels.types cimport Slot

ctypedef void (*Function)(const Slot* arguments, Slot* results) noexcept nogil

cdef enum:
    MOST_SLOTS = 128
    MOST_VARIANTS = 6


cdef struct Parameter:
    char kind
    bint writable
    int choices  # How many dtypes an array may have,
    int dtypes[3]  # and their numbers.


@cython.final
cdef class CompiledKernel:
    cdef object name, locate
    cdef list fields, variants
    cdef bytes results
    cdef bint returns_tuple
    cdef Parameter parameters[MOST_SLOTS]
    cdef Function functions[MOST_VARIANTS]

    cdef Function function(self, Py_ssize_t variant) except NULL
    cdef Py_ssize_t fill(self, Slot* slots, Py_ssize_t place, object value) except -1
