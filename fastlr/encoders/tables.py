"""Raw X as named columns. Dicts and lists need only NumPy; frames.py reads data frames."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from fastlr._encoding import ArrowData, Cells, add_numbers
from fastlr.data.matrix import FloatArray
from fastlr.encoders import levels
from fastlr.encoders.levels import Name, as_name, as_number, named_cells, place, remedy, shown


class Table:
    """Any column can be read as Python objects. Subclasses add the quicker ways that they have."""

    # Where each column is, in the table's own terms.
    places: dict[Name, Any]
    rows: int

    def objects(self, name: Name) -> Sequence[Any]:
        raise NotImplementedError

    def holds_numbers(self, name: Name) -> bool:
        """Whether a column that has no description is taken as numbers, and not as levels."""
        return not any(issubclass(kind, str) for kind in self._types(name))

    def _types(self, name: Name) -> set[type]:
        cells = self.objects(name)
        types = set(map(type, cells))
        if not all(issubclass(kind, (str, *levels.NUMBER_TYPES)) for kind in types):
            for row, cell in enumerate(cells):
                if not (isinstance(cell, (str, *levels.NUMBER_TYPES)) or levels.is_missing(cell)):
                    raise unusable(name, f"{shown(cell)} in row {row}")
        return types

    def listed(self, name: Name) -> Sequence[Any] | None:
        """If the column's type is categorical, the levels that it lists, in its order."""
        return None

    def numbers(self, name: Name) -> FloatArray:
        """A private copy of the column, with NaN for a missing cell."""
        cells = self.objects(name)
        types = set(map(type, cells))
        # One stray cell makes a file's whole column text, so that one is named first.
        for row, cell in enumerate(cells if str in types else ()):
            if type(cell) is str and not levels.is_numeral(cell):
                as_number(cell, name, row)
        if types <= {float, int, bool, np.float64, np.float32, np.int64}:
            with suppress(OverflowError):
                return np.array(cells, dtype=np.float64)
        return np.array([as_number(cell, name, row) for row, cell in enumerate(cells)], np.float64)

    def array(self, names: list[Name]) -> Any:
        """These columns of numbers as one array, in the table's own memory if that is one."""
        block = np.empty((len(names), self.rows))
        for name, numbers in zip(names, block, strict=True):
            numbers[:] = self.numbers(name)
        return block.T

    def cells(self, name: Name, wide: bool = False, by_text: bool = False) -> Cells:
        cells = Cells(wide, by_text)
        self.fill(cells, name)
        return cells

    def fill(self, cells: Cells, name: Name) -> None:
        cells.add_objects(self.objects(name))


class DictRows(Table):
    def __init__(self, rows: Sequence[Any], names: Iterable[Name] | None = None) -> None:
        """With no `names`, the columns are all the keys that any row has."""
        keys = set(chain.from_iterable(rows)) if set(map(type, rows)) <= {dict} else {None}
        if not all(type(key) is str for key in keys):
            rows = [named_cells(row, number) for number, row in enumerate(rows)]
        self.dicts, self.rows = rows, len(rows)
        self.places = dict.fromkeys(chain.from_iterable(rows) if names is None else names)

    def objects(self, name: Name) -> Sequence[Any]:
        try:
            return [*map(itemgetter(name), self.dicts)]
        except KeyError:
            raise ragged(name, [name in row for row in self.dicts].index(False)) from None


class Column(Table):
    """X as one column with no name: a list, an array, a series, or anything else that iterates."""

    def __init__(self, X: Any) -> None:
        if isinstance(X, str | bytes | dict) or not isinstance(X, Iterable):
            raise ValueError(
                f"X is {shown(X)}, but must have a cell for each row; put it in a list, or use "
                "predict_one or predict_proba_one"
            )
        if len(shape := getattr(X, "shape", (0,))) != 1:
            if shape[1:] != (1,) or not isinstance(X, np.ndarray):
                raise several_columns(f"has shape {shape}")
            X = np.ravel(X)
        is_arrow = hasattr(X, "__arrow_c_array__") or hasattr(X, "__arrow_c_stream__")
        # Polars may abort if it is asked to lend Objects.
        is_lent = is_arrow and str(getattr(X, "dtype", "")) != "Object"
        self.arrow = ArrowData(X) if is_lent else None
        self.source = X if is_arrow or isinstance(X, np.ndarray | list | tuple) else list(X)
        self.places, self.rows = {None: None}, len(self.source)

    def objects(self, name: Name) -> Sequence[Any]:
        source = self.source
        if isinstance(source, np.ndarray):
            return list(source) if source.dtype.kind in "mM" else source.tolist()
        return source.to_pylist() if hasattr(source, "to_pylist") else list(source)

    def fill(self, cells: Cells, name: Name) -> None:
        # A subclass may have a mask, which `objects` turns into missing cells.
        if type(self.source) is np.ndarray and self.source.dtype.kind in "iuf":
            add_array(cells, self.source)
        elif self.arrow is None or not self.arrow.add_to(cells):
            super().fill(cells, name)


def add_array(cells: Cells, numbers: Any) -> None:
    add_numbers(cells, np.require(numbers, f"{numbers.dtype.kind}8", ["C", "A"]))


def named_places(names: Sequence[Any]) -> dict[Name, int]:
    places = {it if type(it) is str else as_name(it): k for k, it in enumerate(names)}
    if len(places) < len(names):
        twice = next(it for k, it in enumerate(names) if places[as_name(it)] != k)
        raise ValueError(f"X has two columns named {shown(twice)}; their names must be unique")
    return places


def unusable(name: Name, found: str) -> TypeError:
    return TypeError(
        f"{place(name)} has {found}; convert it to numbers or to strings, or pass "
        f"{remedy(name, 'Category()')} for a level for each value, or 'drop' to leave it out"
    )


def ragged(name: Name, row: int) -> ValueError:
    return ValueError(
        f"row {row} of X is missing the column {name!r}. Every row needs every column, with None "
        "for a missing cell; only SGD with grow=True lets rows leave keys out"
    )


def several_columns(found: str) -> ValueError:
    return ValueError(
        f"X {found}, but features is one description, for one column; pass that column, or a "
        "frame with features={column: description}"
    )
