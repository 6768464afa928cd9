# Turns NumPy arrays into the pointers that kernels take. Included by every entry-point module.

cimport numpy as cnp
from numpy cimport NPY_BOOL, NPY_FLOAT32, NPY_FLOAT64, NPY_INT32, NPY_INT64

cnp.import_array()


ctypedef struct Arrays:
    void* values
    void* columns
    int64_t* starts
    Py_ssize_t width
    int value_type
    int index_type


cdef inline bint holds(cnp.ndarray array, int element):
    return cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(array), element)


cdef inline bint is_float32(object array):
    return cnp.PyArray_Check(array) and holds(<cnp.ndarray>array, NPY_FLOAT32)


cdef inline void* address(object array, int element, bint writable) except? NULL:
    if not (
        cnp.PyArray_Check(array)
        and holds(<cnp.ndarray>array, element)
        and cnp.PyArray_ISCARRAY_RO(<cnp.ndarray>array)
        and (not writable or cnp.PyArray_ISWRITEABLE(<cnp.ndarray>array))
    ):
        raise TypeError(
            f"a kernel needs a contiguous{', writable' if writable else ''} "
            f"{cnp.PyArray_DescrFromType(element)} array, not {array!r}"
        )
    return cnp.PyArray_DATA(<cnp.ndarray>array)


cdef inline Arrays unpack(object matrix) except *:
    cdef Arrays arrays
    cdef cnp.ndarray values, columns
    values, columns, starts, arrays.width = matrix
    arrays.value_type = (
        NPY_BOOL if holds(values, NPY_BOOL)
        else NPY_FLOAT32 if holds(values, NPY_FLOAT32)
        else NPY_FLOAT64
    )
    arrays.index_type = NPY_INT32 if holds(columns, NPY_INT32) else NPY_INT64
    arrays.values = address(values, arrays.value_type, False)
    arrays.columns = address(columns, arrays.index_type, False)
    arrays.starts = <int64_t*>address(starts, NPY_INT64, False)
    return arrays
