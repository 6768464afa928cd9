"""Model-sized sums over rows. Adding those of two blocks of rows gives those of both."""

import operator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from fastlr.backends.threads import run_parts
from fastlr.data.matrix import FloatArray, IntArray
from fastlr.data.shards import Shard
from fastlr.kernels import compensated

# Rows in a block for LAPACK: enough to repay a whole triangle for each.
BLOCK_ROWS = 1024


@dataclass(frozen=True, eq=False)
class Scatter:
    """Weighted sums of products of the columns [X y], about their means.

    Blocks are merged as by Chan, Golub and LeVeque, so that no offset is ever squared.

    Attributes
    ----------
    weight : float
        The sum of the rows' weights.
    mean, squares : ndarray of shape (features + targets,)
        Each column's mean, and its sum of squares about that.
    bulk : ndarray of shape (features + targets,)
        The sum of squares from which `squares` was found by subtraction. Rounding errors are in
        proportion to it.
    products : ndarray of shape (features, features + targets)
        It has no rows if only the squares were asked for.
    """

    weight: float
    mean: FloatArray
    squares: FloatArray
    bulk: FloatArray
    products: FloatArray

    @classmethod
    def centred(
        cls,
        weight: float,
        origin: FloatArray,
        sums: FloatArray,
        squares: FloatArray,
        products: FloatArray,
    ) -> Self:
        """From sums that were taken about `origin`."""
        drift = sums / (weight or 1.0)
        products = products - np.outer(sums[: len(products)], drift)
        return cls(weight, origin + drift, np.maximum(squares - sums * drift, 0), squares, products)

    def about_zero(self) -> Self:
        """The sums for a model with no intercept."""
        return replace(self._widened(self.weight, self.mean), mean=np.zeros_like(self.mean))

    def __add__(self, other: Self) -> Self:
        if not (self.weight and other.weight):
            return self if self.weight else other
        weight, apart = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight
        # A mean is rounded to its own size, and that error is multiplied by the distance.
        rounding = self.weight * share * np.abs(apart * self.mean)
        return type(self)(
            weight,
            self.mean + share * apart,
            self.squares + other.squares,
            self.bulk + other.bulk + rounding,
            self.products + other.products,
        )._widened(self.weight * share, apart)

    def _widened(self, weight: float, distance: FloatArray) -> Self:
        squares = weight * distance**2
        return replace(
            self,
            squares=self.squares + squares,
            bulk=self.bulk + squares,
            products=self.products + np.outer(weight * distance[: len(self.products)], distance),
        )


@dataclass(frozen=True, eq=False)
class Triangle:
    """The factor R of a QR factorisation of some rows. It is never taller than it is wide."""

    upper: FloatArray

    @classmethod
    def of(cls, *blocks: FloatArray) -> Self:
        rows = np.concatenate(blocks)
        return cls(np.asarray(np.linalg.qr(rows, mode="r")) if len(rows) else rows)

    def __add__(self, other: Self) -> Self:
        return self.of(self.upper, other.upper)


@dataclass(frozen=True, eq=False)
class Compensated:
    """A vector in twice the working precision: the sum of `high` and `low`."""

    high: FloatArray
    low: FloatArray

    def rounded(self) -> FloatArray:
        return self.high + self.low

    def __add__(self, other: Self) -> Self:
        total = self.high + other.high
        taken = total - self.high
        lost = (self.high - (total - taken)) + (other.high - taken)
        return type(self)(total, self.low + other.low + lost)


def scatter(shard: Shard, products: bool, rough: bool = False) -> Scatter:
    """The means and squares of [X y], and the products with X's columns if asked."""
    if products and "scatter" in shard.cache:
        return shard.cache["scatter"]
    X, weights, width = shard.X, shard.weights, shard.shape[1]
    weight, origin = weights.sum(), np.zeros(width)
    level = weights @ shard.y / (weight or 1.0)
    y = shard.y - level
    if products:
        origin, table = X.scatter(weights, y, rough)
        sums, squares = table[:, width], table.diagonal()
        table = np.concatenate([table[:, :width], table[:, width + 1 :]], axis=1)
    else:
        (sums, squares), table = X.moments(weights), np.empty((0, width + len(level)))
    pairs = (origin, level), (sums, weights @ y), (squares, np.einsum("i,ik,ik->k", weights, y, y))
    origin, sums, squares = map(np.concatenate, pairs)
    result = Scatter.centred(weight, origin, sums, squares, table)
    if products and not rough:
        shard.cache["scatter"] = result
    return result


def triangle(shard: Shard, origin: FloatArray | None, columns: IntArray | None = None) -> Triangle:
    """R of the weighted rows [1, X - origin]; or of X alone, if there is no origin."""
    X, roots = shard.X, np.sqrt(shard.weights)[:, None]

    def factor(rows: slice) -> Triangle:
        block = X.cells(rows, columns)
        if origin is not None:
            block = np.column_stack([np.ones(len(block)), block - origin])
        return Triangle.of(block * roots[rows])

    step = max(BLOCK_ROWS, 4 * (X.shape[1] if columns is None else len(columns)))
    slices = [slice(first, first + step) for first in range(0, max(1, X.shape[0]), step)]
    shares = [slices[thread :: X.threads] for thread in range(min(X.threads, len(slices)))]
    return reduce(
        operator.add, run_parts(lambda share: reduce(operator.add, map(factor, share)), shares)
    )


def normal_times(shard: Shard, directions: FloatArray) -> FloatArray:
    """[X 1]' diag(weights) [X 1] directions."""
    scales = shard.X.times(directions[:-1], directions[-1]) * shard.weights[:, None]
    return np.vstack([shard.X.transposed_times(scales), scales.sum(axis=0)])


def residual_sums(shard: Shard, target: int, parameters: FloatArray, plain: bool) -> Compensated:
    """[X 1 r]' diag(weights) r for one target's residuals r: in twice the precision, or `plain`."""
    if plain:
        residuals = shard.y[:, target] - shard.X.times(parameters[:-1], parameters[-1])
        scales = shard.weights * residuals
        total = np.concatenate(
            [shard.X.transposed_times(scales), [scales.sum(), scales @ residuals]]
        )
        return Compensated(total, np.zeros(len(total)))
    add, y = shard.backend(compensated.residual_sums), np.ascontiguousarray(shard.y[:, target])

    def sums(first: int, last: int) -> Compensated:
        pairs = np.zeros((len(parameters) + 1, 2))
        for rows, csr in shard.X.csr_blocks(first, last):
            add(csr, len(y[rows]), y[rows], shard.weights[rows], parameters, pairs)
        return Compensated(*pairs.T)

    return reduce(operator.add, shard.X.each_range(sums, 4))
