"""Benchmark inputs: public data sets through FASTLR_DATA, and seeded synthetic ones."""

import os
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp


class MissingData(Exception):
    """FASTLR_DATA is not set."""


def data_folder() -> Path:
    if not os.environ.get("FASTLR_DATA"):
        raise MissingData("FASTLR_DATA is not set, so the public data sets are not available")
    return Path(os.environ["FASTLR_DATA"])


@lru_cache(maxsize=3)
def load(name: str) -> tuple[Any, np.ndarray]:
    """(X, y) for `set` or `set:form`, as float64 CSR with int32 indices or a C-order array.

    The forms are `tfidf`, `standardised` and `float32`. The sets `small`, `large` and `classes` are
    synthetic, and `breast_cancer` and `digits` come with scikit-learn.
    """
    source, _, form = name.partition(":")
    if source in SYNTHETIC:
        X, y = synthetic(*SYNTHETIC[source])
    elif source in ("breast_cancer", "digits"):
        from sklearn import datasets

        X, y = getattr(datasets, f"load_{source}")(return_X_y=True)
        X = np.ascontiguousarray(X)
    else:
        X, y = _stored(source)
    if form == "tfidf":
        from sklearn.feature_extraction.text import TfidfTransformer

        X = TfidfTransformer().fit_transform(X)
    elif form == "standardised":
        from sklearn.preprocessing import StandardScaler

        X = StandardScaler().fit_transform(X)
    elif form == "float32":
        X = X.astype(np.float32)
    elif form:
        raise ValueError(f"no such form: {form}")
    return X, y


def split(name: str) -> tuple[Any, np.ndarray, Any, np.ndarray]:
    """(X, y, X_test, y_test): by the set's own split, or else with the last fifth held out."""
    (X, y), source = load(name), name.partition(":")[0]
    held = np.arange(len(y)) >= 0.8 * len(y)
    if source not in SYNTHETIC:
        with np.load(data_folder() / "sets" / f"{source}.npz") as file:
            held = file.get("is_test", held).astype(bool)
    return X[~held], y[~held], X[held], y[held]


def _stored(name: str) -> tuple[Any, np.ndarray]:
    with np.load(data_folder() / "sets" / f"{name}.npz") as file:
        if "X" in file:
            return file["X"].astype(np.float64), file["y"]
        arrays = file["data"].astype(np.float64), file["indices"], file["indptr"].astype(np.int32)
        return sp.csr_matrix(arrays, shape=tuple(file["shape"])), file["y"]


# Rows, columns, words drawn for a row, classes.
SYNTHETIC = {
    "small": (200, 1_000, 20, 2),
    "large": (50_000, 100_000, 150, 2),
    "classes": (20_000, 50_000, 100, 10),
}


def synthetic(rows: int, columns: int, words: int, classes: int) -> tuple[Any, np.ndarray]:
    """Word counts that follow Zipf's law, with labels drawn from a softmax model."""
    rng = np.random.default_rng(0)
    drawn = (columns ** rng.random(rows * words)).astype(np.int32) - 1
    starts = np.arange(rows + 1, dtype=np.int32) * words
    indices = rng.permutation(columns).astype(np.int32)[drawn]
    X = sp.csr_matrix((np.ones(rows * words), indices, starts), shape=(rows, columns))
    X.sum_duplicates()
    scores = X.sign() @ rng.normal(size=(columns, classes))
    scores = 2 * (scores - scores.mean(axis=0)) / scores.std(axis=0)
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
