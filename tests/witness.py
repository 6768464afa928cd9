"""An extended-precision solver that shares nothing with fastlr.

Any feasible point is a witness: the minimum is at most its objective. So this solver can miss a
fault, but cannot invent one. It takes active-set Newton steps, from a QR factorisation of the
Hessian's square root.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

Long = np.longdouble
EPSILON = np.finfo(Long).eps
# A step moves at most this many coefficients: those of the first columns.
MOST_MOVED = 54


@dataclass
class Objective:
    """sum(weights * loss(X W + offset, targets)) + sum(l1 |W| + l2 W^2 / 2), for low <= W <= high.

    W has a column for each output. The intercept is a column of X like any other.
    """

    family: str
    X: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    offset: np.ndarray
    # These have a row for each column of X.
    l1: np.ndarray
    l2: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def terms(self, W):
        """The rows' losses, their slopes in the scores, and roots B of their Hessians B'B."""
        scores, t = self.X @ W + self.offset, self.targets
        identity = np.eye(W.shape[1])
        if self.family == "gaussian":
            losses, slopes = (scores - t) ** 2 / 2, scores - t
            roots = np.ones_like(scores)[:, :, None] * identity
        elif self.family == "binomial":
            p, q = expit(scores), expit(-scores)
            losses = t * np.logaddexp(0, -scores) + (1 - t) * np.logaddexp(0, scores)
            slopes, roots = (1 - t) * p - t * q, np.sqrt(p * q)[:, :, None] * identity
        else:
            scores -= scores.max(axis=1, keepdims=True)
            logs = scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
            p = np.exp(logs)
            losses, slopes = -t * logs, p * t.sum(axis=1, keepdims=True) - t
            roots = np.sqrt(p)[:, :, None] * (identity - p[:, None, :])
        weights = self.weights[:, None]
        return weights * losses, weights * slopes, np.sqrt(weights)[:, :, None] * roots

    def limits(self, W):
        """The objective lies between these, for W and for its nearest float64 neighbours."""
        losses, slopes, roots = self.terms(W)
        value = losses.sum() + (self.l1 * abs(W) + self.l2 * W**2 / 2).sum()
        sizes = abs(self.X) @ abs(W)
        moved = np.finfo(float).eps * sizes[:, None, :]
        error = 2 * EPSILON * (abs(slopes) * sizes).sum() + ((roots * moved) ** 2).sum()
        return value - error, value + error

    def ceiling(self, W):
        return self.limits(W)[1]

    def minimise(self, W, iterations):
        W = np.clip(W.astype(Long), self.low, self.high)
        value = self.ceiling(W)
        for _ in range(iterations):
            step, gradient, low, high = self._newton_step(W)
            with np.errstate(all="ignore"):
                room = np.where(step == 0, np.inf, (np.where(step > 0, high, low) - W) / step)
            length, blocked = min(room.min(), 1), room.min() < 1
            if not blocked and -(gradient * step).sum() <= 1e-15 * value:
                break
            for _ in range(40):
                trial = np.where(room <= length, np.where(step > 0, high, low), W + length * step)
                trial = np.clip(trial, low, high)
                if (reached := self.ceiling(trial)) <= value * (1 + 1e-9 * blocked):
                    break
                length, blocked = length / 4, False
            else:
                break
            W, value, gain = trial, reached, value - reached
            if gain <= 1e-15 * value and not blocked:
                break
        return W

    def _newton_step(self, W):
        """The step, the gradient, and the box around W in which the penalty is smooth."""
        _, slopes, roots = self.terms(W)
        smooth = self.X.T @ slopes + self.l2 * W
        noise = 100 * EPSILON * (abs(self.X).T @ abs(slopes) + self.l1)
        signs = np.where(W == 0, -np.sign(smooth), np.sign(W))
        gradient = smooth + self.l1 * signs
        low = np.where((self.l1 > 0) & (signs >= 0), np.maximum(self.low, 0), self.low)
        high = np.where((self.l1 > 0) & (signs <= 0), np.minimum(self.high, 0), self.high)
        step, moving = -gradient, np.ones(W.shape, bool)
        for attempt in range(W.size + 1):
            outward = ((low >= W) & (step < 0)) | ((high <= W) & (step > 0)) | (low == high)
            if attempt and not (outward & moving).any():
                break
            moving &= ~outward
            j, k = (index[:MOST_MOVED] for index in np.nonzero(moving))
            rows = (roots[:, :, k] * self.X[:, None, j]).reshape(slopes.size, len(j))
            root = np.vstack([rows, np.diag(np.sqrt(self.l2[j, 0]))])
            step = np.zeros_like(W)
            step[j, k] = -solve(root, gradient[j, k], noise[j, k])
        return step, gradient, low, high


def solve(A, b, noise):
    """x with A'A x = b, by Gram-Schmidt. It is vast along a null direction in which b slopes."""
    columns, size = A.T.copy(), len(b)
    floors = 1e3 * EPSILON * np.sqrt((columns**2).sum(axis=1)) + 1e-150
    R, x = np.zeros((size, size), Long), np.zeros(size, Long)
    for j, column in enumerate(columns):
        R[j, j], left = max(np.sqrt(column @ column), floors[j]), b[j] - x[:j] @ R[:j, j]
        if R[j, j] > floors[j]:
            R[j, j + 1 :] = columns[j + 1 :] @ column / R[j, j]
            columns[j + 1 :] -= np.outer(R[j, j + 1 :] / R[j, j], column)
        elif abs(left) <= 1e3 * noise[j]:
            left = 0
        x[j] = left / R[j, j]
    for j in reversed(range(size)):
        x[j] = (x[j] - R[j, j + 1 :] @ x[j + 1 :]) / R[j, j]
    return x
