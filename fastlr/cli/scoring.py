"""A model file applied to the blocks of a data file."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Self

import numpy as np

from fastlr import model_file
from fastlr.cli.terminal import source
from fastlr.data.matrix import FloatArray, Matrix
from fastlr.io.reading import Reader
from fastlr.model import Model, read_model


class Scorer:
    """A model, with what its file remembers of the training files.

    Attributes
    ----------
    labels : list of str
        The classes as the training files spelled them; empty for a regression.
    unseen : int
        How many entries read so far were of features that training did not see.
    """

    def __init__(self, model: Model, state: model_file.State, threads: int | None) -> None:
        self.model, self.state, self.unseen = replace(model, n_jobs=threads), state, 0
        files, width = state.get("files") or {}, len(model.weights)
        classes = [] if model.classes_ is None else model.classes_.tolist()
        self.labels = [_spelled(label) for label in files.get("labels") or classes]
        self.seen = np.unpackbits(files["seen"], count=width).view(bool) if files else None
        if len(self.labels) != len(classes):
            raise ValueError("its labels do not match its classes")

    @classmethod
    def load(cls, path: str, threads: int | None = None) -> Self:
        model, state = read_model(path)
        with model_file.blamed(path):
            return cls(model, state, threads)

    def batches(
        self, path: str, zero_based: bool = True, verbose: bool | None = None
    ) -> Iterator[tuple[Matrix, FloatArray]]:
        """A file's rows and labels, without the columns that the model lacks."""
        width, threads = len(self.model.weights), self.model.n_jobs
        for block in Reader(source(path), None, zero_based, threads, verbose):
            rows = block.narrowed(width)
            seen = len(rows.columns) if self.seen is None else self.seen.take(rows.columns).sum()
            self.unseen += len(block.columns) - int(seen)
            yield rows.to_matrix(width), rows.labels


def _spelled(label: object) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)
