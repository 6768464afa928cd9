# Dict rows, one at a time, at a cost that follows the row.


@cython.final
cdef class RowScan(Scan):
    """Encodes rows by the first `width` columns of a layout, or grows it to hold them."""

    cdef Layout layout, growing
    cdef Cells cells
    cdef Buffer columns, values

    def __init__(self, Layout layout not None, int64_t width, bint grow):
        self.layout, self.cells, self.width = layout, Cells.__new__(Cells), width
        if grow:
            self.growing, self.next_column, self.width = layout, &layout.width, INT32_MAX

    def __dealloc__(self):
        free(self.columns.data)
        free(self.values.data)

    def one(self, row):
        """The row as {matrix column: value}. It is a lone text or level if there are no names."""
        self.add_row(row, 0)
        cdef const int32_t* columns = <int32_t*>self.columns.data
        cdef const double* values = <double*>self.values.data
        cdef Py_ssize_t k
        cdef dict entries = {}
        for k in range(self.columns.size // 4):
            entries[columns[k]] = values[k]
        return entries

    def many(self, list rows):
        """The values, columns and row starts of a CSR matrix."""
        cdef cnp.ndarray starts = np.zeros(len(rows) + 1, np.int64)
        cdef Py_ssize_t k
        for k, row in enumerate(tuple(rows)):
            self.add_row(row, k)
            (<int64_t*>cnp.PyArray_DATA(starts))[k + 1] = self.columns.size // 4
            PyErr_CheckSignals()
        return as_array(&self.values, np.float64), as_array(&self.columns, np.int32), starts

    cdef int add_row(self, object source, Py_ssize_t number) except -1:
        cdef dict parts = self.layout.parts
        self.row = number
        if None in parts:
            return self.add_part(None, parts[None], source)
        cdef dict row = source if type(source) is dict else levels.named_cells(source, number)
        for name in row if self.layout.is_open else ():
            if type(name) is not str:
                row = levels.named_cells(row, number)
                break
        if self.layout.is_open:
            for name, cell in row.items():
                part = parts.get(name, self)
                if part is self and self.growing is not None:
                    part = self.layout.add_part(name, cell, number)
                if part is not self and part is not None:
                    self.add_part(name, part, cell)
        else:
            for name, part in parts.items():
                if part is not None and type(name) is not tuple:
                    if (cell := row.get(name, self)) is self:
                        row = self.layout.complete(row, number)
                        cell = row[name]
                    self.add_part(name, part, cell)
        cdef Field cross
        cdef list cells
        for cross in self.layout.crosses:
            cells = []
            for name in cross.members:
                if name not in row and not self.layout.is_open:
                    row = self.layout.complete(row, number)
                if name in row:
                    cells.append(row[name])
            if len(cells) == len(cross.members):
                self.add_field(cross, tuple(cells))
        return 0

    cdef int add_part(self, object name, object part, object cell) except -1:
        if type(part) is not int and (<Field?>part).mean is None:
            return self.add_field(part, (cell,))
        cdef double value = cell if type(cell) is float else levels.as_number(cell, name, self.row)
        if type(part) is int:
            if not isfinite(value):
                raise levels.not_a_number(value, name, self.row)
            return self.add_entry(part, value)
        if value != value:
            self.add_entry((<Field>part).start, (<Field>part).mean)
            return self.add_entry((<Field>part).start + 1, 1)
        return self.add_part(name, (<Field>part).start, value)

    cdef int add_entry(self, int64_t column, double value) except -1:
        if value != 0 and column < self.width:
            (<int32_t*>extend(&self.columns, 4))[0] = column
            (<double*>extend(&self.values, 8))[0] = value
        return 0

    cdef int add_field(self, Field field, tuple members) except -1:
        cdef Cells cells = self.cells
        cdef PyObject* sources[MAX_MEMBERS]
        cdef Py_ssize_t[MAX_MEMBERS] rows
        cdef Py_ssize_t k, count = min(len(members), <Py_ssize_t>MAX_MEMBERS)
        cdef bint is_text = field.analyzer != NOT_TEXT
        cells.clear()
        cells.wide, cells.by_text = is_text, field.by_text
        for k in range(count):
            cells.kinds, sources[k], rows[k] = 0, <PyObject*>cells, k
            cells.add_cell(members[k], None)
            if (
                cells.kinds != STRING_KIND or cells.has_lists
                if is_text
                else cells.kinds & VALUE_KINDS & ~<int>field.kinds[k]
            ):
                field.admit_cell(k, members[k], self.row, self.growing is not None)
        self.use(field)
        self.entries.size = 0
        self.begin_row(self.row)
        if is_text:
            tokenise(self, cells, 0)
        else:
            self.combine(sources, rows, count)
        self.end_row()
        count = self.entries.size // 8
        field.write(
            <uint64_t*>self.entries.data, count, 0, <int32_t*>extend(&self.columns, 4 * count),
            <double*>extend(&self.values, 8 * count),
        )
        return 0
