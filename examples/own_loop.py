"""Your own training loop in Numba, on fastlr's row kernels: a perceptron, then logistic SGD."""

import numba
import numpy as np
import scipy.sparse

from fastlr.jit import row_add, row_dot, row_sgd_step


@numba.njit
def perceptron_epoch(values, columns, starts, signs, weights):
    for row in range(len(signs)):
        if signs[row] * row_dot(values, columns, starts[row], starts[row + 1], weights) <= 0:
            row_add(values, columns, starts[row], starts[row + 1], weights, signs[row])


@numba.njit
def logistic_epoch(values, columns, starts, labels, weights, rate):
    for row in range(len(labels)):
        row_sgd_step(values, columns, starts[row], starts[row + 1], weights, labels[row], rate)


if __name__ == "__main__":
    X = scipy.sparse.csr_array([[1.0, 2, 1], [1, 1, -1], [1, -2, 1]])
    y, w = np.array([1.0, 1, -1]), np.zeros(3)
    perceptron_epoch(X.data, X.indices, X.indptr, y, w)
    logistic_epoch(X.data, X.indices, X.indptr, y, w, 0.1)
    print(w)
