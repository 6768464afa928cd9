"""The losses that the vector functions know, and the labels and step sizes that suit them."""

from typing import Any, NoReturn

import numpy as np

from fastlr.backends import Backend
from fastlr.data.inputs import as_numbers, is_sparse
from fastlr.data.matrix import FloatArray
from fastlr.data.targets import as_reals
from fastlr.kernels.labels import read_labels
from fastlr.kernels.slopes import LOG_LOSS, SIGMOID_SQUARED, SQUARED_ERROR

LOSSES = {"log_loss": LOG_LOSS, "squared_error": SQUARED_ERROR, "sigmoid_squared": SIGMOID_SQUARED}


def require_rate(learning_rate: float) -> None:
    if not 0 <= learning_rate < np.inf:
        raise ValueError(f"learning_rate is {learning_rate}; it must be finite and not negative")


def loss_of(kind: str, classes: int | None) -> tuple[int, float]:
    """The kernels' number for a loss, and the factor on theirs: here squared error has no half."""
    if kind not in LOSSES:
        raise ValueError(f"kind is {kind!r}; choose one of {', '.join(LOSSES)}")
    if classes is not None and (kind != "log_loss" or classes < 2):
        raise ValueError(
            f"a matrix for w means softmax, which needs two or more rows and kind='log_loss', not "
            f"{classes} and {kind!r}; otherwise pass a vector"
        )
    return LOSSES[kind], 2.0 if kind == "squared_error" else 1.0


def as_targets(y: Any, rows: int, loss: int, classes: int | None, backend: Backend) -> FloatArray:
    """The kernels' target for each row."""
    labels = as_reals(y.toarray() if is_sparse(y) else y, "y", rows)
    if labels.ndim == 2 and classes is not None:
        return _from_one_hot(labels, classes)
    if labels.ndim != 1:
        raise ValueError(f"y should be a 1d array, got shape {labels.shape} instead")
    if loss == SQUARED_ERROR:
        return labels
    labels = labels.copy()
    if (row := backend(read_labels)(labels, rows, classes or 1)) >= 0:
        refuse_label(labels[row], f" in row {row}", classes)
    return labels


def as_target(y: Any, w: Any) -> float:
    """One row's label as a number. For softmax it may be a one-hot vector."""
    if not is_sparse(y) and np.asarray(y).dtype.kind in "SU":
        raise ValueError(f"y is the unknown label {y!r}; labels here are numbers")
    label = as_numbers(y.toarray() if is_sparse(y) else y, "y")
    if label.size == 1:
        return float(label.item())
    if label.shape[:-1] not in ((), (1,)) or not (len(w) and np.ndim(w[0])):
        raise ValueError(f"one row takes one label, but y has shape {label.shape}")
    return float(_from_one_hot(label.reshape(1, -1), len(w))[0])


def _from_one_hot(table: FloatArray, classes: int) -> FloatArray:
    if table.shape[1] != classes:
        raise ValueError(
            f"a one-hot y needs a column for each of w's {classes} rows, not {table.shape[1]}"
        )
    labels = table.argmax(axis=1)
    wrong = table[np.arange(len(table)), labels] != 1
    if np.count_nonzero(table) != len(table) or wrong.any():
        row = np.argmax(wrong | (np.count_nonzero(table, axis=1) != 1))
        raise ValueError(f"y is not one-hot in row {row}: it needs one 1 among zeros")
    return labels.astype(np.float64)


def refuse_label(label: float, place: str, classes: int | None) -> NoReturn:
    if not np.isfinite(label):
        raise ValueError(f"y contains {'NaN' if np.isnan(label) else 'infinity'}{place}")
    known = "0 and 1, or -1 and 1" if classes is None else f"w's row numbers, 0 to {classes - 1}"
    raise ValueError(f"y has the unknown label {label:g}{place}; labels are {known}")
