"""What the command learns from, whatever the files' format."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastlr.cli import terminal
from fastlr.cli.arguments import Options
from fastlr.data.memory import memory_limit
from fastlr.model_file import State

# The most weights, features x outputs, that the command will fit: 2 GiB. That is five times the
# widest public data set, and yet one wild index cannot fill the memory or the disk.
MODEL_LIMIT = 1 << 28
# Up to this many distinct labels are taken for classes, however few rows each has.
FEW_CLASSES = 100
# About how many numbers a fit holds for each row and class.
ROW_ARRAYS = 4
QUANTITIES = "if the labels are quantities, pass --regression"


class Batch(NamedTuple):
    """Rows, and their bytes in the files. y is a vector, or a 0/1 CSR matrix of labels."""

    X: Any
    y: Any
    sample_weight: Any = None
    offset: Any = None
    size: int = 0


class TrainingData(ABC):
    """The training files as one data set, and what the model file remembers of them.

    Attributes
    ----------
    labels : dict
        Each class or label so far, and how a file first spelled it.
    size : int or None
        The sum of the batches' sizes, if that is known.
    features : dict or None
        For an estimator's parameter of that name. A table has it from its first batch on.
    """

    features: dict[Any, Any] | None = None

    def __init__(self, options: Options, names: list[str], sizes: list[int | None]) -> None:
        self.name = ", ".join(names)
        self.size = sum(filter(None, sizes)) if all(sizes) else None
        self.has_classes = not options.regression
        self.multilabel = bool(options.multilabel)
        self.labels: dict[Any, str] = {}
        self.rows = 0

    @abstractmethod
    def batches(self) -> Iterator[Batch]:
        """One pass, in constant memory."""

    @abstractmethod
    def whole(self) -> Batch:
        """All the rows at once."""

    def state(self) -> State:
        """The spelling of each class, in sorted order."""
        return {"labels": [self.labels[label] for label in sorted(self.labels)] or None}

    def require_enough(self) -> None:
        if not self.rows:
            raise ValueError(f"{self.name}: there are no rows to fit")
        if not self.has_classes:
            return
        if len(self.labels) < 2:
            only = "label" if self.multilabel else "class"
            raise ValueError(
                f"{self.name}: there is only one {only}, {''.join(self.labels.values())}"
            )
        if len(self.labels) > max(FEW_CLASSES, self.rows / 2) and not self.multilabel:
            raise self._too_many()

    def require_room(self, y: Any) -> None:
        """Refuse a fit with a number for each row and class, if that is a slip or cannot be."""
        if y.ndim == 1 and y.dtype != object and len(self.labels) > FEW_CLASSES:
            labels, counts = np.unique(y, return_counts=True)
            # Quantities thin out towards their extremes.
            if labels[-1] - labels[0] > 1.5 * len(labels) and np.mean(counts == 1) > 0.05:
                raise self._too_many()
        if ROW_ARRAYS * 8 * self.rows * len(self.labels) > memory_limit():
            raise ValueError(
                f"{self.name}: {self.rows:,} rows x {len(self.labels):,} classes do not fit in "
                f"memory; pass --online, or {QUANTITIES}"
            )

    def _count(self, y: Any, spelling: Callable[[int], str]) -> None:
        """Note a batch's classes. `spelling` gives a row's label, or refuses it as a class."""
        self.rows += y.shape[0]
        if self.multilabel or not self.has_classes:
            return
        if y.dtype == object:
            cells = y.tolist()
            firsts = dict(zip(reversed(cells), range(len(y) - 1, -1, -1), strict=True))
            new = [row for label, row in firsts.items() if label not in self.labels]
        else:
            rows = np.flatnonzero(~np.isin(y, list(self.labels)))
            new = rows[np.unique(y[rows], return_index=True)[1]].tolist()
        for row in sorted(new):
            self.labels[y[row : row + 1].tolist()[0]] = spelling(row)
        # A stream should not go on with prices, but its classes may not have recurred yet.
        if new and (count := len(self.labels)) > 10 * FEW_CLASSES and y.dtype != object:
            spacing = (max(self.labels) - min(self.labels)) / count
            if spacing > FEW_CLASSES and self.rows < 2 * count:
                raise self._too_many()

    def _too_many(self) -> ValueError:
        return ValueError(
            f"{self.name}: {self.rows:,} rows have {len(self.labels):,} different labels, from "
            f"{min(self.labels)!r} to {max(self.labels)!r}, too many to be classes; {QUANTITIES}"
        )

    def note_if_empty(self, name: str, rows: int) -> None:
        if not rows and name != self.name:
            terminal.warn(f"{name} is empty: it has no rows")
