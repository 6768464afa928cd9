"""Cells as keys: strings of bytes that are equal when the cells are, and that sort as they do.

A string's key is its UTF-8. Any other begins with a byte that UTF-8 never has, which tells its
kind. csrc/encoding/cells.pxi makes the keys of strings and numbers; rarer cells come here.
"""

import datetime
import math
import re
from collections.abc import Mapping
from decimal import Decimal
from enum import Enum
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

# A column's name. None stands for X itself, when that is one column.
Name: TypeAlias = str | float | None

NUMBER, DATE, INSTANT, DURATION, OTHER, BYTES, SEPARATOR, MISSING = map(bytes, zip(range(248, 256)))
# The key of the column that pools rare levels.
INFREQUENT = MISSING + b"infrequent"

# Bit k of a set of kinds. A missing cell is bit 8, and bits from 9 tell how numbers were written.
KIND_NAMES = (
    "strings", "numbers", "dates", "dates with a time zone", "durations", "other objects", "bytes"
)  # fmt: skip
STRING_KIND, NUMBER_KIND, VALUE_KINDS, MISSING_KIND = 1, 2, 0x7F, 1 << 8
BOOL_STYLE, INT_STYLE, FLOAT_STYLE = 1 << 9, 1 << 10, 1 << 11

# What a cell of a numeric column may be. The commonest come first, for speed.
NUMBER_TYPES = (float, int, Real, Decimal, np.bool_)
LIST_TYPES = (list, tuple, set, frozenset, np.ndarray)
NUMERAL = rb"[ \t]*+[-+]?+(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?+\d++)?+[ \t]*+"
# How much of a cell a message shows.
SHOWN_CHARACTERS = 60


def is_missing(cell: Any) -> bool:
    return cell is None or type(cell).__name__ in ("NAType", "NaTType")


def plain(cell: Any, by_text: bool = False) -> Any:
    """A cell as a str, an int of 64 bits, a float or None; or as its key; or as it is, if a list.

    `by_text` is for version 1 models, which kept dates, intervals and the like as their text.
    """
    if isinstance(cell, Enum) and isinstance(cell, str | int):
        cell = cell.value
    if isinstance(cell, np.ndarray) and cell.ndim == 0:
        cell = cell[()]
    if is_missing(cell):
        return None
    if isinstance(cell, str):
        return str.__str__(cell)
    if isinstance(cell, bytes | bytearray):
        return BYTES + repr(bytes(cell)).encode()
    if isinstance(cell, np.datetime64 | np.timedelta64):
        cell = cell.astype(f"{cell.dtype.kind}8[us]").item()
        return plain(cell, by_text)
    if isinstance(cell, bool | np.bool_):
        return bool(cell)
    if by_text and not isinstance(cell, int | float | np.number):
        return str(cell)
    if isinstance(cell, NUMBER_TYPES):
        return _plain_number(cell)
    return cell if isinstance(cell, LIST_TYPES) else key_of_other(cell)


def _plain_number(cell: Any) -> Any:
    if not isinstance(cell, int | np.integer) and not (math.isfinite(cell) and cell == int(cell)):
        return float(cell)
    if abs(int(cell)) >> 64:
        return OTHER + str(int(cell)).encode()
    return float(cell) if isinstance(cell, float | np.floating) else int(cell)


def key_of_other(cell: Any) -> bytes:
    """A date is its midnight, a time with a zone is its instant, and an interval is its ends."""
    kind, text = OTHER, cell
    if isinstance(cell, datetime.datetime) and cell.utcoffset() is not None:
        kind, text = INSTANT, cell.astimezone(datetime.UTC).isoformat(" ")
    elif isinstance(cell, datetime.date):
        kind, text = DATE, str(cell).removesuffix(" 00:00:00")
    elif isinstance(cell, datetime.timedelta):
        kind, text = DURATION, datetime.timedelta(cell.days, cell.seconds, cell.microseconds)
    elif type(cell).__name__ == "Interval":
        ends = [int(it) if isinstance(it, float) and it.is_integer() else it for it in _ends(cell)]
        text = f"{'(['[cell.closed_left]}{ends[0]}, {ends[1]}{')]'[cell.closed_right]}"
    return kind + str(text).encode(errors="backslashreplace")


def _ends(interval: Any) -> tuple[Any, Any]:
    return interval.left, interval.right


def label(level: str | float | bytes, kinds: int) -> str:
    """The text of a value from `read_levels`, in a column of these kinds."""
    if isinstance(level, bytes):
        special = {MISSING: "<missing>", INFREQUENT: "<infrequent>"}
        return special.get(level) or level[1:].decode(errors="replace")
    if isinstance(level, str):
        return level
    style = kinds & (BOOL_STYLE | INT_STYLE | FLOAT_STYLE)
    if style == BOOL_STYLE and level in (0, 1):
        return str(bool(level))
    return str(float(level) if style == FLOAT_STYLE else level)


def as_name(name: Any) -> Name:
    """A column's name as a value that a model file can hold."""
    name = name.item() if isinstance(name, np.number | np.bool_ | np.str_) else name
    name = name.value if isinstance(name, Enum) and isinstance(name, str | int) else name
    return name if type(name) in (str, int, float, bool) and name == name else str(name)


def named_cells(row: Any, number: int) -> dict[Name, Any]:
    if not isinstance(row, Mapping) and not hasattr(row, "keys"):
        raise TypeError(f"row {number} of X is {shown(row)}; every row must be a dict")
    return {as_name(name): row[name] for name in row.keys()}  # noqa: SIM118


def as_number(cell: Any, name: Name, row: int) -> float:
    """The cell as a float, with NaN for a missing one."""
    if isinstance(cell, NUMBER_TYPES) and not isinstance(cell, np.timedelta64):
        try:
            return float(cell)
        except OverflowError:
            return math.inf
    if is_missing(cell):
        return math.nan
    raise ValueError(f"{place(name)} must hold numbers, but has {shown(cell)} in row {row}")


def is_numeral(text: str) -> bool:
    return re.fullmatch(NUMERAL, text.encode(errors="replace")) is not None


def not_a_number(value: float, name: Name, row: int) -> ValueError:
    if value == value:
        return ValueError(f"Input X contains infinity in row {row}, column {name!r}; remove it")
    return ValueError(
        f"Input X contains NaN in row {row}, column {name!r}; remove or impute that value, or "
        f"pass {remedy(name, 'Number(missing=' + repr('mean') + ')')}"
    )


def place(name: Name | tuple[Name, ...]) -> str:
    """A column or a cross, for a message."""
    if isinstance(name, tuple):
        return f"the cross {name!r}"
    return "X" if name is None else f"column {name!r} of X"


def remedy(name: Name | tuple[Name, ...], description: str) -> str:
    return f"features={description}" if name is None else f"features={{{name!r}: {description}}}"


def shown(cell: Any) -> str:
    """A cell for a message: quoted, on one line, and short."""
    text = repr(cell[: SHOWN_CHARACTERS + 1] if isinstance(cell, str | bytes) else cell)
    text = text if text.isprintable() else ascii(text)
    return text if len(text) <= SHOWN_CHARACTERS else text[:SHOWN_CHARACTERS] + "..."
