import os
import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

from fastlr import Encoder, LogisticRegression, Text, load
from fastlr.encoders.features import encoded_row

ROUNDS = int(os.environ.get("FASTLR_FUZZ_ROUNDS", 1000))
# Each stands for a rule: cases that change length or hang on their neighbours, marks, every kind
# of space, digits that are not ASCII, and one to four bytes of UTF-8.
AWKWARD = "aAbZ_9 \t\n\x1c\0.-'`@[{éÉß\xa0\x85²İıΣσς\u0307\u0345ȺK\u2003\u3000中文ǅ٣𐐀😀"  # noqa: RUF001


def random_texts(rng, count, surrogates=True):
    pool = [
        *rng.choice(list(AWKWARD.replace("\0", "")), 6),
        *map(chr, rng.integers(0, 0x110000, 2)),
    ]
    pool += ["the", " ", " ", "Ab", "a long word_with_more_than_sixteen", "\0", "\ud83d"]
    pool = [it for it in pool if surrogates or not "\ud800" <= it <= "\udfff"]
    sizes = rng.geometric(rng.choice([0.2, 0.01]), count) - 1
    return ["".join(pool[k] for k in rng.integers(len(pool), size=size)) for size in sizes]


def random_settings(rng):
    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    analyzer = one_of("word", "word", "char", "char_wb")
    return {
        "analyzer": analyzer,
        "ngram_range": one_of((1, 1), (1, 2), (2, 2), (1, 3), (3, 5), (15, 16)),
        "stop_words": one_of(None, "english", ["ab", "the"]) if analyzer == "word" else None,
        "min_df": one_of(1, 1, 2, 0.2),
        "max_df": one_of(1.0, 1.0, 0.7, 5),
        "max_features": one_of(None, None, 7),
        "norm": one_of("l2", "l1", None),
        **{
            name: one_of(True, False) for name in ("lowercase", "binary", "sublinear_tf", "use_idf")
        },
    }


def assert_same(ours, theirs):
    theirs = theirs.sorted_indices()
    assert ours.shape == theirs.shape
    assert_array_equal(ours.indptr, theirs.indptr)
    assert_array_equal(ours.indices, theirs.indices)
    assert_allclose(ours.data, theirs.data, rtol=1e-13)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_matrix_is_scikit_learns_on_random_unicode():
    compared = 0
    for seed in range(ROUNDS // 7):
        rng = np.random.default_rng(seed)
        texts, settings = random_texts(rng, 14), random_settings(rng)
        peer, encoder = TfidfVectorizer(**settings), Encoder(Text(**settings))
        try:
            expected = peer.fit_transform(texts[:10])
        except ValueError:
            with pytest.raises(ValueError, match=r"empty vocabulary|no term"):
                encoder.fit(texts[:10])
            continue
        assert_same(encoder.fit_transform(texts[:10]), expected)
        assert encoder.get_feature_names_out().tolist() == peer.get_feature_names_out().tolist()
        expected, encoder = peer.transform(texts), pickle.loads(pickle.dumps(encoder))
        assert_same(encoder.transform(texts), expected)
        row = expected[13].todok().items()
        assert encoded_row(texts[13], encoder.encoding_) == pytest.approx(
            {k: v for (_, k), v in row}
        )
        compared += 1
    assert compared > ROUNDS // 14


@pytest.mark.parametrize("analyzer", ["word", "char_wb"])
def test_every_character_is_classed_and_lowered_as_python_does(analyzer):
    # Unassigned planes are sampled. A sigma or a dotted I would send a whole text to Python.
    points = [*range(0x20000), *range(0x20000, sys.maxunicode + 1, 97)]
    points = [it for it in points if it not in (0x130, 0x3A3)]
    texts = [" x".join(map(chr, points[k : k + 5000])) for k in range(0, len(points), 5000)]
    analyse = TfidfVectorizer(analyzer=analyzer).build_analyzer()
    names = Encoder(Text(analyzer=analyzer)).fit(texts).get_feature_names_out()
    assert names.tolist() == sorted({term for text in texts for term in analyse(text)})


CONTAINERS = {
    "iterator": iter,
    "objects": lambda texts: np.array(texts, dtype=object),
    "pandas": pd.Series,
    "pandas objects": lambda texts: pd.Series(texts, dtype=object),
    "pandas category": lambda texts: pd.Series(texts, dtype="category"),
    "frame": lambda texts: pd.DataFrame({"text": texts}),
    "polars": pl.Series,
    "polars objects": lambda texts: pl.Series(texts, dtype=pl.Object),
    "arrow slice": lambda texts: pa.array(["skipped", *texts])[1:],
    "arrow chunks": lambda texts: pa.chunked_array([texts[:7], [], texts[7:]], pa.large_string()),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_any_column_of_strings_gives_the_same_matrix(container):
    texts = [*random_texts(np.random.default_rng(1), 20, surrogates=False), "ΟΔΟΣ İs", AWKWARD]
    texts = [text.replace("\0", "") for text in texts]  # pandas compares strings only up to one.
    matrix = Encoder(Text()).fit_transform(CONTAINERS[container](texts))
    assert_same(matrix, TfidfVectorizer().fit_transform(texts))


def test_terms_with_long_shared_beginnings_are_sorted():
    rng = np.random.default_rng(0)
    terms = ["a" * size + "".join(rng.choice([*"ab"], 3)) for size in rng.integers(60, 200, 500)]
    assert Encoder(Text()).fit(terms).get_feature_names_out().tolist() == sorted({*terms})


def test_a_long_text_is_counted_in_pieces():
    text = "aa bb " * 300_000 + "c" * 1_000_000 + " " + "c" * 1_000_001
    matrix = Encoder(Text(use_idf=False, norm=None)).fit_transform([text, text])
    assert matrix.toarray().tolist() == [[300_000, 300_000, 1, 1]] * 2


def test_hashed_terms_are_weighed_as_named_ones_are():
    texts = ["one two two", "two three_is_a_longer_term_than_most", "four one"]
    encoder = Encoder(Text(hash_bits=16, sublinear_tf=True)).fit(texts)
    hashed = pickle.loads(pickle.dumps(encoder)).transform(texts)
    expected = TfidfVectorizer(sublinear_tf=True).fit_transform(texts)
    assert hashed.shape == (3, 2**16)
    assert_allclose(np.sort(hashed.toarray())[:, -4:], np.sort(expected.toarray()))
    assert len(pickle.dumps(encoder)) < 2000


def test_hashes_never_change():
    """Saved models depend on them. The truth is the formula in docs/features.md."""

    def mix(a, b):
        return (a * b ^ a * b >> 64) % 2**64

    def hashed(key):
        first, second, third = 0x243F6A8885A308D3, 0x13198A2E03707344, 0xA4093822299F31D1
        size = state = len(key)

        def word(at):
            return int.from_bytes(key[at : at + 8], "little")

        for at in range(0, size - 16, 16):
            state = mix(word(at) ^ first, word(at + 8) ^ second ^ state)
        if size <= 11:
            a, b = word(0), word(8) | (size + 1) << 24
        else:
            a, b = word(max(size - 16, 0)), word(size - 8) ^ mix(state, third)
        return mix(mix(a ^ first, b ^ second), third)

    terms = ["é0123456789_abcdefghijklmnopqrstuvwxyz0123"[:size] for size in range(2, 42)]
    matrix = Encoder(Text(hash_bits=24, use_idf=False)).fit_transform(terms)
    assert matrix.indices.tolist() == [hashed(term.encode()) >> 40 for term in terms]


@pytest.mark.parametrize("analyzer", ["word", "char", "char_wb"])
def test_any_bytes_in_an_arrow_column_are_read_safely(analyzer):
    rng = np.random.default_rng(0)
    alphabet = np.array(
        [*b"ab  \0", 0x80, 0xA3, 0xBF, 0xC4, 0xCE, 0xE0, 0xED, 0xF0, 0xF7, 0xFF], "u1"
    )
    encoder = Encoder(Text(analyzer=analyzer, ngram_range=(1, 3), stop_words=["ab"]))
    for _ in range(ROUNDS // 10):
        cells = [rng.choice(alphabet, size).tobytes() for size in rng.integers(0, 150, 4)]
        column = pa.array([b"ab abba", *cells]).view(pa.string())
        matrix = encoder.fit_transform(column)
        matrix.check_format()
        assert_same(encoder.transform(column), matrix)
        assert len(encoder.get_feature_names_out()) == matrix.shape[1]


@pytest.mark.parametrize(
    ("cell", "found"),
    [
        (None, "a missing"),
        (np.nan, "a missing"),
        (b"hi", "bytes"),
        (7, "a number"),
        (["a"], "a list"),
    ],
)
def test_a_cell_that_is_no_text_is_named(cell, found):
    rows = [{"note": "good day"}, {"note": cell}]
    message = f"column 'note' of X must hold strings for Text, but row 1 has {found}"
    with pytest.raises(ValueError, match=message):
        Encoder({"note": Text()}).fit(rows)
    for X in (rows, pd.DataFrame(rows)):
        with pytest.raises(ValueError, match=message):
            Encoder({"note": Text()}).fit(rows[:1]).transform(X)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ("one text", "put it in a list"),
        (["a", ""], "empty vocabulary"),
        ([], "0 sample"),
        (pd.DataFrame({"a": ["xx"], "b": ["yy"]}), "has 2 columns"),
        ([{"a": "xx"}], "list of dicts"),
    ],
)
def test_what_is_not_a_column_of_texts_is_refused(X, message):
    with pytest.raises(ValueError, match=message):
        Encoder(Text()).fit(X)


@pytest.mark.parametrize(
    "settings",
    [
        {"ngram_range": (1, 17)},
        {"ngram_range": (2, 1)},
        {"ngram_range": 2},
        {"hash_bits": 29},
        {"min_df": 2, "hash_bits": 8},
        {"max_df": 1, "hash_bits": 8},
        {"max_df": 1.5},
        {"analyzer": str.split},
        {"stop_words": "french"},
    ],
)
def test_settings_are_checked_at_once(settings):
    with pytest.raises(ValueError, match=f"Text's {next(iter(settings))} is"):
        Text(**settings)


def test_a_fit_on_texts_predicts_as_scikit_learns_pipeline_does(tmp_path):
    rng = np.random.default_rng(0)
    texts, y = random_texts(rng, 60), rng.integers(2, size=60)
    peer = make_pipeline(TfidfVectorizer(), linear_model.LogisticRegression(tol=1e-10))
    expected = peer.fit(texts[:40], y[:40]).predict_proba(texts)
    LogisticRegression(features=Text(), tol=1e-10).fit(texts[:40], y[:40]).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert_allclose(model.predict_proba(texts), expected, atol=1e-4)
    assert_allclose([*map(model.predict_proba_one, texts)], expected, atol=1e-4)
