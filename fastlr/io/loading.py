"""Gather a file's blocks into one matrix, or into batches."""

from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr.data.inputs import is_sparse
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
        self.arrays: list[NDArray[Any]] = [np.zeros(1, kind) for kind in ("f8", "i4", "i8")]
        self.labels: list[Any] = []
        self.weights: list[FloatArray | None] = []
        self.rows = self.entries = self.width = 0
        self.size = size

    def add(self, rows: Rows) -> None:
        parts: list[NDArray[Any]] = [rows.values, rows.columns, rows.starts[1:] + self.entries]
        for k, (part, used) in enumerate(zip(parts, self._used(), strict=True)):
            needed = used + len(part)
            if self.size and not self.rows and isinstance(rows, Block):
                room = int(needed * max(1.0, HEADROOM * self.size / rows.size))
                self.arrays[k] = np.zeros(room, part.dtype)
            elif needed > len(self.arrays[k]):
                self.arrays[k].resize(int(HEADROOM * needed), refcheck=False)
            self.arrays[k][used:needed] = part
        self.labels.append(rows.labels)
        self.weights.append(rows.weights)
        self.rows += len(rows)
        self.entries += len(rows.values)
        self.width = max(self.width, rows.width)

    def finish(self) -> Rows:
        for array, used in zip(self.arrays, self._used(), strict=True):
            array.resize(used, refcheck=False)
        (values, columns, starts), self.arrays = self.arrays, []
        weights = None
        if any(part is not None for part in self.weights):
            pairs = zip(self.weights, self.labels, strict=True)
            weights = np.concatenate([np.ones(len(y)) if it is None else it for it, y in pairs])
        return Rows(values, columns, starts, _stacked(self.labels), self.width, weights)

    def _used(self) -> tuple[int, ...]:
        return self.entries, self.entries, self.rows + 1


def _stacked(labels: list[Any]) -> Any:
    if not (labels and is_sparse(labels[0])):
        return np.concatenate([np.zeros(0), *labels])
    import scipy.sparse

    for part in labels:
        part.resize(part.shape[0], labels[-1].shape[1])
    return scipy.sparse.vstack(labels, format="csr")


def load_svmlight(
    path: Source,
    n_features: int | None = None,
    zero_based: bool = True,
    *,
    multilabel: bool | None = None,
    weighted: bool = False,
    n_jobs: int | None = None,
    verbose: bool | None = None,
) -> tuple[Any, ...]:
    """Read a LIBSVM (SVMlight) file.

    Parameters
    ----------
    path : str, path-like or file object
        A path that ends in .gz, .bz2 or .xz is decompressed.
    n_features : int, optional
        The number of columns; by default, just enough. Give a test file the training file's.
    zero_based : bool
        Whether index j is column j. If False, it is column j - 1. This is never guessed.
    multilabel : bool, optional
        Whether a row begins with any number of labels, such as `0,3,7`. By default it does if the
        first rows show such a list, or the file has a header line of `rows features labels`.
    weighted : bool
        Whether a row may begin with `label:weight`. If so, the weights are returned too.
    n_jobs : int, optional
        Threads; by default, all cores.
    verbose : bool, optional
        Whether to show a progress bar; by default, during a long read on a terminal.

    Returns
    -------
    X : scipy.sparse.csr_matrix of float64, with sorted indices
    y : ndarray of float64; or a 0/1 csr_matrix, in which label j is column j
    sample_weight : ndarray of float64, only if `weighted`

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
    reader = Reader(
        path, n_features, zero_based, n_jobs, verbose, multilabel=multilabel, weighted=weighted
    )
    pile = Pile(reader.size)
    for block in reader:
        pile.add(block)
    return next(_matrices(reader, [pile.finish()], n_features))


def iter_svmlight(
    path: Source,
    n_features: int | None = None,
    zero_based: bool = True,
    *,
    batch_size: int = 10_000,
    multilabel: bool | None = None,
    weighted: bool = False,
    n_jobs: int | None = None,
    verbose: bool | None = None,
) -> Iterator[tuple[Any, ...]]:
    """Read a LIBSVM file in batches, in constant memory.

    Parameters
    ----------
    path, zero_based, multilabel, weighted, n_jobs, verbose
        As for `load_svmlight`.
    n_features : int, optional
        The number of columns. By default a batch has enough for every row read so far, which
        suits an SGD estimator with `grow=True`.
    batch_size : int
        The rows in each batch but the last.

    Yields
    ------
    X, y, and sample_weight if `weighted`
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
    reader = Reader(
        path, n_features, zero_based, n_jobs, verbose, multilabel=multilabel, weighted=weighted
    )
    return _matrices(reader, _batches(reader, batch_size), n_features)


def _matrices(
    reader: Reader, batches: Iterable[Rows], n_features: int | None
) -> Iterator[tuple[Any, ...]]:
    width = n_features or 1
    for rows in batches:
        width = max(width, rows.width, reader.least_width)
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        yield rows.to_scipy(width), rows.labels, *[weights] * bool(reader.weighted)


def _batches(reader: Reader, size: int) -> Iterator[Rows]:
    pile = Pile()
    for block in reader:
        first = 0
        while first < len(block):
            last = min(len(block), first + size - pile.rows)
            pile.add(block.between(first, last))
            first = last
            if pile.rows == size:
                yield pile.finish()
                pile = Pile()
    if pile.rows:
        yield pile.finish()
