"""An Encoding as a whole: growth, matching by name, and its state."""

import copy
import pickle
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from fastlr import Category, Encoder, Number, Text
from fastlr.encoders.encoding import Encoding
from fastlr.encoders.features import (
    encoded_matrix,
    encoded_row,
    grown_matrix,
    grown_row,
    training_matrix,
)
from fastlr.model import Model

FEATURES = {
    "note": Text(ngram_range=(1, 2), use_idf=False),
    "user": Category(hash_bits=5),
    "tags": Category(),
    "row": "drop",
    ("ad", "user"): Category(),
}


def random_rows(count, seed=0):
    rng = np.random.default_rng(seed)
    return [
        {
            "row": row,
            "note": " ".join(f"w{k}" for k in rng.integers(40, size=4)),
            "price": float(rng.integers(3)),
            "user": int(rng.integers(50)),
            "ad": f"ad{rng.integers(30)}",
            "tags": rng.integers(20, size=rng.integers(3)).tolist(),
        }
        for row in range(count)
    ]


def by_name(rows, encoding):
    if not isinstance(rows, list):
        rows = [dict(zip(it.indices, it.data, strict=True)) for it in _scipy(rows)]
    names = encoding.names
    return [{names[column]: value for column, value in row.items()} for row in rows]


def _scipy(matrix):
    return [matrix.to_scipy()[[row]] for row in range(matrix.shape[0])]


def test_a_fit_a_stream_of_batches_and_a_stream_of_rows_agree():
    rows = random_rows(210)
    matrix, whole = training_matrix(pd.DataFrame(rows), features=FEATURES)
    expected = by_name(matrix, whole)
    assert by_name(*training_matrix(rows, features=FEATURES)) == expected
    assert by_name(encoded_matrix(rows, whole), whole) == expected
    assert by_name([encoded_row(row, whole) for row in rows], whole) == expected
    for form in (pd.DataFrame, list, None):
        encoding, found = None, []
        for first in range(0, 210, 30 if form else 1):
            if form:
                part, encoding = grown_matrix(form(rows[first:][:30]), encoding, features=FEATURES)
                found += [dict(zip(it.indices, it.data, strict=True)) for it in _scipy(part)]
            else:
                row, encoding = grown_row(rows[first], encoding, FEATURES)
                found.append(row)
            if first == 90:
                encoding = pickle.loads(pickle.dumps(encoding))
        assert by_name(found, encoding) == [pytest.approx(row) for row in expected]
        assert encoding.width == whole.width
        assert np.array(whole.names)[whole.positions_of(encoding)].tolist() == encoding.names


def test_a_stream_takes_strings_as_levels_and_numbers_as_values():
    _, encoding = grown_row({"a": 2, "b": "x"}, None)
    row, encoding = grown_row({"c": 1.5, "b": "y", "d": None}, encoding)
    assert by_name([row], encoding) == [{"c": 1.5, "b=y": 1.0}]
    assert encoding.names == ["a", "b=x", "c", "b=y"]
    assert grown_row({"b": "x"}, encoding) == ({1: 1.0}, encoding)
    assert encoded_row({"a": 3, "b": "z", "e": 1}, encoding) == {0: 3.0}
    assert grown_row({4: 1.0}, None) == ({4: 1.0}, None)


def test_a_described_key_may_come_later_unless_it_looks_misspelt():
    _, encoding = grown_row({"price": 1}, None, {"note": Text()})
    assert grown_row({"note": "aa bb"}, encoding)[1].names == ["price", "note=aa", "note=bb"]
    with pytest.raises(ValueError, match="did you mean 'notes'"):
        grown_row({"notes": "aa bb"}, None, {"note": Text()})


def test_an_encoding_is_untouched_by_what_grows_from_it():
    _, first = grown_row({"b": "x"}, None)
    _, second = grown_row({"b": "y", "n": 1}, first)
    with pytest.raises(ValueError, match="'n' of X must hold numbers"):
        grown_row({"b": "lost", "n": "?"}, second)
    _, third = grown_row({"b": "z"}, second)
    _, other = grown_row({"b": "z"}, first)
    assert encoded_row({"b": "y", "n": 1}, first) == {}
    assert copy.deepcopy(first).names == ["b=x"]
    assert (other.names, third.names) == (["b=x", "b=z"], ["b=x", "b=y", "n", "b=z"])


def test_an_encoding_may_be_read_while_it_grows():
    frame = pd.DataFrame({"id": np.arange(20_000).astype(str)})
    _, first = grown_matrix(frame[:10_000], None)
    expected, wrong, done = encoded_matrix(frame, first).columns, [], threading.Event()

    def read():
        while not done.is_set():
            wrong.append(not np.array_equal(encoded_matrix(frame, first).columns, expected))

    reader, encoding = threading.Thread(target=read), first
    reader.start()
    try:
        for letter in "abcdefghij":
            _, encoding = grown_matrix(frame + letter, encoding)
    finally:
        done.set()
        reader.join()
    assert encoding.width == 210_000
    assert wrong
    assert not any(wrong)


def test_idf_is_learnt_from_the_first_batch_and_later_terms_count_as_rare():
    _, encoding = grown_matrix(["aa bb", "aa", "aa"], None, features=Text(norm=None))
    row, encoding = grown_row("aa bb cc", encoding)
    assert row == pytest.approx({0: 1, 1: 1 + np.log(2), 2: 1 + np.log(2)})


@pytest.mark.parametrize("features", [Text(min_df=2), Text(max_features=9), Category(2)])
def test_settings_that_need_all_the_rows_cannot_grow(features):
    with pytest.raises(ValueError, match=r"needs all the rows.*hash_bits"):
        grown_matrix(["aa", "aa"], None, features=features)


def test_columns_are_matched_by_name_and_kind():
    old = {"n": [1, 2], "c": ["b", "z"], "m": [1, 2], "h": ["a", "b"]}
    new = {"m": ["1", "2"], "c": ["a", "b"], "n": [1, 2], "h": ["a", "b"]}
    _, earlier = training_matrix(pd.DataFrame(old), features={"h": Category(hash_bits=1)})
    _, encoding = training_matrix(pd.DataFrame(new), features={"h": Category(hash_bits=1)})
    assert encoding.positions_of(earlier).tolist() == [4, 3, -1, -1, 5, 6]
    assert {name: it.tolist() for name, it in encoding.categories.items()} == {
        "m": [0, 1],
        "c": [2, 3],
    }
    assert encoding.spans["h"].tolist() == [5, 6]


def test_a_ragged_row_is_named():
    _, encoding = training_matrix([{"a": 1, "b": "x"}])
    for count in (2, 300):
        rows = [{"a": 1, "b": "x", "extra": 0}] * count + [{"a": 2}]
        with pytest.raises(ValueError, match=f"row {count} of X is missing the column 'b'"):
            encoded_matrix(rows, encoding)
    with pytest.raises(ValueError, match="row 0 of X is missing the column 'b'"):
        training_matrix([{"a": 1}, {"a": 1, "b": 2}])
    with pytest.raises(TypeError, match="row 1 of X is 5"):
        training_matrix([{"a": 1}, 5])


def test_dicts_by_feature_number_are_a_sparse_matrix():
    matrix, encoding = training_matrix([{2: 1.5}, {}, {0: 1}])
    assert encoding is None
    assert matrix.to_scipy().toarray().tolist() == [[0, 0, 1.5], [0, 0, 0], [1, 0, 0]]
    with pytest.raises(ValueError, match="index 2 in row 0"):
        encoded_matrix([{2: 1.5}], None, width=2)


def test_version_1_levels_keep_their_order_their_reference_and_their_text():
    levels = [None, ["S", "L", None], ["2024-01-01 00:00:00", "2024-02-01 00:00:00"]]
    encoding = Encoding.from_state({"columns": ["n", "c", 3], "levels": levels, "reference": True})
    encoding = pickle.loads(pickle.dumps(encoding))
    assert encoding.names[:4] == ["n", "c=S", "c=L", "c=<missing>"]
    assert encoded_row({"n": 2, "c": "S", 3: pd.Timestamp("2024-02-01")}, encoding) == {0: 2, 5: 1}
    row, grown = grown_row({"c": "M"}, encoding)
    assert by_name([row], grown) == [{"c=M": 1}]


def test_a_damaged_state_is_refused_or_is_safe():
    rows, rng = random_rows(12), np.random.default_rng(0)
    features = FEATURES | {"note": Text(), "price": Number("mean")}
    _, encoding = grown_matrix(rows[6:], grown_matrix(rows[:6], None, features=features)[1])
    strays = [-1, 0, 3, 2**31, 2**70, None, "x", [], np.arange(3), np.full(9, 255, np.uint8)]
    refused = 0
    for _ in range(200):
        state = holder = copy.deepcopy(encoding.state())
        while True:
            keys = list(holder) if isinstance(holder, dict) else range(len(holder))
            key = keys[rng.integers(len(keys))]
            if not (isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.9):
                break
            holder = holder[key]
        holder[key] = strays[rng.integers(len(strays))]
        try:
            damaged = Encoding.from_state(state)
            matrix = encoded_matrix(pd.DataFrame(rows), damaged)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            refused += 1
        else:
            matrix.to_scipy().check_format()
    assert refused > 100


def test_a_saved_model_scores_raw_rows_with_numpy_alone(tmp_path):
    rows = random_rows(5)
    features = FEATURES | {"note": Text(stop_words="english")}
    matrix, encoding = training_matrix(rows, features=features)
    weights = np.arange(float(encoding.width))
    Model(weights, np.zeros(1), encoding=encoding).save(tmp_path / "model")
    script = f"""
import sys, fastlr
model = fastlr.load({str(tmp_path / "model")!r})
print(model.predict_one({rows[0]}), model.predict({rows} * 50)[0], model.predict({rows})[0])
assert not {{"sklearn", "scipy", "narwhals", "pandas"}} & set(sys.modules)
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert [*map(float, output.split())] == pytest.approx([matrix.times(weights)[0]] * 3)


def test_a_search_can_set_a_description_without_changing_a_fitted_model():
    encoder = Encoder(Text()).fit(["aa bb"])
    longer = clone(encoder).set_params(features__ngram_range=(1, 2))
    assert longer.fit_transform(["aa bb"]).shape == (1, 3)
    assert repr(longer) == "Encoder(features=Text(ngram_range=(1, 2)))"
    encoder.features.lowercase = False
    assert pickle.loads(pickle.dumps(encoder)).transform(["AA"]).nnz == 1
