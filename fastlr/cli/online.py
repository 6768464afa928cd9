"""Stream the training files through SGD. Threads parse the next blocks while it learns."""

import time
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from fastlr.cli import terminal
from fastlr.cli.arguments import Options
from fastlr.cli.training_files import TrainingFiles
from fastlr.io.streams import on_terminal
from fastlr.model import estimator_state
from fastlr.model_file import State
from fastlr.progress import progress
from fastlr.training.online import Learner, Settings

# The learning curve has a point each time the rows grow by this factor, so it stays short.
CURVE_SPACING = 1.25


def fit(files: TrainingFiles, options: Options) -> tuple[State, dict[str, Any]]:
    """The model file's state, and the results to print."""
    chosen: dict[str, Any] = {"loss": "squared_error" if options.regression else "log_loss"}
    if files.has_classes:
        chosen["learning_rate"] = "gentle"
    if options.alpha is not None:
        chosen["alpha"] = options.alpha
    if options.l1_ratio:
        chosen |= {"penalty": "elasticnet", "l1_ratio": options.l1_ratio}
    learner = Learner(Settings(**chosen), 0, np.zeros(0) if files.has_classes else None, seed=0)
    epochs = options.epochs or 1
    history = list(_learn(learner, files, epochs))
    if files.changes < len(files.labels) < files.rows / 2:
        terminal.warn("the rows are grouped by class, so the model favours the last; shuffle them")
    state = estimator_state(
        "SGDRegressor" if options.regression else "SGDClassifier",
        {**asdict(learner.settings), "grow": True},
        learner.model(),
        {"history_": history, "n_iter_": epochs},
        learner.export(),
    )
    return state, {"epochs": epochs, "running_loss": history[-1]["loss"]}


def _learn(learner: Learner, files: TrainingFiles, epochs: int) -> Iterator[dict[str, Any]]:
    """Yields the learning curve. A loss is the epoch's mean so far, each row's before its step."""
    began, rows, due = time.perf_counter(), 0, 8
    size = files.size * epochs if files.size else None
    with progress(on_terminal(), "learning", size, "B") as advance:
        for epoch in range(1, epochs + 1):
            total, count, point = 0.0, 0, None
            for block in files:
                first, classes = 0, list(files.labels) or None
                while first < len(block.labels):
                    part = block.between(first, first + due - rows)
                    X, y = part.to_matrix(files.width), part.labels
                    total += len(y) * learner.learn(X, y, grow=True, classes=classes)
                    first, rows, count = first + len(y), rows + len(y), count + len(y)
                    seconds = time.perf_counter() - began
                    point = {
                        "epoch": epoch,
                        "rows": rows,
                        "loss": total / count,
                        "seconds": seconds,
                    }
                    if rows == due:
                        yield point
                        due, point = int(CURVE_SPACING * due), None
                advance(block.size, epoch=epoch, rows=f"{count:,}", loss=f"{total / count:.4f}")
            if point:
                yield point
