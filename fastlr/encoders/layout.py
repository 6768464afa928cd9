"""The parts of an encoding and their columns: how they are laid out, added to, and saved."""

import threading
from collections.abc import Collection, Iterable
from itertools import islice
from typing import Any, Self, TypeAlias

import numpy as np

from fastlr import _encoding
from fastlr.encoders import levels
from fastlr.encoders.category import CategoryField
from fastlr.encoders.descriptions import Category, Description, Number, Text
from fastlr.encoders.fields import Field, Key, KeyedField, MeanField
from fastlr.encoders.levels import Name, as_name, named_cells, place, shown
from fastlr.encoders.tables import ragged, unusable
from fastlr.encoders.text import TextField
from fastlr.encoders.vocabulary import Vocabulary

# A plain number is only its matrix column, as a stream may have millions. A dropped one is None.
Part: TypeAlias = Field | int | None
FIELDS: dict[type, Any] = {Text: TextField, Category: CategoryField, Number: MeanField}
MAX_WIDTH = 2**31 - 1
MAX_CROSSED = 8


class Layout(_encoding.Layout):
    """Parts and columns are only ever appended, so every earlier Encoding is a prefix of it."""

    def __init__(self, is_open: bool) -> None:
        self.parts, self.crosses, self.is_open = {}, [], is_open
        self.lock = threading.Lock()  # Held by a thread that grows it.

    def new_part(self, key: Key, description: Description | None) -> Part:
        """A part that has no columns yet."""
        if description is None or description == Number():
            return None if description is None else -1
        field = FIELDS[type(description)](key, description)
        if self.is_open and isinstance(field, KeyedField):
            field.let_grow()
        return field

    def append(self, key: Key, part: Part) -> Part:
        """Give a part the next columns."""
        start, size = self.width, part.size if isinstance(part, Field) else part is not None
        if start + size > MAX_WIDTH:
            raise _too_wide()
        if isinstance(part, Field):
            part.start = start
        if isinstance(part, CategoryField):
            part.settle()
        self.width = start + size
        return self._hold(key, start if isinstance(part, int) else part)

    def _hold(self, key: Key, part: Part) -> Part:
        self.parts[key] = part
        if isinstance(key, tuple):
            self.crosses.append(part)
        return part

    def add_part(self, name: Name, cell: Any, row: int) -> Part:
        """For a new key of a stream: a number is a value, and a string or a list has levels."""
        if isinstance(cell, levels.NUMBER_TYPES):
            return self.append(name, -1) if cell == cell else None
        if isinstance(cell, (str, *levels.LIST_TYPES)):
            return self.append(name, self.new_part(name, Category()))
        if levels.is_missing(cell):
            return None
        raise unusable(name, f"{shown(cell)} in row {row}")

    def complete(self, row: Any, number: int) -> dict[Name, Any]:
        """The row under plain names, if it has every column that is read."""
        cells = named_cells(row, number)
        for name in read_columns(self.parts.items()):
            if name not in cells:
                raise ragged(name, number)
        return cells

    def prefix(self, count: int) -> list[tuple[Key, Part]]:
        return list(islice(self.parts.copy().items(), count))

    @classmethod
    def from_state(cls, state: dict[str, Any], is_open: bool) -> Self:
        """Parts, as `state_of` gave them; or a frame's columns and levels, from version 1."""
        layout = cls(is_open)
        if "levels" in state:
            layout._migrate(state)
            return layout
        for saved in state["parts"]:
            for key, part in layout._restored(dict(saved)):
                if key in layout.parts:
                    raise ValueError(f"{place(key)} is encoded twice")
                layout._hold(key, part)
        layout.width = int(state["width"])
        layout._require_whole()
        return layout

    def _restored(self, saved: dict[str, Any]) -> Iterable[tuple[Key, Part]]:
        if saved["kind"] in ("numbers", "dropped"):
            names = [as_name(name) if name is not None else None for name in saved["keys"]]
            if saved["kind"] == "dropped":
                return dict.fromkeys(names).items()
            return zip(names, range(saved["start"], saved["start"] + len(names)), strict=True)
        key, start, learnt = saved.pop("key"), saved.pop("start"), saved.pop("learnt")
        description = Description.from_state(saved)
        key = key if key is None else checked_key(key, description, ())
        field: Any = self.new_part(key, description)
        field.start = start
        field.restore(learnt)
        return [(key, field)]

    def _require_whole(self) -> None:
        """Every matrix column must belong to exactly one part."""
        runs = [np.array([[it, it + 1] for it in self.parts.values() if type(it) is int], np.int64)]
        for field in self.parts.values():
            if isinstance(field, Field):
                later = field.later if isinstance(field, KeyedField) else np.empty(0, np.int32)
                runs += [np.array([field.start, field.start + field.size]), np.c_[later, later + 1]]
        starts, ends = np.sort(np.concatenate([run.reshape(-1, 2) for run in runs]), axis=0).T
        is_whole = np.array_equal(np.append(starts, self.width), np.append(0, ends))
        if not is_whole or self.width > MAX_WIDTH or (None in self.parts and len(self.parts) > 1):
            raise ValueError("the encoder's parts do not add up to its columns")

    def _migrate(self, state: dict[str, Any]) -> None:
        for name, listed in zip(map(as_name, state["columns"]), state["levels"], strict=True):
            part = self.new_part(name, Number() if listed is None else Category())
            if isinstance(part, CategoryField):
                cells = _encoding.Cells()
                cells.add_objects(listed)
                part.vocabulary, part.size = Vocabulary.of(listed), len(listed)
                part.kinds, part.by_text = [cells.kinds], True
                part.reference_level = 0 if state["reference"] and listed else -1
            if name in self.parts or (
                isinstance(part, KeyedField) and len(part.vocabulary) != part.size
            ):
                raise ValueError("the frame's columns and levels do not match")
            self.append(name, part)


def require_room(parts: Iterable[tuple[Key, Part]]) -> None:
    """Hashed fields know their width before they read a row."""
    if sum(part.size for _, part in parts if isinstance(part, Field)) > MAX_WIDTH:
        raise _too_wide()


def _too_wide() -> ValueError:
    return ValueError(f"the features pass their limit of {MAX_WIDTH:,} columns; lower hash_bits")


def state_of(parts: Iterable[tuple[Key, Part]], width: int) -> list[dict[str, Any]]:
    """Each field, and each run of neighbouring numbers or of dropped columns, tagged by kind."""
    saved: list[dict[str, Any]] = [{"kind": None}]
    for key, part in parts:
        last, kind = saved[-1], "dropped" if part is None else "numbers"
        if isinstance(part, Field):
            saved.append(part.state(width))
        elif last["kind"] == kind and (part is None or part == last["start"] + len(last["keys"])):
            last["keys"].append(key)
        else:
            saved.append({"kind": kind, "keys": [key], "start": part})
    return saved[1:]


def read_columns(parts: Iterable[tuple[Key, Part]]) -> list[Name]:
    """The columns of X that these parts need."""
    keys = (key if isinstance(key, tuple) else (key,) for key, part in parts if part is not None)
    return list(dict.fromkeys(name for members in keys for name in members))


def checked_key(key: Any, description: Description | None, columns: Collection[Name]) -> Key:
    """A key of `features` as a name or a cross. A tuple that names a column is that column."""
    if not isinstance(key, tuple) or as_name(key) in columns:
        return as_name(key)
    names = tuple(map(as_name, key))
    if not isinstance(description, Category):
        raise ValueError(
            f"features has {description or 'drop'!r} for the cross {key!r}; give Category()"
        )
    if not 2 <= len(set(names)) == len(names) <= MAX_CROSSED:
        raise ValueError(
            f"the cross {shown(key)} must have from 2 to {MAX_CROSSED} distinct columns"
        )
    return names
