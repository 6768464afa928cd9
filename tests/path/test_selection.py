import numpy as np
import pytest
from sklearn.exceptions import UndefinedMetricWarning

from fastlr import LogisticRegression, LogisticRegressionCV

pytestmark = pytest.mark.filterwarnings("ignore:The best penalty", "ignore:The least populated")


def test_ties_go_to_the_lower_loss():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 1))
    y = X[:, 0] + 0.3 + rng.logistic(size=300) > 0
    model = LogisticRegressionCV(Cs=5, cv=3, scoring="roc_auc").fit(X, y)
    assert np.ptp(model.scores_, axis=2).max() == 0
    assert model.C_ == LogisticRegressionCV(Cs=5, cv=3).fit(X, y).C_
    assert model.coef_ == pytest.approx(LogisticRegression().fit(X, y).coef_, rel=0.05)


@pytest.mark.filterwarnings("ignore:Only one class")
def test_the_folds_that_have_a_score_choose_and_if_none_has_the_fit_fails():
    X, y = np.random.default_rng(0).normal(size=(100, 4)), np.zeros(100, int)
    y[np.argsort(-X[:, 0])[[0, 3, 6]]] = 1
    model = LogisticRegressionCV(Cs=[1e-4, 1.0], cv=4, scoring="roc_auc", l1_ratios=[1])
    with pytest.warns(UndefinedMetricWarning, match="1 of 4 folds have no score"):
        assert model.fit(X, y).C_ == 1.0
    with pytest.raises(ValueError, match="give no 'roc_auc' score"):
        model.set_params(cv=[(np.arange(100), np.flatnonzero(y))]).fit(X, y)
    with pytest.raises(ValueError, match="give no 'f1' score: Target is multiclass"):
        model.set_params(cv=2, scoring="f1").fit(X, np.arange(100) % 3)


def test_a_penalty_that_lacks_a_score_cannot_win():
    def scoring(model, X, y):
        return np.nan if model.C == 0.1 else -model.C

    X, y = np.arange(20.0)[:, None], np.arange(20) % 2
    assert LogisticRegressionCV(Cs=[10, 0.1, 1], cv=2, scoring=scoring).fit(X, y).C_ == 1
