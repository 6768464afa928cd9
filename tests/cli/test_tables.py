import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn import metrics

import fastlr
from fastlr import Category, Number, Text
from fastlr.io import delimited, streams

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "id": [f"row {k} of 400" for k in range(400)],
        "size": RNG.normal(size=400).round(3),
        "job": RNG.choice(["cook", "clerk, senior", "nurse"], 400),
        "zip": RNG.choice([10001, 94103, 60601], 400),
        "note": [" ".join(RNG.choice(["red", "green", "blue", "grey"], 3)) for _ in range(400)],
        "count": RNG.integers(1, 4, 400),
        "prior": RNG.normal(size=400).round(2),
    }
)
SCORE = FRAME["size"] + (FRAME["job"] == "cook") + FRAME["note"].str.count("red") - 1
FRAME["y"] = np.where(SCORE + RNG.logistic(size=400) > 0, "yes", "no")
ROLES = "--target y --drop id,count,prior --text note --category zip"
FEATURES = {"note": Text(), "zip": Category()}
X = FRAME[["size", "job", "zip", "note"]]


def numbers(output):
    return np.loadtxt(io.StringIO(output.out))


def save(frame, name):
    if name.endswith("parquet"):
        frame.set_axis(frame.index[::-1].to_numpy()).to_parquet(name)
    else:
        frame.to_csv(name, index=False, sep="\t" if ".tsv" in name else ",")


@pytest.mark.parametrize("name", ["rows.csv", "rows.tsv.gz", "rows.parquet"])
def test_a_table_gives_the_model_of_its_frame(run, name):
    save(FRAME, name)
    save(X[X.columns[::-1]], "new.csv")
    results = run(f"train {name} {ROLES} --cross job,zip -o model --test {name} --json")
    features = FEATURES | {("job", "zip"): Category()}
    twin = fastlr.LogisticRegression(features=features).fit(X, FRAME["y"])
    assert_allclose(numbers(run("predict model new.csv --proba")), twin.predict_proba(X), atol=1e-5)
    assert run("predict model new.csv").out.split() == twin.predict(X).tolist()
    assert results["test"]["accuracy"] == twin.score(X, FRAME["y"])
    served = fastlr.load("model").predict_proba_one(X.iloc[0].to_dict())
    assert_allclose(served, twin.predict_proba(X)[0], atol=1e-5)
    again = fastlr.LogisticRegression.load("model").fit(X, FRAME["y"])
    assert again.coef_names_ == twin.coef_names_


def test_a_model_from_python_scores_a_table(run):
    save(FRAME, "rows.csv")
    twin = fastlr.LogisticRegression(features=FEATURES).fit(X, FRAME["y"])
    twin.save("model")
    assert_allclose(numbers(run("predict model rows.csv --proba")), twin.predict_proba(X))
    assert "--target" in run("evaluate model rows.csv", 2)
    assert run("evaluate model rows.csv --target y --json")["accuracy"] == twin.score(X, FRAME["y"])
    twin = fastlr.LogisticRegression(features=Text()).fit(list(FRAME["note"]), FRAME["y"])
    twin.save("words")
    found = numbers(run("predict words rows.csv --text note --proba"))
    assert_allclose(found, twin.predict_proba(list(FRAME["note"])))


def test_a_summary_with_weights_and_offsets_is_statsmodels(run):
    save(FRAME, "rows.csv")
    roles = "--target y --drop id,zip,note --weight count --offset prior"
    results = run(f"train rows.csv {roles} -C inf --summary -o model --test rows.csv --json")
    repeated = FRAME.loc[FRAME.index.repeat(FRAME["count"])].reset_index()
    repeated["y"] = (repeated["y"] == "yes").astype(int)
    peer = smf.logit("y ~ size + job", repeated, offset=repeated["prior"]).fit(disp=0)
    place = results["summary"]["names"].index("size")
    assert results["summary"]["coef"][place] == pytest.approx(peer.params["size"], rel=1e-4)
    assert results["summary"]["std_err"][place] == pytest.approx(peer.bse["size"], rel=1e-4)
    assert results["test"]["log_loss"] == pytest.approx(-peer.llf / len(repeated))
    assert "job=nurse" in run(f"train rows.csv {roles} --summary -o model").out
    save(X, "new.csv")
    assert "no column 'prior'" in run("predict model new.csv", 1)


@pytest.mark.parametrize(
    ("option", "twin"),
    [
        ("-C 2", ("Ridge", {"alpha": 0.5})),
        ("-C 0.1 --l1-ratio 1", ("Lasso", {"alpha": 10 / 400})),
        ("-C 0.1 --l1-ratio 0.5", ("ElasticNet", {"alpha": 10 / 400})),
    ],
)
def test_a_regression_is_ridge_or_the_lasso(run, option, twin):
    save(X.assign(y=SCORE), "rows.csv")
    run(f"train rows.csv --target y --text note --category zip --regression {option} -o model")
    kind = getattr(fastlr, twin[0])
    expected = kind(features=FEATURES, **twin[1]).fit(X, SCORE).predict(X)
    assert_allclose(numbers(run("predict model rows.csv")), expected, atol=1e-3)
    assert kind.load("model").alpha == pytest.approx(twin[1]["alpha"])


@pytest.mark.parametrize("mode", ["", "--online"])
@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_a_cell_may_list_several_labels(run, name, mode):
    labels = np.column_stack([FRAME["size"] > 0, FRAME["job"] == "cook"])
    lists = [["big"] * int(big) + ["cook"] * int(cook) for big, cook in labels]
    save(X.assign(y=lists if "parquet" in name else list(map(",".join, lists))), name)
    flag = "--multilabel" * ("csv" in name)
    results = run(
        f"train {name} --target y --drop note,zip {flag} {mode} -o m --test {name} --json"
    )
    lines = [line.split(",") for line in run(f"predict m {name}").out.splitlines()]
    found = [["big" in line, "cook" in line] for line in lines]
    assert results["test"]["f1"] == pytest.approx(metrics.f1_score(labels, found, average="micro"))
    assert results["test"]["f1"] > 0.9


def test_gaps_are_filled_or_left_out_with_a_word(run):
    gaps = X.assign(y=FRAME["y"].mask(FRAME.index < 3), size=X["size"].mask(FRAME.index % 9 == 0))
    gaps.assign(empty=None).to_csv("rows.csv", na_rep="NA")
    said = run("train rows.csv --target y --text note --category zip -o model", quiet=False).err
    assert all(it in said for it in ("left out 3 row", "'size' lacks 44", "'empty' has no values"))
    twin = fastlr.LogisticRegression(features=FEATURES | {"size": Number("mean")})
    twin.fit(gaps[X.columns][3:], gaps["y"][3:])
    found = numbers(run("predict model rows.csv --proba"))
    assert_allclose(found, twin.predict_proba(gaps[X.columns]), atol=1e-5)


def test_new_gaps_and_levels_are_scored_with_a_word(run):
    save(FRAME, "rows.csv")
    run(f"train rows.csv {ROLES} -o model")
    save(X[:2].assign(size=[None, X["size"].mean()], job="Cook"), "new.csv")
    output = run("predict model new.csv --proba", quiet=False)
    assert "1 row(s) lack 'size'" in output.err
    assert "2 row(s) have a level of 'job'" in output.err
    expected = fastlr.load("model").predict_proba(X[:2].assign(size=X["size"].mean(), job="?"))
    assert_allclose(numbers(output), expected)
    run("train rows.csv --target y --drop id,count,prior,note -C inf -o model")
    assert "'Cook' in row 1" in run("predict model new.csv", 1)


def test_files_may_lack_a_header_or_order_their_columns_otherwise(run, monkeypatch):
    save(FRAME, "rows.csv")
    run(f"train rows.csv {ROLES} -o whole")
    expected = run("predict whole rows.csv --proba").out
    save(FRAME[:150], "head.csv")
    save(FRAME[150:][FRAME.columns[::-1]], "tail.parquet")
    run(f"train head.csv tail.parquet {ROLES} -o parts")
    assert run("predict parts rows.csv --proba").out == expected
    text = FRAME.to_csv(header=False, index=False, sep=";")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    run(f"train - {ROLES} --columns {','.join(FRAME)} -o bare")
    FRAME.drop(columns="y").to_csv("new", header=False, index=False)
    assert (
        run("predict bare new --proba").out == run("predict bare rows.csv --proba").out == expected
    )


@pytest.mark.parametrize("hashing", ["", "--hash-bits 8"])
def test_a_stream_learns_late_levels_in_constant_memory(run, monkeypatch, hashing):
    for module in (delimited, streams):
        monkeypatch.setattr(module, "LARGEST_BLOCK", 1 << 14)
    late = FRAME.assign(job="pilot", y="yes", size=-1.0)[:100]
    save(pd.concat([*[FRAME] * 30, late]), "rows.csv")
    save(late, "late.csv")
    held, parse = [], delimited.Dialect.parse
    spy = lambda *arguments: held.append(pa.total_allocated_bytes()) or parse(*arguments)  # noqa: E731
    monkeypatch.setattr(delimited.Dialect, "parse", spy)
    run(f"train rows.csv {ROLES} {hashing} --online --threads 1 -o model", quiet=False)
    assert max(held) - held[0] < Path("rows.csv").stat().st_size / 3
    assert run("evaluate model late.csv --json")["accuracy"] > 0.9


def test_text_stays_text_in_all_that_is_printed(run):
    labels = ["=1+1", "two\nlines", "\x1b[2Jx", "-1"]
    pd.DataFrame({"@cmd\x1b": labels * 5, "y": labels * 5}).to_csv("rows.csv", index=False)
    printed = run("train rows.csv --target y --summary -o model").out + run("inspect model").out
    assert run("predict model rows.csv").out.splitlines()[:4] == [
        "'=1+1",
        "two\\nlines",
        "\\x1b[2Jx",
        "-1",
    ]
    printed += run("train rows.csv --target '\x1b' -o model", 1)
    assert "\x1b" not in printed
    assert not any(line.lstrip().startswith(("@", "lines")) for line in printed.splitlines())
    assert run("inspect model --json")["classes"] == sorted(labels)


@pytest.mark.parametrize(
    ("change", "options", "status", "message"),
    [
        ({}, "", 1, "--target"),
        ({}, "--text note", 2, "--target"),
        ({}, "--target nope", 1, "no column 'nope'; it has 'id', 'size'"),
        ({}, f"{ROLES} --drop nope", 1, "no column 'nope'"),
        ({}, f"{ROLES} --cross job,nope", 1, "no column 'nope'"),
        ({}, f"{ROLES} --cross job,y", 2, "both --target and --cross"),
        ({}, f"{ROLES} --category note", 2, "both --text and --category"),
        ({}, f"{ROLES} --hash-bits 40", 2, "at most 28"),
        ({}, f"{ROLES} --regression", 1, "row 1: column 'y' is '"),
        ({}, "--target size --drop id", 1, "--regression"),
        ({}, "--target id", 1, "too many to be classes"),
        ({}, "--target y", 1, "--text, --category or --drop"),
        ({"size": "1,5"}, ROLES, 1, "row 8: column 'size' is '1,5'"),
        ({"size": "about 3"}, f"{ROLES} --online", 1, "row 8: column 'size' is 'about 3'"),
        ({"count": -1}, "--target y --drop id --weight count", 1, "row 8: column 'count' is a neg"),
        ({"prior": ""}, "--target y --drop id --offset prior", 1, "row 8: column 'prior' is miss"),
    ],
)
def test_a_failure_names_its_cause_and_keeps_the_model(run, change, options, status, message):
    frame = FRAME.astype(object)
    for column, cell in change.items():
        frame.loc[7, column] = cell
    save(frame, "rows.csv")
    Path("model").write_text("old")
    assert message in run(f"train rows.csv {options} -o model", status)
    assert Path("model").read_text() == "old"


def test_every_text_of_a_lone_column_gets_its_prediction(run):
    texts = ["red", "", "green; note; blue", "", "total"]
    twin = fastlr.LogisticRegression(features={"note": Text()}).fit(X[["note"]], FRAME["y"])
    twin.save("model")
    save(new := pd.DataFrame({"note": texts}), "new.csv")
    assert_allclose(numbers(run("predict model new.csv --proba")), twin.predict_proba(new))
    save(new.assign(other=""), "new.csv")
    Path("new.csv").write_text(Path("new.csv").read_text().replace("total", "red"))
    assert "2 row(s) have only empty cells" in run("predict model new.csv", quiet=False).err


@pytest.mark.parametrize("hashing", ["", "--hash-bits 8"])
def test_parquet_booleans_match_any_spelling_in_csv(run, hashing):
    frame = pd.DataFrame({"cook": FRAME["job"] == "cook", "y": FRAME["y"] == "yes"})
    save(frame, "rows.parquet")
    trained = run(
        f"train rows.parquet --target y --category cook {hashing} -o m --test rows.parquet --json"
    )
    for spell in (str, lambda it: str(it).upper(), lambda it: str(it).lower()):
        save(frame.map(spell), "rows.csv")
        assert run("evaluate m rows.csv --json") == trained["test"]


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_a_level_of_a_python_model_is_not_taken_for_a_gap(run, name):
    regions = X[["size"]].assign(region=X["job"].map({"cook": "NA", "nurse": "EU"}))
    y = FRAME["y"].replace("no", "N/A")
    twin = fastlr.LogisticRegression().fit(regions, y)
    twin.save("model")
    save(regions.assign(y=y), name)
    assert_allclose(numbers(run(f"predict model {name} --proba")), twin.predict_proba(regions))
    assert run(f"evaluate model {name} --target y --json")["accuracy"] == twin.score(regions, y)


@pytest.mark.parametrize("mode", ["", "--online"])
def test_hashing_does_not_hide_a_column_that_is_no_category(run, mode):
    save(FRAME[["id", "y"]], "text.csv")
    assert "free text" in run(f"train text.csv --target y --hash-bits 8 {mode} -o model", 1)
    run(f"train text.csv --target y --category id --hash-bits 8 {mode} -o model")
    save(FRAME[["y"]].assign(size=FRAME["size"].where(FRAME.index % 3 == 0, ".")), "dots.csv")
    assert "the text '.'" in run(f"train dots.csv --target y --hash-bits 8 {mode} -o model", 1)


def test_long_ids_in_a_cross_stay_apart(run):
    FRAME.assign(id=2**60 + (FRAME["y"] == "yes"))[["id", "job", "y"]].to_csv("a.csv", index=False)
    run("train a.csv --target y --cross id,job -o model", quiet=False)
    assert run("predict model a.csv").out.split() == FRAME["y"].tolist()
