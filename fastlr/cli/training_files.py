"""LIBSVM training files."""

import zlib
from collections.abc import Iterator
from functools import partial

import numpy as np

from fastlr import _libsvm
from fastlr.cli.arguments import Options
from fastlr.cli.batches import MODEL_LIMIT, QUANTITIES, Batch, TrainingData
from fastlr.cli.terminal import source
from fastlr.io.loading import Pile
from fastlr.io.reading import Block, Reader
from fastlr.model_file import State


class TrainingFiles(TrainingData):
    """Blocks of every file in turn, with their labels and the model's size checked.

    Attributes
    ----------
    seen : ndarray of 0 and 1
        Whether each feature has occurred. It may be longer than `width`.
    """

    def __init__(
        self, options: Options, verbose: bool | None, span: tuple[int, int] | None = None
    ) -> None:
        limit = "the command's limit on a model's size; number the features more densely"
        settings = MODEL_LIMIT, True, options.threads, verbose, span, limit
        # Where these are None, each file's first rows settle them.
        several, weighted = not options.regression and options.multilabel, options.weighted
        self.readers = [
            Reader(source(path), *settings, several, weighted) for path in options.files
        ]
        super().__init__(
            options, [it.name for it in self.readers], [it.size for it in self.readers]
        )
        self.seen, self.width = np.zeros(0, dtype=np.uint8), 0

    def __iter__(self) -> Iterator[Block]:
        yield from self.blocks()
        self.require_enough()

    def batches(self) -> Iterator[Batch]:
        for block in self:
            yield Batch(
                block.to_scipy(self.width or 1), block.labels, block.weights, None, block.size
            )

    def whole(self) -> Batch:
        pile = Pile(self.size)
        for block in self:
            pile.add(block)
        rows = pile.finish()
        return Batch(rows.to_scipy(self.width), rows.labels, rows.weights)

    def blocks(self) -> Iterator[Block]:
        self.rows = 0
        for reader in self.readers:
            if before := self.rows:
                reader.multilabel, reader.label_count = self.multilabel, len(self.labels)
            for block in reader:
                self.multilabel = bool(reader.multilabel)
                self.width = max(self.width, block.width, reader.least_width)
                outputs = max(len(self.labels), reader.label_count * self.multilabel)
                self._require_size(reader, outputs)
                if self.multilabel:
                    self.labels |= {it: str(it) for it in range(len(self.labels), outputs)}
                self._count(block.labels, partial(_spelling, reader, block))
                self._require_size(reader, len(self.labels))
                if self.width > len(self.seen):
                    self.seen.resize(self.width + self.width // 8, refcheck=False)
                _libsvm.mark(self.seen, block.columns)
                yield block
            self.note_if_empty(reader.name, self.rows - before)

    def require_enough(self) -> None:
        if self.rows and not self.width:
            raise ValueError(f"{self.name}: there are no features to fit")
        super().require_enough()

    def _require_size(self, reader: Reader, outputs: int) -> None:
        if outputs > 2 and outputs * self.width > MODEL_LIMIT:
            raise ValueError(
                f"{reader.name}: {self.width:,} features x {outputs:,} classes is over the limit "
                f"of {MODEL_LIMIT:,} weights; {QUANTITIES}"
            )

    def state(self) -> State:
        """Also a bit for each feature that occurred, compressed."""
        bits = zlib.compress(np.packbits(self.seen[: self.width]).tobytes(), 1)
        weighted = any(reader.weighted for reader in self.readers) or None
        return super().state() | {"seen_zlib": np.frombuffer(bits, np.uint8), "weighted": weighted}


def _spelling(reader: Reader, block: Block, row: int) -> str:
    text = block.label_text(row)
    if not block.labels[row].is_integer():
        problem = f"the label {text!r} is not a whole number, so not a class; pass --regression"
        raise reader.error(block, block.offsets[row], problem)
    return text
