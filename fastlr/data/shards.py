"""Where the rows are. Rows in memory are one shard, and a cluster holds many."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastlr.backends import Backend
from fastlr.data.matrix import FloatArray, Matrix
from fastlr.data.targets import as_reals, as_sample_weight

Sum = TypeVar("Sum")


class Shards(Protocol):
    """Rows that are known only through model-sized sums."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def entries(self) -> int: ...

    @property
    def backend(self) -> Backend: ...

    @property
    def local(self) -> "Shard | None":
        """All the rows, if they are in this process."""

    def total(self, method: Callable[..., Sum], *arguments: Any) -> Sum:
        """The sum of `method(shard, *arguments)`. Tuples add up by item, and None absorbs all."""

    def mapped(self, method: Callable[..., "Shard"], *arguments: Any) -> "Shards":
        """What `method` makes of each shard. These rows may be used up by it."""


@dataclass(frozen=True, eq=False)
class Shard:
    """Rows in memory. X is checked, and a family gives `y` and `offsets` their form.

    `cache` holds what can be worked out again. A changed copy starts with none.
    """

    X: Matrix
    y: NDArray[Any]
    weights: FloatArray
    offsets: FloatArray | None = None
    cache: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(
        cls, X: Matrix, y: Any, sample_weight: Any, offset: Any, allow_zero: bool = False
    ) -> Self:
        """From the user's arguments. `allow_zero` is for one part of a larger data set."""
        weights = as_sample_weight(sample_weight, X.shape[0], allow_zero)
        offset = np.full(X.shape[0], offset) if np.isscalar(offset) else offset
        offsets = None if offset is None else as_reals(offset, "offset", X.shape[0])
        return cls(X, y, weights, offsets)

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape

    @property
    def entries(self) -> int:
        return self.X.entries

    @property
    def backend(self) -> Backend:
        return self.X.backend

    @property
    def local(self) -> Self:
        return self

    def total(self, method: Callable[..., Sum], *arguments: Any) -> Sum:
        return method(self, *arguments)

    mapped = total

    def statistics(self) -> tuple[FloatArray, FloatArray]:
        """`Matrix.statistics` with the rows' weights."""
        if "statistics" not in self.cache:
            self.cache["statistics"] = self.X.statistics(self.weights)
        return self.cache["statistics"]

    def counts(self) -> FloatArray:
        """The total weight of the rows that store each column."""
        return self.X.counts(self.weights)

    def weight(self) -> float:
        return float(self.weights.sum())

    def sparse_entries(self) -> int:
        return 0 if self.X.dense else 1 + self.X.entries

    def take_rows(self, rows: NDArray[np.int64]) -> Self:
        offsets = None if self.offsets is None else self.offsets[rows]
        return type(self)(self.X.take_rows(rows), self.y[rows], self.weights[rows], offsets)

    def for_output(self, output: int) -> Self:
        """The same rows with one column of their targets."""
        y, offsets = (
            None if it is None else np.ascontiguousarray(it[:, output : output + 1])
            for it in (self.y, self.offsets)
        )
        shard = replace(self, y=y, offsets=offsets)  # type: ignore[arg-type]
        shard.cache["statistics"] = self.statistics()
        return shard
