"""Score one row, at a cost that follows the row and not the model.

`x` is a dict, a SparseVector, a SciPy sparse row, or a dense row. `weights` and `offsets` are as a
Model holds them.
"""

cimport numpy as cnp
from libc.math cimport isinf, isnan

from fastlr._row cimport Row, data_of, empty, is_plain, read_row, require_width
from fastlr.kernels.links cimport row_probabilities
from fastlr.kernels.rows cimport block_dot, row_dot

cnp.import_array()


def scores(x, weights, offsets):
    """The row's linear score for each output."""
    return scored(x, weights, offsets, 0)


def best_class(x, weights, offsets):
    """The place of the likeliest class. One output stands for two classes."""
    result = scored(x, weights, offsets, 0)
    cdef double* score = data_of(result)
    cdef Py_ssize_t c, best = 0, outputs = cnp.PyArray_DIM(result, 0)
    for c in range(1, outputs):
        if score[c] > score[best]:
            best = c
    return <Py_ssize_t>(score[0] > 0.0) if outputs == 1 else best


def probabilities(x, weights, offsets):
    """The probability of each class. One output stands for two classes."""
    result = scored(x, weights, offsets, 2)
    cdef double* score = data_of(result)
    row_probabilities(score, outputs_of(weights), score)
    return result


cdef inline Py_ssize_t outputs_of(cnp.ndarray weights) noexcept:
    return cnp.PyArray_DIM(weights, 1) if cnp.PyArray_NDIM(weights) == 2 else 1


cdef cnp.ndarray scored(object x, object weights, object offsets, Py_ssize_t least):
    """The scores, at the start of a new array of at least `least` elements."""
    cdef Row row
    _owner = read_row(x, &row)
    if not (
        is_plain(weights, cnp.NPY_FLOAT64)
        and is_plain(offsets, cnp.NPY_FLOAT64)
        and 1 <= cnp.PyArray_NDIM(weights) <= 2
    ):
        raise TypeError("the weights and offsets must be C-order float64 vectors or matrices")
    cdef Py_ssize_t c, outputs = outputs_of(weights), given = cnp.PyArray_SIZE(offsets)
    if outputs == 0 or given not in (1, outputs):
        raise ValueError(f"the model has {outputs} outputs, but {given} intercepts")
    require_width(&row, cnp.PyArray_DIM(weights, 0))
    result = empty(max(outputs, least))
    cdef double* score = data_of(result)
    cdef const double* table = data_of(weights)
    for c in range(outputs):
        score[c] = data_of(offsets)[c if given > 1 else 0]
    if outputs == 1:
        score[0] += row_dot(row.values, row.columns, 0, row.count, table)
    else:
        block_dot(row.values, row.columns, 0, row.count, table, outputs, score)
    for c in range(outputs):
        if isnan(score[c]) or (outputs > 1 and isinf(score[c])):
            raise ValueError(
                "the score of row 0 overflows: its values are too large for this model, or coef_ "
                "is not finite"
            )
    return result
