from decimal import Decimal
from enum import Enum, IntEnum

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from sklearn.preprocessing import OneHotEncoder

from fastlr import Category
from fastlr.encoders.features import encoded_matrix, training_matrix
from fastlr.model import Model

PEOPLE = {
    "age": [30, 0, 41, 52],
    "job": ["cook", None, "clerk", "cook"],
    "rich": [True, False, False, True],
    "town": ["b", "a", "a", "c"],
}
NAMES = ["age", "job=clerk", "job=cook", "job=<missing>", "rich", "town=a", "town=b", "town=c"]
ENCODED = np.array(
    [
        [30, 0, 1, 0, 1, 0, 1, 0],
        [0, 0, 0, 1, 0, 1, 0, 0],
        [41, 1, 0, 0, 0, 1, 0, 0],
        [52, 0, 1, 0, 1, 0, 0, 1],
    ]
)
LIBRARIES = {
    "pandas": pd.DataFrame,
    "objects": lambda cells: pd.DataFrame(cells, dtype=object),
    "nullable": lambda cells: pd.DataFrame(cells).convert_dtypes(),
    "pandas on arrow": lambda cells: pa.table(cells).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "arrow batch": pa.record_batch,
    "narwhals": lambda cells: nw.from_native(pl.DataFrame(cells)),
}


@pytest.fixture(params=LIBRARIES)
def frame(request):
    return LIBRARIES[request.param]


def dense(matrix):
    return matrix.times(np.eye(matrix.shape[1]))


def people_model():
    return Model(np.arange(1.0, 9.0), np.ones(1), encoding=training_matrix(pd.DataFrame(PEOPLE))[1])


def test_categories_are_encoded_in_place(frame, backend):
    matrix, encoding = training_matrix(frame(PEOPLE), backend)
    np.testing.assert_array_equal(dense(matrix), ENCODED)
    assert matrix.entries == np.count_nonzero(ENCODED)
    assert encoding.names == NAMES
    assert not encoding.is_reference.any()


def test_encoding_matches_one_hot_encoder(frame):
    cells = np.random.default_rng(0).integers(0, [3, 40, 400], (500, 3)).astype(str)
    matrix, _ = training_matrix(frame(dict(zip("abc", cells.T.tolist(), strict=True))))
    np.testing.assert_array_equal(dense(matrix), OneHotEncoder().fit_transform(cells).toarray())


def test_reference_levels_keep_their_place_and_are_empty(frame):
    matrix, encoding = training_matrix(frame(PEOPLE), reference=True)
    assert np.flatnonzero(encoding.is_reference).tolist() == [1, 5]
    np.testing.assert_array_equal(dense(matrix), ENCODED * ~encoding.is_reference)
    np.testing.assert_array_equal(dense(encoded_matrix(frame(PEOPLE), encoding)), dense(matrix))


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"size": pd.Categorical(["L", "S", None], ["XS", "S", "L"])}),
        pd.DataFrame({"size": pd.Categorical(["L", "S", None], ["XS", "S", "L"], ordered=True)}),
        pl.DataFrame({"size": pl.Series(["L", "S", None], dtype=pl.Enum(["XS", "S", "L"]))}),
    ],
)
def test_declared_levels_keep_their_order(X):
    matrix, encoding = training_matrix(X)
    assert encoding.names == ["size=S", "size=L", "size=<missing>"]
    np.testing.assert_array_equal(dense(matrix), np.eye(3)[[1, 0, 2]])
    assert training_matrix(X, declared=True)[1].names == ["size=XS", *encoding.names]


def test_categories_need_not_be_strings():
    X = pd.DataFrame({0: pd.Categorical([3, 1]), 1: pd.cut([1, 9], [0, 5, 10])})
    _, encoding = training_matrix(X)
    assert encoding.names == ["0=1", "0=3", "1=(0, 5]", "1=(5, 10]"]
    assert encoding.feature_names is None
    np.testing.assert_array_equal(
        dense(encoded_matrix(X.astype({0: float}), encoding)), [[0, 1, 1, 0], [1, 0, 0, 1]]
    )


def test_a_numeric_frame_is_not_copied():
    array = np.random.default_rng(0).normal(size=(5, 3))
    matrix, encoding = training_matrix(pd.DataFrame(array, columns=list("abc"), copy=False))
    assert np.shares_memory(matrix.array, array)
    assert encoding.feature_names.tolist() == list("abc")


def test_numbered_columns_go_by_their_numbers_or_else_by_position():
    X = pd.DataFrame(np.arange(6.0).reshape(2, 3))
    _, encoding = training_matrix(X)
    assert encoding.feature_names is None
    for twin in (X[[2, 0, 1]], X.add_prefix("x"), X.set_axis([7, 5, 6], axis=1)):
        np.testing.assert_array_equal(dense(encoded_matrix(twin, encoding)), X)


@pytest.mark.parametrize(
    "names", [[2, 1, 0], [1, 2, 3], ["a", 1, 2], [("a", 1), ("a", 2), ("b", 1)]]
)
def test_a_row_goes_by_its_names_whatever_their_type(names):
    X = pd.DataFrame([[1.0, 2, 3]], columns=names)
    model = Model(np.array([1.0, 10, 100]), np.zeros(1), encoding=training_matrix(X)[1])
    assert model.predict_one(X.iloc[0].to_dict()) == model.predict_one(X.iloc[0].iloc[::-1]) == 321


def test_a_cell_counts_as_the_plain_value_that_it_equals():
    model, cells = people_model(), {"age": 30, "job": "cook", "rich": 1, "town": "b"}
    typed = {
        "age": Decimal(30),
        "job": Enum("Job", {"COOK": "cook"}, type=str).COOK,
        "rich": IntEnum("Rich", "YES").YES,
        "town": np.str_("b"),
    }
    assert model.predict_one(typed) == model.predict_one(cells)
    assert model.predict_one(cells) == model.predict(ENCODED[:1].tolist())


@pytest.mark.parametrize("dtype", [int, float])
def test_a_sparse_frame_stays_sparse(dtype):
    matrix, _ = training_matrix(pd.DataFrame.sparse.from_spmatrix(sp.eye(50, dtype=dtype)))
    assert matrix.entries == 50


def test_pandas_is_read_by_its_public_names_if_its_quick_one_goes(monkeypatch):
    monkeypatch.delattr(pd.DataFrame, "_get_column_array", raising=False)
    for kind in ("pandas", "objects", "nullable"):
        np.testing.assert_array_equal(dense(training_matrix(LIBRARIES[kind](PEOPLE))[0]), ENCODED)


def test_a_proxy_for_a_frame_keeps_its_names():
    X = pytest.importorskip("formulaic").model_matrix("age + town", pd.DataFrame(PEOPLE))
    assert training_matrix(X)[1].names == ["Intercept", "age", "town[T.b]", "town[T.c]"]


def test_columns_may_be_named_true_and_false():
    X = pd.get_dummies(pd.Series([True, False, True]))
    matrix, encoding = training_matrix(X)
    assert encoding.names == ["False", "True"]
    np.testing.assert_array_equal(dense(encoded_matrix(X.iloc[:, ::-1], encoding)), dense(matrix))


def test_extra_columns_are_ignored(frame):
    X = frame(PEOPLE | {"note": [b"\0", None, b"", b""]})
    np.testing.assert_array_equal(people_model().predict(X), people_model().predict(ENCODED))


def test_a_slice_of_arrow_is_read_from_its_offset():
    X = pa.record_batch({"a": pa.array(["x", None, "y"]).dictionary_encode(), "b": list("pqr")})
    assert training_matrix(X[1:])[1].names == ["a=y", "a=<missing>", "b=q", "b=r"]


def test_polars_objects_are_read_as_objects():
    X = pl.DataFrame({"a": pl.Series(["x", "y"], dtype=pl.Object), "b": ["p", "q"]})
    assert training_matrix(X)[1].names == ["a=x", "a=y", "b=p", "b=q"]


def test_with_reference_levels_an_unseen_one_is_refused(frame):
    _, encoding = training_matrix(frame(PEOPLE), reference=True)
    with pytest.raises(ValueError, match="column 'town' of X has the level 'A' in row 2"):
        encoded_matrix(frame(PEOPLE | {"town": list("baAc")}), encoding)


@pytest.mark.parametrize("names", [list(PEOPLE), ["age", "rich"]])
def test_column_order_does_not_matter(frame, names):
    matrix, encoding = training_matrix(frame({name: PEOPLE[name] for name in names}))
    turned = frame({name: PEOPLE[name] for name in reversed(names)})
    np.testing.assert_array_equal(dense(encoded_matrix(turned, encoding)), dense(matrix))


def test_an_unseen_level_adds_nothing(frame):
    X = frame({"age": [1], "job": ["pilot"], "rich": [False], "town": [None]})
    assert people_model().predict(X).tolist() == [2.0]


def test_a_model_counts_and_names_the_columns_of_its_frame():
    model = people_model()
    assert (model.n_features_in_, model.feature_names_in_.tolist()) == (4, list(PEOPLE))
    assert model.coef_names_ == NAMES
    np.testing.assert_array_equal(model.predict(ENCODED), model.predict(pl.DataFrame(PEOPLE)))
    with pytest.raises(ValueError, match="must be a frame"):
        model.predict(np.ones((1, 4)))


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")  # In pandas 2.2 itself.
@pytest.mark.parametrize("others", [{}, {"job": ["a", "b", "c"]}, {"flag": [True] * 3}])
@pytest.mark.parametrize(("cell", "word"), [(None, "NaN"), (np.inf, "infinity")])
def test_a_missing_number_is_named(frame, others, cell, word):
    with pytest.raises(ValueError, match=f"{word} in row 2, column 'age'"):
        training_matrix(frame({**others, "pay": [1.5] * 3, "age": [1.5, 2.0, cell]}))


def test_renamed_columns_are_named(frame):
    X = frame({name.replace("job", "work"): cells for name, cells in PEOPLE.items()})
    with pytest.raises(ValueError, match=r"(?s)unseen at fit time:\n- work\n.*missing:\n- job\n"):
        people_model().predict(X)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"age": list("1234")}, "'age' of X must hold numbers"), ({"town": [1] * 4}, "were strings")],
)
def test_a_column_may_not_change_its_kind(frame, change, message):
    with pytest.raises(ValueError, match=message):
        people_model().predict(frame(PEOPLE | change))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame({"day": pd.to_datetime(["2020-01-01"])}), "column 'day'"),
        (pd.DataFrame({"tags": ["a", ["b"]]}), "column 'tags'"),
        (pl.DataFrame({"tags": [[1], [2]]}), "column 'tags'"),
        (pl.LazyFrame({"a": [1]}), "collect"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "unique"),
        (pd.DataFrame(PEOPLE)[:0], "0 sample"),
        (pd.DataFrame(index=[1]), "0 feature"),
    ],
)
def test_unusable_frames_are_refused(X, message):
    with pytest.raises((TypeError, ValueError), match=message):
        training_matrix(X)


@pytest.mark.parametrize("form", ["{},5", "${}.70", "{},000", "{}%", "1.{:03},50 €"])
def test_amounts_as_people_write_them_are_not_levels(form):
    with pytest.raises(ValueError, match=r"'price' of X holds numbers as text"):
        training_matrix(pd.DataFrame({"price": [form.format(k) for k in range(40)]}))
    few = pd.DataFrame({"price": [form.format(k % 5) for k in range(40)]})
    assert training_matrix(few)[0].shape == (40, 5)


@pytest.mark.parametrize("shape", [(3,), (3, 1)])
def test_a_masked_cell_is_missing(shape):
    cells = np.ma.array([1, 2, 3], mask=[False, True, False]).reshape(shape)
    assert training_matrix(cells, features=Category())[1].names == ["1", "3", "<missing>"]


def test_rare_column_types_keep_their_meaning():
    wide = pl.DataFrame({"sum": pl.Series([1, 2], dtype=pl.Int128)})
    assert training_matrix(wide)[0].array.tolist() == [[1], [2]]
    codes = pa.table({"zip": pa.array([7, 9]).dictionary_encode()})
    frame = codes.to_pandas(types_mapper=pd.ArrowDtype)
    assert training_matrix(frame)[1].names == ["zip=7", "zip=9"]


def test_numbered_columns_that_have_moved_are_not_taken_by_position():
    _, encoding = training_matrix(pd.DataFrame({2020: [1.0], 2021: [2.0]}))
    for names in ([2021, 2022], ["2021", "2020"]):
        with pytest.raises(ValueError, match="now missing"):
            encoded_matrix(pd.DataFrame([[3.0, 4.0]], columns=names), encoding)
    for names in (None, ["2020", "2021"]):
        found = encoded_matrix(pd.DataFrame([[3.0, 4.0]], columns=names), encoding)
        assert found.array.tolist() == [[3, 4]]
