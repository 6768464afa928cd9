"""How the columns of a data frame become the columns of a matrix."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from functools import cached_property
from itertools import accumulate
from numbers import Real
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

# None is the level of a missing value.
Level: TypeAlias = str | float | None
# What a cell of a numeric column may be. The commonest come first, for speed.
NUMBER_TYPES = (float, int, Real, Decimal, np.bool_)
# How many names an error lists.
LISTED_NAMES = 20


@dataclass(frozen=True)
class Encoding:
    """A numeric column keeps one matrix column; a categorical one gets one for each level.

    Attributes
    ----------
    columns : tuple
        The frame's column names.
    levels : tuple
        For each column, its levels in matrix order; or None if it holds numbers.
    reference : bool
        Whether each categorical column's first level is left empty in the matrix, so that its
        coefficient stays 0.
    """

    columns: tuple[Level, ...]
    levels: tuple[tuple[Level, ...] | None, ...]
    reference: bool = False

    @cached_property
    def starts(self) -> list[int]:
        """Each column's first matrix column, and then the width of the matrix."""
        return [0, *accumulate(1 if levels is None else len(levels) for levels in self.levels)]

    @property
    def width(self) -> int:
        return self.starts[-1]

    @cached_property
    def has_categories(self) -> bool:
        return any(levels is not None for levels in self.levels)

    @cached_property
    def is_named(self) -> bool:
        return all(isinstance(column, str) for column in self.columns)

    @property
    def feature_names(self) -> NDArray[np.object_] | None:
        """scikit-learn's `feature_names_in_`, which exists only if all names are strings."""
        return np.array(self.columns, dtype=object) if self.is_named else None

    @property
    def names(self) -> list[str]:
        """A name for each matrix column: `age`, `job=clerk`, `job=<missing>`."""
        names = []
        for column, levels in zip(self.columns, self.levels, strict=True):
            if levels is None:
                names.append(str(column))
            else:
                names += [f"{column}={'<missing>' if it is None else it}" for it in levels]
        return names

    @property
    def is_reference(self) -> NDArray[np.bool_]:
        """Which matrix columns are reference levels."""
        mask = np.zeros(self.width, dtype=bool)
        firsts = [start for start, levels in zip(self.starts, self.levels, strict=False) if levels]
        mask[firsts] = self.reference
        return mask

    @classmethod
    def of_numbers(cls, names: Iterable[Level]) -> Self:
        names = tuple(names)
        return cls(names, (None,) * len(names))

    @property
    def spans(self) -> dict[Any, NDArray[np.int64]]:
        """The matrix columns that each column makes."""
        return {it: np.arange(*self.starts[k : k + 2]) for k, it in enumerate(self.columns)}

    def positions_of(self, earlier: "Encoding") -> NDArray[np.int64]:
        """For each matrix column of an earlier encoding, its column here or -1."""
        places = {name: k for k, name in enumerate(self.names)}
        return np.array([places.get(name, -1) for name in earlier.names], dtype=np.int64)

    @cached_property
    def _places(self) -> list[dict[Level, int]]:
        return [
            {level: start + k for k, level in enumerate(levels or ()) if k >= self.reference}
            for start, levels in zip(self.starts, self.levels, strict=False)
        ]

    @cached_property
    def _is_text(self) -> list[set[bool]]:
        return [
            {isinstance(it, str) for it in each or () if it is not None} for each in self.levels
        ]

    def place(self, position: int, level: Level) -> int:
        """The matrix column of a level of the column at `position`; -1 if it adds nothing."""
        place = self._places[position].get(level, -1)
        # The number 7 is not the level "7"; calling it unseen would drop the column silently.
        if place < 0 and level is not None:
            is_text = isinstance(level, str)
            if self._is_text[position] == {not is_text}:
                raise ValueError(
                    f"column {self.columns[position]!r} of X holds {level!r}, but its levels were "
                    f"{'numbers' if is_text else 'strings'} in fit; convert it to match"
                )
        return place

    def goes_by_position(self, given: Collection[Level]) -> bool:
        """Whether to take a frame of numbers as an array: other names, and one side has none."""
        if self.has_categories or set(given) == set(self.columns):
            return False
        return not all(any(isinstance(it, str) for it in side) for side in (given, self.columns))

    def require_columns(self, given: Iterable[Level]) -> None:
        """The same names in any order. The wording is scikit-learn's."""
        found, expected = set(given), set(self.columns)
        if found == expected:
            return
        lines = ["The feature names should match those that were passed during fit."]
        for heading, names in (
            ("unseen at fit time", found - expected),
            ("seen at fit time, yet now missing", expected - found),
        ):
            if names:
                listed = sorted(map(str, names))
                listed[LISTED_NAMES:] = ["..."] * (len(listed) > LISTED_NAMES)
                lines += [f"Feature names {heading}:", *(f"- {name}" for name in listed)]
        raise ValueError("\n".join(lines) + "\n")

    def names_cells(self, x: Any) -> bool:
        """Whether x is a row like a dict or a pandas Series, keyed by column and not by feature."""
        keys = x.keys() if hasattr(x, "keys") else ()
        if self.is_named and not isinstance(first := next(iter(keys), None), tuple):
            return isinstance(first, str)
        return len(keys) == len(self.columns) and {*map(as_level, keys)} == {*self.columns}

    def row(self, cells: Mapping[Any, Any]) -> dict[int, float]:
        """One row given as {column name: cell}, as {matrix column: value}."""
        cells = {as_level(name): cell for name, cell in cells.items()}
        self.require_columns(cells)
        row = {}
        for position, column in enumerate(self.columns):
            cell = cells[column]
            if self.levels[position] is not None:
                row[self.place(position, as_level(cell))] = 1.0
            elif isinstance(cell, NUMBER_TYPES) and math.isfinite(cell):
                row[self.starts[position]] = float(cell)
            else:
                raise ValueError(f"column {column!r} is {cell!r}; give a finite number")
        row.pop(-1, None)
        return row

    def state(self) -> dict[str, Any]:
        """The encoding as plain values."""
        levels = [None if each is None else list(each) for each in self.levels]
        return {"columns": list(self.columns), "levels": levels, "reference": self.reference}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        columns = tuple(map(as_level, state["columns"]))
        levels = tuple(None if it is None else tuple(map(as_level, it)) for it in state["levels"])
        if not len(levels) == len(columns) == len(set(columns)):
            raise ValueError("the frame's columns and levels do not match")
        return cls(columns, levels, bool(state["reference"]))


def as_level(value: Any) -> Level:
    """A value that a model file can hold. Intervals, dates and the like go by their text."""
    if value is None or type(value) in (str, int, float, bool):
        return value if value == value else None
    if isinstance(value, np.floating):
        return as_level(float(value))
    if isinstance(value, np.integer | np.bool_ | np.str_):
        return as_level(value.item())
    if isinstance(value, Enum) and isinstance(value, str | int):
        return as_level(value.value)
    return None if type(value).__name__ in ("NAType", "NaTType") else str(value)
