"""Ridge regression's exact leave-one-out errors, for every alpha from one factorisation.

Without row i, its error is e / (1 - h), for its residual e and leverage h in the fit to all rows.
With more columns than rows, the same is (G y)_i / G_ii for G = (K + alpha I)^-1, where K holds the
rows' products (Rifkin and Lippert, 2007). Targets and errors are (rows, targets).
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from fastlr.backends.threads import serial_blas
from fastlr.data.dense import DenseMatrix, blas_cost
from fastlr.data.design import Design
from fastlr.data.matrix import FloatArray
from fastlr.data.shards import Shard
from fastlr.fit import Options, Problem
from fastlr.model import Model
from fastlr.path.selection import Curve
from fastlr.problem.regularisation import Regularisation
from fastlr.problem.separation import native
from fastlr.solvers.factor import Columns

# The side of the largest matrix that is factorised: 130 MB, and some seconds.
LARGEST_SIDE = 4000
# Past this side it takes a tenth of a second.
LONG_SIDE = 600
# The multiply-adds that the leverages may take. Past that, five folds are far quicker.
MOST_WORK = 1e12
# The relative rounding that the errors may have, and that a choice of single precision may add.
LARGEST_ERROR, SINGLE_ERROR = 1e-6, 1e-8
# Numbers in a block of rows, which should stay in the second-level cache.
BLOCK_ENTRIES = 1 << 16


class Solved(NamedTuple):
    """`errors(rows)` is (rows, alphas, targets); `parameters` (alphas, columns + 1, targets)."""

    errors: Callable[[slice], FloatArray]
    parameters: FloatArray
    # The numbers that a row's work holds.
    row_entries: int


@dataclass(frozen=True, eq=False)
class LeftOut:
    problem: Problem
    shard: Shard
    solved: Solved

    def models(self, penalty: Regularisation, options: Options) -> list[Model]:
        """The fit to all rows at each alpha."""
        wholes = (self.problem.design.to_user(it)[0] for it in self.solved.parameters)
        return [self.problem._model(whole, penalty, options) for whole in wholes]

    def table(self) -> FloatArray:
        return np.concatenate(self._each_block(lambda _, errors: errors))

    def curves(self) -> list[Curve]:
        """Minus the mean over the rows of weight x error^2: for all targets, and then for each."""

        def moments(rows: slice, errors: FloatArray) -> FloatArray:
            squares = self.shard.weights[rows, None, None] * np.square(errors)
            squares = np.dstack([squares.mean(axis=2), squares])
            return np.stack([squares.sum(axis=0), np.square(squares).sum(axis=0)])

        count = self.shard.shape[0]
        means, seconds = np.sum(self._each_block(moments), axis=0).swapaxes(1, 2) / count
        errors = np.sqrt(np.maximum(seconds - means**2, 0.0) / (count - 1))
        return [Curve(-a[None], b[None], -a[None]) for a, b in zip(means, errors, strict=True)]

    def _each_block(self, work: Callable[[slice, FloatArray], FloatArray]) -> list[FloatArray]:
        step = 64 + BLOCK_ENTRIES // self.solved.row_entries

        def share(first: int, last: int) -> list[FloatArray]:
            blocks = (slice(k, min(k + step, last)) for k in range(first, last, step))
            return [work(rows, self.solved.errors(rows)) for rows in blocks]

        with serial_blas():
            parts = self.shard.X.each_range(share, blas_cost(self.solved.row_entries) / 4)
        return [result for part in parts for result in part]


def left_out(problem: Problem, alphas: FloatArray, options: Options) -> LeftOut | None:
    """None if there are bounds, or if a factorisation would be too slow or too inexact."""
    shard = problem.design.shards.local
    assert shard is not None
    rows, width = int(np.count_nonzero(shard.weights)), shard.shape[1]
    if rows < 2:
        raise ValueError(f"leave-one-out needs two rows that have weight, and X has {rows} sample")
    if problem.unit.bounded:
        return None
    l2 = np.broadcast_to(problem.unit.l2, (width, 1))[:, 0]
    design = problem.design

    def factorised() -> Solved | None:
        found = (
            _by_rows(design, shard, l2, alphas) if rows < width and rows <= LARGEST_SIDE else None
        )
        if found is None and width <= LARGEST_SIDE and shard.entries * width <= MOST_WORK:
            return _by_columns(design, shard, l2, alphas)
        return found

    is_long = min(rows, width) > LONG_SIDE
    # Only LAPACK can share out a long factorisation, and only another thread can be left at Ctrl-C.
    with nullcontext() if is_long and options.n_jobs is None else serial_blas():
        if is_long and threading.current_thread() is threading.main_thread():
            future = (pool := ThreadPoolExecutor(1)).submit(factorised)
            pool.shutdown(wait=False)
            found = future.result()
        else:
            found = factorised()
    return None if found is None else LeftOut(problem, shard, found)


def _by_columns(design: Design, shard: Shard, l2: FloatArray, alphas: FloatArray) -> Solved:
    with serial_blas():
        columns, X, y = Columns.of(design), replace(shard.X, threads=1), shard.y
    factor, mean, width = columns.factor(alphas.min() * l2, LARGEST_ERROR), columns.mean, len(l2)
    # Where the Hessian at the least alpha is I and the penalty diagonal, all Hessians are diagonal.
    penalties, rotation = np.linalg.eigh(factor.root.T * l2[factor.basic] @ factor.root)
    inverses = 1 / (1 + np.outer(np.maximum(penalties, 0.0), alphas - alphas.min()))
    axes, level = np.zeros((width, len(rotation))), columns.scatter.mean[width:]
    axes[factor.basic] = factor.root @ rotation
    coordinates = inverses[:, :, None] * (axes.T @ columns.scatter.products[:, width:])[:, None]
    centre, share = -mean @ axes, design.intercept / design.weight
    slopes = np.tensordot(np.vstack([axes, centre]), coordinates, 1)
    # A leverage needs few digits when it is small, and single precision takes half the time.
    inflation = np.mean(columns.lengths**2 * np.square(axes).sum(axis=1))
    largest = SINGLE_ERROR / (np.finfo(np.float32).eps * np.sqrt(1 + inflation))
    with np.errstate(over="ignore"):
        single = axes.astype(np.float32) if 2 * width < largest * len(y) else None

    @np.errstate(over="ignore", invalid="ignore")
    def errors(rows: slice) -> FloatArray:
        def leverages(block: Any) -> FloatArray:
            squares = np.square(block, out=block) @ inverses.astype(block.dtype)
            return shard.weights[rows, None] * (squares.astype(np.float64) + share)

        if isinstance(X, DenseMatrix):
            moved = X.array[rows] - mean
            fitted = np.tensordot(moved, slopes[:-1], 1)
            h = np.ones(1) if single is None else leverages(moved.astype(np.float32) @ single)
            h = h if h.max() < largest else leverages(moved @ axes)
        else:
            block = X.take_rows(np.arange(rows.start, rows.stop)).times(axes, centre)
            fitted, h = np.tensordot(block, coordinates, 1), leverages(block)
        return ((y[rows] - level)[:, None] - fitted) / np.where(h < 1 - 1e-13, 1 - h, np.nan)[
            ..., None
        ]

    parameters = slopes.swapaxes(0, 1).copy()
    parameters[:, -1] += level
    return Solved(errors, parameters, width + len(alphas) * y.shape[1])


def _by_rows(design: Design, shard: Shard, l2: FloatArray, alphas: FloatArray) -> Solved | None:
    X, y, weights, intercept = shard.X, shard.y, shard.weights, design.intercept
    kept, free = np.flatnonzero(weights), np.flatnonzero(l2 == 0)
    if len(free) >= len(kept):
        return None
    roots = np.sqrt(weights[kept])[:, None]
    stored = native(X if len(kept) == len(y) else X.take_rows(kept)).astype(np.float64, copy=False)
    spreads = np.divide(1, l2, out=np.zeros_like(l2), where=l2 > 0)
    scaled = stored if (spreads == 1).all() else stored * np.sqrt(spreads)
    products, loose = scaled @ scaled.T, stored[:, free]
    if not isinstance(stored, np.ndarray):
        products, loose = products.toarray(), loose.toarray()
    products *= roots * roots.T
    loose = roots * np.c_[loose, np.full(len(kept), 1.0 * intercept)]
    lengths = np.maximum(np.linalg.norm(loose, axis=0), 1e-300)
    # What has no penalty is projected out, and given a negative eigenvalue by which it is dropped.
    span, size = scipy.linalg.orth(loose / lengths), float(products.trace()) + alphas.min()
    projected = products - span @ (span.T @ products)
    projected -= (projected @ span + size * span) @ span.T
    values, vectors = np.linalg.eigh(projected)
    values, vectors = values[span.shape[1] :], vectors[:, span.shape[1] :]
    if not len(values) or np.finfo(float).eps * size > LARGEST_ERROR * (values[0] + alphas.min()):
        return None
    inverses, targets = 1 / (values[:, None] + alphas), roots * y[kept]
    duals = np.tensordot(vectors, inverses[:, :, None] * (vectors.T @ targets)[:, None], 1)
    table = np.zeros((len(y), *duals.shape[1:]))
    table[kept] = duals / (roots * (np.square(vectors) @ inverses))[:, :, None]

    flat = duals.reshape(len(kept), -1)
    parameters = np.zeros((len(l2) + 1, flat.shape[1]))
    parameters[:-1] = spreads[:, None] * (stored.T @ (roots * flat))
    rest = np.tile(targets, len(alphas)) - products @ flat
    parameters[np.append(free, -1)] = np.linalg.lstsq(loose / lengths, rest)[0] / lengths[:, None]
    shaped = parameters.reshape(-1, *duals.shape[1:]).swapaxes(0, 1)
    return Solved(table.__getitem__, shaped, flat.shape[1])
