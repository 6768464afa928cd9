# distutils: language = c++
# distutils: extra_compile_args = -std=c++17
"""Parse and format blocks of LIBSVM text, without the GIL."""

import numpy as np

cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcmp
from libcpp.algorithm cimport sort
from libcpp.pair cimport pair
from libcpp.vector cimport vector

include "decimals.pxi"

cnp.import_array()

cdef extern from "<charconv>" nogil:
    cdef cppclass Printed "std::to_chars_result":
        char* ptr
    Printed print_double "std::to_chars"(char* first, char* last, double value)
    Printed print_integer "std::to_chars"(char* first, char* last, int64_t value)

# Follows the text that `parse` is given: it ends the last line, and lets words be read whole.
PADDING = b"\n" + bytes(15)

cdef enum:
    # The longest number, and the separator after it.
    NUMBER_BYTES = 25
    INDEX_BYTES = 21


cdef struct Parser:
    const char* p
    int64_t base
    uint64_t width
    double* values
    int32_t* columns
    Py_ssize_t entries
    int64_t highest


cdef void* data_of(cnp.ndarray array, int element) except? NULL:
    if not (
        cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(array), element)
        and cnp.PyArray_ISCARRAY_RO(array)
    ):
        raise TypeError(f"expected a contiguous array of {cnp.PyArray_DescrFromType(element)}")
    return cnp.PyArray_DATA(array)


def parse(bytes text not None, int base, int32_t width, bint multilabel, bint weighted):
    """Read whole lines, followed by PADDING, whose indices less `base` must be below `width`.

    Returns the CSR arrays, the labels, the columns needed, the weights, each row's offset in the
    text, the number of line ends, and the offset of the first bad token or -1. For a repeated
    index, that is the end of its line. With `multilabel`, the labels are a pair: all the rows'
    labels, and where each row's start.
    """
    if not text.endswith(PADDING) or width < 0:
        raise ValueError("the text must end with PADDING, and the width must not be negative")
    cdef const char* start = PyBytes_AS_STRING(text)
    cdef const char* end = start + len(text) - <Py_ssize_t>len(PADDING)
    cdef Py_ssize_t colons, breaks, rows = 0, lines = 0, bad = -1, commas = 0
    with nogil:
        count_marks(start, end - start, &colons, &breaks)
    if multilabel:
        commas = text.count(b",")
    values, columns = np.empty(colons + 1), np.empty(colons + 1, np.int32)
    labels, weights = np.empty(breaks + 1 + commas), np.ones(breaks + 1 if weighted else 0)
    table = np.zeros((3, breaks + 2), np.int64)
    cdef int64_t* starts = <int64_t*>data_of(table, cnp.NPY_INT64)
    cdef int64_t* label_starts = starts + breaks + 2
    cdef int64_t* offsets = label_starts + breaks + 2
    cdef double* label = <double*>data_of(labels, cnp.NPY_FLOAT64)
    cdef double* weight = <double*>data_of(weights, cnp.NPY_FLOAT64)
    cdef const char* after
    cdef Parser at = Parser(start, base, width, NULL, NULL, 0, -1)
    at.values = <double*>data_of(values, cnp.NPY_FLOAT64)
    at.columns = <int32_t*>data_of(columns, cnp.NPY_INT32)
    with nogil:
        while at.p < end:
            at.p = skip_blanks(at.p + 3 * (memcmp(at.p, b"\xef\xbb\xbf", 3) == 0))
            if not ends_row(at.p[0]):
                offsets[rows] = at.p - start
                if multilabel:
                    label_starts[rows + 1] = label_starts[rows]
                    after = read_labels(at.p, label, &label_starts[rows + 1])
                elif weighted:
                    after = read_weighted(at.p, &label[rows], &weight[rows])
                else:
                    after = read_number(at.p, &label[rows])
                if after == NULL or not read_features(&at, after):
                    bad = at.p - start
                    break
                rows += 1
                starts[rows] = at.entries
            while at.p[0] != c"\n" and at.p[0] != c"\r":
                at.p += 1
            lines += at.p < end
            at.p += 1 + (at.p[0] == c"\r" and at.p[1] == c"\n")
    csr = values[: at.entries], columns[: at.entries], table[0, : rows + 1]
    labels = (labels[: label_starts[rows]], table[1, : rows + 1]) if multilabel else labels[:rows]
    weights = weights[:rows] if weighted else None
    return *csr, labels, at.highest + 1, weights, table[2, :rows], lines, bad


cdef void count_marks(
    const char* text, Py_ssize_t size, Py_ssize_t* colons, Py_ssize_t* breaks
) noexcept nogil:
    """Bounds on the entries and the rows. Counters of one byte let the loop be vectorised."""
    cdef Py_ssize_t k, first
    cdef uint8_t some_colons, some_breaks
    colons[0] = breaks[0] = 0
    for first in range(0, size, 240):
        some_colons = some_breaks = 0
        for k in range(first, min(first + 240, size)):
            some_colons += text[k] == c":"
            some_breaks += (text[k] == c"\n") | (text[k] == c"\r")
        colons[0] += some_colons
        breaks[0] += some_breaks


cdef inline bint ends_row(char c) noexcept nogil:
    return c == c"\n" or c == c"\r" or c == c"#"


cdef inline const char* skip_blanks(const char* p) noexcept nogil:
    while p[0] == c" " or p[0] == c"\t" or p[0] == c"\v" or p[0] == c"\f":
        p += 1
    return p


cdef inline const char* read_index(const char* p, uint64_t* index) noexcept nogil:
    """Read `digits:`, and return what follows; or NULL. A huge index stays huge."""
    cdef int count = eight_digits(p, index)
    if count and p[count] == c":":
        return p + count + 1
    p += p[0] == c"+"
    if not is_digit(p[0]):
        return NULL
    index[0] = 0
    while is_digit(p[0]):
        index[0] = min(10 * index[0] + (p[0] - c"0"), TENS[18])
        p += 1
    return p + 1 if p[0] == c":" else NULL


cdef const char* read_labels(const char* p, double* labels, int64_t* count) noexcept nogil:
    """Append labels such as `3,7` or `3, 7`, and return their end; or NULL. There may be none."""
    cdef uint64_t label
    cdef int digits
    if read_index(p, &label) != NULL or memcmp(p, b"qid:", 4) == 0:
        return p
    while True:
        digits = eight_digits(p, &label)
        if digits == 0:
            return NULL
        labels[count[0]] = label
        count[0] += 1
        p += digits
        if p[0] != c",":
            return p if ends_token(p[0]) else NULL
        p = skip_blanks(p + 1)


cdef const char* read_weighted(const char* p, double* label, double* weight) noexcept nogil:
    """Read `label:weight` or a bare label, and return its end; or NULL."""
    cdef const char* colon = p
    while not (ends_token(colon[0]) or colon[0] == c":"):
        colon += 1
    if read_span(p, colon, label) == NULL:
        return NULL
    if colon[0] != c":":
        return colon
    p = read_number(colon + 1, weight)
    return p if weight[0] >= 0.0 else NULL


cdef int read_features(Parser* at, const char* p) except -1 nogil:
    """Read from the end of a label to the end of its row. On failure, stay at the bad token."""
    p = skip_blanks(p)
    if memcmp(p, b"qid:", 4) == 0 and not ends_token(p[4]):
        while not ends_token(p[0]):
            p += 1
    # Locals, which the compiler can keep in registers.
    cdef double* values = at.values + at.entries
    cdef int32_t* columns = at.columns + at.entries
    cdef const char* after
    cdef Py_ssize_t count = 0
    cdef uint64_t column, base = at.base, width = at.width
    cdef int64_t last = -1
    cdef bint ascending = True
    while True:
        if not is_digit(p[0]):
            p = skip_blanks(p)
            if ends_row(p[0]):
                break
        after = read_index(p, &column)
        column -= base
        if after == NULL or column >= width:
            after = NULL
        elif memcmp(after, b"1 ", 2) == 0:
            values[count] = 1.0
            after += 2
        else:
            after = read_number(after, &values[count])
            if after != NULL and after[0] == c" ":
                after += 1
        if after == NULL:
            at.p = p
            return False
        p = after
        columns[count] = column
        count += 1
        ascending &= <int64_t>column > last
        last = column
    at.p = p
    if not (ascending or sort_row(values, columns, count)):
        return False
    at.entries += count
    at.highest = max(at.highest, columns[count - 1] if count else -1)
    return True


cdef int sort_row(double* values, int32_t* columns, Py_ssize_t count) except -1 nogil:
    """Sort a row by column, and tell whether its columns are distinct."""
    cdef vector[pair[int32_t, double]] entries
    cdef Py_ssize_t k
    cdef bint distinct = True
    entries.resize(count)
    for k in range(count):
        entries[k].first, entries[k].second = columns[k], values[k]
    sort(entries.begin(), entries.end())
    for k in range(count):
        columns[k], values[k] = entries[k].first, entries[k].second
        distinct &= k == 0 or columns[k] != columns[k - 1]
    return distinct


def mark(seen, columns):
    """`seen[columns] = 1` for the columns in range, several times as fast as NumPy does it."""
    cdef uint8_t* flags = <uint8_t*>data_of(seen, cnp.NPY_UINT8)
    cdef const int32_t* indices = <int32_t*>data_of(columns, cnp.NPY_INT32)
    cdef size_t k, column, count = columns.size, width = seen.size
    with nogil:
        for k in range(count):
            column = indices[k]
            if column < width:
                flags[column] = 1


def format_rows(arrays, int base):
    """The lines of (values, columns, starts, labels), as an array of bytes, in column order."""
    cdef const double* values = <double*>data_of(arrays[0], cnp.NPY_FLOAT64)
    cdef const int32_t* columns = <int32_t*>data_of(arrays[1], cnp.NPY_INT32)
    cdef const int64_t* starts = <int64_t*>data_of(arrays[2], cnp.NPY_INT64)
    cdef const double* labels = <double*>data_of(arrays[3], cnp.NPY_FLOAT64)
    cdef Py_ssize_t row, k, start, count, rows = arrays[3].size, entries = arrays[0].size
    if arrays[1].size != entries or arrays[2].size != rows + 1:
        raise ValueError("the arrays of a CSR matrix differ in length")
    text = np.empty(entries * (INDEX_BYTES + NUMBER_BYTES) + (rows + 1) * NUMBER_BYTES, np.uint8)
    cdef char* first = <char*>data_of(text, cnp.NPY_UINT8)
    cdef char* p = first
    cdef vector[double] row_values
    cdef vector[int32_t] row_columns
    cdef bint ascending
    cdef int64_t stop = 0
    with nogil:
        for row in range(rows):
            start, stop = stop, starts[row + 1]
            if not start <= stop <= entries:
                raise ValueError("the row pointers of a CSR matrix are out of range")
            count, ascending = stop - start, True
            row_values.resize(count)
            row_columns.resize(count)
            for k in range(count):
                row_values[k], row_columns[k] = values[start + k], columns[start + k]
                ascending &= k == 0 or row_columns[k] > row_columns[k - 1]
            if not ascending:
                sort_row(row_values.data(), row_columns.data(), count)
            p = write_number(p, labels[row])
            for k in range(count):
                p[0] = c" "
                p = print_integer(p + 1, p + INDEX_BYTES, <int64_t>row_columns[k] + base).ptr
                p[0] = c":"
                p = write_number(p + 1, row_values[k])
            p[0] = c"\n"
            p += 1
    return text[: p - first]


def format_table(table):
    """A line of numbers for each row."""
    cdef const double* cells = <double*>data_of(table, cnp.NPY_FLOAT64)
    cdef Py_ssize_t row, k, rows = table.shape[0], width = table.shape[1]
    cdef vector[char] text
    text.resize(1 + rows * width * NUMBER_BYTES)
    cdef char* p = text.data()
    for row in range(rows):
        for k in range(width):
            p = write_number(p, cells[row * width + k])
            p[0] = c" " if k + 1 < width else c"\n"
            p += 1
    return text.data()[: p - text.data()].decode("ascii")


cdef inline char* write_number(char* p, double value) noexcept nogil:
    """The shortest text that reads back as `value`; whole numbers have no exponent."""
    if value != 0.0 and -1e15 < value < 1e15 and value == <int64_t>value:
        return print_integer(p, p + NUMBER_BYTES, <int64_t>value).ptr
    return print_double(p, p + NUMBER_BYTES, value).ptr
