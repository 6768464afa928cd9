"""Where proximal Newton stands, and what it has learnt about the problem on the way."""

import numpy as np

from fastlr.data.matrix import FloatArray
from fastlr.kernels.coordinate import Penalties
from fastlr.problem.objective import Objective, Point
from fastlr.solvers import costs
from fastlr.solvers.line_search import VALUE_ROUNDING

# At full caution, no weight's own step moves a typical score by more than 1 / this many radii.
CAUTION = 0.5
# The share of the rows' residuals and curvatures that sweeps may leave out, with those rows.
DROPPED = 0.01
# After a step that was too long, every row gets this share of the mean residual as curvature.
LEVELLING = 0.003


class State:
    """`parameters` change in place. `gradient` and `loss_value` are the loss's alone."""

    # A proved bound on the minimum, and the share of the usual gap that the next proof aims at.
    lower, strictness = 0.0, 1.0
    # The last step's largest change of a score, in radii, and its model's decrease.
    change = decrease = 0.0
    # Steps so far, and those in a row with no measurable progress.
    steps = stalls = 0
    # How far a slope may change in the next step, over its column's norm.
    drift = 0.0
    # The share of the mean residual that every row gets as curvature.
    levelling = 0.0
    # Whether a Hessian has lost a direction that matters to rounding.
    ill_conditioned = False
    # Whether sweeps converge slowly enough for over-relaxation to help.
    creeping = False
    # The work of all cheap steps since steps became short; and that which an exact step may take.
    swept = effort = 0.0
    # How many weights a batch of threaded steps may have, as a share of the most.
    batch = 1.0

    def __init__(self, objective: Objective, start: FloatArray) -> None:
        self.objective, self.loss, penalty = objective, objective.loss, objective.penalty
        fields = penalty.l1, penalty.l2, penalty.lower, penalty.upper
        each = any(isinstance(field, np.ndarray) for field in fields)
        table = np.empty((4, self.loss.features if each else 1, 1))
        table[0], table[1], table[2], table[3] = fields
        self.penalties = Penalties(table[0], table[1], table[2], table[3], int(each))
        self.cold, self.small = not start[:-1].any(), costs.is_small(self.loss)
        self.parameters, self.radius = start.copy(), self.loss.family.radius
        self.penalty_value = 0.0 if self.cold else penalty.value(start[:-1])
        self.loss_value, self.gradient = self.loss.move_to(start)
        # The direction and length of a step that the loss has only probed so far.
        self.pending: tuple[FloatArray, float] | None = None
        # A quadratic's Hessian on all columns, once it is known.
        self.hessian: FloatArray | None = None
        self.caution = CAUTION / self.radius
        self.dropped = DROPPED if self.radius < np.inf else 0.0
        # Whether steps are long, so that a row's curvature says little about the next one; and
        # whether a sample of the rows will do for a Hessian.
        self.far = self.sampled = self.cold and self.radius < np.inf

    def settle(self) -> None:
        """Finish the last step. That takes a pass over X, which the end of a fit can do without."""
        if self.pending is not None:
            self.gradient, self.pending = self.loss.advance(*self.pending)[1], None

    def sum_afresh(self) -> None:
        self.loss_value, self.gradient = self.loss.move_to(self.parameters)
        self.penalty_value, self.pending = self.objective.penalty.value(self.parameters[:-1]), None

    @property
    def value(self) -> float:
        return self.loss_value + self.penalty_value

    @property
    def scale(self) -> float:
        """What a gap is relative to."""
        return max(self.value, self.objective.floor)

    @property
    def gap(self) -> float:
        return self.objective.relative(self.value - self.lower, self.value)

    def point(self) -> Point:
        self.settle()
        return self.objective.point(self.parameters, self.loss_value, self.gradient.copy())

    def note_step(self, length: float, change: float, decrease: float, before: float) -> None:
        """Adapt to a step of this length from the value `before`, as a trust region would."""
        if length < 1.0 and change > 0.01:  # A shorter one can only have been cut by rounding.
            full = CAUTION / self.radius
            self.caution = max(4.0 * self.caution, min(1e3 * self.caution, full), 1e-4 * full)
            self.dropped *= 0.3 if length > 0.01 else 0.0
            self.levelling = max(5.0 * self.levelling, LEVELLING) if change > 2.0 else 0.0
        else:
            self.caution *= 0.1 * min(max(change, 1e-6), 1.0) if change < 2.0 else 1.0
            self.caution /= 2.0 if self.caution * self.radius > CAUTION else 1.0
            self.levelling = self.levelling / 3.0 if self.levelling > LEVELLING / 10.0 else 0.0
        steep = self.far and decrease > 0.03 * self.value
        self.far = change > 2.0 and (steep or self.levelling > 0.0)
        slow = 0.2 * self.decrease < decrease < 1e-3 * self.value
        self.sampled &= not (slow or self.ill_conditioned)
        stalled = before - self.value <= VALUE_ROUNDING * self.scale and length * change < 0.5
        self.stalls = self.stalls + 1 if stalled else 0
        if self.stalls > 1:  # What stands in the way may be any of the short cuts.
            self.dropped, self.ill_conditioned = 0.0, True
            self.effort = max(4.0 * self.effort, self.swept)
        self.change, self.decrease, self.steps = change, decrease, self.steps + 1
