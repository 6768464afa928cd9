import bz2
import gzip
import io
import lzma
import random
import tracemalloc
from contextlib import suppress
from decimal import Decimal, localcontext
from itertools import pairwise

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_file

from fastlr import dump_svmlight, iter_svmlight, load_svmlight
from fastlr.io import reading, streams
from fastlr.io.reading import Reader

PLAIN = b"1 0:2.5 3:-1\n-1\n1 1:1 2:1e3\n"
EXPECTED = [[2.5, 0, 0, -1], [0, 0, 0, 0], [0, 1, 1000, 0]]


def load(text, **options):
    return load_svmlight(io.BytesIO(text), **options)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A file of many blocks."""
    rng = np.random.default_rng(0)
    X = sp.random_array((20_000, 500), density=0.03, format="csr", random_state=rng)
    y, path = rng.integers(0, 3, 20_000), tmp_path_factory.mktemp("io") / "large.svm"
    dump_svmlight(X, y, path)
    return path, X, y


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        PLAIN[:-1],
        PLAIN.replace(b"\n", b"\r\n"),
        PLAIN.replace(b"\n", b"\r"),
        PLAIN.replace(b" ", b"\t"),
        PLAIN.replace(b"\n", b"  \n\n \t\n "),
        b"\xef\xbb\xbf" + PLAIN,
        b"\xef\xbb\xbf# caf\xe9: 1\n" + PLAIN.replace(b"\n", b"# 9:9\n"),
        b"+1 qid:7 0:+2.50 3:-1.\n-1.0 qid:8\n1e0 qid:8 01:1 +2:.1E+4",
        b"1 3:-1 0:2.5\n-1\n1 2:1000 1:1\n",
    ],
)
def test_spellings_of_one_file_read_alike(text):
    X, y = load(text)
    assert (X.toarray().tolist(), y.tolist()) == (EXPECTED, [1, -1, 1])
    assert X.indices.tolist() == [0, 3, 1, 2]


def test_numbers_are_correctly_rounded():
    rng = np.random.default_rng(0)
    doubles = (rng.normal(size=3000) * 10.0 ** rng.integers(-70, 70, 3000)).tolist()
    doubles += (rng.random(3000) * 10.0 ** rng.integers(-5, 19, 3000)).tolist()
    texts = ["5e-324", "2e-324", "-1e-999", "1.7976931348623157e308", "9007199254740993", "-0"]
    texts += ["0." + "0" * 40 + "1", "1" * 40, "0e99999999999", "18446744073709551616"]
    with localcontext(prec=400):
        for value in doubles:
            tie = (Decimal(value) + Decimal(np.nextafter(value, np.inf))) / 2
            texts += [repr(value), f"{value:.6f}", f"{value:.16g}", f"{tie:.18e}", f"{tie:f}"]
    X, y = load("".join(f"{text} 0:{text}\n" for text in texts).encode())
    assert y.tobytes() == X.data.tobytes() == np.array([float(text) for text in texts]).tobytes()


def test_the_index_base_is_never_guessed():
    assert load(b"1 1:3 2:7")[0].toarray().tolist() == [[0, 3, 7]]
    assert load(b"1 1:3 2:7", zero_based=False, n_features=3)[0].toarray().tolist() == [[3, 7, 0]]
    with pytest.raises(ValueError, match="never guessed"):
        load(PLAIN, zero_based="auto")
    with pytest.raises(ValueError, match=r"line 1: '0:2\.5' has the index 0"):
        load(PLAIN, zero_based=False)
    with pytest.raises(ValueError, match=r"line 1: '3:-1' .* n_features=3"):
        load(PLAIN, n_features=3)


def test_a_file_may_have_no_rows():
    assert load(b"")[0].shape == load(b"# nothing\n")[0].shape == (0, 1)
    assert list(iter_svmlight(io.BytesIO(b""))) == []


@pytest.mark.parametrize(
    ("token", "cause"),
    [
        ("5:abc", "not a number"),
        ("5:", "not a number"),
        ("5:+-1", "not a number"),
        ("5:0x10", "not a number"),
        ("5:1e", "not a number"),
        ("5:1,5", "comma"),
        ("5:nan", "NaN"),
        ("5:-inf", "infinity"),
        ("5:1e999", "too large"),
        ("-5:1", "negative"),
        ("2147483647:1", "above 2147483646"),
        ("18446744073709551617:1", "above 2147483646"),
        ("1:7", "repeated"),
        ("5", "not index:value"),
        (":5", "not index:value"),
        ("5.0:1", "not index:value"),
        ("qid:3", "not index:value"),
    ],
)
def test_an_error_gives_the_file_line_and_token(tmp_path, token, cause):
    (tmp_path / "bad.svm").write_text(f"# top\r\n\n1 1:1\n1 1:1 2:2 {token} 9:1\n1 oops\n")
    with pytest.raises(ValueError, match=cause) as caught:
        load_svmlight(tmp_path / "bad.svm")
    assert f"bad.svm, line 4: '{token}'" in str(caught.value)
    assert "seems" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (b"1 0:3:0.5 1:7:1", "libffm"),
        (b"1 |words 3:0.5 cat", "Vowpal Wabbit"),
        (b"label,age,height\n1,2,3", "CSV"),
        (b"1,0,3,4", "CSV"),
        (b"1;0,5;2,5", "CSV"),
        (b"1\t0.5\t0.25", "dense table of tab-separated"),
        (b"1 0.5 0.25", "dense table"),
        (b"1 4 17 23", "indices without values"),
        (b"2:1 3:1", "must begin with its label"),
        (b"nan 2:1", "label, and is NaN"),
        (gzip.compress(PLAIN, mtime=0), "gzip"),
        (PLAIN.decode().encode("utf-16"), "UTF-16"),
    ],
)
def test_other_formats_are_named(text, kind):
    with pytest.raises(ValueError, match=f"line 1: .*{kind}"):
        load(text)


@pytest.mark.parametrize(
    ("text", "width", "count"),
    [
        (b"0,2 1:1\n 0:2\n1 qid:4 1:3\n", 2, 3),
        (b"2, 0,2\t1:1\r\n0:2\r\n1 1:3", 2, 3),
        (b"# top\n3 5 4\n0,2 1:1\n 0:2\n1 1:3\n", 5, 4),
    ],
)
def test_several_labels_become_a_matrix(text, width, count):
    X, y = load(text)
    assert (X.shape, y.shape) == ((3, width), (3, count))
    assert X[:, :2].toarray().tolist() == [[0, 1], [2, 0], [0, 3]]
    assert y[:, :3].toarray().tolist() == [[1, 0, 1], [0, 0, 0], [0, 1, 0]]
    labels = [y for _, y in iter_svmlight(io.BytesIO(text), batch_size=2)]
    assert (sp.vstack(labels) != y).nnz == 0


def test_public_label_lists_read_as_in_scikit_learn(data_folder):
    for path in (data_folder / "formats").glob("*multilabel*"):
        (X, y), (want, lists) = load_svmlight(path), load_svmlight_file(path, multilabel=True)
        assert X.data.tolist() == want.data.tolist()
        assert [tuple(row.indices) for row in y] == lists


def test_a_late_list_of_labels_names_the_option():
    text = b"1 1:1\n" * 9000 + b"1,7 1:1\n"
    with pytest.raises(ValueError, match=r"line 9001: .*multilabel=True"):
        load(text)
    assert load(text, multilabel=True)[1].sum(axis=0).tolist() == [[0, 9001, 0, 0, 0, 0, 0, 1]]


def test_weights_follow_their_labels():
    text = b"+1:2.5 1:1\n-1 0:2\n0.5:0 qid:3 1:3\n"
    X, y, weights = load(text, weighted=True)
    assert (X.data.tolist(), y.tolist(), weights.tolist()) == ([1, 2, 3], [1, -1, 0.5], [2.5, 1, 0])
    batches = iter_svmlight(io.BytesIO(text), batch_size=2, weighted=True)
    assert [batch[2].tolist() for batch in batches] == [[2.5, 1], [0]]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (b"1:2.5 1:1", {}, "weighted=True"),
        (b"1:-2 1:1", {"weighted": True}, "not negative"),
        (b":2 1:1", {"weighted": True}, "label:weight"),
        (b"1,,2 1:1", {"multilabel": True}, "list of labels"),
        (b"123456789 1:1", {"multilabel": True}, "eight digits"),
        (b"2 5 4\n0,2 1:1 1:2", {}, "line 2: '1:2' has a repeated"),
    ],
)
def test_a_dialects_faults_are_named(text, options, message):
    with pytest.raises(ValueError, match=message):
        load(text, **options)


@pytest.mark.parametrize("dialect", ["multilabel", "weighted"])
def test_damaged_dialects_are_refused_or_whole(dialect, fuzz_rounds):
    rng = random.Random(0)
    for _ in range(fuzz_rounds // 4):
        text = bytes(rng.choices(b"0011,,:: \n.-#", k=rng.randrange(14)))
        with suppress(ValueError):
            X, *others = load(text, **{dialect: True})
            X.check_format()
            assert {it.shape[0] for it in others} == {X.shape[0]}


def test_a_line_over_the_limit_is_refused(monkeypatch):
    for module in (reading, streams):
        monkeypatch.setattr(module, "LINE_LIMIT", 100_000)
    row = b"1 " + b" ".join(b"%d:1" % k for k in range(10_000)) + b"\n"
    assert load(row * 3)[0].nnz == 30_000
    with pytest.raises(ValueError, match="line 3: the line is longer than the limit"):
        load(row * 2 + row[:-1] * 9)


@pytest.mark.parametrize(("suffix", "module"), [(".gz", gzip), (".bz2", bz2), (".xz", lzma)])
def test_compressed_files_are_read_and_their_damage_named(tmp_path, suffix, module):
    path, packed = tmp_path / f"data{suffix}", module.compress(PLAIN)
    path.write_bytes(packed)
    assert load_svmlight(path)[0].toarray().tolist() == EXPECTED
    for damaged in (packed[:-9], PLAIN, b"", packed[:12] + b"\xff" * 40):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=f"data{suffix} cannot be decompressed"):
            load_svmlight(path)


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_a_large_file_loads_within_twice_its_matrix(large, n_jobs):
    path, X, y = large
    load(PLAIN)  # What it imports must not count.
    tracemalloc.start()
    found, labels = load_svmlight(path, n_jobs=n_jobs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found != X).nnz == 0
    assert labels.tolist() == y.tolist()
    # Each further thread holds a block and what it parsed of it.
    assert peak < 2 * 12 * X.nnz + (n_jobs - 1) * 2 * streams.LARGEST_BLOCK


def test_batches_make_up_the_file(large):
    path, X, y = large
    matrices, labels = zip(*iter_svmlight(path, 500, batch_size=777), strict=True)
    assert [len(part) for part in labels] == [777] * 25 + [575]
    assert (sp.vstack(matrices) != X).nnz == 0
    assert np.concatenate(labels).tolist() == y.tolist()


def test_byte_ranges_give_each_line_once(tmp_path):
    path, text = tmp_path / "data", b"1 1:1\r\n\n2 2:2 # two\n3\n4 4:4"
    path.write_bytes(text)
    for cut in range(len(text) + 1):
        spans = pairwise([0, cut, cut + 3, 99])
        blocks = [block for span in spans for block in Reader(path, span=span)]
        assert np.concatenate([block.labels for block in blocks]).tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("span", [None, (3_000_001, 10**9)])
def test_lines_are_counted_from_the_top(large, tmp_path, span):
    (tmp_path / "bad").write_bytes(large[0].read_bytes() + b"1 x\n")
    with pytest.raises(ValueError, match="line 20001: 'x'"):
        list(Reader(tmp_path / "bad", span=span))


def test_a_progress_bar_goes_to_standard_error(large, capsys):
    load_svmlight(large[0])
    assert capsys.readouterr() == ("", "")
    load_svmlight(large[0], verbose=True)
    assert "100%" in capsys.readouterr().err


def plain_reading(text):
    """The format, as simply as Python can say it."""
    rows = []
    for line in text.splitlines():
        if tokens := line.removeprefix(b"\xef\xbb\xbf").partition(b"#")[0].split():
            label, *pairs = tokens
            pairs = pairs[1:] if pairs and pairs[0][:4] == b"qid:" and pairs[0][4:] else pairs
            row = {int(index): float(value) for index, value in (it.split(b":") for it in pairs)}
            if (
                len(row) < len(pairs)
                or any(pair[:1] == b"-" for pair in pairs)
                or max(row, default=0) >= 2**31 - 1
                or not np.isfinite([float(label), *row.values()]).all()
            ):
                raise ValueError
            rows.append((float(label), sorted(row.items())))
    return rows


def test_damaged_text_is_refused_or_read_as_python_reads_it(fuzz_rounds):
    rng = random.Random(0)
    seed = b"+1 qid:3 7:0.12345678901234567 2:1 123456789:-1e-5 # c\r\n0 1:1 3:1 5:.5\n-2.5\n"
    pieces = [*(bytes([c]) for c in b"0123456789:.eE+- \t\n\r#,"), b"", b"9" * 9, b"nan", b"\xff"]
    for _ in range(fuzz_rounds):
        text = bytearray(seed[: rng.randrange(2 * len(seed))])
        for _ in range(rng.randrange(4)):
            start = rng.randrange(len(text) + 1)
            text[start : start + rng.randrange(3)] = rng.choice(pieces)
        try:
            expected = plain_reading(bytes(text))
        except ValueError:
            with pytest.raises(ValueError, match=r"line \d"):
                load(text, multilabel=False)
        else:
            X, y = load(text, multilabel=False)
            entries = list(zip(X.indices.tolist(), X.data.tolist(), strict=True))
            rows = [entries[start:stop] for start, stop in pairwise(X.indptr)]
            assert list(zip(y.tolist(), rows, strict=True)) == expected


def test_public_files_read_as_in_scikit_learn(data_folder):
    kinds = {"multilabel": "multi-label", "libffm": "libffm", ".vw": "Vowpal", "dense": "TSV"}
    kinds |= {"novalues": "without values", "invalid.txt": "'python'"}
    for path in (data_folder / "formats").iterdir():
        if kind := next((kind for mark, kind in kinds.items() if mark in path.name), None):
            with pytest.raises(ValueError, match=kind):
                load_svmlight(path, multilabel=False)
        elif "invalid_order" in path.name or "cmu" in path.name:
            rows = plain_reading(path.read_bytes())
            values = [value for _, row in rows for _, value in row]
            assert load_svmlight(path)[0].data.tolist() == values
        else:
            (X, y), (want, labels) = load_svmlight(path), load_svmlight_file(path, zero_based=True)
            assert (X.shape, X.nnz, (want != X).nnz) == (want.shape, want.nnz, 0)
            assert y.tolist() == labels.tolist()
