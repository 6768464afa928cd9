"""Robust and clustered covariances, H^-1 (sum of s s') H^-1, with statsmodels' corrections.

s is the gradient of one row, or of one cluster, with its weights in it. So each row or cluster is
one independent draw, whatever its weight, as in statsmodels' WLS and in survey software.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from fastlr.data.inputs import as_matrix, require_unmasked
from fastlr.data.matrix import FloatArray, IntArray
from fastlr.inference.optimum import Optimum
from fastlr.problem.information import BATCH_ENTRIES, Basis, pivoted_cholesky
from fastlr.problem.separation import native

KINDS = ("model", "HC0", "HC1", "HC3")
# A row with a leverage this near 1 is fitted exactly, whatever its target.
WHOLE_LEVERAGE = 1e-9
# With fewer clusters, the normal intervals are known to be too short.
FEW_CLUSTERS = 30


@dataclass(frozen=True, eq=False)
class Errors:
    """Which errors to give. `groups` numbers each row's cluster; `rows` have weight."""

    kind: str
    rows: int
    groups: IntArray | None = None
    clusters: int = 0

    @classmethod
    def of(cls, kind: Any, cluster: Any, weights: FloatArray, regression: bool) -> "Errors":
        if not (isinstance(kind, str) and kind in KINDS):
            raise ValueError(f"errors is {kind!r}; give one of {', '.join(map(repr, KINDS))}")
        rows = int(np.count_nonzero(weights))
        if cluster is None:
            # statsmodels corrects these for least squares alone.
            return cls(kind if regression or kind == "model" else "HC0", rows)
        if kind not in ("model", "HC1"):
            raise ValueError(
                f"errors={kind!r} cannot go with cluster, whose errors have their own correction; "
                "leave errors out"
            )
        groups = _groups(cluster, len(weights))
        if (clusters := np.count_nonzero(np.bincount(groups, weights))) < 2:
            raise ValueError(
                "cluster has only one group among the rows that have weight; clustered errors "
                "need at least two, and dozens to be reliable"
            )
        return cls("cluster", rows, groups, int(clusters))

    @property
    def note(self) -> str:
        if self.groups is None:
            return f"Errors are robust to a wrong variance ({self.kind}); rows are independent."
        few = " With so few, the intervals may be too short." * (self.clusters < FEW_CLUSTERS)
        return (
            f"Errors are robust to any dependence within each of {self.clusters:,} clusters.{few}"
        )

    def root(self, optimum: Optimum, used: float) -> tuple[FloatArray, FloatArray]:
        """A root of the covariance of `used` parameters, and directions that it cannot judge."""
        found, residuals = optimum.information, optimum.terms.residuals
        blind = np.empty((*optimum.parameters.shape, 0))
        if self.kind == "HC3":
            residuals, blind = _left_out(optimum)
        if self.groups is None:
            meat = found.basis.blocks(lambda a, b: residuals[a] * residuals[b], len(residuals))
        else:
            meat = _cluster_products(found.basis, residuals, self.groups)
        spare = self.rows - used if self.rows > used else np.nan
        correction = self.rows / spare if self.kind == "HC1" else 1.0
        if self.groups is not None:
            correction = self.clusters / (self.clusters - 1) * (self.rows - 1) / spare
        flat = found.root.reshape(len(meat), found.root.shape[2])
        middle = flat.T @ meat @ flat
        upper, order = pivoted_cholesky(middle, np.sqrt(np.abs(middle.diagonal())), 1e-14)
        root = np.tensordot(found.lifted_root[..., order], upper.T, 1)
        return np.sqrt(correction) * root, blind


def _left_out(optimum: Optimum) -> tuple[FloatArray, FloatArray]:
    """Residuals over 1 - leverage; and, as nulls, what rests on rows of leverage 1."""
    basis, root = optimum.information.basis, optimum.information.root[:, 0]
    weights, spare = optimum.terms.curvatures(0, 0), np.ones(basis.X.shape[0])
    step = max(16, BATCH_ENTRIES // len(weights))
    for first in range(0, root.shape[1], step):
        spare -= weights * np.square(basis.times(root[:, first : first + step])).sum(axis=0)
    exact = np.flatnonzero(spare < WHOLE_LEVERAGE)
    rows = basis.X.take_rows(exact).transposed_times(np.diag(np.sqrt(weights[exact])))
    lifted = optimum.information.lifted_root
    blind = lifted @ (lifted[:, 0].T @ np.vstack([rows, np.sqrt(weights[exact])]))
    spare[exact] = np.inf
    return optimum.terms.residuals / spare, blind / np.sqrt(WHOLE_LEVERAGE)


def _cluster_products(basis: Basis, residuals: FloatArray, groups: IntArray) -> FloatArray:
    """S'S, where S has each cluster's gradient as a row. It is as sparse as the clusters are."""
    X, outputs = native(basis.X), len(residuals)
    members = np.argsort(groups, kind="stable")
    starts = np.append(0, np.bincount(groups).cumsum())
    dense, parts = np.vstack([np.ones(len(groups)), basis.extra]).T, []
    for scales in residuals:
        total = scipy.sparse.csr_array((scales[members], members, starts))
        parts += [total @ X, total @ dense]
    if isinstance(X, np.ndarray):
        sums: Any = np.hstack(parts)
    else:
        sums = scipy.sparse.hstack([scipy.sparse.csr_array(part) for part in parts], format="csr")
    gram = as_matrix(sums, basis.X.backend.name, basis.X.threads).gram(np.ones(len(starts) - 1))
    own = np.append(basis.kept, X.shape[1] + 1 + np.arange(len(basis.extra)))
    order = np.add.outer(own, np.arange(outputs) * (sums.shape[1] // outputs)).ravel()
    return gram[np.ix_(order, order)]


def _groups(cluster: Any, rows: int) -> IntArray:
    require_unmasked(cluster, "cluster")
    if isinstance(cluster, list | tuple):
        cluster = np.fromiter(cluster, object, len(cluster))
    labels = np.asarray(cluster)
    if labels.shape not in ((rows,), (rows, 1)):
        raise ValueError(
            f"cluster has shape {labels.shape}, but X has {rows} rows; give one group for each row"
        )
    labels = labels.ravel()
    if labels.dtype == object:
        items = labels.tolist()
        places = {label: place for place, label in enumerate(dict.fromkeys(items))}
        groups = np.fromiter(map(places.__getitem__, items), np.int64, rows)
        # pandas' NA is neither equal nor unequal to itself.
        missing = np.array([it is None or str(it == it) != "True" for it in places])[groups]
    else:
        groups, missing = np.unique(labels, return_inverse=True)[1], labels != labels
    if missing.any():
        raise ValueError(
            f"cluster has a missing group in row {np.argmax(missing)}; give that row a group, or "
            "leave it out of the fit"
        )
    return groups
