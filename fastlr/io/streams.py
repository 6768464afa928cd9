"""Paths and file objects as streams of bytes, and the threads that work on their blocks."""

import importlib
import os
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import IO, Any, TypeAlias, TypeGuard

from fastlr.atomic import PathLike
from fastlr.progress import progress

Source: TypeAlias = PathLike | IO[Any]

COMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
TABLE_EXTENSIONS = (".csv", ".tsv", ".parquet", ".pq")
# Work shorter than this is over before a progress bar could help.
PATIENCE_SECONDS = 0.5
# Room for ten million features in a row; without a limit, a file with no line ends fills memory.
LINE_LIMIT = 1 << 28
# Bytes parsed at a time. Blocks start small, so that a small file needs little memory, and grow
# until handing one to a thread costs nothing beside parsing it.
FIRST_BLOCK, LARGEST_BLOCK = 1 << 15, 1 << 20


def is_path(source: object) -> TypeGuard[PathLike]:
    return isinstance(source, str | bytes | os.PathLike)


def require_source(source: object, method: str) -> None:
    if not (is_path(source) or hasattr(source, method)):
        raise TypeError(f"path must be a path or a file object, not {type(source).__name__}")


def name_of(source: Any) -> str:
    name = source if is_path(source) else getattr(source, "name", None)
    return os.fsdecode(name) if name and is_path(name) else f"<{type(source).__name__}>"


def extension(name: str) -> str:
    """In lower case, and before that of the compression."""
    stem, last = os.path.splitext(name.lower())
    return os.path.splitext(stem)[1] if last in COMPRESSORS else last


def compressor(source: Source) -> Any:
    """The standard library's module for a path's suffix, or None."""
    suffix = os.path.splitext(os.fsdecode(source))[1].lower() if is_path(source) else ""
    return importlib.import_module(COMPRESSORS[suffix]) if suffix in COMPRESSORS else None


@contextmanager
def opened(source: Any) -> Iterator[tuple[IO[Any], Callable[[], int]]]:
    """A stream of the decompressed text, and a function that gives the position in the file."""
    with open(source, "rb") if is_path(source) else nullcontext(source) as raw:
        if not (module := compressor(source)):
            yield raw, lambda: raw.tell()
            return
        try:
            if not raw.peek(1):
                raise EOFError("it is empty, as a failed download or export leaves it")
            with module.open(raw) as file:
                yield file, raw.tell
        except (EOFError, OSError, zlib.error, getattr(module, "LZMAError", OSError)) as error:
            if getattr(error, "errno", None):
                raise
            raise ValueError(f"{name_of(source)} cannot be decompressed: {error}") from None


def whole_lines(
    file: IO[Any], size: int | None = None, padding: bytes = b"", least: int = FIRST_BLOCK
) -> Iterator[bytes]:
    """Padded blocks of the lines that begin in the next `size` bytes, or in all the rest."""
    done = 0
    while size is None or done < size:
        step = min(max(least, done // 32), LARGEST_BLOCK)
        parts = [file.read(step if size is None else min(step, size - done))]
        if not parts[0]:
            return
        if parts[0][-1:] not in (b"\n", "\n"):
            parts.append(file.readline(LINE_LIMIT))
        if isinstance(parts[0], str):
            parts = [part.encode(errors="replace") for part in parts]
        text = b"".join([*parts, padding])
        done += len(text) - len(padding)
        del parts
        yield text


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
