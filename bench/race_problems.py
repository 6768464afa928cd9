"""The problems of the race, and the one objective by which every result is scored."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from bench import datasets, prepared

NEAR = 1e-4


@dataclass(frozen=True)
class Problem:
    # A name for `datasets.load`, or of a function in bench/prepared.py.
    data: str
    C: float
    optimum: float | None = None
    l1_ratio: float = 0.0
    intercept: bool = True
    target: float | None = None

    def __str__(self):
        penalty = f"{'L1' if self.l1_ratio else 'L2'}, C={self.C:g}"
        return f"{self.data.replace(':', ' ')}, {penalty}" + ", no intercept" * (not self.intercept)

    def load(self):
        make = getattr(prepared, self.data, None)
        return prepared.canonical(*make()) if make else datasets.load(self.data)

    def objective(self, X, y, coef, intercept):
        coef = np.asarray(coef, dtype=np.float64).reshape(-1, X.shape[1])
        scores = X @ coef.T + np.asarray(intercept, dtype=np.float64).reshape(-1)
        if len(coef) == 1:
            scores = np.c_[np.zeros(len(y)), scores]
        own = scores[np.arange(len(y)), np.unique(y, return_inverse=True)[1]]
        penalty = self.l1_ratio * np.abs(coef).sum() + (1 - self.l1_ratio) * (coef**2).sum() / 2
        return self.C * (logsumexp(scores, axis=1) - own).sum() + penalty


PUBLIC = [
    Problem("imdb:tfidf", 10, 81532.46, intercept=False),
    Problem("imdb:tfidf", 10, 81505.61),
    Problem("imdb", 1, 3889.894),
    Problem("amazon_access_cross3", 1, 936.2947),
    Problem("a9a", 1, 15777.35),
    Problem("sms_spam", 1, 205.3964),
    Problem("20news:tfidf", 10, 57866.02, target=30),
    Problem("flights_cross2", 0.1, 12314.31),
    Problem("fashion15k:standardised", 0.01, 58.12229),
    Problem("imdb:tfidf", 10, 69790.35, l1_ratio=1),
    Problem("a9a", 1, 15807.99, l1_ratio=1),
    Problem("amazon_access_cross3", 1, 4506.006, l1_ratio=1),
    Problem("breast_cancer", 1, 53.79461),
    Problem("breast_cancer:standardised", 1, 46.08169, l1_ratio=1),
    Problem("digits", 1, 17.03235),
    Problem("sms_spam", 1, 363.9046, l1_ratio=1),
    Problem("clinc150_minilm:float32", 10, 43975.40),
]
FURTHER = [
    Problem("long_posts", 100, 11805.92),
    Problem("commonest_emotion", 0.1, 2754.227),
    Problem("cancelled_flights", 1, 4934.973, l1_ratio=1),
    Problem("adult_standardised", 1, 10286.55),
    Problem("thirty_intents", 10, 11442.11),
    Problem("relevant_documents", 1, 1489.595, l1_ratio=1),
]
# Nothing may be tuned on these. Once something is, move it to FURTHER and make a new one.
HELD_OUT = [
    Problem("access_ids", 10, 23780.04),
    Problem("sms_characters", 100, 5615.463),
    Problem("bank_unscaled", 0.01, 12.23825),
    Problem("four_newsgroups", 1, 1794.276),
    Problem("early_or_late", 0.1, 7102.87),
    Problem("rare_emotion", 1, 3461.987, l1_ratio=1),
    Problem("adult_binned", 0.1, 1054.243, l1_ratio=1),
    Problem("titanic_standardised", 10, 3167.112, l1_ratio=1),
]
SYNTHETIC = [
    Problem("large:tfidf", 10),
    Problem("classes:tfidf", 10),
    Problem("large:tfidf", 1, l1_ratio=1),
]
# Each group, with its targets: for each problem, and for their geometric mean.
GROUPS = {
    "The race": (PUBLIC, 3, 8),
    "Further problems, tuned on": (FURTHER, 2, 6),
    "Problems never tuned on": (HELD_OUT, 2, 6),
}


def named(*names):
    by_name = {str(problem): problem for problem in PUBLIC}
    return [by_name[name] for name in names]
