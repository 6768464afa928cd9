"""A penalty as users state it, in their own columns and units."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from fastlr.data.design import Design
from fastlr.data.inputs import as_numbers
from fastlr.data.matrix import FloatArray
from fastlr.encoders.encoding import Encoding
from fastlr.problem.penalty import Each, Penalty


@dataclass(frozen=True, eq=False)
class Regularisation:
    """The objective is `loss_scale` x sum(weight x loss) + l1 |w|_1 + l2 |w|^2 / 2.

    A `loss_scale` of None takes the mean. In least squares `l2` may have one number a target.
    The other fields are the estimators' parameters of those names.
    """

    l1: float = 0.0
    l2: Each = 0.0
    loss_scale: float | None = 1.0
    penalty_factor: Any = None
    bounds: Any = None
    positive: bool = False
    standardize: bool = False

    def __bool__(self) -> bool:
        return bool(self.l1 or (self.l2.any() if isinstance(self.l2, np.ndarray) else self.l2))

    def scale(self, weight: float) -> float:
        """The factor on the loss, for rows of this total weight."""
        return 1.0 / weight if self.loss_scale is None else self.loss_scale

    def bounds_of(self, width: int, encoding: Encoding | None) -> tuple[Each, Each]:
        """The lower and upper bound of each of the user's columns, or of all."""
        lower: Each = -np.inf
        upper: Each = np.inf
        if self.bounds is not None:
            by_column = isinstance(self.bounds, Mapping)
            pairs = self.bounds if by_column else {None: self.bounds}
            if any(not hasattr(it, "__len__") or len(it) != 2 for it in pairs.values()):
                raise ValueError(
                    f"bounds is {self.bounds!r}; give (low, high) or {{column: (low, high)}}"
                )
            sides = [{key: pair[side] for key, pair in pairs.items()} for side in (0, 1)]
            lower, upper = (
                _each(side if by_column else side[None], "bounds", default, width, encoding)
                for side, default in zip(sides, (-np.inf, np.inf), strict=True)
            )
        lower = np.maximum(lower, 0.0) if self.positive else lower
        if self.bounds is not None:
            low, high = (np.broadcast_to(it, width) for it in (lower, upper))
            if (crossed := ~(low <= high) | (low == np.inf) | (high == -np.inf)).any():
                at = int(np.argmax(crossed))
                raise ValueError(
                    f"bounds leave no value for {_name(at, encoding)}: the low one is {low[at]} "
                    f"and the high one {high[at]}"
                )
        return lower, upper

    def unit_penalty(self, design: Design, encoding: Encoding | None) -> Penalty:
        """The penalty on the design's columns at l1 = l2 = 1."""
        factors = _each(self.penalty_factor, "penalty_factor", 1.0, design.width, encoding)
        if self.penalty_factor is not None and not np.all((factors >= 0.0) & (factors < np.inf)):
            each = np.broadcast_to(factors, design.width)
            at = int(np.argmin((each >= 0.0) & (each < np.inf)))
            raise ValueError(
                f"penalty_factor is {each[at]} for {_name(at, encoding)}; it must be finite and "
                "not negative"
            )
        factors, lower, upper = (
            it[design.numbers, None] if isinstance(it, np.ndarray) else float(it)
            for it in (factors, *self.bounds_of(design.width, encoding))
        )
        if not self.standardize:
            return Penalty(factors, factors, lower, upper)
        variances = design.variances()[:, None]
        variances[variances == 0.0] = 1.0
        return Penalty(factors * np.sqrt(variances), factors * variances, lower, upper)

    def penalty(self, unit: Penalty, weight: float) -> Penalty:
        """The penalty beside a plain sum of weighted losses."""
        scale = self.scale(weight)
        l1 = self.l1 / scale * unit.l1 if self.l1 else 0.0
        l2 = self.l2[None] if isinstance(self.l2, np.ndarray) else float(self.l2)
        l2 = l2 / scale * unit.l2 if isinstance(l2, np.ndarray) or l2 else 0.0
        return Penalty(l1, l2, unit.lower, unit.upper)


def _each(given: Any, name: str, default: float, width: int, encoding: Encoding | None) -> Each:
    """A number for each matrix column, or for all, from any form that users may give."""
    if given is None:
        return default
    # A pandas Series goes by name if it has any names.
    labels = given.keys() if hasattr(given, "keys") else ()
    if isinstance(given, Mapping) or (any(isinstance(label, str) for label in labels) and encoding):
        result = np.full(width, default)
        for column, value in given.items():
            result[_columns(column, name, width, encoding)] = (
                default if value is None else as_numbers(value, name)
            )
        return result
    if isinstance(given, list | tuple):
        given = [default if it is None else it for it in given]
    array: FloatArray = as_numbers(given, name).astype(np.float64)
    if array.ndim == 0:
        return float(array)
    if array.shape == (width,):
        return array
    if encoding is not None and array.shape == (len(encoding.columns),):
        pairs = zip(encoding.columns, array, strict=True)
        return _each(
            {k: v for k, v in pairs if k in encoding.spans}, name, default, width, encoding
        )
    raise ValueError(f"{name} has shape {array.shape}, but X has {width} columns")


def _columns(column: Any, name: str, width: int, encoding: Encoding | None) -> Any:
    """The matrix columns that a frame's column, a coefficient's name or a position stands for."""
    # A number's bounds are not meant for its flag of a missing value.
    own = name == "bounds" and encoding is not None and column in encoding.names
    if encoding is not None and column in encoding.spans and not own:
        return encoding.spans[column]
    if encoding is not None and column in encoding.names:
        return encoding.names.index(column)
    if (
        encoding is None
        and isinstance(column, Integral)
        and not isinstance(column, bool)
        and 0 <= int(column) < width
    ):
        return column
    known = f"0 to {width - 1}" if encoding is None else f"{list(encoding.spans)[:20]}"
    raise ValueError(f"{name} names the unknown column {column!r}; X's columns are {known}")


def _name(column: int, encoding: Encoding | None) -> str:
    return f"column {column if encoding is None else repr(encoding.names[column])}"
