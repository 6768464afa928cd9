"""The inverse of an objective's Hessian, and the directions in which it has none."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.linalg

from fastlr.data.matrix import FloatArray, IntArray, Matrix
from fastlr.objectives.logistic import log_loss
from fastlr.objectives.squares import Squares
from fastlr.solvers.squares.choose import prepared, with_products
from fastlr.solvers.squares.factor import Design, Factor, triangle_inverse

# Nothing refines an inverse, so QR takes over from Cholesky sooner than in a fit.
LARGEST_ERROR = 1e-6
# A combination of columns counts as zero under these shares of their spreads and their means.
SPREAD_SLACK = 1e-8
OFFSET_SLACK = 1e-12
# Added to a unit diagonal, so that separable classes give huge errors and not a failure.
JITTER = 1e-12


@dataclass(frozen=True, eq=False)
class Covariance:
    """The parameters are (features + 1, outputs), with the intercepts last.

    Attributes
    ----------
    root : ndarray of shape (features + 1, outputs, any)
        Their errors are `root` times independent standard normals.
    nulls : ndarray of shape (features + 1, any)
        Changes to any output's parameters that change no row's score.
    slack : ndarray
        How far each of those may change a score, by rounding.
    rank : int
        How many of one output's parameters are determined.
    """

    root: FloatArray
    nulls: FloatArray
    slack: FloatArray
    rank: int


def weighted_covariance(X: Matrix, weights: FloatArray, l2: float, intercept: bool) -> Covariance:
    """For the Hessian [X 1]' diag(weights) [X 1], plus l2 on all but the intercept."""

    def root(design: Design, factor: Factor) -> FloatArray:
        level = intercept / np.sqrt(design.scatter.weight)
        return scipy.linalg.block_diag(factor.root, level)[:, None]

    return _covariance(X, weights, l2, intercept, root, np.ones((1, 1)))


def softmax_covariance(
    X: Matrix, scores: FloatArray, weights: FloatArray, l2: float, intercept: bool
) -> Covariance:
    """For the differences between each later class's parameters and the first's."""
    classes = scores.shape[1]
    # The loss ignores a shift of all classes alike. These orthonormal directions span the rest.
    basis = scipy.linalg.helmert(classes).T
    contrasts = basis[1:] - basis[0]

    def root(design: Design, factor: Factor) -> FloatArray:
        assert isinstance(design.rows, Squares)
        loss = log_loss(design.rows.X, np.zeros(len(scores), dtype=np.int64), weights, classes)
        loss.terms = loss.terms_at(scores)
        order, side = np.argsort(factor.basic), len(factor.basic) + 1
        hessian = loss.hessian(columns=factor.basic[order]).reshape(side, classes, side, classes)
        hessian = np.einsum("iajb,ac,bd->icjd", hessian, basis, basis, optimize=True)
        hessian = hessian.reshape(side * (classes - 1), -1)
        penalised = np.arange((side - 1) * (classes - 1))
        hessian[penalised, penalised] += l2
        free = len(hessian) if intercept else len(penalised)
        inverse = np.zeros((len(hessian), free))
        inverse[:free] = _inverse_root(hessian[:free, :free])
        result = contrasts @ inverse.reshape(side, classes - 1, free)
        result[order] = result[:-1].copy()
        result[-1] += np.tensordot(design.mean[factor.basic], result[:-1], 1)
        return result

    return _covariance(X, weights, l2, intercept, root, contrasts)


def _inverse_root(matrix: FloatArray) -> FloatArray:
    scales = np.sqrt(np.maximum(matrix.diagonal(), 1e-300))
    unit = matrix / scales / scales[:, None] + JITTER * np.eye(len(matrix))
    return triangle_inverse(np.linalg.cholesky(unit, upper=True) * scales)


def _covariance(
    X: Matrix,
    weights: FloatArray,
    l2: float,
    intercept: bool,
    centred_root: Callable[[Design, Factor], FloatArray],
    prior: FloatArray,
) -> Covariance:
    """`centred_root` covers the independent columns, centred; `prior` is a root at l2 = 1."""
    width = X.shape[1]
    design, columns = prepared(Squares(X, np.empty((X.shape[0], 0)), weights), intercept)
    design = with_products(design)
    factor = design.factor(l2, LARGEST_ERROR)
    basic, dependent = columns[factor.basic], columns[factor.dependent]
    constant = np.setdiff1d(np.arange(width), columns[design.varying])
    centre = np.zeros(width)
    centre[columns] = design.origin + design.mean

    inner = centred_root(design, factor)
    root = np.zeros((width + 1, *inner.shape[1:]))
    root[np.append(basic, width)] = inner
    if l2:
        # The rows say nothing of a constant column, so its posterior is its prior.
        priors = np.einsum("jk,ab->jakb", _units(constant, width), prior / np.sqrt(l2))
        root = np.concatenate([root, priors.reshape(width + 1, len(prior), -1)], axis=2)
    root[width] -= np.tensordot(centre, root[:width], 1)

    nulls = _units(dependent if l2 else np.append(dependent, constant), width)
    nulls[basic, : len(dependent)] = -factor.combinations
    levels = -centre @ nulls[:width]
    sizes = OFFSET_SLACK * np.abs(centre)
    sizes[columns] += SPREAD_SLACK * design.lengths / np.sqrt(design.scatter.weight)
    slack = sizes @ np.abs(nulls[:width])
    nulls[width] = levels * (np.abs(levels) > slack)
    return Covariance(root, nulls, slack, len(basic) + intercept)


def _units(columns: IntArray, width: int) -> FloatArray:
    units = np.zeros((width + 1, len(columns)))
    units[columns, np.arange(len(columns))] = 1.0
    return units
