"""The dual solver's pass over dense rows, on float32 matrix products. See dual_batches.py.

The weights stay in the float64 `table` of dual_sparse.py, so rounding errors do not pile up. The
products use columns multiplied by the roots of their step sizes, and weights divided by them,
which keeps both within float32's range.
"""

from typing import NamedTuple

from fastlr.kernels.dual_batches import Batches, prefetch_duals, products_of, spans, take_steps
from fastlr.kernels.dual_steps import DualRows
from fastlr.kernels.intrinsics import at, fabs, gemm, index, prefetch, square_sum, value_at
from fastlr.kernels.team import end_after, finish_task, next_task
from fastlr.kernels.types import (
    Float32s,
    Float32Vector,
    Ints,
    IntVector,
    Reals,
    Values,
    Vector,
    entry,
)

# A change below this share of the largest weight of a row is dropped, since many processors are
# slow on numbers near float32's underflow.
NEGLIGIBLE = 1e-25


class Blocks(NamedTuple):
    """Part p has the features from `cuts[p]` to `cuts[p + 1]`, and its own span of each array.

    The features are X's columns less their `means`, and then the `rank` columns of `leading` and
    one of ones. `loadings` is (rank, width): what each of those takes out of a column.
    `roots` are the roots of the step sizes times `unit`, the largest weight of a row.
    """

    sgemm: int
    width: int
    cuts: Ints
    means: Reals
    roots: Reals
    rank: int
    leading: Float32s
    loadings: Float32s
    unit: float
    block: Float32Vector  # (capacity + 1, a part's features) for each part
    weights: Float32Vector  # (features, outputs)
    moves: Float32Vector  # (features, outputs)
    spare: Float32Vector  # (capacity + 1, outputs + rank) for each part


@entry
def dense_pass(
    team: IntVector,
    member: int,
    X: Values,
    copied: int,
    rows: DualRows,
    batches: Batches,
    table: Vector,
    blocks: Blocks,
) -> None:
    """X has the user's rows; or unless `copied` is -1, those of the order from that place on."""
    phase, part = next_task(team, member)
    while part >= 0:
        before, start, stop = spans(batches, phase)
        if phase & 1:
            take_steps(rows, batches, phase, part)
        else:
            _apply(blocks, batches, part, start - before, rows.outputs, table)
            if start == stop:
                end_after(team, phase)
            else:
                _gather(X, copied, blocks, batches, part, before, start, stop, rows.outputs)
                _score(blocks, batches, part, stop - start + 1, rows.outputs)
                prefetch_duals(rows, batches, part, start, stop)
        finish_task(team, phase, part)
        phase, part = next_task(team, member)


def _places(blocks: Blocks, batches: Batches, part: int, outputs: int) -> tuple[int, int, int, int]:
    """A part's first feature, how many it has, and where its `block` and its `spare` start."""
    first, lines = index(blocks.cuts[part]), batches.capacity + 1
    width = index(blocks.cuts[part + 1]) - first
    return first, width, lines * first, lines * (outputs + blocks.rank) * part


def _apply(
    blocks: Blocks, batches: Batches, part: int, size: int, outputs: int, table: Vector
) -> None:
    """Move the weights by the last batch, which is still in `block`, and round them."""
    first, width, block, spare = _places(blocks, batches, part, outputs)
    changes, scale = batches.changes, 1.0 / blocks.unit
    spares, moves, weights = blocks.spare, blocks.moves, blocks.weights
    for k in range(size * outputs):
        change = scale * changes[k]
        spares[spare + k] = change if fabs(change) > NEGLIGIBLE else 0.0
    if size:
        gemm(
            blocks.sgemm, True, False, width, outputs, size,
            1.0, blocks.block, block, width, spares, spare, outputs,
            0.0, moves, first * outputs, outputs,
        )  # fmt: skip
    for j in range(first, first + width):
        line, root = at(table, j * (outputs + 1)), blocks.roots[j]
        step, inverse = root if size else 0.0, 1.0 / root if root else 0.0
        for c in range(outputs):
            line[c] += step * moves[j * outputs + c]
            weights[j * outputs + c] = inverse * line[c]


def _gather(
    X: Values,
    copied: int,
    blocks: Blocks,
    batches: Batches,
    part: int,
    probe: int,
    start: int,
    stop: int,
    outputs: int,
) -> None:
    first, width, block, spare = _places(blocks, batches, part, outputs)
    own, rank = max(min(width, blocks.width - first), 0), blocks.rank
    means, roots, copy = at(blocks.means, first), at(blocks.roots, first), blocks.block
    for slot in range(stop - start + 1):
        position = start + slot if start + slot < stop else probe
        row, soon = batches.order[position], batches.order[min(start + slot + 2, batches.last - 1)]
        for j in range(0, own + 7, 8):
            prefetch(X, soon * blocks.width + first + j)
        prefetch(blocks.leading, soon * rank)
        source = (row if copied < 0 else position - copied) * blocks.width + first
        place = block + slot * width
        for j in range(own):
            copy[place + j] = (value_at(X, source + j) - means[j]) * roots[j]
        for j in range(own, width):
            k = first + j - blocks.width
            copy[place + j] = (blocks.leading[row * rank + k] if k < rank else 1.0) * roots[j]
        for k in range(rank):
            blocks.spare[spare + slot * rank + k] = blocks.leading[row * rank + k]
    if rank and own:
        gemm(
            blocks.sgemm, False, False, stop - start + 1, own, rank,
            -1.0, blocks.spare, spare, rank, blocks.loadings, first, blocks.width,
            1.0, copy, block, width,
        )  # fmt: skip


def _score(blocks: Blocks, batches: Batches, part: int, size: int, outputs: int) -> None:
    first, width, block, spare = _places(blocks, batches, part, outputs)
    products, scores = products_of(batches, part, outputs), blocks.spare
    gemm(
        blocks.sgemm, False, False, size, outputs, width,
        1.0, blocks.block, block, width, blocks.weights, first * outputs, outputs,
        0.0, scores, spare, outputs,
    )  # fmt: skip
    for slot in range(size):
        line = at(products, slot * (outputs + 1))
        for c in range(outputs):
            line[c] = scores[spare + slot * outputs + c]
        line[outputs] = square_sum(blocks.block, block + slot * width, width) / blocks.unit
