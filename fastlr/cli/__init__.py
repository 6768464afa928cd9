"""The `fastlr` command. Each of its verbs is the `run` of a module here."""

import importlib
import os
import sys
from collections.abc import Sequence

from fastlr.cli.arguments import UsageError, parse
from fastlr.data.names import printable

INTERRUPTED = 130
# The extra that installs each optional package, and what needs it.
EXTRAS = {"pyarrow": ("tables", "A table"), "matplotlib": ("plot", "--plot")}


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
        print(f"fastlr: error: {printable(_one_line(error))}", file=sys.stderr)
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
    if isinstance(error, ModuleNotFoundError):
        package = str(error.name).partition(".")[0]
        if package in EXTRAS:
            return "{1} needs {package}; install fastlr[{0}]".format(
                *EXTRAS[package], package=package
            )
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    hint = " (In the command, that is --text, --category or --drop.)" * ("Category(" in str(error))
    return (" ".join(str(error).split("\n")) or type(error).__name__) + hint
