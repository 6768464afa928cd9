"""Rough costs of the solvers' parts, in sparse multiply-adds, from which the choices follow."""

import numpy as np

from fastlr.data.dense import BLAS_COST, blas_cost
from fastlr.data.matrix import EXP_WORK, IntArray
from fastlr.data.sparse import block_cost
from fastlr.objectives.loss import Loss

# The most parameters whose Hessian is ever formed: 72 MB, and a factorisation of about 0.15 s.
GRAM_SIDE = 3000
# Rows for each feature in a sampled Hessian. Fewer make it cheaper, and the steps worse.
SAMPLED_ROWS = 40
# What the interpreter adds to a call.
CALL = 20_000


def gradient(loss: Loss) -> float:
    """Two products with X, and the rows' losses."""
    product = blas_cost(loss.outputs) if loss.dense else block_cost(loss.outputs)
    return 2 * loss.entries * product + 2 * EXP_WORK * loss.rows * loss.outputs + 5 * CALL


def hessian(loss: Loss, share: float = 1.0, columns: int | None = None) -> float:
    """Forming the Hessian on a share of the rows, and factorising it."""
    width = loss.features if columns is None else columns
    length = min(width, loss.entries / loss.rows)
    row = length * (BLAS_COST * (10 + length / 4) if loss.dense else 2 + length * 0.75)
    pairs = max(1, loss.outputs * (loss.outputs - 1) // 2)
    side = (width + 1) * loss.outputs
    return pairs * (loss.rows * (share * row + 5) + CALL) + side**2 * (10 + BLAS_COST * side / 6)


def sampled_share(loss: Loss) -> float:
    share = SAMPLED_ROWS * (loss.features + 1) / loss.rows
    return share if share < 0.4 else 1.0


def dual_epoch(loss: Loss) -> float:
    """On one thread, in shuffled order."""
    return 4 * loss.entries * block_cost(loss.outputs) + loss.rows * (100 + 30 * loss.outputs)


def gram_fits(loss: Loss) -> bool:
    return (loss.features + 1) * loss.outputs <= GRAM_SIDE


def _columns_among(loss: Loss, chosen: IntArray) -> int:
    return len(np.unique(chosen // loss.outputs))


def prefers_gram(loss: Loss, chosen: IntArray) -> bool:
    """Whether these coordinates' Hessian is cheaper than sweeping their columns."""
    if not gram_fits(loss):
        return False
    return hessian(loss, columns=_columns_among(loss, chosen)) < 20 * gradient(loss) + 100 * CALL


def require_gram_fits(loss: Loss, chosen: IntArray) -> None:
    side = _columns_among(loss, chosen) * loss.outputs
    if side > 2 * GRAM_SIDE:
        raise ValueError(
            f"the L1 penalty leaves {side:,} weights to work on, and the limit is "
            f"{2 * GRAM_SIDE:,} when the rows are not in memory; lower C, or use an L2 penalty"
        )
