"""The tokeniser on threads. ThreadSanitizer runs this file, so it must not import Polars."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import TfidfVectorizer

from fastlr import Encoder, Text

WORDS = np.char.add("shared_prefix_", np.random.default_rng(0).zipf(1.1, (600, 60)).astype(str))
TEXTS = [" ".join(row) for row in WORDS.tolist()]


def assert_encodes(encoder, expected):
    for matrix in (encoder.fit_transform(TEXTS), encoder.transform(TEXTS)):
        assert matrix.shape == expected.shape
        assert_array_equal(matrix.indptr, expected.indptr)
        assert_array_equal(matrix.indices, expected.indices)
        assert_allclose(matrix.data, expected.data, rtol=1e-13)


@pytest.mark.parametrize("n_jobs", [1, 5])
def test_threads_change_no_named_term(n_jobs):
    expected = TfidfVectorizer(ngram_range=(1, 2)).fit_transform(TEXTS).sorted_indices()
    assert_encodes(Encoder(Text(ngram_range=(1, 2)), n_jobs=n_jobs), expected)


def test_threads_change_no_hashed_term():
    text = Text(ngram_range=(1, 2), hash_bits=14)
    assert_encodes(Encoder(text, n_jobs=5), Encoder(text, n_jobs=1).fit_transform(TEXTS))
