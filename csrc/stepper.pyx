"""Learn from, and score, one row at a time on a descent's raw state."""

from fastlr.solvers.sgd import Diverged

cimport cython
from libc.stdint cimport int64_t

from fastlr._row cimport Row, data_of, empty, read_distinct_row, read_row, require_width
from fastlr.kernels.links cimport row_probabilities
from fastlr.kernels.sgd cimport update
from fastlr.kernels.sgd_state cimport STEPS, TOTAL_WEIGHT, Rule, State, score_row
from fastlr.kernels.sgd_visit cimport Visit

include "arrays.pxi"


cdef double* pointer(object array) except? NULL:
    return <double*>address(array, NPY_FLOAT64, True)


@cython.final
@cython.auto_pickle(False)
cdef class Stepper:
    """Holds pointers into a descent, so it must be made again when anything else changes that.

    `labels` maps each class to its target and weight; it is None for a regression.
    """

    cdef object descent, arrays
    cdef dict labels
    cdef bint grow
    cdef Rule rule
    cdef State state

    def __cinit__(self, descent, dict labels, bint grow):
        self.descent, self.labels, self.grow = descent, labels, grow
        self.rule = descent.rule._asdict()
        self.bind()

    cdef bind(self):
        arrays = self.descent.state()
        self.state = State(
            arrays.features,
            arrays.outputs,
            pointer(arrays.table),
            pointer(arrays.ledger),
            pointer(arrays.bias),
            pointer(arrays.bias_sums),
            pointer(arrays.clock),
            pointer(arrays.scores),
        )
        self.arrays = arrays

    def learn(self, x, y):
        """Take one step. Returns False, having changed nothing, if `y` needs a closer look."""
        cdef Row row
        cdef double target, weight = 1.0
        try:
            if self.labels is None:
                target = y
            else:
                target, weight = self.labels[y]
        except (KeyError, TypeError):
            return False
        if target - target != 0.0 or weight == 0.0:
            return False
        _owner = read_distinct_row(x, &row)
        if not self.grow:
            require_width(&row, self.state.features)
        elif row.span > self.state.features:
            self.descent.widen(row.span)
            self.bind()
        cdef double* clock = self.state.clock
        cdef double mean = (clock[TOTAL_WEIGHT] + weight) / (clock[STEPS] + 1.0)
        cdef Visit visit = Visit(0, row.count, 0, 0, 0, 0, target, weight / mean)
        if not update(row.values, row.columns, visit, mean, self.rule, self.state)[0]:
            raise Diverged.at("on this row", self.rule.rate)
        return True

    def scores(self, x, bint as_probabilities):
        """The row's score for each output, or its probability for each class."""
        cdef Row row
        _owner = read_row(x, &row)
        if not self.grow:
            require_width(&row, self.state.features)
        result = empty(max(self.state.outputs, 2 * as_probabilities))
        cdef double* score = data_of(result)
        score_row(row.values, row.columns, row.count, self.rule, self.state, score)
        if as_probabilities:
            row_probabilities(score, self.state.outputs, score)
        return result
