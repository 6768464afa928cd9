"""Cut CSV or TSV text into blocks of whole rows, which PyArrow parses on our threads.

Cutting it here lets any stream be read, and lets an error name its line. It also catches an
unclosed quote, which a parser takes for one long cell.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fastlr.io.cells import column_key
from fastlr.io.streams import LARGEST_BLOCK, LINE_LIMIT, whole_lines

SEPARATORS = (b",", b";", b"\t", b"|")
# The header is looked for in this many rows, and bytes, at the top.
TITLE_ROWS, TITLE_BYTES = 30, 1 << 22
QUOTED = rb'"[^"]*+(?:""[^"]*+)*+"'
BAD_QUOTE = 'a quote does not enclose its cell; write a quote within quotes as ""'
MARK = b"\xef\xbb\xbf"


class Chunk(NamedTuple):
    """Whole rows, and their first line's number. Quotes may enclose cells, and follow spaces."""

    text: bytes
    line: int
    quoted: bool = True
    spaced: bool = False


class Record(NamedTuple):
    cells: list[str]
    start: int
    end: int


@dataclass(frozen=True)
class Dialect:
    """A file's name for errors, its separator, and its column names."""

    name: str
    separator: bytes
    columns: Sequence[str] = ()

    def records(self, text: bytes, quoted: bool = True) -> Iterator[Record]:
        """The rows that are not blank. This is slow: it is for headers and errors."""
        ends = rb"%b\r\n" % re.escape(self.separator)
        enclosed = rb" *(%b) *(?![^%b])" % (QUOTED, ends) if quoted else rb"(?!)()"
        pattern = re.compile(rb"(?:%b|([^%b]*))(\r\n|[%b]|\Z)" % (enclosed, ends, ends))
        cells, start = [], 0
        for match in pattern.finditer(text):
            cell = match[1][1:-1].replace(b'""', b'"') if match[1] else match[2]
            cells.append(unicodedata.normalize("NFC", cell.decode(errors="replace")).strip())
            if match[3] != self.separator:
                if any(cells):
                    yield Record(cells, start, match.end())
                cells, start = [], match.end()

    def chunks(self, texts: Iterable[bytes], line: int) -> Iterator[Chunk]:
        """Cut only where no quote is open. Once TSV's quotes fail to pair, they are text."""
        held, due, quoted = b"", 0, True
        for more in chain(texts, [b""]):
            held += more or b"\n" * bool(held)
            if len(held) > LINE_LIMIT:
                raise self.error(Chunk(held, line), 0, "a row, or a quote in it, runs on too long")
            if more and (len(held) < due or not held.endswith((b"\n", b"\r"))):
                continue
            end, spaced = self._row_end(held) if quoted and b'"' in held else (len(held), False)
            if end < len(held):
                fault = self._last_cell(held, end)
                if not more or re.compile(rb" *+" + QUOTED).match(held, fault):
                    if self.separator != b"\t":
                        raise self.error(Chunk(held, line), fault, BAD_QUOTE)
                    end, spaced, quoted = len(held), False, False
            text, held = held[:end], held[end:]
            if text:
                yield Chunk(text, line, quoted, spaced)
            due, line = 2 * len(held), line + (text.count(b"\n") or text.count(b"\r"))

    def _row_end(self, text: bytes) -> tuple[int, bool]:
        """Where the last whole row ends, and whether quoted cells may have spaces before them."""
        codes = np.frombuffer(text, np.uint8)
        quotes, is_edge = np.flatnonzero(codes == ord('"')), np.zeros(256, dtype=bool)
        is_edge[list(b'"\r\n' + self.separator)] = True
        # Where a program wrote them, quotes open and close in turn, at the edges of cells.
        if is_edge[codes[quotes[::2] - 1]].all() and is_edge[codes[quotes[1::2] + 1]].all():
            if len(quotes) % 2 == 0:
                return len(text), False
            ends = np.flatnonzero((codes == ord("\n")) | (codes == ord("\r")))
            return int(ends[quotes.searchsorted(ends) % 2 == 0].max(initial=-1)) + 1, False
        rows = rb"(?:(?:%b%b)*+%b[\r\n])*+" % (self._cell, re.escape(self.separator), self._cell)
        return next(re.finditer(rows, text)).end(), True

    def _last_cell(self, text: bytes, start: int) -> int:
        """Where the row that begins at `start` has the cell at which it breaks off."""
        cells = re.compile(rb"(?:%b%b)*+" % (self._cell, re.escape(self.separator)))
        return next(cells.finditer(text, start)).end()

    @property
    def _cell(self) -> bytes:
        return rb'(?: *+%b *+|(?! *+")[^%b\r\n]*+)' % (QUOTED, re.escape(self.separator))

    def parse(self, chunk: Chunk, wanted: dict[str, int]) -> tuple[Any, int]:
        """These columns' trimmed text, by name; and the count of empty rows left out."""
        text, places = self._unicode(chunk), [str(k) for k in range(len(self.columns))]
        separator = self.separator.decode()
        if chunk.spaced:
            text = re.sub(
                rb"(?<![^%b\r\n]) *+(%b)" % (re.escape(self.separator), QUOTED), rb"\1", text
            )
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(text),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(text) + 1, column_names=places
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=separator,
                    newlines_in_values=True,
                    quote_char=chunk.quoted and '"',
                    invalid_row_handler=lambda row: (
                        "error" if row.text.replace(separator, "").strip() else "skip"
                    ),
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False, column_types=dict.fromkeys(places, pa.string())
                ),
            )
        except pa.ArrowInvalid as error:
            raise self._ragged(chunk) or ValueError(f"{self.name}: {error}") from None
        rows = len(table)
        # With one column, "" is how a program writes an empty text, and no spreadsheet's gap.
        table = _without_blank_rows(table) if len(places) > 1 else table
        columns = [table[place] for place in wanted.values()]
        blanks = {b" ", b"\t", b'"', b"\xc2"} - {self.separator}  # \xc2 begins a no-break space.
        if any(blank in text for blank in blanks):
            columns = list(map(pc.utf8_trim_whitespace, columns))
        return pa.table(columns, list(wanted)), rows - len(table)

    def _unicode(self, chunk: Chunk) -> bytes:
        if chunk.text.isascii():
            return chunk.text
        try:
            return unicodedata.normalize("NFC", chunk.text.decode()).encode()
        except UnicodeDecodeError as error:
            raise self.error(chunk, error.start, "this is not UTF-8; save it as UTF-8") from None

    def _ragged(self, chunk: Chunk) -> ValueError | None:
        for cells, start, _ in self.records(chunk.text, chunk.quoted):
            if len(cells) != len(self.columns):
                problem = (
                    f"the row that begins {cells[0][:40]!r} has {len(cells)} cell(s), but there "
                    f"are {len(self.columns)} columns; a cell that holds "
                    f"{self.separator.decode()!r} needs quotes"
                )
                return self.error(chunk, start, problem)
        return None

    def error(self, chunk: Chunk, offset: int, problem: str) -> ValueError:
        line = chunk.line + len((chunk.text[:offset] + b".").splitlines()) - 1
        return ValueError(f"{self.name}, line {line}: {problem}")


def read(
    file: IO[bytes], name: str, known: Collection[str], headless: Sequence[Sequence[str]]
) -> tuple[Dialect, Iterator[Chunk]]:
    """The dialect, and the rows below the header.

    The header is the row near the top that has most of the `known` names. `headless` gives the
    names that a file with no header may have, which are told apart by their number.
    """
    texts = whole_lines(file, least=LARGEST_BLOCK)
    if not (head := next(texts, b"").removeprefix(MARK)).strip():
        raise ValueError(f"{name} is empty")
    if head.startswith((b"\xff\xfe", b"\xfe\xff", b"PK\x03\x04", b"PAR1", b"\x1f\x8b")):
        raise ValueError(
            f"{name} is not UTF-8 text: it is UTF-16, a spreadsheet, or a Parquet or gzip file "
            "without that extension; save it as UTF-8 CSV, or rename it"
        )
    dialect, end = _header(head[:TITLE_BYTES], name, set(map(column_key, known)), headless)
    rows = chain([head[end:] or b"\n"], texts)
    return dialect, dialect.chunks(rows, 1 + len(head[:end].splitlines()))


def _header(
    head: bytes, name: str, keys: set[str], headless: Sequence[Sequence[str]]
) -> tuple[Dialect, int]:
    separators = sorted(SEPARATORS, key=lambda it: it != b"\t" or ".tsv" not in name.lower())
    dialects = [Dialect(name, separator) for separator in separators]
    tops = [list(islice(dialect.records(head), TITLE_ROWS)) for dialect in dialects]
    candidates = [(it, row) for it, top in zip(dialects, tops, strict=True) for row in top]

    def matches(row: Record) -> int:
        return len(keys.intersection(map(column_key, row.cells)))

    def rank(dialect: Dialect, row: Record) -> tuple[int, bool, int]:
        """A text that another separator happens to split is not as wide as the other rows."""
        widths = [len(it.cells) for it in tops[dialects.index(dialect)]]
        return matches(row), 2 * widths.count(len(row.cells)) > len(widths), len(row.cells)

    if not candidates:
        raise ValueError(f"{name} is empty")
    dialect, row = max(candidates, key=lambda it: rank(*it))
    if matches(row) >= (len(keys) if headless else 1):
        return replace(dialect, columns=row.cells), row.end
    firsts = [(it, top[0]) for it, top in zip(dialects, tops, strict=True) if top]
    for names in headless:
        for dialect, row in firsts:
            if len(row.cells) == len(names):
                return replace(dialect, columns=names), 0
    dialect, row = max(firsts, key=lambda it: len(it[1].cells))
    if headless:
        problem = f"has {len(row.cells)} cell(s) in its first row, for {len(headless[0])} columns"
        raise ValueError(f"{name} {problem}")
    return replace(dialect, columns=row.cells), row.end


def _without_blank_rows(table: Any) -> Any:
    blank = None
    for column in table.columns:
        empty = pc.equal(pc.binary_length(pc.ascii_trim_whitespace(column)), 0)
        blank = empty if blank is None else pc.and_(blank, empty)
        if not pc.any(blank).as_py():
            return table
    return table.filter(pc.invert(blank))
