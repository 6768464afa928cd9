"""Models that are too large for a matrix: cheap steps on all weights, and exact ones on a few.

Cheap steps creep along nearly dependent columns, such as one-hot groups or start and end times.
Those are the frequent and the large ones. So whenever the cheap steps have taken as much work as
an exact step on more such columns would, that block grows.
"""

from abc import abstractmethod

import numpy as np

from fastlr.data.matrix import FloatArray, IntArray
from fastlr.kernels.coordinate import Stop
from fastlr.problem.objective import Objective
from fastlr.solvers import costs
from fastlr.solvers.proximal.gram import Block, factorisation_cost
from fastlr.solvers.proximal.model import EXACT, Model
from fastlr.solvers.proximal.records import Coordinates
from fastlr.solvers.proximal.working_set import WorkingSet

# Rounds between exact steps, and before the first block.
BURST, PATIENCE = 10, 60
# After so many rounds on one model, the outer iteration takes what there is.
MOST_ROUNDS = 1000
# The most weights in a block.
LARGEST_BLOCK = costs.GRAM_SIDE


def block_cost(objective: Objective, columns: IntArray, weights: int, share: float) -> float:
    """Forming the Hessian of these columns, and solving for so many of their weights."""
    loss = objective.loss
    side = len(columns) * (loss.outputs if loss.family.coupled else 1)
    if weights > LARGEST_BLOCK or side * len(columns) * loss.outputs > costs.GRAM_SIDE**2:
        return np.inf
    length = float(loss.column_counts[columns].sum()) / loss.weight
    return costs.hessian(loss, share, len(columns), length) + factorisation_cost(weights)


class IterativeModel(Model):
    # The work of one round.
    round_cost: float
    # Whether the cheap steps leave every intercept's slope at zero.
    balanced = False

    def __init__(self, working: WorkingSet) -> None:
        self.working, self.state, self.rounds = working, working.state, 0
        self.moves = np.zeros(working.size)
        self.block: Block | None = None
        self.head, self.effort = np.empty(0, dtype=np.int64), 0.0

    @abstractmethod
    def descend(
        self, c: Coordinates, stop: Stop, earlier: tuple[int, float]
    ) -> tuple[float, int, bool]:
        """Up to BURST rounds, after the `earlier` rounds and gain toward the same `stop`.

        Return the gain, the rounds and whether `stop` was met. If it is EXACT, only a round that
        finds every weight within its tolerance meets it.
        """

    @abstractmethod
    def objective(self) -> Objective:
        """One whose loss has the model's Hessian."""

    @abstractmethod
    def slopes(self, c: Coordinates, head: IntArray) -> tuple[FloatArray, FloatArray]:
        """The model's slopes in these weights, and in the intercepts."""

    @abstractmethod
    def move(self, head: IntArray, moves: FloatArray, intercepts: FloatArray) -> None:
        """Take note of a step that was made elsewhere."""

    def minimise(self, c: Coordinates, stop: Stop) -> float:
        total, first, patience = 0.0, self.rounds, self.rounds + PATIENCE
        while self.rounds < first + MOST_ROUNDS:
            if self.rounds >= patience:
                patience = first + 2 * (self.rounds - first)
                spent = (self.rounds - first) * self.round_cost
                self.state.effort = max(self.state.effort, spent / 2.0)
            if self.rounds == first + 2 * BURST:
                moving = self.working.columns[self.working.coordinates.weights != 0.0]
                cost = block_cost(self.state.objective, np.unique(moving), len(moving), 1.0)
                self.state.effort = max(
                    self.state.effort, cost / 3.0 if cost < self.state.swept else 0.0
                )
            if self.effort < self.state.effort:
                self._choose_head()
            exact = len(self.head) or (stop is EXACT and not self.balanced)
            total += self._exact_step(c) if exact else 0.0
            gain, rounds, met = self.descend(c, stop, (self.rounds - first, total))
            shift = self.working.shift_classes() if c is self.working.coordinates else 0.0
            total, self.rounds = total + gain + shift, self.rounds + rounds
            self.state.swept += 0.0 if self.state.far else rounds * self.round_cost
            # Exactness is the intercepts' too, so no cheap step may follow the last exact one.
            if met and not (exact and stop is EXACT and rounds > 1):
                break
        return total

    def _choose_head(self) -> None:
        """The weights in play; or if too many, their columns that are largest beside l1."""
        working, c, self.effort = self.working, self.working.coordinates, self.state.effort
        slopes = self.state.gradient.take(working.indices)
        playing = (c.weights != 0.0) | ((np.abs(slopes) > c.l1) & (self.rounds == 0))
        used = np.unique(working.columns[playing])
        own = np.flatnonzero(np.isin(working.columns, used))
        places = np.searchsorted(used, working.columns[own])
        counts, sizes = np.bincount(places), np.bincount(places, np.sqrt(working.diagonal[own]))
        order = np.lexsort([-sizes, np.bincount(places, c.l1[own]) / (sizes + 1e-100)])
        weights, width = np.cumsum(counts[order]), len(order)

        def cost(width: int) -> float:
            return block_cost(self.state.objective, used[order[:width]], weights[width - 1], 1.0)

        # All of them end the creeping at once, which is worth more.
        if width and cost(width) > 4.0 * self.effort:
            while width > 2 and cost(width) > self.effort:
                width = width * 3 // 4
        head = own[np.isin(places, order[:width])]
        if len(self.head) < len(head) <= LARGEST_BLOCK:
            self.head, self.block = head[np.argsort(working.indices[head])], None

    def _exact_step(self, c: Coordinates) -> float:
        head = self.head
        if self.block is None:
            self.block = Block(self.state, self.objective(), self.working.indices[head], 1.0)
        own, moves = Coordinates(*np.array(c)[:, head].copy(order="C")), np.zeros(len(head))
        own.slopes[:], intercept_slopes = self.slopes(c, head)
        centring, gain = self.block.centre(own, intercept_slopes)
        gain += self.block.minimise(own, EXACT, moves)[0]
        c.weights[head] = own.weights
        c.slopes[head] += own.ridges * moves
        self.moves[head] += moves
        self.move(head, moves, self.block.intercepts(centring, moves))
        return gain
