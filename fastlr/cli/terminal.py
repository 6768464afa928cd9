"""Results go to standard output; notes and progress go to standard error."""

import json
import sys
from typing import Any

from fastlr.io.streams import Source


def source(path: str) -> Source:
    return sys.stdin.buffer if path == "-" else path


def warn(message: str) -> None:
    print(f"fastlr: warning: {message}", file=sys.stderr)


def report(results: dict[str, Any], as_json: bool) -> None:
    """A line for each result, or one JSON object."""
    if as_json:
        print(json.dumps(results, default=repr))
    else:
        print(*_lines(results, ""), sep="\n")


def _lines(results: dict[str, Any], indent: str) -> list[str]:
    lines = []
    for name, value in results.items():
        if isinstance(value, dict):
            lines += [f"{indent}{name}:", *_lines(value, indent + "  ")]
        else:
            items = value if isinstance(value, list) else [value]
            texts = (f"{item:.6g}" if isinstance(item, float) else str(item) for item in items)
            lines.append(f"{indent}{name}: {' '.join(texts)}")
    return lines
