"""The raw state of a descent, and a pass of steps on it.

Minimises sum(s loss) / sum(s) + alpha (r |w|_1 + (1 - r) |w|^2 / 2) over rows of weight s. A step
weighs its row by s over the mean weight so far. kernels/sgd_plain.py and kernels/sgd_adaptive.py
give the two kinds of step. When to stop is the caller's choice.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fastlr.backends import Backend
from fastlr.data.dense import DenseMatrix
from fastlr.data.inputs import as_matrix
from fastlr.data.matrix import FloatArray, IntArray, Matrix
from fastlr.data.memory import require_model_fits
from fastlr.kernels import sgd, sgd_state
from fastlr.kernels.sgd_adaptive import GIVEN
from fastlr.kernels.sgd_centres import LARGEST_VALUE
from fastlr.kernels.sgd_state import (
    ACCRUED,
    CENTRED,
    COLUMN,
    SCALE,
    STEPS,
    TIME,
    TOTAL_WEIGHT,
    WATCHED,
    Rule,
    State,
)

# A stream's tables grow by this factor: more copies less often, and leaves more unused.
GROWTH = 1.5
# A regression's intercept starts with this precision, so that the first row gives it y's offset.
FLAT_PRIOR = 1e-12


class Diverged(ValueError, FloatingPointError):
    """The steps are too large for the data."""

    @classmethod
    def at(cls, place: str, rate: float) -> Self:
        """`rate` is 0 for adaptive steps."""
        if not rate:
            return cls(f"SGD diverged {place}: X or y holds values too large to square; scale them")
        return cls(
            f"SGD diverged {place}: the step size {rate:g} is too large for this data; lower "
            "it (eta0, or the learning_rate of a single call), or scale the columns"
        )


class Targets(NamedTuple):
    """For each row of X: a number, or the number of a class, or else a target for each output."""

    y: FloatArray
    weights: FloatArray | None = None
    offsets: FloatArray | None = None

    @property
    def rows(self) -> IntArray:
        """Those that have weight."""
        return np.arange(len(self.y)) if self.weights is None else np.flatnonzero(self.weights)


class Losses(NamedTuple):
    """Means over a pass: of each row's loss before its step, and of what that step took off it."""

    loss: float
    fall: float


class Descent:
    """The model is the first `width` features. kernels/sgd_state.py describes the arrays."""

    def __init__(self, rule: Rule, width: int, outputs: int, table: FloatArray | None = None):
        """Start at zero. Plain steps with no penalty can work in the caller's own `table`."""
        self.rule, self.width, self.outputs = rule, width, outputs
        line = outputs + rule.adaptive
        account = sgd_state.has_ledger(rule) * (1 + outputs * bool(rule.average))
        require_model_fits(width, line + account + outputs)
        self.table = np.zeros((width, line)) if table is None else table
        self.ledger, self.slots = np.zeros((width, account)), np.zeros(width, dtype=np.int32)
        self.bias, self.bias_sums = np.zeros(line), np.zeros(outputs)
        self.bias[outputs:] = FLAT_PRIOR if rule.regression else 1.0
        self.clock = np.zeros(sgd_state.CLOCK_PLACES)
        self.clock[SCALE] = 1.0
        self.watch = np.zeros((0, sgd_state.WATCH_PLACES))

    @classmethod
    def starting_at(cls, rule: Rule, weights: FloatArray, offsets: FloatArray) -> Self:
        """A new descent from these (features, outputs) weights."""
        outputs = weights.shape[1]
        descent = cls(rule, len(weights), outputs)
        descent.table[:, :outputs] = weights
        descent.table[weights.any(axis=1), outputs:] = -GIVEN
        descent.bias[:outputs], descent.bias[outputs:] = offsets, 1.0
        return descent

    @classmethod
    def from_arrays(cls, rule: Rule, arrays: dict[str, Any]) -> Self:
        """A copy of the descent that gave these `arrays`, which may be corrupt."""
        descent = cls(rule, len(arrays["table"]), len(arrays["bias_sums"]))
        if "watch" not in arrays:
            arrays = descent._migrated(arrays)
        descent.reserve(count := len(arrays["watch"]))
        descent.clock[WATCHED] = count
        for name, own in descent.arrays().items():
            given = np.asarray(arrays[name])
            if given.shape != own.shape or given.dtype != own.dtype or not np.isfinite(given).all():
                raise ValueError(f"SGD's {name} must be finite float64 of shape {own.shape}")
            own[...] = given
        clock, columns = descent.clock, descent.watch[:count, COLUMN]
        if (
            descent.outputs == 0
            or (clock < 0).any()
            or clock[sgd_state.SAMPLES] > 1e4
            or not 0 < clock[SCALE] <= 1
            or not clock[CENTRED] <= clock[WATCHED] == count <= count * rule.adaptive
            or clock[CENTRED] % 1
            or not ((columns >= 0) & (columns < descent.width)).all()
            or len(np.unique(columns.astype(np.int64))) < count
            or (np.abs(descent.watch) > LARGEST_VALUE).any()
            or (descent.bias[descent.outputs :] <= 0).any()
        ):
            raise ValueError("SGD's state has a count or a scale that is out of range")
        descent.slots[columns.astype(np.int64)] = np.arange(1, count + 1)
        return descent

    def _migrated(self, arrays: dict[str, Any]) -> dict[str, Any]:
        """Version 1 read its weights in the same way. Its lines also held a largest value."""
        line, clock = self.outputs + self.rule.adaptive, self.clock.copy()
        clock[:TIME] = arrays["clock"]
        clock[TIME] = clock[STEPS]
        lines = {name: np.asarray(arrays[name])[..., :line] for name in ("table", "bias")}
        return arrays | lines | {"clock": clock, "watch": self.watch}

    def arrays(self) -> dict[str, FloatArray]:
        return {
            "table": self.table[: self.width],
            "ledger": self.ledger[: self.width],
            "bias": self.bias,
            "bias_sums": self.bias_sums,
            "clock": self.clock,
            "watch": self.watch[: int(self.clock[WATCHED])],
        }

    @property
    def steps(self) -> int:
        return int(self.clock[STEPS])

    @cached_property
    def state(self) -> State:
        """The record that the kernels take. It is made again when an array has been replaced."""
        room, outputs = len(self.watch), self.outputs
        kept = self.table, self.ledger, self.bias, self.bias_sums, self.clock, self.watch
        row = np.empty(room), np.empty(room, dtype=np.int64), np.empty(2 * room)
        arrays: Any = *kept, self.slots, np.empty(outputs), np.empty(2 * outputs), *row
        return State(len(self.table), outputs, *arrays)

    def reserve(self, length: int) -> None:
        """Make room for rows this long. Watched columns were in most rows of a round, or in one."""
        if (room := int(self.clock[WATCHED]) + 4 * length) > len(self.watch):
            self.watch = lengthened(self.arrays()["watch"], 2 * room)
            vars(self).pop("state", None)

    def widen(self, width: int) -> None:
        if width > len(self.table):
            room = max(width, math.ceil(GROWTH * len(self.table)))
            require_model_fits(room, self.table.shape[1] + self.ledger.shape[1] + self.outputs)
            longer = [lengthened(array, room) for array in (self.table, self.ledger, self.slots)]
            vars(self).pop("state", None)
            self.table, self.ledger, self.slots = longer
        self.width = max(self.width, width)

    def coefficients(self, backend: Backend) -> tuple[FloatArray, FloatArray]:
        """New arrays of the (features, outputs) weights and the intercepts."""
        weights, offsets = np.empty((self.width, self.outputs)), np.empty(self.outputs)
        backend(sgd_state.read_out)(self.rule, self.state, self.width, weights, offsets)
        return weights, offsets

    def suits(self, rule: Rule) -> bool:
        """Whether the arrays mean the same under another rule."""
        old, new = (
            (r.loss, r.adaptive, r.average, r.l1 > 0, r.adaptive and (r.l1, r.l2, r.fit_intercept))
            for r in (self.rule, rule)
        )
        return old == new

    def under(self, rule: Rule, backend: Backend) -> Self:
        """This model, to go on under a rule that its arrays do not suit."""
        weights, offsets = self.coefficients(backend)
        old = self.rule
        alike = (old.loss, old.fit_intercept) == (rule.loss, rule.fit_intercept)
        if not (alike and old.adaptive and rule.adaptive) or old.average or rule.average:
            return self.starting_at(rule, weights, offsets)
        # Only the penalty is new. It accrues from now, and the precisions and centres still hold.
        precisions, clock = self.table[: self.width, -1:], self.clock.copy()
        table, clock[TIME] = np.hstack([weights * np.abs(precisions), precisions]), 0.0
        return self.from_arrays(rule, self.arrays() | {"table": table, "clock": clock})

    def remix(self, mixing: FloatArray) -> Self:
        """A descent whose weights are these times `mixing`, where no column has two non-zeros."""
        old, arrays = self.outputs, self.arrays()
        table, ledger = arrays["table"], arrays["ledger"]
        # The part of the table that L1 has still to take away must keep its size.
        owed: Any = self.rule.l1 * self.clock[TIME]
        if self.rule.l1 and not self.rule.adaptive:
            owed = self.clock[ACCRUED] - ledger
        require_model_fits(self.width, 4 * mixing.shape[1])
        taken = np.clip(table[:, :old], -owed, owed)
        mixed = taken @ np.sign(mixing) + (table[:, :old] - taken) @ mixing
        arrays["table"] = np.hstack([mixed, table[:, old:]])
        if self.rule.average:
            arrays["ledger"] = np.hstack([ledger[:, :1], ledger[:, 1:] @ mixing])
        arrays["bias"] = np.append(self.bias[:old] @ mixing, self.bias[old:])
        return self.from_arrays(self.rule, arrays | {"bias_sums": self.bias_sums @ mixing})

    def moved(self, positions: IntArray, width: int) -> Self:
        """A descent with each feature at its new position, or dropped if that is -1."""
        arrays, kept = self.arrays(), positions >= 0
        for name in ("table", "ledger"):
            lines, arrays[name] = arrays[name], np.zeros((width, arrays[name].shape[1]))
            arrays[name][positions[kept]] = lines[kept]
        watch, clock = arrays["watch"].copy(), self.clock.copy()
        watch[:, COLUMN] = positions[watch[:, COLUMN].astype(np.int64)]
        stays = watch[:, COLUMN] >= 0
        clock[CENTRED], clock[WATCHED] = stays[: int(clock[CENTRED])].sum(), stays.sum()
        return self.from_arrays(self.rule, arrays | {"watch": watch[stays], "clock": clock})

    def run(
        self,
        X: Matrix,
        order: IntArray,
        targets: Targets,
        advance: Callable[[int], None] | None = None,
        paces: tuple[float, float] = (1.0, 1.0),
        mean_weight: float | None = None,
    ) -> Losses:
        """Take a step on each of these rows. `advance` is told of them as they are done.

        X is checked and no wider than the model, the targets suit the loss, and these rows have
        weight. The length of adaptive steps goes evenly from one of `paces` to the other. Weights
        are divided by `mean_weight`, by default that of every row so far and of these.
        """
        (y, weights, offsets), count = targets, len(order)
        total = count if weights is None else weights[order].sum()
        mean_weight = mean_weight or (self.clock[TOTAL_WEIGHT] + total) / max(1, self.steps + count)
        run, losses, falls, left = self._kernel_for(X), 0.0, 0.0, count
        arrays: Any = [y if it is None else it for it in targets]
        forms: Any = y.ndim == 1, weights is not None, offsets is not None, 1 / (mean_weight or 1)
        for rows in X.slices(order, 1 + self.outputs):
            slowing = (paces[0] - paces[1]) / count
            pace = paces[1] + slowing * left
            examples = sgd.Examples._make((len(rows), rows, *arrays, *forms, pace, slowing))
            done, loss, fall = run(examples, self.rule, self.state)
            self.clock[TOTAL_WEIGHT] += done if weights is None else weights[rows[:done]].sum()
            if done < len(rows):
                raise Diverged.at(f"at row {rows[done]}", self.rule.rate)
            losses, falls, left = losses + loss, falls + fall, left - done
            if advance:
                advance(done)
        share = float(mean_weight / total) if total else 0.0
        return Losses(share * losses, share * falls)

    def _kernel_for(self, X: Any) -> Callable[..., tuple[int, float, float]]:
        if isinstance(X, DenseMatrix) and X.shape[1] < self.width:  # It may lack a centred column.
            from scipy.sparse import csr_array

            X = as_matrix(csr_array(by_rows(X).array), X.backend.name).checked()
        if isinstance(X, DenseMatrix):
            self.reserve(X.shape[1])
            return partial(X.backend(sgd.run_dense), by_rows(X).array, X.shape[1])
        self.reserve(int((X.starts[1:] - X.starts[:-1]).max(initial=0)))
        return partial(X.backend(sgd.run_sparse), X.csr)


def by_rows(X: Matrix) -> Any:
    """X itself, or a copy of a dense matrix whose order or type the kernels cannot read."""
    if not isinstance(X, DenseMatrix) or X.row_major:
        return X
    array = np.empty(X.shape, np.float32 if np.can_cast(X.array.dtype, "f4") else np.float64)
    X.each_range(lambda first, last: np.copyto(array[first:last], X.array[first:last]))
    return replace(X, array=array)


def lengthened(array: NDArray[Any], length: int) -> NDArray[Any]:
    """A copy, cut or padded with zeros to this length."""
    longer = np.zeros((length, *array.shape[1:]), dtype=array.dtype)
    longer[: len(array)] = array[:length]
    return longer
