"""This release beside 0.1.0, each in a process of its own. Set `FASTLR_EARLIER` to a folder that
holds 0.1.0, as `pip install --no-deps --target` makes it. Peak memory is what a fit allocates.
"""

from functools import lru_cache

import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from bench.apart import EARLIER, fitting
from bench.datasets import load
from bench.prepared import canonical, raw
from bench.race_peers import shared
from bench.race_problems import NEAR, named

releases = pytest.mark.parametrize("contestant", [EARLIER, "fastlr"])
peaks = {}


@lru_cache(maxsize=1)
def word_pairs():
    posts = raw("20news.parquet")
    X = TfidfVectorizer(ngram_range=(1, 2), min_df=2).fit_transform(posts.text)
    return canonical(X, posts.label)


def compare(measure, work, contestant, fit, target, rounds):
    target = None if contestant == EARLIER else target
    measure.note(gap=f"{measure(work, contestant, fit, target=target, rounds=rounds):.1e}")


@releases
def test_softmax_with_l1(measure, contestant):
    with fitting(*load("20news:tfidf"), {"C": 10, "l1_ratio": 1, "tol": NEAR}, contestant) as fit:
        compare(measure, "20news tfidf, L1, C=10", contestant, fit, 3, 1)


@releases
def test_word_pairs(measure, contestant):
    with fitting(*word_pairs(), {}, contestant) as fit:
        compare(measure, "defaults, 20news word pairs", contestant, fit, 3, 1)


@releases
@pytest.mark.parametrize(
    "problem",
    named(
        "20news tfidf, L2, C=10",
        "imdb tfidf, L2, C=10",
        "imdb tfidf, L1, C=10",
        "fashion15k standardised, L2, C=0.01",
    ),
    ids=str,
)
def test_peak_memory(measure, problem, contestant):
    with fitting(*problem.load(), {"tol": NEAR, **shared(problem)}, contestant) as fit:
        compare(measure, str(problem), contestant, fit, 1 / 1.1, 1)
        peak = fit(peak=True)
    if contestant == EARLIER:
        peaks[problem] = peak
    if contestant != EARLIER and problem in peaks:
        measure.limit("peak MB", peak, peaks[problem])
    else:
        measure.note(peak_MB=peak)
