import datetime
import io
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.preprocessing import MultiLabelBinarizer, OneHotEncoder

from fastlr import Category, Encoder, Number
from fastlr.encoders.features import encoded_row, training_matrix

DAYS = pd.to_datetime(["2024-01-01", "2024-02-01"])


def dicts(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


@pytest.fixture(params=[pd.DataFrame, pl.DataFrame, pa.table, dicts])
def table(request):
    return request.param


def named(encoder, X):
    """Each row as the names of its columns, after a round trip, with one-row encoding checked."""
    encoder = pickle.loads(pickle.dumps(encoder))
    matrix, names = encoder.transform(X), encoder.get_feature_names_out()
    for row, cells in zip(matrix, X if isinstance(X, list) else (), strict=False):
        assert encoded_row(cells, encoder.encoding_) == dict(
            zip(row.indices, row.data, strict=True)
        )
    return [names[row.indices].tolist() for row in matrix]


def test_many_levels_are_sorted_as_scikit_learn_sorts_them():
    codes = np.random.default_rng(0).integers(-20_000, 20_000, 60_000)
    frame = pd.DataFrame(
        {"id": codes, "real": codes / 7, "text": np.char.add("é", codes.astype(str))}
    )
    for name in frame:
        encoder, expected = (
            Encoder({name: Category()}, n_jobs=3),
            OneHotEncoder().fit_transform(frame[[name]]),
        )
        assert_array_equal(encoder.fit_transform(frame[[name]]).indices, expected.indices)
        assert_array_equal(encoder.transform(frame).indices, expected.indices)


def test_large_integers_stay_apart():
    ids = [-(2**63), -1, 0, 2**53, 2**53 + 1, 2**63 - 1, 2**64 - 2, 2**64 - 1, 2**70, 2**70 + 1]
    encoder = Encoder(Category()).fit(ids)
    assert encoder.get_feature_names_out().tolist() == [*map(str, ids)]
    assert encoder.transform(np.array(ids[2:8], dtype=np.uint64)).indices.tolist() == [*range(2, 8)]
    assert encoder.transform(pl.Series([*ids[:6], None])).indices.tolist() == [*range(6)]


@pytest.mark.parametrize(
    ("levels", "cell"),
    [
        ([3, 7], 7.0),
        ([3.0, 7.0], np.uint8(7)),
        ([-1.0, 0.0], -0.0),
        ([False, True], 1),
        ([1, 2.5], Decimal("2.5")),
        (np.float32([0.1, 0.3]), 0.3),
        (np.float32([0.1, 0.3]), float(np.float32(0.3))),
        ([0.1, 0.3], np.float32(0.3)),
        (pd.cut([5, 15], [0, 10, 20]), pd.Interval(10.0, 20.0)),
        (DAYS, DAYS.to_numpy()[1]),
        (DAYS, datetime.date(2024, 2, 1)),
        (DAYS.tz_localize("UTC"), DAYS.tz_localize("UTC")[1].tz_convert("Europe/Paris")),
        (pd.to_timedelta([1, 2], "h"), datetime.timedelta(minutes=120)),
        (["a", None], pd.NA),
    ],
)
def test_equal_values_are_one_level(levels, cell):
    encoder = Encoder().fit(pd.DataFrame({"c": pd.Categorical(levels)}))
    assert encoder.transform([{"c": cell}]).indices.tolist() == [1]


def test_dates_from_pandas_are_found_from_polars():
    encoder = Encoder({"day": Category()}).fit(pd.DataFrame({"day": DAYS}))
    for day in (datetime.date(2024, 2, 1), datetime.datetime(2024, 2, 1)):
        assert named(encoder, pl.DataFrame({"day": [day]})) == [["day=2024-02-01"]]


@pytest.mark.parametrize("hash_bits", [None, 4])
@pytest.mark.parametrize(
    ("level", "cell"),
    [
        ("b", b"b"),
        ("7", 7),
        (7, "7"),
        (DAYS[0], "2024-01-01"),
        (DAYS[0], DAYS.tz_localize("UTC")[0]),
    ],
)
def test_a_cell_of_another_type_is_refused(table, level, cell, hash_bits):
    encoder = Encoder({"c": Category(hash_bits=hash_bits)}).fit([{"c": level}])
    with pytest.raises(ValueError, match=r"column 'c' of X holds .* in row 1, but its levels were"):
        encoder.transform(table({"c": [None, cell]}))


def test_a_list_sets_each_of_its_levels_once(table):
    tags = [["b", "a", "b"], [], ["c"], ["a", "c"]]
    matrix = Encoder({"tags": Category()}).fit_transform(table({"tags": tags}))
    assert_array_equal(matrix.toarray(), MultiLabelBinarizer().fit_transform(tags))


def test_a_cross_has_a_level_for_each_combination_seen(table):
    X = table({"ad": [1, 1, 2], "site": ["x", None, "x"], "tags": [["a", "b"], [], ["a"]]})
    crosses = {("ad", "site"): Category(), ("tags", "ad"): Category()}
    encoder = Encoder({"ad": "drop", "tags": "drop", **crosses}).fit(X)
    assert named(encoder, X) == [
        ["site=x", "ad=1:site=x", "tags=a:ad=1", "tags=b:ad=1"],
        ["site=<missing>", "ad=1:site=<missing>"],
        ["site=x", "ad=2:site=x", "tags=a:ad=2"],
    ]
    assert named(encoder, table({"ad": [2], "site": ["y"], "tags": [["b"]]})) == [[]]


def test_crossed_levels_do_not_run_together():
    rows = [{"a": "x", "b": "yz"}, {"a": "xy", "b": "z"}, {"a": "", "b": "xyz"}]
    for bits in (None, 20):
        features = {"a": "drop", "b": "drop", ("a", "b"): Category(hash_bits=bits)}
        assert len({*Encoder(features).fit_transform(rows).indices}) == 3


@pytest.mark.parametrize("least", [3, 0.3])
def test_rare_levels_are_pooled_as_in_scikit_learn(table, least):
    cells = list("aaabcccdde")
    peer = OneHotEncoder(min_frequency=least, handle_unknown="infrequent_if_exist")
    encoder = Encoder({"c": Category(min_frequency=least)})
    matrix = encoder.fit_transform(table({"c": cells}))
    assert_array_equal(matrix.toarray(), peer.fit_transform(np.c_[cells]).toarray())
    assert named(encoder, table({"c": list("cbz")})) == [["c=c"], *[["c=<infrequent>"]] * 2]


def test_a_chosen_reference_is_left_empty_and_an_unseen_level_is_refused(table):
    encoder = Encoder({"sex": Category(reference="male")})
    matrix = encoder.fit_transform(table({"sex": ["male", "female"]}))
    assert matrix.toarray().tolist() == [[0, 0], [1, 0]]
    assert named(encoder, table({"sex": ["female", "male"]})) == [["sex=female"], []]
    with pytest.raises(ValueError, match="column 'sex' of X has the level 'Male' in row 1"):
        encoder.transform(table({"sex": ["male", "Male"]}))
    with pytest.raises(ValueError, match="reference 'male' is not a level of column 'sex'"):
        encoder.fit(table({"sex": ["m", "f"]}))


def test_a_missing_number_takes_the_mean_and_sets_a_column(table):
    encoder = Encoder({"age": Number(missing="mean")}).fit(table({"age": [10.0, None, 40.0]}))
    X = table({"age": [None, 0.0, 3.0]})
    assert encoder.transform(X).toarray().tolist() == [[25, 1], [0, 0], [3, 0]]
    assert named(encoder, X)[0] == ["age", "age=<missing>"]
    with pytest.raises(ValueError, match="infinity in row 0, column 'age'"):
        encoder.transform(table({"age": [np.inf]}))


@pytest.mark.parametrize("stray", [" ", "?", "-", "n.a.", "1,200"])
def test_a_stray_cell_among_numbers_is_named(table, stray):
    cells = [str(k / 4) for k in range(300)]
    cells[7] = stray
    with pytest.raises(ValueError, match=r"column 'pay' of X holds numbers, .* row 7") as error:
        training_matrix(table({"pay": cells}))
    assert repr(stray) in str(error.value)
    with pytest.raises(ValueError, match=r"column 'pay' of X must hold numbers, .* row 7"):
        Encoder({"pay": Number()}).fit(table({"pay": cells}))
    assert Encoder({"pay": Category()}).fit_transform(table({"pay": cells})).shape == (300, 300)


def test_columns_that_are_not_categories_are_refused_with_the_remedy():
    with pytest.raises(ValueError, match="has the text 'x' in row 1"):
        training_matrix([{"pay": 1.5}, {"pay": "x"}])
    with pytest.raises(ValueError, match="holds numbers as text"):
        training_matrix([{"pay": f"{k}.5"} for k in range(50)])
    with pytest.raises(ValueError, match=r"free text.*features=\{'note': Text\(\)\}"):
        training_matrix([{"note": f"parcel {k} came late"} for k in range(50)])
    with pytest.raises(ValueError, match="free text"):
        training_matrix([{"note": f"第{k}个包裹来得太晚了"} for k in range(50)])


@pytest.mark.parametrize(
    "cells",
    [
        [f"{k:05}" for k in range(200)],
        [f"user {k}" for k in range(200)],
        ["2", "3", "4", "5more"] * 50,
        [f"the district of number {k % 30}" for k in range(200)],
    ],
)
def test_codes_and_names_are_categories(cells):
    frame = pd.read_csv(io.StringIO("\n".join(["c", *cells])), dtype=str)
    assert training_matrix(frame)[0].shape == (200, len({*cells}))


WIDE = {name: list(range(1100)) for name in "ab"}


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"aa": Category()}, "column 'aa', which X lacks; did you mean 'a'"),
        ({("a", "z"): Category()}, "column 'z', which X lacks"),
        ({("a", "a"): Category()}, "from 2 to 8 distinct"),
        ({tuple("abcdefghi"): Category()}, "from 2 to 8 distinct"),
        ({("a", "b"): Number()}, "give Category"),
        ({"a": Category}, "give Text"),
        ("text", "give Text"),
        ({"a": "drop", "b": "drop"}, "0 feature"),
        ({"a": "drop", "b": "drop", ("a", "b"): Category()}, "1,048,576 combinations"),
    ],
)
def test_bad_features_are_refused(features, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Encoder(features).fit([WIDE])


def test_too_many_hashed_columns_are_refused():
    with pytest.raises(ValueError, match="limit of 2,147,483,647 columns"):
        Encoder(dict.fromkeys("abcdefgh", Category(hash_bits=28))).fit(
            [dict.fromkeys("abcdefgh", 1)]
        )


def test_a_message_shows_a_cell_as_one_short_line():
    encoder = Encoder({"c": Category(reference="a")}).fit([{"c": "a"}])
    with pytest.raises(ValueError, match="has the level") as error:
        encoder.transform([{"c": "\x1b[2J\n" * 1000}])
    assert str(error.value).isprintable()
    assert len(str(error.value)) < 300
