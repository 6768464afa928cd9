"""Factorisations of the centred columns that reveal which of them depend on the others.

Cholesky's factorisation of the scatter matrix is tried first. It squares the condition number,
so a QR factorisation of the rows takes over where too few digits would be left. Both pivot.

A column is dependent when what the others leave of it is no more than rounding, which is judged
against the column's own size. So the rank is the same in any units.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from fastlr.data.design import EPSILON, Design
from fastlr.data.matrix import FloatArray, IntArray
from fastlr.data.sums import Scatter, Triangle, normal_times, scatter, triangle

# The relative rounding of a factorisation of a centred column. Less would take rounding for signal;
# more would drop columns that are merely alike.
COMPUTED_NOISE = 256 * EPSILON
# A Cholesky pivot under this share of its column's squares is too near rounding to be used.
SMALLEST_PIVOT, CLEAR_PIVOT = 1e-11, 1e-2
# The error above which Cholesky's factor would make refinement slower than QR.
LARGEST_ERROR = 1e-3
# The same for a factor in single precision, against one in double. Real errors are far smaller.
ROUGH_ERROR, SINGLE_EPSILON = 0.03, float(np.finfo(np.float32).eps)
# Null vectors checked in one pass; each takes a number a row.
CHECKED_VECTORS = 32
# Products spent on showing full rank without a second factorisation, and the squared length that
# shows it. A null vector is missed with a chance of about the root of that.
PROBES, VANISHED = 12, 1e-20


@dataclass(frozen=True, eq=False)
class Factor:
    """An inverse of H, the scatter matrix plus any penalty. Constant columns take no part.

    Attributes
    ----------
    basic, dependent : ndarray of int
        Columns that are independent, and those that are combinations of them.
    root : ndarray
        `root @ root.T` is the inverse of the basic columns' part of H.
    combinations : ndarray
        Once centred, `X[:, dependent]` is `X[:, basic] @ combinations`.
    method : str
        "cholesky" or "qr".
    error : float
        An estimate of the relative error of `solve`.
    """

    basic: IntArray
    dependent: IntArray
    root: FloatArray
    combinations: FloatArray
    method: str
    error: float

    def solve(self, right: FloatArray) -> FloatArray:
        """The shortest w with H w = right, for each column of `right`."""
        weights = np.zeros_like(right)
        weights[self.basic] = self.root @ (self.root.T @ right[self.basic])
        if self.combinations.size:
            # Moving v onto the dependent columns keeps the fit. The best v is a ridge solution.
            left, sizes, rights = self._singular
            moved = (rights.T * (sizes / (1 + sizes**2))) @ (left.T @ weights[self.basic])
            weights[self.dependent] = moved
            weights[self.basic] -= self.combinations @ moved
        return weights

    @cached_property
    def _singular(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        return np.linalg.svd(self.combinations, full_matrices=False)


@dataclass(frozen=True, eq=False)
class Columns:
    """A design's columns, centred if it has an intercept. A penalty `l2` has one for each."""

    design: Design
    scatter: Scatter
    exact: bool = True

    @classmethod
    def of(cls, design: Design, products: bool = True) -> Self:
        """The design's y must be (rows, targets). With no `products`, only QR can factor it."""
        sums = design.shards.total(scatter, products)
        return cls(design, sums if design.intercept else sums.about_zero())

    @classmethod
    def rough(cls, design: Design, l2: FloatArray) -> tuple[Self, Factor] | None:
        """From products in single precision, if the columns are well enough apart for that."""
        sums = design.shards.total(scatter, True, True)
        sums = replace(sums, bulk=sums.bulk * (SINGLE_EPSILON / EPSILON))
        columns = cls(design, sums if design.intercept else sums.about_zero(), exact=False)
        upper, order = columns._scaled_cholesky(l2)
        if len(upper) < len(order):
            return None
        root, nothing = _inverted(upper)
        error = inverse_error(root, columns.scatter.bulk[order] + l2[order])
        factor = Factor(order, order[:0], root, nothing, "cholesky", error)
        return (columns, factor) if error < ROUGH_ERROR else None

    @property
    def width(self) -> int:
        return self.design.shards.shape[1]

    @property
    def mean(self) -> FloatArray:
        return self.scatter.mean[: self.width]

    @cached_property
    def lengths(self) -> FloatArray:
        return np.sqrt(self.scatter.squares[: self.width])

    @cached_property
    def noise(self) -> FloatArray:
        """The length of the rounding error in each column."""
        return self.design.noise + COMPUTED_NOISE * self.lengths

    @cached_property
    def varying(self) -> IntArray:
        return np.flatnonzero(self.lengths > self.noise)

    def centred(self, sums: FloatArray) -> FloatArray:
        """From products with [X 1] to products with the centred columns."""
        return sums[: self.width] - np.multiply.outer(self.mean, sums[self.width])

    def times(self, directions: FloatArray) -> FloatArray:
        """The scatter matrix times `directions`, found from the rows."""
        whole = np.concatenate([directions, [-self.mean @ directions]])
        return self.centred(self.design.shards.total(normal_times, whole))

    def factor(self, l2: FloatArray, largest_error: float = LARGEST_ERROR) -> Factor:
        factor = self._cholesky(l2, largest_error) if len(self.scatter.products) else None
        return factor or self._qr(l2)

    def rank(self, factor: Factor, l2: FloatArray) -> int | None:
        """Under a penalty, this is the rank that the scatter matrix shows, to half the digits."""
        if not l2.any():
            return len(factor.basic)
        # H^-1 l2 leaves a null vector as it is. If it shrinks a random one away, there is none.
        probe, roots = np.cos(np.arange(1, len(factor.basic) + 1) ** 2), np.sqrt(l2[factor.basic])
        # Or the trace of H^-1 l2 is under 1, which a null vector would give by itself.
        if np.square(roots[:, None] * factor.root).sum() < 0.5:
            return len(factor.basic)
        for _ in range(PROBES):
            if probe @ probe < VANISHED:
                return len(factor.basic)
            probe = roots * (factor.root @ ((roots * probe) @ factor.root))
        return len(self._scaled_cholesky(0.0 * l2)[0]) if self.exact else None

    def _scaled_cholesky(self, l2: FloatArray) -> tuple[FloatArray, IntArray]:
        columns = self.varying
        matrix = self.scatter.products.take(columns, 0).take(columns, 1)
        matrix.reshape(-1)[:: len(columns) + 1] += l2[columns]
        upper, order = pivoted_cholesky(matrix, np.sqrt(self.scatter.bulk[columns] + l2[columns]))
        return upper, columns[order]

    def _cholesky(self, l2: FloatArray, largest_error: float) -> Factor | None:
        upper, order = self._scaled_cholesky(l2)
        basic, dependent = order[: len(upper)], order[len(upper) :]
        root, combinations = _inverted(upper)
        error = inverse_error(root, self.scatter.bulk[basic] + l2[basic])
        if error > largest_error or (l2.any() and len(dependent)):
            return None
        for first in range(0, len(dependent), CHECKED_VECTORS):
            some = slice(first, first + CHECKED_VECTORS)
            if not self._confirm(basic, dependent[some], root, combinations[:, some]):
                return None
        combinations = self._cleaned(upper, order, root, combinations)
        return Factor(basic, dependent, root, combinations, "cholesky", error)

    def _confirm(
        self, basic: IntArray, dependent: IntArray, root: FloatArray, combinations: FloatArray
    ) -> bool:
        """Refine the combinations in place against the rows, and say whether they hold there."""
        nulls = np.zeros((self.width, len(dependent)))
        nulls[dependent, np.arange(len(dependent))] = 1.0
        for _ in range(3):
            nulls[basic] = -combinations
            products = self.times(nulls)
            combinations += root @ (root.T @ products[basic])
            if ((nulls * products).sum(0) <= self.noise**2 @ nulls**2).all():
                return True
        return False

    @cached_property
    def _triangle(self) -> FloatArray:
        if self.design.intercept:
            return self.design.shards.total(triangle, self.mean).upper[1:, 1:]
        return self.design.shards.total(triangle, None).upper

    def _qr(self, l2: FloatArray) -> Factor:
        columns = self.varying
        matrix = self._triangle[:, columns]
        if l2.any():
            matrix = Triangle.of(matrix, np.diag(np.sqrt(l2[columns]))).upper
        noise = self.noise[columns] + COMPUTED_NOISE * np.sqrt(l2[columns])
        upper, order = scipy.linalg.qr(matrix / noise, mode="r", pivoting=True)
        upper = upper[: np.count_nonzero(np.abs(upper.diagonal()) > 1)] * noise[order]
        basic, dependent = np.split(columns[order], [len(upper)])
        root, combinations = _inverted(upper)
        combinations = self._cleaned(upper, columns[order], root, combinations)
        return Factor(basic, dependent, root, combinations, "qr", 1.0)

    def _cleaned(
        self, upper: FloatArray, order: IntArray, root: FloatArray, combinations: FloatArray
    ) -> FloatArray:
        """Set to zero the terms that are only rounding: a column's units could magnify them."""
        if not combinations.size:
            return combinations
        basic, dependent = np.split(self.noise[order] ** 2, [len(upper)])
        noise = np.sqrt(basic @ combinations**2 + dependent)
        doubt = np.outer(np.linalg.norm(root, axis=1), noise)
        rounding = np.where(np.abs(combinations) < doubt, combinations, 0.0)
        harmless = np.linalg.norm(upper[:, : len(upper)] @ rounding, axis=0) < 2 * noise
        return combinations - rounding * harmless


def pivoted_cholesky(matrix: FloatArray, scales: FloatArray) -> tuple[FloatArray, IntArray]:
    """U, with a row for each independent column, and the order in which U'U is the matrix.

    The matrix is overwritten. Pivots are compared after dividing rows and columns by `scales`.
    """
    if not matrix.size:
        return matrix, np.arange(0)
    matrix /= scales
    matrix /= scales[:, None]
    # Pivoting takes twice as long, and columns that are well apart need none.
    lower, failed = lapack.dpotrf(matrix.T, lower=True)
    if not failed and lower.diagonal().min() ** 2 > CLEAR_PIVOT:
        return np.multiply(lower.T, scales, out=lower.T), np.arange(len(matrix))
    lower, order, rank, _ = lapack.dpstrf(matrix.T, SMALLEST_PIVOT, lower=True, overwrite_a=True)
    order = order.astype(np.int64) - 1
    return np.triu(lower.T[:rank]) * scales[order], order


def triangle_inverse(upper: FloatArray) -> FloatArray:
    return lapack.dtrtri(upper.T, lower=True)[0].T if upper.size else upper


def inverse_error(root: FloatArray, sizes: FloatArray) -> float:
    """The relative error of the inverse `root @ root.T` of a matrix with this rounded diagonal."""
    return EPSILON * float(sizes @ np.einsum("ij,ij->i", root, root))


def _inverted(upper: FloatArray) -> tuple[FloatArray, FloatArray]:
    """A `Factor`'s root and combinations."""
    square, rest = upper[:, : len(upper)], upper[:, len(upper) :]
    combinations = scipy.linalg.solve_triangular(square, rest) if rest.size else rest
    return triangle_inverse(square), combinations
