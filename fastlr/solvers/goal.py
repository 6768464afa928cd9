"""What a solver is asked for, and what it reports after each outer iteration."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastlr.data.matrix import FloatArray
from fastlr.problem.objective import Objective, Point

# Exact Newton steps go on until one moves scores by less than this. The error is then its square.
POLISHED_CHANGE = 1e-5


@dataclass(frozen=True)
class Goal:
    """A limit on the relative gap, and maybe one on `Objective.largest_coordinate_step`."""

    gap: float
    coordinate_step: float | None = None
    # For the order of any visits to rows or columns.
    seed: int = 0
    # The work, as costs.py counts it, after which another solver would have been quicker.
    budget: float = np.inf

    def met(
        self, objective: Objective, point: Point, gap: float, change: float | None = None
    ) -> bool:
        """`change` is the last step's, if that was an exact Newton step, and so cheap to repeat."""
        if gap > self.gap:
            return False
        if change is not None and self.coordinate_step is not None:
            return change <= POLISHED_CHANGE * objective.score_unit(point.value)
        limit = self.coordinate_step
        return limit is None or objective.largest_coordinate_step(point) <= limit


class Iterate(NamedTuple):
    """A solver yields one of these for each outer iteration, and stops if it stalls.

    It must not change its start. Until it has `converged`, `parameters` may be a view that its next
    iteration changes. `gap` is infinite when nothing is known. With
    `prove`, `value` and `gap` are running estimates, and it gives a bound.
    """

    parameters: FloatArray
    value: float
    gap: float
    converged: bool = False
    separable: bool = False
    prove: Callable[[], float] | None = None
    # From a factorisation: its name, and the rank of the columns.
    method: str | None = None
    rank: int | None = None
