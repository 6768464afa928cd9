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
    scores_of,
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
        return separation(X, shares, weights, class_scores(outputs), free).columns
    return np.unique(_thresholds(X, (shares > 0) & (weights > 0), free)[0])


def class_shares(targets: Any, classes: int) -> FloatArray:
    """From class numbers, the second class's shares, or a row of shares for each row of X."""
    if targets.ndim == 2 and targets.shape[1] > 1:
        return np.ascontiguousarray(targets.T, dtype=np.float64)
    if classes == 2:
        return np.stack([1.0 - targets.ravel(), targets.ravel()])
    return (np.arange(classes)[:, None] == targets.ravel()).astype(np.float64)


def separation(
    X: Matrix, shares: FloatArray, weights: FloatArray, scores: FloatArray, free: Mask
) -> Separation:
    """Columns that separate alone come first, and then combinations for the rows that are left."""
    member, stored = (shares > 0) & (weights > 0), native(X)
    vanishing = np.zeros_like(member)
    columns, classes, signs, cuts = _thresholds(X, member, free)
    chosen = stored[:, columns] if isinstance(X, DenseMatrix) else stored[:, columns].tocsc()
    for place, (k, sign, cut) in enumerate(zip(classes, signs, cuts, strict=True)):
        values = sign * _dense(chosen[:, [place]]).ravel().astype(np.float64)
        vanishing[k] |= values < cut
        vanishing[np.arange(len(member)) != k] |= values > cut
    vanishing &= weights > 0
    together = _combinations(X, member, weights, scores, free, vanishing)
    return Separation(np.union1d(columns, together), vanishing)


def native(X: Any) -> Any:
    """A Matrix as NumPy's or SciPy's array."""
    return X.array if isinstance(X, DenseMatrix) else X.to_scipy()


def _dense(array: Any) -> Any:
    return array if isinstance(array, np.ndarray) else array.toarray()


def _thresholds(X: Matrix, member: Mask, free: Mask) -> tuple[Any, ...]:
    """Each (column, class, sign, cut) for which sign * column >= cut in just that class's rows."""
    present, stored = np.flatnonzero(member.any(axis=1)), native(X)
    ranges = np.empty((2, len(present), X.shape[1]))
    for place, k in enumerate(present):
        rows = stored[member[k]] if isinstance(X, DenseMatrix) else stored[member[k]].tocsc()
        ranges[:, place] = _dense(rows.min(axis=0)).ravel(), _dense(rows.max(axis=0)).ravel()
    found = [np.empty((4, 0))]
    for sign, (low, high) in ((1, ranges), (-1, -ranges[::-1])):
        for place, k in enumerate(present if len(present) > 1 else []):
            rival = np.delete(high, place, axis=0).max(axis=0)
            cut = (low[place] + rival) / 2 * free[-1]
            varies = (high.max(axis=0) > cut) | (low.min(axis=0) < cut)
            columns = np.flatnonzero(free[:-1] & varies & (rival <= cut) & (cut <= low[place]))
            found.append(np.stack(np.broadcast_arrays(columns, k, sign, cut[columns])))
    table = np.hstack(found)
    return *table[:3].astype(np.int64), table[3]


def _combinations(
    X: Matrix, member: Mask, weights: FloatArray, scores: FloatArray, free: Mask, vanishing: Mask
) -> IntArray:
    """Add to `vanishing` what combinations of columns separate, and return those columns."""
    outputs = 1 if len(member) == 2 else len(member)
    moving = free[:, None] & (np.arange(outputs) >= (outputs > 1))

    def open_directions(gone: Mask) -> FloatArray:
        """The changes that move no class that stays against another; the first class's are 0."""
        even = ~gone / np.maximum((~gone).sum(axis=0), 1)
        found = information(X, class_curvatures(even, 1.0 * (weights > 0)), 0.0 * free, moving)
        return found.nulls * undetermined(found.lifted_root[:, :, None], found.nulls[..., None])

    rivals, probabilities = ~member & ~vanishing & (weights > 0), special.softmax(scores, axis=0)
    # A fit may stop as soon as it has every row right.
    all_right = (member.sum(0) <= 1).all() and (scores < (member * scores).sum(0))[rivals].all()
    candidates = rivals & (all_right | (probabilities < UNLIKELY))
    if not candidates.any():
        return np.arange(0)
    directions, (classes, rows) = open_directions(vanishing | candidates), np.nonzero(candidates)
    if len(rows) * directions.shape[2] ** 2 > MOST_WORK:
        candidates &= all_right | (probabilities < NEGLIGIBLE)
    else:
        margins = _margins(X, directions, rows, member.argmax(axis=0), classes)
        candidates[classes, rows] = _strictly_positive(margins)
    if not candidates.any():
        return np.arange(0)
    before = open_directions(vanishing)[:-1].any(axis=(1, 2))
    vanishing |= candidates
    after = open_directions(vanishing)[:-1].any(axis=(1, 2))
    # A column that depended on others anyway is no cause, unless nothing else is.
    return np.flatnonzero(after & ~before if (after & ~before).any() else after)


def _margins(
    X: Matrix, directions: FloatArray, rows: IntArray, own: IntArray, classes: IntArray
) -> FloatArray:
    """How each direction raises the own class of each of `rows` against that one of `classes`."""
    margins, stored = np.empty((len(rows), directions.shape[2])), abs(native(X)[rows])
    part, places = X.take_rows(rows), np.arange(len(rows))
    for number, direction in enumerate(np.moveaxis(directions, 2, 0)):
        change = class_scores(scores_of(part, direction))
        margin = change[own[rows], places] - change[classes, places]
        sizes = np.abs(direction).max(axis=1)
        margins[:, number] = margin * (
            np.abs(margin) > ROUNDING * (stored @ sizes[:-1] + sizes[-1])
        )
    return margins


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
