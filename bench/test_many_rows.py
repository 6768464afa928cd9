"""Default fits on rows of 24 ids, as in a click log. The fields have from 10 to a million levels,
drawn by Zipf's law. Ten times the rows should take at most twelve times as long.
[Version 0.1.0](earlier.md) runs only if `FASTLR_EARLIER` is set.
"""

from functools import lru_cache

import numpy as np
import pytest
import scipy.sparse as sp

from bench.apart import EARLIER, fitting

FEW, MANY = 500_000, 5_000_000
seconds = {}


@lru_cache(maxsize=1)
def ids(rows):
    rng, sizes = np.random.default_rng(0), np.geomspace(10, 1e6, 24).astype(np.int32)
    effects, scores = rng.normal(0, 0.3, sizes.sum()), rng.logistic(size=rows)
    columns = np.empty((len(sizes), rows), np.int32)
    for field, size, first in zip(columns, sizes, np.cumsum(sizes) - sizes, strict=True):
        field[:] = first + (size ** rng.random(rows)).astype(np.int32) - 1
        scores += effects[field]
    starts = np.arange(rows + 1, dtype=np.int32) * len(sizes)
    X = sp.csr_matrix((np.ones(columns.size), columns.T.ravel(), starts), (rows, sizes.sum()))
    return X, scores > np.quantile(scores, 0.8)


@pytest.mark.parametrize(
    ("rows", "contestant"), [(FEW, "fastlr"), (MANY, "fastlr"), (MANY, EARLIER)]
)
def test_the_time_follows_the_rows(measure, rows, contestant):
    target = 2 if (rows, contestant) == (MANY, "fastlr") else None
    with fitting(*ids(rows), {}, contestant) as fit:
        measure(f"{rows:,} rows of 24 ids", contestant, fit, target=target, rounds=1)
    if rows == FEW:
        seconds[FEW] = measure.seconds
    elif target and seconds:
        measure.limit(f"time over that of {FEW:,} rows", measure.seconds / seconds[FEW], 12)
