"""Every release must open the files in version_2/, so they are never written again.

`estimators` says how each was fitted, to made-up rows. `command` is from `fastlr train` on TABLE,
with `--target y --text note --category zip --cross job,zip`. expected.json has what they predicted.
"""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import fastlr
from fastlr import Category, Number, Text
from fastlr.cli import main

FOLDER = Path(__file__).parent / "version_2"
ROWS = [
    {"note": "Free café prize", "job": "cook", "zip": 7, "age": 20.0, "user": "ann"},
    {"note": "lunch at noon", "job": "clerk", "zip": 9, "age": None, "user": "bo"},
    {"note": "a prize at noon", "job": None, "zip": 7, "age": 41.0, "user": "cy"},
    {"note": "free lunch", "job": "cook", "zip": 9, "age": 33.0, "user": "ann"},
]
LABELS = ["x", "y", "z", "x"]
FEATURES = {
    "note": Text(ngram_range=(1, 2)),
    "zip": Category(),
    "age": Number(missing="mean"),
    "user": Category(hash_bits=8),
    ("job", "zip"): Category(),
}
TABLE = "note,job,zip,size,y\nfree prize,cook,7,1.5,yes\nat noon,clerk,9,0,no\nfree,cook,9,2,yes\n"


def estimators():
    limits = {"bounds": {"age": (0, None)}, "penalty_factor": {"job": 2.0}}
    several = [[1, 0], [0, 1], [1, 1], [0, 0]]
    stream = fastlr.SGDClassifier(features=FEATURES, grow=True, random_state=0)
    return {
        "logistic": (fastlr.LogisticRegression(features=FEATURES, **limits).fit, LABELS),
        "labels": (fastlr.LogisticRegression(features=FEATURES).fit, several),
        "lasso": (fastlr.Lasso(0.05, features=FEATURES).fit, [1.0, 2.0, 4.0, 0.0]),
        "sgd": (stream.partial_fit, LABELS),
    }


def opened(name):
    pickled = pickle.loads((FOLDER / f"{name}.pkl").read_bytes())
    return type(pickled).load(FOLDER / f"{name}.fastlr"), pickled


@pytest.mark.parametrize("name", estimators())
def test_they_predict_what_they_did_and_keep_their_settings(name):
    expected = json.loads((FOLDER / "expected.json").read_text())[name]
    for model in (*opened(name), fastlr.load(FOLDER / f"{name}.fastlr")):
        found = model.predict(ROWS) if name == "lasso" else model.predict_proba(ROWS)
        np.testing.assert_allclose(found, expected, rtol=1e-12)
    settings = estimators()[name][0].__self__.get_params()
    assert [estimator.get_params() for estimator in opened(name)] == [settings] * 2


def test_sgd_goes_on_growing_from_its_raw_state():
    row = ROWS[0] | {"job": "pilot"}
    first, second = (estimator.learn_one(row, "y") for estimator in opened("sgd"))
    assert first.t_ == second.t_ == 6
    assert "job=pilot" in first.coef_names_
    np.testing.assert_array_equal(first.coef_, second.coef_)


def test_the_command_remembers_its_columns(tmp_path, capsys):
    (tmp_path / "rows").write_text(TABLE)
    assert main(["evaluate", str(FOLDER / "command.fastlr"), str(tmp_path / "rows"), "--json"]) == 0
    expected = json.loads((FOLDER / "expected.json").read_text())["command"]
    assert json.loads(capsys.readouterr().out)["log_loss"] == pytest.approx(expected, rel=1e-12)
