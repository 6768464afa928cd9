"""A sum of weighted row losses, as the solvers see it.

Parameters travel as one C-order array of shape (features + 1, outputs), whose last row is the
intercepts. A Loss keeps every vector that has an entry for each row. Its methods take and give
model-sized values only, and the results for shards add up to the result for all the rows (a
`change` takes the largest). So a sum over a cluster's shards is one more Loss.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from fastlr.data.design import Design
from fastlr.data.matrix import FloatArray, IntArray
from fastlr.data.shards import Shard
from fastlr.families.family import Family

if TYPE_CHECKING:
    from fastlr.problem.local import LocalLoss


class Probe(NamedTuple):
    """The loss at a trial step along a direction, and its derivatives in the step."""

    value: float
    slope: float
    curvature: float
    # The most that a whole step moves the score of any row that has curvature.
    change: float


class Correction(NamedTuple):
    """The dual point u = r + D d, for residuals r, row Hessians D and a change d in the scores."""

    # The largest entry of d, as in a Probe.
    change: float
    # d' D d.
    curvature: float
    # X' u.
    products: FloatArray


class Loss(ABC):
    """Methods that take no parameters work at the point of the last `move_to` or `advance`."""

    # The same loss if its rows are in this process, for solvers that visit them.
    local: "LocalLoss | None" = None

    def __init__(self, design: Design, family: Family) -> None:
        self.design, self.family, self.outputs = design, family, family.outputs
        self.backend, self.entries = design.shards.backend, design.shards.entries
        self.rows, self.features = design.shards.shape
        self.dense, self.weight = design.dense, design.weight

    @cached_property
    def column_counts(self) -> FloatArray:
        """The total weight of the rows that store each column."""
        return self.design.shards.total(Shard.counts)

    @cached_property
    def lightest(self) -> float:
        """The smallest weight of a row that counts."""
        return min(self.design.shards.total(_lightest))

    @cached_property
    def null_scores(self) -> FloatArray:
        """The best intercepts when there are no weights; or near them, if rows have offsets."""
        targets, offsets = self.target_sums()
        plain = self.family.scores_of(targets / self.weight)
        if not np.any(offsets):
            return plain
        # Offsets may share a level, which the intercepts undo; or a few may be huge, as masks are.
        zeros, starts = (
            np.zeros((self.features, self.outputs)),
            (plain, plain - offsets / self.weight),
        )
        return min(starts, key=lambda start: self.value_at(np.vstack([zeros, start])))

    @abstractmethod
    def target_sums(self) -> tuple[FloatArray, FloatArray | float]:
        """The weighted sums of each output's targets, and of its offsets."""

    @abstractmethod
    def for_output(self, output: int) -> Self:
        """The loss of one output, if they are not coupled."""

    @abstractmethod
    def every(self, stride: int) -> Self:
        """The loss of one row in `stride` at the current point, for its curvature only."""

    @abstractmethod
    def value_at(self, parameters: FloatArray) -> float:
        """The value at another point. With no weights it needs no pass over X."""

    @abstractmethod
    def move_to(self, parameters: FloatArray) -> tuple[float, FloatArray]:
        """Go to a point. Return the value and the gradient there."""

    @abstractmethod
    def probe(self, direction: FloatArray, step: float) -> Probe:
        """Look along a direction. Further steps along the same array need no pass over X."""

    @abstractmethod
    def advance(self, direction: FloatArray, step: float) -> tuple[float, FloatArray]:
        """`move_to` the point that was probed last."""

    @abstractmethod
    def moments(self) -> tuple[FloatArray, FloatArray]:
        """Each parameter's Hessian entry with its own output's intercept, and with itself."""

    @abstractmethod
    def hessian_times(self, direction: FloatArray) -> FloatArray:
        """The Hessian times a direction."""

    def hessian_among(self, places: IntArray, moves: FloatArray) -> FloatArray:
        """`hessian_times` within these flat coordinates."""
        direction = np.zeros((self.features + 1, self.outputs))
        direction.put(places, moves)
        return self.hessian_times(direction).take(places)

    @abstractmethod
    def hessian(
        self, share: float = 1.0, columns: IntArray | None = None, rough: bool = False
    ) -> FloatArray:
        """The Hessian for `columns` (or all) and the intercepts, as its diagonal blocks.

        That is a block for each output; or if they are coupled, one block in the flattened
        parameters. With a `share` below 1 it is an unbiased estimate from about that share of the
        rows. If `rough`, it may have only five digits, and is no smaller than it should be.
        """

    @abstractmethod
    def corrected(self, columns: IntArray, step: FloatArray) -> Correction:
        """The dual point that a step on these columns and the intercepts leads to."""

    @abstractmethod
    def unsaturated(self, least: float) -> tuple[FloatArray, FloatArray]:
        """The gradient and the Hessian's diagonal, without scores whose terms are under `least`."""


def _lightest(shard: Shard) -> list[float]:
    return [float(shard.weights.min(where=shard.weights > 0.0, initial=np.inf))]
