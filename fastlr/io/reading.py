"""Read a LIBSVM file as a sequence of blocks, parsed on threads ahead of their use."""

import os
import re
import zlib
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from numbers import Integral
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from fastlr import _libsvm
from fastlr.backends import load_backend
from fastlr.backends.threads import thread_count
from fastlr.data.matrix import FloatArray, IntArray
from fastlr.data.sparse import SparseMatrix
from fastlr.io.diagnosis import diagnose
from fastlr.io.streams import (
    Source,
    compressor,
    in_order,
    is_path,
    late_progress,
    name_of,
    require_source,
)

# Columns are 32-bit integers.
FEATURE_LIMIT = 2**31 - 1
# Room for ten million features in a row; without a limit, a file with no line ends fills memory.
LINE_LIMIT = 1 << 28
# Bytes parsed at a time. Blocks start small, so that a small file needs little memory, and grow
# until handing one to a thread costs nothing beside parsing it.
FIRST_BLOCK, LARGEST_BLOCK = 1 << 15, 1 << 20


@dataclass(frozen=True)
class Rows:
    """Labelled CSR rows with sorted, distinct columns, all below `width`."""

    values: FloatArray
    columns: NDArray[np.int32]
    starts: IntArray
    labels: FloatArray
    width: int

    def between(self, first: int, last: int) -> "Rows":
        """A view of a range of the rows."""
        if first == 0 and last >= len(self.labels):
            return self
        starts = self.starts[first : last + 1]
        values, columns = self.values[starts[0] : starts[-1]], self.columns[starts[0] : starts[-1]]
        width = int(columns.max(initial=-1)) + 1
        return Rows(values, columns, starts - starts[0], self.labels[first:last], width)

    def narrowed(self, width: int) -> "Rows":
        """The rows without their columns from `width` on."""
        if self.width <= width:
            return self
        kept = self.columns < width
        starts = self.starts - np.flatnonzero(~kept).searchsorted(self.starts)
        return Rows(self.values[kept], self.columns[kept], starts, self.labels, width)

    def to_matrix(self, width: int) -> SparseMatrix:
        """The same arrays for the kernels. The parser has done the work of `checked`."""
        shape = len(self.labels), max(width, self.width)
        return SparseMatrix(shape, load_backend(), 1, self.values, self.columns, self.starts)

    def to_scipy(self, width: int) -> Any:
        """The same arrays as a matrix, with at least the columns that they need."""
        import scipy.sparse

        starts = self.starts.astype(np.int32) if len(self.values) < 2**31 else self.starts
        shape = len(self.labels), max(width, self.width)
        X = scipy.sparse.csr_matrix((self.values, self.columns, starts), shape)
        X.has_canonical_format = True
        return X


@dataclass(frozen=True)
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
        return next(re.compile(rb"[^\0- #]+").finditer(self.text, self.offsets[row]))[0].decode()


class Reader:
    """Iterate over this to read a file once, in constant memory.

    Parameters
    ----------
    source, n_features, zero_based, n_jobs, verbose
        As for `load_svmlight`.
    span : (int, int), optional
        Read only the lines that begin in this range of bytes of an uncompressed path. Ranges that
        tile the file give each line once, and errors still count lines from the top of the file.
    limit : str, optional
        Why there may be only `n_features` features, for the error.
    busy : bool
        Whether the caller needs one of the threads for its own work on the blocks.

    Attributes
    ----------
    size : int or None
        The bytes of text in all, if that is known.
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
        busy: bool = False,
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
        self.module = compressor(source) if is_path(source) else None
        self.stored = os.path.getsize(source) if is_path(source) else 0
        self.size = None if self.module or not self.stored else self.stored
        if span is not None:
            if self.module or not is_path(source):
                raise ValueError(f"{self.name} must be an uncompressed path to be read in parts")
            self.size = self.stored = max(0, min(span[1], self.stored) - span[0])
        self.busy, self._begin, self._lines = busy, 0, 0

    def __iter__(self) -> Generator[Block, None, None]:
        self._lines = 0
        with ExitStack() as stack:
            file = raw = self.source
            if is_path(raw):
                file = raw = stack.enter_context(open(raw, "rb"))
            if self.module:
                file = stack.enter_context(self.module.open(raw))
            bar = late_progress(self.verbose, self.name, self.stored or None, "B")
            reach, done = stack.enter_context(bar), 0
            blocks = in_order(self._parse, self._texts(file), self.threads, self.busy)
            for block, bad in stack.enter_context(closing(blocks)):
                if bad >= 0:
                    raise self.error(block, bad, self._fault(block.text, bad))
                done += block.size
                reach(raw.tell() if self.module and self.stored else done)
                if len(block.labels):
                    yield block
                self._lines += block.lines

    def error(self, block: Block, offset: int, problem: str) -> ValueError:
        """An error that names the line at this offset in the block last given."""
        line = self._lines + len((block.text[:offset] + b".").splitlines())
        if self._begin:
            with open(self.source, "rb") as file:
                line += sum(_line_ends(text) for text in _whole_lines(file, self._begin))
        return ValueError(f"{self.name}, line {line}: {problem}")

    def _texts(self, file: IO[Any]) -> Iterator[bytes]:
        size = None
        if self.span is not None:
            if self.span[0] > 0:
                file.seek(self.span[0] - 1)
                file.readline(LINE_LIMIT)
            self._begin = file.tell()
            size = self.span[1] - self._begin
        try:
            yield from _whole_lines(file, size)
        except (EOFError, OSError, zlib.error, getattr(self.module, "LZMAError", OSError)) as error:
            if getattr(error, "errno", None) or not self.module:
                raise
            raise ValueError(f"{self.name} cannot be decompressed: {error}") from None

    def _parse(self, text: bytes) -> tuple[Block, int]:
        start = _overlong_line(text)
        parsed = text if start < 0 else text[:start] + _libsvm.PADDING
        found = _libsvm.parse(parsed, self.base, self.width)
        return Block(*found[:-1], text), start if found[-1] < 0 else found[-1]

    def _fault(self, text: bytes, offset: int) -> str:
        if offset == _overlong_line(text):
            return f"the line is longer than the limit of {LINE_LIMIT:,} bytes"
        start = max(text.rfind(b"\n", 0, offset), text.rfind(b"\r", 0, offset)) + 1
        line = text[start : text.find(b"\n", offset)].partition(b"\r")[0]
        return diagnose(line, offset - start, self.base, self.width, self.limit)


def index_base(zero_based: object) -> int:
    if zero_based not in (True, False):
        raise ValueError(
            f"zero_based is {zero_based!r}; give True or False. The base is never guessed, as two "
            "files could then be read with different ones"
        )
    return 0 if zero_based else 1


def _whole_lines(file: IO[Any], size: int | None) -> Iterator[bytes]:
    """Padded blocks of the lines that begin in the next `size` bytes, or in all the rest."""
    done = 0
    while size is None or done < size:
        step = min(max(FIRST_BLOCK, done // 32), LARGEST_BLOCK)
        parts = [file.read(step if size is None else min(step, size - done))]
        if not parts[0]:
            return
        if parts[0][-1:] not in (b"\n", "\n"):
            parts.append(file.readline(LINE_LIMIT))
        if isinstance(parts[0], str):
            parts = [part.encode(errors="replace") for part in parts]
        text = b"".join([*parts, _libsvm.PADDING])
        done += len(text) - len(_libsvm.PADDING)
        del parts
        yield text
        if _overlong_line(text) >= 0:
            return


def _overlong_line(text: bytes) -> int:
    """Where the block's last line starts, if it is over the limit; else -1."""
    end = len(text) - len(_libsvm.PADDING)
    start = text.rfind(b"\n", 0, end - 1) + 1 if end > LINE_LIMIT else 0
    return start if end - start > LINE_LIMIT else -1


def _line_ends(text: bytes) -> int:
    return len(text[: -len(_libsvm.PADDING)].splitlines())
