"""Tell what a table's column holds, and convert its cells. Arrow does the work on each."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import Any, Literal, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

# A "code" is a category whose levels are integers.
Kind: TypeAlias = Literal["number", "code", "category", "text"]

MISSING = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"]
# These may be levels, but among numbers they are gaps.
NO_NUMBER = [*MISSING, "?", "None"]
NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
# Also numbers as people write them, which must not pass for levels: 12,5 and $1,200 and 15%.
LIKE_NUMBER = rf"(?i){NUMBER}|^[-+−($€£ ]*\p{{Nd}}[\p{{Nd}}.,' \x{{a0}}]*[ %$€£)]*$|^(true|false)$"  # noqa: RUF001
CODE = r"^-?(0|[1-9]\d{0,17})(\.0*)?$"
# The cells of each block by which a column's kind is judged.
JUDGED_CELLS = 256


class CellError(ValueError):
    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


def column_key(name: str) -> str:
    """What must be equal for two names to be of one column."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def is_list(cells: Any) -> bool:
    return isinstance(cells.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def holds_numbers(parts: Iterable[Any], typed: bool) -> bool | None:
    """Whether most cells are numbers; None if all are missing. A `typed` file's text is text."""
    numbers = present = 0
    for cells in parts:
        if not _is_text(cells) or typed:
            count = min(len(cells) - cells.null_count, JUDGED_CELLS)
            present, numbers = present + count, numbers + count * _is_numeric(cells)
            continue
        sample = _present(cells[:JUDGED_CELLS], NO_NUMBER).drop_null()
        sample = sample if len(sample) else _present(cells, NO_NUMBER).drop_null()[:JUDGED_CELLS]
        present += len(sample)
        numbers += pc.sum(pc.match_substring_regex(sample, LIKE_NUMBER), min_count=0).as_py()
    return 2 * numbers > present if present else None


def holds_codes(parts: Iterable[Any], typed: bool) -> bool:
    """Whether every cell is missing, a Boolean, or a whole number as a program would write it."""
    for cells in parts:
        if pa.types.is_integer(cells.type) or pa.types.is_boolean(cells.type):
            continue
        if is_list(cells) or (typed and _is_text(cells)):
            return False
        levels = as_category(pc.unique(cells))
        if not pc.all(pc.match_substring_regex(levels, CODE), min_count=0).as_py():
            return False
    return True


def holds_long_ids(parts: list[Any]) -> bool:
    """Whether some of these numbers are too large for float64 to tell neighbours apart."""
    return any((pc.max(pc.abs(as_numbers(cells))).as_py() or 0.0) >= 2.0**53 for cells in parts)


def convert(cells: Any, kind: Kind, levels: Collection[str] = ()) -> Any:
    """Float64, int64 or strings, in which a missing cell is null; but a missing text is empty.

    `levels` are markers of a missing cell that this category has as levels.
    """
    if is_list(cells):
        if kind in ("category", "code"):
            return cells
        raise CellError(0, f"is a list, and not a {kind}")
    if kind == "text":
        return cells.cast(pa.string()).fill_null("")
    if kind == "category":
        return as_category(cells, levels)
    return as_numbers(cells) if kind == "number" else as_codes(cells)


def as_category(cells: Any, levels: Collection[str] = ()) -> Any:
    if pa.types.is_boolean(cells.type):
        return pc.if_else(cells, "True", "False")
    return _present(cells.cast(pa.string()), [it for it in MISSING if it not in levels])


def as_codes(cells: Any) -> Any:
    if pa.types.is_integer(cells.type):
        return cells
    cells = as_category(cells)
    try:
        return cells.cast(pa.int64())
    except pa.ArrowInvalid:
        plain = _as_digits(cells)
        _require(cells, pc.match_substring_regex(plain, CODE), "a whole number, as in training")
        return pc.replace_substring_regex(plain, r"\..*", "").cast(pa.int64())


def as_numbers(cells: Any) -> Any:
    cells = cells if _is_numeric(cells) else cells.cast(pa.string())
    try:
        numbers = cells.cast(pa.float64(), safe=False)
    except pa.ArrowInvalid:
        numbers = _with_gaps(_present(cells, NO_NUMBER))
    if pc.all(pc.is_finite(numbers), min_count=0).as_py():
        return numbers
    _require(cells, pc.invert(pc.is_inf(numbers)), "a finite number")
    return pc.if_else(pc.is_nan(numbers), None, numbers)


def _with_gaps(cells: Any) -> Any:
    try:
        return cells.cast(pa.float64())
    except pa.ArrowInvalid:
        plain = _as_digits(cells)
        _require(cells, pc.match_substring_regex(plain, NUMBER), "a number")
        return plain.cast(pa.float64())


def _as_digits(cells: Any) -> Any:
    """False and true, in any case, as 0 and 1."""
    plain = pc.ascii_lower(cells)
    for word, digit in (("false", "0"), ("true", "1")):
        plain = pc.if_else(pc.equal(plain, word), digit, plain)
    return plain


def _require(cells: Any, is_valid: Any, expected: str) -> None:
    if (row := pc.index(is_valid, False).as_py()) >= 0:
        cell = str(cells[row].as_py())
        hint = "; write it with a decimal point and no other marks" * bool(
            re.fullmatch(r"\W*\d[\W\d]*", cell) and expected == "a number"
        )
        raise CellError(row, f"is {cell[:60]!r}, which is not {expected}{hint}")


def _present(cells: Any, markers: list[str]) -> Any:
    missing = pc.is_in(cells, pa.array(markers, cells.type))
    return pc.if_else(missing, None, cells) if pc.any(missing).as_py() else cells


def _is_text(cells: Any) -> bool:
    return bool(pa.types.is_string(cells.type))


def _is_numeric(cells: Any) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal
    return any(test(cells.type) for test in tests)
