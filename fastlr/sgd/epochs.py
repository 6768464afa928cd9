"""Epochs of SGD over one data set, and when to stop.

A step lowers its own row's loss, whether or not it helps any other. Adaptive steps by default stop
when an epoch changes the mean loss L by little against the mean F of those falls:

    |change| (epoch - 1) < F min(1, sqrt(F / L)) + TOL L

What is left to gain is then about the left side, and is mostly noise or rote learning. One more
epoch follows, whose steps shorten to nothing and so take the noise out of the model.
"""

import math
import time
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastlr.data.matrix import IntArray, Matrix
from fastlr.kernels.slopes import HUBER, SQUARED_ERROR
from fastlr.progress import progress
from fastlr.sgd.descent import Descent, Diverged, Losses, Targets, by_rows
from fastlr.sgd.learner import Learner

# What tol="auto" stands for, in units of the loss.
TOL = 1e-3
# A regression also stops when an epoch gains only this share of the loss of a constant.
EXACT = 1e-4
# Squared error has diverged when an epoch's loss is this many times that of the model it started
# from and of no model at all. Less would catch it sooner, but also a wild start that recovers.
BLOW_UP = 1e6
# Adaptive steps go on for at least this many, and shorten over as many again: an epoch of a few
# rows changes too little. More ends nearer the optimum on tiny data, and takes longer.
FEWEST_STEPS = 1500
# Many classes leave more noise, so their steps shorten over log2(classes) epochs, up to this many.
MOST_COOLING = 3


@dataclass(frozen=True)
class Epochs:
    """The SGD estimators' parameters of these names."""

    max_iter: int = 1000
    tol: Any = "auto"
    n_iter_no_change: int = 5
    early_stopping: bool = False
    validation_fraction: float = 0.1
    shuffle: bool = True
    verbose: int = 0


def run_epochs(
    learner: Learner, X: Matrix, targets: Targets, epochs: Epochs
) -> tuple[list[dict[str, Any]], bool]:
    """Train in place. Returns a record of each epoch, and whether `tol` ended them."""
    began, descent, X, rows = time.perf_counter(), learner.descent, by_rows(X), targets.rows
    if not len(rows):
        raise ValueError("sample_weight is zero for every row; at least one must be non-zero")
    if epochs.early_stopping:
        rows, held = _split(learner, rows, targets, epochs.validation_fraction)
    ceiling, unit = _ceiling(descent, X, rows, targets), _unit(descent, rows, targets)
    tol = TOL * unit if epochs.tol == "auto" else epochs.tol
    judged = descent.rule.adaptive and not epochs.early_stopping
    automatic = judged and epochs.tol == "auto"
    history: list[dict[str, Any]] = []
    passes: list[Losses] = []
    best, stalled, settled = math.inf, 0, False
    fewest = min(math.ceil(FEWEST_STEPS / len(rows)), epochs.max_iter // 4) if judged else 0
    total = epochs.max_iter * len(rows) if tol is None else None
    with progress(bool(epochs.verbose), "SGD", total, "row") as advance:

        def run_epoch(paces: tuple[float, float] = (1.0, 1.0)) -> float:
            report = partial(advance, **history[-1]) if history else advance
            order = learner.shuffled(rows, X) if epochs.shuffle else rows
            passes.append(descent.run(X, order, targets, report, paces))
            record = {"epoch": (epoch := len(passes)), "loss": (loss := passes[-1].loss)}
            if loss > ceiling:
                raise Diverged.at(f"in epoch {epoch}, whose loss was {loss:.3g}", descent.rule.rate)
            if epochs.early_stopping:
                loss = record["validation_loss"] = _loss(descent, X, held, targets)
            history.append({**record, "seconds": time.perf_counter() - began})
            return loss

        while len(passes) < epochs.max_iter and not (settled and len(passes) >= fewest):
            loss = run_epoch()
            stalled = stalled + 1 if tol is not None and loss > best - tol else 0
            best, settled = min(best, loss), stalled >= epochs.n_iter_no_change
            if automatic:
                settled = _has_settled(passes, max(fewest // 2, 1), descent.rule.regression, unit)
        cooling = max(fewest, min(int(math.log2(descent.outputs)), MOST_COOLING), 1)
        last = min(cooling, epochs.max_iter - len(passes)) if automatic else 0
        for left in range(last, 0, -1):
            run_epoch((left / last, (left - 1) / last))
    return history, last > 0 if automatic else settled


def _has_settled(passes: list[Losses], group: int, regression: bool, unit: float) -> bool:
    """F and L are the first epoch's, when no row was known.

    A regression's first epoch is wild, and its loss may fall by any factor, so it takes the
    second's, in proportion to the loss since. Short epochs are judged in groups.
    """
    count, rest = divmod(len(passes), group)
    if count < 2 or rest:
        return False
    means = np.reshape(passes, (count, group, 2)).mean(axis=1).tolist()
    (loss, fall), latest = means[1 if regression else 0], means[-1][0]
    noise = fall * math.sqrt(fall / loss) if fall < loss else fall
    noise *= latest / loss if regression and loss else 1.0
    change = abs(means[-2][0] - latest)
    return bool(
        change * (count - 1) <= noise + TOL * latest or (regression and change <= EXACT * unit)
    )


def _split(
    learner: Learner, rows: IntArray, targets: Targets, fraction: float
) -> tuple[IntArray, IntArray]:
    """Rows to train on and rows to hold out, with a like share of each class in both."""
    rows = learner.generator.permutation(rows)
    if learner.classes is not None and targets.y.ndim == 1:
        rows = rows[np.argsort(targets.y[rows], kind="stable")]
    held = np.diff(np.floor(np.arange(len(rows) + 1) * fraction + 0.5)) > 0
    if held.all() or not held.any():
        raise ValueError(
            f"validation_fraction={fraction} of {len(rows)} samples leaves none to "
            f"{'train' if held.any() else 'validate'} on; change it, or set early_stopping=False"
        )
    return np.sort(rows[~held]), np.sort(rows[held])


def _loss(descent: Descent, X: Matrix, rows: IntArray, targets: Targets) -> float:
    """The model's mean loss on these rows: a pass of steps that have no length."""
    still = descent.rule._replace(adaptive=False, rate=0.0, l1=0.0, average=0)
    return Descent.starting_at(still, *descent.coefficients(X.backend)).run(X, rows, targets).loss


@np.errstate(over="ignore", invalid="ignore")
def _unit(descent: Descent, rows: IntArray, targets: Targets) -> float:
    """For a regression, about the loss of the best constant; or of zero, if that constant is y."""
    if not descent.rule.regression:
        return 1.0
    y = targets.y if targets.offsets is None else targets.y - targets.offsets[:, 0]
    y = y[rows]
    spread = float(y.std() if np.ptp(y) else abs(y[0]) or 1.0)
    return spread * min(
        spread / 2, descent.rule.epsilon if descent.rule.loss == HUBER else math.inf
    )


@np.errstate(over="ignore")
def _ceiling(descent: Descent, X: Matrix, rows: IntArray, targets: Targets) -> float:
    if descent.rule.loss != SQUARED_ERROR or descent.rule.adaptive:
        return math.inf
    given = descent.table.any() or descent.bias.any() or targets.offsets is not None
    return BLOW_UP * (np.square(targets.y).max() + (given and _loss(descent, X, rows, targets)))
