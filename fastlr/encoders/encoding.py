"""How raw cells become the columns of a matrix: what a model keeps of `features`."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastlr._encoding import RowScan
from fastlr.data.matrix import IntArray
from fastlr.encoders.category import CategoryField
from fastlr.encoders.fields import Field, Key
from fastlr.encoders.layout import Layout, Part, read_columns, state_of
from fastlr.encoders.levels import BOOL_STYLE, INT_STYLE, MISSING_KIND, NUMBER_KIND, Name, as_name
from fastlr.encoders.text import TextField
from fastlr.encoders.vocabulary import Vocabulary

Result = TypeVar("Result")
# How many names an error lists.
LISTED_NAMES = 20
LEVEL_KINDS = {
    NUMBER_KIND | styles * BOOL_STYLE: "code"
    if styles * BOOL_STYLE == INT_STYLE
    else "numeric_category"
    for styles in range(8)
}


class Encoding:
    """A layout as it was at one moment. It never changes, even if the layout grows.

    Attributes
    ----------
    width : int
        The columns of the matrix.
    is_lone : bool
        Whether X is one column with no name, such as a list of texts.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout, self.width, self._count = layout, layout.width, len(layout.parts)
        self.is_lone = None in layout.parts

    @classmethod
    def of_numbers(cls, names: Iterable[Any]) -> Self:
        names = list(names)
        numbers = {"kind": "numbers", "keys": names, "start": 0}
        return cls.from_state({"parts": [numbers], "width": len(names), "open": False})

    @cached_property
    def parts(self) -> list[tuple[Key, Part]]:
        return self.layout.prefix(self._count)

    @cached_property
    def _fields(self) -> dict[Key, Field]:
        return {key: part for key, part in self.parts if isinstance(part, Field)}

    @cached_property
    def columns(self) -> tuple[Name, ...]:
        """The names of X's columns, dropped ones too."""
        return tuple(key for key, _ in self.parts if not isinstance(key, tuple))

    @cached_property
    def needed(self) -> list[Name]:
        return read_columns(self.parts)

    @cached_property
    def has_categories(self) -> bool:
        """Whether it does more than take each column as a number."""
        return self.width != len(self.parts) or bool(self._fields)

    @cached_property
    def is_named(self) -> bool:
        return all(isinstance(column, str) for column in self.columns)

    @property
    def feature_names(self) -> NDArray[np.object_] | None:
        """scikit-learn's `feature_names_in_`, which exists only if all names are strings."""
        return np.array(self.columns, dtype=object) if self.is_named else None

    @property
    def spans(self) -> dict[Key, IntArray]:
        """The matrix columns that each column or cross makes."""
        return {
            key: part.columns(self.width) if isinstance(part, Field) else np.array([part])
            for key, part in self.parts
            if part is not None
        }

    @property
    def categories(self) -> dict[Key, IntArray]:
        """The `spans` of named levels, of which each row has exactly one."""
        return {
            key: field.columns(self.width)
            for key, field in self._fields.items()
            if isinstance(field, CategoryField) and not (field.has_lists or field.hash_bits)
        }

    @property
    def kinds(self) -> dict[Name, str]:
        """What each column that is read held, so that a file's cells can be read to match.

        "number", "text", or for levels: "code" if they were integers, "numeric_category" if they
        were other numbers, and else "category".
        """
        kinds = {}
        # A column's own part has the last word.
        for key, part in sorted(self.parts, key=lambda it: not isinstance(it[0], tuple)):
            if isinstance(part, CategoryField):
                for name, held in zip(part.members, part.kinds, strict=True):
                    kinds[name] = LEVEL_KINDS.get(held & ~MISSING_KIND, "category")
            elif part is not None and not isinstance(key, tuple):
                kinds[key] = "text" if isinstance(part, TextField) else "number"
        return kinds

    @property
    def names(self) -> list[str]:
        """A name for each matrix column: `age`, `job=clerk`, `job=<missing>`, `ad=7:site=x`."""
        names = np.empty(self.width, dtype=object)
        for key, part in self.parts:
            if isinstance(part, Field):
                names[part.columns(self.width)] = np.array(part.names(self.width), dtype=object)
            elif part is not None:
                names[part] = "x" if key is None else str(key)
        return names.tolist()

    @property
    def is_reference(self) -> NDArray[np.bool_]:
        """Which matrix columns are reference levels, and so are always empty."""
        mask = np.zeros(self.width, dtype=bool)
        mask[[it.reference for it in self._fields.values() if it.reference >= 0]] = True
        return mask

    def levels_among(self, cells: Sequence[Any]) -> dict[Key, list[Any]]:
        """Which of these distinct cells each category that keeps its levels has as a level."""
        keys = Vocabulary.of(cells)
        return {
            key: [
                it for it, at in zip(cells, field.known(keys), strict=True) if 0 <= at < self.width
            ]
            for key, field in self._fields.items()
            if isinstance(field, CategoryField) and not (field.hash_bits or isinstance(key, tuple))
        }

    def positions_of(self, earlier: "Encoding") -> IntArray:
        """For each matrix column of an earlier encoding, its column here or -1."""
        positions, own = np.full(earlier.width, -1, dtype=np.int64), dict(self.parts)
        for key, theirs in earlier.parts:
            ours = own.get(key)
            if isinstance(ours, Field) and isinstance(theirs, type(ours)):
                found = ours.positions_of(theirs, earlier.width, self.width)
                positions[theirs.columns(earlier.width)] = found
            elif isinstance(ours, int) and isinstance(theirs, int):
                positions[theirs] = ours
        return positions

    def goes_by_position(self, given: Collection[Name]) -> bool:
        """Whether to take a frame of numbers as an array: other names, and one side has none."""
        if self.has_categories or all(name in given for name in self.columns):
            return False
        sides = list(given), list(self.columns)
        if any(side == list(range(len(side))) for side in sides):
            return True
        # Years or ids are names too: one that has moved must not be taken for its neighbour.
        places = {str(name): place for place, name in enumerate(self.columns)}
        if any(places.get(str(name), place) != place for place, name in enumerate(given)):
            return False
        return not all(any(isinstance(it, str) for it in side) for side in sides)

    def require_columns(self, given: Collection[Name]) -> None:
        """Every column that is read, in any order. The wording is scikit-learn's."""
        if not (missing := [name for name in self.needed if name not in given]):
            return
        lines = ["The feature names should match those that were passed during fit."]
        for heading, names in (
            ("unseen at fit time", set(given) - {*self.columns}),
            ("seen at fit time, yet now missing", missing),
        ):
            if names:
                listed = sorted(it if it.isprintable() else repr(it) for it in map(str, names))
                listed[LISTED_NAMES:] = ["..."] * (len(listed) > LISTED_NAMES)
                lines += [f"Feature names {heading}:", *(f"- {name}" for name in listed)]
        raise ValueError("\n".join(lines) + "\n")

    def is_raw(self, x: Any) -> bool:
        """Whether one row holds cells, as a text or by column, and not features by number."""
        if self.is_lone:
            if type(x) is dict and isinstance(next(iter(x), None), str):
                raise ValueError("the model was fitted on one column, so give a cell, not a dict")
            is_numbers = isinstance(x, np.ndarray) and x.dtype.kind in "biuf"
            return not (is_numbers or hasattr(x, "items") or hasattr(x, "nnz"))
        if type(x) is not dict and (hasattr(x, "nnz") or not hasattr(x, "keys")):
            return False
        if not len(keys := x.keys()):
            return self.layout.is_open or self.has_categories
        if isinstance(next(iter(keys)), str):
            return True
        if self.is_named:
            return any(isinstance(as_name(key), str) for key in keys)
        return self.layout.is_open or {*map(as_name, keys)} >= {*self.needed}

    def row(self, cells: Any) -> dict[int, float]:
        """One raw row as {matrix column: value}."""
        return RowScan(self.layout, self.width, False).one(cells)

    def grown(self, grow: Callable[[Layout], Result]) -> tuple[Result, "Encoding"]:
        """Let `grow` add to the layout; or to a copy, if it is closed or has grown since."""
        with (layout := self.layout).lock:
            if layout.is_open and self._is_current():
                return grow(layout), self if self._is_current() else Encoding(layout)
        return Encoding.from_state(self.state() | {"open": True}).grown(grow)

    def _is_current(self) -> bool:
        return self.layout.width == self.width and len(self.layout.parts) == self._count

    def state(self) -> dict[str, Any]:
        """The encoding as plain values and arrays."""
        parts = state_of(self.parts, self.width)
        return {"parts": parts, "width": self.width, "open": self.layout.is_open}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(Layout.from_state(state, bool(state.get("open"))))

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoding.from_state, (self.state(),)
