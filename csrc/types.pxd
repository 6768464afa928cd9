# The C side of fastlr/kernels/types.py.

from libc.stdint cimport int32_t, int64_t

ctypedef double float64_t
ctypedef float float32_t
ctypedef unsigned char bool_t

# An argument or a result of an entry. See fastlr/_compiled.pxd.
ctypedef union Slot:
    Py_ssize_t whole
    double real
    void* array

ctypedef fused value_t:
    float64_t
    float32_t
    bool_t

ctypedef fused index_t:
    int32_t
    int64_t

ctypedef struct Csr_float64_int32:
    const float64_t* values
    const int32_t* columns
    const int64_t* starts
    Py_ssize_t width

ctypedef struct Csr_float64_int64:
    const float64_t* values
    const int64_t* columns
    const int64_t* starts
    Py_ssize_t width

ctypedef struct Csr_float32_int32:
    const float32_t* values
    const int32_t* columns
    const int64_t* starts
    Py_ssize_t width

ctypedef struct Csr_float32_int64:
    const float32_t* values
    const int64_t* columns
    const int64_t* starts
    Py_ssize_t width

ctypedef struct Csr_bool_int32:
    const bool_t* values
    const int32_t* columns
    const int64_t* starts
    Py_ssize_t width

ctypedef struct Csr_bool_int64:
    const bool_t* values
    const int64_t* columns
    const int64_t* starts
    Py_ssize_t width

ctypedef fused Csr:
    Csr_float64_int32
    Csr_float64_int64
    Csr_float32_int32
    Csr_float32_int64
    Csr_bool_int32
    Csr_bool_int64
