"""Every release must open the files in version_1/, so they are never written again.

They were fitted to FRAME, which is made up: `logistic` by LogisticRegression(C=2, class_weight=
{"x": 2}), and `sgd` by one partial_fit of SGDClassifier(penalty="elasticnet", random_state=0).
`command` is from `fastlr train --online` on ROWS. expected.json has what they predicted.
summaries.pkl has pickled summaries and a LogisticRegressionCV, each with new rows and what it gave.
"""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastlr
from fastlr.cli import main

FOLDER = Path(__file__).parent / "version_1"
FRAME = pd.DataFrame({"size": [0.5, 2.0, 3.0, 1.0, -1.0, 4.0], "job": ["a", "b", None] * 2})
LABELS = ["x", "y", "z", "x", "z", "y"]
ROWS = "+1 1:1 4:0.5\n-1 2:1\n+1 1:2\n-1 2:3 4:1\n"


def opened(name, kind):
    return kind.load(FOLDER / f"{name}.fastlr"), pickle.loads((FOLDER / f"{name}.pkl").read_bytes())


@pytest.mark.parametrize(
    ("name", "kind"), [("logistic", fastlr.LogisticRegression), ("sgd", fastlr.SGDClassifier)]
)
def test_they_predict_what_they_did(name, kind):
    expected = json.loads((FOLDER / "expected.json").read_text())[name]
    for model in (*opened(name, kind), fastlr.load(FOLDER / f"{name}.fastlr")):
        np.testing.assert_allclose(model.predict_proba(FRAME), expected, rtol=1e-12)
        assert model.classes_.tolist() == ["x", "y", "z"]
        assert model.coef_names_ == ["size", "job=a", "job=b", "job=<missing>"]


def test_they_keep_their_settings():
    for estimator in opened("logistic", fastlr.LogisticRegression):
        assert (estimator.C, estimator.class_weight) == (2, {"x": 2})
        assert estimator.gap_ < 1e-6


def test_summaries_and_paths_give_what_they_did():
    summaries, (search, paths) = pickle.loads((FOLDER / "summaries.pkl").read_bytes())
    for summary, rows, figures, intervals in summaries:
        for again in summary, pickle.loads(pickle.dumps(summary)):
            assert (again.names, again.dependent) == (figures["names"], figures["dependent"])
            for name in figures.keys() - {"names", "dependent"}:
                np.testing.assert_allclose(getattr(again, name), figures[name], rtol=1e-12)
            np.testing.assert_allclose(again.predict_interval(pd.DataFrame(rows)), intervals)
            assert "site=W" in repr(again)
            assert np.all(again.wald_test("site").p_value > 0)
    with pytest.raises(ValueError, match="without its rows"):
        summaries[0][0].marginal_effects()
    np.testing.assert_array_equal(search.coefs_paths_, paths)


def test_sgd_goes_on_from_its_raw_state():
    first, second = (it.partial_fit(FRAME, LABELS) for it in opened("sgd", fastlr.SGDClassifier))
    assert first.t_ == second.t_ == 13
    np.testing.assert_array_equal(first.coef_, second.coef_)


def test_the_command_remembers_its_labels_and_features(tmp_path, capsys):
    (tmp_path / "rows").write_text(ROWS + "0 1:1 3:1\n")
    assert main(["predict", str(FOLDER / "command.fastlr"), str(tmp_path / "rows")]) == 0
    output = capsys.readouterr()
    assert output.out.split() == ["+1", "-1", "+1", "-1", "+1"]
    assert "ignored 1 " in output.err
