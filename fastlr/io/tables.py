"""Read a local CSV, TSV or Parquet file as a sequence of Arrow tables, in constant memory."""

import os
import re
from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import ExitStack, closing
from typing import IO, Any, NamedTuple, TypeAlias

import pyarrow as pa

from fastlr.backends.threads import in_order, thread_count
from fastlr.data.names import listed
from fastlr.io import delimited
from fastlr.io.cells import column_key
from fastlr.io.streams import (
    Source,
    compressor,
    extension,
    is_path,
    late_progress,
    name_of,
    opened,
)

# From a file's column names to the names, as the caller spells them, that it wants.
Choice: TypeAlias = Callable[[list[str]], Collection[str]]

PARQUET_ROWS = 1 << 14


class Part(NamedTuple):
    """Cells of consecutive rows, the rows of their file before them, and their bytes in it."""

    cells: Any
    name: str
    first: int
    size: int
    typed: bool


class TableFile:
    """A file is opened by Python, and never by Arrow, so no name can reach the network.

    Attributes
    ----------
    size : int or None
        The sum of the parts' sizes, if that is known.
    blank : int
        The rows of empty cells that have been left out.
    """

    def __init__(
        self, source: Source, n_jobs: int | None = None, verbose: bool | None = False
    ) -> None:
        self.source: Any = source
        self.name, self.threads, self.verbose = name_of(source), thread_count(n_jobs), verbose
        self.typed = extension(self.name) in (".parquet", ".pq")
        self.stored = os.path.getsize(source) if is_path(source) else 0
        self.size = None if compressor(source) else self.stored or None
        self.blank = 0

    def parts(
        self, known: Collection[str], choose: Choice, headless: Sequence[Sequence[str]] = ()
    ) -> Generator[Part, None, None]:
        """The chosen columns, which are text unless the file is Parquet.

        `known` and `headless` are as for `delimited.read`.
        """
        with ExitStack() as stack:
            file, position = stack.enter_context(opened(self.source))
            bar = late_progress(self.verbose, self.name, self.stored or None, "B")
            reach, rows, done = stack.enter_context(bar), 0, 0
            if self.typed:
                tables = self._parquet(file, choose)
            else:
                tables = self._delimited(file, known, choose, headless)
            for cells, size in stack.enter_context(closing(tables)):
                done += size
                reach(position() if self.stored and not self.size else done)
                if len(cells):
                    yield Part(cells, self.name, rows, size, self.typed)
                rows += len(cells)

    def _delimited(
        self,
        file: IO[bytes],
        known: Collection[str],
        choose: Choice,
        headless: Sequence[Sequence[str]],
    ) -> Generator[tuple[Any, int], None, None]:
        dialect, chunks = delimited.read(file, self.name, known, headless)
        places = self._places(list(dialect.columns), choose)
        last = None

        def parse(chunk: delimited.Chunk) -> tuple[Any, int, delimited.Chunk]:
            return *dialect.parse(chunk, places), chunk

        with closing(in_order(parse, chunks, self.threads)) as parsed:
            for cells, blank, last in parsed:
                self.blank += blank
                yield cells, len(last.text)
        if last and len(dialect.columns) > 1:
            _refuse_totals(dialect, last)

    def _parquet(self, file: IO[bytes], choose: Choice) -> Generator[tuple[Any, int], None, None]:
        import pyarrow.parquet

        try:
            reader = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            # pandas saves its index under a name of its own.
            names = [re.sub(r"^__index_level_\d+__$", "", it) for it in reader.schema_arrow.names]
            own = {name: names[place] for name, place in self._places(names, choose).items()}
            for batch in reader.iter_batches(PARQUET_ROWS, columns=list(set(own.values()))):
                cells = pa.table({name: _plain(batch[it]) for name, it in own.items()})
                yield cells, self.stored * len(batch) // reader.metadata.num_rows
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{self.name} cannot be read as Parquet: {error}") from None

    def _places(self, names: list[str], choose: Choice) -> dict[str, int]:
        """Names match whatever their case, unless only that tells two columns apart."""
        exact: dict[str, list[int]] = {}
        loose: dict[str, list[int]] = {}
        for place, name in enumerate(names):
            exact.setdefault(name, []).append(place)
            loose.setdefault(column_key(name), []).append(place)
        places = {}
        for name in choose([name for name in names if name]):
            found = exact.get(name) or loose.get(column_key(name), [])
            if len(found) > 1:
                raise ValueError(f"{self.name} has {len(found)} columns named {name!r}")
            if not found:
                others = listed([repr(it[:40]) for it in names])
                hint = ". If it has no header, name them with --columns" * (not self.typed)
                raise ValueError(f"{self.name} has no column {name!r}; it has {others}{hint}")
            places[name] = found[0]
        return places


def _plain(cells: Any) -> Any:
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    is_text = pa.types.is_large_string(cells.type) or pa.types.is_string_view(cells.type)
    return cells.cast(pa.string()) if is_text else cells


def _refuse_totals(dialect: delimited.Dialect, chunk: delimited.Chunk) -> None:
    """A spreadsheet's last row of totals would pass for an example."""
    text = chunk.text.rstrip(b" \t\r\n" + dialect.separator)
    start = max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
    for cells, _, _ in dialect.records(text[start:], chunk.quoted):
        word = next(filter(None, cells))
        if re.fullmatch(r"(?i)(grand )?totals?:?", word) and word.encode() not in text[:start]:
            raise dialect.error(chunk, start, f"{word!r} begins a row of totals; remove that row")
