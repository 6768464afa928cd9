"""What the rest of the package knows about a loss."""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from fastlr.data.matrix import FloatArray, IntArray
from fastlr.data.shards import Shard, Shards
from fastlr.data.targets import as_reals

NO_LABELS, NO_NUMBERS = np.empty(0, dtype=np.int64), np.empty(0)


class Terms(NamedTuple):
    """Each row's part in the loss at one point. The arrays are (rows, outputs).

    `residuals` are the weighted loss's derivatives in the scores, and `hessians` its second
    derivatives. With coupled outputs `hessians` holds probabilities p, and a row's Hessian is its
    weight times diag(p) - p p'.
    """

    value: float
    scores: FloatArray
    residuals: FloatArray
    hessians: FloatArray


class Response(Protocol):
    """What a fit is asked for, before the targets show which family that is."""

    def prepare(self, shards: Shards) -> tuple["Family", Shards]: ...


class Family(ABC):
    """A convex loss of each row's scores that is never negative.

    Moving a score by d must change the loss's curvature by a factor of at most exp(|d| / radius).
    That holds for the binomial, multinomial and Poisson with a radius of 1, and it is all that the
    certificates ask of a family.
    """

    radius = 1.0
    outputs = 1
    coupled = False
    # A classifier's labels, and how `Model` turns scores into probabilities.
    classes: NDArray[Any] | None = None
    link: str | None = None
    # Whether y was a vector, so that a regression's `coef_` is one too.
    flat = False

    @abstractmethod
    def fill(self, shard: Shard, first: int, last: int, terms: Terms) -> float:
        """Write these rows' residuals and hessians from their scores, and return their loss."""

    @abstractmethod
    def scores_of(self, means: FloatArray) -> FloatArray:
        """The link function: the scores that predict these means, one for each output."""

    def check(self, y: FloatArray) -> None:  # noqa: B027
        """Raise a ValueError for finite targets that the loss does not take."""

    @property
    def quadratic(self) -> bool:
        return self.radius == np.inf

    def prepare(self, shards: Shards) -> tuple["Family", Shards]:
        """The family for these targets, and the rows with y and offsets as (rows, outputs)."""
        family, shape = copy(self), shards.total(_target_shapes)[0]
        family.flat, family.outputs = not shape, shape[0] if shape else 1
        return family, shards.mapped(family.coded)

    def coded(self, shard: Shard) -> Shard:
        y = as_reals(shard.y, "y", shard.shape[0]).reshape(-1, self.outputs)
        self.check(y)
        return replace(shard, y=y, offsets=offset_table(shard.offsets, self.outputs, shared=True))

    def kernel_targets(self, shard: Shard) -> tuple[bool, IntArray, FloatArray]:
        """Whether the targets are numbers and not labels; the labels; and the numbers."""
        return (True, NO_LABELS, shard.y) if shard.y.ndim == 2 else (False, shard.y, NO_NUMBERS)

    def suits(self, shard: Shard) -> bool:
        """Whether the prepared rows still do, now that some have no weight."""
        return True

    def target_sums(self, shard: Shard) -> FloatArray:
        return shard.weights @ shard.y

    def curvatures(self, hessians: FloatArray, weights: FloatArray) -> FloatArray:
        """The diagonal of each row's Hessian."""
        return hessians * (1.0 - hessians) * weights[:, None] if self.coupled else hessians

    def for_output(self) -> Self:
        """The same loss on one of the outputs, which are not coupled."""
        family = copy(self)
        family.outputs = 1
        return family

    def expanded(self, parameters: FloatArray) -> FloatArray:
        """A solver's parameters, as the model holds them."""
        return parameters[:, 0] if self.flat else parameters

    def narrowed(self, parameters: FloatArray) -> FloatArray | None:
        """The reverse, for a warm start. None if the model is for other targets."""
        return parameters if parameters.shape[1] == self.outputs else None


def _target_shapes(shard: Shard) -> list[tuple[int, ...]]:
    shape = np.shape(shard.y)
    if len(shape) > 2 or 0 in shape[1:]:
        raise ValueError(f"y has shape {shape}; give a vector, or a column for each target")
    return [shape[1:]]


def offset_table(offsets: FloatArray | None, outputs: int, shared: bool) -> FloatArray | None:
    """Offsets as (rows, outputs). If `shared`, one number a row may serve all outputs."""
    if offsets is None:
        return None
    table = offsets[:, None] if offsets.ndim == 1 else offsets
    if table.shape[1:] != (outputs,) and not (shared and offsets.ndim == 1):
        raise ValueError(
            f"offset has shape {offsets.shape}, but each row has {outputs} score(s); give an "
            f"array of shape ({len(offsets)}, {outputs})"
        )
    return np.ascontiguousarray(np.broadcast_to(table, (len(table), outputs)))
