"""The `fastlr` command. Each of its verbs is the `run` of a module here."""

import importlib
import os
import sys
from collections.abc import Sequence

from fastlr.cli.arguments import UsageError, parse

INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    try:
        try:
            options = parse(arguments)
            importlib.import_module(f"fastlr.cli.{options.verb}").run(options)
        finally:
            _flush()
    except BrokenPipeError:
        pass
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        print(f"fastlr: error: {_one_line(error)}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    return 0


def _flush() -> None:
    try:
        print(end="", flush=True)
    except OSError:
        # Python would otherwise try again as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _one_line(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).splitlines()) or type(error).__name__
