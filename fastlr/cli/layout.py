"""What each column of a table is for. Training settles it, and the model file keeps it."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastlr.cli.batches import Batch
from fastlr.io.cells import CellError, Kind, as_category, convert, is_list
from fastlr.io.tables import Part


@dataclass
class Layout:
    """The features' kinds by name; the other columns' names; and all names, if there is no header.

    `target_kind` is None for several labels a row. `means` fill the gaps of numeric columns that
    had none in training. `levels` are cells, such as NA, that are a column's levels and not gaps;
    the target's are under "".
    """

    kinds: dict[str, Kind] = field(default_factory=dict)
    target: str | None = None
    target_kind: Kind | None = None
    weight: str | None = None
    offset: str | None = None
    columns: list[str] | None = None
    means: dict[str, float] = field(default_factory=dict)
    levels: dict[str, list[str]] = field(default_factory=dict)

    @property
    def needed(self) -> list[str]:
        return [*self.kinds, *filter(None, [self.target, self.weight, self.offset])]

    def batch(self, part: Part, remedy: str = "") -> tuple[Batch, Any]:
        """The converted rows that have a target, which is still Arrow's; and their numbers."""
        X = pa.table(
            {
                name: _column(part, name, kind, remedy, self.levels.get(name, ()))
                for name, kind in self.kinds.items()
            }
        )
        rows, y = np.arange(len(part.cells)), None
        if self.target and self.target_kind is None:
            y = _label_lists(part.cells[self.target])
        elif self.target and self.target_kind:
            y = _column(part, self.target, self.target_kind, "", self.levels.get("", ()))
            if y.null_count:
                rows = np.flatnonzero(y.is_valid().to_numpy())
                X, y = X.take(rows), y.take(rows)
        weight, offset = (_numbers(part, name, rows) for name in (self.weight, self.offset))
        if weight is not None and (weight < 0).any():
            raise cell_error(part, self.weight, rows[np.argmax(weight < 0)], "is a negative weight")
        return Batch(X, y, weight, offset, part.size), rows


def cell_error(part: Part, column: str | None, row: int, problem: str) -> ValueError:
    """Rows count from 1, below the header, without the blank ones."""
    return ValueError(f"{part.name}, row {part.first + row + 1}: column {column!r} {problem}")


def label_matrix(lists: Any, labels: list[str]) -> tuple[Any, int]:
    """The 0/1 CSR matrix of these labels, and how many others the lists hold."""
    import scipy.sparse

    rows, names = pc.list_parent_indices(lists).to_numpy(), label_names(lists)
    places = pc.index_in(names, pa.array(labels, pa.string())).fill_null(-1).to_numpy()
    known = places >= 0
    entries = np.ones(known.sum(), dtype=bool), (rows[known], places[known])
    matrix = scipy.sparse.csr_matrix(entries, (len(lists), max(len(labels), 1))).astype(np.int8)
    return matrix, int((~known).sum()) - names.null_count


def label_names(lists: Any) -> Any:
    return as_category(pc.utf8_trim_whitespace(pc.list_flatten(lists).cast(pa.string())))


def _label_lists(cells: Any) -> Any:
    """A cell of text lists its labels as `a,b`, `a;b`, `a|b` or `['a', 'b']`."""
    if is_list(cells):
        return cells.combine_chunks()
    bare = pc.replace_substring_regex(cells.cast(pa.string()), r"""^\[|\]$|["']""", "")
    return pc.split_pattern_regex(bare, "[,;|]").combine_chunks()


def _column(
    part: Part, name: str, kind: Kind, remedy: str = "", levels: Collection[str] = ()
) -> Any:
    try:
        return convert(part.cells[name], kind, levels)
    except CellError as error:
        raise cell_error(part, name, error.row, f"{error}{remedy}") from None
    except pa.ArrowException as error:
        raise ValueError(f"{part.name}: column {name!r} cannot be read: {error}{remedy}") from None


def _numbers(part: Part, name: str | None, rows: Any) -> Any:
    if name is None:
        return None
    numbers = _column(part, name, "number").to_numpy()[rows]
    if (missing := np.isnan(numbers)).any():
        raise cell_error(part, name, rows[np.argmax(missing)], "is missing")
    return numbers
