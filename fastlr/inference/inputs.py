"""What `summary` is given, checked and cut into targets that are independent of each other."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fastlr.data.design import Design
from fastlr.data.inputs import require_data
from fastlr.data.matrix import FloatArray, Matrix, outputs_of
from fastlr.data.shards import Shard
from fastlr.data.targets import class_factors
from fastlr.families.family import Response, offset_table
from fastlr.fit import Data
from fastlr.inference.likelihoods import Categorical, Gaussian, Likelihood
from fastlr.inference.optimum import Constraints
from fastlr.model import Model
from fastlr.path.metrics import Truth
from fastlr.problem.regularisation import Regularisation
from fastlr.problem.separation import class_shares

# The covariance of this many coefficients takes 130 MB and a few seconds.
MOST_COEFFICIENTS = 4000


@dataclass(frozen=True, eq=False)
class Rows:
    """`likelihoods` and `limits` have an entry for each target or label; softmax has one."""

    X: Matrix
    weights: FloatArray
    likelihoods: list[Likelihood]
    limits: list[Constraints]
    # The names of y's columns, if it had any.
    names: list[str]

    @classmethod
    def of(
        cls,
        model: Model,
        data: Data,
        family: Response,
        penalty: Regularisation,
        intercept: bool,
        names: list[str],
    ) -> Self:
        _require_summary(model, penalty)
        X = model._matrix(data.X)
        require_data(X)
        given = Shard.of(X.checked(), *data[1:4])
        likelihoods = _likelihoods(model, given, family)
        shard = Shard(given.X, given.y, weights := likelihoods[0].weights)
        unit = penalty.unit_penalty(Design(shard, intercept, X.shape[1]), model.encoding)
        each = penalty.penalty(unit, weights.sum())
        table = np.zeros((3, X.shape[1] + 1, len(likelihoods)))
        table[0, :-1], table[1, :-1], table[2, :-1] = each.l2, each.lower, each.upper
        table[1:, -1] = [[-np.inf], [np.inf]] if intercept else 0.0
        if model.encoding is not None:
            table[1:, np.flatnonzero(model.encoding.is_reference)] = 0.0
        limits = [Constraints(*target) for target in np.moveaxis(table, 2, 0)]
        return cls(given.X, weights, likelihoods, limits, names)


def _require_summary(model: Model, penalty: Regularisation) -> None:
    if penalty.l1:
        raise ValueError(
            "summary is not available with an L1 penalty: it holds coefficients at exactly 0, so "
            "they have no Gaussian distribution. Use an L2 penalty, or none."
        )
    model.check(finite=True)
    width, coupled = len(model.weights), outputs_of(model.weights) if model.link == "logit" else 1
    if width * coupled > MOST_COEFFICIENTS:
        raise ValueError(
            f"summary has a limit of {MOST_COEFFICIENTS:,} coefficients, because their covariance "
            f"is a dense matrix; this model has {width:,} columns x {coupled} output(s)"
        )


def _likelihoods(model: Model, given: Shard, family: Response) -> list[Likelihood]:
    outputs, weights = outputs_of(model.weights), given.weights
    y = Truth.of(given.y, weights, model, getattr(family, "targets", "") == "probabilities").y
    offsets = offset_table(given.offsets, outputs, shared=model.link != "logit")
    columns = max(outputs, 2) if model.link == "logit" else outputs
    if y.shape[1:] not in ((), (columns,)):
        raise ValueError(f"y has {y.shape[1]} column(s), and the model has {columns}")
    if model.classes_ is None:
        return [Gaussian(each, weights) for each in (y if offsets is None else y - offsets).T]
    shifts = None if offsets is None else offsets.T
    if model.link != "logit":
        return [
            _categorical(class_shares(each, 2), weights, None if shifts is None else shifts[[k]])
            for k, each in enumerate(y.T)
        ]
    shares = class_shares(y, columns)
    if (class_weight := getattr(family, "class_weight", None)) is not None:
        shares = shares * class_factors(class_weight, model.classes_, shares @ weights)[:, None]
        sums = shares.sum(axis=0)
        shares, weights = shares / np.where(sums > 0, sums, 1.0), weights * sums
    return [_categorical(shares, weights, shifts)]


def _categorical(shares: FloatArray, weights: FloatArray, shifts: FloatArray | None) -> Categorical:
    """A class that has no weight has a probability of 0."""
    absent = (shares @ weights == 0)[:, None] & (shares == 0)
    return Categorical(shares, weights, shifts, absent if absent.any() else None)
