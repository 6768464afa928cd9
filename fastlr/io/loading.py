"""Gather a file's blocks into one matrix, or into batches."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr.data.matrix import FloatArray
from fastlr.io.reading import Block, Reader, Rows
from fastlr.io.streams import Source

# Spare room when an array grows: more means fewer moves, and a higher peak of memory.
HEADROOM = 1.15


class Pile:
    """Rows appended in place, so that joining them takes no second copy.

    `size` is how many bytes of text are expected. It lets the arrays be allocated about once.
    """

    def __init__(self, size: int | None = None) -> None:
        self.arrays: list[NDArray[Any]] = [np.zeros(1, kind) for kind in ("f8", "i4", "i8", "f8")]
        self.rows = self.entries = self.width = 0
        self.size = size

    def add(self, rows: Rows) -> None:
        ends = rows.starts[1:] + self.entries
        parts: list[NDArray[Any]] = [rows.values, rows.columns, ends, rows.labels]
        for k, (part, used) in enumerate(zip(parts, self._used(), strict=True)):
            needed = used + len(part)
            if self.size and not self.rows and isinstance(rows, Block):
                room = int(needed * max(1.0, HEADROOM * self.size / rows.size))
                self.arrays[k] = np.zeros(room, part.dtype)
            elif needed > len(self.arrays[k]):
                self.arrays[k].resize(int(HEADROOM * needed), refcheck=False)
            self.arrays[k][used:needed] = part
        self.rows += len(rows.labels)
        self.entries += len(rows.values)
        self.width = max(self.width, rows.width)

    def finish(self) -> Rows:
        for array, used in zip(self.arrays, self._used(), strict=True):
            array.resize(used, refcheck=False)
        (values, columns, starts, labels), self.arrays = self.arrays, []
        return Rows(values, columns, starts, labels, self.width)

    def _used(self) -> tuple[int, ...]:
        return self.entries, self.entries, self.rows + 1, self.rows


def load_svmlight(
    path: Source,
    n_features: int | None = None,
    zero_based: bool = True,
    *,
    n_jobs: int | None = None,
    verbose: bool | None = None,
) -> tuple[Any, FloatArray]:
    """Read a LIBSVM (SVMlight) file.

    Parameters
    ----------
    path : str, path-like or file object
        A path that ends in .gz, .bz2 or .xz is decompressed.
    n_features : int, optional
        The number of columns; by default, just enough. Give a test file the training file's.
    zero_based : bool
        Whether index j is column j. If False, it is column j - 1. This is never guessed.
    n_jobs : int, optional
        Threads; by default, all cores.
    verbose : bool, optional
        Whether to show a progress bar; by default, during a long read on a terminal.

    Returns
    -------
    X : scipy.sparse.csr_matrix of float64, with sorted indices
    y : ndarray of float64

    Raises
    ------
    ValueError
        For bad content. The message gives the file, the line and the token.

    Examples
    --------
    >>> from io import StringIO
    >>> X, y = load_svmlight(StringIO("+1 2:0.5 0:3 # a comment\\n-1 1:7"))
    >>> X.toarray().tolist(), y.tolist()
    ([[3.0, 0.0, 0.5], [0.0, 7.0, 0.0]], [1.0, -1.0])
    """
    reader = Reader(path, n_features, zero_based, n_jobs, verbose)
    pile = Pile(reader.size)
    for block in reader:
        pile.add(block)
    rows = pile.finish()
    return rows.to_scipy(n_features or 1), rows.labels


def iter_svmlight(
    path: Source,
    n_features: int | None = None,
    zero_based: bool = True,
    *,
    batch_size: int = 10_000,
    n_jobs: int | None = None,
    verbose: bool | None = None,
) -> Iterator[tuple[Any, FloatArray]]:
    """Read a LIBSVM file in batches, in constant memory.

    Parameters
    ----------
    path, zero_based, n_jobs, verbose
        As for `load_svmlight`.
    n_features : int, optional
        The number of columns. By default a batch has enough for every row read so far, which
        suits an SGD estimator with `grow=True`.
    batch_size : int
        The rows in each batch but the last.

    Yields
    ------
    X, y
        As from `load_svmlight`.

    Examples
    --------
    >>> from io import StringIO
    >>> file = StringIO("1 0:1\\n0 1:1\\n1 4:1\\n")
    >>> [X.shape for X, y in iter_svmlight(file, batch_size=2)]
    [(2, 2), (1, 5)]
    """
    if not isinstance(batch_size, Integral) or batch_size < 1:
        raise ValueError(f"batch_size is {batch_size!r}; give a positive number of rows")
    reader = Reader(path, n_features, zero_based, n_jobs, verbose)
    return _matrices(_batches(reader, batch_size), n_features or 1)


def _matrices(batches: Iterator[Rows], width: int) -> Iterator[tuple[Any, FloatArray]]:
    for rows in batches:
        width = max(width, rows.width)
        yield rows.to_scipy(width), rows.labels


def _batches(reader: Reader, size: int) -> Iterator[Rows]:
    pile = Pile()
    for block in reader:
        first = 0
        while first < len(block.labels):
            last = min(len(block.labels), first + size - pile.rows)
            pile.add(block.between(first, last))
            first = last
            if pile.rows == size:
                yield pile.finish()
                pile = Pile()
    if pile.rows:
        yield pile.finish()
