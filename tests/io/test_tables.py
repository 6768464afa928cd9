import csv
import gzip
import io
import lzma
import random

import pyarrow as pa
import pytest

from fastlr.io import cells, delimited, streams
from fastlr.io.tables import TableFile

CLEAN = 'name,size,y\n"Ames, A.",1.5,no\nBo,,yes\n"say ""hé""",3,no\n'
ROWS = [["Ames, A.", "1.5", "no"], ["Bo", "", "yes"], ['say "hé"', "3", "no"]]
NAMES = ["name", "size", "y"]


def read(path, content, names=NAMES, headless=()):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    parts = TableFile(path).parts(names, lambda _: names, headless)
    return [list(row.values()) for part in parts for row in part.cells.to_pylist()]


def written(rows, **dialect):
    csv.writer(file := io.StringIO(), **dialect).writerows(rows)
    return file.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN[:-1],
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\n\r\n  \n,,\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("é", "e\u0301"),
        CLEAN.replace("name,size,y", "Name , SIZE,Y "),
        "sep=,\ny\nExported,2024\n\n" + CLEAN,
        'size, name, y\n1.5, "Ames, A.", no\n, Bo , yes\n3,  "say ""hé""" , no\n',
        written([NAMES, *ROWS], delimiter=";", quoting=csv.QUOTE_ALL),
        written([NAMES, *ROWS], delimiter="\t"),
        written([["", "y", "name", "size"], *([0, y, name, size] for name, size, y in ROWS)]),
    ],
)
def test_ways_of_saving_one_table_read_alike(tmp_path, text):
    assert read(tmp_path / "table.CSV", text) == ROWS


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("xz", lzma)])
def test_a_table_may_be_compressed(tmp_path, suffix, module):
    assert read(tmp_path / f"table.csv.{suffix}", module.compress(CLEAN.encode())) == ROWS


def test_a_table_with_no_header_takes_the_names_given(tmp_path):
    for text in (CLEAN, CLEAN.partition("\n")[2]):
        assert read(tmp_path / "table.csv", text, headless=[NAMES]) == ROWS


def test_quotes_that_do_not_pair_are_text_between_tabs(tmp_path):
    rows = [['"Hi" he said', "1", "no"], ['"open', "2", "no"], ['5" disk"', "3", "no"]]
    assert read(tmp_path / "table.tsv", "\n".join(map("\t".join, [NAMES, *rows]))) == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "\nCy,4\n", r"line 6: the row that begins 'Cy' has 2 cell"),
        (CLEAN + "Cy,4,5,no\n", "line 5: .* 4 cell"),
        (CLEAN + '"Cy,4,no\nDi,5,no\n', "line 5: a quote"),
        (CLEAN + '"Cy\\"s",4,no\n', "line 5: a quote"),
        (CLEAN + "Total,4.5,2\n,,\n", "line 5: 'Total' begins a row of totals"),
        (CLEAN.encode("latin-1"), "line 4: this is not UTF-8"),
        (CLEAN.encode("utf-16"), "UTF-16"),
        (CLEAN.replace("size", "weight"), "no column 'size'; it has 'name', 'weight', 'y'"),
        ("name,size,y,size\n", "2 columns named 'size'"),
        ("\n", "is empty"),
    ],
)
def test_a_fault_is_named(tmp_path, content, message):
    with pytest.raises(ValueError, match=f"table.csv.*{message}"):
        read(tmp_path / "table.csv", content)


def test_rows_survive_any_cut_into_blocks(tmp_path, monkeypatch):
    for module in (delimited, streams):
        monkeypatch.setattr(module, "LARGEST_BLOCK", 16)
    rng = random.Random(0)
    for separator in ",;\t" * 8:
        texts = ["".join(rng.choices('ab ,;\t"\n\né', k=rng.randrange(12))) for _ in range(60)]
        rows = [[texts.pop(), texts.pop(), "y"] for _ in range(30)]
        text = written([NAMES, *rows], delimiter=separator)
        expected = [[cell.strip() for cell in row] for row in rows]
        assert read(tmp_path / "table.csv", text) == expected
        with pytest.raises(ValueError, match=f"line {text.count(chr(10)) + 1}: "):
            read(tmp_path / "table.csv", text + "short\n")


def test_cells_of_many_lines_are_read_a_block_at_a_time(tmp_path, monkeypatch):
    for module in (delimited, streams):
        monkeypatch.setattr(module, "LARGEST_BLOCK", 256)
    for row in ('"%s",1,y\n', '5" disk, "%s",y\n'):
        (tmp_path / "table.csv").write_text("name,size,y\n" + row % ("line\n" * 30) * 50)
        sizes = [len(it.cells) for it in TableFile(tmp_path / "table.csv").parts(NAMES, list)]
        assert (sum(sizes), max(sizes) < 5) == (50, True)


def test_a_name_is_only_ever_a_local_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.csv").write_text(CLEAN)
    for name in (f"file://{tmp_path}/rows.csv", "*.csv"):
        with pytest.raises(FileNotFoundError):
            TableFile(name)


def test_numbers_may_be_missing_or_true():
    column = pa.array(["1e3", "+2", "NA", "?", "", "TRUE", "false", "-.5"])
    assert cells.as_numbers(column).to_pylist() == [1000, 2, None, None, None, 1, 0, -0.5]


@pytest.mark.parametrize("stray", ["12,5", "$1,200", "15%", "inf", "#DIV/0!", "\uff11"])
def test_a_stray_cell_among_numbers_is_no_level(stray):
    column = pa.array(["1", "NA", stray, "2"])
    assert cells.holds_numbers([column], typed=False)
    with pytest.raises(cells.CellError, match="number") as caught:
        cells.as_numbers(column)
    assert caught.value.row == 2
