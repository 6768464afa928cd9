"""Labels, regression targets and the weight of each row."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr.data.inputs import as_numbers, contiguous, is_sparse, require_unmasked
from fastlr.data.matrix import FloatArray, IntArray

# Integer labels within this span are counted in a table, which is quicker than sorting them.
TABLE_SPAN = 1 << 12
# How far a row's shares may be from summing to 1. It allows for float32, and for four decimals.
SHARE_SLACK = 1e-3


def as_reals(source: Any, name: str, rows: int) -> FloatArray:
    """Finite float64 numbers, with one entry or one row of entries for each row of X."""
    array = contiguous(as_numbers(source, name).astype(np.float64, copy=False))
    _require_rows(array, name, rows)
    _require_finite(array, name)
    return array


def as_labels(y: Any, rows: int) -> NDArray[Any]:
    """A vector of class labels, in their own type."""
    if is_sparse(y):
        raise ValueError("y is sparse; pass one label for each row")
    require_unmasked(y, "y")
    labels = np.asarray(y)
    _require_rows(labels, "y", rows)
    if labels.ndim != 1:
        raise ValueError(f"y should be a 1d array of labels, got shape {labels.shape} instead")
    if labels.dtype.kind == "c":
        raise ValueError("Complex data not supported: y must hold class labels")
    if labels.dtype.kind == "f":
        _require_finite(labels, "y")
        if (fractions := labels != np.floor(labels)).any():
            raise ValueError(
                f"Unknown label type: y is continuous ({labels[fractions][0]} in row "
                f"{np.argmax(fractions)}), but a classifier needs classes; use a regressor, or "
                "targets='probabilities' for shares"
            )
    return labels


def as_shares(y: Any, rows: int) -> FloatArray:
    """Each row's share of each class. A vector gives the share of the second of two."""
    shares = as_reals(y.toarray() if is_sparse(y) else y, "y", rows)
    if shares.ndim > 2 or shares.shape[1:] in ((0,), (1,)):
        raise ValueError(f"y has shape {shares.shape}; give a share a row, or a column a class")
    if (outside := (shares < 0.0) | (shares > 1.0)).any():
        raise ValueError(
            f"y has the share {shares[outside][0]} in row {np.argwhere(outside)[0, 0]}, outside "
            "[0, 1]; give successes / trials, with the trials as sample_weight"
        )
    if shares.ndim == 1:
        return np.column_stack([1.0 - shares, shares])
    sums = shares.sum(axis=1)
    if (uneven := np.abs(sums - 1.0) > SHARE_SLACK).any():
        row = np.argmax(uneven)
        raise ValueError(f"the shares in row {row} of y sum to {sums[row]:.6g}; they must sum to 1")
    return shares / sums[:, None]


def require_indicators(y: Any, rows: int) -> FloatArray:
    """A matrix with a 0 or a 1 for each row and label."""
    table = as_reals(y, "y", rows)
    if table.ndim != 2 or not table.shape[1]:
        raise ValueError(f"y should be a 1d array of labels or a 0/1 matrix, not {table.shape}")
    if (other := (table != 0.0) & (table != 1.0)).any():
        raise ValueError(
            f"Unknown label type: y is a matrix with {table[other][0]:g} in row "
            f"{np.argwhere(other)[0, 0]}. Several labels a row must be 0 or 1; for shares of the "
            "classes, set targets='probabilities'"
        )
    return table


def encode_labels(labels: NDArray[Any]) -> tuple[NDArray[Any], IntArray]:
    """The sorted classes, and each label's place among them."""
    if labels.dtype.kind == "O":
        return _encode_objects(labels)
    if labels.dtype.kind in "biuf" and len(labels):
        lowest, highest = int(labels.min()), int(labels.max())
        if lowest > -TABLE_SPAN and highest < TABLE_SPAN:
            offsets = labels.astype(np.int64)
            if lowest:
                offsets -= lowest
            if highest == lowest + 1:
                return np.array([lowest, highest], dtype=labels.dtype), offsets
            present = np.bincount(offsets) > 0
            classes = (np.flatnonzero(present) + lowest).astype(labels.dtype)
            return classes, offsets if present.all() else (np.cumsum(present) - 1)[offsets]
    classes = np.unique(labels)
    return classes, np.searchsorted(classes, labels).astype(np.int64, copy=False)


def _encode_objects(labels: NDArray[Any]) -> tuple[NDArray[Any], IntArray]:
    items = labels.tolist()
    distinct = set(items)
    if not all(isinstance(label, str) for label in distinct):
        row = next(row for row, label in enumerate(items) if not isinstance(label, str))
        raise ValueError(
            f"Unknown label type: y holds the object {items[row]!r} in row {row}; labels must be "
            "all strings, or an array of numbers, with none missing"
        )
    places = {label: place for place, label in enumerate(sorted(distinct))}
    codes = np.fromiter(map(places.__getitem__, items), np.int64, len(items))
    return np.array(list(places), dtype=object), codes


def codes_among(labels: NDArray[Any], classes: NDArray[Any]) -> IntArray:
    """Each label's place in `classes`, which may be in any order."""
    present, codes = encode_labels(labels)
    places = {label: place for place, label in enumerate(classes.tolist())}
    for code, label in enumerate(present.tolist()):
        if label not in places:
            raise ValueError(
                f"y has the unknown label {label!r} in row {np.argmax(codes == code)}; "
                f"the classes are {classes.tolist()}"
            )
    return np.array([places[label] for label in present.tolist()], dtype=np.int64)[codes]


def as_sample_weight(sample_weight: Any, rows: int, allow_zero: bool = False) -> FloatArray:
    """One weight a row, none negative. `allow_zero` is for one part of a larger data set."""
    if sample_weight is None:
        return np.ones(rows)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(rows, float(sample_weight))
    weights = as_reals(sample_weight, "sample_weight", rows)
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must be a 1D array or a scalar, not {weights.shape}")
    if (negative := weights < 0).any():
        row = np.argmax(negative)
        raise ValueError(
            f"Negative values in sample_weight: {weights[row]} in row {row}; "
            "a weight counts repeats of its row, so it cannot be negative"
        )
    if not (allow_zero or weights.any()):
        raise ValueError("sample_weight is zero for every row; at least one must be non-zero")
    return weights


def class_totals(codes: IntArray, weights: FloatArray, classes: int) -> FloatArray:
    """The sum of the weights in each class."""
    return np.asarray(np.bincount(codes, weights, classes), dtype=np.float64)


def class_factors(class_weight: Any, classes: NDArray[Any], totals: FloatArray) -> FloatArray:
    """The weight of each class. `totals` is the sum of the sample weights in each."""
    if class_weight is None:
        return np.ones(len(classes))
    if not isinstance(class_weight, Mapping):
        if class_weight != "balanced":
            raise ValueError(f"class_weight is {class_weight!r}; give a dict, 'balanced' or None")
        shares = totals * np.count_nonzero(totals)
        return np.divide(totals.sum(), shares, out=np.zeros(len(classes)), where=totals > 0)
    names = classes.tolist()
    # A fold may lack a class, but a stray key beside an unweighted class is a misspelling.
    strays = [label for label in class_weight if label not in names]
    if strays and any(label not in class_weight for label in names):
        raise ValueError(f"class_weight names {strays}, which are not among the classes {names}")
    factors = np.array([class_weight.get(label, 1.0) for label in names], dtype=np.float64)
    if not (np.isfinite(factors).all() and (factors >= 0).all()):
        raise ValueError(f"class_weight is {class_weight}; weights must be finite and not negative")
    return factors


def _require_rows(array: NDArray[Any], name: str, rows: int) -> None:
    if array.ndim == 0 or len(array) != rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {rows} rows, and "
            f"{name} has shape {array.shape}"
        )


def _require_finite(array: NDArray[Any], name: str) -> None:
    if not np.isfinite(array).all():
        place = tuple(np.argwhere(~np.isfinite(array))[0])
        kind = "NaN" if np.isnan(array[place]) else "infinity"
        raise ValueError(f"{name} contains {kind} in row {place[0]}")
