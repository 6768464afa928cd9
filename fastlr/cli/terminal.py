"""Results go to standard output; notes and progress go to standard error."""

import json
import math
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
        print(json.dumps(_strict(results), default=repr))
    else:
        print(*_lines(results, ""), sep="\n")


def _strict(value: Any) -> Any:
    """JSON has no infinity or NaN, so they become text."""
    if isinstance(value, dict):
        return {name: _strict(item) for name, item in value.items()}
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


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
