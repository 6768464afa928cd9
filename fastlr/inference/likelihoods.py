"""The likelihood of one target, as a function of its scores. Arrays have the rows of X last."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from fastlr.data.matrix import FloatArray
from fastlr.problem.information import Mask, RowMatrices, class_curvatures, class_scores

# No probability underflows, so that a row that is fitted very badly still has some curvature.
LOWEST_LOG = -690.0


@dataclass(frozen=True, eq=False)
class Terms:
    """The loss, and minus its first and its second derivatives in each row's outputs."""

    loss: float
    residuals: FloatArray
    curvatures: RowMatrices
    probabilities: FloatArray | None = None


@dataclass(frozen=True, eq=False)
class Gaussian:
    """Half the weighted squared error. Any offset is taken off y."""

    y: FloatArray
    weights: FloatArray

    def terms(self, scores: FloatArray) -> Terms:
        errors = self.y - scores
        loss = float(errors[0] ** 2 @ self.weights) / 2
        return Terms(loss, self.weights * errors, self._curvatures)

    def _curvatures(self, a: int, b: int) -> FloatArray:
        return self.weights

    def null_loss(self, intercept: bool) -> float:
        return self.terms(np.array([[intercept * np.average(self.y, weights=self.weights)]])).loss


@dataclass(frozen=True, eq=False)
class Categorical:
    """The log loss of two or more classes, in the limit where the `vanishing` ones have gone."""

    shares: FloatArray
    weights: FloatArray
    offsets: FloatArray | None = None
    vanishing: Mask | None = None

    def class_scores(self, scores: FloatArray) -> FloatArray:
        return class_scores(scores if self.offsets is None else scores + self.offsets)

    def terms(self, scores: FloatArray) -> Terms:
        logs = self.class_scores(scores)
        if self.vanishing is not None:
            logs = np.where(self.vanishing, -1e300, logs)
        logs = logs - logs.max(axis=0)
        probabilities = np.exp(np.maximum(logs, LOWEST_LOG))
        if self.vanishing is not None:
            probabilities[self.vanishing] = 0.0
        probabilities /= (totals := probabilities.sum(axis=0))
        loss = (np.log(totals) - (self.shares * logs).sum(axis=0)) @ self.weights
        # y - p, without the loss of digits where both are near 1.
        others = (1.0 - np.eye(len(logs))[-len(scores) :]) @ probabilities
        y, p = self.shares[-len(scores) :], probabilities[-len(scores) :]
        residuals = self.weights * (y * others - (1.0 - y) * p)
        curvatures = class_curvatures(probabilities, self.weights)
        return Terms(float(loss), residuals, curvatures, probabilities)

    def null_loss(self, intercept: bool) -> float:
        """With intercepts alone, whether or not the model has them, as in statsmodels."""
        totals = self.shares @ self.weights
        if self.offsets is None:
            totals = totals[totals > 0]
            return float(-totals @ np.log(totals / totals.sum()))
        from scipy.optimize import minimize

        def mean_loss(intercepts: FloatArray) -> tuple[float, FloatArray]:
            terms = Categorical(self.shares, self.weights, self.offsets).terms(intercepts[:, None])
            return terms.loss / totals.sum(), -terms.residuals.sum(axis=1) / totals.sum()

        start = -np.average(self.offsets, axis=1, weights=self.weights)
        return float(minimize(mean_loss, start, jac=True, tol=1e-9).fun * totals.sum())


Likelihood: TypeAlias = Gaussian | Categorical
