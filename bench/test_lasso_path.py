"""`LassoCV`: 100 alphas down to a thousandth of the largest, five folds, and the final fit.

All get the same grid and folds. We get `tol=1e-4`; adelie gets the loosest `tol` that is as near,
and the others their 1e-4, which is looser. adelie and celer fit their folds in two processes, from
copies that are not timed. adelie needs NumPy 1, so `ADELIE_PYTHON` names an interpreter that has
it. A peer that has not finished is stopped, and its time is then a lower bound.
"""

import pytest

from bench.paths import correlated, measure_lasso


@pytest.mark.parametrize("contestant", ["fastlr", "adelie", "celer", "scikit-learn"])
def test_lasso_path(measure, contestant, tmp_path):
    X, y = correlated(5000, 1000)
    measure_lasso(measure, "dense 5,000 x 1,000", contestant, X, y, tmp_path, limit=4)
