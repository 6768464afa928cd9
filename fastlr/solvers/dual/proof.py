"""The dual solver's certificate, in float64, from its duals: see problem/certificate.py.

Both products with X come from one pass. Rows go in blocks, so that with many outputs the duals
stay the only array of their size.
"""

from collections.abc import Iterator
from copy import copy
from operator import iadd
from typing import TypeVar

import numpy as np

from fastlr.data.dense import blas_cost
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
    """The loss at the duals, a block at a time. `known` is the sum that it will be asked for."""

    def __init__(self, state: State, loss: LocalLoss) -> None:
        super().__init__(loss.design, loss.family)
        self.state = state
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
            block.terms = block.terms_at(self.state.duals[rows])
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
    blocks = _Blocks(state, loss)
    step, rounding = _balancing_step(objective, blocks, parameters)
    total = excess = change = curvature = 0.0
    # X' duals; and for the coordinate step, the gradient and the Hessian's diagonal.
    sums: list[FloatArray] = []
    for _, block in blocks:
        own, (largest, bend, duals) = block.terms, block.duals(objective.free, step)
        scores, products = state.passes.products(block.X, parameters, duals)
        if block.shard.offsets is not None:
            scores += block.shard.offsets
        terms, parts = block.terms_at(scores), [products]
        if goal.coordinate_step is not None:
            rows = terms.residuals, loss.family.curvatures(terms.hessians, block.weights)
            parts += map(with_intercept, state.passes.slopes_and_curvatures(block.X, *rows), rows)
        sums = [*map(iadd, sums, parts)] or parts
        excess += (
            terms.value - own.value - np.vdot(duals, np.subtract(scores, own.scores, out=scores))
        )
        total, change, curvature = total + terms.value, max(change, largest), curvature + bend
    value = total + objective.penalty.value(parameters[:-1])
    excess += (rounding + SUM_ROUNDING) * value
    correction = Correction(change, curvature, sums[0])
    gap = certificate.duality_gap(objective, parameters, value, step, correction, excess)
    shortfall = gap / goal.gap
    if shortfall <= 1.0 and goal.coordinate_step is not None:
        point, blocks.known = objective.point(parameters, total, sums[1]), sums[2]
        largest = altered(objective, loss=blocks).largest_coordinate_step(point)
        shortfall = (largest / goal.coordinate_step) ** 2
    return Iterate(parameters, value, gap, shortfall <= 1.0), shortfall


def _intercepts_hessian(block: LocalLoss) -> FloatArray:
    """`block.hessian` on no columns, which has quicker forms."""
    hessians, weights = block.terms.hessians, block.weights[:, None]
    if not block.family.coupled:
        return np.einsum("ik->k", hessians)[:, None, None]

    def add(first: int, last: int, total: FloatArray) -> None:
        scaled = hessians[first:last] * np.sqrt(weights[first:last])
        total -= scaled.T @ scaled

    cost = blas_cost(block.outputs // 2) * block.outputs * block.rows / (block.entries + block.rows)
    hessian = block.X.accumulate(add, (block.outputs,) * 2, cost)
    # Each row sums to zero, which gives the diagonal with no cancellation.
    np.fill_diagonal(hessian, 0.0)
    np.fill_diagonal(hessian, -hessian.sum(axis=1))
    return hessian[None]


def _balancing_step(
    objective: Objective, blocks: _Blocks, parameters: FloatArray
) -> tuple[FloatArray, float]:
    """`certificate.free_step` at the duals."""
    free = objective.free
    gradient = np.zeros((len(free) + 1, blocks.outputs))
    if len(free) or objective.intercept:
        for rows, block in blocks:
            residuals = block.terms.residuals
            gradient[-1] += np.einsum("ik->k", residuals)
            if len(free):
                gradient[:-1] += block.columns(free).transposed_times(residuals)
            hessian = block.hessian(1.0, free) if len(free) else _intercepts_hessian(block)
            blocks.known = hessian + blocks.known if rows.start else hessian
        gradient[:-1] += objective.column_l2[free, None] * parameters[free]
        gradient[-1] *= objective.intercept
    return certificate.free_step(altered(objective, loss=blocks), gradient)
