"""Tf-idf columns for the terms of a text, as scikit-learn's TfidfVectorizer defines them."""

from typing import Any

import numpy as np

from fastlr._encoding import Block, Cells
from fastlr.data.matrix import IntArray
from fastlr.encoders import levels
from fastlr.encoders.descriptions import ANALYZERS, NORMS, Text
from fastlr.encoders.fields import Key, KeyedField, Members, Tally, rows_meant
from fastlr.encoders.levels import place
from fastlr.encoders.vocabulary import Vocabulary, counts_from, narrowed


class TextField(KeyedField):
    PRUNING = ("min_df", "max_df", "max_features")
    WIDE = True
    description: Text
    # The rows that it learnt from, and how many of them had each of its first columns.
    documents = 0
    frequencies: IntArray | None = None

    def __init__(self, key: Key, description: Text) -> None:
        super().__init__(key, description)
        text, stop_words = self.description, None
        if isinstance(text.stop_words, str):
            from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

            text.stop_words = ENGLISH_STOP_WORDS
        if text.stop_words is not None:
            text.stop_words = sorted(text.stop_words)
            words = Vocabulary.of(text.stop_words)
            stop_words = words.dictionary(np.zeros(len(words), dtype=np.int32))
        analyzer, norm = 1 + ANALYZERS.index(text.analyzer), NORMS.index(text.norm)
        options = text.lowercase, text.binary, text.sublinear_tf
        self.read_as_text((analyzer, *text.ngram_range, *options, norm), stop_words)

    def learn(self, members: Members, threads: int) -> list[Block]:
        found, text = self.search(members, threads), self.description
        self.documents = members[0].rows
        if self.hash_bits:
            blocks = [block for block, _ in found]
            if text.use_idf:
                frequencies = np.zeros(self.size, dtype=np.int64)
                for block in blocks:
                    block.tally(frequencies)
                self._weigh(frequencies)
            return blocks
        tally = Tally(found, threads)
        del found  # Each thread's own keys are as large as the vocabulary.
        if not (len(tally.keys) or self.grows):
            raise ValueError(
                f"{place(self.key)} gives an empty vocabulary: it has only stop words, or no word "
                "of two characters, or fewer words than the shortest n-gram"
            )
        counts = tally.counts(totals=text.max_features is not None and not text.binary)
        self.vocabulary, frequencies, columns = tally.keys, counts[0], None
        if text.changed(*self.PRUNING):
            chosen = self._chosen(frequencies, counts[-1])
            self.vocabulary, frequencies = tally.keys.take(chosen), frequencies[chosen]
            columns = tally.columns_of(chosen)
        self.size = len(self.vocabulary)
        if text.use_idf:
            self._weigh(frequencies)
        return tally.blocks(columns)

    def _chosen(self, frequencies: IntArray, totals: IntArray) -> IntArray:
        text = self.description
        least, most = (rows_meant(it, self.documents) for it in (text.min_df, text.max_df))
        chosen = np.flatnonzero((frequencies >= least) & (frequencies <= most))
        if len(chosen) == 0:
            raise ValueError(
                f"no term of {place(self.key)} is in from {least:g} to {most:g} of its "
                f"{self.documents} rows; lower min_df or raise max_df"
            )
        if text.max_features is None or len(chosen) <= text.max_features:
            return chosen
        # The same sort of the same type as scikit-learn's, so that ties fall the same way.
        return np.sort(chosen[(-totals[chosen].astype(np.float64)).argsort()[: text.max_features]])

    def _weigh(self, frequencies: IntArray) -> None:
        """A term that a stream adds later counts as having been in one row."""
        self.frequencies = narrowed(frequencies)
        rows = 1.0 + max(1, self.documents)
        self.set_idf(1 + np.log(rows / (1 + frequencies)), 1 + np.log(rows / 2))

    def admit(self, member: int, cells: Cells, first_row: int, learning: bool) -> None:
        if cells.has_lists:
            row, found = cells.first_list, "a list; join its words with spaces"
        elif cells.kinds & ~levels.STRING_KIND:
            row, key = cells.first_of(~levels.STRING_KIND)
            found = {
                levels.MISSING: "a missing value; fill it with an empty string",
                levels.BYTES: "bytes; decode them",
                levels.NUMBER: "a number",
            }.get(key[:1], "another type")
        else:
            return
        raise ValueError(
            f"{place(self.key)} must hold strings for Text, but row {first_row + row} has {found}"
        )

    def labels(self, keys: Vocabulary) -> list[str]:
        terms = keys.values()
        return terms if self.key is None else [f"{self.key}={term}" for term in terms]

    def state(self, width: int) -> dict[str, Any]:
        state, frequencies = super().state(width), self.frequencies
        if frequencies is not None:
            if self.hash_bits:
                used = np.flatnonzero(frequencies)
                state["learnt"]["buckets"], frequencies = narrowed(used), frequencies[used]
            state["learnt"] |= {"documents": self.documents, "frequencies": frequencies}
        return state

    def restore(self, learnt: dict[str, Any]) -> None:
        super().restore(learnt)
        if self.description.use_idf:
            self.documents, frequencies = (
                int(learnt["documents"]),
                counts_from(learnt["frequencies"]),
            )
            if self.hash_bits:
                frequencies, used = np.zeros(self.size, dtype=np.int64), frequencies
                frequencies[counts_from(learnt["buckets"])] = used
            if len(frequencies) != self.size or frequencies.max(initial=0) > self.documents:
                raise ValueError(f"the frequencies of {place(self.key)} do not match its terms")
            self._weigh(frequencies)
