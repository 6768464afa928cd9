"""The sweep's inputs: seeded data in many layouts and shapes, for a given number of rows."""

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from bench.datasets import synthetic


def labelled(X, classes=2):
    rng = np.random.default_rng(1)
    scores = X @ rng.normal(size=(X.shape[1], classes))
    scores = 2 * (scores - scores.mean(axis=0)) / scores.std(axis=0)
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def text(rows, columns=30_000, words=60, classes=2):
    return labelled(normalize(synthetic(rows, columns, words, 2)[0]), classes)


def table(rows, columns=60, shared=0.3, classes=2):
    """Normal columns, which have this share of their variance in common with others."""
    rng = np.random.default_rng(2)
    common = rng.normal(size=(rows, 6))[:, rng.integers(6, size=columns)]
    own = rng.normal(size=(rows, columns))
    return labelled(np.ascontiguousarray(shared**0.5 * common + (1 - shared) ** 0.5 * own), classes)


def one_hot(rows):
    codes = (np.random.default_rng(3).random((rows, 12)) ** 2 * 30).astype(int)
    return labelled(np.eye(30, dtype=bool)[codes].reshape(rows, -1))


def changed(source, change):
    def make(rows):
        X, y = source(rows)
        return change(X), y

    return make


def with_long_indices(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def with_huge_rows(X):
    huge = sp.csr_matrix(np.random.default_rng(4).random((5, X.shape[1])))
    return sp.vstack([huge, X[5:]], format="csr")


def as_frame(X):
    import pandas

    return pandas.DataFrame(X, columns=[f"x{j}" for j in range(X.shape[1])])


def rare_positives(rows):
    X, y = text(rows)
    y[np.flatnonzero(y)[max(2, rows // 100) :]] = 0
    return X, y


def string_labels(rows):
    X, y = text(rows)
    return X, np.array(["ham", "spam"], dtype=object)[y]


# Each input, and its C.
INPUTS = {
    "CSR": (text, 1),
    "dense": (table, 1),
    "CSC": (changed(text, sp.csc_matrix), 1),
    "COO": (changed(text, sp.coo_matrix), 1),
    "CSR, float32": (changed(text, lambda X: X.astype(np.float32)), 1),
    "CSR, bool": (changed(text, lambda X: X.astype(bool)), 1),
    "CSR, int64 indices": (changed(text, with_long_indices), 1),
    "dense, Fortran order": (changed(table, np.asfortranarray), 1),
    "dense, float32": (changed(table, lambda X: X.astype(np.float32)), 1),
    "dense one-hot, bool": (one_hot, 1),
    "frame": (changed(table, as_frame), 1),
    "string labels": (string_labels, 1),
    "very wide": (lambda rows: text(rows, columns=1 << 19), 1),
    "very tall": (lambda rows: table(20 * rows, columns=4), 1),
    "1% positives": (rare_positives, 1),
    "200 classes": (lambda rows: text(rows // 2, 2000, 20, classes=200), 1),
    "dense, 8 classes": (lambda rows: table(rows, classes=8), 1),
    "a few huge rows": (changed(text, with_huge_rows), 1),
    "correlated columns": (lambda rows: table(rows, shared=0.99), 1),
    "CSR, C=1e-4": (text, 1e-4),
    "CSR, C=1e4": (text, 1e4),
    "dense, C=1e-4": (table, 1e-4),
    "dense, C=1e4": (table, 1e4),
}
