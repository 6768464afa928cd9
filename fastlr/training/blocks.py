"""Make data that Dask holds ready for the solvers. The rows never come to this process."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fastlr.backends import load_backend
from fastlr.data import lazy
from fastlr.data.blocks import Blocks
from fastlr.data.inputs import as_matrix, require_shape
from fastlr.data.layouts import row_major
from fastlr.data.lazy import Piece
from fastlr.data.matrix import FloatArray, IntArray, Matrix
from fastlr.data.memory import require_model_fits
from fastlr.data.packing import Change
from fastlr.data.targets import (
    as_labels,
    as_sample_weight,
    class_factors,
    class_totals,
    codes_among,
    encode_labels,
)
from fastlr.objectives.blocks import Block, BlockLoss
from fastlr.objectives.logistic import log_loss
from fastlr.objectives.squares import Squares
from fastlr.solvers.averaging import averaged_fits
from fastlr.solvers.squares.choose import SMALLEST_SPREAD, prepared
from fastlr.solvers.squares.factor import Design
from fastlr.training.least_squares import SquaresSettings, squares_of
from fastlr.training.logistic import WORKSPACE, Problem, Settings, present_classes


class Labelled(NamedTuple):
    X: Matrix
    labels: NDArray[Any]
    row_weights: FloatArray


@dataclass(frozen=True, eq=False)
class Tally:
    """Some rows' sorted classes, and the weight of each."""

    classes: NDArray[Any]
    totals: FloatArray

    @classmethod
    def of(cls, labels: NDArray[Any], weights: FloatArray) -> Self:
        classes, codes = encode_labels(labels)
        return cls(classes, class_totals(codes, weights, len(classes)))

    def __add__(self, other: Self) -> Self:
        return self.of(np.append(self.classes, other.classes), np.append(self.totals, other.totals))


class BlockRows:
    """The `Rows` of a least-squares problem. Each block has an `X` and `row_weights`."""

    def __init__(self, blocks: Blocks) -> None:
        self.blocks = blocks
        rows, self.entries, weight, widths = blocks.total(_sizes)
        if len(set(widths)) > 1:
            raise ValueError(f"the blocks of X differ in width: {sorted(set(widths))}")
        self.shape = rows, widths[0]
        require_shape(self.shape)
        as_sample_weight([weight], 1)

    def total(self, method: Any, *arguments: Any) -> Any:
        return self.blocks.total(method, *arguments)

    def mapped(self, method: Any, *arguments: Any) -> "BlockRows":
        return BlockRows(self.blocks.mapped(method, *arguments))


@contextmanager
def squares_on(
    X: Any, y: Any, settings: SquaresSettings, sample_weight: Any
) -> Iterator[tuple[BlockRows, tuple[int, ...]]]:
    """The rows, and the shape of one row of y."""
    with _opened(X, y, sample_weight) as blocks:
        # Blocks that were read from files hold their own y, which is a vector.
        shape = () if y is None else np.shape(y)[1:]
        yield BlockRows(blocks.mapped(_checked, _squares, *_running(settings))), shape


@contextmanager
def problem_on(X: Any, y: Any, settings: Settings, sample_weight: Any) -> Iterator[Problem]:
    with _opened(X, y, sample_weight) as blocks:
        rows = BlockRows(blocks.mapped(_checked, _labelled, *_running(settings)))
        tally, width = rows.total(_tally), rows.shape[1]
        factors = class_factors(settings.class_weight, tally.classes, tally.totals)
        present = present_classes(tally.classes, tally.totals * factors)
        count = int(present.sum())
        outputs = 1 if count == 2 else count
        require_model_fits(width, outputs)
        blocks.mapped(_coded, tally.classes, factors, np.maximum(np.cumsum(present) - 1, 0))
        # Dropping unused columns and taking out large offsets is the same as for least squares.
        design, columns = prepared(rows, settings.fit_intercept)
        require_model_fits(len(columns), outputs, WORKSPACE)
        origin, squares = _without_residue(design)
        backend = load_backend(settings.backend)
        loss = BlockLoss(blocks.mapped(_block, count), backend, squares, outputs)
        change = _change(width, columns, origin)
        yield Problem(loss, tally.classes, present, (change,), guess=partial(averaged_fits, blocks))


@contextmanager
def _opened(X: Any, y: Any, sample_weight: Any) -> Iterator[Blocks]:
    """X is a Dask array; or open Blocks of Pieces, which are used up."""
    if isinstance(X, Blocks):
        yield X
    else:
        with Blocks(lazy.pieces(X, y, sample_weight)) as blocks:
            yield blocks


def _running(settings: Settings | SquaresSettings) -> tuple[str, int]:
    """Dask has a task on each of its threads already."""
    return load_backend(settings.backend).name, settings.n_jobs or 1


def _without_residue(design: Design) -> tuple[FloatArray, FloatArray]:
    """The columns' origin and sums of squares, once any constant column is exactly zero.

    Moving one to its mean leaves the mean's rounding error, which would get an enormous weight.
    """
    origin, scatter, width = design.origin, design.scatter, len(design.origin)
    flat = scatter.squares[:width] < SMALLEST_SPREAD * scatter.bulk[:width]
    residue = np.where(flat, (origin + scatter.mean[:width]) - origin, 0.0)
    if residue.any():
        rows = design.rows.mapped(Squares.reduced, np.arange(width), residue)
        scatter = rows.total(Squares.scatter, False)
    return origin + residue, scatter.bulk[:width]


def _change(width: int, columns: IntArray, origin: FloatArray) -> Change:
    kept = np.append(columns, width)

    def pack(parameters: FloatArray) -> FloatArray:
        packed = parameters[kept]
        packed[-1] += origin @ packed[:-1]
        return packed

    def unpack(packed: FloatArray) -> FloatArray:
        parameters = np.zeros((width + 1, packed.shape[1]))
        parameters[kept] = packed
        parameters[-1] -= origin @ packed[:-1]
        return parameters

    return Change(None, width, pack, unpack)  # type: ignore[arg-type]


def _checked(piece: Piece, make: Any, backend: str, threads: int) -> Any:
    def check() -> Any:
        return make(as_matrix(piece.X, backend, threads).checked(), piece.y, piece.sample_weight)

    return lazy.blaming(piece.name, check)


def _squares(X: Matrix, y: Any, sample_weight: Any) -> Squares:
    return squares_of(X, y, sample_weight, allow_zero=True)


def _labelled(X: Matrix, y: Any, sample_weight: Any) -> Labelled:
    labels = as_labels(y, X.shape[0])
    encode_labels(labels)
    return Labelled(X, labels, as_sample_weight(sample_weight, X.shape[0], allow_zero=True))


def _sizes(block: Squares | Labelled) -> tuple[int, int, float, list[int]]:
    return block.X.shape[0], block.X.entries, block.row_weights.sum(), [block.X.shape[1]]


def _tally(block: Labelled) -> Tally:
    return Tally.of(block.labels, block.row_weights)


def _coded(
    block: Labelled, classes: NDArray[Any], factors: FloatArray, places: IntArray
) -> Squares:
    codes = codes_among(block.labels, classes)
    return Squares(block.X, places[codes, None].astype(float), block.row_weights * factors[codes])


def _block(block: Squares, classes: int) -> Block:
    labels = block.y[:, 0].astype(np.int64)
    return Block(log_loss(row_major(block.X), labels, block.row_weights, classes))
