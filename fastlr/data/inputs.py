"""Turn whatever the user passes as X into a Matrix, without copying where kernels can read it."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr.backends import load_backend
from fastlr.backends.threads import thread_count
from fastlr.data.dense import DenseMatrix
from fastlr.data.matrix import Matrix
from fastlr.data.sparse import ONES, SparseMatrix


def is_sparse(X: Any) -> bool:
    """Whether X is one of SciPy's sparse types, asked without importing SciPy."""
    module = sys.modules.get("scipy.sparse")
    return module is not None and bool(module.issparse(X))


def is_lazy(array: Any) -> bool:
    module = sys.modules.get("dask.array")
    return module is not None and isinstance(array, module.Array)


def as_matrix(X: Any, backend: str | None = None, n_jobs: int | None = None) -> Matrix:
    """Check X's type, shape and row pointers. `Matrix.checked` checks its entries."""
    runner, threads = load_backend(backend), thread_count(n_jobs)
    if not is_sparse(X):
        if is_lazy(X):
            raise TypeError(
                "X is a Dask array, but this needs its rows in memory: pass X.compute(). "
                "LogisticRegression, LinearRegression and Ridge can fit it as it is"
            )
        array = as_numbers(X, "X")
        return DenseMatrix(shape_of(array), runner, threads, array)
    shape = shape_of(X)
    if X.format != "csr":
        X = _to_csr(X)
    starts = _row_pointers(X, shape[0])
    values, columns = as_numbers(X.data, "X")[: starts[-1]], X.indices[: starts[-1]]
    if values.dtype == bool and values.all():
        values = ONES
    elif values.dtype not in (np.float64, np.float32):
        values = values.astype(np.float32 if np.can_cast(values.dtype, "f4") else np.float64)
    if columns.dtype not in (np.int32, np.int64):
        columns = columns.astype(np.int64)
    return SparseMatrix(shape, runner, threads, contiguous(values), contiguous(columns), starts)


def contiguous(array: NDArray[Any]) -> NDArray[Any]:
    """The array in aligned C order, copied only if it must be."""
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy(order="C")


def as_numbers(source: Any, name: str) -> NDArray[Any]:
    """An array of real numbers, in the type that it has."""
    require_unmasked(source, name)
    array = np.asarray(source)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers")
    if array.dtype.kind in "OUS":
        try:
            return array.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{name} must hold numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold numbers, not {array.dtype}")
    return array


def require_unmasked(source: Any, name: str) -> None:
    if "numpy.ma" in sys.modules and np.ma.is_masked(source):
        raise ValueError(f"{name} has masked values; remove or impute them")


def require_data(X: Matrix) -> None:
    """Refuse a matrix with nothing to fit."""
    require_shape(X.shape)


def require_shape(shape: tuple[int, int]) -> None:
    for count, name in zip(shape, ("sample", "feature"), strict=True):
        if count == 0:
            raise ValueError(f"X has 0 {name}(s) (shape={shape}) while a minimum of 1 is required.")


def shape_of(X: Any) -> tuple[int, int]:
    if X.ndim != 2:
        raise ValueError(
            f"Expected 2D array for X, got {X.ndim}D array instead. Reshape your data with "
            "X.reshape(-1, 1) if it is one feature, or X.reshape(1, -1) if it is one sample."
        )
    return int(X.shape[0]), int(X.shape[1])


def _row_pointers(X: Any, rows: int) -> NDArray[np.int64]:
    """A checked, private copy of a compressed matrix's `indptr`."""
    problem = None
    starts = np.array(X.indptr, dtype=np.int64)
    if X.indices.dtype.kind not in "iu" or X.indices.ndim != 1 or X.data.ndim < 1:
        problem = "indices and data must be one-dimensional, and indices must be integers"
    elif starts.shape != (rows + 1,):
        problem = f"indptr has shape {starts.shape}, not ({rows + 1},)"
    elif starts[0] != 0:
        problem = f"indptr starts at {starts[0]}, not 0"
    elif (falls := starts[1:] < starts[:-1]).any():
        problem = f"indptr decreases after position {np.argmax(falls)}"
    elif starts[-1] > min(len(X.indices), len(X.data)):
        problem = (
            f"indptr ends at {starts[-1]}, but there are {len(X.indices)} indices and "
            f"{len(X.data)} values"
        )
    elif X.format != "bsr" and X.data.ndim != 1:
        problem = "data must be one-dimensional"
    if problem:
        raise ValueError(f"X is a malformed {X.format.upper()} matrix: {problem}")
    return starts


def _to_csr(X: Any) -> Any:
    """SciPy's conversions trust the indices, so they are checked first."""
    if X.format == "coo":
        require_coordinates(X)
    elif X.format == "csc":
        _require_range(X.indices[: _row_pointers(X, X.shape[1])[-1]], X.shape[0], "row")
    elif X.format == "bsr":
        _row_pointers(X, X.shape[0] // X.blocksize[0])
    # Converting from COO sums repeats, which must not wrap around in a narrow type.
    return (X.astype(np.float64) if X.format == "coo" and X.dtype.kind != "f" else X).tocsr()


def require_coordinates(X: Any) -> None:
    if not len(X.row) == len(X.col) == len(X.data):
        raise ValueError("X is a malformed COO matrix: row, col and data differ in length")
    _require_range(X.row, X.shape[0], "row")
    _require_range(X.col, X.shape[1], "column")


def _require_range(indices: NDArray[Any], size: int, axis: str) -> None:
    for extreme in (indices.min(), indices.max()) if len(indices) else ():
        if not 0 <= extreme < size:
            raise ValueError(
                f"X has the {axis} index {extreme}, which is out of range for its {size} {axis}s"
            )
