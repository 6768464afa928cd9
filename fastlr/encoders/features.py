"""X as the matrix of a model's features, whether it is an array or a data frame."""

from typing import Any, cast

import numpy as np

from fastlr.data.dense import DenseMatrix
from fastlr.data.inputs import as_matrix, require_data
from fastlr.data.matrix import Matrix
from fastlr.data.sparse import SparseMatrix
from fastlr.encoders.descriptions import Features
from fastlr.encoders.encoding import Encoding


def is_frame(X: Any) -> bool:
    """Whether X is a data frame, asked without importing any library of them."""
    return hasattr(type(X), "columns")


def is_raw(X: Any) -> bool:
    """Whether X is a frame or a list of dicts, and so no array."""
    return is_frame(X) or (isinstance(X, list | tuple) and bool(X) and isinstance(X[0], dict))


def training_matrix(
    X: Any,
    backend: str | None = None,
    n_jobs: int | None = None,
    reference: bool = False,
    declared: bool = False,
    features: Features = None,
) -> tuple[Matrix, Encoding | None]:
    """X as a checked matrix that is not empty, and the encoding for its Model.

    `reference` is for a fit with an intercept and no penalty: it leaves each categorical
    column's first level empty. `declared` is for the first batch of a stream: it keeps the levels
    that a column's type lists, even if they do not occur.
    """
    if features is not None:
        raise NotImplementedError("features=")
    if is_frame(X):
        from fastlr.encoders.frames import Table

        matrix, encoding = Table(X, backend, n_jobs).learn(reference, declared)
    else:
        matrix, encoding = as_matrix(X, backend, n_jobs).checked(), None
    require_data(matrix)
    return matrix, encoding


def encoded_matrix(
    X: Any,
    encoding: Encoding | None,
    backend: str | None = None,
    n_jobs: int | None = None,
    width: int | None = None,
) -> Matrix:
    """X for a model that exists, as `as_matrix` gives it. An array counts as encoded already."""
    if is_frame(X):
        from fastlr.encoders.frames import Table

        return Table(X, backend, n_jobs).encode(encoding)
    if encoding and encoding.has_categories and np.shape(X)[1:] != (encoding.width,):
        raise ValueError(
            f"the model was fitted on a data frame with categorical columns, so X must be a frame "
            f"with the same columns, or a matrix of their {encoding.width} encoded features"
        )
    return X if isinstance(X, Matrix) else as_matrix(X, backend, n_jobs)


def encoded_row(x: Any, encoding: Encoding | None) -> Any:
    """One row by feature number, if it came as a frame or as cells by column name."""
    if not is_frame(x):
        return encoding.row(x) if encoding is not None and encoding.names_cells(x) else x
    matrix = encoded_matrix(x, encoding)
    return (
        matrix.array if isinstance(matrix, DenseMatrix) else cast(SparseMatrix, matrix).to_scipy()
    )
