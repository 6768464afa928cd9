# What a field makes of a range of rows, and how such blocks become one CSR matrix.

cdef enum:
    MAX_MEMBERS = 8
    # Blocks take turns on this many rows, whose part of the matrix stays in the cache meanwhile.
    TILE = 64

cdef enum Analyzer:
    NOT_TEXT, WORD, CHAR, CHAR_WB


cdef class Field:
    """What the loops must know of one encoded column or cross. fields.py has the rest."""

    cdef public tuple members  # The names of the columns that it reads.
    cdef public int32_t start  # Its first matrix column.
    cdef public int hash_bits
    cdef public Dictionary dictionary  # Made by `prepare` when it is first needed.
    cdef public list kinds  # For each member, those that its cells may be.
    cdef public bint by_text
    # The column to leave empty, and that of unseen levels; or -1. If `strict`, they are refused.
    cdef public int32_t reference, fallback
    cdef public bint strict
    cdef public object mean  # Of a number that may be missing; else None.
    cdef Analyzer analyzer
    cdef int shortest, longest, norm
    cdef bint lowercase, binary, sublinear
    cdef Dictionary stop_words
    cdef cnp.ndarray idf_array
    cdef const double* idf
    cdef size_t idf_count
    cdef double later_idf

    def __cinit__(self):
        self.reference = self.fallback = -1
        self.binary, self.later_idf = True, 1

    def read_as_text(self, tuple options, Dictionary stop_words):
        (
            self.analyzer, self.shortest, self.longest, self.lowercase, self.binary, self.sublinear,
            self.norm,
        ) = options
        self.stop_words = stop_words
        tabulate_traits()

    def set_idf(self, cnp.ndarray idf, double later):
        """For the columns from `start` on, and for any that are added later."""
        self.idf = <double*>address(idf, cnp.NPY_FLOAT64, 0)
        self.idf_array, self.idf_count, self.later_idf = idf, len(idf), later

    cdef void write(
        self, const uint64_t* entries, Py_ssize_t count, int32_t shift, int32_t* columns,
        double* values,
    ) noexcept nogil:
        """A row's entries as columns and, unless `values` is NULL, as tf-idf."""
        cdef Py_ssize_t k
        cdef double value, total = 0
        cdef size_t place
        for k in range(count):
            columns[k] = (entries[k] >> 32) + shift
        if values == NULL:
            return
        for k in range(count):
            value, place = 1 if self.binary else <uint32_t>entries[k], columns[k] - self.start
            if self.sublinear and value > 1:
                value = log(value) + 1
            value *= self.idf[place] if place < self.idf_count else self.later_idf
            values[k] = value
            total += value * value if self.norm == 2 else value
        if self.norm:
            total = sqrt(total) if self.norm == 2 else total
            for k in range(count):
                values[k] /= total


@cython.final
cdef class Block:
    """The rows from `first` to `last` of one field, in one of three forms.

    Numbers, for the column `shift`; codes, which are a column or -1 for each row; or entries, with
    the bounds of each row's. `shift` is added to codes and to the columns of entries.
    """

    cdef Field field
    cdef cnp.ndarray numbers
    cdef Buffer codes, entries, bounds
    cdef Py_ssize_t first, last
    cdef public int32_t shift

    def __cinit__(self, Field field, Py_ssize_t first, Py_ssize_t last):
        self.field, self.first, self.last = field, first, last

    def __dealloc__(self):
        free(self.codes.data)
        free(self.entries.data)
        free(self.bounds.data)

    @staticmethod
    def of_numbers(cnp.ndarray numbers, int32_t column):
        address(numbers, cnp.NPY_FLOAT64, 0)
        cdef Block block = Block(None, 0, len(numbers))
        block.numbers, block.shift = numbers, column
        return block

    def tally(self, cnp.ndarray rows, cnp.ndarray counts=None):
        """Add to each column's number of rows, and to its sum of counts."""
        cdef int64_t* present = <int64_t*>address(rows, cnp.NPY_INT64, 0)
        cdef Py_ssize_t k, column, width = len(rows)
        cdef int64_t* total = NULL
        if counts is not None:
            total = <int64_t*>address(counts, cnp.NPY_INT64, width)
        cdef const uint64_t* entries = <uint64_t*>self.entries.data
        with nogil:
            for k in range(self.codes.size // 4):
                column = (<uint32_t*>self.codes.data)[k]
                if column < width:
                    present[column] += 1
            for k in range(self.entries.size // 8):
                column = entries[k] >> 32
                if column < width:
                    present[column] += 1
                    if total != NULL:
                        total[column] += <uint32_t>entries[k]

    def renumber(self, cnp.ndarray columns):
        """Replace each column by its element of `columns`, or drop it for -1."""
        cdef const int32_t* new = <int32_t*>address(columns, cnp.NPY_INT32, 0)
        cdef size_t width = len(columns)
        cdef uint32_t* codes = <uint32_t*>self.codes.data
        cdef uint64_t* entries = <uint64_t*>self.entries.data
        cdef int64_t* bounds = <int64_t*>self.bounds.data
        cdef Py_ssize_t row, k, begin, end = 0, work = 0
        cdef int32_t column
        cdef Buffer spare = Buffer(NULL, 0, 0)
        try:
            with nogil:
                for k in range(self.codes.size // 4):
                    codes[k] = new[codes[k]] if codes[k] < width else -1
                k = 0
                for row in range(self.bounds.size // 8 - 1):
                    spend(&work, bounds[row + 1] - k)
                    while k < bounds[row + 1]:
                        column = new[entries[k] >> 32] if entries[k] >> 32 < width else -1
                        entries[end] = entry_of(column, <uint32_t>entries[k])
                        end += column >= 0
                        k += 1
                    begin = bounds[row]
                    end = begin + merge_entries(entries + begin, end - begin, &spare)
                    bounds[row + 1] = end
                self.entries.size = 8 * end
        finally:
            free(spare.data)

    cdef void spread(
        self, Py_ssize_t first, Py_ssize_t last, int64_t* cursors, int32_t* columns, double* values
    ) noexcept nogil:
        """Write these rows at their cursors and advance them; or with no `columns`, only advance.

        `cursors` starts at the row `first`.
        """
        cdef Py_ssize_t row, k, count
        cdef int64_t* cursor
        cdef const int32_t* codes = <int32_t*>self.codes.data
        cdef const int64_t* bounds = <int64_t*>self.bounds.data
        cdef const double* numbers = NULL
        if self.numbers is not None:
            numbers = <double*>cnp.PyArray_DATA(self.numbers)
        for row in range(max(first, self.first), min(last, self.last)):
            cursor, k = cursors + row - first, row - self.first
            if bounds != NULL:
                count = bounds[k + 1] - bounds[k]
                if columns != NULL and count:
                    self.field.write(
                        <uint64_t*>self.entries.data + bounds[k], count, self.shift,
                        columns + cursor[0], values + cursor[0] if values != NULL else NULL,
                    )
            else:
                count = codes[k] >= 0 if numbers == NULL else numbers[k] != 0
                if columns != NULL and count:
                    columns[cursor[0]] = self.shift + (codes[k] if numbers == NULL else 0)
                    if values != NULL:
                        values[cursor[0]] = 1 if numbers == NULL else numbers[k]
            cursor[0] += count


def spread(
    tuple blocks, Py_ssize_t first, Py_ssize_t last, cnp.ndarray starts, cnp.ndarray columns=None,
    cnp.ndarray values=None,
):
    """Write these rows of a CSR matrix; or with no `columns`, put their lengths in `starts[1:]`.

    Numbers must be private copies, so that both calls find the same zeros.
    """
    cdef int64_t* bounds = <int64_t*>address(starts, cnp.NPY_INT64, last + 1)
    cdef int32_t* indices = NULL
    cdef double* data = NULL
    if columns is not None:
        indices = <int32_t*>address(columns, cnp.NPY_INT32, bounds[last])
    if values is not None:
        data = <double*>address(values, cnp.NPY_FLOAT64, bounds[last])
    cdef int64_t[TILE] cursors
    cdef Py_ssize_t k, end, count = len(blocks), work = 0
    cdef PyObject** items = PySequence_Fast_ITEMS(blocks)
    with nogil:
        while first < last:
            end = min(first + TILE, last)
            if indices != NULL:
                memcpy(cursors, bounds + first, 8 * (end - first))
            else:
                memset(cursors, 0, sizeof(cursors))
            for k in range(count):
                (<Block>items[k]).spread(first, end, cursors, indices, data)
            if indices == NULL:
                memcpy(bounds + first + 1, cursors, 8 * (end - first))
            spend(&work, (TILE * count if indices == NULL else bounds[end] - bounds[first]) // 8)
            first = end
