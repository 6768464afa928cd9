"""`fastlr train --scheduler`: the workers read the files, and the rows stay with them."""

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastlr.cli import terminal
from fastlr.cli.training_files import TrainingFiles
from fastlr.cluster.arrays import Piece
from fastlr.io.loading import Pile
from fastlr.io.reading import Rows

# Seconds to wait for the scheduler to answer.
CONNECT_TIMEOUT = 5
# Bytes of text in a block: few enough to spill and to share out, enough to repay a task.
SHORTEST_SPAN, LONGEST_SPAN = 1 << 16, 1 << 26
# Blocks for each of the cluster's threads, so that they can be shared evenly.
SPANS_PER_THREAD = 4


@dataclass(frozen=True, eq=False)
class Census:
    """What `TrainingFiles` has noted of some rows. `seen` is as long as they are wide."""

    rows: int
    labels: dict[float, str]
    seen: NDArray[np.uint8]

    def __add__(self, other: "Census") -> "Census":
        short, long = sorted([self.seen, other.seen], key=len)
        seen = long | np.pad(short, (0, len(long) - len(short)))
        return Census(self.rows + other.rows, other.labels | self.labels, seen)


class Span(NamedTuple):
    path: str
    rows: Rows
    labels: dict[float, str]
    width: int


@contextmanager
def read_on_workers(files: TrainingFiles, options: Namespace) -> Iterator[tuple[Any, None]]:
    """X and y to train on: blocks that hold their own labels. `files` learns what is in them."""
    try:
        from dask.delayed import delayed
        from distributed import Client
    except ImportError:
        raise ImportError("--scheduler needs Dask; install fastlr[dask]") from None
    from fastlr.cluster.blocks import Blocks

    try:
        _require_scheduler(options.scheduler)
        client = Client(options.scheduler, timeout=CONNECT_TIMEOUT)
    except (OSError, ValueError) as error:
        raise ConnectionError(
            f"cannot reach a Dask scheduler at {options.scheduler}: {error}"
        ) from None
    with client:
        threads = sum(client.nthreads().values())
        if not threads:
            terminal.warn(f"the scheduler at {options.scheduler} has no workers yet; waiting")
        spans = _spans(files, options.regression, threads or 1)
        with Blocks([delayed(_read)(*span) for span in spans]) as blocks:
            census = blocks.total(_census)
            files.rows, files.labels = census.rows, census.labels
            files.seen, files.width = census.seen, len(census.seen)
            files.require_enough()
            yield blocks.mapped(_piece, files.width, files.multilabel * len(files.labels)), None


def _require_scheduler(address: str) -> None:
    """Client's own timeout does not cover a port that is open but silent."""
    import asyncio  # Slow to import, and seldom needed.

    from distributed import Security, rpc

    async def kind() -> str:
        async with rpc(address, connection_args=Security().get_connection_args("client")) as server:
            return str((await server.identity())["type"])

    try:
        found = asyncio.run(asyncio.wait_for(kind(), CONNECT_TIMEOUT))
    except TimeoutError:
        raise TimeoutError(f"no answer in {CONNECT_TIMEOUT} seconds") from None
    if found != "Scheduler":
        raise ValueError(f"that is the address of a {found}")


def _spans(
    files: TrainingFiles, regression: bool, threads: int
) -> Iterator[tuple[Namespace, tuple[int, int] | None]]:
    """Each file's options, with ranges of its bytes unless it is compressed."""
    share = sum(reader.stored for reader in files.readers) // (SPANS_PER_THREAD * threads)
    step = min(max(share, SHORTEST_SPAN), LONGEST_SPAN)
    has_rows = False
    for reader in files.readers:
        # A file's first rows settle its dialect, and most workers do not see them.
        reader.multilabel = files.multilabel if has_rows else reader.multilabel
        with closing(iter(reader)) as blocks:
            rows = len(next(blocks, ()))
        files.note_if_empty(reader.name, rows)
        if not rows:
            continue
        has_rows, files.multilabel = True, bool(reader.multilabel)
        options = Namespace(
            files=[os.path.abspath(reader.source)],
            threads=1,
            regression=regression,
            multilabel=files.multilabel,
            weighted=bool(reader.weighted),
        )
        if reader.size:
            yield from ((options, (first, first + step)) for first in range(0, reader.size, step))
        else:
            yield options, None
    if not has_rows:
        files.require_enough()


def _read(options: Namespace, span: tuple[int, int] | None) -> list[Span]:
    files = TrainingFiles(options, False, span)
    pile = Pile(files.size)
    for block in files.blocks():
        pile.add(block)
    return [Span(options.files[0], pile.finish(), files.labels, files.width)]


def _census(span: Span) -> Census:
    seen = np.zeros(span.width, dtype=np.uint8)
    seen[span.rows.columns] = 1
    return Census(len(span.rows), span.labels, seen)


def _piece(span: Span, width: int, label_count: int) -> Piece:
    y = span.rows.labels
    if label_count:
        shape = len(span.rows), label_count
        y = type(y)((y.data, y.indices, y.indptr), shape) if len(span.rows) else np.zeros(shape)
    return Piece(span.path, span.rows.to_scipy(width), y, span.rows.weights)
