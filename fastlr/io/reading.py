"""Read a LIBSVM file as a sequence of blocks, parsed on threads ahead of their use."""

import os
import re
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from numbers import Integral
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from fastlr import _libsvm
from fastlr.backends import load_backend
from fastlr.backends.threads import in_order, thread_count
from fastlr.data.matrix import FloatArray, IntArray
from fastlr.data.sparse import SparseMatrix
from fastlr.io.diagnosis import diagnose
from fastlr.io.streams import (
    FIRST_BLOCK,
    LINE_LIMIT,
    Source,
    compressor,
    is_path,
    late_progress,
    name_of,
    opened,
    require_source,
    whole_lines,
)

# Columns are 32-bit integers.
FEATURE_LIMIT = 2**31 - 1
# The parser reads up to eight digits of each of a row's several labels.
LABEL_LIMIT = 10**8
FIRST_ROW = re.compile(rb"(?:^|[\r\n])(?:\xef\xbb\xbf)?+[ \t]*+[^#\s]")
# `rows features labels`, as in the Extreme Classification Repository, above a row with features.
HEADER = re.compile(
    rb"(?:\xef\xbb\xbf|\s|#.*)*+(\d+)[ \t]+(\d{1,18})[ \t]+(\d{1,18})[ \t]*[\r\n](?=[^:]*:)"
)
SEVERAL_LABELS = re.compile(rb"(?m)^[ \t]*\d+(?:, *\d+)+[ \t]+\S+:")
WEIGHTED_LABEL = re.compile(rb"(?m)^[ \t]*([-+.\d]{1,18}):\S+[ \t]+(?:qid:\S+[ \t]+)?(\d{1,18}):")


@dataclass(frozen=True)
class Rows:
    """Labelled CSR rows with sorted, distinct columns, all below `width`.

    `labels` is a vector, or a 0/1 CSR matrix if a row may have several.
    """

    values: FloatArray
    columns: NDArray[np.int32]
    starts: IntArray
    labels: Any
    width: int
    weights: FloatArray | None = None

    def __len__(self) -> int:
        return len(self.starts) - 1

    def between(self, first: int, last: int) -> "Rows":
        """A view of a range of the rows."""
        if first == 0 and last >= len(self):
            return self
        starts = self.starts[first : last + 1]
        values, columns = self.values[starts[0] : starts[-1]], self.columns[starts[0] : starts[-1]]
        width = int(columns.max(initial=-1)) + 1
        weights = None if self.weights is None else self.weights[first:last]
        return Rows(values, columns, starts - starts[0], self.labels[first:last], width, weights)

    def narrowed(self, width: int) -> "Rows":
        """The rows without their columns from `width` on."""
        if self.width <= width:
            return self
        kept = self.columns < width
        starts = self.starts - np.flatnonzero(~kept).searchsorted(self.starts)
        return Rows(self.values[kept], self.columns[kept], starts, self.labels, width, self.weights)

    def to_matrix(self, width: int) -> SparseMatrix:
        """The same arrays for the kernels. The parser has done the work of `checked`."""
        shape = len(self), max(width, self.width)
        return SparseMatrix(shape, load_backend(), 1, self.values, self.columns, self.starts)

    def to_scipy(self, width: int) -> Any:
        """The same arrays as a matrix, with at least the columns that they need."""
        import scipy.sparse

        starts = self.starts.astype(np.int32) if len(self.values) < 2**31 else self.starts
        shape = len(self), max(width, self.width)
        X = scipy.sparse.csr_matrix((self.values, self.columns, starts), shape)
        X.has_canonical_format = True
        return X


@dataclass(frozen=True, kw_only=True)
class Block(Rows):
    """Rows with their text, the offset in it of each label, and the count of its lines."""

    offsets: IntArray
    lines: int
    text: bytes = field(repr=False)

    @property
    def size(self) -> int:
        """The bytes of text."""
        return len(self.text) - len(_libsvm.PADDING)

    def label_text(self, row: int) -> str:
        """A label as the file spells it."""
        return next(re.compile(rb"[^\0- #:]+").finditer(self.text, self.offsets[row]))[0].decode()


class Reader:
    """Iterate over this to read a file once, in constant memory.

    Parameters
    ----------
    source, n_features, zero_based, n_jobs, verbose, multilabel
        As for `load_svmlight`.
    span : (int, int), optional
        Read only the lines that begin in this range of bytes of an uncompressed path. Ranges that
        tile the file give each line once, and errors still count lines from the top of the file.
    limit : str, optional
        Why there may be only `n_features` features, for the error.
    weighted : bool or None
        Whether labels are `label:weight`. None judges by the first rows.

    Attributes
    ----------
    size : int or None
        The bytes of text in all, if that is known.
    least_width, label_count : int
        The columns that a header line states; and the labels that it states or the rows have had.
    """

    def __init__(
        self,
        source: Source,
        n_features: int | None = None,
        zero_based: bool = True,
        n_jobs: int | None = None,
        verbose: bool | None = False,
        span: tuple[int, int] | None = None,
        limit: str | None = None,
        multilabel: bool | None = False,
        weighted: bool | None = False,
    ) -> None:
        require_source(source, "readline")
        if n_features is None:
            n_features, limit = FEATURE_LIMIT, "the largest that fastlr reads"
        elif not isinstance(n_features, Integral) or not 0 < n_features <= FEATURE_LIMIT:
            raise ValueError(f"n_features is {n_features!r}; give 1 to {FEATURE_LIMIT}, or None")
        self.source: Any = source
        self.name, self.base, self.width = name_of(source), index_base(zero_based), int(n_features)
        self.limit = limit or f"the last of n_features={n_features}; raise n_features"
        self.threads, self.verbose, self.span = thread_count(n_jobs), verbose, span
        self.stored = os.path.getsize(source) if is_path(source) else 0
        self.size = None if compressor(source) else self.stored or None
        if span is not None:
            if compressor(source) or not is_path(source):
                raise ValueError(f"{self.name} must be an uncompressed path to be read in parts")
            self.size = self.stored = max(0, min(span[1], self.stored) - span[0])
        self._begin = self._lines = 0
        if multilabel and weighted:
            raise ValueError("rows with several labels have no weights; pass only one of the two")
        self.multilabel, self.weighted = multilabel, weighted
        self.least_width = self.label_count = 0

    def __iter__(self) -> Generator[Block, None, None]:
        self._lines = 0
        with ExitStack() as stack:
            file, position = stack.enter_context(opened(self.source))
            bar = late_progress(self.verbose, self.name, self.stored or None, "B")
            reach, done = stack.enter_context(bar), 0
            blocks = in_order(self._parse, self._texts(file), self.threads)
            for block, bad in stack.enter_context(closing(blocks)):
                if bad >= 0:
                    raise self.error(block, bad, self._fault(block.text, bad))
                done += block.size
                reach(position() if self.stored and not self.size else done)
                if self.multilabel:
                    self.label_count = max(self.label_count, block.labels.shape[1])
                    block.labels.resize(len(block), self.label_count)
                if len(block):
                    yield block
                self._lines += block.lines

    def error(self, block: Block, offset: int, problem: str) -> ValueError:
        """An error that names the line at this offset in the block last given."""
        line = self._lines + len((block.text[:offset] + b".").splitlines())
        if self._begin:
            with open(self.source, "rb") as file:
                line += sum(len(it.splitlines()) for it in whole_lines(file, self._begin))
        return ValueError(f"{self.name}, line {line}: {problem}")

    def _texts(self, file: IO[Any]) -> Iterator[bytes]:
        size = None
        if self.span is not None:
            if self.span[0] > 0:
                file.seek(self.span[0] - 1)
                file.readline(LINE_LIMIT)
            self._begin = file.tell()
            size = self.span[1] - self._begin
        has_rows = False
        for text in whole_lines(file, size, _libsvm.PADDING):
            if not has_rows and (
                has_rows := bool(FIRST_ROW.search(text, 0, len(text) - len(_libsvm.PADDING)))
            ):
                text = self._read_dialect(text)
            yield text
            if _overlong_line(text) >= 0:
                return

    def _read_dialect(self, text: bytes) -> bytes:
        """Settle what was left open, by the first rows. A header line becomes a comment."""
        header = None if self._begin else HEADER.match(text)
        if header:
            self.least_width = min(int(header[2]), self.width)
            self.label_count = max(self.label_count, min(int(header[3]), LABEL_LIMIT))
            text = text[: header.start(1)] + b"#" + text[header.start(1) + 1 :]
        head = text[:FIRST_BLOCK]
        if self.multilabel is None:
            self.multilabel = not self.weighted and bool(header or SEVERAL_LABELS.search(head))
        if self.weighted is None:
            # A row that merely lacks its label would begin with its lowest index.
            self.weighted = not self.multilabel and any(
                not label.isdigit() or int(label) >= int(index)
                for label, index in WEIGHTED_LABEL.findall(head)
            )
        return text

    def _parse(self, text: bytes) -> tuple[Block, int]:
        start = _overlong_line(text)
        parsed = text if start < 0 else text[:start] + _libsvm.PADDING
        dialect = bool(self.multilabel), bool(self.weighted)
        *csr, labels, width, weights, offsets, lines, bad = _libsvm.parse(
            parsed, self.base, self.width, *dialect
        )
        rows: Any = *csr, _label_matrix(*labels) if dialect[0] else labels, width, weights
        return Block(*rows, offsets=offsets, lines=lines, text=text), start if bad < 0 else bad

    def _fault(self, text: bytes, offset: int) -> str:
        if offset == _overlong_line(text):
            return f"the line is longer than the limit of {LINE_LIMIT:,} bytes"
        start = max(text.rfind(b"\n", 0, offset), text.rfind(b"\r", 0, offset)) + 1
        line = text[start : text.find(b"\n", offset)].partition(b"\r")[0]
        label = "several" if self.multilabel else "weighted" if self.weighted else "plain"
        return diagnose(line, offset - start, self.base, self.width, self.limit, label)


def index_base(zero_based: object) -> int:
    if zero_based not in (True, False):
        raise ValueError(
            f"zero_based is {zero_based!r}; give True or False. The base is never guessed, as two "
            "files could then be read with different ones"
        )
    return 0 if zero_based else 1


def _label_matrix(labels: FloatArray, starts: IntArray) -> Any:
    import scipy.sparse

    shape = len(starts) - 1, int(labels.max(initial=0)) + 1
    ones = np.ones(len(labels), dtype=bool)
    matrix = scipy.sparse.csr_matrix((ones, labels.astype(np.int32), starts), shape)
    matrix.sum_duplicates()
    return matrix.astype(np.int8)


def _overlong_line(text: bytes) -> int:
    """Where the block's last line starts, if it is over the limit; else -1."""
    end = len(text) - len(_libsvm.PADDING)
    start = text.rfind(b"\n", 0, end - 1) + 1 if end > LINE_LIMIT else 0
    return start if end - start > LINE_LIMIT else -1
