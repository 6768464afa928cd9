"""Vectorising the 18,846 posts of 20 Newsgroups (36 MB), from a list of Python strings.

The peer is scikit-learn's `TfidfVectorizer` with the same settings, and the matrices must agree.
Character n-grams take every eighth post, as the peer needs over a minute for all.
"""

from functools import cache

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

import fastlr
from bench.tables import load_news

# The settings, the step between posts, each side's rounds, and the target.
WORK = {
    "words": ({}, 1, 3, 20),
    "word pairs, min_df=2": ({"ngram_range": (1, 2), "min_df": 2}, 1, 2, 15),
    "characters, 2 to 4": ({"analyzer": "char", "ngram_range": (2, 4)}, 8, 1, 15),
    "characters within words, 3 to 5": ({"analyzer": "char_wb", "ngram_range": (3, 5)}, 8, 1, 15),
}


@cache
def sums_of(work):
    """Filled by the first contestant, for the second to check."""
    return []


@pytest.mark.parametrize("contestant", ["fastlr", "scikit-learn"])
@pytest.mark.parametrize("work", WORK)
def test_vectorise(measure, work, contestant):
    settings, step, rounds, target = WORK[work]
    vectoriser = fastlr.Encoder(fastlr.Text(**settings))
    if contestant != "fastlr":
        vectoriser, target = TfidfVectorizer(**settings), None
    texts = load_news()[0][::step]
    X = measure(work, contestant, vectoriser.fit_transform, texts, target=target, rounds=rounds)
    measure.note(columns=X.shape[1])
    sums_of(work).append(X.T @ np.arange(len(texts)))
    np.testing.assert_allclose(sums_of(work)[-1], sums_of(work)[0], rtol=1e-10)
