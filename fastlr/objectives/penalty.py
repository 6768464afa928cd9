"""The elastic-net penalty, l1 |w|_1 + l2 |w|^2 / 2."""

from dataclasses import dataclass

import numpy as np

from fastlr.data.matrix import FloatArray


@dataclass(frozen=True)
class Penalty:
    l1: float = 0.0
    l2: float = 0.0

    def __bool__(self) -> bool:
        return bool(self.l1 or self.l2)

    def value(self, weights: FloatArray) -> float:
        total = 0.5 * self.l2 * float(np.vdot(weights, weights)) if self.l2 else 0.0
        return total + self.l1 * float(np.abs(weights).sum()) if self.l1 else total

    def conjugate(self, slopes: FloatArray) -> float:
        """The most that slopes . w - penalty(w) can be. Needs l2 > 0."""
        excess = shrunk(slopes, self.l1) if self.l1 else slopes
        return float(np.vdot(excess, excess)) / (2.0 * self.l2)

    def steepest(self, weights: FloatArray, gradient: FloatArray) -> FloatArray:
        """The smallest subgradient, given the gradient of everything but the L1 term."""
        if not self.l1:
            return gradient
        signed = gradient + self.l1 * np.sign(weights)
        return np.where(weights == 0.0, shrunk(gradient, self.l1), signed)

    def best_shifts(self, weights: FloatArray) -> FloatArray:
        """For each row of weights, the amount whose removal from all of them costs least.

        The best amount is one of the weights, or the minimum of a piece between two of them. It
        is the median of all these.
        """
        count = weights.shape[1]
        slopes = np.arange(-count, count + 1, 2) / count
        if self.l2:
            pieces = weights.mean(axis=1, keepdims=True) + slopes * (self.l1 / self.l2)
        else:
            pieces = np.tile(np.sign(slopes) * 1e300, (len(weights), 1))
        return np.partition(np.hstack([weights, pieces]), count, axis=1)[:, count : count + 1]


def shrunk(values: FloatArray, amount: FloatArray | float) -> FloatArray:
    """Move each value toward zero by `amount`, and no further."""
    return values - np.clip(values, -amount, amount)
