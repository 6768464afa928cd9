"""Which rows or columns a coordinate method visits next."""

import numpy as np

from fastlr.backends import Backend
from fastlr.data.matrix import FloatArray, IntArray
from fastlr.kernels.visits import MOST_VISITS, draw_visits


class Visits:
    """Visits each item in proportion to the root of its last gain over its cost.

    The first round visits all items once. Later rounds make about as many visits, and give every
    item at least `fewest` on average, since a settled item may be unsettled by the others.
    """

    def __init__(
        self,
        items: IntArray,
        size: int,
        run: Backend,
        rng: np.random.Generator,
        costs: IntArray | None = None,
        fewest: float = 0.2,
    ) -> None:
        self.items, self.costs, self.fewest, self.rng = items, costs, fewest, rng
        self.gains: FloatArray = np.zeros(size)
        self._draw = run(draw_visits)
        self._credits, self._uniforms = rng.random((2, len(items)))
        self._order = np.empty(MOST_VISITS * (len(items) + 1), dtype=np.int64)

    def draw(self) -> IntArray:
        """The next round, in an array that the round after it overwrites."""
        urges = np.sqrt(self.gains if self.costs is None else self.gains / self.costs)
        total, count = float(urges.sum()), len(self.items)
        rate, fewest = (count / total, self.fewest) if total > 1e-290 else (0.0, 1.0)
        draws = self._credits, self._uniforms, int(self.rng.random() * count), self._order
        return self._order[: self._draw(self.items, count, urges, rate, fewest, *draws)]
