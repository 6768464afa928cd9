import numpy as np
import pandas as pd
import pytest

import fastlr
from fastlr.cli import mixing
from fastlr.io import streams

RNG = np.random.default_rng(0)
X = RNG.normal(size=(6000, 3))
SCORES = X @ [2, 1, 1]


@pytest.mark.parametrize("regression", [False, True])
def test_sorted_rows_are_shuffled_or_get_a_warning(run, monkeypatch, regression):
    y = SCORES if regression else SCORES > 0
    order = np.argsort(y)
    order[[5, -1]] = order[[-1, 5]]
    fastlr.dump_svmlight(X[order], 1.0 * y[order], "sorted")
    command = "train sorted --online -o model" + " --regression" * regression
    run(command)
    kind = fastlr.SGDRegressor if regression else fastlr.SGDClassifier
    assert kind.load("model").score(X, y) > 0.97
    monkeypatch.setattr(mixing, "BUFFER", 100)
    monkeypatch.setattr(streams, "LARGEST_BLOCK", streams.FIRST_BLOCK)
    assert "shuffle" in run(command, quiet=False).err


def test_a_table_streams_as_partial_fit_would(run):
    table = pd.DataFrame({"year": (2000 + 5 * X[:, 0]).round(), "shift": X[:, 1]})
    table = table.assign(
        id=[f"id{k // 1000}" for k in range(6000)], shop=np.where(X[:, 2] > 0, "a", "b")
    )
    y = np.where(SCORES + RNG.logistic(size=6000) > 0, "yes", "no")
    table.assign(y=y).to_csv("rows.csv", index=False)
    run("train rows.csv --online --target y --offset shift --cross id,shop -o model")
    loaded, rows = fastlr.SGDClassifier.load("model"), pd.read_csv("rows.csv")
    frame, offset = rows.drop(columns=["y", "shift"]), rows["shift"]
    twin = fastlr.SGDClassifier(**loaded.get_params() | {"shuffle": False})
    twin.partial_fit(frame, y, offset=offset)
    np.testing.assert_allclose(loaded.predict_proba(frame), twin.predict_proba(frame), atol=1e-6)
    assert loaded.coef_[0, loaded.coef_names_.index("year")] == pytest.approx(0.4, abs=0.08)
