"""Half the squared error, for least squares and the lasso."""

from dataclasses import replace

import numpy as np

from fastlr.data.matrix import FloatArray
from fastlr.data.shards import Shard
from fastlr.families.family import Family, Terms
from fastlr.kernels import terms as kernels


class Gaussian(Family):
    radius = np.inf

    def fill(self, shard: Shard, first: int, last: int, terms: Terms) -> float:
        rows, fill = (shard.y, shard.weights, self.outputs), shard.backend(kernels.gaussian_terms)
        return fill(first, last, terms.scores, *rows, terms.residuals, terms.hessians)

    def scores_of(self, means: FloatArray) -> FloatArray:
        return means

    def check(self, y: FloatArray) -> None:
        if max(y.max(initial=0.0), -y.min(initial=0.0)) > 1e140:
            raise ValueError("the sum of squares of y overflows; rescale it")

    def coded(self, shard: Shard) -> Shard:
        """An offset only moves the target."""
        shard = super().coded(shard)
        if shard.offsets is None:
            return shard
        return replace(shard, y=shard.y - shard.offsets, offsets=None)
