"""A path's models, held in memory that follows their non-zeros."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from fastlr.data.matrix import FloatArray, IntArray, Matrix, outputs_of
from fastlr.model import Model

# Weights, or scores, that are held at a time while many models score the same rows.
BATCH_ENTRIES = 1 << 21


class Packed(NamedTuple):
    """A model's intercepts, and its `values` at these `places` of the flat weights, or at all."""

    places: IntArray | slice
    values: FloatArray
    intercepts: FloatArray

    @classmethod
    def of(cls, model: Model) -> Self:
        flat = model.weights.reshape(-1)
        used = flat != 0.0
        places = np.flatnonzero(used) if 2 * np.count_nonzero(used) < len(flat) else slice(None)
        return cls(places, flat[places], model.offsets)

    def model(self, like: Model) -> Model:
        weights = np.zeros(like.weights.shape)
        weights.reshape(-1)[self.places] = self.values
        return replace(like, weights=weights, offsets=self.intercepts)


@dataclass(frozen=True, eq=False, repr=False)
class Models(Sequence[Model]):
    """A path's models, each made when it is asked for. `penalties` are values of C or alpha."""

    _packed: list[Packed]
    _like: Model
    penalties: FloatArray
    l1_ratios: FloatArray

    def __len__(self) -> int:
        return len(self._packed)

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, slice):
            return Models(
                self._packed[place], self._like, self.penalties[place], self.l1_ratios[place]
            )
        return self._packed[place].model(self._like)

    def __repr__(self) -> str:
        return f"Models(penalties={self.penalties!r})"


def mean_model(models: Sequence[Packed], like: Model) -> Model:
    weights = np.zeros(like.weights.shape)
    for each in models:
        weights.reshape(-1)[each.places] += each.values / len(models)
    return replace(like, weights=weights, offsets=np.mean([it.intercepts for it in models], axis=0))


def each_scores(X: Matrix, models: Sequence[Packed], like: Model) -> Iterator[FloatArray]:
    """Each model's scores as (rows, outputs). Many models share a pass over the columns in use."""
    outputs, flat = outputs_of(like.weights), np.zeros(like.weights.size, dtype=bool)
    for each in models:
        flat[each.places] = True
    flat[0] = True
    used = np.asarray(flat.reshape(-1, outputs).any(axis=1))
    if 2 * np.count_nonzero(used) > len(used):
        used[:] = True
    else:
        X = X.take_columns(np.flatnonzero(used))
    numbers = np.repeat(used, outputs).cumsum() - 1
    step = max(1, BATCH_ENTRIES // (max(X.shape) * outputs))
    for first in range(0, len(models), step):
        batch = models[first : first + step]
        weights = np.zeros((X.shape[1], len(batch), outputs))
        for number, each in enumerate(batch):
            columns, classes = np.divmod(numbers[each.places], outputs)
            weights[columns, number, classes] = each.values
        intercepts = np.concatenate([each.intercepts for each in batch])
        scores = X.times(weights.reshape(len(weights), -1), intercepts)
        yield from np.ascontiguousarray(scores.reshape(-1, len(batch), outputs).swapaxes(0, 1))
