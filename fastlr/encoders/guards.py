"""Refuse to give a level to each value of a column that nobody called a category, and is none."""

import re

import numpy as np

from fastlr._encoding import Cells
from fastlr.encoders import levels
from fastlr.encoders.levels import NUMBER_KIND, NUMERAL, STRING_KIND, Name, place, remedy, shown
from fastlr.encoders.vocabulary import Vocabulary

# Thai, Chinese, Japanese and the like have no spaces, so three characters count as a word.
WORD = r"[\u0e00-\ud7ff]{1,3}|[^\s\u0e00-\ud7ff]+"
# A number as people write it: 12,5 and $1,200.50 and 15%.
AMOUNT = r"\s*[-+(]?[$€£]? ?-?\d+(?:[,.'\s]\d{3})*(?:[,.]\d+)?\s?[%$€£]?\)?\s*"
RARE_KINDS = levels.VALUE_KINDS & ~(STRING_KIND | NUMBER_KIND)
# Levels that are looked at before all are.
SAMPLE = 100
# Fewer numerals than this, or than this many for each other level, are as likely codes or ranges.
NUMERALS = 10
# Fewer levels than this cannot be told from a category's, whatever they hold.
FEW_LEVELS = 20
# The words of a level that is a sentence, and of one that is a name or a phrase.
SENTENCE_WORDS, PHRASE_WORDS = 8, 3


def require_category(name: Name, cells: Cells, keys: Vocabulary) -> None:
    """Raise if these levels are numbers that were read as text, or are free text."""
    otherwise = f"If its values are categories, pass {remedy(name, 'Category()')}"
    if cells.has_lists or cells.kinds & RARE_KINDS:
        row = cells.first_list if cells.has_lists else cells.first_of(RARE_KINDS)[0]
        raise TypeError(
            f"{place(name)} has neither a number nor a string in row {row}; convert it. {otherwise}"
        )
    if cells.kinds & NUMBER_KIND:
        row, key = cells.first_of(STRING_KIND)
        raise _stray(name, key, row, otherwise, f" (as in row {cells.first_of(NUMBER_KIND)[0]})")
    count = len(keys) - bool(cells.kinds & levels.MISSING_KIND)
    if count <= NUMERALS:
        return
    keys = Vocabulary(keys.data, keys.bounds[: count + 1])
    sample = keys.take(np.arange(0, count, -(-count // SAMPLE))).values()
    numerals = [it for it in sample if levels.is_numeral(it)]
    is_distinct = count >= FEW_LEVELS and 2 * count > cells.rows
    is_numeric = len(numerals) >= NUMERALS * (len(sample) - len(numerals))
    if is_numeric and (word := _first_word(keys)) is not None:
        raise _stray(name, word, cells.first_row(word), otherwise)
    amounts = [it for it in sample if levels.is_numeral(it) or re.fullmatch(AMOUNT, it[:400])]
    marked = [it for it in amounts if re.search("[.,%$€£]", it)]
    if is_distinct and marked and len(amounts) >= NUMERALS * (len(sample) - len(amounts)):
        raise ValueError(
            f"{place(name)} holds numbers as text, such as {shown(marked[-1])}, and would "
            f"get a level for each; convert it to numbers. {otherwise}"
        )
    words = np.mean([len(re.findall(WORD, it[:400])) for it in sample])
    if words >= (PHRASE_WORDS if is_distinct else SENTENCE_WORDS if count >= SAMPLE else np.inf):
        raise ValueError(
            f"{place(name)} holds free text, such as {shown(sample[len(sample) // 2])}, with "
            f"{count:,} values in {cells.rows:,} rows; pass {remedy(name, 'Text()')}, or 'drop' "
            f"to leave it out. {otherwise}"
        )


def _first_word(keys: Vocabulary) -> bytes | None:
    """The first key that is not a numeral. The keys are sorted, so only the first can be empty."""
    content = keys.content
    if keys.bounds[1] and ord("0") <= content.min() and content.max() <= ord("9"):
        return None
    joined = np.insert(content, keys.bounds[1:], levels.SEPARATOR[0]).tobytes()
    rest = re.sub(rb"\A(?:%s%s)*+" % (NUMERAL, levels.SEPARATOR), b"", joined, count=1)
    return rest.partition(levels.SEPARATOR)[0] if rest else None


def _stray(name: Name, key: bytes, row: int, otherwise: str, where: str = "") -> ValueError:
    return ValueError(
        f"{place(name)} holds numbers{where}, but has the text "
        f"{shown(key.decode(errors='replace'))} in row {row}; correct that cell, or make it "
        "missing and pass "
        f"{remedy(name, 'Number(missing=' + repr('mean') + ')')}. {otherwise}"
    )
