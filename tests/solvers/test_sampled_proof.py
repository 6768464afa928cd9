import numpy as np
import pytest

from fastlr import LogisticRegression


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("rare", [False, True])
def test_a_sample_proves_a_tall_fit_unless_it_misses_a_column(classes, rare):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 6))
    if rare:
        X[:, 0] = np.isin(np.arange(len(X)), [1, 101, 103, 107, 109, 113, 127, 131, 137, 139])
    y = (X @ rng.normal(0, 0.3, (6, classes)) + rng.gumbel(size=(len(X), classes))).argmax(axis=1)
    model = LogisticRegression(C=np.inf, tol=1e-4, solver="quasi-newton").fit(X, y)
    best = LogisticRegression(C=np.inf).fit(X, y)
    reached, least = (-it.predict_log_proba(X)[range(len(y)), y].sum() for it in (model, best))
    assert reached / least - 1 <= model.gap_ <= 1e-4
    assert model.solver_ == ("quasi-newton+cholesky" if rare else "quasi-newton")
