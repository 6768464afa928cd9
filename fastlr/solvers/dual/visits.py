"""Which rows the dual solver visits next, and in what order."""

import math

import numpy as np

from fastlr.data.matrix import THREAD_WORK, FloatArray, IntArray, Matrix
from fastlr.kernels.dual_visits import ROUNDS, RUN, Buckets, draw, interleave

# The visits that a settled row still gets in an epoch, since the others may unsettle it.
FEWEST_VISITS = 0.2
# A bucket of more rows is too large to be shuffled in the cache.
LARGEST_BUCKET = 65536
# Drawing a row and moving it to its place, in multiply-adds.
DRAW_WORK, MOVE_WORK = 12, 2


class Visits:
    """An epoch has about as many visits as rows, in proportion to the roots of the rows' gaps."""

    def __init__(self, X: Matrix, records: FloatArray, rng: np.random.Generator) -> None:
        rows = X.shape[0]
        threads = max(1, min(X.threads, DRAW_WORK * rows // THREAD_WORK))
        count = threads * math.ceil(rows / threads / LARGEST_BUCKET)
        room = RUN * math.ceil(rows / count / RUN) + 1
        self.X, self.rng, self.shape = X, rng, (ROUNDS, count, room)
        self.fixed = rows, count, room, records, rng.random(rows), rng.random(2 * room)

    def draw(self, scale: float | None) -> tuple[IntArray, IntArray]:
        """The rows to visit, and where each round ends. With no scale, every row comes once."""
        X, lengths = self.X, np.empty(self.shape[:2], dtype=np.int64)
        buckets = Buckets(*self.fixed, np.empty(self.shape, dtype=np.int64), lengths)
        rates = (0.0, 1.0) if scale is None else (scale, FEWEST_VISITS)
        fill, merge = X.backend(draw), X.backend(interleave)
        offset, rows = int(self.rng.random() * buckets.room), buckets.rows
        X.each_item_range(
            lambda a, b: fill(buckets, a, b, *rates, offset), buckets.number, DRAW_WORK * rows
        )
        ends, longest = lengths.sum(axis=1).cumsum(), int(lengths.max())
        order = np.empty(ends[-1], dtype=np.int64)
        X.each_item_range(lambda a, b: merge(buckets, a, b, order), longest, MOVE_WORK * rows)
        return order, ends
