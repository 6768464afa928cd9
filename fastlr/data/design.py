"""The columns that the solvers see: X after exact changes of variables.

Unused columns are dropped. Columns far from zero are shifted, which the intercept absorbs. Large
columns that nearly depend on each other, as start and end times do, are rotated apart, to which an
L2 penalty is blind. Scores and penalties are the same on both sides, so the minimum and the gap
carry over. Parameters are (features + 1, outputs), with the intercepts last.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from fastlr.data.layouts import row_major
from fastlr.data.matrix import FloatArray, IntArray
from fastlr.data.shards import Shard, Shards
from fastlr.data.sparse import distinct
from fastlr.data.sums import triangle

EPSILON = float(np.finfo(np.float64).eps)
NO_COLUMNS = np.empty(0, dtype=np.int64)
# The relative rounding of a column as it is given.
STORED_NOISE = 4 * EPSILON
SMALLEST_SQUARES, LARGEST_SQUARES = 1e-290, 1e280
# Unused columns are dropped, at the cost of copying the indices, when they are more than this share
# of the columns, and their weights are not few beside the entries.
UNUSED = 0.4
# A column is shifted if its mean is this many times its spread. Hessians lose the square of the
# ratio in precision, and moving a column costs a copy of the matrix.
OFFSET_RATIO = 10.0
# A column is large when its squares are this many times its L2 penalty. Among smaller ones the
# penalty itself keeps the Hessian's condition number down.
LARGE = 1e7
# The most columns that are rotated, and the rows on which they are first tried.
MOST_ROTATED, SAMPLED_ROWS = 64, 256
# Columns of unit length nearly depend on each other if a combination of them is this short.
NEARLY_NULL = 1e-2
# A rotated column that cancels more than this is summed in extended precision.
CANCELLATION = 1e6


@dataclass(frozen=True, eq=False)
class Change:
    """Some columns' cells become (cells - origin) @ basis. The basis is orthogonal, or None."""

    columns: IntArray
    origin: FloatArray
    basis: FloatArray | None
    # Each new column's length before cancellation, and after. One that is only rounding has 0.
    bulk: FloatArray
    lengths: FloatArray

    def __call__(self, cells: FloatArray) -> FloatArray:
        if self.basis is None:
            return cells - self.origin
        result = (cells - self.origin) @ self.basis
        if len(close := np.flatnonzero(self.bulk > CANCELLATION * self.lengths)):
            wide = cells.astype(np.longdouble) - self.origin
            result[:, close] = wide @ self.basis[:, close] * (self.lengths[close] > 0.0)
        return result

    def applied(self, shard: Shard) -> Shard:
        return replace(shard, X=shard.X.with_columns(self.columns, self))


@dataclass(frozen=True, eq=False)
class Design:
    """`shards` hold the changed columns. `kept` numbers them among the user's `width`."""

    shards: Shards
    intercept: bool
    width: int
    kept: IntArray | None = None
    change: Change | None = None

    @classmethod
    def of(cls, shards: Shards, intercept: bool, outputs: int = 1) -> Self:
        """Without unused columns, so that the workspace follows those that occur."""
        width = shards.shape[1]
        design = cls(shards, intercept, width)
        tolerated = max(UNUSED * width, shards.entries / (4 * max(outputs, 1)))
        if width > shards.entries or width - np.count_nonzero(design.squares) > tolerated:
            kept, *others = shards.total(_used_columns)
            kept = distinct(np.concatenate([kept, *others])) if others else kept
            if 0 < len(kept) < width:
                design = cls(shards.mapped(_narrowed, kept), intercept, width, kept)
        if not design.largest_squares < LARGEST_SQUARES:
            column = design.numbers[np.argmax(np.nan_to_num(design.squares, nan=np.inf))]
            raise ValueError(
                f"column {column} of X is too large: its weighted sum of squares overflows; "
                "rescale it"
            )
        return design

    def require_squares(self) -> None:
        """Refuse a column whose squares underflow. With no penalty, it would pass for zero."""
        faint = self.squares < SMALLEST_SQUARES
        if faint.any() and (sums := self.shards.total(_faint_products, faint) * faint).any():
            raise ValueError(
                f"column {self.numbers[np.argmax(sums != 0.0)]} of X is too small: its weighted "
                "sum of squares underflows; rescale it"
            )

    @property
    def numbers(self) -> IntArray:
        return np.arange(self.width) if self.kept is None else self.kept

    @cached_property
    def _statistics(self) -> tuple[FloatArray, FloatArray]:
        return self.shards.total(Shard.statistics)

    @property
    def squares(self) -> FloatArray:
        """Each column's weighted sum of squares."""
        return self._statistics[1]

    @cached_property
    def largest_squares(self) -> float:
        return float(self.squares.max())

    @cached_property
    def total_squares(self) -> float:
        return float(self.squares.sum())

    def beyond(self, ratio: float, l2: FloatArray | float) -> IntArray:
        """The columns whose squares are more than `ratio` times their L2 penalty."""
        if not isinstance(l2, np.ndarray) and self.largest_squares <= ratio * l2:
            return NO_COLUMNS
        return (self.squares > ratio * l2).nonzero()[0]

    @cached_property
    def weight(self) -> float:
        return self.shards.total(Shard.weight)

    @cached_property
    def dense(self) -> bool:
        return not self.shards.total(Shard.sparse_entries)

    @cached_property
    def noise(self) -> FloatArray:
        """The length of the rounding error in each column, as the user stored it."""
        lengths = np.sqrt(self.squares)
        if self.change is not None:
            lengths[self.change.columns] = self.change.bulk
        return STORED_NOISE * lengths

    def variances(self) -> FloatArray:
        """Each column's variance, which is 0 for one that is constant but for rounding."""
        sums, squares = self.shards.total(_moments)
        means = sums / self.weight
        spreads = squares - sums * means
        if len(far := np.flatnonzero(spreads * OFFSET_RATIO**2 < squares)):
            sums, spreads[far] = self.shards.total(_moments_about, far, means[far])
            spreads[far] -= sums * sums / self.weight
        return np.where(spreads > self.noise**2, spreads / self.weight, 0.0)

    def conditioned(self, l2: FloatArray | float, rotatable: NDArray[np.bool_] | bool) -> Self:
        """Shifted, rotated and laid out for many passes, given each column's L2 penalty."""
        sums, squares = self._statistics
        share = self.intercept * (1.0 + OFFSET_RATIO**-2) / self.weight
        shifted = (sums * sums * share > squares).nonzero()[0] if sums.any() else NO_COLUMNS
        if len(large := self.beyond(LARGE, l2)):
            large = large[np.broadcast_to(rotatable, len(squares))[large]]
        if len(shifted) or len(large) > 1:
            large = large[np.argsort(-squares[large], kind="stable")[:MOST_ROTATED]]
            change = self._change(shifted, large, np.broadcast_to(l2, len(squares)))
            if len(change.columns):
                shards = self.shards.mapped(change.applied)
                return replace(self, shards=shards, change=change)
        shards = self.shards.mapped(_row_major)
        return self if shards is self.shards else replace(self, shards=shards)

    def _change(self, shifted: IntArray, large: IntArray, l2: FloatArray) -> Change:
        seen = np.union1d(shifted, large)
        sample = np.concatenate(self.shards.total(_sample, seen))
        # One row's own values keep exact dependences exact, and a constant column at zero.
        origin = _typical_row(sample) * self.intercept
        places = np.searchsorted(seen, large)
        places = places[2 * (sample[:, places] != 0.0).sum(axis=0) > len(sample)]
        places = places[: max(2, len(sample) // 2)]
        groups = [np.sort(places[l2[seen[places]] == it]) for it in set(l2[seen[places]])]
        groups = [it for it in groups if _nearly_null(sample[:, it] - origin[it], l2[seen[it[0]]])]
        moved = np.union1d(np.searchsorted(seen, shifted), np.concatenate([*groups, places[:0]]))
        bulk = np.sqrt(self.squares[seen[moved]])
        if not groups:
            return Change(seen[moved], origin[moved], None, bulk, bulk)
        basis, lengths = np.eye(len(moved)), bulk.copy()
        for group in groups:
            own = np.searchsorted(moved, group)
            rotation, lengths[own] = self._rotation(seen[group], origin[group])
            basis[np.ix_(own, own)], bulk[own] = rotation, bulk[own] @ np.abs(rotation)
            # One huge row makes a column's length no measure of the other rows' rounding.
            typical = np.median(np.abs((sample[:, group] - origin[group]) @ rotation), axis=0)
            rounding = np.median(np.abs(sample[:, group]) @ np.abs(rotation), axis=0)
            null = (lengths[own] < STORED_NOISE * bulk[own]) & (typical <= 1e-12 * rounding)
            lengths[own[null]] = 0.0
        return Change(seen[moved], origin[moved], basis, bulk, lengths)

    def _rotation(self, columns: IntArray, origin: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The right singular vectors and values, by Jacobi's method, which is blind to units."""
        upper = self.shards.total(triangle, origin if self.intercept else None, columns).upper
        square = np.zeros((len(columns), len(columns)))
        upper = upper[1:, 1:] if self.intercept else upper
        square[: len(upper)] = upper
        _, _, rotation, *_ = lapack.dgejsv(square, joba=2, jobu=3, jobv=0, jobr=0, jobp=0)
        return rotation, np.linalg.norm(square @ rotation, axis=0)

    def to_user(self, parameters: FloatArray) -> tuple[FloatArray, FloatArray | None]:
        """The user's parameters; and how far rounding them moved the solvers' own, if at all."""
        result, errors = parameters, None
        if (change := self.change) is not None:
            result, errors = parameters.copy(), np.zeros(parameters.shape)
            exact = parameters[change.columns].astype(np.longdouble)
            if change.basis is not None:
                exact = change.basis @ exact
                result[change.columns] = exact
                errors[change.columns] = change.basis.T @ (result[change.columns] - exact)
            intercepts = (
                parameters[-1] - change.origin.astype(np.longdouble) @ result[change.columns]
            )
            result[-1] = intercepts
            errors[-1] = result[-1] - intercepts
        if self.kept is None:
            return result, errors
        whole = np.zeros((self.width + 1, parameters.shape[1]))
        whole[self.kept], whole[-1] = result[:-1], result[-1]
        return whole, errors

    def from_user(self, parameters: FloatArray) -> FloatArray:
        result = parameters.copy() if self.kept is None else parameters[np.append(self.kept, -1)]
        if (change := self.change) is not None:
            result[-1] += change.origin @ result[change.columns]
            if change.basis is not None:
                result[change.columns] = change.basis.T @ result[change.columns]
        return result


def _typical_row(sample: FloatArray) -> FloatArray:
    """The row whose cells are nearest their columns' medians."""
    distances = np.abs(sample - np.partition(sample, len(sample) // 2, axis=0)[len(sample) // 2])
    return sample[np.argmin((distances / (distances.mean(axis=0) + 1e-300)).max(axis=1))]


def _nearly_null(block: FloatArray, l2: float) -> bool:
    """With no penalty an exact dependence does no harm, and is common among indicators."""
    lengths = np.linalg.norm(block, axis=0)
    if np.count_nonzero(lengths) < 2:
        return False
    sizes = np.linalg.svd(block[:, lengths > 0.0] / lengths[lengths > 0.0], compute_uv=False)
    return bool(((sizes < NEARLY_NULL) & (sizes >= (0.0 if l2 else 16 * EPSILON))).any())


def _used_columns(shard: Shard) -> list[IntArray]:
    return [shard.X.used_columns()]


def _narrowed(shard: Shard, columns: IntArray) -> Shard:
    narrow = replace(shard, X=shard.X.narrowed(columns))
    if "statistics" in shard.cache:
        narrow.cache["statistics"] = tuple(
            each[columns] if len(each) > 1 else each for each in shard.statistics()
        )
    return narrow


def _row_major(shard: Shard) -> Shard:
    if (X := row_major(shard.X)) is shard.X:
        return shard
    ordered = replace(shard, X=X)
    ordered.cache["statistics"] = shard.statistics()
    return ordered


def _sample(shard: Shard, columns: IntArray) -> list[FloatArray]:
    rows = np.flatnonzero(shard.weights)
    return [shard.X.cells(rows[:: 1 + len(rows) // SAMPLED_ROWS], columns)]


def _faint_products(shard: Shard, faint: NDArray[np.bool_]) -> FloatArray:
    signs = np.sign(shard.X.times(faint * (2.0 + np.cos(np.arange(len(faint))))))
    if not signs.any():
        return np.zeros(len(faint))
    return np.abs(shard.X.transposed_times(signs * (shard.weights > 0.0)))


def _moments(shard: Shard) -> tuple[FloatArray, FloatArray]:
    return shard.X.moments(shard.weights)


def _moments_about(
    shard: Shard, columns: IntArray, origin: FloatArray
) -> tuple[FloatArray, FloatArray]:
    sums, step = np.zeros((2, len(columns))), max(1, 2**20 // shard.shape[1]) + SAMPLED_ROWS
    for first in range(0, shard.shape[0], step):
        block = shard.X.cells(rows := slice(first, first + step), columns) - origin
        sums += shard.weights[rows] @ np.stack([block, block * block])
    return sums[0], sums[1]
