"""The dual solver's certificate, in float64, from its duals: see problem/certificate.py.

Both products with X come from one pass. Rows go in blocks, so that with many outputs the duals
stay the only array of their size.
"""

from collections.abc import Callable, Iterator
from copy import copy
from typing import TypeVar

import numpy as np

from fastlr.data.matrix import FloatArray, IntArray
from fastlr.data.shards import Shard
from fastlr.problem import certificate
from fastlr.problem.local import LocalLoss, with_intercept
from fastlr.problem.loss import Correction
from fastlr.problem.objective import Objective
from fastlr.solvers.dual.state import State
from fastlr.solvers.goal import Goal, Iterate

Frozen = TypeVar("Frozen")

# Scores in a block, unless the model is larger.
BLOCK_SCORES = 1 << 19
# The relative rounding error allowed for in the rows' part of the gap.
SUM_ROUNDING = 1e-15


class _Blocks(LocalLoss):
    """The loss at the scores that `scores_of` gives a block. Its sums take a block at a time."""

    def __init__(
        self, state: State, loss: LocalLoss, scores_of: Callable[[slice, LocalLoss], FloatArray]
    ) -> None:
        super().__init__(loss.design, loss.family)
        self.state, self.scores_of = state, scores_of
        self.step = max(BLOCK_SCORES // self.outputs, self.features)
        self.only = list(self._made()) if self.rows <= self.step else None
        self.known: FloatArray = np.empty(0)

    def _made(self) -> Iterator[tuple[slice, LocalLoss]]:
        for first in range(0, self.rows, self.step):
            rows, shard = slice(first, min(first + self.step, self.rows)), self.shard
            if self.step < self.rows:
                offsets = None if shard.offsets is None else shard.offsets[rows]
                X = self.state.passes.row_range(rows)
                shard = Shard(X, shard.y[rows], shard.weights[rows], offsets)
            block = LocalLoss(altered(self.design, shards=shard), self.family)
            block.terms = block.terms_at(self.scores_of(rows, block))
            yield rows, block

    def __iter__(self) -> Iterator[tuple[slice, LocalLoss]]:
        return iter(self.only or self._made())

    def hessian_times(self, direction: FloatArray) -> FloatArray:
        return sum((block.hessian_times(direction) for _, block in self), np.zeros_like(direction))

    def hessian(
        self, share: float = 1.0, columns: IntArray | None = None, rough: bool = False
    ) -> FloatArray:
        return self.known

    def moments(self) -> tuple[FloatArray, FloatArray]:
        return self.known, self.known


def altered(frozen: Frozen, **attributes: object) -> Frozen:
    """A copy with other attributes. Unlike `replace`, it keeps what has been cached."""
    other = copy(frozen)
    vars(other).update(attributes)
    return other


def prove(objective: Objective, state: State, goal: Goal) -> tuple[Iterate, float]:
    """The true value and gap, and the factor by which the gap must still shrink."""
    loss, parameters = objective.loss.local, state.solution()
    assert loss is not None
    blocks = _Blocks(state, loss, lambda rows, block: state.duals[rows])
    step, rounding = _balancing_step(objective, blocks, parameters)
    value, excess, change, curvature = objective.penalty.value(parameters[:-1]), 0.0, 0.0, 0.0
    products = None
    for _, block in blocks:
        own, (largest, bend, duals) = block.terms, block.duals(objective.free, step)
        scores, product = state.passes.products(block.X, parameters, duals)
        if block.shard.offsets is not None:
            scores += block.shard.offsets
        products = product if products is None else np.add(products, product, out=products)
        terms = block.terms_at(scores)
        excess += terms.value - own.value - np.vdot(duals, scores - own.scores)
        value, change, curvature = value + terms.value, max(change, largest), curvature + bend
    excess += (rounding + SUM_ROUNDING) * value
    correction = Correction(change, curvature, products)
    gap = certificate.duality_gap(objective, parameters, value, step, correction, excess)
    shortfall = gap / goal.gap
    if shortfall <= 1.0 and goal.coordinate_step is not None:
        last = terms.scores if blocks.only else None
        blocks = _Blocks(
            state, loss, lambda _, block: block.scores(parameters) if last is None else last
        )
        shortfall = (_coordinate_step(objective, blocks, parameters) / goal.coordinate_step) ** 2
    return Iterate(parameters, value, gap, shortfall <= 1.0), shortfall


def _balancing_step(
    objective: Objective, blocks: _Blocks, parameters: FloatArray
) -> tuple[FloatArray, float]:
    """`certificate.free_step` at the duals."""
    free = objective.free
    gradient = np.zeros((len(free) + 1, blocks.outputs))
    if len(free) or objective.intercept:
        for rows, block in blocks:
            residuals, hessian = block.terms.residuals, block.hessian(1.0, free)
            gradient += with_intercept(block.columns(free).transposed_times(residuals), residuals)
            blocks.known = hessian + blocks.known if rows.start else hessian
        gradient[:-1] += objective.column_l2[free, None] * parameters[free]
        gradient[-1] *= objective.intercept
    return certificate.free_step(altered(objective, loss=blocks), gradient)


def _coordinate_step(objective: Objective, blocks: _Blocks, parameters: FloatArray) -> float:
    value, gradient, blocks.known = 0.0, np.zeros(objective.shape), np.zeros(objective.shape)
    for _, block in blocks:
        part, slopes = block.settle(block.terms)
        value += part
        gradient += slopes
        blocks.known += block.moments()[1]
    point = objective.point(parameters, value, gradient)
    return altered(objective, loss=blocks).largest_coordinate_step(point)
