"""A sum of weighted row losses, as the Newton solvers see it.

Parameters travel as one C-order array of shape (features + 1, outputs), whose last row is the
intercepts. A Loss keeps every vector that has an entry for each row. Its methods take and give
model-sized values only, and the results for blocks of rows add up to the result for all of them
(`Probe.change` takes the largest). So a sum over a cluster's blocks is one more Loss.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

from fastlr.backends import Backend
from fastlr.data.matrix import FloatArray, IntArray


class Probe(NamedTuple):
    """The loss at a trial step along a direction, and its derivatives in the step."""

    value: float
    slope: float
    curvature: float
    # The most that a whole step moves any row's log odds.
    change: float


class Loss(ABC):
    """Methods that take no parameters work at the point of the last `move_to` or `advance`."""

    backend: Backend
    rows: int
    features: int
    outputs: int
    entries: int
    dense: bool
    # The smallest weight of a row that counts.
    lightest: float

    @abstractmethod
    def class_weights(self) -> FloatArray:
        """The total weight of each class's rows."""

    @abstractmethod
    def column_squares(self) -> FloatArray:
        """`Matrix.squares` with the rows' weights. Solvers ask often, so keep the answer."""

    @abstractmethod
    def column_counts(self) -> FloatArray:
        """`Matrix.counts` with the rows' weights."""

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

    @abstractmethod
    def hessian(self, share: float = 1.0, columns: IntArray | None = None) -> FloatArray:
        """The Hessian in the flattened parameters, for `columns` (or all) and the intercepts.

        With a `share` below 1 it is an unbiased estimate from about that share of the rows.
        """

    def rough_hessian(self, share: float) -> FloatArray:
        """`hessian` to five digits or more, and no smaller than it. For preconditioners."""
        return self.hessian(share)

    @abstractmethod
    def flows(self) -> FloatArray:
        """The residuals summed over each class's rows, (classes, outputs)."""

    @abstractmethod
    def dual(self, factors: FloatArray) -> tuple[float, FloatArray]:
        """Scale each class's residuals by its factor in [0, 1], which gives a dual point.

        Return that point's weighted entropy, and X' times its residuals.
        """
