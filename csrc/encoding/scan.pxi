# One thread's pass over the cells of a field: keys are gathered in batches and given columns.

cdef enum:
    # A row's entries are merged on the way when they pass this, and then each time they double.
    LONG_ROW = 1 << 18
    MAX_COMBINATIONS = 1 << 20


cdef class Layout:
    """The parts of an encoding, which are only ever added to. layout.py has the rest."""

    cdef public dict parts  # By name or cross: a Field, a number's column, or None if dropped.
    cdef public list crosses
    cdef public int64_t width
    cdef public bint is_open  # Whether it grows, and so lets a row leave keys out.


cdef class Scan:
    """Finds columns below `width` in a field's dictionary.

    With a dictionary of its `own`, it learns instead: it numbers keys there as they come.
    """

    cdef Field field
    cdef Dictionary dictionary
    cdef int64_t width, own_width
    cdef int64_t* next_column  # NULL, unless keys are added.
    cdef Batch batch
    cdef Buffer text, spare, entries
    cdef Buffer positions  # While learning, where each key's latest entry is.
    cdef Py_ssize_t row, row_start, row_limit, work

    def __init__(self, Field field not None, int64_t width=0, Dictionary own=None):
        self.width = width
        if own is None:
            self.use(field)
        else:
            self.field, self.dictionary, self.next_column = field, own, &self.own_width

    def __dealloc__(self):
        free(self.text.data)
        free(self.spare.data)
        free(self.positions.data)
        free(self.entries.data)

    cdef int use(self, Field field) except -1:
        if field.dictionary is None and not field.hash_bits:
            field.prepare()
        self.field, self.dictionary = field, field.dictionary
        return 0

    def block(self, tuple members, Py_ssize_t first, Py_ssize_t last):
        """Encode these rows of the members' Cells."""
        cdef PyObject** cells = PySequence_Fast_ITEMS(members)
        cdef Py_ssize_t row, count = len(members)
        cdef Py_ssize_t[MAX_MEMBERS] rows
        cdef Cells member
        cdef bint several = self.field.analyzer != NOT_TEXT
        for member in members:
            several |= member.has_lists
            if not (0 <= first <= last <= member.rows and count <= MAX_MEMBERS):
                raise ValueError("X's columns differ in length")
        cdef Block block = Block(self.field, first, last)
        with nogil:
            if not several:
                extend(&block.codes, 4 * (last - first))
                self.code_rows(cells, count, first, last, <int32_t*>block.codes.data)
            else:
                append_integer(&block.bounds, 0)
                for row in range(first, last):
                    self.begin_row(row)
                    if self.field.analyzer != NOT_TEXT:
                        tokenise(self, <Cells>cells[0], row)
                    else:
                        for k in range(count):
                            rows[k] = row
                        self.combine(cells, rows, count)
                    self.end_row()
                    append_integer(&block.bounds, self.entries.size // 8)
                block.entries, self.entries = self.entries, block.entries
        return block

    @cython.final
    cdef int code_rows(
        self, PyObject** cells, int count, Py_ssize_t first, Py_ssize_t last, int32_t* codes
    ) except -1 nogil:
        cdef Batch* batch = &self.batch
        cdef Py_ssize_t k, member, end
        self.row = first
        while self.row < last:
            batch.count, end = min(last - self.row, <Py_ssize_t>BATCH), 0
            for k in range(batch.count):
                batch.offset[k] = end + 1
                for member in range(count):
                    end = join(&self.text, end, <Cells>cells[member], self.row + k)
                batch.size[k] = end - batch.offset[k]
            self.resolve(True)
            memcpy(codes + self.row - first, batch.column, 4 * batch.count)
            self.row += batch.count
        return 0

    @cython.final
    cdef int combine(self, PyObject** cells, const Py_ssize_t* rows, int count) except -1 nogil:
        """Add an entry for each combination of one key from each member's row."""
        cdef Py_ssize_t[MAX_MEMBERS] firsts, sizes
        cdef Py_ssize_t combination, rest, k, chosen, begin, end = 0, total = 1
        for k in range(count):
            firsts[k] = (<Cells>cells[k]).bound(rows[k])
            sizes[k] = (<Cells>cells[k]).bound(rows[k] + 1) - firsts[k]
            total = min(total * sizes[k], MAX_COMBINATIONS + 1) if count > 1 else sizes[k]
        if total > MAX_COMBINATIONS and count > 1:
            with gil:
                self.field.refuse_combinations(MAX_COMBINATIONS, self.row)
        for combination in range(total):
            begin = end = end if self.batch.count else 0
            rest = combination
            for k in range(count):
                chosen = firsts[k] + (rest % sizes[k] if rest else 0)
                rest = rest // sizes[k] if rest else 0
                end = join(&self.text, end, <Cells>cells[k], chosen)
            self.emit(begin + 1, end - begin - 1)
        return 0

    @cython.final
    cdef int resolve(self, bint row_each) except -1 nogil:
        """Give the batch's keys their columns, or -1. They are of `row`, or of a row each."""
        cdef Batch* batch = &self.batch
        cdef Py_ssize_t k
        cdef int32_t reference = self.field.reference, fallback = self.field.fallback
        spend(&self.work, batch.count)
        if self.field.hash_bits:
            hash_batch(self.text.data, batch, self.field.hash_bits, self.field.start)
            return 0
        self.dictionary.resolve(self.text.data, batch, self.next_column != NULL, self.next_column)
        if self.next_column == &self.own_width:
            return 0
        for k in range(batch.count):
            if <uint32_t>batch.column[k] >= self.width:
                batch.column[k] = fallback
                if self.field.strict:
                    self.refuse_unseen(k, self.row + k * row_each)
            if batch.column[k] == reference:
                batch.column[k] = -1
        return 0

    @cython.final
    cdef int refuse_unseen(self, Py_ssize_t k, Py_ssize_t row) except -1 with gil:
        self.field.refuse_unseen((self.text.data + self.batch.offset[k])[:self.batch.size[k]], row)

    @cython.final
    cdef inline void begin_row(self, Py_ssize_t row) noexcept nogil:
        self.row, self.row_start, self.row_limit = row, self.entries.size // 8, LONG_ROW

    @cython.final
    cdef inline int emit(self, Py_ssize_t offset, Py_ssize_t size) except -1 nogil:
        """Count these bytes of `text` as a key of the row."""
        self.batch.offset[self.batch.count], self.batch.size[self.batch.count] = offset, size
        self.batch.count += 1
        return self.flush(False) if self.batch.count == BATCH else 0

    @cython.final
    cdef inline int end_row(self) except -1 nogil:
        return self.flush(True)

    @cython.final
    cdef int flush(self, bint merging) except -1 nogil:
        self.resolve(False)
        reserve(&self.entries, 8 * self.batch.count)
        cdef uint64_t* entries = <uint64_t*>self.entries.data + self.row_start
        cdef Py_ssize_t k, count = self.entries.size // 8 - self.row_start
        if self.own_width:
            count = self.count_unsorted(entries, count)
        else:
            for k in range(self.batch.count):
                entries[count] = entry_of(self.batch.column[k], 1)
                count += self.batch.column[k] >= 0
            if merging or count > self.row_limit:
                count = merge_entries(entries, count, &self.spare)
                self.row_limit = max(2 * count, <Py_ssize_t>LONG_ROW)
        self.entries.size, self.batch.count = 8 * (self.row_start + count), 0
        return 0

    @cython.final
    cdef Py_ssize_t count_unsorted(self, uint64_t* entries, Py_ssize_t count) except -1 nogil:
        """Add the batch to a row, with no branch on whether a key is new to it.

        A row that is being learnt is sorted only later, when its columns are known.
        """
        cdef Py_ssize_t k, position, added = 8 * self.own_width - self.positions.size
        memset(extend(&self.positions, added), -1, added)
        memset(entries + count, 0, 8 * self.batch.count)
        cdef int64_t* positions = <int64_t*>self.positions.data
        cdef const int32_t* columns = self.batch.column
        cdef Py_ssize_t[BATCH] chosen
        cdef Py_ssize_t is_new, first = self.row_start, size = self.batch.count
        for k in range(size):
            prefetch(positions + columns[k])
        # In two loops, no store's address waits for a load that follows another store.
        for k in range(size):
            position = positions[columns[k]] - first
            is_new = position < 0
            chosen[k] = position = position + ((count - position) & -is_new)
            positions[columns[k]] = first + position
            count += is_new
        for k in range(size):
            entries[chosen[k]] = entry_of(columns[k], <uint32_t>entries[chosen[k]] + 1)
        return count


cdef inline Py_ssize_t join(
    Buffer* text, Py_ssize_t end, Cells cells, Py_ssize_t k
) except -1 nogil:
    """Write a separator and a key at `end`, and return the new end."""
    cdef Span span = (<Span*>cells.spans.data)[k]
    if end + span.size + 1 + PADDING > text.capacity:
        text.size = end
        reserve(text, span.size + 1)
    cdef uint8_t* target = text.data + end
    target[0] = SEPARATOR
    if span.form == IN_ARENA:
        copy_key(target + 1, cells.arena.data + span.at, span.size)
    else:
        copy_bytes(target + 1, <uint8_t*>span.at, span.size)
    return end + span.size + 1


cdef inline void copy_bytes(uint8_t* target, const uint8_t* source, Py_ssize_t size) noexcept nogil:
    """`memcpy`, without the call for the short strings that most levels are."""
    if size > 16:
        memcpy(target, source, size)
    elif size >= 8:
        memcpy(target, source, 8)
        memcpy(target + size - 8, source + size - 8, 8)
    elif size >= 4:
        memcpy(target, source, 4)
        memcpy(target + size - 4, source + size - 4, 4)
    elif size:
        target[0], target[size // 2] = source[0], source[size // 2]
        target[size - 1] = source[size - 1]
