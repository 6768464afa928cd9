"""`fastlr evaluate`, in constant memory. Rows count by their weights."""

import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from fastlr.cli import terminal
from fastlr.cli.arguments import Options
from fastlr.cli.batches import Batch
from fastlr.cli.scoring import Scorer
from fastlr.data.matrix import FloatArray

Batches: TypeAlias = Iterator[tuple[Batch, FloatArray]]


def run(options: Options) -> None:
    scorer = Scorer.load(options.model, options.threads)
    terminal.report(evaluate(scorer, options.file, options), options.json)


def evaluate(scorer: Scorer, path: str, options: Options) -> dict[str, Any]:
    rows, total = 0, 0.0

    def weighted() -> Batches:
        nonlocal rows, total
        for batch in scorer.batches(path, options):
            count = batch.y.shape[0]
            weights = np.ones(count) if batch.sample_weight is None else batch.sample_weight
            rows, total = rows + count, total + weights.sum()
            if weights.any():
                yield batch, weights
        if not total:
            raise ValueError(
                f"{path}: there are no rows{' with a weight' * bool(rows)} to evaluate"
            )

    measure = _labels if scorer.model.multilabel else _classes if scorer.labels else _regression
    results = {"rows": 0, **measure(scorer, weighted())} | {"rows": rows}
    if count := scorer.unseen_labels:
        results["unseen_labels"] = count
        terminal.warn(f"{count} label(s) in {path} are not among the model's classes")
    return results if scorer.unseen is None else {**results, "unseen_features": scorer.unseen}


def _classes(scorer: Scorer, batches: Batches) -> dict[str, Any]:
    """A label that training did not see counts as a mistake, and is left out of the log loss."""
    model, total, right, known, loss = scorer.model, 0.0, 0.0, 0.0, 0.0
    for batch, weights in batches:
        classes = _comparable(model.classes_, batch.y)
        is_label = batch.y[:, None] == classes
        is_known = is_label.any(axis=1)
        if model.probabilistic:
            logs = model.predict_log_proba(batch.X, batch.offset)
            loss -= weights[is_known] @ logs[is_label]
            best = classes[logs.argmax(axis=1)]
        else:
            best = _comparable(model.predict(batch.X, batch.offset), batch.y)
        total, right = total + weights.sum(), right + weights[best == batch.y].sum()
        known += weights[is_known].sum()
        scorer.unseen_labels += int((~is_known).sum())
    results = {"accuracy": float(right / total)}
    return results | {"log_loss": float(loss / known)} if model.probabilistic and known else results


def _comparable(classes: Any, y: Any) -> Any:
    try:
        return classes.astype(str).astype(object) if y.dtype == object else classes.astype(y.dtype)
    except ValueError:
        raise ValueError("the model's classes are words, and a file's labels are numbers") from None


def _labels(scorer: Scorer, batches: Batches) -> dict[str, Any]:
    """A row is right if all its labels are. F1 pools the labels, and log loss is their mean."""
    total, right, hits, marked, loss = 0.0, 0.0, 0.0, 0.0, 0.0
    for batch, weights in batches:
        scores, y = scorer.model.decision_function(batch.X, batch.offset), batch.y.toarray() == 1
        found = scores > 0
        total, right = total + weights.sum(), right + weights @ (found == y).all(axis=1)
        hits += weights @ (found & y).sum(axis=1)
        marked += weights @ (found.sum(axis=1) + y.sum(axis=1))
        loss += weights @ np.logaddexp(0, np.where(y, -scores, scores)).mean(axis=1)
    results = {"accuracy": float(right / total), "f1": float(2 * hits / marked) if marked else None}
    is_logit = scorer.model.link == "multilabel"
    return results | {"log_loss": float(loss / total)} if is_logit else results


def _regression(scorer: Scorer, batches: Batches) -> dict[str, Any]:
    if scorer.model.weights.shape[1:] > (1,):
        raise ValueError("the model has several targets, and a file has one label a row")
    total, squares, sizes, mean, spread = 0.0, 0.0, 0.0, 0.0, 0.0
    for batch, weights in batches:
        errors, weight = (
            scorer.model.predict(batch.X, batch.offset).ravel() - batch.y,
            weights.sum(),
        )
        squares, sizes = squares + weights @ np.square(errors), sizes + weights @ np.abs(errors)
        # Merging centred sums keeps the variance of labels that lie far from zero.
        centre = batch.y[0] + weights @ (batch.y - batch.y[0]) / weight
        shift, share = centre - mean, weight / (total + weight)
        spread += weights @ np.square(batch.y - centre) + total * share * shift**2
        total, mean = total + weight, mean + share * shift
    mse, r2 = float(squares / total), float(1 - squares / spread) if spread else None
    return {"mse": mse, "rmse": math.sqrt(mse), "mae": float(sizes / total), "r2": r2}
