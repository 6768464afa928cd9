# Memory that grows without the GIL, and the few operations that C has no portable word for.

cdef extern from * nogil:
    """
    #include <sys/mman.h>
    static inline uint64_t fastlr_load(const uint8_t* bytes) {
        uint64_t word;
        memcpy(&word, bytes, 8);
        return __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? __builtin_bswap64(word) : word;
    }
    static inline void fastlr_store(uint8_t* bytes, uint64_t word) {
        word = fastlr_load((uint8_t*)&word);
        memcpy(bytes, &word, 8);
    }
    static inline uint64_t fastlr_mix(uint64_t a, uint64_t b) {
        __uint128_t product = (__uint128_t)a * b;
        return (uint64_t)product ^ (uint64_t)(product >> 64);
    }
    static inline void fastlr_huge_pages(uint8_t* data, size_t size) {
    #ifdef MADV_HUGEPAGE
        madvise(data - (size_t)data % 4096, size + (size_t)data % 4096, MADV_HUGEPAGE);
    #endif
    }
    """
    uint64_t load "fastlr_load"(const uint8_t* bytes)  # Little-endian, at any alignment.
    void store "fastlr_store"(uint8_t* bytes, uint64_t word)
    uint64_t mix "fastlr_mix"(uint64_t a, uint64_t b)  # The halves of the product, xored.
    void advise_huge_pages "fastlr_huge_pages"(uint8_t* data, size_t size)
    uint64_t swap_bytes "__builtin_bswap64"(uint64_t word)
    int leading_zeros "__builtin_clzll"(uint64_t word)
    int trailing_zeros "__builtin_ctzll"(uint64_t word)
    void prefetch "__builtin_prefetch"(const void* address)

cdef enum:
    # Bytes that may be read past a buffer's end, so that short keys are loaded as whole words.
    PADDING = 16
    HUGE_PAGE = 1 << 21


cdef struct Buffer:
    uint8_t* data
    Py_ssize_t size  # In bytes.
    Py_ssize_t capacity


cdef bint enlarge(Buffer* buffer, Py_ssize_t extra) noexcept nogil:
    cdef Py_ssize_t capacity = max(buffer.size + extra + PADDING, 2 * buffer.capacity, 1000)
    cdef uint8_t* data = <uint8_t*>realloc(buffer.data, capacity)
    if data == NULL:
        return False
    if capacity >= HUGE_PAGE:
        advise_huge_pages(data, capacity)
    buffer.data, buffer.capacity = data, capacity
    return True


cdef inline bint has_room(Buffer* buffer, Py_ssize_t extra) noexcept nogil:
    """Make room for `extra` more bytes, if there is memory."""
    return buffer.size + extra + PADDING <= buffer.capacity or enlarge(buffer, extra)


cdef inline uint8_t* reserve(Buffer* buffer, Py_ssize_t extra) except NULL nogil:
    """The buffer's end, with room for `extra` more bytes."""
    if not has_room(buffer, extra):
        out_of_memory()
    return buffer.data + buffer.size


cdef inline uint8_t* extend(Buffer* buffer, Py_ssize_t extra) except NULL nogil:
    """`reserve`, and count the new bytes as used."""
    cdef uint8_t* end = reserve(buffer, extra)
    buffer.size += extra
    return end


cdef inline int append_integer(Buffer* buffer, int64_t value) except -1 nogil:
    (<int64_t*>extend(buffer, 8))[0] = value
    return 0


cdef int out_of_memory() except -1 with gil:
    raise MemoryError("there is not enough memory to encode X")


cdef int check_signals() except -1 with gil:
    return PyErr_CheckSignals()


cdef inline int spend(Py_ssize_t* work, Py_ssize_t amount) except -1 nogil:
    """Count keys or words of text, and give Ctrl-C a chance every few tens of milliseconds."""
    work[0] += amount
    if work[0] > 1 << 20:
        work[0] = 0
        check_signals()
    return 0


cdef cnp.ndarray as_array(Buffer* buffer, object dtype):
    """A copy of the buffer."""
    cdef cnp.ndarray array = np.empty(buffer.size, np.uint8)
    if buffer.size:
        memcpy(cnp.PyArray_DATA(array), buffer.data, buffer.size)
    return array.view(dtype)


cdef void* address(cnp.ndarray array, int element, Py_ssize_t least) except NULL:
    if not (
        array is not None
        and cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(array), element)
        and cnp.PyArray_ISCARRAY_RO(array)
        and cnp.PyArray_SIZE(array) >= least
    ):
        raise TypeError("an encoder's array has the wrong type or length")
    return cnp.PyArray_DATA(array)


# Keys end to end: key k is data[bounds[k]:bounds[k + 1]], and PADDING bytes follow the last.
cdef struct Keys:
    const uint8_t* data
    const int64_t* bounds
    Py_ssize_t count


cdef Keys read_keys(object vocabulary) except *:
    """The arrays of a Vocabulary, whose bounds are known to rise from 0."""
    cdef Keys keys
    keys.bounds = <int64_t*>address(vocabulary.bounds, cnp.NPY_INT64, 1)
    keys.count = len(vocabulary.bounds) - 1
    keys.data = <uint8_t*>address(vocabulary.data, cnp.NPY_UINT8, keys.bounds[keys.count] + PADDING)
    return keys
