"""Log loss: the binomial family, for two classes or many labels, and the multinomial."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr.data.matrix import FloatArray
from fastlr.data.shards import Shard
from fastlr.families.family import Family, Terms
from fastlr.kernels import terms as kernels

# The intercept of a class with no weight, below the others'. Its probability rounds to zero.
ABSENT = -1000.0


class Categorical(Family):
    """Only the classes that are `present`, which have weight, are fitted."""

    classes: NDArray[Any]
    link = "logit"

    def __init__(self, classes: NDArray[Any], present: NDArray[np.bool_]) -> None:
        self.classes, self.present = classes, present
        count = int(np.count_nonzero(present))
        self.outputs, self.absent = count - (not self.coupled), count < len(present)

    def expanded(self, parameters: FloatArray) -> FloatArray:
        if self.coupled:
            parameters[-1] -= parameters[-1].mean()
        if not self.absent:
            return parameters
        known = parameters * [-0.5, 0.5] if self.outputs == 1 else parameters
        whole = np.zeros((len(parameters), len(self.classes)))
        whole[-1] = known[-1].min(initial=0.0) + ABSENT
        whole[:, self.present] = known if self.outputs else 0.0
        return whole if len(self.classes) > 2 else np.diff(whole)

    def suits(self, shard: Shard) -> bool:
        others = 1.0 if self.coupled else shard.weights @ (1.0 - shard.y)
        return bool(np.all(self.target_sums(shard) * others > 0.0))

    def narrowed(self, parameters: FloatArray) -> FloatArray | None:
        return None if self.absent else super().narrowed(parameters)


class Binomial(Categorical):
    """`y` is (rows, 1): each row's share of the second class. With one class there is no output."""

    def fill(self, shard: Shard, first: int, last: int, terms: Terms) -> float:
        count, weights = self.outputs, shard.weights
        if count > 1:
            if "repeated weights" not in shard.cache:
                shard.cache["repeated weights"] = weights.repeat(count)
            weights = shard.cache["repeated weights"]
        arrays = terms.scores, shard.y, weights, terms.residuals, terms.hessians
        return shard.backend(kernels.binomial_terms)(first * count, last * count, *arrays)

    def scores_of(self, means: FloatArray) -> FloatArray:
        return np.log(means) - np.log(np.maximum(1.0 - means, 1e-17))


class MultiLabel(Binomial):
    """`y` has a column for each label that varies. The others have the value `constants`."""

    link = "multilabel"

    def __init__(self, varies: NDArray[np.bool_], constants: NDArray[np.bool_]) -> None:
        super().__init__(np.arange(len(varies)), varies)
        self.outputs, self.constants = int(np.count_nonzero(varies)), constants

    def expanded(self, parameters: FloatArray) -> FloatArray:
        whole = np.zeros((len(parameters), len(self.classes)))
        whole[-1] = np.where(self.constants, -ABSENT, ABSENT)
        whole[:, self.present] = parameters
        return whole


class Multinomial(Categorical):
    """`y` is a vector of labels that count from 0, or (rows, outputs) shares."""

    coupled = True

    def fill(self, shard: Shard, first: int, last: int, terms: Terms) -> float:
        fill = shard.backend(kernels.multinomial_terms)
        rows = *self.kernel_targets(shard), shard.weights, self.outputs
        return fill(first, last, terms.scores, *rows, terms.residuals, terms.hessians)

    def scores_of(self, means: FloatArray) -> FloatArray:
        logs = np.log(means)
        return logs - logs.mean()

    def target_sums(self, shard: Shard) -> FloatArray:
        if shard.y.ndim == 2:
            return super().target_sums(shard)
        return np.bincount(shard.y, shard.weights, self.outputs).astype(np.float64)
