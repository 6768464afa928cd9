"""Results go to standard output; notes and progress go to standard error."""

import json
import math
import re
import sys
from dataclasses import replace
from typing import Any

from fastlr.data.names import printable
from fastlr.io.streams import Source


def source(path: str) -> Source:
    return sys.stdin.buffer if path == "-" else path


def cell(text: str) -> str:
    """`printable`, and with an apostrophe before what a spreadsheet would take for a formula."""
    is_number = re.fullmatch(r"[-+](\d+\.?\d*|\.\d+)?([eE][-+]?\d+)?|-inf", text)
    return "'" * bool(re.match(r'[ "]*[-+=@]', text) and not is_number) + printable(text)


def warn(message: str) -> None:
    print(f"fastlr: warning: {printable(message)}", file=sys.stderr)


def report(results: dict[str, Any], as_json: bool, summary: Any = None) -> None:
    """A line for each result and then the summary's table; or one JSON object."""
    if as_json:
        results = results if summary is None else {**results, "summary": _summary_rows(summary)}
        print(json.dumps(_strict(results), default=repr))
        return
    print(*_lines(results, ""), sep="\n")
    if summary is not None:
        names, outputs = ([cell(it) for it in each] for each in (summary.names, summary.outputs))
        print(f"\n{replace(summary, names=names, outputs=outputs)}")


def _summary_rows(summary: Any) -> dict[str, Any]:
    """Each figure as a list by name, or a list of these by output."""
    low, high = summary.conf_int().T
    figures = {it: getattr(summary, it) for it in ("coef", "std_err", "statistic", "p_value")}
    lists = {name: it.tolist() for name, it in {**figures, "low": low.T, "high": high.T}.items()}
    return {"names": summary.names, "outputs": summary.outputs, **lists, "notes": summary.notes}


def _strict(value: Any) -> Any:
    """JSON has no infinity or NaN, so they become text."""
    if isinstance(value, dict):
        return {name: _strict(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_strict(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _lines(results: dict[str, Any], indent: str) -> list[str]:
    lines = []
    for key, value in results.items():
        name = cell(key)
        if isinstance(value, dict):
            lines += [f"{indent}{name}:", *_lines(value, indent + "  ")]
        else:
            items = value if isinstance(value, list) else [value]
            texts = (
                f"{item:.6g}" if isinstance(item, float) else cell(str(item)) for item in items
            )
            lines.append(f"{indent}{name}: {' '.join(texts)}")
    return lines
