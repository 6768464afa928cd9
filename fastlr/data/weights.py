"""The caller's own weights `w`.

`w` is a vector, or a (classes, features) matrix for softmax, as an array or as lists.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr.data.inputs import as_numbers, contiguous
from fastlr.data.matrix import FloatArray


def checked_weights(w: Any, writes: bool) -> NDArray[Any]:
    """`w` as an array, in its own type. If `writes`, it must be possible to update `w`."""
    if writes:
        _require_writable(w, "w")
    array = as_numbers(w, "w")
    if array.ndim not in (1, 2):
        raise ValueError(f"w must be a vector or a (classes, features) matrix, not {array.shape}")
    if writes and array.ndim == 2 and isinstance(w, list):
        require_lines(w)
    return array


def require_lines(w: list[Any]) -> None:
    """Refuse a list of rows, one for each class, that cannot each be updated."""
    for line in w:
        if type(line) is not list:
            _require_writable(line, "a row of w")
    if len(set(map(id, w))) < len(w):
        raise ValueError("w holds one row twice, as [row] * K does; give each class its own")


def _require_writable(w: Any, name: str) -> None:
    if isinstance(w, np.ndarray):
        if w.dtype.kind != "f":
            kind = "an integer" if w.dtype.kind in "iu" else "not a floating-point"
            raise TypeError(
                f"{name} is {kind} array ({w.dtype}), so it cannot be updated; use float64"
            )
        if not w.flags.writeable:
            raise ValueError(f"{name} is read-only, so it cannot be updated in place; pass a copy")
    elif not isinstance(w, list):
        raise TypeError(
            f"{name} must be an array or a list to be updated, not a {type(w).__name__}"
        )


def as_table(w: Any, width: int, writes: bool = False) -> FloatArray:
    """`w` as the kernels take it, with a row for each feature. It is copied only if it must be."""
    array = checked_weights(w, writes)
    if array.shape[-1] != width:
        raise ValueError(
            f"X has {width} features, but w has shape {array.shape}; its last length must match"
        )
    return contiguous(array.T.astype(np.float64, copy=False))


@contextmanager
def updating(w: Any, width: int) -> Iterator[FloatArray]:
    """Gives a table for `w`. Whatever is done to it reaches `w`, even if the work stops early."""
    table = as_table(w, width, writes=True)
    require_finite(table.T, "w")
    try:
        yield table
    finally:
        if isinstance(w, list):
            lines = w if table.ndim == 2 else [w]
            for line, values in zip(lines, np.atleast_2d(table.T), strict=True):
                line[:] = values.tolist()
        elif not np.may_share_memory(w, table):
            store(w, table)


def store(w: NDArray[Any], table: FloatArray, features: Any = slice(None)) -> None:
    """Write these features of the array `w`."""
    if w.itemsize < 8 and np.abs(table).max(initial=0) > float(np.finfo(w.dtype).max):
        raise ValueError(
            f"the update diverged beyond the range of {w.dtype}, so w is left as it was; lower the "
            "step size (learning_rate), or use float64"
        )
    np.asarray(w).T[features] = table


def require_finite(source: Any, name: str) -> None:
    array = as_numbers(source, name)
    if not np.isfinite(array).all():
        place = np.argwhere(~np.isfinite(array))[0].tolist()
        kind = "NaN" if np.isnan(array[*place]) else "infinity"
        raise ValueError(f"{name} contains {kind} at {place}")
