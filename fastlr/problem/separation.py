"""Find the columns that separate the classes, so that an unpenalised fit has no finite optimum.

A direction separates when it lowers no row's own class against any other, and raises some
(Albert and Anderson, 1984). Along it, those other classes' probabilities vanish.

Shares, scores and masks have a row for each class and a column for each row of X.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from fastlr.data.dense import DenseMatrix
from fastlr.data.matrix import FloatArray, IntArray, Matrix
from fastlr.problem.information import (
    Mask,
    class_curvatures,
    class_scores,
    information,
    undetermined,
)

# A fit has taken every probability that can vanish below this.
UNLIKELY = 0.1
# A warning looks for combinations of columns among at most this many coefficients.
MOST_COEFFICIENTS = 1500
# Multiply-adds that may go into telling which of the unlikely classes truly vanish. Past that,
# those are taken to vanish whose fitted probability is negligible.
MOST_WORK, NEGLIGIBLE = 3e9, 1e-6
# A change in a margin is rounding under this share of the terms that make it.
ROUNDING = 1e-7
SAMPLED_ROWS = 200


@dataclass(frozen=True, eq=False)
class Separation:
    """The columns of X that separate, and where a class's probability vanishes."""

    columns: IntArray
    vanishing: Mask


def separating_columns(
    X: Matrix, targets: Any, weights: FloatArray, scores: FloatArray, free: Mask
) -> IntArray:
    """The columns of X that separate the classes, or none if they are too many to search.

    `targets` are class numbers or shares, `scores` are the fit's, a row for each row of X, and
    `free` says which columns of [X 1] have no penalty and are not held at a bound.
    """
    outputs = scores.reshape(len(weights), -1).T
    shares = class_shares(targets, max(2, len(outputs)))
    if len(free) * len(outputs) <= MOST_COEFFICIENTS:
        known = alone(X, shares, weights, free)
        return together(X, shares, weights, class_scores(outputs), free, known).columns
    return np.unique(_thresholds(X, (shares > 0) & (weights > 0), free)[0])


def class_shares(targets: Any, classes: int) -> FloatArray:
    """From class numbers, the second class's shares, or a row of shares for each row of X."""
    if targets.ndim == 2 and targets.shape[1] > 1:
        return np.ascontiguousarray(targets.T, dtype=np.float64)
    if classes == 2:
        return np.stack([1.0 - targets.ravel(), targets.ravel()])
    return (np.arange(classes)[:, None] == targets.ravel()).astype(np.float64)


def alone(X: Matrix, shares: FloatArray, weights: FloatArray, free: Mask) -> Separation:
    """The columns that each separate by a threshold."""
    member = (shares > 0) & (weights > 0)
    vanishing = np.zeros_like(member)
    columns, classes, signs, cuts = _thresholds(X, member, free)
    distinct, places = np.unique(columns, return_inverse=True)
    chosen = _by_columns(native(X.take_columns(distinct)))
    for place, k, sign, cut in zip(places, classes, signs, cuts, strict=True):
        values = sign * _dense(chosen[:, [place]]).ravel().astype(np.float64)
        vanishing[k] |= values < cut
        vanishing |= np.outer(np.arange(len(member)) != k, values > cut)
    return Separation(distinct, vanishing & (weights > 0))


def together(
    X: Matrix,
    shares: FloatArray,
    weights: FloatArray,
    scores: FloatArray,
    free: Mask,
    known: Separation,
) -> Separation:
    """What is `known`, and what combinations of columns separate among the other rows."""
    vanishing = known.vanishing.copy()
    columns = _combinations(X, (shares > 0) & (weights > 0), weights, scores, free, vanishing)
    return Separation(np.union1d(known.columns, columns), vanishing)


def native(X: Any) -> Any:
    """A Matrix as NumPy's or SciPy's array."""
    return X.array if isinstance(X, DenseMatrix) else X.to_scipy()


def _dense(array: Any) -> Any:
    return array if isinstance(array, np.ndarray) else array.toarray()


def _by_columns(array: Any) -> Any:
    return array if isinstance(array, np.ndarray) else array.tocsc()


def _thresholds(X: Matrix, member: Mask, free: Mask) -> tuple[Any, ...]:
    """Each (column, class, sign, cut) for which sign * column >= cut in just that class's rows."""
    present, columns = np.flatnonzero(member.any(axis=1)), np.flatnonzero(free[:-1])
    member, found = member[present], np.empty((5, 0))
    if len(present) > 1 and len(columns):
        # Some rows of each class rule most columns out.
        each = map(np.flatnonzero, member)
        rows = np.concatenate([it[:: 1 + len(it) // SAMPLED_ROWS] for it in each])
        sampled = _cuts(native(X.take_rows(rows)), member[:, rows], free[-1])
        columns = np.intersect1d(columns, sampled[0].astype(np.int64))
        found = _cuts(native(X.take_columns(columns)), member, free[-1]) if len(columns) else found
    found = found[:, found[4] > 0]
    places, classes, signs = found[:3].astype(np.int64)
    return columns[places], present[classes], signs, found[3]


def _cuts(stored: Any, member: Mask, intercept: bool) -> FloatArray:
    """The column, class, sign and cut of each threshold, and whether any row is off it."""
    ranges, found = np.empty((2, len(member), stored.shape[1])), []
    for k, own in enumerate(member):
        rows = _by_columns(stored[np.flatnonzero(own)])
        ranges[:, k] = _dense(rows.min(axis=0)).ravel(), _dense(rows.max(axis=0)).ravel()
    for sign, (low, high) in ((1, ranges), (-1, -ranges[::-1])):
        for k in range(len(member) == 2, len(member)):
            rival = np.delete(high, k, axis=0).max(axis=0)
            cut = (low[k] + rival) / 2 * intercept
            varies = (high.max(axis=0) > cut) | (low.min(axis=0) < cut)
            at = np.flatnonzero((rival <= cut) & (cut <= low[k]))
            found.append(np.stack(np.broadcast_arrays(at, k, sign, cut[at], varies[at])))
    return np.hstack(found)


def _combinations(
    X: Matrix, member: Mask, weights: FloatArray, scores: FloatArray, free: Mask, vanishing: Mask
) -> IntArray:
    """Add to `vanishing` what combinations of columns separate, and return those columns."""
    outputs = 1 if len(member) == 2 else len(member)
    moving = free[:, None] & (np.arange(outputs) >= (outputs > 1))

    def open_directions(gone: Mask) -> FloatArray:
        """The changes that move no class that stays against another; the first class's are 0."""
        even = ~gone / np.maximum((~gone).sum(axis=0), 1)
        found = information(
            X, class_curvatures(even, np.sign(weights)), np.zeros(len(free)), moving
        )
        nulls = found.nulls * undetermined(found.lifted_root[:, :, None], found.nulls[..., None])
        return nulls[..., nulls.any(axis=(0, 1))]

    rivals, probabilities = ~member & ~vanishing & (weights > 0), special.softmax(scores, axis=0)
    # A fit may stop as soon as it has every row right.
    all_right = (member.sum(0) <= 1).all() and (scores < (member * scores).sum(0))[rivals].all()
    candidates = rivals & (all_right | (probabilities < UNLIKELY))
    if not candidates.any():
        return np.arange(0)
    own = member[1].astype(np.int64) if outputs == 1 else member.argmax(axis=0)
    directions, (classes, rows) = open_directions(vanishing | candidates), np.nonzero(candidates)
    if not directions.size:
        return np.arange(0)
    if len(rows) * directions.shape[2] ** 2 > MOST_WORK:
        candidates &= all_right | (probabilities < NEGLIGIBLE)
    else:
        # Most rows are touched by no direction, and a random one finds those that are.
        mixture = np.random.default_rng(0).normal(size=directions.shape[2])
        probe = directions @ (mixture / np.abs(directions).max(axis=(0, 1)))
        touched = _margins(X, probe[..., None], rows, own, classes, 1e-6 * ROUNDING)[:, 0] != 0
        classes, rows, candidates = classes[touched], rows[touched], np.zeros_like(candidates)
        if len(rows):
            margins = _margins(X, directions, rows, own, classes, ROUNDING)
            candidates[classes, rows] = _strictly_positive(margins)
    if not candidates.any():
        return np.arange(0)
    before = open_directions(vanishing)[:-1].any(axis=(1, 2))
    vanishing |= candidates
    after = open_directions(vanishing)[:-1].any(axis=(1, 2))
    # A column that depended on others anyway is no cause, unless nothing else is.
    return np.flatnonzero(after & ~before if (after & ~before).any() else after)


def _margins(
    X: Matrix,
    directions: FloatArray,
    rows: IntArray,
    own: IntArray,
    classes: IntArray,
    rounding: float,
) -> FloatArray:
    """How each direction raises the own class of each of `rows` against that one of `classes`."""
    sizes = np.abs(directions).max(axis=1)
    used = np.flatnonzero(sizes[:-1].any(axis=1))
    stored = native(X.take_columns(used).take_rows(rows))
    changes = stored @ directions[used].reshape(len(used), directions[0].size)
    changes = changes.reshape(len(rows), *directions.shape[1:]) + directions[-1]
    if directions.shape[1] == 1:
        margins = changes[:, 0] * (own[rows] - classes)[:, None]
    else:
        margins = changes[np.arange(len(rows)), own[rows]] - changes[np.arange(len(rows)), classes]
    return margins * (np.abs(margins) > rounding * (abs(stored) @ sizes[used] + sizes[-1]))


def _strictly_positive(margins: FloatArray) -> Mask:
    """The rows of M that some u with M u >= 0 makes positive.

    The shortest u = M'(1 + v) over v >= 0 has M u >= 0, and is 0 only if there is no such row.
    """
    from scipy.optimize import nnls

    margins = margins[:, margins.any(axis=0)]
    strict, left = np.zeros(len(margins), dtype=bool), np.flatnonzero(margins.any(axis=1))
    while len(left):
        left_vectors, sizes, _ = np.linalg.svd(
            margins[left] / np.abs(margins).max(axis=0), full_matrices=False
        )
        M = left_vectors[:, sizes > ROUNDING * sizes[0]]
        M /= np.linalg.norm(M, axis=1, keepdims=True)
        multipliers = 1 + nnls(M.T, -M.sum(axis=0), maxiter=10 * len(M) + 100)[0]
        positive = M @ (multipliers @ M) > 1e-12 * multipliers.sum()
        if not positive.any():
            break
        strict[left[positive]], left = True, left[~positive]
    return strict
