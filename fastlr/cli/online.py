"""Stream the training files through SGD. One batch is learnt while the next is read and encoded."""

import time
from collections.abc import Callable
from functools import partial
from operator import call
from typing import Any

import numpy as np

from fastlr.backends.threads import run_parts, thread_count
from fastlr.cli.arguments import Options
from fastlr.cli.batches import Batch, TrainingData
from fastlr.cli.mixing import mixed
from fastlr.encoders.encoding import Encoding
from fastlr.encoders.features import grown_matrix
from fastlr.io.streams import on_terminal
from fastlr.model import estimator_state
from fastlr.model_file import State
from fastlr.progress import progress
from fastlr.sgd.learner import Learner
from fastlr.sgd.settings import Settings

# The learning curve has a point each time the rows grow by this factor, so it stays short.
CURVE_SPACING = 1.25


def fit(files: TrainingData, options: Options) -> tuple[State, dict[str, Any]]:
    """The model file's state, and the results to print."""
    chosen: dict[str, Any] = {"loss": "squared_error", "alpha": options.alpha or 0.0}
    if files.has_classes:
        chosen |= {"loss": "log_loss", "learning_rate": "gentle"}
    if options.l1_ratio:
        chosen |= {"penalty": "elasticnet", "l1_ratio": options.l1_ratio}
    stream, epochs = Stream(files, Settings(**chosen), options.threads), options.epochs or 1
    size = files.size * epochs if files.size else None
    with progress(on_terminal(), "learning", size, "B") as advance:
        for epoch in range(1, epochs + 1):
            stream.learn_epoch(epoch, advance)
    state = estimator_state(
        "SGDRegressor" if options.regression else "SGDClassifier",
        {**chosen, "grow": True, "features": files.features},
        stream.learner.model(),
        {"history_": stream.curve, "n_iter_": epochs},
        stream.learner.export(),
    )
    return state, {"epochs": epochs, "running_loss": stream.curve[-1]["loss"]}


class Stream:
    """A learner and its curve: the epoch's mean loss so far, each row's before its step."""

    def __init__(self, files: TrainingData, settings: Settings, threads: int | None) -> None:
        self.files, self.threads = files, thread_count(threads)
        self.learner = Learner(settings, 0, np.zeros(0) if files.has_classes else None, seed=0)
        self.encoding: Encoding | None = None
        self.curve: list[dict[str, Any]] = []
        self.began, self.rows, self.due = time.perf_counter(), 0, 8
        self.epoch, self.loss, self.weight = 0, 0.0, 0.0

    def learn_epoch(self, epoch: int, advance: Callable[..., None]) -> None:
        self.epoch, self.loss, self.weight = epoch, 0.0, 0.0
        batches = mixed(map(self._encoded, self.files.batches()), warn=epoch == 1)
        batch = next(batches, None)
        while batch is not None:
            classes = None if self.files.multilabel else list(self.files.labels) or None
            jobs = partial(next, batches, None), partial(self._learn, batch, classes, self.encoding)
            size = batch.size
            batch, _ = run_parts(call, jobs) if self.threads > 1 else map(call, jobs)
            advance(size, epoch=epoch, rows=f"{self.rows:,}", loss=f"{self._point()['loss']:.4f}")
        if not self.weight:
            raise ValueError(f"{self.files.name}: the weight of every row is zero")
        if not self.curve or self.curve[-1]["rows"] < self.rows:
            self.curve.append(self._point())

    def _encoded(self, batch: Batch) -> Batch:
        X, self.encoding = grown_matrix(batch.X, self.encoding, None, 1, self.files.features)
        return batch._replace(X=X)

    def _learn(self, batch: Batch, classes: Any, encoding: Encoding | None) -> None:
        X, y, weights, offset, _ = batch
        targets = self.learner.prepare(X, y, weights, offset, None, True, classes, encoding)
        rows = targets.rows
        while len(rows):
            part, rows = np.split(rows, [self.due - self.rows])
            weight = len(part) if targets.weights is None else targets.weights[part].sum()
            self.loss += weight * self.learner.descent.run(X, part, targets).loss
            self.weight, self.rows = self.weight + weight, self.rows + len(part)
            if self.rows == self.due:
                self.curve.append(self._point())
                self.due = int(CURVE_SPACING * self.due)

    def _point(self) -> dict[str, Any]:
        loss, seconds = float(self.loss / (self.weight or 1)), time.perf_counter() - self.began
        return {"epoch": self.epoch, "rows": self.rows, "loss": loss, "seconds": seconds}
