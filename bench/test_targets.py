"""Offsets, shares and many labels, at `tol=1e-4`.

A fit with offsets, or with shares of four trials, stands beside the plain fit of the same rows.
The many labels are goemotions' 28, on tf-idf of words and word pairs. LIBLINEAR fits them one by
one on two threads, through scikit-learn, with its quicker solver, the dual one, at the loosest
tolerance that brings the sum of the objectives within 1e-4 of its minimum.
"""

from functools import cache

import joblib
import numpy as np
import pytest
from sklearn import linear_model
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.multiclass import OneVsRestClassifier

from bench.prepared import emotions
from bench.race_peers import THREADS, shared
from bench.race_problems import NEAR, SYNTHETIC, named
from fastlr import LogisticRegression

PLAIN = "fastlr, plain"
C, OPTIMUM, PEER_TOL = 4, 415213.77, 3.16


@pytest.mark.parametrize("contestant", [PLAIN, "fastlr, offsets", "fastlr, shares"])
@pytest.mark.parametrize(
    "problem",
    [SYNTHETIC[0], *named("imdb tfidf, L2, C=10", "imdb tfidf, L1, C=10", "a9a, L2, C=1")],
    ids=str,
)
def test_offsets_and_shares(measure, problem, contestant):
    (X, y), rng = problem.load(), np.random.default_rng(0)
    model, offset = LogisticRegression(tol=NEAR, **shared(problem)), None
    if contestant.endswith("offsets"):
        offset = rng.normal(0, 0.5, len(y))
    elif contestant.endswith("shares"):
        y = rng.binomial(4, np.where(y == y.max(), 0.95, 0.05)) / 4
        model.set_params(targets="probabilities")
    goal = {} if contestant == PLAIN else {"target": 1 / 1.3, "against": PLAIN}
    measure(str(problem), contestant, lambda: model.fit(X, y, offset=offset), rounds=5, **goal)
    measure.note(iterations=int(model.n_iter_.max()))


@cache
def labelled():
    X, labels = emotions(TfidfVectorizer(ngram_range=(1, 2), min_df=2))
    return X.sorted_indices(), labels


def objective(X, labels, coef, intercept):
    margins = (2 * labels - 1) * (X @ coef.T + intercept)
    return C * np.logaddexp(0, -margins).sum() + (coef**2).sum() / 2


def one_by_one(X, labels):
    each = linear_model.LogisticRegression(
        C=C, solver="liblinear", dual=True, tol=PEER_TOL, random_state=0
    )
    with joblib.parallel_config("threading"):
        models = OneVsRestClassifier(each, n_jobs=THREADS).fit(X, labels).estimators_
    return np.vstack([m.coef_ for m in models]), np.hstack([m.intercept_ for m in models])


def together(X, labels):
    model = LogisticRegression(C=C, tol=NEAR, n_jobs=THREADS).fit(X, labels)
    return model.coef_, model.intercept_


@pytest.mark.parametrize("contestant", ["fastlr", "LIBLINEAR"])
def test_many_labels(measure, contestant):
    work, (X, labels) = "goemotions, 28 labels, C=4", labelled()
    if contestant == "fastlr":
        result = measure(work, contestant, together, X, labels, target=8, rounds=3)
    else:
        result = measure(work, contestant, one_by_one, X, labels, rounds=3)
    gap = objective(X, labels, *result) / OPTIMUM - 1
    measure.note(gap=f"{gap:.1e}")
    assert -1e-6 < gap <= NEAR
