# Cells from Arrow's C data interface, by which Polars, PyArrow and pandas lend their buffers.
# https://arrow.apache.org/docs/format/CDataInterface.html

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdlib cimport atol


cdef struct ArrowSchema:
    const char* format
    const char* name
    const char* metadata
    int64_t flags
    int64_t n_children
    ArrowSchema** children
    ArrowSchema* dictionary
    void (*release)(ArrowSchema*) noexcept
    void* private_data


cdef struct ArrowArray:
    int64_t length
    int64_t null_count
    int64_t offset
    int64_t n_buffers
    int64_t n_children
    const void** buffers
    ArrowArray** children
    ArrowArray* dictionary
    void (*release)(ArrowArray*) noexcept
    void* private_data


cdef struct ArrowArrayStream:
    int (*get_schema)(ArrowArrayStream*, ArrowSchema*) noexcept nogil
    int (*get_next)(ArrowArrayStream*, ArrowArray*) noexcept nogil
    const char* (*get_last_error)(ArrowArrayStream*) noexcept
    void (*release)(ArrowArrayStream*) noexcept
    void* private_data


@cython.final
cdef class ArrowData:
    """The chunks of a table or a column, which are held until this is dropped."""

    cdef ArrowSchema schema
    cdef Buffer chunks
    cdef readonly Py_ssize_t rows

    def __cinit__(self, source):
        cdef ArrowSchema* schema
        cdef ArrowArray* array
        cdef ArrowArrayStream* stream
        cdef int failed
        if hasattr(source, "__arrow_c_array__"):
            capsules = source.__arrow_c_array__()
            schema = <ArrowSchema*>PyCapsule_GetPointer(capsules[0], "arrow_schema")
            array = <ArrowArray*>PyCapsule_GetPointer(capsules[1], "arrow_array")
            (<ArrowArray*>extend(&self.chunks, sizeof(ArrowArray)))[0] = array[0]
            self.schema, self.rows = schema[0], array.length
            schema.release, array.release = NULL, NULL
            return
        capsule = source.__arrow_c_stream__()
        stream = <ArrowArrayStream*>PyCapsule_GetPointer(capsule, "arrow_array_stream")
        failed = stream.get_schema(stream, &self.schema)
        while not failed:
            array = <ArrowArray*>reserve(&self.chunks, sizeof(ArrowArray))
            with nogil:
                failed = stream.get_next(stream, array)
            if not failed and array.release == NULL:
                return
            if not failed:
                self.chunks.size += sizeof(ArrowArray)
                self.rows += array.length
        cdef const char* reason = stream.get_last_error(stream)
        raise ValueError(f"X could not be read: {reason.decode() if reason != NULL else failed}")

    def __dealloc__(self):
        cdef ArrowArray* chunks = <ArrowArray*>self.chunks.data
        for k in range(self.chunks.size // sizeof(ArrowArray)):
            chunks[k].release(&chunks[k])
        if self.schema.release != NULL:
            self.schema.release(&self.schema)
        free(self.chunks.data)

    def add_to(self, Cells cells not None, Py_ssize_t position=-1):
        """Add a table's column, or all of a lone one. False if its type must be read as objects."""
        if position >= self.schema.n_children:
            raise IndexError("there is no such column")
        cdef ArrowSchema* schema = &self.schema if position < 0 else self.schema.children[position]
        cdef ArrowArray* chunk
        if not is_readable(schema, True):
            return False
        cells.owners.append(self)
        reserve(&cells.spans, sizeof(Span) * self.rows)
        for k in range(self.chunks.size // sizeof(ArrowArray)):
            chunk = <ArrowArray*>self.chunks.data + k
            if position < 0:
                add_chunk(cells, schema, chunk, 0, chunk.length)
            else:
                add_chunk(cells, schema, chunk.children[position], chunk.offset, chunk.length)
        return True


def add_numbers(Cells cells not None, cnp.ndarray numbers):
    """Add a vector of int64, uint64 or float64, which is laid out as Arrow's are."""
    cdef ArrowSchema schema
    cdef ArrowArray array
    cdef const void* buffers[2]
    memset(&schema, 0, sizeof(schema))
    memset(&array, 0, sizeof(array))
    cdef int element = cnp.NPY_FLOAT64
    schema.format = "g"
    if numbers.dtype.kind == "i":
        schema.format, element = "l", cnp.NPY_INT64
    elif numbers.dtype.kind == "u":
        schema.format, element = "L", cnp.NPY_UINT64
    buffers[0], buffers[1], array.buffers = NULL, address(numbers, element, 0), buffers
    add_chunk(cells, &schema, &array, 0, cnp.PyArray_SIZE(numbers))


cdef bint is_readable(ArrowSchema* schema, bint lists) except -1:
    cdef bytes code = schema.format
    if schema.dictionary != NULL:
        return is_readable(schema.dictionary, False)
    if code in (b"+l", b"+L") or code.startswith(b"+w:"):
        return lists and is_readable(schema.children[0], False)
    return code == b"vu" or (len(code) == 1 and code in b"nbcCsSiIlLfguU")


cdef int add_chunk(
    Cells cells, ArrowSchema* schema, ArrowArray* array, int64_t first, int64_t count
) except -1:
    cdef int64_t k
    cdef Py_ssize_t work = 0
    with nogil:
        for k in range(first, first + count):
            add_value(cells, schema, array, k)
            cells.end_row()
            spend(&work, 1)
    return 0


cdef inline int64_t integer_at(const void* data, char code, int64_t k) noexcept nogil:
    if code == b"l" or code == b"L":
        return (<int64_t*>data)[k]
    if code == b"i" or code == b"I":
        return (<int32_t*>data)[k] if code == b"i" else <int64_t>(<uint32_t*>data)[k]
    if code == b"s" or code == b"S":
        return (<int16_t*>data)[k] if code == b"s" else <int64_t>(<uint16_t*>data)[k]
    return (<int8_t*>data)[k] if code == b"c" else <int64_t>(<uint8_t*>data)[k]


cdef inline bint bit_at(const void* bits, int64_t k) noexcept nogil:
    return (<uint8_t*>bits)[k >> 3] >> (k & 7) & 1


cdef int add_value(Cells cells, ArrowSchema* schema, ArrowArray* array, int64_t k) except -1 nogil:
    cdef char code = schema.format[0], offsets
    cdef const void** buffers = array.buffers
    cdef const int32_t* view
    cdef int64_t begin, end
    k += array.offset
    if code == b"n" or (array.null_count and buffers[0] != NULL and not bit_at(buffers[0], k)):
        return cells.add_missing()
    if code == b"u" or code == b"U":
        offsets = b"i" if code == b"u" else b"l"
        begin, end = integer_at(buffers[1], offsets, k), integer_at(buffers[1], offsets, k + 1)
        return cells.add_span(<size_t>buffers[2] + begin, end - begin, UTF8, STRING_KIND)
    if code == b"v":  # The size, then up to 12 bytes; or a prefix, a buffer and an offset.
        view = <int32_t*>buffers[1] + 4 * k
        begin = <size_t>(view + 1) if view[0] <= 12 else <size_t>buffers[2 + view[2]] + view[3]
        return cells.add_span(begin, view[0], UTF8, STRING_KIND)
    if schema.dictionary != NULL:
        k = integer_at(buffers[1], code, k)
        if not 0 <= k < array.dictionary.length:
            with gil:
                raise ValueError(f"row {cells.rows} has a code that is not among its categories")
        return add_value(cells, schema.dictionary, array.dictionary, k)
    if code == b"+":
        if schema.format[1] == b"w":
            begin, end = k * atol(schema.format + 3), (k + 1) * atol(schema.format + 3)
        else:
            offsets = b"i" if schema.format[1] == b"l" else b"l"
            begin, end = integer_at(buffers[1], offsets, k), integer_at(buffers[1], offsets, k + 1)
        cells.begin_list()
        for k in range(begin, end):
            add_value(cells, schema.children[0], array.children[0], k)
        return 0
    if code == b"g" or code == b"f":
        return cells.add_real((<double*>buffers[1])[k] if code == b"g" else (<float*>buffers[1])[k])
    if code == b"b":
        return cells.add_integer(bit_at(buffers[1], k), False, BOOL_STYLE)
    if code == b"L":
        return cells.add_integer((<uint64_t*>buffers[1])[k], False, INT_STYLE)
    return cells.add_signed(integer_at(buffers[1], code, k), INT_STYLE)
