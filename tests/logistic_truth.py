"""Seeded classification problems, and the logistic objective from its definition."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp


def sample(rows=120, columns=6, classes=2, density=0.6, seed=0):
    """Dense (X, y), with noisy labels. The values are multiples of 1/64, so shifts are exact."""
    rng = np.random.default_rng(seed)
    X = np.round(64 * rng.normal(0.3, 1, (rows, columns))) / 64
    X *= rng.random(X.shape) < density
    scores = X @ rng.normal(size=(columns, classes)) / np.sqrt(columns * density)
    y = (scores - scores.mean(axis=0) + rng.gumbel(size=scores.shape)).argmax(axis=1)
    y[:classes] = range(classes)
    return X, y


def words(rows=600, columns=4000, classes=2, length=12, seed=0):
    """Sparse (X, y): word counts by Zipf's law, and every word used at least once."""
    rng = np.random.default_rng(seed)
    drawn = (columns ** rng.random(rows * length)).astype(int) - 1
    drawn[rng.permutation(len(drawn))[:columns]] = range(columns)
    X = sp.csr_array((np.ones(len(drawn)), (np.arange(len(drawn)) // length, drawn)))
    scores = X @ rng.normal(size=(columns, classes)) / 2
    return X, (scores - scores.mean(axis=0) + rng.gumbel(size=scores.shape)).argmax(axis=1)


@dataclass
class Truth:
    """sum(weight * log loss) + penalty / C, in extended precision where the platform has it."""

    X: object
    y: np.ndarray
    C: float = 1.0
    l1_ratio: float = 0.0
    fit_intercept: bool = True
    weights: object = 1.0

    def _rows(self, model):
        """Each row's weighted loss, and its derivatives in the row's scores."""
        scores = self.X @ model.coef_.T.astype(np.longdouble) + model.intercept_
        if scores.shape[1] == 1:
            scores = np.c_[np.zeros(len(scores)), scores]
        own = np.asarray(self.y)[:, None] == model.classes_
        totals = np.logaddexp.reduce(scores - scores[own][:, None], axis=1)
        chances = np.exp(scores - (scores[own] + totals)[:, None])
        chances[own] = np.expm1(-totals)
        residuals = chances[:, -len(model.coef_) :] * np.reshape(self.weights, (-1, 1))
        return totals * self.weights, residuals

    def value(self, model):
        w, ratio = model.coef_.astype(np.longdouble), self.l1_ratio
        penalty = ratio * np.abs(w).sum() + (1 - ratio) * (w**2).sum() / 2
        return self._rows(model)[0].sum() + penalty / self.C

    def violation(self, model):
        """The largest entry of the smallest subgradient, in units of its column's norm."""
        residuals, w, l1 = self._rows(model)[1], model.coef_.T, self.l1_ratio / self.C
        slopes = self.X.T @ residuals + (1 - self.l1_ratio) / self.C * w
        slopes = np.where(w == 0, np.maximum(np.abs(slopes) - l1, 0), slopes + l1 * np.sign(w))
        weights = np.broadcast_to(self.weights, len(residuals))
        norms = np.sqrt((self.X * self.X).T @ weights + 1 / self.C + 1e-300)
        if not self.fit_intercept:
            assert not model.intercept_.any()
        offsets = self.fit_intercept * residuals.sum(axis=0) / np.sqrt(weights.sum())
        return float(np.abs(np.vstack([slopes / norms[:, None], offsets])).max())
