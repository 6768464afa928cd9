"""Learn from, and score, one row at a time on a descent's raw state."""

import numpy as np

from fastlr.kernels import sgd
from fastlr.sgd.descent import Diverged

cimport cython
cimport numpy as cnp
from libc.math cimport isfinite

from fastlr._compiled cimport MOST_SLOTS, CompiledKernel, Function
from fastlr._row cimport Row, data_of, empty, read_distinct_row, read_row, require_width
from fastlr.kernels.sgd_state cimport WATCHED
from fastlr.kernels.types cimport Slot

cnp.import_array()

cdef enum:
    # The kernels take a row in three slots and an array of numbers, then the rule and the state.
    OWN_SLOTS = 4


@cython.final
cdef class Stepper:
    """Keeps the kernels' arguments between calls. `scores` takes `lock`; the others need it held.

    `labels` maps each class to its target and weight; it is None if y is the target itself.
    """

    cdef object descent, state, example, acquire, release
    cdef dict labels
    cdef bint grow
    cdef Py_ssize_t outputs, room
    cdef double* clock
    cdef object kernels
    cdef Function functions[3]
    cdef Slot slots[MOST_SLOTS]

    def __cinit__(self, descent, backend, dict labels, bint grow, lock):
        self.acquire, self.release = lock.acquire, lock.release
        self.descent, self.labels, self.grow = descent, labels, grow
        self.kernels = backend(sgd.learn_row), backend(sgd.score_row), backend(sgd.predict_row)
        self.example = empty(3)
        self.outputs, self.clock = descent.outputs, data_of(descent.clock)

    cdef bind(self):
        state = self.descent.state
        if state is self.state:
            return
        if type(self.kernels[0]) is CompiledKernel:
            for place, value in enumerate((*self.descent.rule, *state), OWN_SLOTS):
                (<CompiledKernel>self.kernels[0]).fill(self.slots, place, value)
        self.state, self.room = state, len(state.watch)

    cdef bint call(self, int which, Row* row, object numbers) except -1:
        cdef Slot result
        cdef Py_ssize_t k
        self.bind()
        if self.functions[which] == NULL:
            kernel = self.kernels[which]
            if type(kernel) is not CompiledKernel:
                values = np.array([row.values[k] for k in range(row.count)], np.float64)
                columns = np.array([row.columns[k] for k in range(row.count)], np.int64)
                return kernel(values, columns, row.count, numbers, self.descent.rule, self.state)
            self.functions[which] = (<CompiledKernel>kernel).function(0)
        self.slots[0].array, self.slots[1].array = <void*>row.values, <void*>row.columns
        self.slots[2].whole, self.slots[3].array = row.count, data_of(numbers)
        self.functions[which](self.slots, &result)
        return result.whole != 0

    cpdef bint takes(self, y, offset) except -1:
        """Read the target, weight and offset. False if they are not plain enough for `learn`."""
        cdef double* numbers = data_of(self.example)
        numbers[1] = 1.0
        try:
            if self.labels is None:
                numbers[0] = y
            else:
                numbers[0], numbers[1] = self.labels[y]
            numbers[2] = 0.0 if offset is None else offset
        except (KeyError, TypeError):
            return False
        plain = isfinite(numbers[0] + numbers[2]) and numbers[1] > 0.0
        return plain and (offset is None or self.outputs == 1)

    def learn(self, x, y, offset):
        """Take one step. Returns False, having changed nothing, if it `takes` no such target."""
        cdef Row row
        if not self.takes(y, offset):
            return False
        _owner = read_distinct_row(x, &row)
        cdef Py_ssize_t width = self.descent.width
        if not self.grow:
            require_width(&row, width)
        elif row.span > width:
            self.descent.widen(row.span)
        if self.clock[WATCHED] + 4 * row.count > self.room:
            self.descent.reserve(row.count)
        if not self.call(0, &row, self.example):
            raise Diverged.at("on this row", self.descent.rule.rate)
        return True

    def scores(self, x, bint as_probabilities):
        """The row's score for each output, or its probability for each class under log loss."""
        cdef Row row
        _owner = read_row(x, &row)
        result = empty(max(self.outputs, 2 * as_probabilities))
        self.acquire()  # Python's `with` would take a sixth of the time.
        try:
            if not self.grow:
                require_width(&row, self.descent.width)
            finite = self.call(1 + as_probabilities, &row, result)
        finally:
            self.release()
        if not finite:
            raise ValueError("the score of x overflows: its values are too large for this model")
        return result
