"""A classifier's targets, which show its family: labels, shares, or a matrix of many labels."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastlr.data.inputs import is_sparse
from fastlr.data.matrix import FloatArray
from fastlr.data.memory import require_scores_fit
from fastlr.data.shards import Shard, Shards
from fastlr.data.targets import (
    as_labels,
    as_shares,
    class_factors,
    class_totals,
    codes_among,
    encode_labels,
    require_indicators,
)
from fastlr.families.family import Family, offset_table
from fastlr.families.logistic import Binomial, Categorical, MultiLabel, Multinomial


@dataclass(frozen=True)
class Logistic:
    """Log loss on whatever the targets are. `targets` is "labels" or "probabilities"."""

    targets: str = "labels"
    class_weight: Any = None
    # Whether the user has asked for a model for each class, which is only right for two.
    one_vs_rest: bool = False
    # Whether softmax stays softmax when only two classes have weight, as bounds on each class need.
    keeps_softmax: bool = False

    def prepare(self, shards: Shards) -> tuple[Family, Shards]:
        soft, shape = self.targets == "probabilities", shards.total(_shape)[0]
        if shape:
            require_scores_fit(shards.local, shape[0])
        if shape and not soft:
            return self._many_labels(shards)
        tally = shards.total(_tally_shares if soft else _tally_labels)
        if len(tally.classes) < 2:
            raise ValueError(
                "logistic regression needs samples of at least 2 classes, but the data contains "
                f"only one class: {tally.classes.tolist()}"
            )
        if self.one_vs_rest and len(tally.classes) > 2:
            raise ValueError(
                "multi_class='ovr' is not softmax; use OneVsRestClassifier(LogisticRegression()), "
                "or pass y as a 0/1 matrix with a column for each class"
            )
        factors = class_factors(self.class_weight, tally.classes, tally.totals)
        present = tally.totals * factors > 0.0
        if not (count := np.count_nonzero(present)):
            raise ValueError("class_weight is zero for every class that has weight")
        softmax = count > 2 or (self.keeps_softmax and count == 2 < len(present))
        family = (Multinomial if softmax else Binomial)(tally.classes, present)
        require_scores_fit(shards.local, family.outputs)
        weighted = None if self.class_weight is None else factors
        return family, shards.mapped(_coded_shares if soft else _coded_labels, family, weighted)

    def _many_labels(self, shards: Shards) -> tuple[Family, Shards]:
        if self.class_weight is not None:
            raise ValueError(
                "class_weight needs one label for each row, and y has a column a label"
            )
        shards = shards.mapped(_indicators)
        positive, negative = shards.total(_label_weights)
        family = MultiLabel((positive > 0.0) & (negative > 0.0), positive > 0.0)
        return family, shards.mapped(_varying_labels, family.present)


@dataclass(frozen=True, eq=False)
class Tally:
    """Some rows' sorted classes, and the weight of each."""

    classes: NDArray[Any]
    totals: FloatArray

    def __add__(self, other: Self) -> Self:
        classes, codes = encode_labels(np.append(self.classes, other.classes))
        totals = class_totals(codes, np.append(self.totals, other.totals), len(classes))
        return type(self)(classes, totals)


def _shape(shard: Shard) -> list[tuple[int, ...]]:
    return [np.shape(shard.y)[1:]]


def _tally_labels(shard: Shard) -> Tally:
    classes, codes = shard.cache["labels"] = encode_labels(as_labels(shard.y, shard.shape[0]))
    return Tally(classes, class_totals(codes, shard.weights, len(classes)))


def _coded_labels(shard: Shard, family: Categorical, factors: FloatArray | None) -> Shard:
    classes, codes = shard.cache.pop("labels", ((), None))
    if len(classes) != len(family.classes):
        codes = codes_among(np.asarray(shard.y), family.classes)
    weights = shard.weights if factors is None else shard.weights * factors[codes]
    if family.absent:
        codes = np.maximum(np.cumsum(family.present) - 1, 0)[codes]
    y = codes if family.coupled else codes[:, None].astype(np.float64)
    return Shard(shard.X, y, weights, _offsets(shard, family))


def _tally_shares(shard: Shard) -> Tally:
    shares = as_shares(shard.y, shard.shape[0])
    return Tally(np.arange(shares.shape[1]), shard.weights @ shares)


def _coded_shares(shard: Shard, family: Categorical, factors: FloatArray | None) -> Shard:
    shares, weights = as_shares(shard.y, shard.shape[0]), shard.weights
    if factors is not None:
        shares = shares * factors
        sums = shares.sum(axis=1)
        shares, weights = shares / np.where(sums > 0.0, sums, 1.0)[:, None], weights * sums
    kept = np.flatnonzero(family.present)[0 if family.coupled else 1 :]
    return Shard(shard.X, shares.take(kept, axis=1), weights, _offsets(shard, family))


def _offsets(shard: Shard, family: Categorical) -> FloatArray | None:
    count = len(family.classes)
    table = offset_table(shard.offsets, count if count > 2 else 1, shared=False)
    if table is None or count == 2:
        return table
    table = table.compress(family.present, axis=1)
    return table if family.coupled else np.diff(table)


def _indicators(shard: Shard) -> Shard:
    y = shard.y.toarray() if is_sparse(shard.y) else shard.y  # type: ignore[attr-defined]
    return replace(shard, y=require_indicators(y, shard.shape[0]))


def _label_weights(shard: Shard) -> tuple[FloatArray, FloatArray]:
    return shard.weights @ shard.y, shard.weights @ (1.0 - shard.y)


def _varying_labels(shard: Shard, varies: NDArray[np.bool_]) -> Shard:
    y, offsets = shard.y, offset_table(shard.offsets, len(varies), shared=True)
    if not varies.all():
        y = y.compress(varies, axis=1)
        offsets = None if offsets is None else offsets.compress(varies, axis=1)
    return replace(shard, y=y, offsets=offsets)
