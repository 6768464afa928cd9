"""The sum of the log losses of blocks that Dask holds. A method costs at most one round."""

from collections.abc import Callable
from copy import copy
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from fastlr.backends import Backend
from fastlr.data.blocks import Blocks
from fastlr.data.matrix import FloatArray, IntArray
from fastlr.objectives.logistic import LogLoss
from fastlr.objectives.loss import Loss, Probe

# A sampled Hessian costs about as much as a gradient when its share of the rows is this number
# over a row's entries and outputs. A smaller sample would save little, and need more rounds.
SAMPLE_WORK = 8.0


class Block:
    """A block's loss at the current point and at the one last probed, by the points' numbers.

    They are only a cache. A block that Dask has rebuilt says so, and is sent the point.
    """

    def __init__(self, loss: LogLoss) -> None:
        # Held from the start, so that Dask counts their memory.
        loss.terms = loss.terms_at(np.zeros((loss.rows, loss.outputs)))
        self.loss, self.point = loss, 0
        self.probed: dict[int, LogLoss] = {}
        self.direction = np.empty(0)

    def visit(
        self, point: int, parameters: FloatArray | None, method: Callable[..., Any], *arguments: Any
    ) -> Any:
        if point in self.probed:
            self.loss = self.probed.pop(point)
        elif point != self.point:
            if parameters is None:
                return None
            self.loss.terms = self.loss.terms_at(self.loss.scores(parameters))
        self.point = point
        return method(self, *arguments)

    def ask(self, name: str, *arguments: Any) -> Any:
        return getattr(self.loss, name)(*arguments)

    def hessian_among(self, places: IntArray, moves: FloatArray) -> FloatArray:
        direction = np.zeros((self.loss.features + 1, self.loss.outputs))
        direction.flat[places] = moves
        return self.loss.hessian_times(direction).take(places)

    def rough_hessian(self, share: float) -> FloatArray:
        return self.loss.rough_hessian(share) if self.loss.rows else self.loss.hessian()

    def facts(self) -> tuple[int, int, list[float], FloatArray]:
        return self.loss.rows, self.loss.entries, [self.loss.lightest], self.loss.class_weights()

    def settle(self) -> tuple[float, FloatArray]:
        return self.loss.settle(self.loss.terms)

    def probe(self, direction: FloatArray, step: float, point: int) -> tuple[Any, ...]:
        """Most probes are accepted, so the gradient there comes back in the same round."""
        # The loss knows a line that it has seen by the array's identity.
        if not np.array_equal(self.direction, direction):
            self.direction = direction
        self.probed.clear()
        _, slope, curvature, change = self.loss.probe(self.direction, step)
        self.probed[point] = copy(self.loss)
        return slope, curvature, [change], self.probed[point].advance(self.direction, step)


class BlockLoss(Loss):
    """`blocks` holds a Block for each. `squares` are their columns' weighted sums of squares."""

    def __init__(self, blocks: Blocks, backend: Backend, squares: FloatArray, outputs: int) -> None:
        self.blocks, self.backend, self._squares = blocks, backend, squares
        self.features, self.outputs = len(squares), outputs
        self.rows, self.entries, lightest, self._class_weights = blocks.total(Block.facts)
        self.lightest, self.dense = min(lightest), self.entries == self.rows * self.features
        self._point, self._parameters = 0, np.zeros((self.features + 1, outputs))
        self._numbers, self._forgetful = count(1), False
        self._settled: tuple[float, FloatArray] | None = None

    def _total(self, method: Callable[..., Any], *arguments: Any, moved: bool = False) -> Any:
        parameters = self._parameters if moved or self._forgetful else None
        total = self.blocks.total(Block.visit, self._point, parameters, method, *arguments)
        if total is None:
            self._forgetful = True
            return self._total(method, *arguments)
        return total

    def class_weights(self) -> FloatArray:
        return self._class_weights

    def column_squares(self) -> FloatArray:
        return self._squares

    @cached_property
    def _counts(self) -> FloatArray:
        return self._total(Block.ask, "column_counts")

    def column_counts(self) -> FloatArray:
        return self._counts

    def move_to(self, parameters: FloatArray) -> tuple[float, FloatArray]:
        if self._settled is None or not np.array_equal(parameters, self._parameters):
            self._point, self._parameters = next(self._numbers), parameters.copy()
            self._settled = self._total(Block.settle, moved=True)
        return self._settled[0], self._settled[1].copy()

    def probe(self, direction: FloatArray, step: float) -> Probe:
        point = next(self._numbers)
        slope, curvature, changes, there = self._total(Block.probe, direction, step, point)
        self._probed = point, there
        return Probe(there[0], slope, curvature, max(changes))

    def advance(self, direction: FloatArray, step: float) -> tuple[float, FloatArray]:
        self._parameters = self._parameters + step * direction
        self._point, self._settled = self._probed
        return self.move_to(self._parameters)

    def moments(self) -> tuple[FloatArray, FloatArray]:
        return self._total(Block.ask, "moments")

    def hessian_times(self, direction: FloatArray) -> FloatArray:
        return self._total(Block.ask, "hessian_times", direction)

    def hessian_among(self, places: IntArray, moves: FloatArray) -> FloatArray:
        """`hessian_times` within these flat coordinates. Nothing is sent for the others."""
        return self._total(Block.hessian_among, places, moves)

    def hessian(self, share: float = 1.0, columns: IntArray | None = None) -> FloatArray:
        return self._total(Block.ask, "hessian", self._enlarged(share), columns)

    def rough_hessian(self, share: float) -> FloatArray:
        return self._total(Block.rough_hessian, self._enlarged(share))

    def _enlarged(self, share: float) -> float:
        return max(share, SAMPLE_WORK * self.rows / max(1, self.entries * self.outputs))

    def flows(self) -> FloatArray:
        return self._total(Block.ask, "flows")

    def dual(self, factors: FloatArray) -> tuple[float, FloatArray]:
        return self._total(Block.ask, "dual", factors)
