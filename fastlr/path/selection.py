"""Choose a penalty from the scores of held-out rows.

Arrays are (paths, penalties), after any axis of folds, and each path starts at its strongest.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fastlr.data.matrix import FloatArray

# Mean scores within this share of each other are tied.
TIE = 1e-12


@dataclass(frozen=True, eq=False)
class Curve:
    """Each penalty's mean score with its standard error, and minus its mean loss, for ties."""

    means: FloatArray
    errors: FloatArray
    neg_losses: FloatArray
    # The folds that had no score for any penalty.
    dropped: int = 0

    @classmethod
    def of(cls, scores: FloatArray, neg_losses: FloatArray) -> Self:
        """Over the folds that have a score. A penalty that lacks one of those has a mean of NaN."""
        defined = np.isfinite(scores)
        kept = np.asarray(defined.any(axis=(1, 2)))
        if not kept.any() or not defined[kept].all(axis=0).any():
            raise NoScore("finite")
        scores, count = np.where(defined, scores, np.nan)[kept], np.count_nonzero(kept)
        errors = scores.std(axis=0) / np.sqrt(count - 1 if count > 1 else np.nan)
        return cls(scores.mean(axis=0), errors, neg_losses[kept].mean(0), int(len(kept) - count))

    def best(self) -> tuple[int, int]:
        """The highest score; among ties the lowest loss, and then the strongest penalty."""
        if not np.isfinite(self.means).any():
            raise NoScore("leave-one-out", "some row alone determines its own prediction")
        top = np.nanmax(self.means)
        ranks = np.where(self.means >= top - TIE * abs(top), self.neg_losses, np.nan)
        path, place = np.unravel_index(np.nanargmax(ranks), ranks.shape)
        return int(path), int(place)

    def chosen(self, rule: str) -> tuple[int, int]:
        """By "1se": the strongest penalty on the best's path within one error of its score."""
        path, place = self.best()
        if rule == "best":
            return path, place
        if np.isnan(error := self.errors[path, place]):
            raise ValueError(
                "select='1se' needs the standard error of the best score, which takes two folds "
                "that have a score, or leave-one-out squared errors; change cv, or use 'best'"
            )
        return path, int(np.argmax(self.means[path] >= self.means[path, place] - error))


class NoScore(ValueError):
    def __init__(self, scoring: object, cause: object = None) -> None:
        why = cause or "each has too few rows, or lacks a class that the score needs"
        super().__init__(f"no penalty can be chosen, as the folds give no {scoring} score: {why}")
