"""Stochastic gradient descent, one row a step.

Minimises sum(s loss) / sum(s) + alpha (r |w|_1 + (1 - r) |w|^2 / 2) over rows of weight s. A step
weighs its row by s over the mean weight so far. kernels/sgd_plain.py and kernels/sgd_adaptive.py
give the two kinds of step. When to stop is the caller's choice.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastlr.backends import Backend
from fastlr.data.matrix import FloatArray, IntArray, Matrix, outputs_of
from fastlr.data.memory import require_model_fits
from fastlr.data.weights import LOSSES
from fastlr.kernels import sgd, sgd_adaptive, sgd_state, slopes
from fastlr.kernels.sgd_state import SCALE, STEPS, TOTAL_WEIGHT, Rule, State
from fastlr.objectives.penalty import shrunk

PENALTIES = ("l2", "l1", "elasticnet", None)
# The adaptive schedules' stride and prior. In one pass, long steps leave noise that no later epoch
# removes; short ones are slower on many classes.
ADAPTIVE = {"auto": (1.0, 1.0), "gentle": (0.6, 4.0)}
SCHEDULES = (*ADAPTIVE, "constant", "invscaling", "optimal")
# A stream's tables grow by this factor: more copies less often, and leaves more unused.
GROWTH = 1.5


@dataclass(frozen=True)
class Settings:
    """The SGD estimators' parameters of these names. `average` is its first step, or 0 for none."""

    loss: str = "log_loss"
    penalty: str | None = "l2"
    alpha: float = 0.0
    l1_ratio: float = 0.15
    learning_rate: str = "auto"
    eta0: float = 0.01
    power_t: float = 0.5
    average: int = 0
    fit_intercept: bool = True

    def __post_init__(self) -> None:
        choices = {"loss": tuple(LOSSES), "penalty": PENALTIES, "learning_rate": SCHEDULES}
        for name, allowed in choices.items():
            if getattr(self, name) not in allowed:
                raise ValueError(f"{name} is {getattr(self, name)!r}; choose one of {allowed}")
        limits = {"alpha": 1e100, "l1_ratio": 1, "eta0": 1e308, "power_t": 10, "average": 1e18}
        for name, limit in limits.items():
            if not 0 <= getattr(self, name) <= limit:
                raise ValueError(f"{name} is {getattr(self, name)}; it must be from 0 to {limit:g}")
        needed = {**dict.fromkeys(ADAPTIVE), "optimal": "alpha"}.get(self.learning_rate, "eta0")
        if needed and getattr(self, needed) == 0:
            raise ValueError(f"{needed} must be above 0 for learning_rate={self.learning_rate!r}")
        if self.average and self.rule().l1:
            raise ValueError("average cannot be used with L1, whose zeros it would fill in")

    def rule(self) -> Rule:
        share = {"l1": 1.0, "elasticnet": self.l1_ratio}.get(self.penalty or "", 0.0)
        strength = self.alpha if self.penalty else 0.0
        rate, decay, exponent = self.eta0, 0.0, 1.0
        if self.learning_rate in ADAPTIVE:
            rate = 0.0
        elif self.learning_rate == "invscaling":
            decay, exponent = 1.0, self.power_t
        elif self.learning_rate == "optimal":  # Bottou's 1 / (alpha (t0 + t)), as in scikit-learn.
            rate, decay = self.alpha**-0.25, self.alpha**0.75
        return Rule(
            LOSSES[self.loss],
            self.learning_rate in ADAPTIVE,
            float(rate),
            float(decay),
            float(exponent),
            float(strength * share),
            float(strength * (1 - share)),
            bool(self.fit_intercept),
            int(self.average),
            *ADAPTIVE.get(self.learning_rate, ()),
        )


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


class Descent:
    """The raw state of a descent. The model is its first `width` features.

    kernels/sgd_state.py describes the arrays.
    """

    def __init__(self, rule: Rule, width: int, outputs: int, table: FloatArray | None = None):
        """Start at zero. Plain steps with no penalty can work in the caller's own `table`."""
        self.rule, self.width, self.outputs = rule, width, outputs
        line = outputs + 2 * rule.adaptive
        account = sgd_state.has_ledger(rule) * (1 + outputs * bool(rule.average))
        require_model_fits(width, line + account + outputs)
        self.table = np.zeros((width, line)) if table is None else table
        self.ledger = np.zeros((width, account))
        self.bias, self.bias_sums = np.zeros(line), np.zeros(outputs)
        self.clock = np.zeros(sgd_state.CLOCK_PLACES)
        self.clock[SCALE] = 1.0
        if rule.adaptive:
            self.bias[outputs:] = sgd_adaptive.PRIOR * rule.prior, sgd_adaptive.INTERCEPT_SCALE

    @classmethod
    def starting_at(cls, rule: Rule, weights: FloatArray, offsets: FloatArray) -> Self:
        """A new descent from these (features, outputs) weights."""
        outputs = weights.shape[1]
        descent = cls(rule, len(weights), outputs)
        descent.table[:, :outputs], descent.bias[:outputs] = weights, offsets
        if rule.adaptive:
            descent.table[:, outputs] = weights.any(axis=1)
            descent.bias[:outputs] *= descent.bias[outputs]
        return descent

    @classmethod
    def from_arrays(cls, rule: Rule, arrays: dict[str, Any]) -> Self:
        """A copy of the descent that gave these `arrays`, which may be corrupt."""
        descent = cls(rule, len(arrays["table"]), len(arrays["bias_sums"]))
        for name, own in descent.arrays().items():
            given = np.asarray(arrays[name])
            if given.shape != own.shape or given.dtype != own.dtype or not np.isfinite(given).all():
                raise ValueError(f"SGD's {name} must be finite float64 of shape {own.shape}")
            own[...] = given
        stiffness, clock = slice(descent.outputs, None), descent.clock
        if (
            descent.outputs == 0
            or (clock < 0).any()
            or not 0 < clock[SCALE] <= 1
            or (descent.table[:, stiffness] < 0).any()
            or (descent.bias[stiffness] <= 0).any()
        ):
            raise ValueError("SGD's state has a count or a scale that is out of range")
        return descent

    def arrays(self) -> dict[str, FloatArray]:
        return {
            "table": self.table[: self.width],
            "ledger": self.ledger[: self.width],
            "bias": self.bias,
            "bias_sums": self.bias_sums,
            "clock": self.clock,
        }

    @property
    def steps(self) -> int:
        return int(self.clock[STEPS])

    def state(self) -> State:
        """The record that the kernels take."""
        arrays: list[Any] = [*self.arrays().values(), np.empty(self.outputs)]
        return State(self.width, self.outputs, *arrays)

    def coefficients(self, backend: Backend) -> tuple[FloatArray, FloatArray]:
        """New arrays of the (features, outputs) weights and the intercepts."""
        weights, offsets = np.empty((self.width, self.outputs)), np.empty(self.outputs)
        backend(sgd_state.read_out)(self.rule, self.state(), weights, offsets)
        return weights, offsets

    def suits(self, rule: Rule) -> bool:
        """Whether the arrays mean the same under another rule."""
        old, new = ((r.loss, r.adaptive, r.average, r.l1 > 0) for r in (self.rule, rule))
        return old == new

    def widen(self, width: int) -> None:
        if width > len(self.table):
            room = max(width, math.ceil(GROWTH * len(self.table)))
            require_model_fits(room, self.table.shape[1] + self.ledger.shape[1] + self.outputs)
            self.table, self.ledger = lengthened(self.table, room), lengthened(self.ledger, room)
        self.width = max(self.width, width)

    def remix(self, mixing: FloatArray) -> "Descent":
        """A descent whose weights are these times `mixing`, where no column has two non-zeros."""
        old, new = mixing.shape
        mixed = Descent(self.rule, self.width, new)
        table, ledger = self.table[: self.width], self.ledger[: self.width]
        # The part of the table that L1 has still to take away must keep its size.
        owed: Any = self.rule.l1 * self.steps
        if self.rule.l1 and not self.rule.adaptive:
            owed = self.clock[sgd_state.ACCRUED] - ledger
        taken = np.clip(table[:, :old], -owed, owed)
        mixed.table[:, :new] = taken @ np.sign(mixing) + (table[:, :old] - taken) @ mixing
        mixed.table[:, new:], mixed.ledger[:, :1] = table[:, old:], ledger[:, :1]
        if self.rule.average:
            mixed.ledger[:, 1:] = ledger[:, 1:] @ mixing
        mixed.bias = np.concatenate([self.bias[:old] @ mixing, self.bias[old:]])
        mixed.bias_sums, mixed.clock = self.bias_sums @ mixing, self.clock.copy()
        return mixed

    def shift_columns(
        self, columns: IntArray, shifts: FloatArray, sizes: FloatArray, backend: Backend
    ) -> None:
        """Keep the scores when `shifts` are taken from these columns. For adaptive steps.

        Their step sizes are made to suit their new largest values, `sizes`.
        """
        outputs, lines = self.outputs, self.table[columns]
        numerators, stiffness, seen = np.split(lines, [outputs, outputs + 1], axis=1)
        ridge = self.rule.l2 * self.steps + sgd_state.TINY
        excess = shrunk(numerators, self.rule.l1 * self.steps)
        weights, new = excess / (stiffness + ridge), np.where(seen > 0.0, sizes[:, None], 0.0)
        stiffness *= np.divide(new, seen, out=np.ones_like(seen), where=seen > 0.0) ** 2
        numerators[:], seen[:] = (numerators - excess) + weights * (stiffness + ridge), new
        self.table[columns] = lines
        self.bias[:outputs] += shifts @ weights * self.bias[outputs]
        if averaged := self.clock[sgd_state.AVERAGED_STEPS]:
            self.bias_sums += shifts @ self.coefficients(backend)[0][columns] * averaged

    def run(
        self,
        X: Matrix,
        order: IntArray,
        targets: FloatArray,
        weights: FloatArray | None = None,
        advance: Callable[[int], None] | None = None,
        mean_weight: float | None = None,
    ) -> float:
        """Take a step on each of these rows, and return the mean of their losses before it.

        X is checked and no wider than the model, targets suit the loss, and the weights of these
        rows are positive. `advance` is told of the rows as they are done. Weights are divided by
        `mean_weight`, by default that of every row so far and of these.
        """
        total = len(order) if weights is None else weights[order].sum()
        if mean_weight is None:
            mean_weight = (self.clock[TOTAL_WEIGHT] + total) / max(1, self.steps + len(order))
        run_rows, state, loss = X.backend(sgd.run_rows), self.state(), 0.0
        for csr, places, rows in X.in_order(order, 1 + self.outputs):
            shares = np.ones(len(rows)) if weights is None else weights[rows]
            done, part = run_rows(
                csr, places, len(rows), targets[rows], shares, mean_weight, self.rule, state
            )
            if done < len(rows):
                raise Diverged.at(f"at row {rows[done]}", self.rule.rate)
            loss += part
            if advance:
                advance(len(rows))
        return float(loss / total) if total else 0.0


def take_slopes(X: Matrix, loss: int, scores: FloatArray, targets: FloatArray) -> FloatArray:
    """Replace the scores of X's rows by the loss's derivatives, and return each row's loss."""
    run, outputs, losses = X.backend(slopes.slopes), outputs_of(scores), np.empty(len(scores))
    X.each_row_range(
        lambda first, last: run(first, last, loss, targets, scores, outputs, losses), outputs
    )
    return losses


def lengthened(array: FloatArray, length: int) -> FloatArray:
    """A copy, cut or padded with zeros to this length."""
    longer = np.zeros((length, *array.shape[1:]))
    longer[: len(array)] = array[:length]
    return longer
