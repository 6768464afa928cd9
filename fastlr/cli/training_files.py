"""The training files as one stream of blocks, and what the model file remembers of them."""

from collections.abc import Iterator

import numpy as np

from fastlr import _libsvm
from fastlr.cli.arguments import Options
from fastlr.cli.terminal import source
from fastlr.io.reading import Block, Reader
from fastlr.model_file import State

# The most weights, features x outputs, that the command will fit: 2 GiB. That is five times the
# widest public data set, and yet one wild index cannot fill the memory or the disk.
MODEL_LIMIT = 1 << 28


class TrainingFiles:
    """Iterate for the blocks of every file in turn, with their labels and the model's size checked.

    Attributes
    ----------
    labels : dict
        Each class so far, and how a file first spelled it.
    changes : int
        How many rows of this pass were of another class than the row before.
    seen : ndarray of 0 and 1
        Whether each feature has occurred. It may be longer than `width`.
    size : int or None
        The bytes of text, if that is known.
    """

    def __init__(
        self, options: Options, verbose: bool | None, span: tuple[int, int] | None = None
    ) -> None:
        limit = "the command's limit on a model's size; number the features more densely"
        settings = MODEL_LIMIT, True, options.threads, verbose, span, limit, options.online
        self.readers = [Reader(source(path), *settings) for path in options.files]
        sizes = [reader.size for reader in self.readers]
        self.size = sum(filter(None, sizes)) if all(sizes) else None
        self.has_classes = not options.regression
        self.labels: dict[float, str] = {}
        self.seen = np.zeros(0, dtype=np.uint8)
        self.rows = self.width = self.changes = 0

    def __iter__(self) -> Iterator[Block]:
        yield from self.blocks()
        self.require_enough()

    def blocks(self) -> Iterator[Block]:
        self.rows = self.changes = 0
        last = np.zeros(0)
        for reader in self.readers:
            for block in reader:
                self.rows += len(block.labels)
                self.width = max(self.width, block.width)
                if self.has_classes:
                    self._add_labels(reader, block)
                    self.changes += int(np.count_nonzero(np.diff(block.labels, prepend=last)))
                    last = block.labels[-1:]
                if self.width > len(self.seen):
                    self.seen.resize(self.width + self.width // 8, refcheck=False)
                _libsvm.mark(self.seen, block.columns)
                yield block

    def require_enough(self) -> None:
        names = ", ".join(reader.name for reader in self.readers)
        if not self.rows or not self.width:
            raise ValueError(f"{names}: there are no {'features' if self.rows else 'rows'} to fit")
        if self.has_classes and len(self.labels) == 1:
            raise ValueError(f"{names}: there is only one class, {''.join(self.labels.values())}")

    def _add_labels(self, reader: Reader, block: Block) -> None:
        new = np.flatnonzero(~np.isin(block.labels, list(self.labels)))
        for row in np.sort(new[np.unique(block.labels[new], return_index=True)[1]]):
            label, text = float(block.labels[row]), block.label_text(row)
            if not label.is_integer():
                problem = f"the label {text!r} is not a whole number, so not a class"
                raise reader.error(block, block.offsets[row], f"{problem}; pass --regression")
            self.labels[label] = text
        if len(self.labels) > 2 and len(self.labels) * self.width > MODEL_LIMIT:
            raise ValueError(
                f"{reader.name}: {self.width:,} features x {len(self.labels):,} classes is over "
                f"the limit of {MODEL_LIMIT:,} weights; if the labels are quantities, pass "
                "--regression"
            )

    def state(self) -> State:
        """The spelling of each class in sorted order, and a bit for each feature that occurred."""
        labels = [self.labels[label] for label in sorted(self.labels)]
        return {"labels": labels or None, "seen": np.packbits(self.seen[: self.width])}
