"""What proximal Newton asks of a quadratic model of the loss."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from fastlr.data.matrix import FloatArray
from fastlr.kernels.coordinate import Stop
from fastlr.solvers.proximal.records import Coordinates
from fastlr.solvers.proximal.working_set import WorkingSet

# Go on until every weight is within its tolerance.
EXACT = Stop(0.0, 0.0)


class DualStep(NamedTuple):
    """For the change d in the scores that the model's moves make, and the rows' Hessians D."""

    # The largest entry of d, as in a Probe.
    change: float
    # A bound on the rows' part of the duality gap: the sum of d' D d (1 + |d| / radius) / 2.
    rows: float
    # [X 1]' D d.
    products: FloatArray


class Model(ABC):
    """It is over a working set and the intercepts, which follow the weights to their best values.

    `moves` and `intercepts` add up how far all calls of `minimise` have taken them.
    """

    working: WorkingSet
    moves: FloatArray
    # Whether the Hessian is near enough the loss's for a proof, and by what share it may be off.
    provable = True
    inexactness = 0.0
    # Whether the last `minimise` ended at the exact minimum.
    solved = False
    _direction: FloatArray = np.empty(0)

    @property
    @abstractmethod
    def intercepts(self) -> FloatArray: ...

    @abstractmethod
    def minimise(self, c: Coordinates, stop: Stop) -> float:
        """Move `c`, which is the working set's or goes on from it. Return the gain."""

    def direction(self) -> FloatArray:
        """The moves as parameters. The same array, whose scores the loss keeps, if none are new."""
        direction = np.zeros(self.working.state.parameters.shape)
        direction.put(self.working.indices, self.moves)
        direction[-1] = self.intercepts
        if not (self.solved and np.array_equal(direction, self._direction)):
            self._direction = direction
        return self._direction

    def score_changes(self) -> tuple[FloatArray | None, float | None]:
        """How far the moves take the rows' scores, and the most for any row that is in the model.

        Each is None if it needs a pass over X.
        """
        return None, None

    def shorten(self, limit: float) -> None:  # noqa: B027
        """Cut back the changes of single scores to this, if the model can. Any d gives a proof."""

    def dual_step(self) -> DualStep:
        loss, direction = self.working.state.loss, self.direction()
        probe = loss.probe(direction, 0.0)
        rows = 0.5 * probe.curvature * (1.0 + probe.change / loss.family.radius)
        return DualStep(probe.change, rows, loss.hessian_times(direction))
