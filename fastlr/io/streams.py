"""Paths and file objects as streams of bytes, and the threads that work on their blocks."""

import importlib
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from typing import IO, Any, TypeAlias, TypeGuard, TypeVar

from fastlr.atomic import PathLike
from fastlr.progress import progress

Source: TypeAlias = PathLike | IO[Any]
Item = TypeVar("Item")
Result = TypeVar("Result")

COMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
# Work shorter than this is over before a progress bar could help.
PATIENCE_SECONDS = 0.5


def is_path(source: object) -> TypeGuard[PathLike]:
    return isinstance(source, str | bytes | os.PathLike)


def require_source(source: object, method: str) -> None:
    if not (is_path(source) or hasattr(source, method)):
        raise TypeError(f"path must be a path or a file object, not {type(source).__name__}")


def name_of(source: Any) -> str:
    name = source if is_path(source) else getattr(source, "name", None)
    return os.fsdecode(name) if name and is_path(name) else f"<{type(source).__name__}>"


def compressor(path: PathLike) -> Any:
    """The standard library's module for this path's suffix, or None."""
    module = COMPRESSORS.get(os.path.splitext(os.fsdecode(path))[1].lower())
    return importlib.import_module(module) if module else None


def in_order(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int, busy: bool = False
) -> Generator[Result, None, None]:
    """`map` on threads of its own, which run a few items ahead of the caller.

    A `busy` caller counts as one of the threads.
    """
    items = iter(items)
    first = list(islice(items, 2))
    if threads == 1 or len(first) < 2:
        yield from map(work, chain(first, items))
        return
    pool = ThreadPoolExecutor(threads - busy, thread_name_prefix="fastlr-io")
    pending: deque[Future[Result]] = deque(pool.submit(work, item) for item in first)
    del first
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def on_terminal() -> bool:
    """Whether anyone is watching standard error."""
    return sys.stderr is not None and sys.stderr.isatty()


@contextmanager
def late_progress(
    verbose: bool | None, label: str, total: int | None, unit: str
) -> Iterator[Callable[[int], None]]:
    """Gives `reach(position)`. With `verbose=None`, a bar appears on a terminal after a wait."""
    wait = 0.0 if verbose else PATIENCE_SECONDS
    verbose = on_terminal() if verbose is None else verbose
    due, shown, advance = time.monotonic() + wait, 0, None
    with ExitStack() as stack:

        def reach(position: int) -> None:
            nonlocal shown, advance
            if verbose and time.monotonic() >= due:
                advance = advance or stack.enter_context(progress(True, label, total, unit))
                advance(position - shown)
                shown = position

        yield reach
