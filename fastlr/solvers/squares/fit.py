"""What a least-squares solver is told, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass

from fastlr.data.matrix import FloatArray

# The most that `tol=None` allows; each solver aims lower where that is cheap.
DEFAULT_GAP = 1e-6
# A minimum may be zero, so a gap is relative to at least this share of the objective at w = 0.
EXACT_FIT = 1e-9


@dataclass(frozen=True)
class Settings:
    """`report(objective, gap, solver)` is called after each iteration."""

    fit_intercept: bool
    tol: float | None
    max_iter: int | None
    report: Callable[[float, float, str], None]


@dataclass(frozen=True, eq=False)
class Fit:
    """One target's weights, with the intercept last, and how they were found."""

    weights: FloatArray
    iterations: int
    gap: float
    converged: bool
    rank: int | None


def relative_gap(excess: float, objective: float, initial: float) -> float:
    return float(excess / max(objective, EXACT_FIT * initial)) if excess > 0 else 0.0
