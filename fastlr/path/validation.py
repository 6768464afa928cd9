"""Cross-validation: fit every penalty on every fold, and score it on the rows held out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fastlr.backends.threads import serial_blas
from fastlr.data.layouts import sparse_if_thin
from fastlr.data.matrix import FloatArray, IntArray
from fastlr.data.shards import Shard
from fastlr.encoders.features import training_matrix
from fastlr.families.family import Response
from fastlr.fit import Data, Options, Problem
from fastlr.path.fitting import Path
from fastlr.path.metrics import Metric, Truth, neg_loss
from fastlr.path.models import each_scores
from fastlr.problem.regularisation import Regularisation


@dataclass(frozen=True, eq=False)
class Rows:
    """The data in the user's columns, on which models are scored, and as the solvers see it."""

    given: Shard
    problem: Problem

    @classmethod
    def of(cls, data: Data, family: Response, weakest: Regularisation, options: Options) -> Self:
        reference, running = (
            options.fit_intercept and not weakest,
            (options.backend, options.n_jobs),
        )
        X, encoding = training_matrix(data.X, *running, reference, features=data.features)
        given = Shard.of(sparse_if_thin(X), *data[1:4])
        return cls(given, Problem.of(given, encoding, family, weakest, options.fit_intercept))

    def folds(self, splits: Sequence[Sequence[IntArray]]) -> list[tuple[IntArray, IntArray]]:
        """Each fold's training and test rows as numbers, whether they came so or as masks."""
        if not splits:
            raise ValueError("cv gave no folds; an iterator of folds can be used only once")
        numbers, folds = np.arange(self.given.shape[0]), []
        for k, split in enumerate(splits):
            try:
                train, test = (numbers[rows] if len(rows) else numbers[:0] for rows in split)
            except (IndexError, TypeError, ValueError) as error:
                raise ValueError(
                    f"fold {k} of cv is not (train, test) rows of X: {error}"
                ) from None
            if not self.given.weights[train].any():
                raise ValueError(f"fold {k} of cv trains on no row that has weight")
            folds.append((train, test))
        return folds

    def held_out(
        self, truth: Truth, rows: IntArray, paths: Sequence[Path], metric: Metric | None
    ) -> FloatArray:
        """Minus the loss of each of one fold's models on these rows, and then their `metric`.

        The shape is (2, paths, penalties). With no `metric`, the second is the first.
        """
        models = [model for path in paths for model in path.models]
        table, truth = np.full((2, len(models)), np.nan), truth.take(rows)
        if truth.weights.any():
            X, offsets = self.given.X.take_rows(rows), self.given.offsets
            shifts = 0.0 if offsets is None else offsets[rows].reshape(len(rows), -1)
            with serial_blas():
                for number, scores in enumerate(each_scores(X, models, paths[0].like)):
                    scores += shifts
                    table[:, number] = neg_loss(truth, scores)
                    if metric is not None:
                        table[1, number] = metric(truth, scores)
        return table.reshape(2, len(paths), -1)
