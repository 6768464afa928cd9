import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

from fastlr import LogisticRegressionCV, RidgeCV
from tests.logistic_truth import sample


@pytest.mark.filterwarnings("ignore:The best penalty")
@pytest.mark.parametrize(
    "model", [LogisticRegressionCV(Cs=[0.1, 1, 10], l1_ratios=[1], cv=2), RidgeCV([10, 1, 0.1])]
)
def test_the_plot_has_the_curve_and_the_named_paths(model, tmp_path):
    X, y = sample()
    model.fit(pd.DataFrame(X[:, :2], columns=["$\\nosuch$", "_b"]), y).save(tmp_path / "model")
    figure = model.plot()
    figure.draw_without_rendering()
    paths, curve = figure.axes
    assert {it.get_text() for it in paths.get_legend().get_texts()} == {"$\\nosuch$", "_b"}
    assert_allclose(curve.lines[0].get_ydata(), np.mean(model.scores_, axis=0)[0])
    assert len(type(model).load(tmp_path / "model").plot().axes) == 1
    pyplot.close("all")
