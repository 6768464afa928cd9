"""The sum of the losses of shards that are elsewhere. A method costs at most one round."""

from collections.abc import Callable
from copy import copy
from itertools import count
from typing import Any, Self

import numpy as np

from fastlr.data.design import Design
from fastlr.data.matrix import FloatArray, IntArray
from fastlr.data.shards import Shard
from fastlr.families.family import Family
from fastlr.problem.local import LocalLoss
from fastlr.problem.loss import Correction, Loss, Probe

# A sampled Hessian costs about as much as a gradient when its share of the rows is this number
# over a row's entries and outputs. A smaller sample would save little, and need more rounds.
SAMPLE_WORK = 8.0
_POINT_NUMBERS = count(1)


class Cursor:
    """A shard's loss at the current point and at the one last probed, by the points' numbers.

    It is only a cache. A shard that has been rebuilt says so, and is sent the point.
    """

    def __init__(self, shard: Shard, family: Family, output: int | None) -> None:
        own = copy(shard) if output is None else shard.for_output(output)
        object.__setattr__(own, "cache", {})
        self.loss, self.output = LocalLoss(Design(own, False, shard.shape[1]), family), output
        self.point, self.direction = 0, np.empty(0)
        self.probed: dict[int, LocalLoss] = {}

    def ask(self, name: str, *arguments: Any) -> Any:
        return getattr(self.loss, name)(*arguments)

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

    def hessian_among(self, places: IntArray, moves: FloatArray) -> FloatArray:
        direction = np.zeros((self.loss.features + 1, self.loss.outputs))
        direction.flat[places] = moves
        return self.loss.hessian_times(direction).take(places)

    def hessian(self, share: float, columns: IntArray | None, rough: bool) -> FloatArray:
        return self.loss.hessian(share, columns, rough) if self.loss.rows else np.zeros(1)

    def corrected(self, columns: IntArray, step: FloatArray) -> tuple[Any, ...]:
        change, *sums = self.loss.corrected(columns, step)
        return [change], *sums


def _visit(
    shard: Shard,
    owner: tuple[Family, int | None],
    point: int,
    parameters: FloatArray | None,
    stride: int,
    method: Callable[..., Any],
    *arguments: Any,
) -> Any:
    cursor = shard.cache.get("cursor")
    if cursor is None or cursor.output != owner[1]:
        cursor = shard.cache["cursor"] = Cursor(shard, *owner)
    if point in cursor.probed:
        cursor.loss, cursor.point = cursor.probed.pop(point), point
    elif point not in (0, cursor.point):
        if parameters is None:
            return None
        cursor.loss.terms, cursor.point = (
            cursor.loss.terms_at(cursor.loss.scores(parameters)),
            point,
        )
    if stride > 1:
        cursor = copy(cursor)
        cursor.loss = cursor.loss.every(stride)
    return method(cursor, *arguments)


class ShardedLoss(Loss):
    def __init__(self, design: Design, family: Family, output: int | None = None) -> None:
        super().__init__(design, family)
        self._owner, self._forgetful, self._stride = (family, output), False, 1
        self._point, self._parameters = 0, np.empty(0)
        self._settled: tuple[float, FloatArray] | None = None

    def _total(self, method: Callable[..., Any], *arguments: Any, moved: bool = False) -> Any:
        parameters = self._parameters if moved or self._forgetful else None
        where = self._owner, self._point, parameters, self._stride
        total = self.design.shards.total(_visit, *where, method, *arguments)
        if total is None:
            self._forgetful = True
            return self._total(method, *arguments)
        return total

    def target_sums(self) -> tuple[FloatArray, FloatArray | float]:
        return self._total(Cursor.ask, "target_sums")

    def for_output(self, output: int) -> Self:
        return type(self)(self.design, self.family.for_output(), output)

    def every(self, stride: int) -> Self:
        loss = copy(self)
        loss._stride = stride
        return loss

    def value_at(self, parameters: FloatArray) -> float:
        return self._total(Cursor.ask, "value_at", parameters)

    def move_to(self, parameters: FloatArray) -> tuple[float, FloatArray]:
        if self._settled is None or not np.array_equal(parameters, self._parameters):
            self._point, self._parameters = next(_POINT_NUMBERS), parameters.copy()
            self._settled = self._total(Cursor.settle, moved=True)
        return self._settled[0], self._settled[1].copy()

    def probe(self, direction: FloatArray, step: float) -> Probe:
        point = next(_POINT_NUMBERS)
        slope, curvature, changes, there = self._total(Cursor.probe, direction, step, point)
        self._probed = point, there
        return Probe(there[0], slope, curvature, max(changes))

    def advance(self, direction: FloatArray, step: float) -> tuple[float, FloatArray]:
        self._parameters = self._parameters + step * direction
        self._point, self._settled = self._probed
        return self.move_to(self._parameters)

    def moments(self) -> tuple[FloatArray, FloatArray]:
        return self._total(Cursor.ask, "moments")

    def hessian_times(self, direction: FloatArray) -> FloatArray:
        return self._total(Cursor.ask, "hessian_times", direction)

    def hessian_among(self, places: IntArray, moves: FloatArray) -> FloatArray:
        """`hessian_times` within these flat coordinates. Nothing is sent for the others."""
        return self._total(Cursor.hessian_among, places, moves)

    def hessian(
        self, share: float = 1.0, columns: IntArray | None = None, rough: bool = False
    ) -> FloatArray:
        share = max(share, SAMPLE_WORK * self.rows / max(1, self.entries * self.outputs))
        return self._total(Cursor.hessian, share, columns, rough)

    def corrected(self, columns: IntArray, step: FloatArray) -> Correction:
        changes, *sums = self._total(Cursor.corrected, columns, step)
        return Correction(max(changes), *sums)

    def unsaturated(self, least: float) -> tuple[FloatArray, FloatArray]:
        return self._total(Cursor.ask, "unsaturated", least)
