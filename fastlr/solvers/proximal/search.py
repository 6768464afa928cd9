"""How far to go toward a model's minimum. Only the working set's weights are touched."""

from typing import NamedTuple

import numpy as np

from fastlr.data.matrix import FloatArray
from fastlr.kernels import coordinate
from fastlr.solvers.line_search import FAR, SUFFICIENT, TRIALS, VALUE_ROUNDING
from fastlr.solvers.proximal.model import Model


class Step(NamedTuple):
    """The length is 0 if none lowers the objective."""

    length: float
    # The most that the whole direction moves a score that the model knows of.
    change: float
    # How much of the objective's fall may be rounding. It is infinite if the scores were made anew.
    rounding: float


class Line:
    """From the present point to where the model is now, wherever a proof takes it afterwards."""

    def __init__(self, model: Model) -> None:
        self.working = working = model.working
        self.moves, self.direction = model.moves.copy(), model.direction()
        if working.state.ill_conditioned or not model.solved:
            # The sum of the moves may have drifted from the weights, by going far and coming back.
            self.moves, self.direction = (
                working.coordinates.weights - working.start,
                self.direction.copy(),
            )
            self.direction.put(working.indices, self.moves)
        self.changes, self.change = model.score_changes()

    def search(self) -> Step:
        """Backtrack until the objective falls enough, and go there."""
        working, state, loss = self.working, self.working.state, self.working.state.loss
        if self.changes is not None and loss.local is not None:
            loss.local.set_line(self.direction, self.changes)
        ends = (
            working.size,
            working.columns,
            state.penalties,
            working.start,
            working.coordinates.weights,
        )
        along, weights = loss.backend(coordinate.penalty_along), np.empty(working.size)
        predicted = along(*ends, 1.0, weights) + float(state.gradient[-1] @ self.direction[-1])
        predicted = min(predicted + float(state.gradient.take(working.indices) @ self.moves), 0.0)
        length, rounding = 1.0, VALUE_ROUNDING * state.scale
        for _ in range(TRIALS):
            rise, probe = along(*ends, length, weights), loss.probe(self.direction, length)
            change = probe.change if self.change is None else self.change
            if probe.value - state.loss_value + rise <= SUFFICIENT * length * predicted + rounding:
                return Step(length, change, self._advance(length, weights, probe.value, rise))
            # A step within the radius cannot be far too long, so one far beyond it is cut by more.
            length /= max(2.0, (length * probe.change / state.radius) ** 0.5 / 2.0)
        return Step(0.0, change, 0.0)

    def runs_off(self) -> bool:
        """Whether it takes far a weight that has no penalty, and no bound that way."""
        working, c = self.working, self.working.coordinates
        free = working.unpenalised & np.isinf(np.where(self.moves > 0.0, c.upper, c.lower))
        if not free.any():
            return False
        # No cell is larger than its column's norm over the root of the lightest weight.
        sizes = working.state.objective.column_norms.take(working.columns[free])
        sizes /= working.state.loss.lightest**0.5
        return float(np.abs(self.moves[free]) @ sizes) > 0.25 * working.state.radius

    def _advance(self, length: float, weights: FloatArray, value: float, rise: float) -> float:
        working, state, sizes = self.working, self.working.state, length * np.abs(self.moves)
        state.loss_value, state.pending = value, (self.direction, length)
        state.parameters.put(working.indices, weights)
        state.parameters[-1] += length * self.direction[-1]
        state.penalty_value += rise
        # Large terms leave their rounding in the scores, even if they cancel.
        terms = float(np.sqrt(np.maximum(working.diagonal, 0.0)) @ sizes)
        if terms <= FAR * state.scale**0.5:
            return 0.1 * float(working.coordinates.tolerances @ sizes)
        state.sum_afresh()
        return np.inf
