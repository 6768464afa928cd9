"""Write a LIBSVM file, formatting its blocks on threads."""

import gzip
import io
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr import _libsvm
from fastlr.atomic import replacing
from fastlr.backends.threads import in_order
from fastlr.data.inputs import as_matrix
from fastlr.data.sparse import SparseMatrix
from fastlr.data.targets import as_reals
from fastlr.io.reading import FEATURE_LIMIT, Rows, index_base
from fastlr.io.streams import (
    Source,
    compressor,
    is_path,
    late_progress,
    name_of,
    require_source,
)

# Entries formatted at a time: about a megabyte of text, which stays in the cache.
BLOCK_ENTRIES = 1 << 16
# Bytes compressed between chances for Ctrl-C. xz manages only a megabyte or two a second.
COMPRESSED_BYTES = 1 << 15


def dump_svmlight(
    X: Any,
    y: Any,
    path: Source,
    zero_based: bool = True,
    *,
    n_jobs: int | None = None,
    verbose: bool | None = None,
) -> None:
    """Write a LIBSVM (SVMlight) file that reads back bit for bit.

    Parameters
    ----------
    X : sparse or dense matrix
    y : array-like of shape (n_samples,)
        Numbers.
    path : str, path-like or file object
        A path is replaced atomically, and compressed if it ends in .gz, .bz2 or .xz.
    zero_based : bool
        Whether column j is index j. LIBLINEAR and LIBSVM need False, which makes it j + 1.
    n_jobs, verbose
        As for `load_svmlight`.

    Examples
    --------
    >>> import sys
    >>> dump_svmlight([[0.1, 0, 2], [0, 1e-30, 0]], [1, -1], sys.stdout, zero_based=False)
    1 1:0.1 3:2
    -1 2:1e-30
    """
    require_source(path, "write")
    base, matrix = index_base(zero_based), as_matrix(X, n_jobs=n_jobs).checked()
    labels = as_reals(y, "y", matrix.shape[0])
    if labels.shape[1:] not in ((), (1,)):
        raise ValueError(f"y has shape {labels.shape}; a LIBSVM file has one label a row")
    if matrix.shape[1] > FEATURE_LIMIT:
        raise ValueError(f"X has {matrix.shape[1]} columns, and the limit is {FEATURE_LIMIT}")

    def formatted(rows: Rows) -> tuple[NDArray[np.uint8], int]:
        text = _libsvm.format_rows((rows.values, rows.columns, rows.starts, rows.labels), base)
        return text, len(rows.labels)

    with ExitStack() as stack:
        file: Any = path
        step = sys.maxsize
        if is_path(path):
            file = stack.enter_context(replacing(path))
            if module := compressor(path):
                # gzip records a name, which must not be that of the draft.
                if module is gzip:
                    packed = gzip.GzipFile(path, "wb", fileobj=file)
                else:
                    packed = module.open(file, "wb")
                file, step = stack.enter_context(packed), COMPRESSED_BYTES
        reach = stack.enter_context(late_progress(verbose, name_of(path), len(labels), "row"))
        texts = in_order(
            formatted,
            _blocks(matrix, np.ascontiguousarray(labels.ravel(), np.float64)),
            matrix.threads,
        )
        done, is_text = 0, isinstance(file, io.TextIOBase) or hasattr(file, "encoding")
        for text, rows in stack.enter_context(closing(texts)):
            for start in range(0, len(text), step):
                piece = text[start : start + step].data
                file.write(str(piece, "ascii") if is_text else piece)
            reach(done := done + rows)


def _blocks(matrix: Any, labels: NDArray[np.float64]) -> Iterator[Rows]:
    first, (count, width) = 0, matrix.shape
    while first < count:
        if isinstance(matrix, SparseMatrix):
            last = int(matrix.starts.searchsorted(matrix.starts[first] + BLOCK_ENTRIES))
            last = min(last, first + BLOCK_ENTRIES, count)
            starts = matrix.starts[first : last + 1] - matrix.starts[first]
            entries = slice(matrix.starts[first], matrix.starts[last])
            columns = matrix.columns[entries]
            all_ones = matrix.values.dtype == bool
            values = np.ones(len(columns)) if all_ones else matrix.values[entries]
        else:
            last = first + 1 + BLOCK_ENTRIES // (1 + width)
            stored = matrix.array[first:last] != 0
            starts = np.append(0, stored.sum(axis=1).cumsum())
            values, columns = matrix.array[first:last][stored], np.flatnonzero(stored) % width
        arrays = values.astype(np.float64, copy=False), columns.astype(np.int32, copy=False)
        yield Rows(*arrays, starts, labels[first:last], width)
        first = last
