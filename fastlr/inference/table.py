"""A table of figures, as text for a terminal and as HTML for a notebook."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape

import numpy as np

from fastlr.data.matrix import FloatArray
from fastlr.data.names import printable

NOTE_WIDTH = 88


@dataclass(frozen=True, eq=False)
class Table:
    """Each section is a label, and a row of figures for each name."""

    title: str
    heads: list[str]
    names: list[str]
    sections: list[tuple[str, FloatArray]]
    notes: list[str]

    def _rows(self) -> Iterator[tuple[bool, list[str]]]:
        """Each row's cells, and whether it is a heading."""
        for label, figures in self.sections:
            yield True, [label, *self.heads]
            for name, row in zip(self.names, figures, strict=True):
                yield False, [name, *("-" if np.isnan(it) else f"{it:.5g}" for it in row)]

    def text(self) -> str:
        rows = [(heading, [*map(printable, cells)]) for heading, cells in self._rows()]
        first, *widths = (max(map(len, it)) for it in zip(*(row for _, row in rows), strict=True))
        lines = [printable(self.title)]
        for heading, (name, *cells) in rows:
            line = "  ".join([name.ljust(first), *map(str.rjust, cells, widths)])
            lines += ["", line, "-" * len(line)] if heading else [line]
        notes = (
            textwrap.fill(printable(it), NOTE_WIDTH, break_on_hyphens=False, break_long_words=False)
            for it in self.notes
        )
        return "\n".join([*lines, "", *notes])

    def html(self) -> str:
        lines = [f"<table><caption>{escape(self.title)}</caption>"]
        for heading, (name, *cells) in self._rows():
            tag = "th" if heading else "td"
            figures = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells)
            lines.append(f'<tr><th style="text-align: left">{escape(name)}</th>{figures}</tr>')
        return "\n".join([*lines, "</table>", *(f"<p>{escape(note)}</p>" for note in self.notes)])
