"""Shuffle a stream's rows within a buffer, where they come grouped by their target.

Other rows keep the files' order, so that a model follows whatever drifts with time.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from fastlr.cli import terminal
from fastlr.cli.batches import Batch
from fastlr.data.dense import DenseMatrix
from fastlr.data.inputs import as_matrix, is_sparse
from fastlr.data.targets import encode_labels

# The entries and rows in the buffer, at about 12 bytes each; and those that leave it at once.
BUFFER = 1 << 23
PIECE = 1 << 18
# Targets are grouped if their steps from row to row are under this share of a random order's.
GROUPED = 0.2
# A full buffer cannot mix rows whose steps come to no more than those of this many random rows.
FEW_STEPS = 20


def mixed(batches: Iterable[Batch], warn: bool) -> Iterator[Batch]:
    """The same rows, whose X is a checked Matrix. The last batch that was read is the widest."""
    held: list[Batch] = []
    generator, entries = np.random.default_rng(0), 0
    for batch in batches:
        if not held and _roughness(batch.y) > GROUPED and _changes(batch.y) > FEW_STEPS:
            yield batch
            continue
        if entries > BUFFER:
            y = _joined([each.y for each in held])
            if warn and _roughness(y) * y.shape[0] < FEW_STEPS:
                warn = False
                terminal.warn(
                    "the rows are grouped by their target, in runs too long to mix, so the model "
                    "favours the last; shuffle them"
                )
            yield from _released(held, batch, generator)
            held, entries = [], 0
        held.append(batch)
        entries += batch.X.entries + batch.X.shape[0]
    if held:
        yield from _released(held, held[-1], generator)


def _changes(y: Any) -> int:
    """One odd row makes a batch of one class rough, but does not mix it."""
    return int((y[1:] != y[:-1]).sum())


def _released(held: list[Batch], widest: Batch, generator: np.random.Generator) -> Iterator[Batch]:
    tables = [it.X.array if isinstance(it.X, DenseMatrix) else it.X.to_scipy() for it in held]
    X, y = _joined(tables, widest.X.shape[1]), _joined([it.y for it in held])
    weights, offsets = (_joined([it[field] for it in held]) for field in (2, 3))
    count, size = X.shape[0], sum(it.size for it in held)
    order = np.arange(count) if _roughness(y) > GROUPED else generator.permutation(count)
    for rows in np.array_split(order, min(count, 1 + X.nnz // PIECE)):
        weight, offset = (None if it is None else it[rows] for it in (weights, offsets))
        yield Batch(
            as_matrix(X[rows]).checked(), y[rows], weight, offset, size * len(rows) // count
        )


def _joined(parts: list[Any], width: int | None = None) -> Any:
    """Vectors end to end; or matrices, which may have grown, as one that is sparse."""
    import scipy.sparse

    if parts[0] is None or parts[0].ndim == 1:
        return None if parts[0] is None else np.concatenate(parts)
    tables: Any = [scipy.sparse.csr_array(part) for part in parts]
    for table in tables:
        table.resize(table.shape[0], width or tables[-1].shape[1])
    return scipy.sparse.vstack(tables, format="csr")


@np.errstate(all="ignore")
def _roughness(y: Any) -> float:
    """The mean squared step between neighbours, over that of a random order. 0 if y is constant."""
    if is_sparse(y):
        y = y @ np.arange(1.0, y.shape[1] + 1)
    numbers = (encode_labels(y)[1] if y.dtype == object else y).astype(np.float64)
    spread = 2 * len(numbers) * numbers.var()
    return float(np.square(np.diff(numbers)).sum() / spread) if spread > 0 else 0.0
