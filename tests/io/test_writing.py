import io
import os

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_file

from fastlr import dump_svmlight, load_svmlight


@pytest.mark.parametrize("suffix", ["", ".gz", ".bz2", ".xz"])
@pytest.mark.parametrize("zero_based", [True, False])
def test_any_finite_bits_read_back(tmp_path, suffix, zero_based):
    rng = np.random.default_rng(0)
    X = sp.random_array((200, 50), density=0.2, format="csr", random_state=rng)
    X.data = np.nan_to_num(np.frombuffer(rng.bytes(8 * X.nnz)))
    X.data[:6] = 0.0, -0.0, 5e-324, 1e15, -2.2250738585072014e-308, 123456.0
    y, path = rng.normal(size=200), tmp_path / f"data{suffix}"
    dump_svmlight(X, y, path, zero_based)
    loaders = [load_svmlight] + [load_svmlight_file] * (suffix != ".xz")
    for found, labels in (load(path, n_features=50, zero_based=zero_based) for load in loaders):
        assert (found.data.tobytes(), labels.tobytes()) == (X.data.tobytes(), y.tobytes())
        assert (found.indices.tolist(), found.indptr.tolist()) == (list(X.indices), list(X.indptr))


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sp.csr_array, sp.coo_matrix])
@pytest.mark.parametrize("dtype", [bool, np.int8, np.float32])
def test_every_kind_of_matrix_is_written(form, dtype):
    X = np.random.default_rng(0).normal(size=(3000, 80)).clip(0).astype(dtype)
    file = io.BytesIO()
    dump_svmlight(form(X), np.arange(3000), file)
    found, y = load_svmlight(io.BytesIO(file.getvalue()), 80)
    np.testing.assert_array_equal(found.toarray(), X)
    np.testing.assert_array_equal(y, np.arange(3000))


def test_rows_are_sorted_and_repeats_summed_in_the_file_only():
    for indices, line in [([2, 0, 1], "1 0:2 1:3 2:1\n"), ([2, 0, 2], "1 0:2 2:4\n")]:
        X, file = sp.csr_array(([1.0, 2.0, 3.0], indices, [0, 3])), io.StringIO()
        dump_svmlight(X, [1], file)
        assert (file.getvalue(), X.indices.tolist()) == (line, indices)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[np.nan]], [1], "X contains NaN"),
        ([[1]], [np.inf], "y contains infinity"),
        ([[1]], ["spam"], "y must hold numbers"),
        ([[1]], [1, 2], "inconsistent"),
        ([[1]], [[1, 2]], "one label a row"),
    ],
)
def test_bad_input_leaves_the_old_file(tmp_path, X, y, message):
    (tmp_path / "data").write_text("old")
    with pytest.raises(ValueError, match=message):
        dump_svmlight(X, y, tmp_path / "data")
    assert ((tmp_path / "data").read_text(), os.listdir(tmp_path)) == ("old", ["data"])


@pytest.mark.parametrize("name", ["old/", "absent/../old"])
def test_a_path_that_open_refuses_replaces_nothing(tmp_path, name):
    (tmp_path / "old").write_text("kept")
    with pytest.raises(FileNotFoundError):
        dump_svmlight([[1]], [1], f"{tmp_path}/{name}")
    assert (tmp_path / "old").read_text() == "kept"


def test_a_path_may_be_bytes_but_not_a_number(tmp_path):
    dump_svmlight([[2]], [1], bytes(tmp_path / "new"))
    assert (tmp_path / "new").read_text() == "1 0:2\n"
    with pytest.raises(TypeError, match="a path or a file object"):
        dump_svmlight([[2]], [1], 3)


def test_gzip_records_the_final_name(tmp_path):
    dump_svmlight([[2]], [1], tmp_path / "rows.svm.gz")
    assert (tmp_path / "rows.svm.gz").read_bytes()[10:].startswith(b"rows.svm\0")


def test_a_file_that_is_open_already_is_written_in_place(tmp_path):
    with open(tmp_path / "log", "ab", buffering=0) as log:
        (tmp_path / "stdout").symlink_to(f"/dev/fd/{log.fileno()}")
        log.write(b"before\n")
        dump_svmlight([[2]], [1], tmp_path / "stdout")
        log.write(b"after\n")
    assert (tmp_path / "log").read_text() == "before\n1 0:2\nafter\n"


def test_replacing_a_file_is_like_writing_to_it(tmp_path):
    (path := tmp_path / "data").write_text("old")
    if os.geteuid() == 0:
        os.chown(path, 12, 34)
        dump_svmlight([[2]], [1], path)
        assert (path.stat().st_uid, path.stat().st_gid) == (12, 34)
    else:
        path.chmod(0o444)
        with pytest.raises(PermissionError, match="data"):
            dump_svmlight([[2]], [1], path)
        assert (path.read_text(), os.listdir(tmp_path)) == ("old", ["data"])
