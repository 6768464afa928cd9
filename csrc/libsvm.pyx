# distutils: language = c++
# distutils: extra_compile_args = -std=c++17
"""Parse and format blocks of LIBSVM text, without the GIL."""

import numpy as np

from cpython.bytes cimport PyBytes_AS_STRING
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcmp
from libcpp.algorithm cimport sort
from libcpp.pair cimport pair
from libcpp.vector cimport vector

include "decimals.pxi"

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


def parse(bytes text not None, int base, int32_t width):
    """Read whole lines, followed by PADDING, whose indices less `base` must be below `width`.

    Returns the CSR arrays, the labels, the columns needed, each label's offset in the text, the
    number of line ends, and the offset of the first bad token or -1. For a repeated index, that
    is the end of its line.
    """
    if not text.endswith(PADDING) or width < 0:
        raise ValueError("the text must end with PADDING, and the width must not be negative")
    cdef const char* start = PyBytes_AS_STRING(text)
    cdef const char* end = start + len(text) - <Py_ssize_t>len(PADDING)
    cdef Py_ssize_t colons, breaks, rows = 0, lines = 0, bad = -1
    with nogil:
        count_marks(start, end - start, &colons, &breaks)
    arrays = (
        np.empty(colons + 1), np.empty(colons + 1, np.int32), np.zeros(breaks + 2, np.int64),
        np.empty(breaks + 1), np.empty(breaks + 1, np.int64),
    )
    cdef double[::1] values = arrays[0], labels = arrays[3]
    cdef int32_t[::1] columns = arrays[1]
    cdef int64_t[::1] starts = arrays[2], offsets = arrays[4]
    cdef Parser at = Parser(start, base, width, &values[0], &columns[0], 0, -1)
    with nogil:
        while at.p < end:
            at.p = skip_blanks(at.p + 3 * (memcmp(at.p, b"\xef\xbb\xbf", 3) == 0))
            if not ends_row(at.p[0]):
                offsets[rows] = at.p - start
                if not read_row(&at, &labels[rows]):
                    bad = at.p - start
                    break
                rows += 1
                starts[rows] = at.entries
            while at.p[0] != c"\n" and at.p[0] != c"\r":
                at.p += 1
            lines += at.p < end
            at.p += 1 + (at.p[0] == c"\r" and at.p[1] == c"\n")
    csr = arrays[0][: at.entries], arrays[1][: at.entries], arrays[2][: rows + 1]
    return *csr, arrays[3][:rows], at.highest + 1, arrays[4][:rows], lines, bad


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


cdef int read_row(Parser* at, double* label) except -1 nogil:
    """Read from a label to the end of its row. On failure, stay at the bad token."""
    cdef const char* p = read_number(at.p, label)
    if p == NULL:
        return False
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


def mark(uint8_t[::1] seen, const int32_t[::1] columns):
    """`seen[columns] = 1` for the columns in range, several times as fast as NumPy does it."""
    cdef size_t k, column, count = len(columns), width = len(seen)
    with nogil:
        for k in range(count):
            column = columns[k]
            if column < width:
                seen[column] = 1


def format_rows(
    const double[::1] values,
    const int32_t[::1] columns,
    const int64_t[::1] starts,
    const double[::1] labels,
    int base,
):
    """The lines of these CSR rows, as bytes in an array. Each row is written in column order."""
    cdef Py_ssize_t row, k, start, count, rows = len(labels), entries = len(values)
    if len(columns) != entries or len(starts) != rows + 1:
        raise ValueError("the arrays of a CSR matrix differ in length")
    text = np.empty(entries * (INDEX_BYTES + NUMBER_BYTES) + (rows + 1) * NUMBER_BYTES, np.uint8)
    cdef uint8_t[::1] view = text
    cdef char* p = <char*>&view[0]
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
    return text[: p - <char*>&view[0]]


def format_table(const double[:, ::1] table):
    """A line of numbers for each row."""
    cdef Py_ssize_t row, k, width = table.shape[1]
    cdef vector[char] text
    text.resize(1 + table.shape[0] * width * NUMBER_BYTES)
    cdef char* p = text.data()
    for row in range(table.shape[0]):
        for k in range(width):
            p = write_number(p, table[row, k])
            p[0] = c" " if k + 1 < width else c"\n"
            p += 1
    return text.data()[: p - text.data()].decode("ascii")


cdef inline char* write_number(char* p, double value) noexcept nogil:
    """The shortest text that reads back as `value`; whole numbers have no exponent."""
    if value != 0.0 and -1e15 < value < 1e15 and value == <int64_t>value:
        return print_integer(p, p + NUMBER_BYTES, <int64_t>value).ptr
    return print_double(p, p + NUMBER_BYTES, value).ptr
