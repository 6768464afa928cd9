# One column's cells as keys. Strings are left where they lie.

cdef extern from "Python.h":
    bint PyUnicode_IS_COMPACT_ASCII(object text)
    int PyUnicode_KIND(object text)
    void* PyUnicode_DATA(object text)
    object PyUnicode_FromKindAndData(int kind, const void* data, Py_ssize_t size)
    object PyUnicode_DecodeUTF8(const char* data, Py_ssize_t size, const char* errors)
    long long PyLong_AsLongLongAndOverflow(object number, int* overflow) except? -1

cdef enum:
    # First bytes and kinds, as in levels.py.
    NUMBER = 0xF8
    SEPARATOR = 0xFE
    MISSING = 0xFF
    STRING_KIND = 1
    VALUE_KINDS = 0x7F
    BOOL_STYLE = 1 << 9
    INT_STYLE = 1 << 10
    FLOAT_STYLE = 1 << 11
    # A span is UTF-8 at an address or in the arena; or else 1, 2 or 4 bytes a code point.
    UTF8 = 0
    IN_ARENA = 8
    # In bytes of text: the work of a lookup, and what a thread must have to repay waking it.
    KEY_WORK = 8
    THREAD_WORK = 1 << 17

cdef uint64_t SIGN = 1ULL << 63


cdef struct Span:
    size_t at
    int32_t size
    int32_t form


cdef inline int kind_of(const uint8_t* key, Py_ssize_t size) noexcept nogil:
    return 2 << (key[0] - NUMBER) if size and key[0] >= NUMBER else STRING_KIND


cdef inline uint8_t* put_utf8(uint8_t* target, uint32_t point) noexcept nogil:
    """Write a code point, which may be a surrogate, and return the end."""
    if point < 0x80:
        target[0] = point
        return target + 1
    if point < 0x800:
        target[0], target[1] = 0xC0 | point >> 6, 0x80 | point & 0x3F
        return target + 2
    cdef int k, more = 2 + (point >= 0x10000)
    target[0] = <uint8_t>(0xFF80 >> more) | point >> 6 * more
    for k in range(1, more + 1):
        target[k] = 0x80 | (point >> 6 * (more - k) & 0x3F)
    return target + more + 1


cdef inline uint32_t unit_at(const void* data, int width, Py_ssize_t k) noexcept nogil:
    if width == 4:
        return (<uint32_t*>data)[k]
    return (<uint16_t*>data)[k] if width == 2 else (<uint8_t*>data)[k]


@cython.final
cdef class Cells:
    """The keys of a column, and if it has lists, which of them belong to each row.

    `wide` leaves every str as Python stores it, which only the tokeniser can read. `by_text` is
    as for `levels.plain`.
    """

    cdef Buffer spans, arena, bounds
    cdef readonly Py_ssize_t rows
    cdef readonly int kinds  # Of all the cells, with the styles of the numbers.
    cdef readonly bint has_lists
    cdef readonly Py_ssize_t first_list
    cdef bint wide, by_text
    cdef list owners

    def __cinit__(self, bint wide=False, bint by_text=False):
        self.wide, self.by_text, self.owners = wide, by_text, []

    def __dealloc__(self):
        free(self.spans.data)
        free(self.arena.data)
        free(self.bounds.data)

    def add_objects(self, source):
        cdef tuple cells = tuple(source)
        cdef dict converted = {}
        cdef Py_ssize_t row
        self.owners.append(cells)
        reserve(&self.spans, sizeof(Span) * len(cells))
        for row in range(len(cells)):
            self.add_cell(cells[row], converted)
            if row % 4096 == 0:
                PyErr_CheckSignals()

    def pack(self):
        """Copy the keys into the arena, where they are quicker to read, as crosses do often."""
        cdef Span* spans = <Span*>self.spans.data
        cdef Py_ssize_t k, at
        with nogil:
            for k in range(self.bound(self.rows)):
                if spans[k].form == UTF8:
                    at = self.arena.size
                    copy_bytes(extend(&self.arena, spans[k].size), self.key(k), spans[k].size)
                    spans[k].at, spans[k].form = at, IN_ARENA
        return self

    def cuts(self, Py_ssize_t threads):
        """Bounds of ranges of rows with about equal work, for as many threads as it repays."""
        cdef Span* spans = <Span*>self.spans.data
        cdef Py_ssize_t k, row, done = 0, total = 0
        cdef list cuts = [0]
        for k in range(self.bound(self.rows) if threads > 1 else 0):
            total += spans[k].size + KEY_WORK
        threads = min(threads, total // THREAD_WORK)
        for row in range(self.rows if threads > 1 else 0):
            if done * threads >= total * len(cuts) and len(cuts) < threads:
                cuts.append(row)
            for k in range(self.bound(row), self.bound(row + 1)):
                done += spans[k].size + KEY_WORK
        return [*cuts, self.rows]

    def first_row(self, bytes key):
        """The first row that has this key, in a column without lists."""
        cdef Py_ssize_t row
        for row in range(self.rows):
            if self.key(row)[:(<Span*>self.spans.data)[row].size] == key:
                return row

    def first_of(self, int kinds):
        """The first row that has a key of one of these kinds, and that key."""
        cdef Py_ssize_t row, k
        cdef Span* spans = <Span*>self.spans.data
        for row in range(self.rows):
            for k in range(self.bound(row), self.bound(row + 1)):
                if spans[k].form & 7:
                    continue
                if kind_of(self.key(k), spans[k].size) & kinds:
                    return row, self.key(k)[:spans[k].size]
        return None

    cdef inline Py_ssize_t bound(self, Py_ssize_t row) noexcept nogil:
        """The number of this row's first key."""
        return (<int64_t*>self.bounds.data)[row] if self.has_lists else row

    cdef inline const uint8_t* key(self, Py_ssize_t k) noexcept nogil:
        cdef Span* span = <Span*>self.spans.data + k
        return self.arena.data + span.at if span.form == IN_ARENA else <uint8_t*>span.at

    cdef int clear(self) except -1:
        self.spans.size = self.arena.size = self.bounds.size = self.rows = self.has_lists = 0
        if self.owners:
            self.owners = []
        return 0

    cdef int begin_list(self) except -1 nogil:
        cdef Py_ssize_t row
        if not self.has_lists:
            for row in range(self.rows + 1):
                append_integer(&self.bounds, row)
            self.has_lists, self.first_list = True, self.rows
        return 0

    cdef inline int end_row(self) except -1 nogil:
        self.rows += 1
        if self.has_lists:
            append_integer(&self.bounds, self.spans.size // sizeof(Span))
        return 0

    cdef int add_cell(self, object cell, dict converted) except -1:
        """The caller keeps `cell` alive. `converted` spares slow cells that repeat."""
        if not self.add_plain(cell, converted) and not self.add_converted(cell, converted):
            self.begin_list()
            items = tuple(cell)
            self.owners.append(items)
            for item in items:
                if not self.add_plain(item, converted) and not self.add_converted(item, converted):
                    self.add_key(levels.key_of_other(item))
        return self.end_row()

    cdef int add_converted(self, object cell, dict converted) except -1:
        """Add a cell of a rarer type, unless it is a list."""
        if isinstance(cell, list):
            return False
        if converted is None or (value := converted.get(<size_t><void*>cell)) is None:
            value = levels.plain(cell, self.by_text)
            self.owners.append(value)
            if converted is not None:
                converted[<size_t><void*>cell] = value
        return self.add_key(value) if type(value) is bytes else self.add_plain(value, converted)

    cdef int add_plain(self, object cell, dict converted) except -1:
        """Add a str, a number of 64 bits or None; or return False."""
        cdef int overflow = 0
        cdef int64_t whole
        if type(cell) is str:
            self.add_string(cell)
        elif cell is None:
            self.add_missing()
        elif isinstance(cell, float):
            self.add_real(cell)
        elif type(cell) is int or type(cell) is bool:
            whole = PyLong_AsLongLongAndOverflow(cell, &overflow)
            if not overflow:
                self.add_signed(whole, BOOL_STYLE if type(cell) is bool else INT_STYLE)
            elif abs(cell) >> 64 == 0:
                self.add_integer(abs(cell), overflow < 0, INT_STYLE)
            else:
                return False
        else:
            return False
        return True

    cdef int add_string(self, str text) except -1:
        cdef Py_ssize_t k, size = len(text)
        cdef const void* data = PyUnicode_DATA(text)
        cdef int width = PyUnicode_KIND(text)
        if PyUnicode_IS_COMPACT_ASCII(text):
            return self.add_span(<size_t>data, size, UTF8, STRING_KIND)
        if self.wide:
            return self.add_span(<size_t>data, size, width, STRING_KIND)
        cdef uint8_t* begin = reserve(&self.arena, 4 * size)
        cdef uint8_t* end = begin
        for k in range(size):
            end = put_utf8(end, unit_at(data, width, k))
        return self.add_written(end - begin)

    cdef int add_key(self, bytes key) except -1:
        memcpy(reserve(&self.arena, len(key)), <const char*>key, len(key))
        self.add_written(len(key))
        return True

    cdef inline int add_span(self, size_t at, Py_ssize_t size, int form, int kind) except -1 nogil:
        if not 0 <= size <= INT32_MAX:
            with gil:
                raise ValueError(f"row {self.rows} has a cell past the limit of 2**31 characters")
        (<Span*>extend(&self.spans, sizeof(Span)))[0] = Span(at, size, form)
        self.kinds |= kind
        return 0

    cdef inline int add_written(self, Py_ssize_t size) except -1 nogil:
        """Add the key that has been written at the arena's end."""
        cdef Py_ssize_t at = self.arena.size
        self.arena.size += size
        return self.add_span(at, size, IN_ARENA, kind_of(self.arena.data + at, size))

    cdef int add_missing(self) except -1 nogil:
        reserve(&self.arena, 1)[0] = MISSING
        return self.add_written(1)

    cdef int add_real(self, double value) except -1 nogil:
        if value != value:
            return self.add_missing()
        cdef double scale = 1
        # A float32 stands for the shortest decimal that rounds to it, as it prints.
        while <float>value == value and value != rint(value) and scale < 1e22:
            scale *= 10
            if <float>(rint(value * scale) / scale) == value:
                value = rint(value * scale) / scale
                break
        return self.add_number(abs(value), 0, value < 0, FLOAT_STYLE)

    cdef inline int add_signed(self, int64_t value, int style) except -1 nogil:
        return self.add_integer(-<uint64_t>value if value < 0 else value, value < 0, style)

    cdef inline int add_integer(self, uint64_t size, bint negative, int style) except -1 nogil:
        cdef uint64_t rest = size & ((1 << max(0, 11 - leading_zeros(size | 1))) - 1)
        return self.add_number(size - rest, rest, negative, style)

    cdef int add_number(self, double size, uint64_t rest, bint negative, int style) except -1 nogil:
        """The key is the float's bits, made to sort, then the bits of an integer that it lacks;
        seven to a byte, without trailing zeros."""
        cdef uint8_t* key = reserve(&self.arena, 12)
        cdef uint64_t word
        cdef int k, length
        memcpy(&word, &size, 8)
        word = SIGN - word if negative else SIGN + word
        key[0], key[10], key[11] = NUMBER, (word & 1) << 6 | rest >> 7, rest & 0x7F
        for k in range(9):
            key[1 + k] = word >> (57 - 7 * k) & 0x7F
        length = 12 if rest else 2 + (63 - trailing_zeros(word)) // 7
        self.kinds |= style
        return self.add_written(length)


cdef object number_of(const uint8_t* key, Py_ssize_t size):
    cdef uint8_t[12] full
    cdef uint64_t word = 0, rest
    cdef double value
    memset(full, 0, 12)
    memcpy(full, key, min(size, 12))
    for k in range(1, 10):
        word = word << 7 | full[k]
    word, rest = word << 1 | full[10] >> 6, (full[10] & 0x3F) << 7 | full[11]
    cdef bint negative = word < SIGN
    word = SIGN - word if negative else word - SIGN
    memcpy(&value, &word, 8)
    cdef object number = value
    if value == rint(value) and 0 <= value < 2.0**64:
        number = <uint64_t>value + rest
    return -number if negative else number


cdef str decoded(const uint8_t* data, Py_ssize_t size):
    try:
        return PyUnicode_DecodeUTF8(<char*>data, size, "surrogatepass")
    except UnicodeDecodeError:  # Arrow does not check the strings that it is lent.
        return PyUnicode_DecodeUTF8(<char*>data, size, "replace")


def read_levels(vocabulary):
    """The value of each key in turn, and of each member of a cross's key: a str, a number, or for
    any other kind, the key itself."""
    cdef Keys keys = read_keys(vocabulary)
    cdef Py_ssize_t k, begin, end
    cdef list values = []
    for k in range(keys.count):
        begin = keys.bounds[k]
        for end in range(begin, keys.bounds[k + 1] + 1):
            if end < keys.bounds[k + 1] and keys.data[end] != SEPARATOR:
                continue
            if kind_of(keys.data + begin, end - begin) == STRING_KIND:
                value = decoded(keys.data + begin, end - begin)
            elif keys.data[begin] == NUMBER:
                value = number_of(keys.data + begin, end - begin)
            else:
                value = keys.data[begin:end]
            values.append(value)
            begin = end + 1
        if k % 4096 == 0:
            PyErr_CheckSignals()
    return values
