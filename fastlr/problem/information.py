"""The inverse of an objective's Hessian, and the directions in which it has none.

A Gram matrix squares the columns' condition number. So each column that the others nearly explain
is first replaced by what they leave of it, which is computed from the rows. If that is no more
than the data's rounding, the column is dependent.

Parameters have a row for each column of [X 1]. Arrays over the rows of X have those last.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations_with_replacement
from typing import TypeAlias

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from fastlr.data.matrix import FloatArray, IntArray, Matrix

Mask: TypeAlias = NDArray[np.bool_]
# For two outputs, the entry of each row's own matrix.
RowMatrices: TypeAlias = Callable[[int, int], FloatArray]

# A column is replaced when the others leave less than this share of its squares.
WEAK_PIVOT = 1e-5
# Each replacement gains a factor of that, so this many reach rounding.
ROUNDS = 7
# The relative rounding of a column and of its combinations. Less would take it for signal.
COLUMN_NOISE = 1e-13
# Once the columns are conditioned, a pivot under this share of its diagonal is zero.
NULL_PIVOT = 1e-11
# Numbers held at a time by work that has some for each row.
BATCH_ENTRIES = 1 << 21


@dataclass(frozen=True, eq=False)
class Basis:
    """The `kept` columns of [X 1], and then the dense columns `extra` = [X 1] @ `combinations`."""

    X: Matrix
    kept: IntArray
    combinations: FloatArray
    extra: FloatArray

    @property
    def width(self) -> int:
        return len(self.kept) + len(self.extra)

    def lifted(self, coordinates: FloatArray) -> FloatArray:
        """The parameters that have these coordinates."""
        own, extra = np.split(coordinates, [len(self.kept)])
        parameters = np.tensordot(self.combinations, extra, 1)
        parameters[self.kept] += own
        return parameters

    def lowered(self, gradient: FloatArray) -> FloatArray:
        """A gradient in the parameters, as one in the coordinates."""
        return np.concatenate([gradient[self.kept], np.tensordot(self.combinations.T, gradient, 1)])

    def times(self, coordinates: FloatArray) -> FloatArray:
        own, extra = np.split(coordinates, [len(self.kept)])
        parameters = np.zeros((self.X.shape[1] + 1, own.shape[1]))
        parameters[self.kept] = own
        scores = scores_of(self.X, parameters)
        return scores + extra.T @ self.extra if len(extra) else scores

    def transposed_times(self, scales: FloatArray) -> FloatArray:
        return np.concatenate([self._sums(scales), self.extra @ scales.T])

    def _sums(self, scales: FloatArray) -> FloatArray:
        sums = self.X.transposed_times(np.ascontiguousarray(scales.T))
        return np.vstack([sums, scales.sum(axis=1)])[self.kept]

    def gram(self, scales: FloatArray) -> FloatArray:
        if (scales < 0).any():
            negative = self.gram(np.maximum(-scales, 0))
            return self.gram(np.maximum(scales, 0)) - negative if scales.max() > 0 else -negative
        own = self.X.gram(scales)[np.ix_(self.kept, self.kept)]
        if not len(self.extra):
            return own
        cross = self._sums(weighted := self.extra * scales)
        return np.block([[own, cross], [cross.T, weighted @ self.extra.T]])

    def blocks(self, matrices: RowMatrices, outputs: int) -> FloatArray:
        """The sum over the rows x of kron(x x', the row's symmetric matrix)."""
        total = np.empty((self.width, outputs, self.width, outputs))
        for a, b in combinations_with_replacement(range(outputs), 2):
            total[:, a, :, b] = total[:, b, :, a] = self.gram(matrices(a, b))
        return total.reshape(self.width * outputs, self.width * outputs)

    def penalty(self, l2: FloatArray) -> FloatArray:
        """The Hessian of sum(l2 * parameters^2) / 2 in the coordinates."""
        return self.lowered(l2[:, None] * self.lifted(np.eye(self.width)))


@dataclass(frozen=True, eq=False)
class Information:
    """The Hessian H of a loss plus an L2 penalty, in the parameters that are free.

    Attributes
    ----------
    root : ndarray of shape (basis.width, outputs, rank)
        With its first two axes joined, `root @ root.T` is a generalised inverse of H.
    nulls : ndarray of shape (parameters, outputs, any)
        Directions in which H is zero, each as long as it could be before rounding would show in
        the objective. So `undetermined` can set them against `root`.
    """

    basis: Basis
    root: FloatArray
    nulls: FloatArray

    @cached_property
    def lifted_root(self) -> FloatArray:
        return self.basis.lifted(self.root)


def undetermined(root: FloatArray, nulls: FloatArray) -> Mask:
    """Which functions of the parameters H leaves open, given their slopes along both."""
    return np.abs(nulls).max(axis=-1, initial=0.0) > np.linalg.norm(root, axis=-1)


def information(X: Matrix, curvatures: RowMatrices, l2: FloatArray, free: Mask) -> Information:
    """`l2` has an entry for each column of [X 1], and `free` one for each output too."""
    outputs, whole = free.shape[1], free.all(axis=1)
    weights = sum(curvatures(k, k) for k in range(outputs)) / outputs
    basis, hessian, nulls = _conditioned(X, np.asarray(weights), l2, np.flatnonzero(whole))
    if outputs > 1:
        basis = replace(basis, kept=np.append(basis.kept, np.flatnonzero(free.any(1) & ~whole)))
        hessian = basis.blocks(curvatures, outputs) + np.kron(basis.penalty(l2), np.eye(outputs))
    moving = np.vstack([free[basis.kept], np.ones((len(basis.extra), outputs), dtype=bool)])
    moving = np.flatnonzero(moving)
    hessian = hessian[np.ix_(moving, moving)]
    lengths = np.sqrt(hessian.diagonal())
    _, root, rest = _split(hessian, lengths, NULL_PIVOT)
    rest /= np.maximum(np.sqrt(NULL_PIVOT) * lengths @ np.abs(rest), 1e-100)

    def placed(part: FloatArray) -> FloatArray:
        full = np.zeros((basis.width * outputs, part.shape[1]))
        full[moving] = part
        return full.reshape(basis.width, outputs, part.shape[1])

    each = np.kron(nulls, np.eye(outputs)).reshape(len(free), outputs, -1)
    return Information(basis, placed(root), np.dstack([each, basis.lifted(placed(rest))]))


def _conditioned(
    X: Matrix, weights: FloatArray, l2: FloatArray, columns: IntArray
) -> tuple[Basis, FloatArray, FloatArray]:
    """A well-conditioned basis for these columns, its penalised Gram matrix, and their nulls."""
    rows, width = X.shape
    basis = Basis(X, columns, np.empty((width + 1, 0)), np.empty((0, rows)))
    gram = basis.gram(weights) + basis.penalty(l2)
    noise = np.zeros(width + 1)
    noise[columns] = COLUMN_NOISE * np.sqrt(gram.diagonal())
    nulls = [np.empty((width + 1, 0))]
    for _ in range(ROUNDS):
        lengths = np.sqrt(gram.diagonal())
        # The intercept seems longest, and so is the first pivot: the other columns are centred.
        lengths[np.flatnonzero(basis.kept == width)] /= 2
        strong, root, weak = _split(gram, lengths, WEAK_PIVOT)
        if not weak.size:
            break
        own, extra = np.split(np.isin(np.arange(basis.width), strong), [len(basis.kept)])
        combinations, columns_left = [basis.combinations[:, extra]], [basis.extra[extra]]
        empty = lengths @ np.abs(weak) == 0
        nulls.append(1e100 * basis.lifted(weak[:, empty]))
        weak, step = weak[:, ~empty], 1 + BATCH_ENTRIES // rows
        for first in range(0, weak.shape[1], step):
            part = weak[:, first : first + step]
            for refined in (False, True):
                left, lifted = basis.times(part), basis.lifted(part)
                rounding = noise @ np.abs(lifted)
                real = left**2 @ weights + l2 @ lifted**2 > rounding**2
                if refined or not real.any():
                    break
                overlap = basis.transposed_times(weights * left) + basis.lowered(
                    l2[:, None] * lifted
                )
                part = part - root @ (root.T @ overlap)
            nulls.append(lifted[:, ~real] / rounding[~real])
            combinations.append(lifted[:, real])
            columns_left.append(left[real])
        basis = Basis(X, basis.kept[own], np.hstack(combinations), np.vstack(columns_left))
        if len(basis.extra):
            gram = basis.gram(weights) + basis.penalty(l2)
        else:
            gram = gram[np.ix_(np.sort(strong), np.sort(strong))]
    return basis, gram, np.hstack(nulls)


def _split(
    matrix: FloatArray, lengths: FloatArray, smallest: float
) -> tuple[IntArray, FloatArray, FloatArray]:
    """The columns with good pivots, a root of their inverse, and a near null for each other."""
    upper, order = pivoted_cholesky(matrix, lengths, smallest)
    rank, side = upper.shape
    root, rest = np.zeros((side, rank)), np.zeros((side, side - rank))
    if rank:
        root[order[:rank]] = scipy.linalg.lapack.dtrtri(upper[:, :rank])[0]
        rest[order[:rank]] = -scipy.linalg.solve_triangular(upper[:, :rank], upper[:, rank:])
    rest[order[rank:]] = np.eye(side - rank)
    return order[:rank], root, rest


def pivoted_cholesky(
    matrix: FloatArray, lengths: FloatArray, smallest: float
) -> tuple[FloatArray, IntArray]:
    """U and the order in which U'U is the matrix, but for pivots under `smallest` x lengths^2."""
    if not matrix.size:
        return matrix, np.arange(0)
    lengths = np.where(lengths > 0, lengths, 1.0)
    upper, order, rank, _ = scipy.linalg.lapack.dpstrf(
        matrix / lengths / lengths[:, None], smallest
    )
    order = order.astype(np.int64) - 1
    return np.triu(upper[:rank]) * lengths[order], order


def scores_of(X: Matrix, parameters: FloatArray) -> FloatArray:
    """[X 1] @ parameters, with a row for each output."""
    if not parameters.size:
        return np.empty((0, X.shape[0]))
    return np.ascontiguousarray(X.times(np.ascontiguousarray(parameters[:-1]), parameters[-1]).T)


def class_scores(scores: FloatArray) -> FloatArray:
    """A row for each class. One output is the second of two classes, and the first scores 0."""
    return np.vstack([np.zeros_like(scores), scores]) if len(scores) == 1 else scores


def class_curvatures(probabilities: FloatArray, weights: FloatArray) -> RowMatrices:
    """The log loss's second derivatives in the outputs, weights * (diag(p) - p p')."""
    return partial(_class_curvatures, probabilities, weights)


def _class_curvatures(probabilities: FloatArray, weights: FloatArray, a: int, b: int) -> FloatArray:
    own = a + (len(probabilities) == 2)
    # The sum of the others keeps the digits that 1 - p would lose.
    other = np.delete(probabilities, own, 0).sum(0) if a == b else -probabilities[b]
    return weights * probabilities[own] * other
