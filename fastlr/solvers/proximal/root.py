"""A square root of a Hessian that stays accurate for nearly dependent columns."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from fastlr.data.matrix import FloatArray

# An equilibrated Hessian's eigenvalues have an error of about 1e-15, so smaller ones than this have
# too few digits.
RESOLVED = 1e-6


def square_root(hessian: FloatArray, times: Callable[[FloatArray], FloatArray]) -> FloatArray:
    """A square matrix A of full rank, for which A'A is the Hessian to the rounding of X itself.

    `times` multiplies by the Hessian through the rows, which squares nothing. In the basis of the
    eigenvectors, with the flattest ones' entries found so, the Hessian is nearly diagonal, and
    Cholesky's factorisation keeps the relative accuracy of every entry.
    """
    entries = hessian.diagonal()
    scales = np.sqrt(np.maximum(entries, 1e-200))
    values, vectors = np.linalg.eigh(hessian / scales / scales[:, None] + np.diag(entries < 1e-200))
    values, vectors = values[::-1], vectors[:, ::-1]
    rotated = np.diag(values)
    for k in np.flatnonzero(values < RESOLVED):
        rotated[:, k] = (times(vectors[:, k] / scales) / scales) @ vectors
    # Each entry is taken from the product with the flatter of its two vectors, the upper triangle.
    # Its error is the unit roundoff times the root of that one's curvature.
    curvatures, jitter = np.abs(rotated.diagonal()), 1e-15
    while True:
        np.fill_diagonal(rotated, curvatures + jitter * (np.sqrt(curvatures) + 1e-14))
        factor, failed = lapack.dpotrf(rotated)
        if not failed or jitter > 1e30:
            return np.asarray(factor @ vectors.T * scales)
        jitter *= 30.0
