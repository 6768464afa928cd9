"""Preconditioned conjugate gradients (Hestenes and Stiefel, 1952)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastlr.data.matrix import FloatArray
from fastlr.problem.inverse import Operator


class Partial(NamedTuple):
    """A solution so far. The arrays are changed in place by the next step."""

    solution: FloatArray
    residual: FloatArray
    # How far x'Ax / 2 - b'x has fallen from zero: in all, and in the last step.
    decrease: float
    last_decrease: float


def conjugate_gradients(times: Operator, target: FloatArray, solve: Operator) -> Iterator[Partial]:
    """Solve `times(x) = target` from zero, a step at a time, for the caller to stop.

    `solve` is an approximate inverse of `times`. The steps end when rounding leaves no progress.
    """
    solution, residual = np.zeros_like(target), target.copy()
    direction = np.zeros_like(target)
    size, decrease = np.inf, 0.0
    while True:
        steepest = solve(residual)
        previous, size = size, float(np.vdot(residual, steepest))
        if not size > 0.0:
            return
        direction *= size / previous
        direction += steepest
        product = times(direction)
        curvature = float(np.vdot(direction, product))
        if not curvature > 0.0:
            return
        step = size / curvature
        solution += step * direction
        product *= step
        residual -= product
        decrease += step * size / 2.0
        yield Partial(solution, residual, decrease, step * size / 2.0)
