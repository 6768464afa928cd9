"""X as the matrix of a model's features, whether it is an array, a frame, dicts or texts."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from fastlr._encoding import RowScan
from fastlr.data.inputs import (
    as_matrix,
    as_numbers,
    is_lazy,
    is_sparse,
    require_data,
    require_shape,
)
from fastlr.data.matrix import Matrix
from fastlr.encoders.batches import Batch, descriptions, require_known, sparse_matrix
from fastlr.encoders.descriptions import Description, Features
from fastlr.encoders.encoding import Encoding
from fastlr.encoders.fields import Field
from fastlr.encoders.frames import frame_table, is_frame, is_pandas
from fastlr.encoders.layout import Layout
from fastlr.encoders.levels import shown
from fastlr.encoders.tables import Column, DictRows, Table, several_columns

__all__ = [
    "encoded_matrix",
    "encoded_row",
    "grown_matrix",
    "grown_row",
    "is_frame",
    "is_raw",
    "training_matrix",
]
# Up to this many dicts are encoded one by one; more, a column at a time and on threads.
FEW_ROWS = 200


def is_raw(X: Any) -> bool:
    """Whether X is a frame or a list of dicts, and so no array."""
    return is_frame(X) or _is_dicts(X)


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
    if features is None and not _has_names(X):
        matrix, encoding = encoded_matrix(X, None, backend, n_jobs).checked(), None
    else:
        layout, batch = Layout(False), Batch(_training_table(X, features), backend, n_jobs)
        matrix, encoding = batch.learn(layout, features, reference, declared), Encoding(layout)
    require_data(matrix)
    return matrix, encoding


def encoded_matrix(
    X: Any,
    encoding: Encoding | None,
    backend: str | None = None,
    n_jobs: int | None = None,
    width: int | None = None,
) -> Matrix:
    """X for a model that exists, as `as_matrix` gives it. An array counts as encoded already.

    So do `{index: value}` dicts, which are given this `width`, or else the least that holds them.
    """
    if isinstance(X, Matrix):
        return X
    if encoding is None or not _is_raw_for(X, encoding):
        return _numbered(X, encoding, backend, n_jobs, width)
    if _is_dicts(X) and not encoding.is_lone and (encoding.layout.is_open or len(X) <= FEW_ROWS):
        arrays = RowScan(encoding.layout, encoding.width, False).many(list(X))
        return sparse_matrix(*arrays, encoding.width, backend, n_jobs)
    table = DictRows(X, encoding.needed) if _is_dicts(X) else _table(X, encoding.is_lone)
    if encoding.goes_by_position(table.places):
        return Batch(table, backend, n_jobs).numeric(list(table.places))
    encoding.require_columns(table.places)
    return Batch(table, backend, n_jobs).encode(encoding.parts, encoding.width)


def encoded_row(x: Any, encoding: Encoding | None) -> Any:
    """One row by feature number, if it came as a text, as cells by column name, or as a frame."""
    if type(x) is str and encoding is not None and encoding.is_lone:
        return encoding.row(x)
    if type(x) is not dict and is_frame(x):
        return _one_row(encoded_matrix(x, encoding))
    return encoding.row(x) if encoding is not None and encoding.is_raw(x) else x


def grown_matrix(
    X: Any,
    encoding: Encoding | None,
    backend: str | None = None,
    n_jobs: int | None = None,
    features: Features = None,
) -> tuple[Matrix, Encoding | None]:
    """A batch of a stream as a checked matrix, and an encoding that has all its levels and terms.

    That is `encoding` itself if nothing was new, and else has its columns first. None starts a
    stream, and stays None while X is by feature number.
    """
    if encoding is None and features is None and not _has_names(X):
        return training_matrix(X, backend, n_jobs)
    if encoding is None and not _is_dicts(X):
        layout, batch = Layout(True), Batch(_training_table(X, features), backend, n_jobs)
        return batch.learn(layout, features, False, True), Encoding(layout)
    encoding = encoding or _begun(X, features, n_jobs)
    if not _is_raw_for(X, encoding):
        return encoded_matrix(X, encoding, backend, n_jobs).checked(), encoding
    if _is_dicts(X) and not encoding.is_lone:
        arrays, encoding = encoding.grown(lambda layout: RowScan(layout, 0, True).many(list(X)))
        return sparse_matrix(*arrays, encoding.width, backend, n_jobs), encoding
    table = _table(X, encoding.is_lone)
    if encoding.goes_by_position(table.places):
        return encoded_matrix(X, encoding, backend, n_jobs), encoding
    encoding.require_columns(table.places)
    return encoding.grown(Batch(table, backend, n_jobs).grow)


def grown_row(
    x: Any, encoding: Encoding | None, features: Features = None
) -> tuple[Any, Encoding | None]:
    """As `grown_matrix`, for one row in any form that `encoded_row` takes."""
    if type(x) is not dict and is_frame(x):
        matrix, encoding = grown_matrix(x, encoding, features=features)
        return _one_row(matrix), encoding
    if encoding is None:
        x = x.to_dict() if is_pandas(x, "Series") else x
        if features is None and not _has_names([x]):
            return x, None
        _, encoding = grown_matrix([x], None, features=features)
    if encoding is None or not encoding.is_raw(x):
        return x, encoding
    return encoding.grown(lambda layout: RowScan(layout, 0, True).one(x))


def _is_dicts(X: Any) -> bool:
    return isinstance(X, list | tuple) and len(X) > 0 and isinstance(X[0], Mapping)


def _has_names(X: Any) -> bool:
    """Whether X is a frame, or dicts that are not by feature number."""
    if not _is_dicts(X):
        return is_frame(X)
    keys = next((row for row in X if isinstance(row, Mapping) and len(row)), ())
    return not all(isinstance(key, int | np.integer) for key in keys) or any(
        isinstance(keys[key], str) for key in keys
    )


def _is_raw_for(X: Any, encoding: Encoding) -> bool:
    if encoding.is_lone:
        is_array = isinstance(X, np.ndarray) and X.dtype.kind in "biuf"
        return not (is_sparse(X) or (is_array and X.shape[1:] == (encoding.width,)))
    if _is_dicts(X):
        return encoding.is_raw(next((row for row in X if isinstance(row, Mapping) and row), {}))
    return is_frame(X)


def _table(X: Any, is_lone: bool) -> Table:
    if is_lone and is_pandas(X, "Series", "Index"):
        X = X.to_frame()
    if not is_frame(X):
        if is_lone and _is_dicts(X):
            raise several_columns("is a list of dicts")
        return Column(X) if is_lone else DictRows(X)
    table = frame_table(X)
    if is_lone:
        if len(table.places) != 1:
            raise several_columns(f"has {len(table.places)} columns")
        table.places = {None: 0}
    return table


def _training_table(X: Any, features: Features) -> Table:
    is_lone = isinstance(features, Description)
    if is_lazy(X) or is_sparse(X) or not (is_lone or is_raw(X)):
        descriptions(features, ())
        raise TypeError(
            f"features describes raw cells, but X is of the type {type(X).__name__}. A dict of "
            "descriptions needs a frame or a list of dicts, and one description needs one column"
        )
    table = _table(X, is_lone)
    require_shape((table.rows, len(table.places) or len(descriptions(features, ()))))
    return table


def _begun(rows: Sequence[Any], features: Features, n_jobs: int | None) -> Encoding:
    """For a stream of dicts: each described part, learnt from the rows that have its columns."""
    layout, table = Layout(True), _table(rows, isinstance(features, Description))
    described = descriptions(features, table.places)
    require_known(described, table.places, may_come=True)
    for key, description in described.items():
        part = layout.new_part(key, description)
        if isinstance(part, Field):
            names = {*part.members}
            having = [row for row in table.dicts if row.keys() >= names]  # type: ignore[attr-defined]
            Batch(DictRows(having, names), None, n_jobs).learn_parts(
                [(key, part)], [key], False, True
            )
        layout.append(key, part)
    return Encoding(layout)


def _numbered(
    X: Any, encoding: Encoding | None, backend: str | None, n_jobs: int | None, width: int | None
) -> Matrix:
    """X by feature number."""
    if is_frame(X):
        table = frame_table(X)
        return Batch(table, backend, n_jobs).numeric(list(table.places))
    if _is_dicts(X):
        width = width if encoding is None else encoding.width
        return _indexed(X, backend, n_jobs, width)
    if encoding is not None and encoding.has_categories and np.shape(X)[1:] != (encoding.width,):
        raise ValueError(
            "the model was fitted on named columns, so X must be a frame or a list of dicts with "
            f"the same columns, or a matrix of their {encoding.width} encoded features"
        )
    is_vector = isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1
    if is_vector and isinstance(first := next(iter(X), None), str):
        raise ValueError(
            f"X holds strings, such as {shown(first)}, and not rows of numbers; to fit on texts, "
            "pass features=Text()"
        )
    return as_matrix(X, backend, n_jobs)


def _indexed(
    rows: Sequence[Any], backend: str | None, n_jobs: int | None, width: int | None
) -> Matrix:
    for number, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise TypeError(f"row {number} of X is {shown(row)}; every row must be a dict")
    keys = list(chain.from_iterable(rows))
    if (columns := np.array(keys or np.empty(0, int))).dtype.kind != "i" or columns.ndim != 1:
        stray = next((it for it in keys if type(it) is not int or abs(it) >> 62), keys[0])
        raise ValueError(
            f"X has the key {shown(stray)}, but its rows go by feature number, as the model has "
            "no named columns"
        )
    values = as_numbers([*chain.from_iterable(row.values() for row in rows)], "X")
    if values.shape != columns.shape:
        raise ValueError("X has a value that is not one number")
    starts, width = np.cumsum([0, *map(len, rows)]), width or int(columns.max(initial=0)) + 1
    arrays = values.astype(np.float64), columns.astype(np.int64), starts
    return sparse_matrix(*arrays, width, backend, n_jobs).checked()


def _one_row(matrix: Any) -> Any:
    return matrix.array if hasattr(matrix, "array") else matrix.to_scipy()
