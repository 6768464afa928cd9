"""Where proximal Newton stands, and what it has learnt about the problem on the way."""

import numpy as np

from fastlr.data.matrix import FloatArray
from fastlr.kernels.coordinate import Penalties
from fastlr.problem.objective import Objective, Point

# At full caution, no weight's own step moves a typical score by more than 1 / this many radii.
CAUTION = 0.5
# The share of the rows' residuals and curvatures that sweeps may leave out, with those rows.
DROPPED = 0.01
# After a step that was too long, every row gets this share of the mean residual as curvature.
LEVELLING = 0.003


class State:
    """`parameters` change in place. `gradient` and `loss_value` are the loss's alone."""

    def __init__(self, objective: Objective, start: FloatArray) -> None:
        self.objective, self.loss, penalty = objective, objective.loss, objective.penalty
        fields = penalty.l1, penalty.l2, penalty.lower, penalty.upper
        each = any(isinstance(field, np.ndarray) for field in fields)
        table = np.empty((4, self.loss.features if each else 1, 1))
        table[0], table[1], table[2], table[3] = fields
        self.penalties = Penalties(table[0], table[1], table[2], table[3], int(each))
        self.parameters, self.penalty_value = start.copy(), penalty.value(start[:-1])
        self.loss_value, self.gradient = self.loss.move_to(start)
        self.radius, self.cold = self.loss.family.radius, not start[:-1].any()
        self.caution = CAUTION / self.radius
        # Whether steps are long, so that a row's curvature says little about the next one.
        self.far = self.cold and self.radius < np.inf
        self.levelling = 0.0
        self.dropped = DROPPED if self.radius < np.inf else 0.0
        # Whether a sample of the rows will do for a Hessian.
        self.sampled = self.far
        # Whether a Hessian has lost a direction that matters to rounding.
        self.ill_conditioned = False
        # The work that an exact step on some weights may take. It grows while other steps creep.
        self.effort = 0.0
        # How many weights a batch of threaded steps may have, as a share of the most.
        self.batch = 1.0
        # The work of all cheap steps since steps became short.
        self.swept = 0.0
        # How far a slope may change in the next step, over its column's norm.
        self.drift = 0.0

    @property
    def value(self) -> float:
        return self.loss_value + self.penalty_value

    @property
    def scale(self) -> float:
        """What a gap is relative to."""
        return max(self.value, self.objective.floor)

    def point(self) -> Point:
        return self.objective.point(self.parameters, self.loss_value, self.gradient.copy())

    def note_step(self, length: float, change: float, decrease: float) -> None:
        """Adapt to a step of this length, whose whole would move a score by `change` radii."""
        if length < 1.0:
            self.caution = max(4.0 * self.caution, min(1e3 * self.caution, CAUTION), 1e-4)
            self.caution *= self.radius < np.inf
            self.dropped /= 3.0
            self.levelling = max(5.0 * self.levelling, LEVELLING) if change > 2.0 else 0.0
        else:
            self.caution *= 0.1 * min(max(change, 1e-6), 1.0) if change < 2.0 else 1.0
            self.caution /= 2.0 if self.caution * self.radius > CAUTION else 1.0
            self.levelling = self.levelling / 3.0 if self.levelling > LEVELLING / 10.0 else 0.0
        self.far = change > 2.0 and (
            self.levelling > 0.0 or (self.far and decrease > 0.03 * self.value)
        )
