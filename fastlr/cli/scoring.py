"""A model file applied to the batches of a data file."""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np

from fastlr import model_file
from fastlr.cli import terminal
from fastlr.cli.arguments import Options, UsageError
from fastlr.cli.batches import Batch
from fastlr.io.reading import Reader
from fastlr.io.streams import TABLE_EXTENSIONS, extension
from fastlr.model import Model, read_model


class Scorer:
    """A model, with what its file remembers of the training files.

    Attributes
    ----------
    labels : list of str
        The classes as the training files spelled them; empty for a regression.
    unseen : int or None
        How many LIBSVM entries read so far were of features that training did not see.
    unseen_labels : int
        How many labels read so far were not among the classes.
    """

    def __init__(self, model: Model, state: model_file.State, threads: int | None) -> None:
        self.model, self.state = replace(model, n_jobs=threads), state
        self.files: dict[str, Any] = state.get("files") or {}
        self.unseen: int | None = None
        self.unseen_labels, width = 0, len(model.weights)
        classes = [] if model.classes_ is None else model.classes_.tolist()
        self.labels = [_spelled(label) for label in self.files.get("labels") or classes]
        if len(self.labels) != len(classes):
            raise ValueError("its labels do not match its classes")
        bits = self.files.get("seen")
        if "seen_zlib" in self.files:
            unpacked = zlib.decompressobj().decompress(self.files["seen_zlib"], width // 8 + 1)
            bits = np.frombuffer(unpacked, np.uint8)
        self.seen = None if bits is None else np.unpackbits(bits, count=width).view(bool)

    @classmethod
    def load(cls, path: str, threads: int | None = None) -> Self:
        model, state = read_model(path)
        with model_file.blamed(path):
            return cls(model, state, threads)

    def batches(self, path: str, options: Options, verbose: bool | None = None) -> Iterator[Batch]:
        """A file's rows as the model takes them."""
        is_table = "table" in self.files or extension(path) in TABLE_EXTENSIONS
        if not is_table or self.model.encoding is None:
            yield from self._libsvm_batches(path, options, verbose)
            return
        from fastlr.cli.scoring_tables import TableRows
        from fastlr.io.tables import TableFile

        rows = TableRows(self.model, self.labels, self.files.get("table"), options)
        yield from rows.batches(TableFile(terminal.source(path), self.model.n_jobs, verbose))
        self.unseen_labels += rows.unseen_labels

    def _libsvm_batches(self, path: str, options: Options, verbose: bool | None) -> Iterator[Batch]:
        model, width, self.unseen = self.model, len(self.model.weights), 0
        for name in ("target", "weight", "offset", "columns"):
            if getattr(options, name, None):
                raise UsageError(f"--{name} needs a table, and a model that was fitted on one")
        several = model.multilabel or (None if options.verb == "predict" else False)
        weighted = False if model.multilabel else options.weighted or self.files.get("weighted")
        file = terminal.source(path), None, True, model.n_jobs, verbose
        reader = Reader(*file, multilabel=several, weighted=weighted)
        reader.base = getattr(options, "base", 0)
        has_zero, widest = False, 0
        for block in reader:
            rows, y = block.narrowed(width), block.labels
            seen = len(rows.columns) if self.seen is None else self.seen.take(rows.columns).sum()
            self.unseen += len(block.columns) - int(seen)
            has_zero, widest = has_zero or not block.columns.all(), max(widest, block.width)
            if model.multilabel:
                self.unseen_labels += y[:, len(self.labels) :].nnz
                y.resize(len(block), len(self.labels))
            yield Batch(rows.to_matrix(width), y, block.weights)
        self._note_base(reader.name, has_zero, widest)

    def _note_base(self, name: str, has_zero: bool, widest: int) -> None:
        """Say so if the file seems to count its indices from another base than training did."""
        if self.seen is None:
            return
        if has_zero and not self.seen[0]:
            terminal.warn(
                f"{name} has the index 0, which training never saw. If it is zero-based and the "
                "training files were one-based, these results are wrong: pass --zero-based"
            )
        elif self.seen[0] and not has_zero and widest == len(self.seen) + 1:
            terminal.warn(
                f"{name} lacks the index 0, and ends one index after the training files. If it is "
                "one-based and they were zero-based, these results are wrong: pass --one-based"
            )


def _spelled(label: object) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)
