"""The elastic net within bounds: l1 |w| + l2 w^2 / 2 for lower <= w <= upper."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np

from fastlr.data.matrix import FloatArray, IntArray

# A number, or an array that broadcasts to (features, outputs).
Each: TypeAlias = float | FloatArray


@dataclass(frozen=True, eq=False)
class Penalty:
    """Each field is a number, or (features, 1). Least squares may have an l2 for each output."""

    l1: Each = 0.0
    l2: Each = 0.0
    lower: Each = -np.inf
    upper: Each = np.inf

    def __bool__(self) -> bool:
        return self.has_l1 or self.has_l2

    @cached_property
    def has_l1(self) -> bool:
        return _anywhere(self.l1 != 0.0)

    @cached_property
    def has_l2(self) -> bool:
        return _anywhere(self.l2 != 0.0)

    @cached_property
    def bounded(self) -> bool:
        return _anywhere(self.lower > -np.inf) or _anywhere(self.upper < np.inf)

    @property
    def smooth(self) -> bool:
        return not (self.has_l1 or self.bounded)

    def take(self, columns: IntArray) -> Self:
        """The penalty on these columns alone."""
        fields: Any = self.l1, self.l2, self.lower, self.upper
        return type(self)(*(it[columns] if np.ndim(it) and len(it) > 1 else it for it in fields))

    def value(self, weights: FloatArray) -> float:
        total = 0.5 * weighted_dot(self.l2, weights, weights) if self.has_l2 else 0.0
        return total + float((self.l1 * np.abs(weights)).sum()) if self.has_l1 else total

    def subgradient(self, weights: FloatArray, gradient: FloatArray) -> FloatArray:
        """The smallest subgradient, given the gradient of the loss and the L2 term."""
        if self.has_l1:
            signed = gradient + self.l1 * np.sign(weights)
            gradient = np.where(weights == 0.0, shrunk(gradient, self.l1), signed)
        if self.bounded:
            blocked = np.where(gradient > 0.0, weights <= self.lower, weights >= self.upper)
            gradient = np.where(blocked, 0.0, gradient)
        return gradient

    def gap(self, weights: FloatArray, products: FloatArray) -> float:
        """Fenchel and Young's gap: how far penalty(w) + products . w is above its minimum.

        Needs l2 > 0.
        """
        if self.smooth:
            slopes = products + self.l2 * weights
            return 0.5 * weighted_dot(1.0 / self.l2, slopes, slopes)
        best = np.clip(shrunk(-products, self.l1) / self.l2, self.lower, self.upper)
        smooth = (weights - best) * (products + 0.5 * self.l2 * (weights + best))
        return float((smooth + self.l1 * (np.abs(weights) - np.abs(best))).sum())

    def shifted(self, weights: FloatArray) -> FloatArray:
        """Each row of weights, less the one amount whose removal from all of them costs least.

        That amount is one of the weights, or the minimum of a piece between two of them. It is the
        median of all these.
        """
        count = weights.shape[1]
        slopes = np.arange(-count, count + 1, 2) / count
        ratio = np.minimum(self.l1, 1e100) / np.maximum(self.l2, 1e-200)
        pieces = weights.mean(axis=1, keepdims=True) + slopes * ratio
        shifts = np.partition(np.hstack([weights, pieces]), count, axis=1)[:, count : count + 1]
        if not self.bounded:
            return weights - shifts
        least = weights.max(axis=1, keepdims=True) - self.upper
        most = weights.min(axis=1, keepdims=True) - self.lower
        return np.clip(weights - np.clip(shifts, least, most), self.lower, self.upper)


def weighted_dot(scales: Each, left: FloatArray, right: FloatArray) -> float:
    if isinstance(scales, np.ndarray):
        return float(np.vdot(scales * left, right))
    return scales * float(np.vdot(left, right))


def shrunk(values: FloatArray, amount: Each) -> FloatArray:
    """Move each value toward zero by `amount`, and no further."""
    return values - np.clip(values, -amount, amount)


def _anywhere(test: Any) -> bool:
    """`np.any`, which is slow on one number."""
    return test if isinstance(test, bool) else bool(test.any())
