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
        options = parse(arguments)
        importlib.import_module(f"fastlr.cli.{options.verb}").run(options)
        sys.stdout.flush()
    except BrokenPipeError:
        _drop_output()
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        print(f"fastlr: error: {_one_line(error)}", file=sys.stderr)
        try:
            sys.stdout.flush()
        except OSError:
            _drop_output()
        return 2 if isinstance(error, UsageError) else 1
    return 0


def _drop_output() -> None:
    """Python would otherwise try to flush again as it exits, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _one_line(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).splitlines()) or type(error).__name__
