"""Epochs of SGD over one data set, until its loss stops falling."""

import math
import time
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastlr.data.matrix import FloatArray, IntArray, Matrix
from fastlr.data.packing import centred
from fastlr.progress import progress
from fastlr.solvers.sgd import Diverged, take_slopes
from fastlr.training.online import Learner

# Squared error has diverged when an epoch's loss is this many times that of the model it started
# from and of no model at all. Less would catch it sooner, but also a wild start that recovers.
BLOW_UP = 1e6
# Adaptive steps go on for at least this many, as an epoch of a few rows changes the loss too little
# to judge by. More ends nearer the optimum on tiny data, and takes longer.
FEWEST_STEPS = 2000


@dataclass(frozen=True)
class Epochs:
    """The SGD estimators' parameters of these names."""

    max_iter: int = 1000
    tol: float | None = 1e-3
    n_iter_no_change: int = 5
    early_stopping: bool = False
    validation_fraction: float = 0.1
    shuffle: bool = True
    verbose: int = 0


def run_epochs(
    learner: Learner, X: Matrix, targets: FloatArray, weights: FloatArray | None, epochs: Epochs
) -> tuple[list[dict[str, Any]], bool]:
    """Train in place. Returns a record of each epoch, and whether `tol` ended them.

    Adaptive steps work on centred columns, where an intercept can absorb the means.
    """
    if weights is not None and not weights.any():
        raise ValueError("sample_weight is zero for every row; at least one must be non-zero")
    descent, centring = learner.descent, None
    if descent.rule.adaptive and descent.rule.fit_intercept:
        centring = centred(X, np.ones(len(targets)) if weights is None else weights)
    if centring is None:
        return _epochs(learner, X, targets, weights, epochs)
    descent.shift_columns(centring.columns, centring.means, centring.sizes[1], X.backend)
    result = _epochs(learner, centring.X, targets, weights, epochs)
    descent.shift_columns(centring.columns, -centring.means, centring.sizes[0], X.backend)
    return result


def _epochs(
    learner: Learner, X: Matrix, targets: FloatArray, weights: FloatArray | None, epochs: Epochs
) -> tuple[list[dict[str, Any]], bool]:
    began, descent = time.perf_counter(), learner.descent
    rows = np.arange(len(targets)) if weights is None else np.flatnonzero(weights)
    if epochs.early_stopping:
        rows, held = _split(learner, rows, targets, epochs.validation_fraction)
        validation = X.take_rows(held), targets[held], None if weights is None else weights[held]
    ceiling = _ceiling(learner, X, targets)
    history: list[dict[str, Any]] = []
    best, stalled = math.inf, 0
    total = epochs.max_iter * len(rows) if epochs.tol is None else None
    with progress(bool(epochs.verbose), "SGD", total, "row") as advance:
        for epoch in range(1, epochs.max_iter + 1):
            report = partial(advance, **history[-1]) if history else advance
            loss = descent.run(X, learner.ordered(rows, epochs.shuffle), targets, weights, report)
            if loss > ceiling:
                raise Diverged.at(f"in epoch {epoch}, whose loss was {loss:.3g}", descent.rule.rate)
            record = {"epoch": epoch, "loss": loss}
            if epochs.early_stopping:
                loss = record["validation_loss"] = _loss(learner, *validation)
            history.append({**record, "seconds": time.perf_counter() - began})
            stalled = stalled + 1 if epochs.tol is not None and loss > best - epochs.tol else 0
            best = min(best, loss)
            young = descent.rule.adaptive and descent.steps < FEWEST_STEPS
            if stalled >= epochs.n_iter_no_change and (epochs.early_stopping or not young):
                break
    return history, stalled >= epochs.n_iter_no_change


def _split(
    learner: Learner, rows: IntArray, targets: FloatArray, fraction: float
) -> tuple[IntArray, IntArray]:
    """Rows to train on and rows to hold out, with a like share of each class in both."""
    rows = learner.generator.permutation(rows)
    if learner.classes is not None:
        rows = rows[np.argsort(targets[rows], kind="stable")]
    held = np.diff(np.floor(np.arange(len(rows) + 1) * fraction + 0.5)) > 0
    if held.all() or not held.any():
        raise ValueError(
            f"validation_fraction={fraction} of {len(rows)} samples leaves none to "
            f"{'train' if held.any() else 'validate'} on; change it, or set early_stopping=False"
        )
    return np.sort(rows[~held]), np.sort(rows[held])


def _loss(learner: Learner, X: Matrix, targets: FloatArray, weights: FloatArray | None) -> float:
    scores = X.times(*learner.descent.coefficients(X.backend))
    losses = take_slopes(X, learner.descent.rule.loss, scores, targets)
    return float(np.average(losses, weights=weights))


@np.errstate(over="ignore")
def _ceiling(learner: Learner, X: Matrix, targets: FloatArray) -> float:
    descent = learner.descent
    if learner.settings.loss != "squared_error" or descent.rule.adaptive:
        return math.inf
    start = _loss(learner, X, targets, None) if descent.table.any() or descent.bias.any() else 0.0
    return BLOW_UP * (start + np.square(targets).max())
