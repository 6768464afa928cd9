"""From a model's parameters to the differences that the data can tell.

Every row has one level of a categorical column, so only the differences between its levels affect
a score; and in softmax, only those between classes. The rest is set by the penalty alone.
"""

from dataclasses import dataclass

import numpy as np

from fastlr.data.matrix import FloatArray, IntArray, Matrix
from fastlr.model import Model


@dataclass(frozen=True, eq=False)
class Contrasts:
    """Each group of levels becomes differences from its first, which is added to `base`.

    `base` is the intercept, or without one the levels of the first categorical column.
    `references` are the columns that are 0 by definition, whether by this or by the encoding.
    """

    groups: list[IntArray]
    base: IntArray
    references: IntArray

    @classmethod
    def of(cls, model: Model, X: Matrix, weights: FloatArray, intercept: bool) -> "Contrasts":
        base = np.array([X.shape[1]])
        if model.encoding is None:
            return cls([], base, np.arange(0))
        empty = model.encoding.is_reference
        groups = [span for span in model.encoding.categories.values() if not empty[span].any()]
        if groups:
            # A level that no row has cannot be the one that the others are set against.
            is_empty = X.squares(weights) == 0
            groups = [np.roll(span, -np.argmin(is_empty[span])) for span in groups]
            base = base if intercept else groups.pop(0)
        firsts = np.array([span[0] for span in groups], dtype=np.int64)
        return cls(groups, base, np.union1d(np.flatnonzero(empty), firsts))

    def __call__(self, parameters: FloatArray) -> FloatArray:
        """For an array with a row for each column of [X 1], and then an axis of outputs."""
        result = against_first_class(parameters).copy()
        for span in self.groups:
            first = result[span[0]].copy()
            result[span] -= first
            result[self.base] += first
        return result


def against_first_class(parameters: FloatArray) -> FloatArray:
    return parameters[:, 1:] - parameters[:, :1] if parameters.shape[1] > 1 else parameters
