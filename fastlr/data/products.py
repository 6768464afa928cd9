"""A single product with the user's matrix, where laying it out for the kernels would not pay."""

from typing import Any

import numpy as np

from fastlr.data.inputs import as_matrix, is_sparse, require_coordinates
from fastlr.data.matrix import FloatArray


def direct_product(
    X: Any, operand: Any, transposed: bool, backend: str | None, n_jobs: int | None = None
) -> FloatArray | None:
    """X operand, or X' operand, for CSC, COO and float64 arrays.

    None for other input, and if anything is wrong: the general path words the errors.
    """
    layout = X.format if is_sparse(X) else "array" if _is_plain(X) else None
    if layout not in ("csc", "coo", "array") or X.ndim != 2 or X.dtype.kind not in "biuf":
        return None
    if not _is_plain(operand) or len(operand) != X.shape[0 if transposed else 1]:
        return None
    try:
        if layout == "csc":
            columns, lines = as_matrix(X.T, backend, n_jobs), np.ascontiguousarray(operand)
            product = columns.times(lines) if transposed else columns.transposed_times(lines)
        else:
            if layout == "coo":
                require_coordinates(X)
            with np.errstate(invalid="ignore", over="ignore"):
                product = (operand.T @ X).T if transposed else X @ operand
    except ValueError:
        return None
    if not (np.isfinite(product).all() and np.isfinite(operand).all()):
        return None
    shape = X.shape[1 if transposed else 0], *operand.shape[1:]
    return np.ascontiguousarray(product, dtype=np.float64).reshape(shape)


def _is_plain(array: Any) -> bool:
    if type(array) is not np.ndarray or array.dtype != np.float64:
        return False
    return array.ndim in (1, 2) and array.flags.forc and array.flags.aligned
