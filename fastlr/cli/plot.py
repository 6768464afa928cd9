"""Draw the learning curve."""

import os
from typing import Any

from matplotlib.figure import Figure

from fastlr.atomic import replacing
from fastlr.cli.arguments import UsageError


def require_format(path: str) -> str:
    kind = os.path.splitext(path)[1][1:].lower() or "png"
    if kind not in Figure().canvas.get_supported_filetypes():
        raise UsageError(f"--plot cannot write a .{kind} file; use .png, .svg or .pdf")
    return kind


def curve(history: list[dict[str, Any]]) -> Figure:
    """The running loss against rows for a stream, or else the objective at each iteration."""
    figure = Figure(figsize=(6.4, 4), dpi=150, layout="constrained")
    axes = figure.add_subplot(title="Learning curve")
    if history and "rows" in history[0]:
        axes.semilogx(*zip(*((it["rows"], it["loss"]) for it in history), strict=True), ".-")
        axes.set(xlabel="rows learnt", ylabel="running loss")
    else:
        axes.plot(range(1, len(history) + 1), [it["objective"] for it in history], ".-")
        axes.set(xlabel="iteration", ylabel="objective")
        axes.locator_params(axis="x", integer=True)
    axes.grid(alpha=0.3)
    return figure


def save(figure: Figure, path: str) -> None:
    with replacing(path) as file:
        figure.savefig(file, format=require_format(path))
