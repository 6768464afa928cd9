"""Grids of penalties: as users give them, or from the data under L1."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fastlr.data.inputs import as_numbers
from fastlr.data.matrix import FloatArray, IntArray
from fastlr.fit import Options, Problem
from fastlr.problem.penalty import Penalty
from fastlr.problem.regularisation import Regularisation

# With fewer penalties, every one is at an edge.
FEWEST_WITH_EDGES = 3
# The gap of a null fit that takes iterations, and the margin for its error and for rounding.
NULL_GAP, MARGIN = 1e-13, 1 + 1e-9


@dataclass(frozen=True, eq=False)
class Grid:
    """Values of "C" or "alpha", with a row for each l1_ratio, that start at the strongest.

    `order` has each value's place as the user gave them. A `derived` grid came from the data.
    """

    name: str
    values: FloatArray
    ratios: FloatArray
    order: IntArray
    derived: bool

    @classmethod
    def of(cls, name: str, values: FloatArray, ratios: FloatArray, derived: bool = False) -> Self:
        values = np.broadcast_to(values, (len(ratios), values.shape[-1]))
        order = np.argsort(values[0] if name == "C" else -values[0], kind="stable")
        return cls(name, values[:, order], ratios, order, derived)

    def as_given(self, table: Any) -> Any:
        """With its last axis in the user's order."""
        return table[..., np.argsort(self.order)]

    def as_sorted(self, table: Any) -> Any:
        return table[..., self.order]

    def penalties(self, at: Callable[[float, float], Regularisation]) -> list[list[Regularisation]]:
        pairs = zip(self.values.tolist(), self.ratios.tolist(), strict=True)
        return [[at(value, ratio) for value in values] for values, ratio in pairs]

    def weakest(self, at: Callable[[float, float], Regularisation]) -> Regularisation:
        """The penalty to prepare the data for: the most L1, and the least L2 that is not none."""
        values = self.values[int(self.ratios.argmax())]
        proper = values[(values > 0) & (values < np.inf)]
        return at(float((proper if len(proper) else values)[-1]), float(self.ratios.max()))

    def nearest(self, value: Any, ratio: float) -> tuple[int, int]:
        path, value = int(np.abs(self.ratios - ratio).argmin()), np.median(value)
        values = np.minimum(self.values[path], 1e300)
        return path, int(np.abs(values - min(value, 1e300)).argmin())

    def edge_warning(self, path: int, place: int) -> str | None:
        """What to say if the best penalty is here."""
        values, value = self.values[path], self.values[path, place]
        if (
            len(set(values)) < FEWEST_WITH_EDGES
            or value not in values[[0, -1]]
            or not value < np.inf
        ):
            return None
        is_first = value == values[0]
        remedy = f"give {self.name}s {'larger' if value == values.max() else 'smaller'} values"
        if self.derived:
            remedy = "it zeroes every weight, so no column helped" if is_first else "lower eps"
            remedy += " (if the columns' units differ, set standardize=True)"
        if not (is_first and self.derived):
            remedy = f"a {'stronger' if is_first else 'weaker'} one may be better: {remedy}"
        start = f"The best penalty, {self.name}={value:.3g}, is at the edge of the grid"
        return f"{start}; {remedy}." if value else None


def as_values(given: Any, name: str) -> FloatArray:
    """A list of "C" or of "alpha". An infinite C, or an alpha of 0, is no penalty."""
    values = as_numbers(given, f"{name}s").astype(np.float64)
    valid = values > 0 if name == "C" else (values >= 0) & (values < np.inf)
    if values.ndim != 1 or not len(values) or not valid.all():
        raise ValueError(f"{name}s is {given!r}; give a list of positive numbers")
    return values


def as_ratios(given: Any, name: str) -> FloatArray:
    ratios = as_numbers(given, name).astype(np.float64)
    if ratios.ndim != 1 or not len(ratios) or not ((ratios >= 0) & (ratios <= 1)).all():
        raise ValueError(f"{name} is {given!r}; give a list of numbers in [0, 1]")
    return ratios


def entry_range(problem: Problem, penalty: Regularisation, options: Options) -> tuple[float, float]:
    """The least `l1` that zeroes every weight, and that at which the leading column enters.

    That column is the most correlated with the residuals. The two agree if all columns are in the
    same units, and no large unit can inflate the second. If no column ever enters, both are 1.
    """
    entries, spreads = _entries(problem, penalty, options), np.sqrt(problem.design.variances())
    slopes = entries * np.reshape(problem.unit.l1, -1) / np.where(spreads > 0.0, spreads, np.inf)
    first = float(entries.max()) or 1.0
    return first, float(entries[slopes.argmax()]) or first


def _entries(problem: Problem, penalty: Regularisation, options: Options) -> FloatArray:
    """For each column, the `l1` that balances its gradient at the null fit.

    The null fit has the intercepts, the offsets and the columns that have no penalty.
    """
    unit, shape = problem.unit, (problem.loss.features, problem.family.outputs)
    if not shape[1]:
        return np.zeros(shape[0])
    plain, factors = replace(penalty, l1=0.0, l2=0.0), np.broadcast_to(unit.l1, shape)
    parameters = problem.objective(plain).origin()
    assert problem.design.shards.local is not None
    if not factors.all() or problem.design.shards.local.offsets is not None:
        held, is_free = np.clip(0.0, unit.lower, unit.upper), factors[:, :1] == 0.0
        bounds = np.where(is_free, unit.lower, held), np.where(is_free, unit.upper, held)
        null = replace(problem, unit=Penalty(0.0, 0.0, *bounds))
        exact = options._replace(tol=NULL_GAP, solver="auto", max_iter=None)
        parameters = null.solve(plain, exact).parameters
    gradient = problem.loss.move_to(parameters)[1][:-1]
    slopes = np.abs(
        Penalty(0.0, 0.0, unit.lower, unit.upper).subgradient(parameters[:-1], gradient)
    )
    entries = np.divide(slopes, factors, out=np.zeros(shape), where=factors > 0.0).max(axis=1)
    return entries * MARGIN * penalty.scale(problem.design.weight)
