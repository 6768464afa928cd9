"""Which of X's rows and columns the sweeps get a copy of.

The copy stays with the rows, for later iterations and for other penalties. It costs several passes,
so it takes every column that may come to matter. Rows are dropped from it as they cease to.
"""

import numpy as np
from numpy.typing import NDArray

from fastlr.data.column_major import ColumnMajor
from fastlr.data.matrix import THREAD_WORK, FloatArray, IntArray
from fastlr.problem.local import LocalLoss
from fastlr.solvers.proximal.state import State

# A column is left out if its slopes are so many chance variations below this share of l1.
VARIATIONS, NEAR = 3.0, 0.8
# Rows are dropped once they are this share of those in the copy.
WORTH_DROPPING = 0.2
# The copy is made anew once the dropped rows have grown to this many times their allowance.
REGROWN = 4.0
# The entries of a typical visit that repay one more thread.
PART_ENTRIES = 30
# A column with fewer entries than this is short.
SHORT = 12
# Multiples of the golden ratio spread evenly. Neighbouring columns tend to be alike, which would
# slow a cyclic order.
SPREAD = 0.6180339887498949


def held_columns(state: State, loss: LocalLoss, columns: IntArray) -> ColumnMajor:
    """A copy that has these columns, and the rows that matter."""
    held: ColumnMajor | None = loss.shard.cache.pop("columns", None)
    sizes = _sizes(loss) if state.dropped else loss.weights
    allowance, total = state.dropped * (0.5 if state.far else 1.0), sizes.sum()
    if held is not None and held.places[columns].all():
        own = sizes[held.rows]
        if total - (kept := own.sum()) <= (REGROWN * state.dropped + 1e-12) * total:
            if allowance * total > total - kept:
                matters = _largest(own, allowance * total - (total - kept))
                if np.count_nonzero(matters) < (1.0 - WORTH_DROPPING) * len(own):
                    held.keep(matters)
            loss.shard.cache["columns"] = held
            return held
    del held
    rows = np.flatnonzero(_largest(sizes, allowance * total) & (loss.weights > 0.0))
    entries = float(loss.column_counts[columns].sum()) / loss.weight * len(rows)
    parts = min(
        loss.X.threads, entries // THREAD_WORK, entries // (PART_ENTRIES * len(columns) + 1)
    )
    held = ColumnMajor(loss.X, rows, _likely(state, loss, columns), max(1, int(parts)))
    loss.shard.cache["columns"] = held
    return held


def _sizes(loss: LocalLoss) -> FloatArray:
    """How much each row has to say: its residuals, or its curvatures if those are larger."""
    diagonal = loss.family.curvatures(loss.terms.hessians, loss.weights)
    return np.asarray(np.einsum("ik->i", np.maximum(np.abs(loss.terms.residuals), diagonal)))


def _largest(sizes: FloatArray, allowance: float) -> NDArray[np.bool_]:
    """All but the smallest, which together are within the allowance."""
    least = 16.0 * allowance / len(sizes)
    while sizes @ (sizes < least) > allowance:
        least /= 1.5
    return sizes >= least


def _likely(state: State, loss: LocalLoss, columns: IntArray) -> IntArray:
    residuals, slopes = loss.terms.residuals, np.abs(state.gradient[:-1])
    typical = np.sqrt(np.einsum("ik,ik->k", residuals, residuals) / loss.weight)
    slopes += state.objective.column_norms * (VARIATIONS * typical)
    wanted = np.asarray((slopes > NEAR * state.objective.penalty.l1).any(axis=1))
    wanted[columns] = True
    chosen = np.flatnonzero(wanted)
    # Short columns are seldom wanted, so they stand apart, and leave no holes among the others.
    short = loss.column_counts[chosen] < SHORT * loss.weight / loss.rows
    keys = (chosen * SPREAD % 1.0 * 32768).astype(np.uint16) + np.uint16(32768) * short
    return chosen[np.argsort(keys, kind="stable")]
