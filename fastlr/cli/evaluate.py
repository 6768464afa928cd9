"""`fastlr evaluate`, in constant memory."""

import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from fastlr.cli import terminal
from fastlr.cli.arguments import Options
from fastlr.cli.scoring import Scorer
from fastlr.data.matrix import FloatArray, Matrix
from fastlr.model import Model

Batches: TypeAlias = Iterator[tuple[Matrix, FloatArray]]


def run(options: Options) -> None:
    scorer = Scorer.load(options.model, options.threads)
    terminal.report(evaluate(scorer, options.file, not options.one_based), options.json)


def evaluate(scorer: Scorer, path: str, zero_based: bool = True) -> dict[str, Any]:
    measure = _classification if scorer.labels else _regression
    results = measure(scorer.model, scorer.batches(path, zero_based))
    if not results:
        raise ValueError(f"{path}: there are no rows to evaluate")
    return {**results, "unseen_features": scorer.unseen}


def _classification(model: Model, batches: Batches) -> dict[str, Any]:
    """A label that training did not see counts as a mistake, and is left out of the log loss."""
    try:
        classes = np.asarray(model.classes_, dtype=np.float64)
    except ValueError:
        raise ValueError("the model's classes are words, and a file's labels are numbers") from None
    rows, right, known, loss = 0, 0, 0, 0.0
    for X, y in batches:
        is_label = y[:, None] == classes
        if model.probabilistic:
            logs = model.predict_log_proba(X)
            loss -= logs[is_label].sum()
            best = classes[logs.argmax(axis=1)]
        else:
            best = model.predict(X).astype(np.float64)
        rows, right, known = rows + len(y), right + (best == y).sum(), known + is_label.sum()
    if not rows:
        return {}
    results = {"rows": rows, "accuracy": float(right / rows)}
    if model.probabilistic and known:
        results["log_loss"] = float(loss / known)
    if known < rows:
        results["unseen_labels"] = rows - int(known)
        terminal.warn(f"{rows - known} row(s) have a label that is not one of the model's classes")
    return results


def _regression(model: Model, batches: Batches) -> dict[str, Any]:
    if model.weights.shape[1:] > (1,):
        raise ValueError("the model has several targets, and a file has one label a row")
    rows, squares, sizes, mean, spread = 0, 0.0, 0.0, 0.0, 0.0
    for X, y in batches:
        errors = model.predict(X).ravel() - y
        squares, sizes = squares + np.square(errors).sum(), sizes + np.abs(errors).sum()
        # Merging centred sums keeps the variance of labels that lie far from zero.
        shift, share = y.mean() - mean, len(y) / (rows + len(y))
        spread += len(y) * y.var() + rows * share * shift**2
        rows, mean = rows + len(y), mean + share * shift
    if not rows:
        return {}
    mse, r2 = float(squares / rows), float(1 - squares / spread) if spread else None
    return {"rows": rows, "mse": mse, "rmse": math.sqrt(mse), "mae": float(sizes / rows), "r2": r2}
