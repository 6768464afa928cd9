"""Your own training loop in Cython, on fastlr's row kernels. Build it with `cythonize -i`."""

from fastlr.jit cimport row_add, row_dot, row_sgd_step


def perceptron_epoch(
    const double[::1] values, const int[::1] columns, const int[::1] starts,
    const double[::1] signs, double[::1] weights,
):
    cdef Py_ssize_t row, start, stop
    for row in range(len(signs)):
        start, stop = starts[row], starts[row + 1]
        if signs[row] * row_dot(&values[0], &columns[0], start, stop, &weights[0]) <= 0:
            row_add(&values[0], &columns[0], start, stop, &weights[0], signs[row])


def logistic_epoch(
    const double[::1] values, const int[::1] columns, const int[::1] starts,
    const double[::1] labels, double[::1] weights, double rate,
):
    cdef Py_ssize_t row, start, stop
    for row in range(len(labels)):
        start, stop = starts[row], starts[row + 1]
        row_sgd_step(&values[0], &columns[0], start, stop, &weights[0], labels[row], rate)
