"""Model-sized sums over rows. Adding those of two blocks of rows gives those of both."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastlr.data.matrix import FloatArray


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
