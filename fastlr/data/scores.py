"""Linear scores, with a row for each of X's and a column for each output: offsets and links."""

from typing import Any

import numpy as np

from fastlr.data.inputs import as_matrix, as_numbers, contiguous
from fastlr.data.matrix import FloatArray
from fastlr.kernels import links


def shifted(scores: FloatArray, offset: Any) -> FloatArray:
    """Add an offset in place."""
    if offset is None:
        return scores
    offset = aligned(as_numbers(offset, "offset"), scores.shape)
    if not (finite := np.isfinite(offset)).all():
        row, column = np.argwhere(~finite)[0]
        raise ValueError(f"offset is {offset[row, column]} in row {row}; it must be finite")
    with np.errstate(over="ignore"):
        return np.add(scores, offset, out=scores)


def aligned(offset: Any, shape: tuple[int, ...]) -> Any:
    """The offset as a matrix that can be added to scores of this shape."""
    if offset.ndim == 0:
        return offset.reshape(1, 1)
    differs = abs(offset.shape[0] - shape[0]) > 0  # Dask's unknown length, NaN, passes.
    if differs or offset.shape[1:] not in ((), (1,), shape[1:]):
        each = f", or one for each of their {shape[1]} scores" * (shape[1] > 1)
        raise ValueError(
            f"offset has shape {offset.shape}; it needs a number for each of X's {shape[0]} "
            f"rows{each}"
        )
    return offset if offset.ndim == 2 else offset[:, None]


def defined(scores: FloatArray) -> FloatArray:
    """A lone score may be infinite. Among several, that leaves their differences unknown."""
    if (lost := np.isnan(scores) if scores.shape[1] == 1 else ~np.isfinite(scores)).any():
        raise ValueError(
            f"the score of row {np.argwhere(lost)[0, 0]} overflows: its values are too large for "
            "this model, or coef_ is not finite"
        )
    return scores


def logit_probabilities(
    scores: FloatArray, multilabel: bool, log: bool, backend: str | None, n_jobs: int | None
) -> FloatArray:
    """The sigmoid or softmax, or its logarithm. Each label of several is two classes."""
    problems = contiguous(scores.reshape(-1, 1) if multilabel else scores)
    matrix, (rows, outputs) = as_matrix(problems, backend, n_jobs), problems.shape
    run = matrix.backend(links.log_probabilities if log else links.probabilities)
    result = np.empty((rows, max(outputs, 2)))
    matrix.each_row_range(lambda first, last: run(first, last, problems, outputs, result), outputs)
    return result[:, 1].reshape(scores.shape).copy() if multilabel else result


def huber_probabilities(scores: FloatArray, multilabel: bool, log: bool) -> FloatArray:
    """(1 + score) / 2 within [0, 1], scaled to sum to 1 over the classes, as in scikit-learn."""
    shares = (1 + scores.clip(-1, 1)) / 2
    if not multilabel:
        shares = np.hstack([1 - shares, shares]) if shares.shape[1] == 1 else shares
        shares[~shares.any(axis=1)] = 1
        shares /= shares.sum(axis=1, keepdims=True)
    with np.errstate(divide="ignore"):
        return np.log(shares) if log else shares
