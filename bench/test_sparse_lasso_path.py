"""`LassoCV` on imdb tf-idf, by the method of the [dense lasso path](lasso_path.md).

A peer is stopped after 26 s. To keep the run short, celer and scikit-learn run only if `EVERY_PEER`
is set.
"""

import os

import pytest

from bench.datasets import load
from bench.paths import measure_lasso


@pytest.mark.parametrize("contestant", ["fastlr", "adelie", "celer", "scikit-learn"])
def test_sparse_lasso_path(measure, contestant, tmp_path):
    if contestant in ("celer", "scikit-learn") and "EVERY_PEER" not in os.environ:
        pytest.skip("EVERY_PEER is not set")
    measure_lasso(measure, "imdb tf-idf", contestant, *load("imdb:tfidf"), tmp_path, limit=26)
