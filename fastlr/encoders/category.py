"""One-hot columns for the levels of a column, or of a cross."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from fastlr._encoding import Block, Cells
from fastlr.encoders import levels
from fastlr.encoders.descriptions import Category
from fastlr.encoders.fields import Key, KeyedField, Members, Tally, rows_meant
from fastlr.encoders.levels import VALUE_KINDS, label, place, shown
from fastlr.encoders.vocabulary import Vocabulary


class CategoryField(KeyedField):
    PRUNING = ("min_frequency",)
    description: Category
    has_lists = False
    # Which of its first columns is left empty, and which takes unseen levels; or -1.
    reference_level = pooled_level = -1

    def __init__(self, key: Key, description: Category) -> None:
        super().__init__(key, description)
        self.kinds = [0] * len(self.members)

    def learn(
        self, members: Members, threads: int, listed: Sequence[Any], declared: bool, first: bool
    ) -> list[Block]:
        """Levels go in the order of `listed`, and then in sorted order.

        `declared` keeps listed levels that do not occur. `first` makes the first the reference.
        """
        found = self.search(members, threads)
        self.has_lists = any(cells.has_lists for cells in members)
        if self.hash_bits:
            return [block for block, _ in found]
        least = rows_meant(self.description.min_frequency, members[0].rows)
        reference = self._reference_key()
        extra = [Vocabulary.of(listed), reference] if len(listed) or len(reference) else []
        tally = Tally(found, threads, *extra)
        self.vocabulary, columns = tally.keys, None
        if extra or least > 1:
            columns = self._choose(tally, len(found), least, declared)
        self.size = len(self.vocabulary)
        if first and self.size and self.reference_level < 0 and not self.has_lists:
            self.reference_level = 0
        if self.reference_level >= 0:
            columns = np.arange(self.size, dtype=np.int32) if columns is None else columns
            columns[columns == self.reference_level] = -1
        return tally.blocks(columns)

    def _reference_key(self) -> Vocabulary:
        if (level := self.description.reference) is None:
            return Vocabulary.of([])
        parts = level if len(self.members) > 1 else [level]
        if not isinstance(parts, tuple | list) or len(parts) != len(self.members):
            raise ValueError(f"the reference of {place(self.key)} needs a level for each column")
        keys = (Vocabulary.of([part]).content.tobytes() for part in parts)
        return Vocabulary.of_key(levels.SEPARATOR.join(keys))

    def _choose(self, tally: Tally, parts: int, least: float, declared: bool) -> Any:
        """Order the levels and pool the rare ones. Returns each key's column."""
        (rows,) = tally.counts()
        listed, reference = tally.places[parts:] or [np.empty(0, dtype=np.int32)] * 2
        kept, is_listed = rows >= max(least, 1), np.zeros(len(rows), dtype=bool)
        is_listed[listed] = True
        kept |= is_listed & (rows == 0) & declared
        if not kept[reference].all() and not self.grows:
            raise ValueError(
                f"the reference {shown(self.description.reference)} is not a level of "
                f"{place(self.key)}" + ", or is too rare" * (least > 1)
            )
        kept[reference] = True
        chosen = np.append(listed[kept[listed]], np.flatnonzero(kept & ~is_listed))
        self.vocabulary = tally.keys.take(chosen)
        if rows[~kept].any():
            self.pooled_level = len(chosen)
            pool = Vocabulary.of_key(levels.INFREQUENT)
            self.vocabulary = Vocabulary.joined([self.vocabulary, pool])
        columns = tally.columns_of(chosen, self.pooled_level)
        self.reference_level = int(columns[reference].max(initial=-1))
        return columns

    def settle(self) -> None:
        """Tell compiled code of the special levels, once `start` is known."""
        self.reference, self.fallback = (
            self.start + level if level >= 0 else -1
            for level in (self.reference_level, self.pooled_level)
        )
        self.strict = self.reference >= 0 and self.fallback < 0

    def admit(self, member: int, cells: Cells, first_row: int, learning: bool) -> None:
        """The number 7 is not the level "7"; calling it unseen would drop the column silently."""
        known = self.kinds[member] & VALUE_KINDS
        if not known:
            self.kinds[member] = cells.kinds if learning else 0
        elif stray := cells.kinds & VALUE_KINDS & ~known:
            row, key = cells.first_of(stray)
            were = " and ".join(name for k, name in enumerate(levels.KIND_NAMES) if known >> k & 1)
            raise ValueError(
                f"{place(self.members[member])} holds {_shown(key)} in row {first_row + row}, but "
                f"its levels were {were} in fit; convert it to match"
            )

    def refuse_unseen(self, key: bytes, row: int) -> NoReturn:
        raise ValueError(
            f"{place(self.key)} has the level {_shown(key)} in row {row}, which fit did not see, "
            "and which would score as the reference level. Correct it, or fit with a penalty and "
            "no reference, under which it adds nothing"
        )

    def refuse_combinations(self, limit: int, row: int) -> NoReturn:
        raise ValueError(
            f"the lists in row {row} give {place(self.key)} more than its limit of {limit:,} "
            "combinations a row; cross fewer or shorter lists"
        )

    def labels(self, keys: Vocabulary) -> list[str]:
        values, count = keys.values(), len(self.members)
        pooled = [values.pop()] if self.pooled_level >= 0 and count > 1 else []
        parts = []
        for member, (name, kinds) in enumerate(zip(self.members, self.kinds, strict=True)):
            prefix = "" if name is None else f"{name}="
            parts.append([prefix + label(value, kinds) for value in values[member::count]])
        pool = [f"{':'.join(map(str, self.members))}={label(key, 0)}" for key in pooled]
        return parts[0] if count == 1 else [*map(":".join, zip(*parts, strict=True)), *pool]

    def state(self, width: int) -> dict[str, Any]:
        state = super().state(width)
        state["reference"] = None  # It may be of any type, and its place says all.
        state["learnt"] |= {
            "kinds": list(self.kinds),
            "lists": self.has_lists,
            "by_text": self.by_text,
            "reference": self.reference_level,
            "pooled": self.pooled_level,
        }
        return state

    def restore(self, learnt: dict[str, Any]) -> None:
        super().restore(learnt)
        self.kinds = [int(kinds) & 0xFFFF for kinds in learnt["kinds"]]
        self.has_lists, self.by_text = bool(learnt["lists"]), bool(learnt["by_text"])
        self.reference_level, self.pooled_level = int(learnt["reference"]), int(learnt["pooled"])
        special = self.reference_level, self.pooled_level
        if len(self.kinds) != len(self.members) or not all(-1 <= k < self.size for k in special):
            raise ValueError(f"the levels of {place(self.key)} do not match its settings")
        self.settle()


def _shown(key: bytes) -> str:
    values = Vocabulary.of_key(key).values()
    return ", ".join(shown(label(it, 0))[1:-1] if type(it) is bytes else shown(it) for it in values)
